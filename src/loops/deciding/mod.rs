//! Acting on the owner's answers. A sweep runs no model and no action; it lists them as work.

mod action;
mod aftermath;
mod judge;
mod request_note;
pub mod requests;
mod sweep;
mod ticking;

pub use action::execute;
pub use aftermath::sweep_records;
pub use judge::{STILL, unsettled};
pub use sweep::{settling, sweep, tell};
pub use ticking::answer;

use super::Workspace;
use super::define::Loop;
use super::memory::{Gist, Ledger};
use crate::inbox::{Kind, Pile, Reading};
use crate::sys::{Error, Result};

/// A loop's cards and tickets that wait for the owner. A deleted card does not.
pub fn waiting_for(workspace: &Workspace, subject: &Loop, ledger: &Ledger) -> Result<Vec<Pile>> {
    let mut piles = workspace.inbox().scan()?.piles;
    piles.retain(|pile| {
        pile.card().owner == subject.name
            && pile.card().kind != Kind::Alert
            && !(pile.card().kind == Kind::Question && matches!(pile.reading(), Reading::Answered(_)))
            && !ledger.is_spent(&pile.card().id)
    });
    Ok(piles)
}

/// Every card that waits for the owner, and the cards and tickets that cannot be read.
pub fn pending(workspace: &Workspace, loops: &[Loop]) -> Result<(Vec<Pile>, Vec<Error>)> {
    let mut scan = workspace.inbox().scan()?;
    for subject in loops {
        let is_own = |pile: &Pile| pile.card().owner == subject.name && pile.card().kind.has_record();
        let own: Vec<_> = scan.piles.iter().filter(|pile| is_own(pile)).collect();
        let are_open = |gist: Gist| own.iter().all(|pile| gist.open.contains(&pile.card().id));
        if !own.is_empty()
            && !Gist::load(workspace, subject).is_ok_and(are_open)
            && let Ok(ledger) = Ledger::load(&workspace.vault, subject)
        {
            scan.piles.retain(|pile| !is_own(pile) || !ledger.is_spent(&pile.card().id));
        }
    }
    Ok((scan.piles, [scan.problems, requests::problems(workspace)?].concat()))
}
