//! A look at the vault. The daemon takes each in a process of its own, so that what it holds while
//! idle does not depend on the vault's size or age.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout};
use std::time::Duration;

use super::pool;
use super::timing::BROKEN_ALERT_DELAY;
use crate::loops::define::Loop;
use crate::loops::reporting::board;
use crate::loops::work::{Found, Notice};
use crate::loops::{Workspace, deciding, slots, upkeep};
use crate::sys::Result;

/// The hidden command that takes one look.
pub const LOOK_COMMAND: &str = "look";

/// A sweep, the chores and, if `patience` with broken loops is given, the schedules.
pub(super) fn look(workspace: &Workspace, patience: Option<Duration>) -> Result<(Vec<Loop>, Found)> {
    let (loops, mut found) = (workspace.loops()?, Found::default());
    let swept = deciding::sweep(workspace, &loops, &mut found);
    found.tolerate(None, swept);
    patience.map_or(Ok(()), |patience| slots::plan(workspace, &loops, patience, &mut found))?;
    let planned = upkeep::plan(workspace, &loops, patience.is_some(), &mut found);
    found.tolerate(None, planned);
    Ok((loops, found))
}

pub(super) fn update_board(
    workspace: &Workspace,
    loops: &[Loop],
    is_alive: bool,
    notices: &[Notice],
) -> Found {
    let mut found = Found::default();
    let next = board::update(workspace, loops, notices, is_alive);
    found.look_again = found.tolerate(None, next);
    found
}

/// The other process's side. It says what it found, and updates the board once it has heard what to
/// put on it, so that no work waits for the board.
pub fn look_for_parent(workspace: &Workspace, say: impl Fn(&Found)) -> Result<()> {
    let (loops, found) = look(workspace, Some(BROKEN_ALERT_DELAY))?;
    say(&found);
    if let Some(notices) = hear::<Vec<Notice>>(&mut std::io::stdin().lock()) {
        say(&update_board(workspace, &loops, true, &notices));
    }
    Ok(())
}

/// A look whose board is still to be updated.
pub(super) enum Look {
    Apart(Child, BufReader<ChildStdout>),
    /// The other process failed. The daemon must go on without it, if only to say why.
    Here(Vec<Loop>),
}

impl Look {
    pub fn take(workspace: &Workspace) -> Result<(Self, Found)> {
        let apart = || {
            let mut child = pool::own_command(workspace.vault.root(), LOOK_COMMAND).ok()?.spawn().ok()?;
            let output = BufReader::new(child.stdout.take()?);
            let mut it = Self::Apart(child, output);
            it.hear().map(|found| (it, found))
        };
        apart().map_or_else(
            || look(workspace, Some(BROKEN_ALERT_DELAY)).map(|(loops, found)| (Self::Here(loops), found)),
            Ok,
        )
    }

    pub fn update_board(mut self, workspace: &Workspace, notices: &[Notice]) -> Found {
        match &mut self {
            Self::Here(loops) => return update_board(workspace, loops, true, notices),
            Self::Apart(child, _) => {
                let line = serde_json::to_string(notices).unwrap_or_default();
                let _ = child.stdin.take().map(|mut input| writeln!(input, "{line}"));
            }
        }
        self.hear().unwrap_or_else(|| {
            let mut found = Found::default();
            let loops = found.tolerate(None, workspace.loops());
            loops.map_or(found, |loops| update_board(workspace, &loops, true, notices))
        })
    }

    fn hear(&mut self) -> Option<Found> {
        if let Self::Apart(_, output) = self { hear(output) } else { None }
    }
}

impl Drop for Look {
    fn drop(&mut self) {
        if let Self::Apart(child, _) = self {
            let _ = child.wait();
        }
    }
}

fn hear<T: serde::de::DeserializeOwned>(input: &mut impl BufRead) -> Option<T> {
    serde_json::from_str(&input.lines().next()?.ok()?).ok()
}
