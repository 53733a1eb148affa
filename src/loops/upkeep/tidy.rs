//! Once a day: clears old runs from the vault, and keeps the state folder bounded.

use std::collections::HashSet;
use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

use super::{git, undo};
use crate::loops::define::Loop;
use crate::loops::define::keys::Key;
use crate::loops::memory::Record;
use crate::loops::reporting::notify::ANNOUNCED;
use crate::loops::running::receipt;
use crate::loops::{Workspace, deciding};
use crate::sys::status::Status;
use crate::sys::{Result, clock, log};
use crate::vault::{Note, names};

const DAY: Duration = Duration::from_secs(86_400);
/// Transcripts, before-images and deliveries.
const DETAIL: Duration = Duration::from_secs(30 * 86_400);
/// Each for transcripts and for before-images.
const DETAIL_BYTES: u32 = 100 << 20;
/// Runs and usage.
const HISTORY: Duration = Duration::from_secs(400 * 86_400);
const MOST_ROWS: u32 = 10_000;

pub fn is_due(workspace: &Workspace) -> Result<bool> {
    let (last, now) = (workspace.journal.time_mark("tidy", "last")?, clock::now());
    Ok(last.is_none_or(|last| last > now || clock::between(last, now) >= DAY))
}

pub fn tidy(workspace: &Workspace) -> Result<()> {
    let (journal, now) = (&workspace.journal, clock::now());
    // First, so that a fault here is met once a day and not at each look.
    journal.set_mark("tidy", "last", &now.to_string())?;
    let (recent, waiting) = (clock::before(now, DETAIL), workspace.inbox().scan()?.piles);
    journal.atomically(|| {
        for id in waiting.iter().map(|pile| &pile.card().id) {
            journal.mark(ANNOUNCED, id)?.map_or(Ok(()), |value| journal.set_mark(ANNOUNCED, id, &value))?;
        }
        [ANNOUNCED, deciding::STILL, undo::UNDONE]
            .iter()
            .try_for_each(|scope| journal.prune_marks(scope, recent))?;
        journal.prune_deliveries(recent)?;
        journal.prune_commits(recent, DETAIL_BYTES)?;
        journal.prune_usage(clock::before(now, HISTORY))?;
        journal.prune_runs(clock::before(now, HISTORY), MOST_ROWS)
    })?;
    prune_files(&journal.folder.join("runs"));
    prune_scratch(&journal.folder.join("scratch"));
    let _ = log::rotate(&workspace.config.state.join(log::SERVICE));

    let mut loops = workspace.loops()?;
    loops.retain(|subject| subject.runs_elsewhere(workspace).is_none() && subject.problems.is_empty());
    let own = loops.iter().flat_map(|subject| [subject.folder.clone(), subject.path(Record::FOLDER)]);
    for folder in own.chain(workspace.settings.own_folders().map(str::to_string)) {
        workspace.writer()?.tidy(folder)?;
    }
    let mut cleared = vec![];
    let result =
        loops.iter().map(|subject| clear_runs(workspace, subject, &mut cleared)).fold(Ok(()), Result::and);
    git::commit_cleared(workspace, &cleared).and(result)
}

/// Leaves a run that a record cites, each prompt note's last good one, and any in which the owner wrote.
fn clear_runs(workspace: &Workspace, subject: &Loop, cleared: &mut Vec<String>) -> Result<()> {
    let (vault, mut has_good) = (&workspace.vault, HashSet::new());
    let Some(age) = subject.values().given_duration(Key::KeepRuns) else { return Ok(()) };
    let open: Vec<_> = workspace
        .journal
        .running()?
        .into_iter()
        .chain(workspace.journal.suspended()?)
        .filter_map(|row| row.run)
        .collect();
    let is_cited = |note: &Note| {
        let records = note
            .outline()
            .links
            .into_iter()
            .filter(|link| names::file_name(names::parent(&link.target)) == Record::FOLDER);
        records.into_iter().any(|link| {
            vault.exists(&format!("{}.md", link.target))
                || vault.exists(&Record::path(subject, names::file_name(&link.target)))
        })
    };
    for note in receipt::all(vault, subject, "") {
        let is_good = receipt::status(&note) == Some(Status::Ok) && note.get_text("kind") == Some("run");
        let is_last_good = is_good && has_good.insert(note.get_text("prompt").map(str::to_string));
        // A day more, so that an id is never used twice and a slot that could still run is seen to have run.
        let keep = age.max(subject.values().duration(Key::CatchUp) + DAY);
        let is_old = note
            .get_text("ended")
            .and_then(|time| time.parse().ok())
            .is_some_and(|ended| clock::between(ended, clock::now()) > keep);
        if !is_old
            || is_last_good
            || is_cited(&note)
            || open.iter().any(|run| note.get_text("run") == Some(run))
        {
            continue;
        }
        let writer = workspace.writer()?;
        if let Some(files) = receipt::untouched_files(vault, &note) {
            writer.clear(names::parent(&note.path), &files)?;
            cleared.extend(files);
        }
    }
    Ok(())
}

fn entries(folder: &Path) -> impl Iterator<Item = (Duration, u64, std::path::PathBuf)> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().filter_map(|entry| {
        let meta = entry.metadata().ok()?;
        Some((
            SystemTime::now().duration_since(meta.modified().ok()?).unwrap_or_default(),
            meta.len(),
            entry.path(),
        ))
    })
}

/// The state folder is a cache, so what cannot be removed today is left for tomorrow.
fn prune_files(runs: &Path) {
    let (mut files, mut total) =
        (entries(runs).flat_map(|(.., folder)| entries(&folder)).collect::<Vec<_>>(), 0);
    files.sort();
    for (age, size, path) in files {
        total += size;
        if age > DETAIL || total > DETAIL_BYTES.into() {
            let _ = fs::remove_file(path);
        }
    }
}

/// Those that killed processes left.
fn prune_scratch(scratch: &Path) {
    entries(scratch).filter(|(age, ..)| *age > DETAIL).for_each(|(.., path)| drop(fs::remove_dir_all(path)));
}
