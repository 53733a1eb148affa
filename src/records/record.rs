//! `records/<id>.md`: one proposal, for people above and as exact data below.

use tracing::warn;

use super::proposal::Proposal;
use crate::contract::Loop;
use crate::sys::id::{RecordId, RunId};
use crate::sys::{Context, Error, Result};
use crate::vault::{Change, Markdown, Note, Vault, VaultPath, inert, md, properties};

const REOPEN: &str = "reopen";

#[derive(Clone)]
pub struct Record {
    pub note: Note,
    pub proposal: Proposal,
    /// As it stands in the note, with any member that this version does not know.
    pub data: serde_json::Value,
    /// What the file holds, if `note` has changes that are yet to be written.
    stored: Option<String>,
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
        note.check(|key| ["status", "invalid", "outcome", REOPEN].contains(&key))?;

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
        Ok(Self { note, proposal, data, stored: None })
    }

    /// The run that first made the proposal, before any revision.
    pub fn first_run(&self) -> RunId {
        let blocks = self.note.outline().code.into_iter().filter(|code| code.language == "json");
        let mut versions = blocks.filter_map(|code| serde_json::from_str::<Proposal>(&code.text).ok());
        versions
            .find(|version| version.id == self.proposal.id)
            .map_or(self.proposal.run.clone(), |first| first.run)
    }

    /// A record that is yet to be written.
    pub fn draft(definition: &Loop, proposal: Proposal, prose: &Markdown) -> Result<Self> {
        let data = serde_json::to_value(&proposal).about(&proposal.id, "write its data")?;
        let own = [
            ("id", &*proposal.id),
            ("loop", &definition.name),
            ("status", "proposed"),
            (REOPEN, "false"),
            ("invalid", "false"),
            ("outcome", ""),
        ];
        let text =
            properties::with_body(own.map(|(key, value)| (key, value.to_string())), &section(prose, &data));
        Ok(Self {
            note: Note::parse(&Self::path(definition, &proposal.id), text),
            proposal,
            data,
            stored: None,
        })
    }

    /// With a new version below the old, so that nothing which the owner wrote there is lost.
    pub fn amended(&self, proposal: Proposal, prose: &Markdown) -> Result<Self> {
        let data = serde_json::to_value(&proposal).about(&proposal.id, "write its data")?;
        Ok(Self { proposal, data: data.clone(), ..self.with_more(&md!("---\n{}", section(prose, &data))) })
    }

    pub fn with_remark(&self, words: &str) -> Self {
        self.with_more(&md!("> [!note] {}\n", inert::literal(words)))
    }

    fn with_more(&self, more: &Markdown) -> Self {
        let more = md!("\n\n{}", more).replace('\n', self.note.newline());
        self.with_text(self.note.text.trim_end().to_string() + &more)
    }

    fn with_text(&self, text: String) -> Self {
        let stored = self.stored.clone().or(Some(self.note.text.clone()));
        Self { note: Note::parse(&self.note.path, text), stored, ..self.clone() }
    }

    /// Writes what has not been written.
    pub fn change(&self) -> Option<Change> {
        let before = self.stored.clone().filter(|stored| *stored != self.note.text)?;
        Some(Change::Replace { path: self.note.path.clone().into(), before, text: self.note.text.clone() })
    }

    pub fn asks_to_reopen(&self) -> bool {
        self.note.get_text(REOPEN).and_then(properties::checkbox) == Some(true)
    }

    /// The first of a record's boxes that is ticked in `note`.
    pub fn ticked_in(note: &Note) -> Option<&'static str> {
        ["invalid", REOPEN]
            .into_iter()
            .find(|name| note.get_text(name).and_then(properties::checkbox) == Some(true))
    }

    pub fn unticked(&self) -> Self {
        if self.asks_to_reopen() { self.with_property(REOPEN, "false") } else { self.clone() }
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

    /// Its properties are copies for people, so a record that cannot take one holds nothing up.
    pub fn with_property(&self, name: &str, value: &str) -> Self {
        let edited = self
            .note
            .with_property(name, value)
            .inspect_err(|problem| warn!("`{name}: {value}` is only in the ledger: {problem}"));
        edited.map_or_else(|_| self.clone(), |text| self.with_text(text))
    }

    /// Like [`Self::change`], with this status too.
    pub fn set_status(&self, status: &str) -> Option<Change> {
        if self.is_invalid() { self.change() } else { self.with_property("status", status).change() }
    }
}

/// Words first, and the data folded away.
fn section(prose: &Markdown, data: &serde_json::Value) -> Markdown {
    md!("{}\n\n{}", prose.trimmed_end(), inert::folded("info", &"Data".into(), &inert::json_fence(data)))
}
