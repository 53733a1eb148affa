//! The owner's own tickets that leave their folder. They have no ids, and are looked for by their names.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;

use super::misplaced::has_lasted;
use super::ticket_folder;
use super::ticket_note::TicketNote;
use crate::notify::alert::Alert;
use crate::notify::topic::Topic;
use crate::sys::id::Attempt;
use crate::sys::{Error, Result, clock};
use crate::vault::Writer;
use crate::workspace::Workspace;
use crate::workspace::notice::ScanResult;
use crate::workspace::work::NO_LOOP;

/// The journal's mark for the names of those that were there, each with since when it has not been.
const MARK: (&str, &str) = ("strays", "tickets");

/// `is_told` if cards went with them, and their alert has said so.
pub(super) fn watch(
    workspace: &Workspace,
    writer: &Writer,
    is_told: bool,
    alert_delay: Duration,
    found: &mut ScanResult,
) -> Result<()> {
    let now = clock::now();
    let tickets = if workspace.runs_here(None) { ticket_folder::all(workspace)? } else { vec![] };
    let mut known: BTreeMap<String, Option<Timestamp>> = workspace.journal.load(MARK.0, MARK.1)?;
    for since in known.values_mut() {
        *since = Some(since.map_or(now, |since| since.min(now)));
    }
    known.extend(tickets.iter().map(|(_, entry)| (entry.name().to_string(), None)));

    let gone =
        known.extract_if(.., |_, since| since.is_some_and(|since| has_lasted(since, alert_delay, found)));
    let gone: BTreeSet<_> = gone.map(|(name, _)| name).collect();
    if !gone.is_empty() && workspace.runs_here(None) {
        report(workspace, writer, &gone, is_told)?;
    }
    workspace.journal.store(MARK.0, MARK.1, &known)
}

/// One that the owner has put away is no fault, unless it has a tick that was never read, or its whole folder went with it.
fn report(workspace: &Workspace, writer: &Writer, names: &BTreeSet<String>, is_told: bool) -> Result<()> {
    let (entries, _) =
        workspace.vault.walk_for(|_| true, |entry| entry.is_note() && names.contains(entry.name()));
    let folder = workspace.inbox().tickets;
    let mut ticked = vec![];
    let mut moved_folder = None;
    for entry in entries {
        let Some(ticket) = workspace.vault.note(&entry.path)?.map(TicketNote::parse) else { continue };
        let place = entry.path.parent();
        if !workspace.vault.exists(folder) && !place.is_within(workspace.inbox().done) {
            moved_folder = Some(place);
        }
        if ticket.is_ticked()
            && !ticket.is_answered()
            && !workspace.journal.has_started(&Attempt::first(&ticket.id()))?
        {
            ticked.push(entry.path.to_string());
        }
    }

    let error = match moved_folder {
        _ if !ticked.is_empty() => Error::new(format!(
            "your tick on {} was not read, since that is outside {folder}",
            ticked.join(", ")
        )),
        Some(place) if !is_told => {
            Error::new(format!("your own tickets went to {place}, where no tick is read"))
        }
        _ => return Ok(()),
    };
    let error = error.fix("Move it back, or set `tickets_folder` in loopvault.md.");
    Alert::new(NO_LOOP, Topic::Strays(&error.message), &error).raise_once(workspace, writer).map(drop)
}
