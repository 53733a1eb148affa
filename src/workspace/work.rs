//! A piece of work that a scan finds, and that a process of its own then does.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::contract::Loop;
use crate::contract::keys::Key;
use crate::sys::id::{CardId, RecordId};
use crate::sys::journal::RowId;
use crate::vault::VaultPath;

/// Stands for a loop's name on work or an alert that is about no one loop.
pub const NO_LOOP: &str = "loopvault";

/// After an upgrade, the old daemon starts workers of the new program, so the names in its JSON must stay.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Work {
    #[serde(rename = "owner")]
    pub loop_name: String,
    pub task: Task,
    pub timeout: Duration,
    /// Whether it goes on after being cut short. If not, a shutdown waits for it.
    pub can_resume: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Task {
    /// A slot that is due, or a run that is to resume.
    #[serde(rename = "Owed")]
    Due(RowId),
    Chore(Chore),
    Learn,
    Revise {
        record: RecordId,
    },
    Execute {
        card: CardId,
    },
    /// A ticket that the owner wrote.
    #[serde(rename = "Request")]
    Ticket {
        path: VaultPath,
    },
}

/// Work that may be slow and belongs to no loop.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Chore {
    Deliver,
    Git,
    Tidy,
}

impl Task {
    pub fn acts(&self) -> bool {
        matches!(self, Self::Execute { .. } | Self::Ticket { .. })
    }
}

impl Work {
    pub fn new(definition: &Loop, task: Task) -> Self {
        let timeouts = definition.prompts().map(|prompt| prompt.values.duration(Key::Timeout));
        let can_resume = !task.acts() && definition.values().text(Key::Script).is_none();
        // Each case that a lesson replays has a run's time. A revision may be a lesson's.
        let runs = if matches!(task, Task::Learn | Task::Revise { .. }) { 50 } else { 1 };
        Self {
            loop_name: definition.name.clone(),
            task,
            timeout: timeouts.fold(Duration::ZERO, Duration::max).saturating_mul(runs),
            can_resume,
        }
    }

    pub fn chore(chore: Chore) -> Self {
        Self {
            loop_name: NO_LOOP.to_string(),
            task: Task::Chore(chore),
            timeout: Duration::from_secs(600),
            can_resume: false,
        }
    }

    /// Work waits only for work of its own lane, so that a tick never waits behind runs.
    pub fn shares_lane(&self, other: &Self) -> bool {
        match (&self.task, &other.task) {
            (Task::Chore(_), _) | (_, Task::Chore(_)) => self.task == other.task,
            (own, other) => own.acts() == other.acts(),
        }
    }
}
