//! How a run ended.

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
