//! The sweep of one proposal's card or ticket: its verdict becomes ledger rows, the next card, or work.

use tracing::debug;

use super::loop_sweep::LoopSweep;
use super::verdict::{self, Verdict};
use crate::inbox::{Answer, Card, CardCopies, Choice, Kind, Reading};
use crate::notify::alert::Alert;
use crate::notify::topic::Topic;
use crate::records::{Action, Event, Record, Row, RowKey, proposal_card};
use crate::sys::id::CardId;
use crate::sys::{Result, text};
use crate::vault::Change;
use crate::workspace::notice::NoticeKind;
use crate::workspace::work::{Task, Work};

pub(super) fn sweep_card(sweep: &mut LoopSweep, copies: &CardCopies) -> Result<()> {
    let LoopSweep { workspace, writer, definition, .. } = *sweep;
    let card = copies.card();
    let verdict = verdict::judge(workspace, definition, &sweep.ledger, copies).inspect_err(|problem| {
        let alert = Alert::new(&definition.name, Topic::UnusableAnswer(card), problem);
        sweep.found.tolerate(Some(&definition.name), alert.raise(workspace, writer));
    })?;
    debug!(card = %card.id, verdict = verdict.name(), "judged a card");

    match verdict {
        Verdict::Unanswered if copies.each().any(|(card, _)| card.has_reply()) => {
            let why =
                if card.items > 0 { "Done is not ticked" } else { "it has a reply, and no box is ticked" };
            sweep.found.tell_of_card(NoticeKind::Waiting, card, why);
        }
        Verdict::Unanswered => {}
        Verdict::Settling(time) => sweep.found.wait_to_settle(card, time),
        Verdict::Unclear(why) => sweep.found.tell_of_card(NoticeKind::Unclear, card, &why),
        Verdict::Spent => {
            sweep.late_answer(copies)?;
            writer.commit("sweep", &workspace.inbox().file_away(copies))?;
            sweep.found.tell_of_card(NoticeKind::Void, card, "it had been dealt with already, and is filed");
        }
        Verdict::Void(record, kind) => {
            let why = "The earlier card, its record or the loop's action changed before your tick counted.";
            replace(sweep, copies, &record, kind, why, workspace.inbox().file_away(copies))?;
            let said = "it changed after it was issued, so the tick is void and a fresh card replaces it";
            sweep.found.tell_of_card(NoticeKind::Void, card, said);
        }
        Verdict::Stale(record, kind) => {
            let why = "The earlier card was ticked in a subfolder, perhaps long ago.";
            replace(sweep, copies, &record, kind, why, workspace.inbox().file_away(copies))?;
            sweep.found.tell_of_card(
                NoticeKind::Void,
                card,
                "its tick may be old, so a fresh card replaces it",
            );
        }
        Verdict::Decided(record, answer) if verdict::starts_action(definition, &record.proposal, &answer) => {
            sweep.found.work.push(Work::new(definition, Task::Execute { card: card.id.clone() }));
        }
        Verdict::Decided(record, answer) => decide(sweep, copies, &record, &answer)?,
    }
    Ok(())
}

/// Issues a fresh card in the place of one whose tick cannot count, and then makes the changes `after`.
pub(super) fn replace(
    sweep: &mut LoopSweep,
    copies: &CardCopies,
    record: &Record,
    kind: Kind,
    why: &str,
    after: Vec<Change>,
) -> Result<()> {
    let card = copies.card();
    let mut remark = format!("{why} Please answer again.");
    if let Reading::Answered(answer) = copies.reading()
        && !answer.reply.is_empty()
    {
        remark += &format!(" Your reply was: “{}”", answer.reply);
    }

    let key = RowKey { replaces: Some(card.id.clone()), ..RowKey::default() };
    let (fresh, row) = next_card(sweep, card, record, kind, &remark, key)?;
    sweep.commit(fresh, &[row], after)
}

/// Records an answer that starts no action.
fn decide(sweep: &mut LoopSweep, copies: &CardCopies, record: &Record, answer: &Answer) -> Result<()> {
    let card = copies.card();
    let key = RowKey::answering(&card.id, answer);
    let event = match answer.choice {
        Choice::Approve => Event::Approved,
        // Done with no item ticked turns a whole batch down.
        Choice::Reject | Choice::Done => Event::Rejected,
        Choice::SomethingElse => Event::Revised,
        _ => Event::Closed,
    };

    let (ticket, row, said) = if event == Event::Approved
        && Action::of(sweep.definition, &record.proposal).is_some()
    {
        let remark = match answer.reply.as_str() {
            "" => String::new(),
            reply => {
                format!("Your reply, “{}”, is logged. It does not change the action.", text::clip(reply, 300))
            }
        };
        let (ticket, row) = next_card(sweep, card, record, Kind::Ticket, &remark, key)?;
        (ticket, row, format!("approved; its ticket is {}", CardId::derived(&card.id)))
    } else {
        let said = if event == Event::Revised { "to be revised" } else { event.name() };
        (None, Row::new(event, &record.proposal, "", key), said.to_string())
    };

    let before = record.set_status(event.name()).into_iter().chain(ticket);
    sweep.commit(
        before,
        &[Row { note: answer.reply.clone(), ..row }],
        sweep.workspace.inbox().file_away(copies),
    )?;
    sweep.found.tell_of_card(NoticeKind::Decided, card, &said);
    Ok(())
}

/// The one card that can follow `card`, and its row. No change if a crash left it written already.
fn next_card(
    sweep: &LoopSweep,
    card: &Card,
    record: &Record,
    kind: Kind,
    remark: &str,
    key: RowKey,
) -> Result<(Option<Change>, Row)> {
    let issue = proposal_card::issue(
        sweep.workspace,
        sweep.definition,
        record,
        kind,
        CardId::derived(&card.id),
        remark,
        key,
    )?;
    Ok((Some(issue.card).filter(|_| !sweep.workspace.vault.exists(&issue.path)), issue.row))
}
