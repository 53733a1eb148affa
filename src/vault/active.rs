//! A model's edit to a whole note. Ordinary Markdown goes in exactly as written, and what the owner
//! had stays; but an edit that would add something active has its new lines made inert.

use std::collections::{HashMap, HashSet};

use pulldown_cmark::{Event, Parser, Tag};

use super::markdown::Outline;
use super::{Untrusted, inert};
use crate::sys::text;

/// Code blocks that no plugin is known to run.
const PLAIN_LANGUAGES: &str = "text txt md markdown sh bash zsh shell console json yaml yml toml ini xml csv diff python py rust go c cpp java sql";

/// The text to write in place of `before`, and whether it had to be changed. `None` if the edit
/// cannot be made inert, such as one inside a query of the owner's.
pub fn inert_edit(before: &str, after: &str) -> Option<(String, bool)> {
    let known = findings(before);
    let adds_nothing = |text: &str| {
        findings(text).iter().all(|(finding, count)| known.get(finding).is_some_and(|had| had >= count))
    };
    if adds_nothing(after) {
        return Some((after.to_string(), false));
    }
    let kept: HashSet<_> = before.lines().collect();
    let lines: Vec<_> = after.split_inclusive('\n').collect();
    let is_kept = |line: &str| kept.contains(line.trim_end_matches(['\r', '\n'])) && !line.trim().is_empty();
    let newline = if before.contains("\r\n") { "\r\n" } else { "\n" };
    let escape = |run: &[&str]| match is_kept(run[0]) || run.concat().trim().is_empty() {
        true => run.concat(),
        false => Untrusted::new(run.concat()).document().replace('\n', newline),
    };
    let escaped: String = lines.chunk_by(|a, b| is_kept(a) == is_kept(b)).map(escape).collect();
    adds_nothing(&escaped).then_some((escaped, true))
}

/// Each thing in a note that runs, loads, hides or can be ticked, and how often it is there. It errs
/// towards finding, and goes by the characters wherever Obsidian's parser may differ from ours.
fn findings(note: &str) -> HashMap<String, usize> {
    let (outline, mut found) = (Outline::read(note, 0), vec![]);
    let mut prose = note.to_string();
    for code in outline.code.iter().rev() {
        let is_plain = (code.language.is_empty()
            || PLAIN_LANGUAGES.split(' ').any(|name| name == code.language))
            && !inert::is_query(&code.text);
        let stands_alone = note[code.span.clone()].starts_with("```")
            && note[..code.span.start].bytes().last().is_none_or(|byte| byte == b'\n');
        if !is_plain {
            found.push(format!("code {} {}", code.language, code.text));
        } else if stands_alone && note[code.span.clone()].trim_end().ends_with("\n```") {
            prose.replace_range(code.span.clone(), "\n");
        }
    }
    let spans = |text: &str, open: &str, close: &str| -> Vec<String> {
        let unescaped = text.match_indices(open).filter(|(at, _)| {
            open == "<%" || text[..*at].bytes().rev().take_while(|byte| *byte == b'\\').count() % 2 == 0
        });
        unescaped
            .map(|(at, _)| text::head(&text[at + open.len()..], 4000))
            .map(|rest| format!("{open}{}", rest.split(close).next().unwrap_or(rest)))
            .collect()
    };
    found.extend(spans(note, "<%", "%>"));
    found.extend(
        spans(&prose, "<", ">")
            .into_iter()
            .filter(|tag| tag[1..].starts_with(|c: char| c.is_ascii_alphabetic() || "!/?".contains(c))),
    );
    found.extend(
        spans(&prose, "![", "\n")
            .into_iter()
            .filter(|image| !image.starts_with("![[") || image.contains(['(', ':'])),
    );
    found.extend(
        ["%%", "$$", "obsidian:/", "```", "~~~"]
            .iter()
            .flat_map(|mark| spans(&prose.to_lowercase(), mark, "")),
    );
    found.extend(
        note.chars()
            .filter(|c| text::is_invisible(*c) && !"\r\u{FE0F}\u{200C}\u{200D}".contains(*c))
            .map(String::from),
    );
    // A carriage return by itself ends a line for some readers and not for others.
    found.extend(note.split('\r').skip(1).filter(|rest| !rest.starts_with('\n')).map(|_| "\r".to_string()));
    let mut shown = String::new();
    for event in Parser::new(&prose) {
        match event {
            Event::Text(text) => shown += &text,
            Event::Code(code) if inert::is_query(&code) => found.push(format!("query {code}")),
            Event::Start(Tag::Image { dest_url, .. }) => found.push(format!("image {dest_url}")),
            Event::Start(Tag::Link { dest_url, .. })
                if dest_url.contains(':')
                    && !["https://", "http://", "mailto:"]
                        .iter()
                        .any(|scheme| dest_url.starts_with(scheme)) =>
            {
                found.push(format!("link {dest_url}"));
            }
            _ => shown.push(' '),
        }
    }
    found.extend(spans(&shown, "<%", "%>").into_iter().map(|command| format!("shown {command}")));
    found.extend(note.lines().filter_map(box_on).map(|status| format!("box {status}")));
    let hidden = note.lines().filter_map(box_on).count().saturating_sub(outline.tasks.len());
    found.extend(std::iter::repeat_n("hidden box".to_string(), hidden));
    found.into_iter().fold(HashMap::new(), |mut counts, finding| {
        *counts.entry(finding).or_default() += 1;
        counts
    })
}

/// What stands in the box that a line starts with, after any list and quote marks.
fn box_on(line: &str) -> Option<char> {
    let rest = line.trim_start_matches(|c: char| " \t>-*+.)".contains(c) || c.is_ascii_digit());
    let mut inside = rest
        .strip_prefix('[')
        .filter(|_| line[..line.len() - rest.len()].contains(['-', '*', '+', '.', ')']))?
        .chars();
    inside.next().filter(|_| inside.next() == Some(']') && inside.next() != Some('('))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::vault::inert::tests::hostile;

    const OWNERS: &str = "# Mine\n- [ ] Call Sam\n\n```dataview\nLIST\n```\n<% tp.date.now() %>\n";

    #[test]
    fn ordinary_markdown_is_written_exactly_and_the_owners_own_parts_stay() {
        let plain = "---\ntags: [a]\n---\n# T\nA [link](https://e.example), `code`, ![[Pic.png]], $5 and 1 < 2.\n```rust\nlet a: Vec<u8>;\n```\n";
        assert_eq!(inert_edit("", plain), Some((plain.to_string(), false)));
        let reworded = OWNERS.replace("Sam", "Sam on Monday") + "More.\n";
        assert_eq!(inert_edit(OWNERS, &reworded), Some((reworded, false)));
        assert_eq!(
            inert_edit(OWNERS, &format!("{OWNERS}- [x] Done\n")),
            Some((format!("{OWNERS}- \\[x\\] Done\n"), true))
        );
    }

    #[test]
    fn the_owners_queries_and_templates_cannot_be_rewritten() {
        assert_eq!(inert_edit(OWNERS, &OWNERS.replace("LIST", "LIST FROM x")), None);
        assert!(!inert_edit(OWNERS, &OWNERS.replace("date.now", "user.run")).unwrap().0.contains("<%"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, ..crate::seeded() })]
        #[test]
        fn no_insertion_adds_ticks_or_hides_a_box_or_adds_a_template(text in hostile(), line in 0usize..7) {
            let at: usize = OWNERS.split_inclusive('\n').take(line).map(str::len).sum();
            if let Some((written, _)) = inert_edit(OWNERS, &format!("{}{text}\n{}", &OWNERS[..at], &OWNERS[at..])) {
                let outline = Outline::read(&written, 0);
                prop_assert_eq!(outline.tasks.iter().map(|task| (task.status, task.text.as_str())).collect::<Vec<_>>(), [(' ', "Call Sam")], "{:?}", written);
                prop_assert_eq!(written.matches("<%").count(), 1);
                prop_assert!(outline.code.iter().all(|code| code.language != "dataviewjs" && !inert::is_query(&code.text)));
            }
        }
    }
}
