//! `undo`: puts back what a run changed, from the journal's before-images. Its cards, records and
//! ledger rows stay, since they are the account of what happened.

use std::collections::BTreeSet;

use super::chain::{Chain, chains};
use crate::contract::keys::Key;
use crate::records::receipt;
use crate::sys::id::RunId;
use crate::sys::{Error, Result};
use crate::vault::{Change, FilePath};
use crate::workspace::Workspace;

/// The journal's marks for the files of each run that have been put back.
pub(super) const UNDONE: &str = "undone";

#[derive(Default)]
pub struct Undone {
    pub restored: Vec<FilePath>,
    /// Notes that the run had made, and where they are now.
    pub set_aside: Vec<(FilePath, FilePath)>,
    /// Each with the reason.
    pub left: Vec<(FilePath, &'static str)>,
}

pub fn undo(workspace: &Workspace, run: &str) -> Result<Undone> {
    let usage = || {
        Error::usage(format!("`{run}` is not a run"))
            .fix("Give its id, such as digest/2027-03-01. `loopvault status LOOP` lists them.")
    };
    let given = RunId::parse(run).ok_or_else(usage)?;
    let definition = workspace.find_loop(given.loop_name())?;
    let run = &RunId::new(&definition.name, given.folder_name());
    let journal = &workspace.journal;
    if journal.running()?.iter().chain(&journal.suspended()?).any(|row| row.run.as_ref() == Some(run)) {
        return Err(
            Error::new(format!("{run} has not ended")).fix("Wait for it, or let `loopvault run` finish it.")
        );
    }
    let writer = workspace.writer()?;
    let commits = journal.commits_of(run)?;
    if commits.is_empty() {
        return Err(match workspace.vault.exists(&receipt::path(&definition, run)) {
            true => Error::new(format!("this machine no longer has what {run} changed, or did not run it"))
                .fix("Use git or your sync tool's history. The receipt lists the notes."),
            false => usage(),
        });
    }
    let mut changes = vec![];
    for commit in commits {
        changes.extend(Change::list(&commit.changes)?);
    }
    let is_bookkeeping = |path: &FilePath| path.inside().is_some_and(|path| workspace.is_bookkeeping(path));
    changes.retain(|change| !change.paths().all(is_bookkeeping));
    let mut undone = Undone::default();
    let mut done: BTreeSet<String> = journal.load(UNDONE, run)?;
    let mut chains = chains(changes);
    chains.retain(|chain| !done.contains(&*chain.now));
    for mut chain in chains {
        // A file that has changed since still goes back to its place, where the links that are put back expect it.
        if let Some(origin) = chain.origin.clone().filter(|origin| *origin != chain.now)
            && chain.inverse(workspace).is_err()
            && chain.only_move().inverse(workspace).is_ok()
        {
            undone.left.push((origin, "it has changed since, so it was only moved back"));
            chain = chain.only_move();
        }
        match chain.inverse(workspace) {
            Err(why) => undone.left.push((chain.now, why)),
            Ok(steps) => {
                steps
                    .iter()
                    .try_for_each(|step| writer.commit(&format!("undo {run}"), std::slice::from_ref(step)))?;
                done.insert(chain.now.to_string());
                journal.store(UNDONE, run, &done)?;
                match (chain.origin, steps.last()) {
                    (Some(origin), _) => undone.restored.push(origin),
                    (None, Some(step)) => undone.set_aside.push((chain.now, step.path().clone())),
                    (None, None) => {}
                }
            }
        }
    }
    Ok(undone)
}

impl Chain {
    /// The changes that put the file back, or why it is left.
    fn inverse(&self, workspace: &Workspace) -> Result<Vec<Change>, &'static str> {
        let vault = &workspace.vault;
        let path = self.now.clone();

        if !vault.file_exists(&path) {
            return Err("it is no longer there");
        } else if self.is_disturbed(vault).map_err(|_| "it cannot be read")? {
            return Err("it has changed since");
        }
        let move_to = |to| Change::Move { from: path.clone(), before: None, path: to };
        let Some(origin) = &self.origin else {
            let FilePath::Inside(made) = &path else {
                return Err("the run made it outside the vault, and loopvault deletes nothing");
            };
            let aside = workspace.settings.folder(Key::PrunedFolder).join(made.file_name());
            return Ok(vec![move_to(vault.free_place(&aside, |_| false).into())]);
        };
        if *origin != path && vault.file_exists(origin) {
            return Err("another file has taken its old place");
        }
        let restore =
            self.texts.clone().map(|(text, before)| Change::Replace { path: path.clone(), before, text });
        Ok(restore.into_iter().chain((*origin != path).then(|| move_to(origin.clone()))).collect())
    }
}
