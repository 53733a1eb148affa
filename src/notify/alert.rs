//! Alert cards: one for each fault, written by code so that they need no model.

use jiff::Timestamp;
use tracing::debug;

use super::topic::{ABOUT, CAUSE, Topic};
use crate::contract::Loop;
use crate::inbox::{self, Card, Draft, Kind, Reading};
use crate::sys::id::{Attempt, CardId};
use crate::sys::stop::Stop;
use crate::sys::{Error, Result, text};
use crate::vault::{Markdown, Note, VaultPath, Writer, inert, md};
use crate::workspace::Workspace;
use crate::workspace::work::NO_LOOP;

/// A property of an alert that is about no one loop. It names the machine that raised the alert.
pub const MACHINE: &str = "machine";
/// The same, on an alert that the monitor raised.
pub const MONITOR: &str = "monitor";
/// A property of an alert about an action. It names the attempt that `Try again` follows.
pub const ATTEMPT: &str = "attempt";
pub const TRY_AGAIN: &str = "Try again";

pub struct Alert<'a> {
    loop_name: &'a str,
    topic: Topic<'a>,
    error: &'a Error,
    /// The path of a note that says more, and the link's label.
    link: Option<(VaultPath, &'a str)>,
    /// The label of one more box, besides Close.
    offer: Option<&'a str>,
    /// The prompt note whose run it is about. Empty for the main one.
    prompt: &'a str,
}

impl<'a> Alert<'a> {
    pub fn new(loop_name: &'a str, topic: Topic<'a>, error: &'a Error) -> Self {
        Self { loop_name, topic, error, link: None, offer: None, prompt: "" }
    }

    /// The alert that a blocked run would raise, for a loop that does not get that far.
    pub fn blocked(loop_name: &'a str, error: &'a Error) -> Self {
        Self::new(loop_name, Topic::Blocked, error)
    }

    pub fn linking(self, path: Option<VaultPath>, label: &'a str) -> Self {
        Self { link: path.map(|path| (path, label)), ..self }
    }

    pub fn of_prompt(self, prompt: &'a str) -> Self {
        Self { prompt, ..self }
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
            Topic::MissedForGood => format!("missed {}", self.error.message),
            Topic::LoopsStopped(_) => format!("stopped {}", self.error.message),
            Topic::Twin => "twin".to_string(),
            Topic::JournalRebuilt(time) => format!("rebuilt {time}"),
            Topic::Strays(cards) => format!("strays {cards}"),
            Topic::LedgerBehind(cards) => format!("behind {cards}"),
            Topic::Blocked | Topic::ActionBlocked | Topic::UnusableAnswer(_) => {
                Stop::blocked(self.error.clone()).identity()
            }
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

    pub(super) fn write(&self, workspace: &Workspace, writer: &Writer, id: CardId) -> Result<Option<CardId>> {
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
            extra: vec![
                (ABOUT, self.topic.category().name().to_string()),
                (CAUSE, self.digest()),
                (inbox::PROMPT, self.prompt.to_string()),
                (
                    ATTEMPT,
                    self.topic
                        .attempt()
                        .filter(|_| self.offer.is_some())
                        .map(Attempt::to_string)
                        .unwrap_or_default(),
                ),
            ],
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
    definition: &Loop,
    offer: &str,
    time: Timestamp,
) -> Result<bool> {
    let inbox = workspace.inbox();
    let mut cards = vec![];
    for family in definition.names().map(|name| offer_family(name)) {
        cards.extend(inbox.waiting(&family)?.cards);
        cards.extend(inbox.filed_in(&family, 20)?.cards);
    }
    Ok(cards.iter().any(|copies| {
        let card = copies.card();
        let created = card.note.get_text("created").and_then(|created| created.parse::<Timestamp>().ok());
        let is_ticked =
            matches!(copies.reading(), Reading::Answered(answer) if card.label(answer.choice) == offer);
        definition.answers_to(&card.loop_name) && created.is_some_and(|created| created >= time) && is_ticked
    }))
}

/// The journal's scope for the faults of a loop that have had their alert.
pub(super) fn scope(loop_name: &str, is_block: bool) -> String {
    format!("{}/{loop_name}", if is_block { "blocked" } else { "failed" })
}
