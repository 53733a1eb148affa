//! Text that a card can show character for character, and that would still mislead its reader.

/// With more than these, the rest of an action may be off the screen, and seem not to be there.
const MAX_BLANK_LINES: usize = 3;
const MAX_SPACES: usize = 60;

/// Why an action's text or a field would mislead, if it would.
pub fn in_text(text: &str) -> Option<&'static str> {
    let lines: Vec<_> = text.trim().lines().collect();
    let width = |gap: &str| gap.chars().map(|c| if c == '\t' { 8 } else { 1 }).sum::<usize>();
    let mut gaps = lines.iter().flat_map(|line| line.trim_end().split(|c| !is_blank(c)));

    if lines.split(|line| !line.chars().all(is_blank)).any(|blank| blank.len() > MAX_BLANK_LINES) {
        Some("it has more than 3 blank lines in a row")
    } else if gaps.any(|gap| width(gap) > MAX_SPACES) {
        Some("it has more than 60 spaces in a row")
    } else if text.split_whitespace().any(mixes_alphabets) {
        Some("it has a name with a dot in it that mixes Latin letters with others that look like them")
    } else {
        None
    }
}

/// The same for a shell command, in which a space is only what the shell takes for one.
pub fn in_command(command: &str) -> Option<&'static str> {
    let has_false_space = command.contains(|c: char| is_blank(c) && !c.is_ascii());
    in_text(command).or(has_false_space
        .then_some("it has a space that a shell does not take for one, such as a no-break space"))
}

/// The last is the empty Braille cell.
fn is_blank(c: char) -> bool {
    c.is_whitespace() || c == '\u{2800}'
}

/// Whether a word could be a host, and has Greek, Cyrillic, Armenian or Cherokee letters beside Latin ones.
fn mixes_alphabets(word: &str) -> bool {
    let is_look_alike = |c: char| matches!(c, '\u{370}'..='\u{58F}' | '\u{13A0}'..='\u{13FF}');
    let is_mixed =
        |label: &str| label.contains(is_look_alike) && label.contains(|c: char| c.is_ascii_alphabetic());
    let is_ending = |rest: &str| rest.chars().take_while(|c| c.is_alphabetic()).count() >= 2;
    word.split('.').skip(1).any(is_ending) && word.split(|c: char| !c.is_alphanumeric()).any(is_mixed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ordinary_writing_is_no_disguise() {
        for text in [
            "cat файл.txt",
            "Order 0.5μg tablets.",
            "def f():\n\t\tpass\n\n\nf()",
            "https://bücher.example/Привет",
        ] {
            assert_eq!(in_command(text), None, "{text}");
        }
        assert_eq!(in_text("Bonjour\u{A0}!"), None);
    }
}
