//! A loop that keeps failing skips slots for a while, so that it does not spend on each of them.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::loops::Workspace;
use crate::loops::define::Loop;
use crate::sys::status::Status;
use crate::sys::{Result, clock};

/// How the reason for such a skip starts.
pub const REASON: &str = "backing off";
const SCOPE: &str = "failing";
const FREE_FAILURES: u32 = 2;
const FIRST_WAIT: Duration = Duration::from_secs(15 * 60);
const LONGEST_WAIT: Duration = Duration::from_secs(6 * 3600);

#[derive(Default, Serialize, Deserialize)]
pub struct Streak {
    pub failures: u32,
    last: Timestamp,
    /// The loop's, so that an edit gives it a fresh start.
    signature: String,
}

impl Streak {
    pub fn load(workspace: &Workspace, subject: &Loop, prompt: &str) -> Result<Self> {
        let streak: Self = workspace.journal.load(SCOPE, &key(subject, prompt))?;
        Ok(
            if streak.signature == subject.signature && streak.last <= clock::after(clock::now(), FIRST_WAIT)
            {
                streak
            } else {
                Self::default()
            },
        )
    }

    /// Slots before this time are skipped.
    pub fn until(&self) -> Option<Timestamp> {
        let doublings = self.failures.checked_sub(FREE_FAILURES + 1)?.min(10);
        Some(clock::after(self.last, (FIRST_WAIT * (1 << doublings)).min(LONGEST_WAIT)))
    }
}

fn key(subject: &Loop, prompt: &str) -> String {
    format!("{}/{prompt}", subject.name)
}

pub(super) fn note(workspace: &Workspace, subject: &Loop, prompt: &str, status: Status) -> Result<()> {
    match status {
        Status::Ok => workspace.journal.clear_mark(SCOPE, &key(subject, prompt)),
        Status::Failed => {
            let failures = Streak::load(workspace, subject, prompt)?.failures.saturating_add(1);
            let streak = Streak { failures, last: clock::now(), signature: subject.signature.clone() };
            workspace.journal.store(SCOPE, &key(subject, prompt), &streak)
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_starts_at_the_third_failure_and_doubles_up_to_six_hours() {
        let minutes =
            |failures| Streak { failures, ..Streak::default() }.until().map(|time| time.as_second() / 60);
        assert_eq!(
            [2, 3, 4, 7, 8, u32::MAX].map(minutes),
            [None, Some(15), Some(30), Some(240), Some(360), Some(360)]
        );
    }
}
