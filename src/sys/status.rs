//! The kinds of run, and the statuses that the owner sees.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    Skipped,
    Blocked,
    Failed,
    Interrupted,
    Missed,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Skipped => "skipped",
            Self::Blocked => "blocked",
            Self::Failed => "failed",
            Self::Interrupted => "interrupted",
            Self::Missed => "missed",
        }
    }

    pub fn parse(name: &str) -> Option<Self> {
        [Self::Ok, Self::Skipped, Self::Blocked, Self::Failed, Self::Interrupted, Self::Missed]
            .into_iter()
            .find(|status| status.name() == name)
    }

    pub fn is_fine(self) -> bool {
        matches!(self, Self::Ok | Self::Skipped)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RunKind {
    /// A loop's own job, started by its schedule or by hand.
    Run,
    /// The last stage again, after the owner ticked Something else.
    Revision,
    /// Carrying out an approved proposal.
    Action,
    /// One message of a ticket that the owner wrote.
    Ticket,
    /// One turn of a chat. It has no folder and no receipt.
    Chat,
    /// Drawing a lesson from the owner's decisions.
    Learn,
}

impl RunKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Run => "run",
            Self::Revision => "revision",
            Self::Action => "action",
            Self::Ticket => "ticket",
            Self::Chat => "chat",
            Self::Learn => "learn",
        }
    }

    pub fn parse(name: &str) -> Option<Self> {
        [Self::Run, Self::Revision, Self::Action, Self::Ticket, Self::Chat, Self::Learn]
            .into_iter()
            .find(|kind| kind.name() == name)
    }

    /// Whether a tick on Execute starts it. Such a run holds the lock for actions, and never resumes.
    pub fn acts(self) -> bool {
        matches!(self, Self::Action | Self::Ticket)
    }
}
