//! Recording how an action ended, even if its loop's folder has gone away meanwhile.

use crate::contract::Loop;
use crate::records::{Event, Ledger, Record, Row};
use crate::sys::Result;
use crate::sys::id::RecordId;
use crate::workspace::Workspace;

/// The journal's marks for the outcomes that could not be put in the ledger, as an event and a note.
const OUTCOMES: &str = "outcome";

/// Puts an action's last row in the ledger. If that cannot be written, the journal keeps it for the next sweep.
pub(super) fn record(workspace: &Workspace, definition: &Loop, label: &str, row: Row) -> Result<()> {
    let write = || {
        let writer = workspace.writer()?;
        let mut changes =
            vec![Ledger::load(&workspace.vault, definition)?.append(std::slice::from_ref(&row))];
        changes.extend(Record::load_and_set_status(&workspace.vault, definition, &row.id, row.event.name()));
        writer.commit(label, &changes)
    };
    write().or_else(|problem| {
        workspace.journal.store(OUTCOMES, &row.id, &(row.event.name(), &row.note)).and(Err(problem))
    })
}

/// The outcome that the journal has kept for a record, and its note.
pub(super) fn kept(workspace: &Workspace, record: &RecordId) -> Result<(Event, String)> {
    let (event, note): (String, String) = workspace.journal.load(OUTCOMES, record)?;
    Ok((Event::parse(&event).unwrap_or(Event::Unknown), note))
}
