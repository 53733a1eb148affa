//! Runs whose process died: each gets its status, a receipt and, if nobody was watching, an alert.

use super::Purpose;
use super::receipt::{self, Receipt};
use super::state::Gathered;
use crate::loops::Workspace;
use crate::loops::alert::Alert;
use crate::loops::define::Loop;
use crate::sys::lock::Lock;
use crate::sys::status::Status;
use crate::sys::{Error, Result, clock};
use crate::vault::Writer;

/// Closes the loop's open actions, or else its other runs, and says how many had been cut short.
/// Holding the lock that they would hold is the proof that they are dead.
pub fn close_interrupted(
    workspace: &Workspace,
    writer: &Writer,
    subject: &Loop,
    _held: &Lock,
    actions: bool,
) -> Result<usize> {
    let error = Error::new("the run was stopped before it ended")
        .fix("If you did not stop it, check whether the machine restarted or ran out of memory.");
    let mut count = 0;
    for dead in workspace
        .journal
        .running()?
        .iter()
        .filter(|open| open.name == subject.name && (open.kind == Purpose::Action.name()) == actions)
    {
        let path = dead.run.as_ref().map(|run| receipt::path(subject, run));
        // If it died while publishing, that has rolled forward, receipt and all.
        let written = path.as_ref().and_then(|path| workspace.vault.note(path).ok().flatten());
        if let Some(status) = written.as_ref().and_then(receipt::status) {
            workspace.journal.end_run(dead.id, status, None)?;
            continue;
        }
        if let Some(run) =
            dead.run.as_ref().filter(|_| path.as_ref().is_some_and(|path| !workspace.vault.exists(path)))
        {
            let (started, gathered) = (dead.started.unwrap_or_else(clock::now), &Gathered::default());
            let (kind, prompt, status) = (&dead.kind, &dead.prompt, Status::Interrupted);
            let receipt = Receipt {
                run,
                kind,
                prompt,
                slot: dead.slot,
                started,
                status,
                error: Some(&error),
                gathered,
                records: vec![],
            };
            writer.commit(run, &[receipt.write(subject)])?;
        }
        if dead.slot.is_some() {
            let (title, more) =
                (format!("{} was interrupted", subject.name), path.map(|path| (path, "Receipt")));
            Alert { owner: &subject.name, title, cause: "interrupted".into(), error: &error, more }
                .raise(workspace, writer)?;
        }
        workspace.journal.end_run(dead.id, Status::Interrupted, Some(&error.message))?;
        count += 1;
    }
    Ok(count)
}
