//! Which loop a folder is. A loop is known by its history: its receipts say what it was called when they were written.
//!
//! So a folder whose last run has another name is that loop renamed or, if another folder has that run too, a copy.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tracing::debug;

use super::run_folders;
use crate::contract::LoopFolder;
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
            .and_then(|last| original(store, &folders[*place], last, folders))
            .map(|it| it.name.clone());
    }
    for (place, last) in unsure.iter().filter(|(place, _)| folders[*place].copy_of.is_none()) {
        if follow(store, &folders[*place], last.as_ref(), folders, &known)? {
            known = load(store)?;
        }
    }

    let in_use: Vec<_> = folders.iter().filter(|it| it.copy_of.is_none()).map(|it| it.name.clone()).collect();
    for folder in folders.iter_mut().filter(|folder| folder.copy_of.is_none()) {
        folder.former_names = known.get(&folder.name).map(|it| it.former_names.clone()).unwrap_or_default();
        folder.former_names.retain(|name| !in_use.contains(name));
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

/// The folder that this is a copy of: one that has its `last` run too, and either more history or the plainer name.
fn original<'a>(
    store: Store,
    folder: &LoopFolder,
    last: &Run,
    all: &'a [LoopFolder],
) -> Option<&'a LoopFolder> {
    if last.id.loop_name() == folder.name {
        return None;
    }
    let rank = |it: &LoopFolder| (it.name != last.id.loop_name(), it.name.len(), it.name.clone());
    let has_more =
        |other: &LoopFolder| runs(store, other).next().is_some_and(|run| !has_run(store, folder, &run));
    let sharing = all.iter().filter(|other| other.path != folder.path && has_run(store, other, last));
    sharing.filter(|other| rank(other) < rank(folder) || has_more(other)).min_by_key(|other| rank(other))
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
    former_names.retain(|former| *former != folder.name);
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
