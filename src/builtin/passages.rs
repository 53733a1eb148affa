//! A note's prose as passages that can be put together again, with their markup.

use crate::vault::prose::{self, Line, Prose, STOPS, WIDE_STOPS};

pub struct Passage {
    pub text: String,
    /// Sentences that follow each other in a paragraph or a list item share it.
    pub paragraph: usize,
    /// The nearest heading above.
    pub heading: Option<usize>,
}

/// Each is a sentence, or a few if they are too short to quote.
pub fn of(prose: &Prose) -> Vec<Passage> {
    let mut paragraphs = Vec::<(Option<usize>, String)>::new();
    for Line { words, follows, heading, .. } in &prose.lines {
        // A line that starts in lower case is taken as wrapped from the one above.
        match paragraphs.last_mut().filter(|_| *follows && words.starts_with(char::is_lowercase)) {
            Some((_, paragraph)) => *paragraph += &format!(" {words}"),
            None => paragraphs.push((*heading, words.clone())),
        }
    }
    let passages = paragraphs.iter().enumerate().flat_map(|(paragraph, (heading, words))| {
        let sentences = prose::sentences(words, is_end).into_iter();
        sentences.map(move |text| Passage { text: text.to_string(), paragraph, heading: *heading })
    });
    passages.collect()
}

fn is_end(before: &str, after: &str) -> bool {
    let stopped = before.strip_suffix(STOPS).filter(|_| !after.starts_with(char::is_lowercase));
    stopped.or(before.strip_suffix(WIDE_STOPS)).is_some_and(|words| words.len() >= 20)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::vault::Note;

    #[test]
    fn only_prose_is_read_and_wrapped_lines_are_joined() {
        let text = "---\na: b\n---\n# Day\nWe met at the old mill. I said I\nwould call e.g. on Monday.\n- [ ] Buy milk\n```\ncode\n```\n%% private %%\n- An item\n---\n";
        let prose = Prose::read(&Note::parse(&"n.md".into(), text.into()));
        let passages = of(&prose);
        let passages: Vec<_> =
            passages.iter().map(|passage| (passage.text.as_str(), passage.heading)).collect();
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
}
