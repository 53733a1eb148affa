//! What is sent to the owner's phone, and trying until it arrives. A delivery has its own status,
//! and never changes a run's.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use jiff::Timestamp;

use super::{board, monitor};
use crate::inbox::{Card, Kind, Reading};
use crate::loops::Workspace;
use crate::loops::alert::{self, Alert, WHOLE};
use crate::loops::define::keys::Key;
use crate::loops::define::{self, Loop, Values};
use crate::sys::config::Config;
use crate::sys::journal::Delivery;
use crate::sys::notify::{Message, Undelivered};
use crate::sys::{Context, Error, Result, clock, text};
use crate::vault::{Untrusted, inert, names};

/// The journal's marks for the cards that have been announced.
pub const ANNOUNCED: &str = "announced";
/// More new cards than this from one loop make one notification.
const MOST_SINGLY: usize = 5;
/// About a day's worth, on a machine that stays awake.
const MOST_ATTEMPTS: u32 = 30;
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

/// Those that `notify` names, or else the general ones. A name that is wrong must not silence its own alert.
pub fn targets<'a>(config: &'a Config, values: &Values) -> Vec<&'a String> {
    let named = values.list(Key::Notify);
    let is_usable = !named.is_empty() && named.iter().all(|name| config.notify.contains_key(name));
    let chosen =
        config.notify.iter().filter(|(name, it)| named.contains(name) || (!is_usable && it.is_general()));
    chosen.map(|(name, _)| name).collect()
}

fn is_wanted(values: &Values, occasion: &str) -> bool {
    values.list(Key::NotifyOn).iter().any(|wanted| wanted == occasion)
}

pub fn describe(workspace: &Workspace, values: &Values) -> String {
    let targets: Vec<_> = targets(&workspace.config, values).into_iter().map(String::as_str).collect();
    let occasions = [("cards", "cards"), ("failed", "alerts"), ("result", "each result")];
    let occasions: Vec<_> =
        occasions.iter().filter(|(name, _)| is_wanted(values, name)).map(|(_, said)| *said).collect();
    let sent = (!targets.is_empty() && !occasions.is_empty())
        .then(|| format!("{} of {}", targets.join(", "), occasions.join(", ")));
    let pinged = values.text(Key::Ping).map(|name| format!("pings {name}"));
    sent.into_iter().chain(pinged).collect::<Vec<_>>().join("; ")
}

pub fn warning(workspace: &Workspace, subject: &Loop, values: &Values) -> Option<Error> {
    let is_deaf =
        !workspace.config.notify.is_empty() && !is_wanted(values, "failed") && !is_wanted(values, "never");
    let error = Error::new("`notify_on` leaves out `failed`, so the loop's alerts are not sent")
        .fix("Add it: [result, failed].");
    is_deaf.then(|| values.blame(Key::NotifyOn, &subject.path(Loop::FILE), error))
}

/// What keeps a loop's `notify` or `ping` from working on this machine.
pub fn problems(workspace: &Workspace, subject: &Loop, values: &Values) -> Vec<Error> {
    let config = &workspace.config;
    let unknown =
        values.list(Key::Notify).iter().filter(|name| !config.notify.contains_key(*name)).map(|name| {
            let error = Error::new(format!("the target `{name}` is not in this machine's config"));
            (
                Key::Notify,
                error.fix(format!("Add [notify.{name}] to {}, or correct the name.", config.path.display())),
            )
        });
    let ping = values.text(Key::Ping).and_then(|name| match name.contains("://") {
        true => Some(
            Error::new("`ping` holds an address, which anyone who reads the vault could use")
                .fix("Put the address under [secrets] in the config, and its name here."),
        ),
        false => define::secret(workspace, name).err(),
    });
    let all = unknown.chain(ping.map(|error| (Key::Ping, error)));
    all.map(|(key, error)| values.blame(key, &subject.path(Loop::FILE), error)).collect()
}

fn enqueue(workspace: &Workspace, values: &Values, message: &Message) -> Result<()> {
    let json = serde_json::to_string(message).about("journal", "write a notification")?;
    targets(&workspace.config, values)
        .iter()
        .try_for_each(|target| workspace.journal.add_delivery(target, &json))
}

/// For something that is as much for the owner as a card is.
pub fn card(workspace: &Workspace, values: &Values, message: &Message) -> Result<()> {
    if is_wanted(values, "cards") { enqueue(workspace, values, message) } else { Ok(()) }
}

pub fn result(
    workspace: &Workspace,
    subject: &Loop,
    values: &Values,
    path: String,
    result: &Untrusted,
) -> Result<()> {
    let text = inert::visible(text::head(result.raw().trim(), 16_000));
    // How OpenClaw's jobs, and the skills that were written for it, say that there is nothing to say.
    let is_silence = ["NO_REPLY", "HEARTBEAT_OK"].iter().any(|word| {
        text.lines()
            .next_back()
            .is_some_and(|line| line.trim_matches(|c: char| !c.is_alphanumeric()) == *word)
    });
    if is_silence || !is_wanted(values, "result") {
        return Ok(());
    }
    let (title, owner) = (subject.name.clone(), Some(subject.name.clone()));
    enqueue(workspace, values, &Message { kind: "result".into(), owner, title, text, path: Some(path) })
}

/// Queues a notification for each card that has had none. It goes by the inbox, so no crash can
/// fall between a card and its notification, and a card from another machine gets one too.
pub fn announce(workspace: &Workspace, loops: &[Loop]) -> Result<()> {
    if workspace.config.notify.is_empty() {
        return Ok(());
    }
    let (journal, piles) = (&workspace.journal, workspace.inbox().scan()?.piles);
    let born = journal.born()?;
    journal.atomically(|| {
        let mut news = BTreeMap::<&str, (&Values, Vec<&Card>)>::new();
        for card in piles.iter().filter(|pile| pile.reading() == Reading::Blank).map(|pile| pile.card()) {
            let subject = loops.iter().find(|subject| subject.name == card.owner);
            let values = subject.map_or(&workspace.settings.values, Loop::values);
            // A journal that was lost may have announced the cards that are older than this one.
            let is_recent = card
                .note
                .get_text("created")
                .and_then(|time| time.parse::<Timestamp>().ok())
                .is_some_and(|time| time >= born);
            let raised_here =
                card.note.get_text(alert::MACHINE).map(|machine| machine == workspace.config.machine());
            let is_ours = raised_here.unwrap_or(workspace.other_machine(values).is_none())
                && card.note.get(monitor::PROPERTY).is_none();
            if is_recent && is_ours && journal.mark(ANNOUNCED, &card.id)?.is_none() {
                journal.set_mark(ANNOUNCED, &card.id, "")?;
                if is_wanted(values, if card.kind == Kind::Alert { "failed" } else { "cards" }) {
                    news.entry(&card.owner).or_insert((values, vec![])).1.push(card);
                }
            }
        }
        announce_commands(workspace, born)?;
        news.into_iter().try_for_each(|(owner, (values, cards))| {
            messages(workspace, owner, &cards)
                .iter()
                .try_for_each(|message| enqueue(workspace, values, message))
        })
    })
}

fn announce_commands(workspace: &Workspace, born: Timestamp) -> Result<()> {
    let (journal, values) = (&workspace.journal, &workspace.settings.values);
    let since = born.max(clock::before(clock::now(), Duration::from_secs(7 * 86_400)));
    let day = clock::before(since, Duration::from_secs(86_400)).strftime("%Y-%m-%d").to_string();
    let recent = workspace
        .vault
        .list_named(workspace.settings.folder(Key::CommandsFolder), |name| name >= day.as_str())?;
    for entry in recent.iter().filter(|entry| entry.is_note() && workspace.other_machine(values).is_none()) {
        if journal.mark(ANNOUNCED, &entry.path)?.is_none()
            && let Ok(Some(note)) = workspace.vault.note(&entry.path)
            && note.get_text("kind") == Some("commands")
            && note
                .get_text("created")
                .and_then(|time| time.parse::<Timestamp>().ok())
                .is_some_and(|time| time >= since)
        {
            journal.set_mark(ANNOUNCED, &entry.path, "")?;
            let (title, owner) = (
                format!("Commands to run: {}", names::stem(&entry.path)),
                note.get_text("loop").map(str::to_string),
            );
            card(
                workspace,
                values,
                &Message {
                    kind: "commands".into(),
                    owner,
                    title,
                    text: String::new(),
                    path: Some(note.path),
                },
            )?;
        }
    }
    Ok(())
}

fn messages(workspace: &Workspace, owner: &str, cards: &[&Card]) -> Vec<Message> {
    let message = |kind: &str, title, text: String, path| Message {
        kind: kind.to_string(),
        owner: Some(owner.to_string()).filter(|owner| !owner.is_empty()),
        title,
        text: text::clip(&text, 600),
        path: Some(path),
    };
    if cards.len() > MOST_SINGLY {
        let titles: Vec<_> = cards.iter().take(20).map(|card| card.title()).collect();
        let path = board::path(workspace, &workspace.config.machine());
        return vec![message(
            "cards",
            format!("{} cards wait for you", cards.len()),
            titles.join("\n"),
            path,
        )];
    }
    let one = |card: &&Card| {
        let title = if card.kind == Kind::Ticket {
            format!("Ready to execute: {}", card.title())
        } else {
            card.title()
        };
        message(card.kind.name(), title, card.summary(), card.note.path.clone())
    };
    cards.iter().map(one).collect()
}

pub fn send(
    config: &Config,
    vault: &std::path::Path,
    target: &str,
    message: &Message,
) -> Result<(), Undelivered> {
    let gone = || Undelivered::for_good("it is no longer in the config");
    config
        .notify
        .get(target)
        .ok_or_else(gone)?
        .send(message, &vault.file_name().unwrap_or_default().to_string_lossy())
}

/// Tries each delivery that is due. A target that is down costs one wait, however many it has.
pub fn deliver(workspace: &Workspace) -> Result<()> {
    let (journal, mut down) = (&workspace.journal, BTreeMap::<String, String>::new());
    for delivery in
        journal.open_deliveries()?.iter().filter(|it| it.again.is_some_and(|again| again <= clock::now()))
    {
        let again = clock::after(
            clock::now(),
            Duration::from_secs(60 << delivery.attempts.min(10)).min(LONGEST_WAIT),
        );
        if !journal.claim_delivery(delivery, again)? {
            continue;
        }
        let (target, message) =
            (&delivery.target, serde_json::from_str(&delivery.message).unwrap_or_default());
        let sent = match down.get(target) {
            Some(why) => Err(Undelivered::for_now(why.clone())),
            None => send(&workspace.config, workspace.vault.root(), target, &message),
        };
        let cause = format!("delivery {target}");
        match sent {
            Ok(()) => journal.note_delivery(delivery.id, None, None).and(alert::forget(workspace, &cause))?,
            Err(Undelivered { why, is_final: false, .. }) if delivery.attempts + 1 < MOST_ATTEMPTS => {
                journal.note_delivery(delivery.id, Some(&why), Some(again))?;
                down.insert(target.clone(), why);
            }
            Err(Undelivered { why, .. }) => {
                journal.note_delivery(delivery.id, Some(&why), None)?;
                if workspace.config.notify.contains_key(target) {
                    let error = Error::new(why).file(workspace.config.path.display());
                    let error = &error.fix(format!(
                        "Correct [notify.{target}], and try it with `loopvault check --notify`."
                    ));
                    let title = format!("Notifications to {target} do not arrive");
                    Alert { owner: WHOLE, title, cause, error, more: None }
                        .raise(workspace, &workspace.writer()?)?;
                }
            }
        }
    }
    Ok(())
}

/// For each target whose latest attempt failed, a line that says so.
pub fn troubles(recent: &[Delivery]) -> Vec<String> {
    let mut seen = HashSet::new();
    let latest = recent.iter().filter(|it| it.attempts > 0 && seen.insert(&it.target));
    let line = |it: &Delivery| {
        let then = if it.again.is_some() { "is not delivered yet" } else { "could not be delivered" };
        // One that was given up has raised an alert, which speaks for it from then on.
        let is_current = it.again.is_some() || clock::between(it.at, clock::now()) < Duration::from_secs(60);
        Some(format!("a notification to {} {then}: {}", it.target, it.error.as_ref().filter(|_| is_current)?))
    };
    latest.filter_map(line).collect()
}
