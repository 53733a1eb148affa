//! Giving a revision what the proposing run had: its input, its sources and its earlier stages.

use std::collections::BTreeSet;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use tracing::debug;

use super::context::Run;
use super::item_state::Turn;
use super::log;
use super::revision::Revision;
use super::spec::RunSpec;
use super::state::RunState;
use crate::contract::Loop;
use crate::records::{Proposal, receipt};
use crate::sources::Entry;
use crate::sys::id::RunId;
use crate::sys::stop::Stop;
use crate::sys::{Context, Error, Result};
use crate::vault::{Markdown, Untrusted};
use crate::workspace::Workspace;

/// A revision that has died this often is given up, so that it cannot spend tokens for ever.
const MAX_ATTEMPTS: usize = 2;
/// The journal's marks that count those attempts, by card.
const ATTEMPTS: &str = "revising";

/// Keeps the state of a run that made proposals, in the state folder. A replay uses it too.
pub fn keep_for_revision(run: &Run, id: &RunId) -> Result<()> {
    let proposals = if run.spec.is_dry() { &[] } else { &run.state.proposals[..] };
    let paths: BTreeSet<_> =
        proposals.iter().map(|proposal| kept_path(run.spec.workspace, id, proposal)).collect();
    paths.iter().try_for_each(|path| {
        let write = || log::create_state_file(path, false)?.write_all(&serde_json::to_vec(&run.state)?);
        write().about(path.display(), "keep the run's input for a revision")
    })
}

/// A proposal about an item had a turn of its own. A run's other proposals share one state.
fn kept_path(workspace: &Workspace, run: &RunId, proposal: &Proposal) -> PathBuf {
    let ending = if proposal.item.is_some() { format!("{}.json", proposal.id) } else { "json".to_string() };
    log::state_file(workspace, run, &ending)
}

/// `None` if it was never kept here, or has been tidied away.
pub(super) fn kept_state(
    workspace: &Workspace,
    definition: &Loop,
    proposal: &Proposal,
) -> Result<Option<RunState>> {
    let path = kept_path(workspace, &log::current_id(definition, &proposal.run), proposal);
    match std::fs::read(&path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        json => {
            serde_json::from_slice(&json.about(path.display(), "read it")?).about(path.display(), "read it")
        }
    }
}

/// Takes the place of the gate. If the state folder has lost the proposing run, the vault still has
/// the earlier stages' files and the quotes that were checked.
pub fn recall(run: &mut Run) -> Result<(), Stop> {
    let RunSpec { workspace, definition, .. } = run.spec;
    let Some(Revision { record, card, .. }) = &run.spec.revision else { return Ok(()) };
    let attempts: usize = workspace.journal.load(ATTEMPTS, card)?;
    if attempts >= MAX_ATTEMPTS {
        return Err(Error::new("revising it was interrupted twice").into());
    }
    workspace.journal.store(ATTEMPTS, card, &(attempts + 1))?;

    let proposal = &record.proposal;
    match kept_state(workspace, definition, proposal) {
        Ok(Some(earlier)) => {
            run.state.input.text = earlier.input.text;
            run.state.sources = earlier.sources;
            run.state.turn = earlier.turn;
        }
        Ok(None) => debug!(run = %proposal.run, "the proposing run's input is no longer kept"),
        Err(problem) => {
            run.state.remarks.push(format!("It was revised without the first run's input: {problem}"))
        }
    }
    for evidence in &proposal.evidence {
        run.state.sources.observed(evidence.origin(), evidence.quote.raw());
    }

    let stages = &definition.contract.stages;
    let earlier_stages = &stages[..stages.len().saturating_sub(1)];
    // The run's stage files hold the replies for all its items, so only the turn's own are of use.
    if let Some(item) = &proposal.item {
        let entries = vec![Entry { item: item.clone(), ..Entry::default() }];
        let turn = run.state.turn.get_or_insert(Turn { entries, ..Turn::default() });
        turn.replies.retain(|(file, _)| earlier_stages.iter().any(|stage| stage.file == *file));
        return Ok(());
    }

    // A proposal that was made for another loop's run had no earlier stages.
    if !definition.answers_to(proposal.run.loop_name()) {
        return Ok(());
    }
    let folder = receipt::folder(definition, &proposal.run);
    for stage in earlier_stages {
        // Copied into this run's folder, where its receipt and any further revision look for them.
        if let Some(text) = workspace.vault.text(&folder.join(&stage.file))? {
            run.write_file(&stage.file, Untrusted::new(&text), Markdown::trust_read_back(text))?;
        }
    }
    Ok(())
}
