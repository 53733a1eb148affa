//! How things stand, as data. The board and `status` show the same.

use std::collections::HashSet;
use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::notify;
use crate::inbox::{Kind, Reading};
use crate::loops::define::Loop;
use crate::loops::define::keys::Key;
use crate::loops::memory::Gist;
use crate::loops::running::{backoff, receipt};
use crate::loops::work::Notice;
use crate::loops::{Workspace, deciding};
use crate::sys::journal::{RunRow, Spent, Stage};
use crate::sys::status::Status;
use crate::sys::{Result, clock, text};
use crate::vault::{Note, markdown};

/// Days of spending that are shown.
pub const SPAN: usize = 14;
/// Runs in a strip.
const STRIP: usize = 10;

pub struct Overview {
    pub waiting: Vec<Waiting>,
    /// What is wrong and is not on a card.
    pub troubles: Vec<String>,
    pub loops: Vec<Standing>,
    /// Oldest first.
    pub days: Vec<(Date, Spent)>,
}

pub struct Waiting {
    pub id: String,
    pub kind: Kind,
    pub owner: String,
    pub title: String,
    pub path: String,
    /// Why what the owner did to it is no decision yet.
    pub remark: Option<String>,
}

pub struct Standing {
    pub name: String,
    pub folder: String,
    /// The other machine that runs it.
    pub elsewhere: Option<String>,
    pub is_paused: bool,
    pub is_blocked: bool,
    pub next: Option<Timestamp>,
    pub zone: TimeZone,
    /// Newest first.
    pub runs: Vec<Entry>,
    pub approved: usize,
    pub decided: usize,
    pub spent: Spent,
    /// Since when no run has come to an end, and why, once that is longer than `grace`.
    pub overdue: Option<(Timestamp, String)>,
}

/// A run, a skip or a miss.
pub struct Entry {
    pub run: Option<String>,
    pub kind: String,
    pub prompt: String,
    pub slot: Option<Timestamp>,
    pub time: Timestamp,
    pub stage: Stage,
    pub reason: Option<String>,
}

impl Entry {
    fn from_row(row: RunRow) -> Self {
        let RunRow { run, kind, prompt, slot, stage, reason, .. } = row;
        Self { run, kind, prompt, slot, time: row.started.or(slot).unwrap_or(row.noticed), stage, reason }
    }

    fn from_receipt(note: &Note) -> Option<Self> {
        let (own, time) =
            (|key| note.get_text(key).map(str::to_string), |key| note.get_text(key)?.parse().ok());
        let status = receipt::status(note)?;
        let reason = note.body().lines().nth(1).filter(|_| status != Status::Ok);
        Some(Self {
            run: own("run"),
            kind: own("kind")?,
            prompt: own("prompt").unwrap_or_default(),
            slot: time("slot"),
            time: time("started")?,
            stage: Stage::Ended(status),
            reason: reason.map(|line| text::one_line(&markdown::reading(line))),
        })
    }
}

/// Newest first. Where the journal ends, as on another machine, the receipts go on.
pub fn history(workspace: &Workspace, subject: &Loop, most: usize) -> Result<Vec<Entry>> {
    let rows = workspace.journal.history(&subject.name, most.try_into().unwrap_or(u32::MAX))?;
    let mut entries: Vec<_> = rows.into_iter().map(Entry::from_row).collect();
    if entries.len() < most {
        let known: HashSet<_> = entries.iter().filter_map(|entry| entry.run.clone()).collect();
        let older = receipt::all(&workspace.vault, subject, "").filter_map(|note| Entry::from_receipt(&note));
        let older = older.filter(|entry| entry.run.as_ref().is_some_and(|run| !known.contains(run)));
        entries.extend(older.take(most - entries.len()).collect::<Vec<_>>());
    }
    entries.sort_by_key(|entry| std::cmp::Reverse(entry.slot.unwrap_or(entry.time)));
    Ok(entries)
}

impl Standing {
    fn read(workspace: &Workspace, subject: &Loop, spent: Spent) -> Result<Self> {
        let (now, mut overdue) = (clock::now(), None);
        let active = || subject.prompts().filter(|prompt| !prompt.values.is_on(Key::Paused));
        for prompt in active().filter(|prompt| {
            prompt.values.schedule().is_some() && subject.runs_elsewhere(workspace).is_none()
        }) {
            let Some((first, last)) = workspace.journal.uncompleted(&subject.name, &prompt.name)? else {
                continue;
            };
            // While it is catching up, the time that the machine slept does not count.
            let since = first.slot.filter(|_| !last.is_open()).unwrap_or(first.noticed);
            let under_way = if last.stage == Stage::Running {
                prompt.values.duration(Key::Timeout)
            } else {
                Duration::ZERO
            };
            if clock::between(since, now) > prompt.values.duration(Key::Grace) + under_way {
                let why =
                    last.reason.map(|reason| format!(": {}", text::clip(&reason, 200))).unwrap_or_default();
                overdue = Some((
                    first.slot.unwrap_or(since),
                    format!("its latest slot is {}{why}", last.stage.name()),
                ));
            }
        }
        let Gist { approved, rejected, .. } = Gist::load(workspace, subject).unwrap_or_default();
        Ok(Self {
            name: subject.name.clone(),
            folder: subject.folder.clone(),
            elsewhere: subject.runs_elsewhere(workspace).map(str::to_string),
            is_paused: active().next().is_none(),
            is_blocked: !subject.problems.is_empty(),
            next: active()
                .filter_map(|prompt| prompt.values.schedule()?.after(now, &prompt.values.zone()))
                .min(),
            zone: subject.values().zone(),
            runs: history(workspace, subject, STRIP)?,
            approved,
            decided: approved + rejected,
            spent,
            overdue,
        })
    }

    /// The latest run or miss, if it went wrong. A skip says nothing either way.
    pub fn last_trouble(&self) -> Option<(&Entry, Status)> {
        let ended = |entry| match entry {
            &Entry { stage: Stage::Ended(status), .. } if status != Status::Skipped || entry.is_idle() => {
                Some((entry, status))
            }
            _ => None,
        };
        self.runs.iter().find_map(ended).filter(|(_, status)| !status.is_fine())
    }

    /// What is next for it, in a few words.
    pub fn outlook(&self) -> String {
        match (&self.elsewhere, self.next) {
            _ if self.is_blocked => "blocked".into(),
            _ if self.is_paused => "paused".into(),
            (Some(machine), _) => format!("runs on {machine}"),
            (_, Some(next)) => format!("next {}", clock::soon(next, &self.zone)),
            _ => "no schedule".into(),
        }
    }

    pub fn approval(&self) -> Option<String> {
        let percent = (self.approved * 100 + self.decided / 2).checked_div(self.decided)?;
        Some(format!("{percent}% approved ({} of {})", self.approved, self.decided))
    }
}

impl Entry {
    /// A skip by a loop that got as far as looking for work.
    fn is_idle(&self) -> bool {
        self.reason.as_ref().is_none_or(|reason| !reason.starts_with(backoff::REASON))
    }
}

/// `1.2M tokens, $3.40`, or `None` for nothing.
pub fn spending(spent: Spent) -> Option<String> {
    let tokens = match spent.tokens {
        0 => return None,
        n @ ..10_000 => n.to_string(),
        n @ ..1_000_000 => format!("{}k", n / 1000),
        n => format!("{:.1}M", n as f64 / 1e6),
    };
    Some(format!(
        "{tokens} tokens{}",
        if spent.cost > 0.0 { format!(", ${:.2}", spent.cost) } else { String::new() }
    ))
}

/// `notices` are those of the latest look.
pub fn read(workspace: &Workspace, loops: &[Loop], notices: &[Notice]) -> Result<Overview> {
    let (piles, unreadable) = deciding::pending(workspace, loops)?;
    let lasting = || notices.iter().filter(|notice| notice.kind.lasts());
    let waiting = piles.iter().map(|pile| {
        let card = pile.card();
        let said = lasting()
            .find(|notice| notice.card.as_ref() == Some(&card.id))
            .filter(|_| pile.reading() != Reading::Blank || card.has_reply());
        let remark = match pile.reading() {
            Reading::Unclear(why) => Some(why),
            _ => said.map(|notice| {
                notice.message.rsplit_once("”: ").map_or(&*notice.message, |(_, why)| why).to_string()
            }),
        };
        Waiting {
            id: card.id.clone(),
            kind: card.kind,
            owner: card.owner.clone(),
            title: card.title(),
            path: card.note.path.clone(),
            remark,
        }
    });
    let blocks = loops
        .iter()
        .filter_map(|subject| Some(format!("{}: blocked: {}", subject.name, subject.problems.first()?)));
    let others = lasting().filter(|notice| notice.card.is_none()).map(Notice::line);
    let (mut troubles, mut seen): (Vec<_>, _) = (blocks.chain(others).collect(), HashSet::new());
    troubles.extend(unreadable.iter().map(ToString::to_string));
    troubles.extend(notify::troubles(&workspace.journal.recent_deliveries()?));
    troubles.retain(|trouble| seen.insert(trouble.clone()));

    let zone = workspace.settings.values.zone();
    let today = clock::now().to_zoned_datetime(zone.clone()).date();
    let dates = std::iter::successors(today.tomorrow().ok(), |date| date.yesterday().ok()).take(SPAN + 1);
    let mut starts: Vec<_> =
        dates.filter_map(|date| Some((date, zone.to_timestamp(date.into()).ok()?))).collect();
    starts.reverse();
    let days =
        starts.windows(2).map(|pair| Ok((pair[0].0, workspace.journal.spent_between(pair[0].1, pair[1].1)?)));
    let start = starts.first().map_or_else(clock::now, |(_, start)| *start);
    let spent = workspace.journal.spent_by_loop(start)?;
    let standing = |subject: &Loop| {
        Standing::read(workspace, subject, spent.get(&subject.name).copied().unwrap_or_default())
    };
    Ok(Overview {
        waiting: waiting.collect(),
        troubles,
        loops: loops.iter().map(standing).collect::<Result<_>>()?,
        days: days.collect::<Result<_>>()?,
    })
}
