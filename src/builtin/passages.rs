//! A note's prose as sentences: the unit in which new text is told from old.

use crate::sys::text;
use crate::vault::Note;

/// A longer sentence is cut, so that any one fits a portion.
const LONGEST: usize = 600;

pub struct Passage {
    pub text: String,
    /// Sentences that follow each other in a paragraph or a list item share it.
    pub paragraph: usize,
    /// The nearest heading above.
    pub heading: Option<usize>,
}

pub struct Prose {
    pub passages: Vec<Passage>,
    pub headings: Vec<String>,
    pub open_tasks: Vec<String>,
}

/// Leaves out properties, code, comments and tasks.
pub fn read(note: &Note) -> Prose {
    let mut outline = note.outline();
    // A heading as long as a sentence is read as one, and so is a paragraph that a `---` underlines.
    outline.headings.retain(|heading| {
        note.text[heading.span.clone()].starts_with('#') && heading.text.split_whitespace().count() < 6
    });
    let spans = outline.code.iter().map(|code| &code.span).chain(&outline.comments);
    let spans = spans
        .chain(outline.headings.iter().map(|heading| &heading.span))
        .chain(outline.tasks.iter().map(|task| &task.line));
    let mut bytes = note.text.as_bytes().to_vec();
    for span in spans.chain([&(0..note.text.len() - note.body().len())]) {
        bytes[span.clone()].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
    }
    let mut paragraphs = Vec::<(usize, String)>::new();
    let mut offset = 0;
    let mut continues = false;
    for line in String::from_utf8_lossy(&bytes).split_inclusive('\n') {
        let words = text::one_line(line);
        // A line that starts in lower case is taken as wrapped from the one above.
        match paragraphs.last_mut().filter(|_| continues && words.starts_with(char::is_lowercase)) {
            Some((_, paragraph)) => *paragraph += &format!(" {words}"),
            None if words.contains(char::is_alphanumeric) => paragraphs.push((offset, words.clone())),
            None => {}
        }
        continues = words.contains(char::is_alphanumeric);
        offset += line.len();
    }
    let passages = paragraphs.iter().enumerate().flat_map(|(paragraph, (offset, words))| {
        let heading = outline.headings.partition_point(|heading| heading.span.start < *offset).checked_sub(1);
        sentences(words).into_iter().map(move |text| Passage { text: text.to_string(), paragraph, heading })
    });
    Prose {
        passages: passages.collect(),
        headings: outline.headings.iter().map(|heading| text::clip(&heading.text, 100)).collect(),
        open_tasks: outline
            .tasks
            .iter()
            .filter(|task| task.status == ' ')
            .map(|task| task.text.clone())
            .collect(),
    }
}

/// Pieces that make up `paragraph` exactly, each with the space that follows it.
fn sentences(paragraph: &str) -> Vec<&str> {
    let mut pieces = vec![];
    let mut rest = paragraph;
    while !rest.is_empty() {
        let window = text::head(rest, LONGEST);
        let ends = window.char_indices().filter(|(at, _)| *at >= 20).find_map(|(at, c)| {
            let after = &rest[at + c.len_utf8()..];
            let stops = matches!(c, '.' | '!' | '?')
                && after.strip_prefix(' ').is_some_and(|next| !next.starts_with(char::is_lowercase));
            (stops || matches!(c, '。' | '！' | '？')).then_some(at + c.len_utf8() + usize::from(stops))
        });
        let at_space = || window.rfind(' ').filter(|_| window.len() < rest.len()).map(|space| space + 1);
        let (piece, after) = rest.split_at(ends.or_else(at_space).unwrap_or(window.len()));
        pieces.push(piece);
        rest = after;
    }
    pieces
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_prose_is_read_and_wrapped_lines_are_joined() {
        let text = "---\na: b\n---\n# Day\nWe met at the old mill. I said I\nwould call e.g. on Monday.\n- [ ] Buy milk\n```\ncode\n```\n%% private %%\n- An item\n---\n";
        let prose = read(&Note::parse(&"n.md".into(), text.into()));
        let passages: Vec<_> =
            prose.passages.iter().map(|passage| (passage.text.as_str(), passage.heading)).collect();
        assert_eq!(
            passages,
            [
                ("We met at the old mill. ", Some(0)),
                ("I said I would call e.g. on Monday.", Some(0)),
                ("- An item", Some(0))
            ]
        );
        assert_eq!(prose.open_tasks, ["Buy milk"]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn sentences_leave_nothing_out_and_each_fits(paragraph in "([aA é。]|\\. |x{300}){0,60}") {
            let pieces = sentences(&paragraph);
            prop_assert_eq!(pieces.concat(), paragraph.as_str());
            prop_assert!(pieces.iter().all(|piece| !piece.is_empty() && piece.len() <= LONGEST + 1));
        }
    }
}
