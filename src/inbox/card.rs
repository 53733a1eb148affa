//! A card as a note: its text when issued, and its parts when read.

use std::ops::Range;

use serde::Serialize;

use crate::sys::{clock, text};
use crate::vault::markdown::{self, Outline};
use crate::vault::{Note, properties};

pub(super) const ANSWER_HEADING: &str = "Your answer";
pub(super) const REPLY_LABEL: &str = "Reply:";
const ID_ALPHABET: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";
const ID_LENGTH: usize = 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Proposal,
    Ticket,
    Alert,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Proposal => "proposal",
            Self::Ticket => "ticket",
            Self::Alert => "alert",
        }
    }

    fn parse(name: &str) -> Option<Self> {
        [Self::Proposal, Self::Ticket, Self::Alert].into_iter().find(|kind| kind.name() == name)
    }

    pub fn choices(self) -> &'static [Choice] {
        match self {
            Self::Proposal => &[Choice::Approve, Choice::Reject, Choice::SomethingElse],
            Self::Ticket => &[Choice::Execute, Choice::Close],
            Self::Alert => &[Choice::Close],
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Choice {
    Approve,
    Reject,
    SomethingElse,
    Execute,
    Close,
}

impl Choice {
    pub fn label(self) -> &'static str {
        match self {
            Self::Approve => "Approve",
            Self::Reject => "Reject",
            Self::SomethingElse => "Something else",
            Self::Execute => "Execute",
            Self::Close => "Close",
        }
    }
}

pub fn new_id() -> String {
    id_from(fastrand::u64(..))
}

/// The id of the one card that can follow from `seed`, so that issuing it twice gives one card.
pub fn derived_id(seed: &str) -> String {
    id_from(u64::from_str_radix(&text::digest([seed]), 16).unwrap_or_default())
}

fn id_from(bits: u64) -> String {
    let letters = (0..ID_LENGTH).map(|place| ID_ALPHABET[(bits >> (5 * place)) as usize & 31] as char);
    format!("c-{}", letters.collect::<String>())
}

/// The id in a card's file name, for when the file itself cannot be read.
pub(super) fn id_in_name(name: &str) -> Option<&str> {
    let id = name.get(name.rfind(" - c-")? + 3..)?.get(..2 + ID_LENGTH)?;
    id[2..].bytes().all(|letter| ID_ALPHABET.contains(&letter)).then_some(id)
}

/// A card that is about to be issued.
pub struct Draft {
    pub id: String,
    pub kind: Kind,
    pub owner: String,
    /// Properties beyond the usual.
    pub extra: Vec<(&'static str, String)>,
    /// For the file's name.
    pub name: String,
    /// Markdown that is safe as it stands, starting with the title.
    pub prose: String,
}

impl Draft {
    pub fn text(&self) -> String {
        let usual =
            [("id", self.id.clone()), ("kind", self.kind.name().to_string()), ("loop", self.owner.clone())];
        let created = ("created", clock::utc(clock::now()));
        let block = properties::block(usual.into_iter().chain(self.extra.iter().cloned()).chain([created]));
        let reply = if self.kind == Kind::Alert { String::new() } else { format!("{REPLY_LABEL} \n\n") };
        let boxes: String =
            self.kind.choices().iter().map(|choice| format!("- [ ] {}\n", choice.label())).collect();
        format!("{block}{}\n\n## {ANSWER_HEADING}\n{reply}{boxes}", self.prose.trim_end())
    }

    /// What [`Card::shown`] will give for this card for as long as nobody changes it.
    pub fn shown(&self) -> Vec<String> {
        Card::parse(Note::parse("", self.text())).map(|card| card.shown()).unwrap_or_default()
    }
}

/// One file that says it is a card.
#[derive(Debug)]
pub struct Card {
    pub id: String,
    pub kind: Kind,
    /// The loop's name.
    pub owner: String,
    pub note: Note,
    pub(super) outline: Outline,
}

impl Card {
    /// `None` for a note that is not one of our cards.
    pub fn parse(note: Note) -> Option<Self> {
        let id = note.get_text("id").filter(|id| id.starts_with("c-"))?.to_string();
        let kind = Kind::parse(note.get_text("kind")?)?;
        Some(Self {
            id,
            kind,
            owner: note.get_text("loop").unwrap_or_default().to_string(),
            outline: note.outline(),
            note,
        })
    }

    pub fn title(&self) -> String {
        let heading = self.outline.headings.first().map(|heading| &self.note.text[heading.span.clone()]);
        text::one_line(&markdown::reading(heading.unwrap_or(&self.id)))
    }

    /// What stands between the title and the boxes, as plain text.
    pub fn summary(&self) -> String {
        let text = &self.note.text;
        let start = self.outline.headings.first().map_or(0, |heading| heading.span.end);
        let body = text.get(start..self.answer_heading().map_or(text.len(), |heading| heading.start));
        let blocks =
            body.unwrap_or_default().split("\n\n").map(|block| text::one_line(&markdown::reading(block)));
        blocks.filter(|block| !block.is_empty()).collect::<Vec<_>>().join("\n")
    }

    /// The heading above the boxes.
    pub(super) fn answer_heading(&self) -> Option<Range<usize>> {
        let heading = self
            .outline
            .headings
            .iter()
            .find(|heading| heading.level > 1 && heading.text.eq_ignore_ascii_case(ANSWER_HEADING));
        heading.map(|heading| heading.span.clone())
    }

    /// What the owner was shown, for the seal: the prose, in a form that a formatter does not
    /// change, and then each code block exactly.
    pub fn shown(&self) -> Vec<String> {
        let text = &self.note.text;
        let start = text.len() - self.note.body().len();
        let end = self.answer_heading().map_or(text.len(), |heading| heading.start);
        let prose = text::plain(&markdown::reading(&text[start..end])).replace(' ', "");
        let code = self.outline.code.iter().filter(|code| code.span.start < end);
        [prose].into_iter().chain(code.map(|code| code.text.replace("\r\n", "\n"))).collect()
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub fn draft(prose: &str) -> Draft {
        Draft {
            id: new_id(),
            kind: Kind::Proposal,
            owner: "l".into(),
            extra: vec![],
            name: "T".into(),
            prose: prose.into(),
        }
    }

    pub fn card(text: &str) -> Card {
        Card::parse(Note::parse("c.md", text.to_string())).unwrap()
    }

    #[test]
    fn a_formatter_does_not_change_what_was_shown_but_an_edit_does() {
        let draft = draft("# Title\n**Score:** 7 - \"a\"...\n\n- one\n- two\n\n```text\necho  'hi'\n```");
        let shown_after = |from: &str, to: &str| card(&draft.text().replace(from, to)).shown();
        let harmless = [
            ("\n", "\r\n"),
            ("**", "__"),
            ("\"a\"...", "“a”…"),
            ("\n- ", "\n* "),
            ("Title\n", "Title  \n\n"),
            ("[ ]", "[x]"),
        ];
        for (from, to) in
            harmless.into_iter().chain([("Reply: ", "Reply: mine"), ("kind:", "tags: [a]\nkind:")])
        {
            assert_eq!(shown_after(from, to), draft.shown(), "{to}");
        }
        for (from, to) in [
            ("7 -", "8 -"),
            ("echo  ", "echo "),
            ("'hi'", "‘hi’"),
            ("- two", "- <!-- two -->"),
            ("- two", "- %%two%%"),
        ] {
            assert_ne!(shown_after(from, to), draft.shown(), "{to}");
        }
    }

    #[test]
    fn an_id_is_found_in_the_names_that_sync_gives_a_card() {
        let id = new_id();
        for ending in [".md", " 2.md", ".sync-conflict-20261225-A.md"] {
            assert_eq!(id_in_name(&format!("Title - {id}{ending}")), Some(id.as_str()));
        }
        assert_eq!(id_in_name("Plan - c-section.md"), None);
    }
}
