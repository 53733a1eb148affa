//! Which of a loop's cards still wait for the owner.

use super::ledger::Ledger;
use crate::contract::Loop;
use crate::inbox::{CardCopies, Kind, Reading};
use crate::sys::Result;
use crate::workspace::Workspace;

/// A loop's cards and tickets that wait for the owner. A deleted card does not.
pub fn cards_of(workspace: &Workspace, definition: &Loop, ledger: &Ledger) -> Result<Vec<CardCopies>> {
    let mut cards = workspace.inbox().scan()?.cards;
    cards.retain(|copies| {
        copies.card().loop_name == definition.name
            && copies.card().kind != Kind::Alert
            && !(copies.card().kind == Kind::Question && matches!(copies.reading(), Reading::Answered(_)))
            && !ledger.is_spent(&copies.card().id)
    });
    Ok(cards)
}
