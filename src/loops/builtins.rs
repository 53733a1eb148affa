//! The seam for gates and actions that are built in. `main` hands in the table.
//!
//! A contract names one where it would name a script: `gate: builtin:changed-notes 30d`.

use jiff::Timestamp;

use super::Workspace;
use super::memory::Proposal;
use super::running::Input;
use crate::sys::{Error, Result};
use crate::tools::Reach;
use crate::vault::Change;

pub struct Builtins {
    pub gates: &'static [Builtin<Gate>],
    pub actions: &'static [Builtin<Action>],
}

pub struct Builtin<F> {
    pub name: &'static str,
    /// Checks what follows the name, and says in plain words what it does: "adds the task to …".
    pub describe: fn(&Workspace, &str) -> Result<String>,
    pub run: F,
}

/// An input with no text skips the run.
pub type Gate = fn(&Gating) -> Result<Input>;

/// Gives the changes that carry out a proposal, and the outcome in a few words.
pub type Action = fn(&Workspace, &str, &Proposal) -> Result<(Vec<Change>, String)>;

pub struct Gating<'a> {
    pub workspace: &'a Workspace,
    pub argument: &'a str,
    /// The journal's marks that are this gate's own.
    pub scope: &'a str,
    pub reach: &'a Reach,
    /// When the last good run began.
    pub since: Option<Timestamp>,
    /// The model's context window, in tokens.
    pub room: usize,
}

/// The builtin that `script` names, with its argument. `None` for an ordinary script.
pub fn find<'a, F>(
    table: &'static [Builtin<F>],
    script: &'a str,
) -> Result<Option<(&'static Builtin<F>, &'a str)>> {
    let Some(call) = script.trim().strip_prefix("builtin:").map(str::trim) else { return Ok(None) };
    let (name, argument) = call.split_once(' ').unwrap_or((call, ""));
    match table.iter().find(|builtin| builtin.name == name) {
        Some(builtin) => Ok(Some((builtin, argument.trim()))),
        None => {
            let known: Vec<_> = table.iter().map(|builtin| format!("builtin:{}", builtin.name)).collect();
            Err(Error::new(format!("there is no builtin `{name}` for this key"))
                .fix(format!("Use {}, or a script.", known.join(" or "))))
        }
    }
}

/// What `script` does, to follow a subject.
pub fn describe<F>(workspace: &Workspace, table: &'static [Builtin<F>], script: &str) -> Result<String> {
    match find(table, script)? {
        Some((builtin, argument)) => (builtin.describe)(workspace, argument),
        None => Ok(format!("runs your script: {script}")),
    }
}
