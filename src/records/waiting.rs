//! Which of a loop's cards still wait for the owner.

use super::ledger::Ledger;
use crate::contract::Loop;
use crate::inbox::{CardCopies, Kind, Reading};
use crate::sys::Result;
use crate::workspace::Workspace;

/// A loop's cards and tickets that wait for the owner, and so count against `max_pending`.
pub fn cards_of(workspace: &Workspace, definition: &Loop, ledger: &Ledger) -> Result<Vec<CardCopies>> {
    let mut cards = workspace.inbox().scan()?.cards;
    cards.retain(|copies| {
        let card = copies.card();
        let is_waiting = || match card.kind {
            Kind::Proposal | Kind::Ticket => !ledger.is_spent(&card.id),
            Kind::Question => !matches!(copies.reading(), Reading::Answered(_)),
            Kind::Alert => false,
        };
        card.loop_name == definition.name && is_waiting()
    });
    Ok(cards)
}
