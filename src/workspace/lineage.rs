//! Which loop a folder is. A loop is known by its history: its receipts say what it was called when they were written.
//!
//! So a folder whose last run has another name is that loop renamed or, if another folder has that run too, a copy.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tracing::debug;

use super::run_folders;
use crate::contract::{Loop, LoopFolder};
use crate::sys::id::RunId;
use crate::sys::journal::Journal;
use crate::sys::{Result, real_path};
use crate::vault::{Vault, VaultPath};

/// The journal's marks, by the loop's name.
const SCOPE: &str = "lineage";
/// How many receipts are read for earlier names when the journal does not know a loop.
const RECEIPTS_READ: usize = 50;

#[derive(Default, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Lineage {
    folder: VaultPath,
    /// What tells the folder from any other on this machine, whatever its name.
    identity: Option<String>,
    /// Its last run has been seen to have its own name, so it is not looked into again.
    is_settled: bool,
    former_names: Vec<String>,
}

/// What is known of loops is in these two.
#[derive(Clone, Copy)]
pub(super) struct Store<'a> {
    pub vault: &'a Vault,
    pub journal: &'a Journal,
}

/// A run, as its receipt names it.
#[derive(PartialEq)]
struct Run {
    id: RunId,
    started: String,
}

/// Fills in what each folder is a copy of and what it was called, and moves the journal's rows of those that were renamed.
pub(super) fn trace(store: Store, folders: &mut [LoopFolder]) -> Result<()> {
    let mut known = load(store)?;
    let mut unsure = vec![];
    for (place, folder) in folders.iter().enumerate() {
        let is_settled = |it: &Lineage| it.is_settled && it.identity == identity(store, folder);
        if !known.get(&folder.name).is_some_and(is_settled) {
            unsure.push((place, runs(store, folder).next()));
        }
    }

    for (place, last) in &unsure {
        folders[*place].copy_of = last
            .as_ref()
            .and_then(|last| original(store, &folders[*place], last, folders, &known))
            .map(|it| it.name.clone());
    }
    for (place, last) in unsure.iter().filter(|(place, _)| folders[*place].copy_of.is_none()) {
        if follow(store, &folders[*place], last.as_ref(), folders, &known)? {
            known = load(store)?;
        }
    }

    let in_use: Vec<_> = folders.iter().filter(|it| it.copy_of.is_none()).map(|it| it.name.clone()).collect();
    for folder in folders.iter_mut().filter(|folder| folder.copy_of.is_none()) {
        let Some(lineage) = known.get_mut(&folder.name) else { continue };
        // A name that another loop has taken is that loop's for good, even while it is away.
        if lineage.former_names.extract_if(.., |name| in_use.contains(name)).count() > 0 {
            store.journal.store(SCOPE, &folder.name, lineage)?;
        }
        folder.former_names.clone_from(&lineage.former_names);
    }
    Ok(())
}

fn load(store: Store) -> Result<BTreeMap<String, Lineage>> {
    store.journal.load_all(SCOPE)
}

fn identity(store: Store, folder: &LoopFolder) -> Option<String> {
    // A folder that cannot be looked at blocks its loop.
    real_path::identity(&store.vault.locate(&folder.path)).ok()
}

/// Newest first. The board reports a receipt or a folder that cannot be read.
fn runs<'a>(store: Store<'a>, folder: &LoopFolder) -> impl Iterator<Item = Run> + use<'a> {
    let listed = run_folders::list(store.vault, &folder.path, "").inspect_err(|problem| debug!("{problem}"));
    listed.into_iter().flatten().filter_map(move |run| read_run(store, &run))
}

fn read_run(store: Store, folder: &VaultPath) -> Option<Run> {
    let receipt = store.vault.note(&folder.join(run_folders::RECEIPT)).ok()??;
    Some(Run {
        id: RunId::parse(receipt.get_text("run")?)?,
        started: receipt.get_text("started")?.to_string(),
    })
}

fn has_run(store: Store, folder: &LoopFolder, run: &Run) -> bool {
    read_run(store, &folder.path.join(run_folders::FOLDER).join(run.id.folder_name())).as_ref() == Some(run)
}

/// The folder that this is a copy of: one that shares its history, and has either more of it or a better claim.
fn original<'a>(
    store: Store,
    folder: &LoopFolder,
    last: &Run,
    all: &'a [LoopFolder],
    known: &BTreeMap<String, Lineage>,
) -> Option<&'a LoopFolder> {
    let has_run_as_itself = last.id.loop_name() == folder.name;
    let own_notes = OnceCell::new();
    let shared_run = |other: &LoopFolder| {
        let was_this = known.get(&other.name).is_some_and(|it| it.former_names.contains(&folder.name));
        if (!has_run_as_itself || was_this) && has_run(store, other, last) {
            return Some(last.id.clone());
        }
        // One that has run under its own name may have been made into another loop. It is a copy only if its notes are too.
        let own_notes = own_notes.get_or_init(|| notes(store, folder));
        let is_alike = own_notes.is_some() && *own_notes == notes(store, other);
        is_alike.then(|| runs(store, folder).find(|run| has_run(store, other, run)))?.map(|run| run.id)
    };

    let has_more =
        |a: &LoopFolder, b: &LoopFolder| runs(store, a).next().is_some_and(|run| !has_run(store, b, &run));
    let is_settled = |it: &LoopFolder| known.get(&it.name).is_some_and(|it| it.is_settled);
    let claim = |it: &LoopFolder, rival: &LoopFolder, shared: &RunId| {
        (!has_more(it, rival), !is_settled(it), it.name != shared.loop_name(), it.name.len(), it.name.clone())
    };
    let others = all.iter().filter(|other| other.path != folder.path);
    let better = others.filter_map(|other| {
        let shared = shared_run(other)?;
        Some((claim(other, folder, &shared), other))
            .filter(|(theirs, _)| *theirs < claim(folder, other, &shared))
    });
    better.min_by(|a, b| a.0.cmp(&b.0)).map(|(_, other)| other)
}

/// The texts of its contract and its prompt notes. One that cannot be read blocks the loop anyway.
fn notes(store: Store, folder: &LoopFolder) -> Option<Vec<Option<String>>> {
    let entries =
        store.vault.list_named(&folder.path, |name| name == Loop::FILE || name.starts_with("prompt")).ok()?;
    entries.iter().map(|entry| store.vault.text(&entry.path).ok()).collect()
}

/// Notes what a folder that is no copy has been called, and gives it what the journal has under an earlier name.
/// Returns whether that changed anything.
fn follow(
    store: Store,
    folder: &LoopFolder,
    last: Option<&Run>,
    all: &[LoopFolder],
    known: &BTreeMap<String, Lineage>,
) -> Result<bool> {
    let last_name = last.map(|run| run.id.loop_name());
    let identity = identity(store, folder);
    let was_called = |it: &Lineage| it.former_names.iter().any(|former| Some(former.as_str()) == last_name);
    let is_free = |name: &str| !all.iter().any(|other| other.name == name && other.copy_of.is_none());
    let was_this = |(name, it): &(&String, &Lineage)| {
        let has_its_name = is_free(name) && (Some(name.as_str()) == last_name || was_called(it));
        **name != folder.name && (has_its_name || (identity.is_some() && it.identity == identity))
    };

    let own = known.get(&folder.name);
    if let Some((old, it)) = known.iter().find(was_this) {
        rename(store.journal, old, &it.folder, folder)?;
    } else if let Some(old) = last_name.filter(|name| is_free(name) && !own.is_some_and(was_called)) {
        rename(store.journal, old, &folder.path.parent().join(old), folder)?;
    }

    let Lineage { mut former_names, .. } = store.journal.load(SCOPE, &folder.name)?;
    let read = if own.is_none() { RECEIPTS_READ } else { 1 };
    former_names.extend(runs(store, folder).take(read).map(|run| run.id.loop_name().to_string()));
    former_names.retain(|former| *former != folder.name && is_free(former));
    former_names.sort();
    former_names.dedup();
    let is_settled = last_name == Some(&folder.name);
    let lineage = Lineage { folder: folder.path.clone(), identity, is_settled, former_names };
    store.journal.store(SCOPE, &folder.name, &lineage).map(|()| own != Some(&lineage))
}

/// Gives the loop in `folder` all that the journal has of the loop `old`.
pub fn rename(journal: &Journal, old: &str, old_folder: &VaultPath, folder: &LoopFolder) -> Result<()> {
    debug!(old, new = folder.name, "a loop has been renamed");
    journal.atomically(|| {
        journal.rename_loop(old, &folder.name, old_folder, &folder.path)?;
        let mut lineage: Lineage = journal.load(SCOPE, &folder.name)?;
        lineage.former_names.push(old.to_string());
        lineage.is_settled = false;
        journal.store(SCOPE, &folder.name, &lineage)
    })
}
