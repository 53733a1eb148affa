//! The sweep of questions.

use crate::agent_api::questions::{self, QuestionStatus};
use crate::inbox::{CardCopies, Reading};
use crate::sys::Result;
use crate::vault::Writer;
use crate::workspace::notice::{NoticeKind, ScanResult};
use crate::workspace::{Workspace, settle};

/// Files a question that has been answered, or that had been and has come back.
pub(super) fn sweep(
    workspace: &Workspace,
    writer: &Writer,
    copies: &CardCopies,
    found: &mut ScanResult,
    was_filed: bool,
) -> Result<()> {
    let reading = copies.reading();
    if reading == Reading::Blank && !was_filed {
        if copies.each().any(|(card, _)| card.has_reply()) {
            found.tell_of_card(NoticeKind::Waiting, copies.card(), "it has a reply, and no box is ticked");
        }
        return Ok(());
    }
    match (settle::unsettled(workspace, copies)?, reading) {
        (Some(time), _) => found.wait_to_settle(copies.card(), time),
        (_, Reading::Unclear(why)) if !was_filed => {
            found.tell_of_card(NoticeKind::Unclear, copies.card(), &why)
        }
        _ => {
            questions::alert_on_second_answer(workspace, writer, copies)?;
            for question in questions::with_id(workspace, &copies.card().id)?
                .into_iter()
                .filter(|it| it.view.choice.is_some())
            {
                writer.commit("sweep", &question.mark(workspace, QuestionStatus::Ready)?)?;
                found.tell_of_card(NoticeKind::Decided, copies.card(), "answered");
                questions::file_twins(workspace, writer, question)?;
            }
        }
    }
    Ok(())
}
