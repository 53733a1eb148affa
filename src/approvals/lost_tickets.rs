//! The owner's own tickets have no ids to look for, so it is their folder that is missed.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::misplaced::has_lasted;
use crate::notify::alert::Alert;
use crate::notify::topic::Topic;
use crate::sys::id::CardId;
use crate::sys::{Error, Result, clock};
use crate::vault::Writer;
use crate::workspace::Workspace;
use crate::workspace::notice::ScanResult;
use crate::workspace::work::NO_LOOP;

/// The journal's mark for what was [`Seen`].
const MARK: (&str, &str) = ("strays", "tickets");

#[derive(Default, Serialize, Deserialize)]
enum Seen {
    #[default]
    NoTickets,
    Tickets,
    MissingSince(Timestamp),
}

/// `is_told` if cards went with the folder, and their alert has said so.
pub(super) fn watch(
    workspace: &Workspace,
    writer: &Writer,
    is_told: bool,
    alert_delay: Duration,
    found: &mut ScanResult,
) -> Result<()> {
    let store = |seen| workspace.journal.store(MARK.0, MARK.1, &seen);
    let folder = workspace.inbox().tickets;
    if workspace.vault.exists(folder) || !workspace.runs_here(None) {
        let names = workspace.vault.names(folder)?;
        let has_own = names.iter().any(|name| name.ends_with(".md") && CardId::in_file_name(name).is_none());
        return store(if has_own { Seen::Tickets } else { Seen::NoTickets });
    }

    let since = match workspace.journal.load(MARK.0, MARK.1)? {
        Seen::NoTickets => return Ok(()),
        Seen::Tickets => clock::now(),
        Seen::MissingSince(since) => since.min(clock::now()),
    };
    if !has_lasted(since, alert_delay, found) {
        return store(Seen::MissingSince(since));
    }
    if !is_told {
        let error =
            Error::new("the folder with your own tickets has gone, so a tick on one of them is not read");
        let error = error.file(folder).fix("Move it back, or set `tickets_folder` in loopvault.md.");
        Alert::new(NO_LOOP, Topic::Strays(&since.to_string()), &error).raise_once(workspace, writer)?;
    }
    store(Seen::NoTickets)
}
