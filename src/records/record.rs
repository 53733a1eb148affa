//! `records/<id>.md`: one proposal, for people above and as exact data below.

use tracing::warn;

use super::proposal::Proposal;
use crate::contract::Loop;
use crate::sys::id::RecordId;
use crate::sys::{Context, Error, Result};
use crate::vault::{Change, Markdown, Note, Vault, VaultPath, inert, md, properties};

pub struct Record {
    pub note: Note,
    pub proposal: Proposal,
    /// As it stands in the note, with any member that this version does not know.
    pub data: serde_json::Value,
}

impl Record {
    pub const FOLDER: &str = "records";

    pub fn path(definition: &Loop, id: &RecordId) -> VaultPath {
        definition.path(&format!("{}/{id}.md", Self::FOLDER))
    }

    pub fn load(vault: &Vault, definition: &Loop, id: &RecordId) -> Result<Self> {
        let path = Self::path(definition, id);
        let wrong = |message: &str| Error::new(message).file(&path).fix("Wait for sync, or restore it.");
        let note = vault.note(&path)?.ok_or_else(|| wrong("the record is missing"))?;
        note.check(|key| ["status", "invalid", "outcome"].contains(&key))?;

        // Each revision adds a block, and the last is the one that counts.
        let mut blocks = note.outline().code.into_iter().rev().filter(|code| code.language == "json");
        let data = blocks
            .find(|code| code.text.contains(&**id))
            .and_then(|code| serde_json::from_str::<serde_json::Value>(&code.text).ok());
        let parsed =
            data.and_then(|data| Some((serde_json::from_value::<Proposal>(data.clone()).ok()?, data)));
        let (proposal, data) = parsed
            .filter(|(proposal, _)| proposal.id == *id)
            .ok_or_else(|| wrong("the record's data is damaged"))?;
        Ok(Self { note, proposal, data })
    }

    /// A record that is yet to be written. A revision is added below the `earlier` text, so that
    /// nothing which the owner wrote there is lost.
    pub fn draft(
        definition: &Loop,
        proposal: Proposal,
        prose: &Markdown,
        earlier: Option<&Self>,
    ) -> Result<Self> {
        let data = serde_json::to_value(&proposal).about(&proposal.id, "write its data")?;
        let section = md!("{}\n\n## Data\n{}", prose, inert::json_fence(&data));
        let text = match earlier {
            Some(earlier) => {
                let text = earlier.with_status("proposed").unwrap_or_else(|| earlier.note.text.clone());
                text + &md!("\n\n---\n*Revised after your reply:*\n\n{}", section)
                    .replace('\n', earlier.note.newline())
            }
            None => {
                let own = [
                    ("id", &*proposal.id),
                    ("loop", &definition.name),
                    ("status", "proposed"),
                    ("invalid", "false"),
                    ("outcome", ""),
                ];
                properties::with_body(own.map(|(key, value)| (key, value.to_string())), &section)
            }
        };
        Ok(Self { note: Note::parse(&Self::path(definition, &proposal.id), text), proposal, data })
    }

    /// The owner ticked `invalid`, wrote a reason in it, or made it the status.
    pub fn is_invalid(&self) -> bool {
        let ticked = self
            .note
            .get_text("invalid")
            .is_some_and(|text| !text.is_empty() && properties::checkbox(text) != Some(false));
        ticked || self.note.get_text("status").is_some_and(|status| status.eq_ignore_ascii_case("invalid"))
    }

    /// Like [`Self::set_status`], for a record that has to be read first.
    pub fn load_and_set_status(
        vault: &Vault,
        definition: &Loop,
        id: &RecordId,
        status: &str,
    ) -> Option<Change> {
        let loaded = Self::load(vault, definition, id);
        loaded
            .inspect_err(|problem| warn!("the status `{status}` is only in the ledger: {problem}"))
            .ok()?
            .set_status(status)
    }

    /// The status is a copy for people, so a record that cannot take it holds nothing up.
    fn with_status(&self, status: &str) -> Option<String> {
        let edited = self.note.with_property("status", status);
        edited.inspect_err(|problem| warn!("the status `{status}` is only in the ledger: {problem}")).ok()
    }

    pub fn set_status(&self, status: &str) -> Option<Change> {
        let text = self.with_status(status).filter(|text| *text != self.note.text && !self.is_invalid())?;
        Some(Change::Replace { path: self.note.path.clone().into(), before: self.note.text.clone(), text })
    }
}
