//! Something else: the last stage again, with the owner's reply. Same record, new card.

use super::state::{self, Gathered};
use super::{Input, Run};
use crate::agent::Stop;
use crate::inbox::Reading;
use crate::loops::Workspace;
use crate::loops::define::Loop;
use crate::loops::define::keys::Key;
use crate::loops::memory::{Ledger, Record, Row};
use crate::sys::{Error, Result};
use crate::tools::Origin;
use crate::vault::{Untrusted, names};

/// A revision that has died this often is given up, so that it cannot spend tokens for ever.
const MOST_ATTEMPTS: usize = 2;

pub(super) struct Revision {
    pub record: Record,
    /// The card that asked for it.
    pub card: String,
    pub reply: String,
}

impl Revision {
    pub fn owed(workspace: &Workspace, subject: &Loop, record: &str) -> Result<Option<Self>> {
        if !subject.problems.is_empty() || subject.values().is_on(Key::Paused) {
            return Ok(None);
        }
        let ledger = Ledger::load(&workspace.vault, subject)?;
        let Some(row) = ledger.owed_revisions().into_iter().find(|row| row.id == record) else {
            return Ok(None);
        };
        let record = Record::load(&workspace.vault, subject, record)?;
        let card = row.key.answers.clone().unwrap_or_default();
        // The ledger has the reply on one line and inert; its card has it as it was typed.
        let filed = workspace.inbox().filed_in(&card, 1).map(|scan| scan.piles).unwrap_or_default();
        let typed = filed.iter().find_map(|pile| match pile.reading() {
            Reading::Answered(answer) if Row::note_of(&answer.reply) == row.note => Some(answer.reply),
            _ => None,
        });
        Ok(Some(Self { record, card, reply: typed.unwrap_or_else(|| row.note.clone()) }))
    }

    /// For the prompt.
    pub fn brief(&self) -> String {
        let mut shown = self.record.data.clone();
        shown.as_object_mut().into_iter().for_each(|members| {
            members.retain(|key, _| {
                !["id", "loop", "run", "prompt", "score", "parameters"].contains(&key.as_str())
            })
        });
        format!("You proposed:\n{shown}\n\nThe owner wants something else, and replied:\n{}", self.reply)
    }
}

impl Run<'_> {
    /// Takes the place of the gate: brings back what the proposing run had. If the state folder has
    /// lost that, the vault still has the earlier stages' files and the quotes that were checked.
    pub(super) fn recall(&mut self) -> Result<(), Stop> {
        let Some(Revision { record, card, .. }) = &self.revision else { return Ok(()) };
        let journal = &self.workspace.journal;
        let attempts = journal.mark("revising", card)?.and_then(|count| count.parse().ok()).unwrap_or(0);
        if attempts >= MOST_ATTEMPTS {
            return Err(Error::new("revising it was interrupted twice").into());
        }
        journal.set_mark("revising", card, &(attempts + 1).to_string())?;

        let kept = std::fs::read(self.state_file(&record.proposal.run, "json")).ok();
        let earlier: Gathered = kept.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default();
        self.gathered.input = Input { text: earlier.input.text, ..Input::default() };
        self.gathered.sources = earlier.sources;
        for evidence in &record.proposal.evidence {
            let origin = if evidence.in_vault { Origin::Note } else { Origin::Other };
            self.gathered.sources.observed(origin(evidence.source.clone()), evidence.quote.raw());
        }
        let (stages, folder) =
            (&self.subject.contract.stages, state::folder(self.subject, &record.proposal.run));
        // A proposal that was made in another loop's dispatch had no earlier stages.
        let earlier = if names::parent(&record.proposal.run) == self.subject.name {
            stages.len().saturating_sub(1)
        } else {
            0
        };
        for stage in &stages[..earlier] {
            // Copied into this run's folder, where its receipt and any further revision look for them.
            if let Some(text) = self.workspace.vault.text(&names::join(&folder, &stage.file))? {
                self.write_file(&stage.file, Untrusted::new(&text), text)?;
            }
        }
        Ok(())
    }
}
