//! What follows a run once its status is decided: the journal, back-off, its result's notification, and its ping.

use super::{Purpose, Report, Run, backoff};
use crate::loops::Workspace;
use crate::loops::define::keys::Key;
use crate::loops::define::{self, Loop, Prompt};
use crate::loops::reporting::notify;
use crate::sys::journal::Stage;
use crate::sys::status::Status;
use crate::sys::{self, Error, Result};
use crate::vault::Untrusted;

/// Ends a row. `result` is a good run's last file, with its path.
pub(super) fn close(
    workspace: &Workspace,
    (subject, prompt): (&Loop, &Prompt),
    (row, is_run): (i64, bool),
    (status, reason): (Status, Option<&str>),
    result: Option<(String, &Untrusted)>,
) -> Result<()> {
    workspace.journal.atomically(|| {
        if is_run {
            backoff::note(workspace, subject, &prompt.name, status)?;
        }
        if let Some((path, text)) = result.filter(|_| is_run && status == Status::Ok) {
            notify::result(workspace, subject, &prompt.values, path, text)?;
        }
        workspace.journal.end_run(row, status, reason)
    })
}

impl Run<'_> {
    pub(super) fn close(&mut self, row: i64, report: &mut Result<Report>) -> Result<()> {
        let (status, reason) = match &report {
            Ok(report) => (report.status, report.error.as_ref().map(Error::summary)),
            Err(error) => (Status::Failed, Some(error.summary())),
        };
        if let Some(again) = self.place.again.filter(|_| status == Status::Interrupted) {
            return self.workspace.journal.postpone(
                row,
                Stage::Ended(status),
                &reason.unwrap_or_default(),
                again,
            );
        }
        if status.is_fine() {
            self.note_online()?;
        }
        let result = self.id.as_ref().and_then(|id| self.gathered.result(self.subject, id));
        let row = (row, self.purpose == Purpose::Run);
        close(self.workspace, (self.subject, &self.prompt), row, (status, reason.as_deref()), result)?;
        self.gathered.remarks.clear();
        self.ping((!status.is_fine()).then_some("fail"));
        report.iter_mut().for_each(|report| report.remarks.append(&mut self.gathered.remarks));
        Ok(())
    }

    /// A ping that does not arrive changes nothing here: its absence is the signal.
    pub(super) fn ping(&mut self, signal: Option<&str>) {
        let name =
            self.prompt.values.text(Key::Ping).filter(|_| self.purpose == Purpose::Run && !self.is_dry());
        let Some(check) = name.and_then(|name| define::secret(self.workspace, name).ok()) else { return };
        if let Err(failure) = sys::notify::ping(check.expose(), signal) {
            self.gathered.remarks.push(format!("The ping did not arrive: {}", failure.why));
        }
    }
}
