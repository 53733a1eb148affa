//! How much the API's clients may add to the vault in an hour. Whoever has its token is not the owner.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::refusal::{Fault, Refusal};
use crate::sys::{Error, clock};
use crate::workspace::Workspace;

const SCOPE: &str = "api";
const KEY: &str = "quota";
const HOUR: Duration = Duration::from_secs(3600);

/// How a request arrived.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Via {
    /// A command, or a loop of the owner's.
    ThisMachine,
    Api,
}

impl Via {
    /// What stands under the title of a note that asks something of the owner.
    pub(super) fn remark(self) -> &'static str {
        match self {
            Self::ThisMachine => "",
            Self::Api => "*This came by the API, from whoever has its token.*\n\n",
        }
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Added {
    pub reports: usize,
    pub command_notes: usize,
    pub topics: usize,
    pub bytes: usize,
}

#[derive(Default, Serialize, Deserialize)]
struct Hour {
    since: Timestamp,
    added: Added,
}

/// Counts `more` against the hour's limits, or refuses it. Call this while holding the writer.
pub(super) fn spend(workspace: &Workspace, via: Via, more: Added) -> Result<(), Refusal> {
    if via != Via::Api {
        return Ok(());
    }

    let now = clock::now();
    let mut hour: Hour = workspace.journal.load(SCOPE, KEY)?;
    if !(hour.since..clock::after(hour.since, HOUR)).contains(&now) {
        hour = Hour { since: now, added: Added::default() };
    }
    for (added, more, limit, what) in [
        (&mut hour.added.reports, more.reports, 100, "100 reports"),
        (&mut hour.added.command_notes, more.command_notes, 30, "30 notes of commands"),
        (&mut hour.added.topics, more.topics, 50, "50 new topics"),
        (&mut hour.added.bytes, more.bytes, 10_000_000, "10 MB of reports and handoffs"),
    ] {
        *added += more;
        if *added > limit {
            let error = Error::new(format!("the API takes at most {what} an hour"));
            let again = clock::utc(clock::after(hour.since, HOUR));
            return Err(Refusal(Fault::Flood, error.fix(format!("Try again after {again}."))));
        }
    }
    Ok(workspace.journal.store(SCOPE, KEY, &hour)?)
}
