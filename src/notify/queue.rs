//! Deciding what the owner is notified of, and queueing it. `delivery` sends it.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use tracing::warn;

use super::{alert, targets};
use crate::contract::keys::Key;
use crate::contract::{Loop, Values};
use crate::inbox::{Card, Kind, Reading};
use crate::sys::notify::Message;
use crate::sys::{Context, Result, clock, text};
use crate::vault::{Untrusted, VaultPath, inert};
use crate::workspace::Workspace;

/// The journal's marks for the cards that have been announced.
pub const ANNOUNCED: &str = "announced";
/// More new cards than this from one loop make one notification.
const MAX_SINGLY: usize = 5;

fn enqueue(workspace: &Workspace, values: &Values, message: &Message) -> Result<()> {
    let json = serde_json::to_string(message).about("journal", "write a notification")?;
    targets::chosen(&workspace.config, values)
        .iter()
        .try_for_each(|target| workspace.journal.add_delivery(target, &json))
}

/// For something that is as much for the owner as a card is.
pub fn card(workspace: &Workspace, values: &Values, message: &Message) -> Result<()> {
    if targets::is_wanted(values, "cards") { enqueue(workspace, values, message) } else { Ok(()) }
}

/// Whether a run's result says that there is nothing to say, as OpenClaw's jobs and skills also put it.
pub fn is_silence(result: &str) -> bool {
    let last = result.trim().lines().next_back();
    last.is_none_or(|line| {
        ["NO_REPLY", "HEARTBEAT_OK"].contains(&line.trim_matches(|c: char| !c.is_alphanumeric()))
    })
}

pub fn result(
    workspace: &Workspace,
    definition: &Loop,
    values: &Values,
    path: &VaultPath,
    result: &Untrusted,
) -> Result<()> {
    let text = inert::visible(text::head(result.raw().trim(), 16_000));
    if is_silence(&text) || !targets::is_wanted(values, "result") {
        return Ok(());
    }
    let title = definition.name.clone();
    let loop_name = Some(definition.name.clone());
    enqueue(
        workspace,
        values,
        &Message { kind: "result".into(), loop_name, title, text, path: Some(path.to_string()) },
    )
}

/// Queues a notification for each card that has had none. It goes by the inbox, so no crash can
/// fall between a card and its notification, and a card from another machine gets one too.
pub fn announce(workspace: &Workspace, loops: &[Loop]) -> Result<()> {
    if workspace.config.notify.is_empty() {
        return Ok(());
    }
    let journal = &workspace.journal;
    let cards = workspace.inbox().scan()?.cards;
    let born = journal.born()?;
    journal.atomically(|| {
        let mut news = BTreeMap::<&str, (&Values, Vec<&Card>)>::new();
        for card in
            cards.iter().filter(|copies| copies.reading() == Reading::Blank).map(|copies| copies.card())
        {
            let definition = loops.iter().find(|definition| definition.name == card.loop_name);
            let values = definition.map_or(&workspace.settings.values, Loop::values);
            // A journal that was lost may have announced the cards that are older than this one.
            let is_recent = card
                .note
                .get_text("created")
                .and_then(|time| time.parse::<Timestamp>().ok())
                .is_some_and(|time| time >= born);
            let raised_here =
                card.note.get_text(alert::MACHINE).map(|machine| machine == workspace.config.machine());
            let is_ours = raised_here.unwrap_or(workspace.runs_here(definition))
                && card.note.get(alert::MONITOR).is_none();
            if is_recent && is_ours && journal.mark(ANNOUNCED, &card.id)?.is_none() {
                journal.set_mark(ANNOUNCED, &card.id, "")?;
                if targets::is_wanted(values, if card.kind == Kind::Alert { "failed" } else { "cards" }) {
                    news.entry(&card.loop_name).or_insert((values, vec![])).1.push(card);
                }
            }
        }
        announce_commands(workspace, born)?;
        news.into_iter().try_for_each(|(loop_name, (values, cards))| {
            messages(workspace, loop_name, &cards)
                .iter()
                .try_for_each(|message| enqueue(workspace, values, message))
        })
    })
}

fn announce_commands(workspace: &Workspace, born: Timestamp) -> Result<()> {
    let journal = &workspace.journal;
    let values = &workspace.settings.values;
    let since = born.max(clock::before(clock::now(), Duration::from_secs(7 * 86_400)));
    let day = clock::before(since, Duration::from_secs(86_400)).strftime("%Y-%m-%d").to_string();
    let recent = workspace
        .vault
        .list_named(workspace.settings.folder(Key::CommandsFolder), |name| name >= day.as_str())?;
    for entry in recent.iter().filter(|entry| entry.is_note() && workspace.runs_here(None)) {
        if journal.mark(ANNOUNCED, &entry.path)?.is_none()
            && let Some(note) =
                workspace.vault.note(&entry.path).map_err(|problem| warn!("{problem}")).ok().flatten()
            && note.get_text("kind") == Some("commands")
            && note
                .get_text("created")
                .and_then(|time| time.parse::<Timestamp>().ok())
                .is_some_and(|time| time >= since)
        {
            journal.set_mark(ANNOUNCED, &entry.path, "")?;
            let title = format!("Commands to run: {}", entry.path.stem());
            let loop_name = note.get_text("loop").map(str::to_string);
            card(
                workspace,
                values,
                &Message {
                    kind: "commands".into(),
                    loop_name,
                    title,
                    text: String::new(),
                    path: Some(note.path.to_string()),
                },
            )?;
        }
    }
    Ok(())
}

fn messages(workspace: &Workspace, loop_name: &str, cards: &[&Card]) -> Vec<Message> {
    let message = |kind: &str, title, text: String, path: &VaultPath| Message {
        kind: kind.to_string(),
        loop_name: Some(loop_name.to_string()).filter(|loop_name| !loop_name.is_empty()),
        title,
        text: text::clip(&text, 600),
        path: Some(path.to_string()),
    };
    if cards.len() > MAX_SINGLY {
        let titles: Vec<_> = cards.iter().take(20).map(|card| card.title()).collect();
        let path = workspace.settings.board_path(&workspace.config.machine());
        return vec![message(
            "cards",
            format!("{} cards wait for you", cards.len()),
            titles.join("\n"),
            &path,
        )];
    }
    let one = |card: &&Card| {
        let title = if card.kind == Kind::Ticket {
            format!("Ready to execute: {}", card.title())
        } else {
            card.title()
        };
        message(card.kind.name(), title, card.summary(), &card.note.path)
    };
    cards.iter().map(one).collect()
}
