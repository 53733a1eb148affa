//! How many times in a row a prompt note's runs have failed. The scheduler backs off by this.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::contract::Loop;
use crate::sys::status::Status;
use crate::sys::{Result, clock};
use crate::workspace::Workspace;

const SCOPE: &str = "failing";

#[derive(Default, Serialize, Deserialize)]
pub struct Streak {
    pub failures: u32,
    /// When the last failure was.
    pub last: Timestamp,
    /// The loop's signature then. An edit to the loop ends the streak.
    pub signature: String,
}

impl Streak {
    pub fn load(workspace: &Workspace, definition: &Loop, prompt: &str) -> Result<Self> {
        let streak: Self = workspace.journal.load(SCOPE, &key(definition, prompt))?;
        let is_current = streak.signature == definition.signature && streak.last <= clock::horizon();
        Ok(if is_current { streak } else { Self::default() })
    }

    /// For a run that the owner asks for, which no back-off holds up.
    pub fn forget(workspace: &Workspace, definition: &Loop, prompt: &str) -> Result<()> {
        workspace.journal.clear_mark(SCOPE, &key(definition, prompt))
    }

    pub(super) fn note(workspace: &Workspace, definition: &Loop, prompt: &str, status: Status) -> Result<()> {
        match status {
            Status::Ok => Self::forget(workspace, definition, prompt),
            Status::Failed => {
                let failures = Self::load(workspace, definition, prompt)?.failures.saturating_add(1);
                let streak = Self { failures, last: clock::now(), signature: definition.signature.clone() };
                workspace.journal.store(SCOPE, &key(definition, prompt), &streak)
            }
            _ => Ok(()),
        }
    }
}

fn key(definition: &Loop, prompt: &str) -> String {
    format!("{}/{prompt}", definition.name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workspace::fixture::Fixture;

    #[test]
    fn failures_add_up_until_a_good_run_or_an_edit() {
        let mut fixture = Fixture::new("", "Job.");
        let after = |fixture: &Fixture, status| {
            Streak::note(&fixture.workspace, &fixture.definition, "", status).unwrap();
            Streak::load(&fixture.workspace, &fixture.definition, "").unwrap().failures
        };
        let statuses =
            [Status::Failed, Status::Blocked, Status::Skipped, Status::Failed, Status::Ok, Status::Failed];
        assert_eq!(statuses.map(|status| after(&fixture, status)), [1, 1, 1, 2, 0, 1]);
        fixture.edit(&"Loops/l/LOOP.md".into(), "Job.", "A clearer job.");
        assert_eq!(after(&fixture, Status::Skipped), 0);
    }
}
