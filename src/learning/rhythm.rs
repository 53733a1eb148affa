//! When `learn` runs by itself, and what is remembered of it between attempts.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::draft::Draft;
use super::replay;
use crate::contract::Loop;
use crate::contract::keys::Key;
use crate::records::LedgerSummary;
use crate::run::budget;
use crate::sys::{Result, clock};
use crate::workspace::Workspace;
use crate::workspace::notice::ScanResult;
use crate::workspace::work::{Task, Work};

const SCOPE: &str = "learning";
const WEEK: Duration = Duration::from_secs(7 * 86_400);
/// Work that was cut short is taken up after this long, but only so often.
const RETRY: Duration = Duration::from_secs(3600);
pub const MAX_ATTEMPTS: usize = 3;

/// The journal's mark for one loop.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// When `learn` last began.
    pub began: Option<Timestamp>,
    /// How many decisions had gone against the loop by then.
    pub against: usize,
    /// For work that has not ended: how often it was started by itself, and what that has cost.
    pub attempts: usize,
    pub tokens: u64,
    pub cost: f64,
    /// Its draft, after a digest of all that this was drawn from.
    pub draft: Option<(String, Draft)>,
    /// The latest rules that did not pass their replay.
    pub failed: Vec<String>,
}

impl Memory {
    pub fn load(workspace: &Workspace, definition: &Loop) -> Result<Self> {
        workspace.journal.load(SCOPE, &definition.name)
    }

    pub fn store(&self, workspace: &Workspace, definition: &Loop) -> Result<()> {
        workspace.journal.store(SCOPE, &definition.name, self)
    }

    pub fn end_work(&mut self) {
        *self = Self {
            began: self.began,
            against: self.against,
            failed: std::mem::take(&mut self.failed),
            ..Self::default()
        };
    }

    pub fn is_unfinished(&self) -> bool {
        (1..MAX_ATTEMPTS).contains(&self.attempts)
    }
}

pub fn is_due(workspace: &Workspace, definition: &Loop) -> Result<bool> {
    let values = definition.values();
    let can_learn = definition.problems.is_empty()
        && definition.runs_elsewhere().is_none()
        && replay::why_not(definition).is_none();
    let Some(enough) = values.number(Key::LearnAfter).filter(|_| can_learn && !values.is_on(Key::Paused))
    else {
        return Ok(false);
    };
    let summary = LedgerSummary::load(workspace, definition)?;
    if summary.against == 0 || summary.has_open_lesson {
        return Ok(false);
    }

    // The ledger knows of the last lesson even if the journal is lost.
    let memory = Memory::load(workspace, definition)?;
    let earlier = summary.last_lesson.into_iter().chain(memory.began.map(|time| (time, memory.against)));
    let (last, used) =
        earlier.filter(|(time, _)| *time <= clock::horizon()).max().unwrap_or((Timestamp::MIN, 0));
    let wait = clock::between(last, clock::now());
    let has_enough = summary.against.saturating_sub(used) as f64 >= enough.max(1.0);
    let is_time = (wait >= WEEK && has_enough) || (wait >= RETRY && memory.is_unfinished());
    Ok(is_time && budget::daily_limit_reached(workspace)?.is_none())
}

/// Lists the loops that are due to learn.
pub fn plan(workspace: &Workspace, loops: &[Loop], found: &mut ScanResult) {
    for definition in loops {
        if found.tolerate(Some(&definition.name), is_due(workspace, definition)) == Some(true) {
            found.work.push(Work::new(definition, Task::Learn));
        }
    }
}
