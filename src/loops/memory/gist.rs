//! What every look needs of a ledger, kept in the journal until the ledger's files change.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Event, Ledger};
use crate::loops::Workspace;
use crate::loops::define::Loop;
use crate::sys::{Result, clock, text};

const SCOPE: &str = "ledger";
/// File times are coarse, so a file this new could change again with no sign.
const MARGIN: Duration = Duration::from_secs(3);

#[derive(Default, Serialize, Deserialize)]
pub struct Gist {
    signature: String,
    /// Counts of records.
    pub approved: usize,
    pub rejected: usize,
    /// No action is without an end, and no revision is owed.
    pub is_at_rest: bool,
    /// The cards that it issued and that are not spent.
    pub open: BTreeSet<String>,
}

impl Gist {
    pub fn load(workspace: &Workspace, subject: &Loop) -> Result<Self> {
        let files = Ledger::files(&workspace.vault, subject)?;
        let signature =
            text::digest(files.iter().map(|it| format!("{} {} {}", it.path, it.size, it.arrived)));
        let kept: Self = workspace.journal.load(SCOPE, &subject.name)?;
        if kept.signature == signature {
            return Ok(kept);
        }
        let ledger = Ledger::load(&workspace.vault, subject)?;
        let records = |event| {
            let rows = ledger.rows().iter().filter(|row| row.event == event);
            rows.map(|row| &row.id).collect::<HashSet<_>>().len()
        };
        let issued = ledger.rows().iter().filter_map(|row| row.key.card.as_ref());
        let gist = Self {
            signature,
            approved: records(Event::Approved),
            rejected: records(Event::Rejected),
            is_at_rest: ledger.unfinished().is_empty() && ledger.owed_revisions().is_empty(),
            open: issued.filter(|card| !ledger.is_spent(card)).cloned().collect(),
        };
        let newest = files.iter().map(|file| file.arrived).max();
        if newest.is_some_and(|time| clock::between(time, Timestamp::now()) > MARGIN) {
            workspace.journal.store(SCOPE, &subject.name, &gist)?;
        }
        Ok(gist)
    }
}
