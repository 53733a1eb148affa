//! A box's line: its label, what plugins append, and the owner's own words between the two.

use std::sync::LazyLock;

use regex_lite::Regex;

use crate::sys::text;
use crate::vault::{inert, markdown};

/// What Tasks, Dataview, Kanban, Reminder and Obsidian put at the end of a task. Each has a fixed
/// form, so that no word of the owner's is taken for one.
static APPENDED: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let date = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d[\d:.+Z-]*)?";
    let day = format!(r"(?:{date}|\[\[{date}\]\])");
    let forms = [
        format!(r"\s*(?:[✅✔➕📅⏳🛫❌]\x{{FE0F}}?\s*{day}|[✅✔]\x{{FE0F}}?|🆔\s*[\w-]+)"),
        format!(r"\s*[\[(](?:[\w-]+::\s*{day}|(?:id|priority)::\s*[\w-]+|@{day})[\])]"),
        format!(r"\s+(?:[\w-]+::\s*{day}|@\w+\({date}\)|@done|@\{{{date}\}}|\^[A-Za-z0-9-]+)"),
        r"\s*(?:%%\s*\[?[\w-]+::\s*[\w-]+\]?\s*%%)".to_string(),
    ];
    Regex::new(&format!(r"(?:{})+\s*$", forms.join("|"))).ok()
});

/// The words on a box's line, less what a formatter does to them.
pub fn seen(line: &str) -> String {
    // After another word, so that nothing in it starts a block.
    let read = markdown::reading(&format!("· {line}"));
    text::plain(&read.replacen('·', "", 1).replace("~~", "").replace("==", ""))
}

/// What tells one box from another. Two options that give the same cannot both be offered.
pub fn as_box(label: &str) -> String {
    seen(&inert::line(label))
}

/// The line, and the line without the tag that Tasks puts before a label as its global filter.
pub(super) fn readings(line: &str) -> impl Iterator<Item = &str> {
    let untagged = line.strip_prefix('#').and_then(|tagged| tagged.split_once(' '));
    [line].into_iter().chain(untagged.map(|(_, rest)| rest.trim_start()))
}

/// What follows `label`, in any case, if `seen` starts with it as a whole word.
pub(super) fn after<'a>(seen: &'a str, label: &str) -> Option<&'a str> {
    let (start, rest) = seen.split_at_checked(label.len())?;
    (start.eq_ignore_ascii_case(label) && !rest.starts_with(char::is_alphanumeric)).then_some(rest)
}

/// What the owner typed after a box's label, as it was typed. `None` if the line has another label.
pub fn words_after(line: &str, label: &str) -> Option<String> {
    let written = inert::line(label);
    let label = as_box(label);
    let (line, rest) =
        readings(line).find_map(|line| Some((line, after(&seen(line), &label)?.to_string())))?;
    let formatted = || {
        let mut ends = (1..=line.len().min(written.len() + 32)).filter(|end| line.is_char_boundary(*end));
        ends.find(|end| seen(&line[..*end]).eq_ignore_ascii_case(&label)).map(|end| &line[end..])
    };
    let rest = line.strip_prefix(&*written).or_else(formatted).unwrap_or(&rest);
    let mut words = APPENDED.as_ref().and_then(|it| it.find(rest)).map_or(rest, |end| &rest[..end.start()]);
    for mark in ["~~", "=="].into_iter().filter(|mark| line.starts_with(mark) && !written.starts_with(mark)) {
        words = words.strip_prefix(mark).or(words.strip_suffix(mark)).unwrap_or(words);
    }
    // A dash is a sign unless a space follows it.
    let spaced = || {
        let rest = words.trim_start().strip_prefix([':', ',', '-', '–', '—']);
        rest.filter(|rest| rest.is_empty() || rest.starts_with(char::is_whitespace))
    };
    let is_filter = ["#task", "#todo", "#done"].contains(&words.trim());
    let words = words.strip_prefix([':', ',', '—']).or_else(spaced).unwrap_or(words);
    Some(if is_filter { "" } else { words.trim() }.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_are_kept_as_typed_and_only_a_plugins_ending_comes_off() {
        for (line, words) in [
            ("A: ask @dana first, see PR #12", "ask @dana first, see PR #12"),
            ("A but not PR #12 and not prod ✅ 2026-12-25 ^a1", "but not PR #12 and not prod"),
            ("A -5 degrees", "-5 degrees"),
            ("**a** - __init__.py  [completion:: 2026-12-25]", "__init__.py"),
            (r"#task A, std::fs \\nas\_old in #general", r"std::fs \\nas\_old in #general"),
            ("A ✅ 2026-12-25 but [note:: not yet]", "✅ 2026-12-25 but [note:: not yet]"),
            ("~~A: later~~ @done(2026-12-25)", "later"),
            ("A #task ➕ 2026-12-24 ✅ 2026-12-25", ""),
        ] {
            assert_eq!(words_after(line, "A").as_deref(), Some(words), "{line}");
        }
        assert_eq!(words_after("Ab", "A"), None);
    }
}
