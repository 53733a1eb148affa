//! Alert cards: one for each fault, written by code so that they need no model.

use jiff::Timestamp;
use tracing::debug;

use crate::inbox::{Card, Draft, Kind, Reading};
use crate::sys::id::{CardId, RecordId};
use crate::sys::status::{RunKind, Status};
use crate::sys::stop::{Cause, Stop};
use crate::sys::{Error, Result, text};
use crate::vault::{Markdown, Note, VaultPath, Writer, inert, md};
use crate::workspace::Workspace;
use crate::workspace::work::NO_LOOP;

/// A property of an alert that is about no one loop. It names the machine that raised the alert.
pub const MACHINE: &str = "machine";
/// The same, on an alert that the monitor raised.
pub const MONITOR: &str = "monitor";
/// A property that holds a digest of the fault.
pub const CAUSE: &str = "cause";
/// A property that holds the name of a [`Category`].
const ABOUT: &str = "about";

/// What an alert is about. Its title and its identity are made from this.
pub enum Topic<'a> {
    /// Work of this kind failed, or was blocked.
    Stopped(RunKind, &'a Stop),
    /// The loop has a problem that would block its next run.
    Blocked,
    /// A run ended with this status, and its process died before it could raise the alert.
    EndedUnreported(Status),
    Interrupted,
    /// The owner answered this card, and the answer cannot be acted on.
    UnusableAnswer(&'a Card),
    /// A card that was answered now has a different box ticked.
    SecondAnswer {
        card: &'a Card,
        now: &'a str,
    },
    /// The action of this record started, and never reported back.
    UnknownOutcome(&'a RecordId),
    UnreadableTicket {
        path: &'a VaultPath,
        message: &'a RecordId,
    },
    Undelivered {
        target: &'a str,
    },
    Git,
    /// A good run was denied the commands or hosts that this text stands for.
    MissingGrant(&'a str),
    /// One of a loop's sources has failed for a day. The text stands for this spell of failures.
    SourceFailing(&'a str),
    /// Items were set aside, and this is the alert's id.
    SetAside(&'a CardId),
    /// The failure watcher's gate printed this, and no model could diagnose it.
    GateOutput(&'a str),
    /// The monitor found a machine or a loop overdue.
    Overdue {
        title: &'a str,
        identity: &'a str,
    },
}

/// The part of a [`Topic`] that is kept on the card, for code that reads it later.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Category {
    Run,
    Action,
    Answer,
    Delivery,
    Git,
    Grant,
    Items,
    GateOutput,
    Overdue,
}

pub struct Alert<'a> {
    loop_name: &'a str,
    topic: Topic<'a>,
    error: &'a Error,
    /// The path of a note that says more, and the link's label.
    link: Option<(VaultPath, &'a str)>,
    /// The label of one more box, besides Close.
    offer: Option<&'a str>,
}

impl Category {
    fn name(self) -> &'static str {
        match self {
            Self::Run => "run",
            Self::Action => "action",
            Self::Answer => "answer",
            Self::Delivery => "delivery",
            Self::Git => "git",
            Self::Grant => "grant",
            Self::Items => "items",
            Self::GateOutput => "gate-output",
            Self::Overdue => "overdue",
        }
    }

    pub fn is_on(self, card: &Card) -> bool {
        let about = card.note.get_text(ABOUT).or_else(|| Self::of_released(card).map(Self::name));
        card.kind == Kind::Alert && about == Some(self.name())
    }

    /// An alert that 0.1.0 wrote has no `about`. These are the titles that it gave.
    fn of_released(card: &Card) -> Option<Self> {
        card.note.get(CAUSE)?;
        match card.title().strip_prefix(&card.loop_name)? {
            " failed" | " is blocked" | " was interrupted" => Some(Self::Run),
            " found something" => Some(Self::GateOutput),
            _ => None,
        }
    }
}

impl Topic<'_> {
    fn category(&self) -> Category {
        match self {
            Self::Stopped(kind, _) if kind.acts() => Category::Action,
            Self::Stopped(..) | Self::Blocked | Self::EndedUnreported(_) | Self::Interrupted => Category::Run,
            Self::UnknownOutcome(_) => Category::Action,
            Self::UnusableAnswer(_) | Self::SecondAnswer { .. } | Self::UnreadableTicket { .. } => {
                Category::Answer
            }
            Self::Undelivered { .. } => Category::Delivery,
            Self::Git => Category::Git,
            Self::MissingGrant(_) => Category::Grant,
            Self::SourceFailing(_) | Self::SetAside(_) => Category::Items,
            Self::GateOutput(_) => Category::GateOutput,
            Self::Overdue { .. } => Category::Overdue,
        }
    }

    fn title(&self, loop_name: &str) -> String {
        let ended = |status| match status {
            Status::Blocked => "is blocked",
            Status::Interrupted => "was interrupted",
            _ => "failed",
        };
        match self {
            Self::Stopped(RunKind::Action, stop) => {
                format!("An action of {loop_name} {}", ended(stop.status()))
            }
            Self::Stopped(RunKind::Ticket, stop) => {
                format!("A ticket for {loop_name} {}", ended(stop.status()))
            }
            Self::Stopped(_, stop) => format!("{loop_name} {}", ended(stop.status())),
            Self::Blocked => format!("{loop_name} {}", ended(Status::Blocked)),
            Self::EndedUnreported(status) => format!("{loop_name} {}", ended(*status)),
            Self::Interrupted => format!("{loop_name} {}", ended(Status::Interrupted)),
            Self::UnusableAnswer(card) => format!("Your answer to {} cannot be acted on", card.title()),
            Self::SecondAnswer { card, .. } => format!("A second answer to {}", card.title()),
            Self::UnknownOutcome(_) => format!("An action of {loop_name} has no outcome"),
            Self::UnreadableTicket { path, .. } => format!("The ticket {} cannot be read", path.stem()),
            Self::Undelivered { target } => format!("Notifications to {target} do not arrive"),
            Self::Git => "Changes are not reaching git".to_string(),
            Self::MissingGrant(_) => format!("{loop_name} may need a grant"),
            Self::SourceFailing(_) => format!("A source of {loop_name} keeps failing"),
            Self::SetAside(_) => format!("{loop_name} set items aside"),
            Self::GateOutput(_) => format!("{loop_name} found something"),
            Self::Overdue { title, .. } => title.to_string(),
        }
    }

    /// Whether the fault is over once the loop passes its checks, even with no good run.
    fn is_block(&self) -> bool {
        match self {
            Self::Stopped(_, stop) => stop.cause == Cause::Blocked,
            Self::Blocked | Self::UnusableAnswer(_) | Self::EndedUnreported(Status::Blocked) => true,
            _ => false,
        }
    }
}

impl<'a> Alert<'a> {
    pub fn new(loop_name: &'a str, topic: Topic<'a>, error: &'a Error) -> Self {
        Self { loop_name, topic, error, link: None, offer: None }
    }

    /// The alert that a blocked run would raise, for a loop that does not get that far.
    pub fn blocked(loop_name: &'a str, error: &'a Error) -> Self {
        Self::new(loop_name, Topic::Blocked, error)
    }

    pub fn linking(self, path: Option<VaultPath>, label: &'a str) -> Self {
        Self { link: path.map(|path| (path, label)), ..self }
    }

    /// Adds a box. [`was_offer_ticked`] tells later whether the owner ticked it.
    pub fn offering(self, offer: Option<&'a str>) -> Self {
        Self { offer, ..self }
    }

    /// For a fault that can last. Nothing is raised while its alert waits, nor after that is closed
    /// until the loop has had a good run. Returns the new card's id.
    pub fn raise(&self, workspace: &Workspace, writer: &Writer) -> Result<Option<CardId>> {
        let scope = scope(self.loop_name, self.topic.is_block());
        let digest = self.digest();
        if workspace.journal.mark(&scope, &digest)?.is_some() {
            debug!(
                name = self.loop_name,
                about = self.topic.category().name(),
                "no alert: this fault has had one"
            );
            return Ok(None);
        }
        let id = self.offer.map_or_else(CardId::random, |_| CardId::random_in(&offer_family(self.loop_name)));
        let id = self.write(workspace, writer, id)?;
        workspace.journal.set_mark(&scope, &digest, "raised")?;
        Ok(id)
    }

    /// For something that happened once: it is never raised again.
    pub fn raise_once(&self, workspace: &Workspace, writer: &Writer) -> Result<Option<CardId>> {
        let id = CardId::derived(&self.digest());
        if workspace.inbox().filed(&id)?.is_some() { Ok(None) } else { self.write(workspace, writer, id) }
    }

    /// Equal for each occurrence of one fault. Waiting alerts hold it, so it must not change from release to release.
    pub fn digest(&self) -> String {
        let identity = match &self.topic {
            Topic::Stopped(_, stop) => stop.identity(),
            Topic::Blocked | Topic::UnusableAnswer(_) => Stop::blocked(self.error.clone()).identity(),
            Topic::EndedUnreported(status) => status.name().to_string(),
            Topic::Interrupted => "interrupted".to_string(),
            Topic::SecondAnswer { card, now } => format!("{} {now}", card.id),
            Topic::UnknownOutcome(record) => format!("unknown {record}"),
            Topic::UnreadableTicket { message, .. } => message.to_string(),
            Topic::Undelivered { target } => format!("delivery {target}"),
            Topic::Git => "git".to_string(),
            Topic::MissingGrant(identity) => format!("grant {identity}"),
            Topic::SourceFailing(spell) => format!("source {spell}"),
            Topic::SetAside(card) => format!("set aside {card}"),
            Topic::GateOutput(printed) => text::digest([printed]),
            Topic::Overdue { identity, .. } => identity.to_string(),
        };
        format!("a-{}", text::digest([self.loop_name, &identity]))
    }

    fn write(&self, workspace: &Workspace, writer: &Writer, id: CardId) -> Result<Option<CardId>> {
        let inbox = workspace.inbox();
        let mut draft = self.draft(id.clone());
        draft.extra.extend((self.loop_name == NO_LOOP).then(|| (MACHINE, workspace.config.machine())));

        // An alert may still wait from an earlier spell of this fault. It is replaced, unless it says the same.
        let digest = self.digest();
        let mut earlier = inbox.scan()?.cards;
        earlier.retain(|copies| copies.card().note.get_text(CAUSE) == Some(&digest));
        let first_line = |card: &Card| card.summary().lines().next().map(str::to_string);
        let said = Card::parse(Note::without_path(draft.text())).as_ref().and_then(first_line);
        if earlier.iter().any(|copies| copies.card().id == id || first_line(copies.card()) == said) {
            return Ok(None);
        }

        debug!(name = self.loop_name, about = self.topic.category().name(), card = %id, "raising an alert");
        let replaced = earlier.iter().flat_map(|copies| inbox.file_away(copies));
        writer.commit("alert", &[inbox.issue(&draft)].into_iter().chain(replaced).collect::<Vec<_>>())?;
        Ok(Some(id))
    }

    pub fn draft(&self, id: CardId) -> Draft {
        let Error { file, line, message, fix, .. } = self.error;
        let title = self.topic.title(self.loop_name);
        let place = file.as_ref().map(|file| {
            let shown = match VaultPath::verbatim(file) {
                Some(path) if path.ends_with(".md") => inert::link(&path, file),
                _ => inert::line(file),
            };
            let line = line.map(|line| md!(", line {}", line));
            md!("**Where:** {}{}", shown, line.unwrap_or_default())
        });
        let blocks = [
            Some(md!(
                "# {}\n**What happened:** {}",
                inert::line(&title),
                inert::line(&text::clip(message, 2000))
            )),
            place,
            fix.as_ref().map(|fix| md!("**What to do:** {}", inert::line(&fix.replace('`', "")))),
            self.link.as_ref().map(|(path, label)| inert::link(path, label)),
        ];

        let prose = Markdown::join(blocks.into_iter().flatten(), "\n\n");
        Draft {
            extra: vec![(ABOUT, self.topic.category().name().to_string()), (CAUSE, self.digest())],
            options: self.offer.map(str::to_string).into_iter().collect(),
            ..Draft::new(id, Kind::Alert, self.loop_name, &title, prose)
        }
    }
}

fn offer_family(loop_name: &str) -> String {
    CardId::family(&format!("offer {loop_name}"))
}

/// Whether the owner has ticked this offer on one of the loop's alerts from after `time`.
pub fn was_offer_ticked(
    workspace: &Workspace,
    loop_name: &str,
    offer: &str,
    time: Timestamp,
) -> Result<bool> {
    let inbox = workspace.inbox();
    let family = offer_family(loop_name);
    let waiting = inbox.waiting(&family)?.cards;
    let filed = inbox.filed_in(&family, 20)?.cards;
    Ok(waiting.iter().chain(&filed).any(|copies| {
        let card = copies.card();
        let created = card.note.get_text("created").and_then(|created| created.parse::<Timestamp>().ok());
        let is_ticked =
            matches!(copies.reading(), Reading::Answered(answer) if card.label(answer.choice) == offer);
        card.loop_name == loop_name && created.is_some_and(|created| created >= time) && is_ticked
    }))
}

/// Called when the loop is seen to be well. From then on, any fault raises a new alert.
pub fn all_clear(workspace: &Workspace, loop_name: &str) -> Result<()> {
    workspace.journal.clear_marks(&scope(loop_name, false)).and(unblocked(workspace, loop_name))
}

/// Called when the loop passes its checks. From then on, a block raises a new alert.
pub fn unblocked(workspace: &Workspace, loop_name: &str) -> Result<()> {
    workspace.journal.clear_marks(&scope(loop_name, true))
}

/// Called when a fault that belongs to no loop has passed.
pub fn forget(workspace: &Workspace, topic: Topic) -> Result<()> {
    workspace
        .journal
        .clear_mark(&scope(NO_LOOP, false), &Alert::new(NO_LOOP, topic, &Error::new("")).digest())
}

fn scope(loop_name: &str, is_block: bool) -> String {
    format!("{}/{loop_name}", if is_block { "blocked" } else { "failed" })
}
