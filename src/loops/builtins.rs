//! The seam for jobs, gates and actions that are built in. `main` hands in the table.
//!
//! A contract names a gate or an action where it would name a script: `gate: builtin:changed-notes 30d`.

use jiff::Timestamp;

use super::Workspace;
use super::define::Loop;
use super::define::keys::Key;
use super::memory::{Item, Proposal};
use super::running::{Input, Publication, Run};
use crate::agent::Stop;
use crate::sys::status::Status;
use crate::sys::{Error, Result};
use crate::tools::Reach;
use crate::vault::Change;

pub struct Builtins {
    pub jobs: &'static [&'static dyn Job],
    pub gates: &'static [Builtin<Gate>],
    pub actions: &'static [Builtin<Action>],
}

/// Takes the place of a loop's stages. It cannot name a status: it ends early with a [`Stop`].
/// What it keeps in `gathered.job` is there again when an interrupted run resumes.
pub trait Job: Sync {
    fn name(&self) -> &'static str;

    /// What it does, in plain words.
    fn describe(&self, subject: &Loop) -> String;

    /// What is wrong with the keys and parameters that it reads.
    fn check(&self, workspace: &Workspace, subject: &Loop) -> Vec<(Key, Error)>;

    /// What `check` should warn of, and costs too much to find out whenever the loop is read.
    fn doubts(&self, _workspace: &Workspace, _subject: &Loop) -> Vec<Error> {
        vec![]
    }

    fn uses_model(&self, _subject: &Loop) -> bool {
        true
    }

    /// Finds out whether there is work, with no model, before the run has a folder.
    fn gate(&self, run: &mut Run) -> Result<(), Stop>;

    fn work(&self, run: &mut Run) -> Result<(), Stop>;

    /// What a good run writes, all or none. Nobody else can write meanwhile.
    fn publish(&self, run: &mut Run) -> Result<Publication>;

    fn account(&self, _run: &Run, _status: Status) -> Option<Account> {
        None
    }

    /// The changes for the items that were ticked on one of its batch cards, and the outcome in a few words.
    fn act(
        &self,
        _workspace: &Workspace,
        _subject: &Loop,
        _items: &[&Item],
    ) -> Result<(Vec<Change>, String)> {
        Err(Error::new(format!("`{}` carries out no batch", self.name()))
            .fix("Put the loop's `builtin` back as it was."))
    }
}

/// What a job has to say of a run, however that ended.
pub struct Account {
    /// Those that it passed, for the receipt.
    pub states: Vec<String>,
    /// For `run --json`.
    pub output: serde_json::Value,
    /// A box for its alert to have besides Close.
    pub offer: Option<&'static str>,
}

pub fn job(builtins: &Builtins, name: &str) -> Result<&'static dyn Job> {
    builtins.jobs.iter().copied().find(|job| job.name().eq_ignore_ascii_case(name)).ok_or_else(|| {
        let known: Vec<_> = builtins.jobs.iter().map(|job| job.name()).collect();
        Error::new(format!("there is no builtin `{name}`")).fix(format!("Use one of {}.", known.join(", ")))
    })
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
