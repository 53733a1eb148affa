//! A ticket that the owner wrote, as a note: messages, the runtime's replies between them, and one
//! Execute box. The box is cleared when a message is taken up, so any tick is a fresh one.

use std::ops::Range;

use crate::inbox::{self, Choice};
use crate::loops::templates::ASSISTANT;
use crate::sys::text;
use crate::vault::{Note, names};

const MARK: &str = "] loopvault";

pub struct RequestNote {
    pub note: Note,
    /// The callouts that the runtime wrote.
    replies: Vec<Range<usize>>,
    /// The lines of its Execute boxes, each with whether it is ticked.
    boxes: Vec<(Range<usize>, bool)>,
}

/// A reply. `kind` is a callout's, and `lines` are safe Markdown.
pub fn callout(kind: &str, title: &str, lines: &[String]) -> String {
    format!("> [!{kind}{MARK} · {title}\n")
        + &lines.iter().map(|line| format!("> {line}\n")).collect::<String>()
}

impl RequestNote {
    pub fn parse(note: Note) -> Self {
        let (mut replies, mut at): (Vec<Range<usize>>, _) = (vec![], 0);
        for line in note.text.split_inclusive('\n') {
            match replies.last_mut() {
                _ if line.starts_with("> [!") && line.contains(MARK) => replies.push(at..at + line.len()),
                // A reply ends with its links. Obsidian carries `>` on to a line typed right below it.
                Some(open)
                    if open.end == at
                        && line.starts_with('>')
                        && !note.text[open.clone()].contains("\n> → ") =>
                {
                    open.end += line.len()
                }
                _ => {}
            }
            at += line.len();
        }
        let is_execute = |label: &str| {
            let seen = inbox::seen(label).to_lowercase();
            let mut words = seen.split(' ').skip_while(|word| word.starts_with('#'));
            words.next() == Some(&Choice::Execute.label().to_lowercase())
                && words.next().is_none_or(|next| !next.starts_with(char::is_alphabetic))
        };
        let tasks = note.outline().tasks.into_iter().filter(|task| !task.quoted && is_execute(&task.text));
        Self {
            boxes: tasks.map(|task| (task.line, matches!(task.status, 'x' | 'X'))).collect(),
            replies,
            note,
        }
    }

    pub fn is_ticked(&self) -> bool {
        self.boxes.iter().any(|(_, is_ticked)| *is_ticked)
    }

    /// The name of the loop that it is for.
    pub fn addressee(&self) -> String {
        let named = self.note.get("loop").and_then(|value| value.items()).unwrap_or_default().concat();
        let target = named
            .trim()
            .trim_start_matches("[[")
            .trim_end_matches("]]")
            .split('|')
            .next()
            .unwrap_or_default();
        let name = names::file_name(target.trim_end_matches(".md").trim_end_matches("/LOOP"));
        if name.is_empty() { ASSISTANT.to_string() } else { text::nfc(names::unnumbered(name)) }
    }

    fn without_boxes(&self, span: Range<usize>, keep: impl Fn(Range<usize>) -> String) -> String {
        let (mut kept, mut from) = (String::new(), span.start);
        for (line, _) in self.boxes.iter().filter(|(line, _)| span.contains(&line.start)) {
            kept += &keep(from..line.start);
            from = line.end.min(span.end);
        }
        kept + &keep(from..span.end)
    }

    /// Each message of the owner's, with the reply that follows it.
    pub fn exchanges(&self) -> Vec<(String, String)> {
        let (text, outline) = (&self.note.text, self.note.outline());
        let (mut from, end) = (text.len() - self.note.body().len(), text.len()..text.len());
        let mut exchanges = vec![];
        for reply in self
            .replies
            .iter()
            .chain([&end])
            .filter(|reply| reply.start >= text.len() - self.note.body().len())
        {
            let message = self.without_boxes(from..reply.start, |span| outline.without_comments(text, span));
            let message = message
                .replace("\r\n", "\n")
                .trim_matches(|c: char| c.is_whitespace() || c == '>')
                .to_string();
            exchanges.extend((!message.is_empty()).then(|| (message, text[reply.clone()].to_string())));
            from = reply.end;
        }
        exchanges
    }

    /// The record's id for its latest message. It does not depend on the note's name, which sync
    /// and the owner change, nor on white space or typography.
    pub fn id(&self) -> String {
        let messages = self.exchanges().into_iter().map(|(message, _)| text::plain(&message));
        let created = self.note.get_text("created").unwrap_or_default().to_string();
        format!("r-{}", text::digest([created].into_iter().chain(messages)))
    }

    /// Its text with a reply at the end, and a fresh box below that.
    pub fn with_reply(&self, callout: &str) -> String {
        let (text, newline) = (&self.note.text, self.note.newline());
        let kept = self.without_boxes(0..text.len(), |span| text[span].to_string());
        let added = format!("\n\n{callout}\n\n\n- [ ] {}\n", Choice::Execute.label());
        kept.trim_end_matches(['\r', '\n']).to_string() + &added.replace('\n', newline)
    }

    /// Its text with another reply in place of the last one that names the record.
    pub fn with_reply_replaced(&self, record: &str, callout: &str) -> Option<String> {
        let mut text = self.note.text.clone();
        let span = self.replies.iter().rfind(|span| text[(*span).clone()].contains(record))?;
        text.replace_range(span.clone(), &callout.replace('\n', self.note.newline()));
        Some(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> RequestNote {
        RequestNote::parse(Note::parse("t.md", text.to_string()))
    }

    #[test]
    fn only_a_box_that_says_execute_and_no_more_is_the_tick() {
        for line in ["- [x] Execute", "* [X] **execute** ✅ 2027-01-01", "- [x] #task Execute ^a1"] {
            assert!(parse(&format!("Do it.\n{line}")).is_ticked(), "{line}");
        }
        for line in [
            "- [ ] Execute",
            "- [x] Execute the will",
            "> - [x] Execute",
            "```\n- [x] Execute\n```",
            "- [-] Execute",
        ] {
            assert!(!parse(&format!("Do it.\n{line}")).is_ticked(), "{line}");
        }
    }

    #[test]
    fn a_reply_clears_the_box_and_only_new_words_make_a_new_message() {
        let first = parse(
            "---\r\nloop: \"[[Loops/06.1 - news/LOOP]]\"\r\n---\r\n- [x] Execute\r\nIt's “one”. %%mine%%\r\n",
        );
        let replied = parse(&first.with_reply(&callout("note", "Mon", &["Hi.".into(), "→ [[r-1]]".into()])));
        assert_eq!(
            (first.addressee().as_str(), replied.is_ticked(), replied.id()),
            ("news", false, first.id())
        );
        assert!(
            replied.note.text.contains("%%mine%%\r\n\r\n> [!note] loopvault · Mon\r\n")
                && replied.boxes.len() == 1
        );
        assert_eq!(parse("It’s \"one\".\n\n- [x] Execute").id(), first.id());
        let second = parse(&replied.note.text.replace("[[r-1]]\r\n", "[[r-1]]\r\n> Two.\r\n"));
        assert_eq!(
            second.exchanges().into_iter().map(|(message, _)| message).collect::<Vec<_>>(),
            ["It's “one”.", "Two."]
        );
        assert_ne!(second.id(), first.id());
    }
}
