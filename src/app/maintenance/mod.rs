//! Looking after the vault and the state folder, and the owner's ways of stepping in.

mod chain;
pub mod git;
pub mod pause;
mod tidy;
pub mod undo;

use crate::contract::Loop;
use crate::notify::announce::announce;
use crate::notify::delivery;
use crate::sys::{Error, Result, clock};
use crate::workspace::Workspace;
use crate::workspace::notice::ScanResult;
use crate::workspace::work::{Chore, Work};

pub fn perform(workspace: &Workspace, chore: Chore) -> Result<()> {
    match chore {
        Chore::Deliver => delivery::deliver(workspace),
        Chore::Git => git::catch_up(workspace),
        Chore::Tidy => tidy::tidy(workspace),
    }
}

/// Lists the chores that are due.
pub fn plan(workspace: &Workspace, loops: &[Loop], may_tidy: bool, found: &mut ScanResult) -> Result<()> {
    let held_until = found.tolerate(None, announce(workspace, loops)).flatten();
    held_until.into_iter().for_each(|time| found.scan_again_at(time));
    let next = workspace.journal.open_deliveries()?.iter().filter_map(|delivery| delivery.again).min();
    next.filter(|next| *next > clock::now()).into_iter().for_each(|next| found.scan_again_at(next));
    let due = [
        (Chore::Deliver, next.is_some_and(|next| next <= clock::now())),
        (Chore::Git, git::is_behind(workspace)?),
        (Chore::Tidy, may_tidy && tidy::is_due(workspace)?),
    ];
    found.work.extend(due.into_iter().filter(|(_, is_due)| *is_due).map(|(chore, _)| Work::chore(chore)));
    Ok(())
}

/// For a command that wrote in the vault, since no daemon may be there. Gives what went wrong.
pub fn follow_up(workspace: &Workspace) -> Vec<Error> {
    let notified = || {
        announce(workspace, &workspace.loops()?)?;
        delivery::deliver(workspace)?;
        let recent = workspace.journal.recent_deliveries()?;
        delivery::troubles(&recent).pop().map_or(Ok(()), |trouble| Err(Error::new(trouble)))
    };
    let notified = if workspace.config.notify.is_empty() { Ok(()) } else { notified() };
    notified.err().into_iter().chain(git::catch_up(workspace).err()).collect()
}
