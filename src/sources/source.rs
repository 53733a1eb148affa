//! The seam for a kind of source. A source only looks; `collect` keeps what it found.

use std::collections::HashMap;
use std::time::Duration;

use crate::contract::SourceLine;
use crate::records::Item;
use crate::sys::stop::Stop;
use crate::sys::{Error, Result};
use crate::workspace::Workspace;

pub trait Source: Sync {
    /// The first word of its entry in `sources`.
    fn kind(&self) -> &'static str;

    /// What its items are, in plain words. An error blocks the loop. Called whenever the loop is read.
    fn describe(&self, argument: &str) -> Result<String>;

    /// For `check`: what would keep a look from working just now.
    fn check(&self, _workspace: &Workspace, _argument: &str) -> Result<()> {
        Ok(())
    }

    /// Items with the same id and the same family are one item.
    fn family(&self, line: &SourceLine) -> String {
        line.key()
    }

    /// An error leaves all as it was, and the next run looks again.
    fn look(&self, look: &Look, host: &mut dyn Host) -> Result<Found, Stop>;
}

/// What a source needs of the run that it is in.
pub trait Host {
    /// Runs one of the owner's scripts, and returns what it printed.
    fn output_of(&mut self, script: &str) -> Result<String, Stop>;

    fn redact(&self, text: &str) -> String;
}

pub struct Look<'a> {
    pub workspace: &'a Workspace,
    pub argument: &'a str,
    pub look_back: Duration,
    /// What earlier looks asked to have remembered.
    pub memory: HashMap<String, String>,
    /// The waiting items of this source, and of any of its kind that the loop no longer has.
    pub waiting: Vec<&'a Item>,
    /// A [`Found::position`] from a run that this state folder does not know. What came before it is used up.
    pub inherited: Option<&'a str>,
}

#[derive(Default)]
pub struct Found {
    /// It may repeat items that it gave before. They need no `source`.
    pub items: Vec<Item>,
    /// The ids of items that are from before [`Look::inherited`].
    pub used_up: Vec<String>,
    /// The ids of waiting items that are no longer there.
    pub gone: Vec<String>,
    /// Changes to the memory. `None` forgets a key.
    pub memory: Vec<(String, Option<String>)>,
    /// How far the source has got, for the receipt. It is short, is on one line, and gives no text away.
    pub position: String,
    pub remarks: Vec<String>,
    /// The notes that it had to leave out.
    pub unread: Vec<Error>,
}
