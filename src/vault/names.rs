//! The names of files and folders.

use crate::sys::text;

/// Illegal on some phone or desktop, or meaningful inside a link.
const UNSAFE: &str = "\\/:*?\"<>|#^[]%`$";

/// A name or a path in the form in which Obsidian compares them.
pub fn fold(path: &str) -> String {
    text::nfc(path).to_lowercase()
}

/// Any text as a short file name that is NFC and legal on iOS, Android, Windows and in links.
pub fn legal(title: &str) -> String {
    let spaced =
        title.replace(|c: char| UNSAFE.contains(c) || c.is_whitespace(), " ").replace(text::is_invisible, "");
    let whole = text::nfc(&text::one_line(&spaced));
    let mut short = text::head(&whole, 80);
    if short.len() < whole.len() {
        short = short.rsplit_once(' ').map_or(short, |(words, _)| words);
    }

    let name = short.trim_matches(['.', ' ']);
    let base = name.split('.').next().unwrap_or_default().trim_end().to_uppercase();
    let numbered = base.len() == 4 && base.ends_with(|c: char| c.is_ascii_digit());
    let device = ["CON", "PRN", "AUX", "NUL"].contains(&base.as_str())
        || (numbered && (base.starts_with("COM") || base.starts_with("LPT")));

    match name {
        "" => "Untitled".to_string(),
        name if device => format!("_{name}"),
        name => name.to_string(),
    }
}

/// Whether a name that somebody chose can be used as it is.
pub fn is_legal(name: &str) -> bool {
    let is_bad = |c: char| UNSAFE.contains(c) && !"%$".contains(c) || c.is_control() || text::is_invisible(c);
    let is_device = legal(name).starts_with('_') && !name.starts_with('_');
    name.len() <= 200
        && !name.contains(is_bad)
        && !name.ends_with(['.', ' '])
        && !name.starts_with(['.', ' '])
        && !is_device
        && text::nfc(name) == name
}

/// A folder's name without a leading number: `06.12 - link-finder` is `link-finder`.
pub fn unnumbered(name: &str) -> &str {
    let rest = name.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let bare = rest.trim_start_matches([' ', '-', '–', '—', '_']);
    let separated = rest.starts_with([' ', '_']) && rest.len() < name.len();
    if separated && !bare.is_empty() { bare } else { name }
}

/// Whether a name starts with a date and a space, as a report's does.
pub fn is_dated(name: &str) -> bool {
    text::head(name, 11).strip_suffix(' ').is_some_and(|day| day.parse::<jiff::civil::Date>().is_ok())
}

/// Whether `name` is what a sync tool calls its copy of `<stem>.md`.
pub fn is_conflict_copy(name: &str, stem: &str) -> bool {
    let Some(rest) = name.strip_prefix(stem).and_then(|rest| rest.strip_suffix(".md")) else { return false };
    let number = rest.strip_prefix(' ').map(|rest| rest.trim_matches(['(', ')']));
    number.is_some_and(|number| number.len() <= 2 && number.parse::<u8>().is_ok())
        || (rest.starts_with([' ', '.', '_']) && rest.to_lowercase().contains("conflict"))
}

/// The name of the file that an iCloud placeholder stands for.
pub fn placeholder_for(name: &str) -> Option<&str> {
    name.strip_prefix('.')?.strip_suffix(".icloud")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn numbers_come_off_folder_names() {
        let cases = [("06.12 - link-finder", "link-finder"), ("06 LOOPS", "LOOPS"), ("1. Inbox", "Inbox")];
        for (name, bare) in cases.into_iter().chain([("2fa", "2fa"), ("3-2-1", "3-2-1"), ("2026", "2026")]) {
            assert_eq!(unnumbered(name), bare);
        }
    }

    #[test]
    fn conflict_copies_are_known_by_each_tools_name_for_them() {
        for name in
            ["LOOP (Conflicted copy phone 202612250900).md", "LOOP.sync-conflict-20261225-A.md", "LOOP 2.md"]
        {
            assert!(is_conflict_copy(name, "LOOP"), "{name}");
        }
        for name in ["LOOP.md", "LOOP notes.md", "LOOP-2.md", "LOOP-conflicts.md"] {
            assert!(!is_conflict_copy(name, "LOOP"), "{name}");
        }
    }

    #[test]
    fn awkward_titles_become_legal_names() {
        assert_eq!(legal("../a/b: \"c\"|d?\n"), "a b c d");
        assert_eq!(legal("con"), "_con");
        assert_eq!(legal("..."), "Untitled");
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn every_title_gives_a_legal_name(title in any::<String>()) {
            let name = legal(&title);
            prop_assert!(!name.is_empty() && name.len() <= 81 && !name.starts_with('.') && !name.ends_with(['.', ' ']));
            prop_assert!(!name.contains(|c: char| UNSAFE.contains(c) || c.is_control()));
            prop_assert_eq!(text::nfc(&name), name);
        }
    }
}
