//! `records/<id>.md`: one proposal, for people above and as exact data below.

use super::Proposal;
use crate::loops::define::Loop;
use crate::sys::{Error, Result};
use crate::vault::{Change, Note, Vault, inert, properties};

pub struct Record {
    pub note: Note,
    pub proposal: Proposal,
    /// As it stands in the note, with any member that this version does not know.
    pub data: serde_json::Value,
}

impl Record {
    pub const FOLDER: &str = "records";

    pub fn path(subject: &Loop, id: &str) -> String {
        subject.path(&format!("{}/{id}.md", Self::FOLDER))
    }

    pub fn load(vault: &Vault, subject: &Loop, id: &str) -> Result<Self> {
        let path = Self::path(subject, id);
        let wrong = |message: &str| Error::new(message).file(&path).fix("Wait for sync, or restore it.");
        let note = vault.note(&path)?.ok_or_else(|| wrong("the record is missing"))?;
        if let Some(problem) = &note.problem {
            return Err(problem.clone());
        }
        // Each revision adds a block, and the last is the one that counts.
        let mut blocks = note.outline().code.into_iter().rev().filter(|code| code.language == "json");
        let data = blocks
            .find(|code| code.text.contains(id))
            .and_then(|code| serde_json::from_str::<serde_json::Value>(&code.text).ok());
        let parsed =
            data.and_then(|data| Some((serde_json::from_value::<Proposal>(data.clone()).ok()?, data)));
        let (proposal, data) = parsed
            .filter(|(proposal, _)| proposal.id == id)
            .ok_or_else(|| wrong("the record's data is damaged"))?;
        Ok(Self { note, proposal, data })
    }

    /// A record that is yet to be written. `prose` is safe Markdown. A revision is added below the
    /// `earlier` text, so that nothing which the owner wrote there is lost.
    pub fn draft(subject: &Loop, proposal: Proposal, prose: &str, earlier: Option<&Self>) -> Self {
        let data = serde_json::to_value(&proposal).unwrap_or_default();
        let section = format!("{prose}\n\n## Data\n{}", inert::json_fence(&data));
        let text = match earlier {
            Some(earlier) => {
                let text = earlier
                    .note
                    .with_property("status", "proposed")
                    .unwrap_or_else(|_| earlier.note.text.clone());
                text + &format!("\n\n---\n*Revised after your reply:*\n\n{section}")
                    .replace('\n', earlier.note.newline())
            }
            None => {
                let own = [
                    ("id", proposal.id.as_str()),
                    ("loop", &subject.name),
                    ("status", "proposed"),
                    ("invalid", "false"),
                    ("outcome", ""),
                ];
                properties::block(own.map(|(key, value)| (key, value.to_string()))) + &section
            }
        };
        Self { note: Note::parse(&Self::path(subject, &proposal.id), text), proposal, data }
    }

    /// The owner ticked `invalid`, wrote a reason in it, or made it the status.
    pub fn is_invalid(&self) -> bool {
        let ticked = self
            .note
            .get_text("invalid")
            .is_some_and(|text| !text.is_empty() && properties::checkbox(text) != Some(false));
        ticked || self.note.get_text("status").is_some_and(|status| status.eq_ignore_ascii_case("invalid"))
    }

    /// The status is a copy for people, so a record that cannot take it holds nothing up.
    pub fn set_status(&self, status: &str) -> Option<Change> {
        let text = self
            .note
            .with_property("status", status)
            .ok()
            .filter(|text| *text != self.note.text && !self.is_invalid())?;
        Some(Change::Replace { path: self.note.path.clone(), before: self.note.text.clone(), text })
    }
}
