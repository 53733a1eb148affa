//! What a look at the vault finds: work for a process of its own, and things to tell the owner.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::alert::WHOLE;
use super::define::Loop;
use super::define::keys::Key;
use super::running::{self, Progress, Report, Start};
use super::upkeep::Chore;
use super::{Workspace, deciding};
use crate::sys::{Error, Result};

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Work {
    /// The loop's name.
    pub owner: String,
    pub task: Task,
    pub timeout: Duration,
    /// Whether it goes on after being cut short. If not, a shutdown waits for it.
    pub can_resume: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Task {
    /// The journal's row for a slot that is due, or for a run that is to resume.
    Owed(i64),
    Chore(Chore),
    Revise {
        record: String,
    },
    Execute {
        card: String,
    },
    /// A note of the owner's in the tickets folder.
    Request {
        path: String,
    },
}

impl Task {
    fn acts(&self) -> bool {
        matches!(self, Self::Execute { .. } | Self::Request { .. })
    }
}

impl Work {
    pub fn new(subject: &Loop, task: Task) -> Self {
        let timeout =
            subject.prompts().map(|prompt| prompt.values.duration(Key::Timeout)).max().unwrap_or_default();
        let can_resume = !task.acts() && subject.values().text(Key::Script).is_none();
        Self { owner: subject.name.clone(), task, timeout, can_resume }
    }

    pub fn chore(chore: Chore) -> Self {
        Self {
            owner: WHOLE.to_string(),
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

    /// `None` if another process has the work, or it is no longer there to do.
    pub fn perform(
        &self,
        workspace: &Workspace,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Option<Report>> {
        let subject = || workspace.find_loop(&self.owner);
        match &self.task {
            Task::Owed(row) => running::run(workspace, &subject()?, Start::Owed(*row), progress),
            Task::Revise { record } => {
                running::run(workspace, &subject()?, Start::Revision(record), progress)
            }
            Task::Execute { card } => deciding::execute(workspace, &subject()?, card, progress),
            Task::Request { path } => deciding::requests::serve(workspace, &subject()?, path, progress),
            Task::Chore(chore) => chore.perform(workspace).map(|()| None),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Happening {
    /// An answer took effect.
    Decided,
    /// A card changed a moment ago.
    Settling,
    /// An answer waits for its loop.
    Waiting,
    /// Something was done to a card that is no decision.
    Unclear,
    /// A tick was void, or a card came back that had been dealt with.
    Void,
    Missed,
    Skipped,
    Interrupted,
    Problem,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Notice {
    pub kind: Happening,
    #[serde(rename = "loop")]
    pub owner: Option<String>,
    pub card: Option<String>,
    pub message: String,
}

impl Happening {
    /// Whether it is a state, which the next look finds again, as against an event.
    pub fn lasts(self) -> bool {
        matches!(self, Self::Waiting | Self::Unclear | Self::Problem)
    }
}

impl Notice {
    pub fn line(&self) -> String {
        self.owner.iter().map(|owner| format!("{owner}: ")).collect::<String>() + &self.message
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Found {
    pub work: Vec<Work>,
    pub notices: Vec<Notice>,
    /// When it is next worth looking, if no file changes.
    pub look_again: Option<Timestamp>,
}

impl Found {
    pub fn tell(
        &mut self,
        kind: Happening,
        owner: Option<&str>,
        card: Option<&str>,
        message: impl Into<String>,
    ) {
        let notice = Notice {
            kind,
            owner: owner.map(str::to_string),
            card: card.map(str::to_string),
            message: message.into(),
        };
        if !self.notices.contains(&notice) {
            self.notices.push(notice);
        }
    }

    /// Reports a failure and goes on: one bad file stops nothing else.
    pub fn tolerate<T>(&mut self, owner: Option<&str>, result: Result<T>) -> Option<T> {
        result.map_err(|error: Error| self.tell(Happening::Problem, owner, None, error.to_string())).ok()
    }

    pub fn add(&mut self, other: Self) {
        self.work.extend(other.work);
        self.notices.extend(other.notices);
        other.look_again.into_iter().for_each(|time| self.look_again_at(time));
    }

    pub fn look_again_at(&mut self, time: Timestamp) {
        self.look_again = Some(self.look_again.map_or(time, |earlier| earlier.min(time)));
    }
}
