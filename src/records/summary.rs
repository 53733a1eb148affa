//! What every scan needs of a ledger, cached in the journal until the ledger's files change.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::ledger::Ledger;
use super::row::Event;
use crate::contract::Loop;
use crate::sys::id::CardId;
use crate::sys::{Result, clock, text};
use crate::workspace::Workspace;

const SCOPE: &str = "ledger";
/// File times are coarse, so a file this new could change again with no sign.
const MARGIN: Duration = Duration::from_secs(3);

#[derive(Default, Serialize, Deserialize)]
pub struct LedgerSummary {
    signature: String,
    /// Counts of records.
    pub approved: usize,
    pub rejected: usize,
    /// Every action has ended, and no revision is due.
    pub is_at_rest: bool,
    /// The cards that it issued and that are not spent.
    pub open: BTreeSet<CardId>,
    /// When each card that was put off comes back, the earliest first.
    #[serde(default)]
    pub postponed: Vec<Timestamp>,
}

impl LedgerSummary {
    pub fn load(workspace: &Workspace, definition: &Loop) -> Result<Self> {
        let files = Ledger::files(&workspace.vault, definition)?;
        let signature =
            text::digest(files.iter().map(|it| format!("{} {} {}", it.path, it.size, it.arrived)));
        let kept: Self = workspace.journal.load(SCOPE, &definition.name)?;
        if kept.signature == signature {
            return Ok(kept);
        }
        let ledger = Ledger::load(&workspace.vault, definition)?;
        let records = |event| {
            let rows = ledger
                .rows()
                .iter()
                .filter(|row| row.event == event && row.key.round == ledger.round(&row.id));
            rows.map(|row| &row.id).collect::<HashSet<_>>().len()
        };
        let issued = ledger.rows().iter().filter_map(|row| row.key.card.as_ref());
        let mut postponed: Vec<_> =
            ledger.postponed().iter().map(|row| row.key.until.unwrap_or(row.time)).collect();
        postponed.sort();
        let summary = Self {
            signature,
            postponed,
            approved: records(Event::Approved),
            rejected: records(Event::Rejected),
            is_at_rest: ledger.unfinished().is_empty() && ledger.due_revisions().is_empty(),
            open: issued.filter(|card| !ledger.is_spent(card)).cloned().collect(),
        };
        let newest = files.iter().map(|file| file.arrived).max();
        if newest.is_some_and(|time| clock::between(time, Timestamp::now()) > MARGIN) {
            workspace.journal.store(SCOPE, &definition.name, &summary)?;
        }
        Ok(summary)
    }
}
