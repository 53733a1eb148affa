//! Runs whose process died. Each gets its status and a receipt, and then either resumes or, if
//! nobody was watching, raises an alert.

use super::receipt::{self, Receipt};
use super::resume::Saved;
use super::{Purpose, aftercare};
use crate::loops::Workspace;
use crate::loops::alert::{self, Alert};
use crate::loops::define::Loop;
use crate::sys::journal::{RunRow, Stage};
use crate::sys::lock::Lock;
use crate::sys::status::Status;
use crate::sys::{Error, Result, clock};
use crate::vault::Writer;

const ADVICE: &str = "If you did not stop it, check whether the machine restarted or ran out of memory.";

/// Closes the loop's open actions, or else its other runs, and says how many had been cut short.
/// Holding the lock that they would hold is the proof that they are dead.
pub fn close_interrupted(
    workspace: &Workspace,
    writer: &Writer,
    subject: &Loop,
    _held: &Lock,
    actions: bool,
) -> Result<usize> {
    let (vault, mut count) = (&workspace.vault, 0);
    let is_dead = |row: &&RunRow| row.name == subject.name && Purpose::acts(&row.kind) == actions;
    for dead in workspace.journal.running()?.iter().filter(is_dead) {
        let saved = Saved::load(workspace, dead)?;
        let path = dead.run.as_ref().map(|run| receipt::path(subject, run));
        // If it died while publishing, that has rolled forward, receipt and all.
        let written = path.as_ref().and_then(|path| vault.note(path).ok().flatten());
        if let Some(status) =
            written.as_ref().and_then(receipt::status).filter(|it| *it != Status::Interrupted)
        {
            if !status.is_fine() && dead.slot.is_some() {
                let error = Error::new("it ended so just before its process was stopped");
                let (title, more) = (alert::title(&subject.name, status), path.map(|path| (path, "Receipt")));
                Alert { owner: &subject.name, title, cause: status.name().into(), error: &error, more }
                    .raise(workspace, writer)?;
            }
            let prompt = subject.prompt(&dead.prompt).unwrap_or(&subject.main);
            let result = dead.run.as_ref().and_then(|run| saved.gathered.result(subject, run));
            let row = (dead.id, dead.kind == Purpose::Run.name());
            aftercare::close(workspace, (subject, prompt), row, (status, None), result)?;
            continue;
        }
        let why = match saved.can_resume(dead) {
            true => "the run was stopped before it ended, and is to resume",
            false if dead.has_resumed => "the run was stopped before it ended, and again when it resumed",
            false => "the run was stopped before it ended",
        };
        if let Some(run) = &dead.run {
            let receipt = Receipt {
                run,
                kind: &dead.kind,
                prompt: &dead.prompt,
                slot: dead.slot,
                started: dead.started.unwrap_or_else(clock::now),
                status: Status::Interrupted,
                error: Some(&Error::new(why).fix(ADVICE)),
                gathered: &saved.gathered,
                records: vec![],
            };
            writer.commit(run, &[receipt.write(vault, subject)?])?;
        }
        if saved.can_resume(dead) {
            workspace.journal.postpone(dead.id, Stage::Ended(Status::Interrupted), why, clock::now())?;
        } else {
            if dead.slot.is_some() || dead.has_resumed {
                alert(workspace, writer, subject, dead, why)?;
            }
            workspace.journal.end_run(dead.id, Status::Interrupted, Some(why))?;
        }
        count += 1;
    }
    Ok(count)
}

pub(super) fn alert(
    workspace: &Workspace,
    writer: &Writer,
    subject: &Loop,
    row: &RunRow,
    why: &str,
) -> Result<()> {
    let more = row.run.as_ref().map(|run| (receipt::path(subject, run), "Receipt"));
    let (title, error) = (alert::title(&subject.name, Status::Interrupted), &Error::new(why).fix(ADVICE));
    Alert { owner: &subject.name, title, cause: "interrupted".into(), error, more }
        .raise(workspace, writer)
        .map(drop)
}
