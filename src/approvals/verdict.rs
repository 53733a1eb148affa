//! Whether a card holds a decision. The sweep and the action both ask here, so they cannot disagree.

use jiff::Timestamp;

use crate::contract::Loop;
use crate::contract::keys::Key;
use crate::inbox::{Answer, CardCopies, Choice, Kind, Reading};
use crate::records::{Action, Ledger, Proposal, Record, seal};
use crate::sys::Result;
use crate::workspace::{Workspace, old_ticks, settle};

pub(super) enum Verdict {
    Unanswered,
    /// It changed a moment ago, and will have been still for long enough at this time.
    Settling(Timestamp),
    /// Something was done to it that is no decision. Says why.
    Unclear(String),
    /// It has been dealt with before.
    Spent,
    /// The card, its record or the loop's action has changed since it was issued. Has the kind of card that was issued.
    Void(Record, Kind),
    /// It was ticked in a subfolder before those were read.
    Stale(Record, Kind),
    Decided(Record, Answer),
}

impl Verdict {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Unanswered => "unanswered",
            Self::Settling(_) => "settling",
            Self::Unclear(_) => "unclear",
            Self::Spent => "spent",
            Self::Void(..) => "void",
            Self::Stale(..) => "stale",
            Self::Decided(..) => "decided",
        }
    }
}

/// Whether this answer is the one that starts the action.
pub(super) fn starts_action(definition: &Loop, proposal: &Proposal, answer: &Answer) -> bool {
    match answer.choice {
        Choice::Execute => true,
        Choice::Approve => {
            definition.values().is_on(Key::ExecuteOnApprove) && Action::of(definition, proposal).is_some()
        }
        _ => !answer.picked.is_empty(),
    }
}

pub(super) fn judge(
    workspace: &Workspace,
    definition: &Loop,
    ledger: &Ledger,
    copies: &CardCopies,
) -> Result<Verdict> {
    let id = &copies.card().id;
    let reading = copies.reading();
    let is_spent = ledger.is_spent(id);
    if reading == Reading::Blank && !is_spent {
        return Ok(Verdict::Unanswered);
    }
    if let Some(time) = settle::unsettled(workspace, copies)? {
        return Ok(Verdict::Settling(time));
    }
    let answer = match reading {
        Reading::Answered(answer) if !is_spent => answer,
        Reading::Unclear(why) if !is_spent => return Ok(Verdict::Unclear(why)),
        _ => return Ok(Verdict::Spent),
    };
    let Some(issued) = ledger.issued(id) else {
        return Ok(Verdict::Unclear(
            "the loop's ledger does not have this card; if sync is behind, it counts once the ledger arrives"
                .into(),
        ));
    };
    // Sync can bring back an older ledger, so the journal and the done folder have their say too.
    if workspace.journal.has_started(&issued.id)? || workspace.inbox().filed(id)?.is_some() {
        return Ok(Verdict::Spent);
    }
    let record = Record::load(&workspace.vault, definition, &issued.id)?;
    if record.is_invalid() {
        return Ok(Verdict::Unclear("its record is marked invalid".into()));
    }
    if old_ticks::has(&workspace.inbox(), &workspace.journal, id)? {
        return Ok(Verdict::Stale(record, issued.issues()));
    }
    let mut ticked = copies.each().map(|(card, _)| card).filter(|card| card.reading() != Reading::Blank);
    let is_sealed = ticked.all(|card| {
        card.kind == issued.issues()
            && Some(seal::seal(&card.shown(), &record, definition)) == issued.key.seal
    });
    Ok(if is_sealed { Verdict::Decided(record, answer) } else { Verdict::Void(record, issued.issues()) })
}
