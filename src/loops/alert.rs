//! Alert cards: one for each cause, written by code so that they need no model.

use jiff::Timestamp;

use super::Workspace;
use crate::agent::Stop;
use crate::inbox::{self, Card, Draft, Kind, Reading};
use crate::sys::status::Status;
use crate::sys::{Error, Result, text};
use crate::vault::{Note, Writer, inert};

/// Stands for a loop's name on an alert that is about no one loop.
pub const WHOLE: &str = "loopvault";

/// On such an alert, it holds the name of the machine that raised it.
pub const MACHINE: &str = "machine";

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
        self.raise_offering(workspace, writer, None)
    }

    /// With one more box. [`was_taken_up`] tells whether that was ticked.
    pub fn raise_offering(
        &self,
        workspace: &Workspace,
        writer: &Writer,
        offer: Option<&str>,
    ) -> Result<Option<String>> {
        let (scope, cause) =
            (scope(self.owner, self.cause.starts_with(Status::Blocked.name())), self.digest());
        if workspace.journal.mark(&scope, &cause)?.is_some() {
            return Ok(None);
        }
        let id = offer.map_or_else(inbox::new_id, |_| inbox::new_id_in(&offers(self.owner)));
        let id = self.write(workspace, writer, id, offer)?;
        workspace.journal.set_mark(&scope, &cause, "raised")?;
        Ok(id)
    }

    /// For something that happened once: it is never raised again.
    pub fn raise_once(&self, workspace: &Workspace, writer: &Writer) -> Result<Option<String>> {
        let id = inbox::derived_id(&self.digest());
        if workspace.inbox().filed(&id)?.is_some() {
            Ok(None)
        } else {
            self.write(workspace, writer, id, None)
        }
    }

    /// The card's `cause` property.
    pub fn digest(&self) -> String {
        digest(self.owner, &self.cause)
    }

    fn write(
        &self,
        workspace: &Workspace,
        writer: &Writer,
        id: String,
        offer: Option<&str>,
    ) -> Result<Option<String>> {
        let (inbox, cause) = (workspace.inbox(), self.digest());
        let mut draft = Draft { options: offer.map(str::to_string).into_iter().collect(), ..self.draft(&id) };
        draft.extra.extend((self.owner == WHOLE).then(|| (MACHINE, workspace.config.machine())));
        let mut waiting = inbox.scan()?.piles;
        waiting.retain(|pile| pile.card().note.get_text("cause") == Some(&cause));
        // One from an earlier spell of the fault would hide this one, unless it says the same.
        let first_line = |card: &Card| card.summary().lines().next().map(str::to_string);
        let said = Card::parse(Note::parse("", draft.text())).as_ref().and_then(first_line);
        if waiting.iter().any(|pile| pile.card().id == id || first_line(pile.card()) == said) {
            return Ok(None);
        }
        let replaced = waiting.iter().flat_map(|pile| inbox.file_away(pile));
        writer.commit("alert", &[inbox.issue(&draft)].into_iter().chain(replaced).collect::<Vec<_>>())?;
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
        let prose = blocks.into_iter().flatten().collect::<Vec<_>>().join("\n\n");
        Draft {
            extra: vec![("cause", self.digest())],
            ..Draft::new(id.to_string(), Kind::Alert, self.owner, &self.title, prose)
        }
    }
}

fn offers(owner: &str) -> String {
    inbox::family(&format!("offer {owner}"))
}

/// Whether the owner has ticked this offer on one of the loop's alerts from after `time`.
pub fn was_taken_up(workspace: &Workspace, owner: &str, offer: &str, time: Timestamp) -> Result<bool> {
    let inbox = workspace.inbox();
    for pile in inbox.waiting(&offers(owner))?.piles.iter().chain(&inbox.filed_in(&offers(owner), 20)?.piles)
    {
        let card = pile.card();
        let is_later = card
            .note
            .get_text("created")
            .and_then(|created| created.parse::<Timestamp>().ok())
            .is_some_and(|created| created >= time);
        let is_ticked =
            matches!(pile.reading(), Reading::Answered(answer) if card.label(answer.choice) == offer);
        if card.owner == owner && is_later && is_ticked {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The title of the alert for a run that ended so.
pub fn title(what: &str, status: Status) -> String {
    match status {
        Status::Blocked => format!("{what} is blocked"),
        Status::Interrupted => format!("{what} was interrupted"),
        _ => format!("{what} failed"),
    }
}

/// After a good run, or a gate that found nothing to do, a fault that comes back is news again.
pub fn all_clear(workspace: &Workspace, owner: &str) -> Result<()> {
    workspace.journal.clear_marks(&scope(owner, false)).and(unblocked(workspace, owner))
}

/// So is a block, once the loop has got past its checks.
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
