//! Alert cards: one for each cause, written by code so that they need no model.

use super::Workspace;
use crate::agent::Stop;
use crate::inbox::{self, Draft, Kind};
use crate::sys::status::Status;
use crate::sys::{Error, Result, text};
use crate::vault::{Writer, inert};

/// Stands for a loop's name on an alert that is about no one loop.
pub const WHOLE: &str = "loopvault";

pub struct Alert<'a> {
    /// The loop's name.
    pub owner: &'a str,
    pub title: String,
    /// The same for every occurrence of one fault.
    pub cause: String,
    pub error: &'a Error,
    /// A note that has more, and what to call it.
    pub more: Option<(String, &'a str)>,
}

impl<'a> Alert<'a> {
    /// The alert that a blocked run would raise, for a loop that does not get that far.
    pub fn blocked(owner: &'a str, error: &'a Error) -> Self {
        Self {
            owner,
            title: title(owner, Status::Blocked),
            cause: Stop::blocked(error.clone()).cause,
            error,
            more: None,
        }
    }

    /// For a fault that can last. Nothing is raised while its alert waits, nor after that is closed
    /// until the loop has had a good run. Gives the new card's id.
    pub fn raise(&self, workspace: &Workspace, writer: &Writer) -> Result<Option<String>> {
        let (scope, cause) =
            (scope(self.owner, self.cause.starts_with(Status::Blocked.name())), self.digest());
        if workspace.journal.mark(&scope, &cause)?.is_some() {
            return Ok(None);
        }
        let id = self.write(workspace, writer, inbox::new_id())?;
        workspace.journal.set_mark(&scope, &cause, "raised")?;
        Ok(id)
    }

    /// For something that happened once: it is never raised again.
    pub fn raise_once(&self, workspace: &Workspace, writer: &Writer) -> Result<Option<String>> {
        let id = inbox::derived_id(&self.digest());
        if workspace.inbox().filed(&id)?.is_some() { Ok(None) } else { self.write(workspace, writer, id) }
    }

    /// The card's `cause` property.
    pub fn digest(&self) -> String {
        digest(self.owner, &self.cause)
    }

    fn write(&self, workspace: &Workspace, writer: &Writer, id: String) -> Result<Option<String>> {
        let (inbox, cause) = (workspace.inbox(), self.digest());
        if inbox.scan()?.piles.iter().any(|pile| pile.card().note.get_text("cause") == Some(&cause)) {
            return Ok(None);
        }
        writer.commit("alert", &[inbox.issue(&self.draft(&id))])?;
        Ok(Some(id))
    }

    pub fn draft(&self, id: &str) -> Draft {
        let Error { file, line, message, fix, .. } = self.error;
        let place = file.as_ref().map(|file| {
            let shown = if file.ends_with(".md") && !file.starts_with('/') {
                inert::link(file, file)
            } else {
                inert::line(file)
            };
            format!("**Where:** {shown}{}", line.map(|line| format!(", line {line}")).unwrap_or_default())
        });
        let blocks = [
            Some(format!(
                "# {}\n**What happened:** {}",
                inert::line(&self.title),
                inert::line(&text::clip(message, 2000))
            )),
            place,
            fix.as_ref().map(|fix| format!("**What to do:** {}", inert::line(&fix.replace('`', "")))),
            self.more.as_ref().map(|(path, label)| inert::link(path, label)),
        ];
        Draft {
            id: id.to_string(),
            kind: Kind::Alert,
            owner: self.owner.to_string(),
            extra: vec![("cause", self.digest())],
            name: self.title.clone(),
            prose: blocks.into_iter().flatten().collect::<Vec<_>>().join("\n\n"),
        }
    }
}

/// The title of the alert for a run that ended so.
pub fn title(what: &str, status: Status) -> String {
    match status {
        Status::Blocked => format!("{what} is blocked"),
        Status::Interrupted => format!("{what} was interrupted"),
        _ => format!("{what} failed"),
    }
}

/// After a good run, a fault that comes back is news again.
pub fn all_clear(workspace: &Workspace, owner: &str) -> Result<()> {
    workspace.journal.clear_marks(&scope(owner, false)).and(unblocked(workspace, owner))
}

/// So is a block, once the loop has got past its checks: a gated loop may have no good run for weeks.
pub fn unblocked(workspace: &Workspace, owner: &str) -> Result<()> {
    workspace.journal.clear_marks(&scope(owner, true))
}

/// For a fault that is no run's, once it has passed.
pub fn forget(workspace: &Workspace, cause: &str) -> Result<()> {
    workspace.journal.clear_mark(&scope(WHOLE, false), &digest(WHOLE, cause))
}

pub fn digest(owner: &str, cause: &str) -> String {
    format!("a-{}", text::digest([owner, cause]))
}

fn scope(owner: &str, is_block: bool) -> String {
    format!("{}/{owner}", if is_block { "blocked" } else { "failed" })
}
