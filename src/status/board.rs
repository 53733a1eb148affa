//! `Status - <machine>.md`: how things stand, for a phone, and the heartbeat that `monitor` reads.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tracing::warn;

use super::overview::{self, LoopStatus, Overview, SPAN, spending};
use crate::contract::Loop;
use crate::contract::keys::Key;
use crate::contract::settings::BOARD_PREFIX;
use crate::inbox::Kind;
use crate::sys::journal::{RunStage, Spent};
use crate::sys::status::Status;
use crate::sys::{Error, Result, clock, text};
use crate::vault::{Change, Entry, Markdown, Note, VaultPath, inert, md, names, properties};
use crate::workspace::Workspace;
use crate::workspace::notice::Notice;
use crate::workspace::work::NO_LOOP;

pub const HEARTBEAT: Duration = Duration::from_secs(20 * 60);
pub const BASE: &str = "Cards.base";
const SCOPE: &str = "board";
const HOUR: Duration = Duration::from_secs(3600);
/// After this many rewrites in an hour, routine news waits for the next heartbeat.
const ROUTINE_WRITES: usize = 4;
/// After this many, so does news of what needs the owner.
const URGENT_WRITES: usize = 20;
const MAX_LISTED: usize = 30;

/// What a board says to the monitor.
pub struct MachineStatus {
    pub machine: String,
    pub heartbeat: Timestamp,
    /// Each loop's name, since when, and why.
    pub overdue: Vec<(String, Timestamp, String)>,
    /// Sync has damaged the board, so its name and its file's time stand in.
    pub is_guess: bool,
}

/// What was last written.
#[derive(Default, Serialize, Deserialize)]
struct Written {
    urgent: String,
    whole: String,
    times: Vec<Timestamp>,
}

/// An Obsidian Base of the cards that wait.
pub fn base(cards: &VaultPath, tickets: &VaultPath) -> String {
    let within =
        |folder: &str| properties::scalar(&format!("file.inFolder({})", serde_json::Value::from(folder)));
    format!(
        "filters:\n  and:\n    - file.hasProperty(\"kind\")\n    - or:\n        - {}\n        - {}\n\
         views:\n  - type: table\n    name: Waiting\n    order:\n      - file.name\n      - kind\n      - loop\n      - created\n    \
         sort:\n      - property: created\n        direction: ASC\n",
        within(cards),
        within(tickets)
    )
}

impl MachineStatus {
    fn read(note: &Note) -> Option<Self> {
        let entry = |line: &String| {
            let (since, rest) = line.split_once(' ')?;
            let (name, why) = rest.split_once(": ")?;
            Some((name.to_string(), since.parse().ok()?, why.to_string()))
        };
        Some(Self {
            is_guess: false,
            machine: note.get_text("machine")?.to_string(),
            heartbeat: note.get_text("heartbeat")?.parse().ok()?,
            overdue: note
                .get("overdue")
                .and_then(|list| list.items())
                .unwrap_or_default()
                .iter()
                .filter_map(entry)
                .collect(),
        })
    }

    fn of_file(workspace: &Workspace, entry: &Entry) -> Option<Self> {
        // A board that cannot be read counts as damaged, and its status as a guess.
        let note = workspace.vault.note(&entry.path).map_err(|problem| warn!("{problem}")).ok().flatten();
        let is_damaged = note
            .as_ref()
            .is_none_or(|note| note.text.trim().is_empty() || note.text.contains("heartbeat: 2"));
        let machine = entry
            .path
            .stem()
            .strip_prefix(BOARD_PREFIX)
            .filter(|name| !name.to_lowercase().contains("conflict"));
        let guess = |name: &str| Self {
            machine: name.to_string(),
            heartbeat: entry.arrived,
            overdue: vec![],
            is_guess: true,
        };
        note.as_ref().and_then(Self::read).or_else(|| machine.filter(|_| is_damaged).map(guess))
    }

    /// The latest of each machine. Sync may have made copies.
    pub fn all(workspace: &Workspace) -> Result<Vec<Self>> {
        let entries = workspace.vault.list(workspace.settings.folder(Key::LoopsFolder))?;
        let boards = entries.iter().filter(|entry| entry.is_note() && entry.name().starts_with(BOARD_PREFIX));
        let mut pulses: Vec<_> = boards.filter_map(|entry| Self::of_file(workspace, entry)).collect();
        pulses.sort_by_key(|pulse| {
            (pulse.machine.to_lowercase(), pulse.is_guess, std::cmp::Reverse(pulse.heartbeat))
        });
        pulses.dedup_by_key(|pulse| pulse.machine.to_lowercase());
        Ok(pulses)
    }
}

/// Whether a daemon on this machine has given a heartbeat lately.
pub fn is_served(workspace: &Workspace) -> Result<bool> {
    let board = workspace.vault.note(&workspace.settings.board_path(&workspace.config.machine()))?;
    Ok(board
        .as_ref()
        .and_then(MachineStatus::read)
        .is_some_and(|pulse| clock::between(pulse.heartbeat, clock::now()) <= HEARTBEAT))
}

/// The lasting notices of the latest look, for a command that takes none itself.
pub fn notices(workspace: &Workspace) -> Result<Vec<Notice>> {
    workspace.journal.load(SCOPE, "notices")
}

/// Rewrites the board if it has something new to say. `is_alive` is true for a scan that
/// includes the schedules, and only such a scan gives a heartbeat.
/// Gives the time of the next heartbeat.
pub fn update(
    workspace: &Workspace,
    loops: &[Loop],
    notices: &[Notice],
    is_alive: bool,
) -> Result<Timestamp> {
    let journal = &workspace.journal;
    let machine = workspace.config.machine();
    let now = clock::now();
    journal.store(
        SCOPE,
        "notices",
        &notices.iter().filter(|notice| notice.kind.lasts()).collect::<Vec<_>>(),
    )?;
    let path = workspace.settings.board_path(&machine);
    let old = workspace.vault.note(&path)?;
    if old.as_ref().is_some_and(|note| {
        note.get("machine").is_none() && !note.text.trim().is_empty() && !note.text.contains("heartbeat: 2")
    }) {
        return Err(Error::new("this note is not a board, and is left as it is")
            .file(path)
            .fix("Rename it."));
    }
    let before = old.as_ref().and_then(MachineStatus::read).map(|pulse| pulse.heartbeat);
    let mut it = overview::read(workspace, loops, notices)?;
    it.loops
        .iter_mut()
        .for_each(|loop_status| loop_status.runs.retain(|entry| matches!(entry.stage, RunStage::Ended(_))));
    let urgent = needs_you(workspace, &it);
    let rest = loops_and_spending(&it);
    let mut written: Written = journal.load(SCOPE, "written")?;
    written.times.retain(|time| *time <= now && clock::between(*time, now) < HOUR);
    let digests = (text::digest([&*urgent]), text::digest([&*urgent, &*rest]));
    let allowance = if digests.0 != written.urgent { URGENT_WRITES } else { ROUTINE_WRITES };
    let is_news = digests.1 != written.whole && written.times.len() < allowance;
    let beat = before
        .filter(|time| *time <= now)
        .map(|time| clock::after(time, HEARTBEAT))
        .filter(|time| *time > now);

    if !(is_news || (is_alive && beat.is_none()) || old.is_none()) {
        return Ok(beat.unwrap_or(now));
    }
    let heartbeat = if is_alive { Some(now) } else { before };
    let pulse = match heartbeat {
        Some(time) => {
            let time = clock::local(time, &workspace.settings.values.zone());
            md!("Alive {}, and says so every 20 minutes.", inert::line(&time))
        }
        None => "`loopvault serve` has not run here yet.".into(),
    };
    let body = md!("{}{}\n---\n*{} This note is rewritten, so keep nothing in it.*\n", urgent, rest, pulse);
    let text = front(&machine, heartbeat, &it) + &body;
    workspace.writer()?.refresh(&Change::put(&workspace.vault, &path, text)?)?;
    written.times.push(now);
    journal.store(
        SCOPE,
        "written",
        &Written { urgent: digests.0, whole: digests.1, times: written.times },
    )?;
    Ok(clock::after(now, HEARTBEAT))
}

fn front(machine: &str, heartbeat: Option<Timestamp>, it: &Overview) -> String {
    let block = properties::block([
        ("machine", machine.to_string()),
        ("heartbeat", heartbeat.map(clock::utc).unwrap_or_default()),
    ]);
    let line = |loop_status: &LoopStatus| {
        let (since, why) = loop_status.overdue.as_ref()?;
        Some(format!("{} {}: {why}", clock::utc(*since), loop_status.name))
    };
    properties::with_list(block, "overdue", &it.loops.iter().filter_map(line).take(100).collect::<Vec<_>>())
}

fn list(heading: &'static str, lines: &[Markdown]) -> Markdown {
    let more = (lines.len() > MAX_LISTED).then(|| md!("and {} more", lines.len() - MAX_LISTED));
    let items: Markdown =
        lines.iter().take(MAX_LISTED).chain(&more).map(|line| md!("- {}\n", line)).collect();
    if items.is_empty() { items } else { md!("\n## {}\n{}", heading, items) }
}

/// The verdict, what waits, and what is wrong.
fn needs_you(workspace: &Workspace, it: &Overview) -> Markdown {
    let mut waiting: Vec<_> = it.waiting.iter().collect();
    waiting.sort_by_key(|card| (card.remark.is_none(), card.kind != Kind::Alert));
    let line = |card: &&overview::Waiting| {
        let sign = match card.kind {
            Kind::Proposal => "💡",
            Kind::Ticket => "▶️",
            Kind::Alert => "⚠️",
            Kind::Question => "❓",
        };
        let loop_name = Some(&card.loop_name)
            .filter(|loop_name| !loop_name.is_empty() && !card.title.starts_with(*loop_name));
        let remark = card.remark.iter().map(|why| md!("\n  **No decision yet:** {}", inert::line(why)));
        let tail: Markdown = loop_name
            .map(|loop_name| md!(" · {}", inert::line(loop_name)))
            .into_iter()
            .chain(remark)
            .collect();
        md!("{} {}{}", sign, inert::link(&card.path, &names::legal(&card.title)), tail)
    };
    let mut wrong: Vec<_> =
        it.troubles.iter().map(|trouble| inert::line(&text::clip(&trouble.replace('`', ""), 400))).collect();
    for loop_status in it.loops.iter().filter(|it| it.elsewhere.is_none() && !it.is_paused && !it.is_blocked)
    {
        let trouble = match (&loop_status.overdue, loop_status.last_trouble()) {
            (Some(_), _) => "is overdue",
            (_, Some((_, Status::Missed))) => "missed its last slot",
            (_, Some(_)) => "did not end well last time",
            _ => continue,
        };
        wrong.push(md!("{} {}", inert::line(&loop_status.name), trouble));
    }
    // A loop's own alert may be about a fault that has passed. Its present faults are in `wrong`.
    let has_alert = waiting.iter().any(|card| card.kind == Kind::Alert && card.loop_name == NO_LOOP);
    let cards = md!("{} for you", inert::count(waiting.len(), "card"));
    let verdict = match (wrong.is_empty() && !has_alert, waiting.is_empty()) {
        (true, true) => "🟢 All is well".into(),
        (true, false) => md!("🟡 {}", cards),
        (false, true) => "🔴 Needs a look".into(),
        (false, false) => md!("🔴 Needs a look, {}", cards),
    };
    let base = workspace.settings.loop_folder(BASE);
    let all = (waiting.len() > 3 && workspace.vault.exists(&base))
        .then(|| md!("\n{}\n", inert::link(&base, "All cards as a table")));
    let waiting = list("Waiting for you", &waiting.iter().map(line).collect::<Vec<_>>());
    md!("# {}\n{}{}{}", verdict, waiting, all.unwrap_or_default(), list("Needs a look", &wrong))
}

fn loops_and_spending(it: &Overview) -> Markdown {
    let mut text = Markdown::default();
    for loop_status in it.loops.iter().filter(|loop_status| loop_status.elsewhere.is_none()) {
        let square = |entry: &overview::RunSummary| match entry.stage {
            RunStage::Ended(Status::Ok) => "🟩",
            RunStage::Ended(Status::Skipped) => "⬜",
            RunStage::Ended(Status::Failed | Status::Blocked) => "🟥",
            _ => "🟨",
        };
        let name = inert::link(&loop_status.folder.join(Loop::FILE), &loop_status.name);
        let strip: Markdown = loop_status.runs.iter().rev().map(square).collect();
        let facts = [Some(loop_status.outlook()), loop_status.approval(), spending(loop_status.spent)];
        text += md!("\n**{}** {}", name, strip).trimmed_end();
        text += md!("\n{}\n", inert::line(&facts.into_iter().flatten().collect::<Vec<_>>().join(" · ")));
        if let Some(items) = loop_status.items_in_words() {
            text += md!("{}\n", inert::line(&items));
        }
        if let Some((entry, status)) = loop_status.last_trouble() {
            let label = format!("{} {}", status.name(), clock::soon(entry.time, &loop_status.zone));
            let receipt = entry
                .run
                .as_ref()
                .map(|run| loop_status.folder.join(&format!("runs/{}/receipt.md", run.folder_name())));
            let why =
                inert::line(&text::clip(&entry.reason.as_deref().unwrap_or_default().replace('`', ""), 200));
            let label = receipt.map_or_else(|| inert::line(&label), |path| inert::link(&path, &label));
            text += md!("{}: {}\n", label, why);
        }
    }
    if !text.is_empty() {
        text = md!("\n## Loops{}\n🟩 ok · ⬜ skipped · 🟨 missed or stopped · 🟥 failed\n", text);
    }
    let away = it.loops.iter().filter_map(|loop_status| {
        Some(inert::line(&format!("{} on {}", loop_status.name, loop_status.elsewhere.as_ref()?)))
    });
    text += list("On other machines", &away.collect::<Vec<_>>());
    let total = it.days.iter().fold(Spent::default(), |sum, (_, day)| Spent {
        calls: 0,
        tokens: sum.tokens.saturating_add(day.tokens),
        cost: sum.cost + day.cost,
    });
    let Some(total) = spending(total) else { return text };
    let days = it.days.iter().map(|(date, _)| md!("\"{}\"", date.day()));
    let tokens = it.days.iter().map(|(_, day)| md!("{:.1}", day.tokens as f64 / 1000.0));
    let most = it.days.iter().map(|(_, day)| day.tokens.div_ceil(1000)).max().unwrap_or(1);

    text += md!("\n## The last {} days\n{}\n", SPAN, inert::line(&total));
    text += md!(
        "\n```mermaid\nxychart-beta\n  x-axis [{}]\n  y-axis \"Thousand tokens\" 0 --> {}\n  bar [{}]\n```\n",
        Markdown::join(days, ", "),
        most,
        Markdown::join(tokens, ", ")
    );
    text
}
