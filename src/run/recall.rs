//! Giving a revision what the proposing run had: its input, its sources and its earlier stages.

use std::io::{ErrorKind, Write};

use tracing::debug;

use super::context::Run;
use super::log;
use super::revision::Revision;
use super::spec::RunSpec;
use super::state::RunState;
use crate::records::receipt;
use crate::sys::id::RunId;
use crate::sys::stop::Stop;
use crate::sys::{Context, Error, Result};
use crate::tools::Origin;
use crate::vault::{Markdown, Untrusted};
use crate::workspace::Workspace;

/// A revision that has died this often is given up, so that it cannot spend tokens for ever.
const MAX_ATTEMPTS: usize = 2;
/// The journal's marks that count those attempts, by card.
const ATTEMPTS: &str = "revising";

/// Keeps the state of a run that made proposals, in the state folder.
pub fn keep_for_revision(run: &Run, id: &RunId) -> Result<()> {
    if run.state.proposals.is_empty() || run.spec.is_dry() {
        return Ok(());
    }
    let path = log::state_file(run.spec.workspace, id, "json");
    let write = || log::create_state_file(&path, false)?.write_all(&serde_json::to_vec(&run.state)?);
    write().about(path.display(), "keep the run's input for a revision")
}

/// `None` if it was never kept here, or has been tidied away.
fn kept_state(workspace: &Workspace, run: &RunId) -> Result<Option<RunState>> {
    let path = log::state_file(workspace, run, "json");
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
    match kept_state(workspace, &proposal.run) {
        Ok(Some(earlier)) => {
            run.state.input.text = earlier.input.text;
            run.state.sources = earlier.sources;
        }
        Ok(None) => debug!(run = %proposal.run, "the proposing run's input is no longer kept"),
        Err(problem) => {
            run.state.remarks.push(format!("It was revised without the first run's input: {problem}"))
        }
    }
    for evidence in &proposal.evidence {
        let origin = evidence.note().map_or_else(|| Origin::Other(evidence.source.clone()), Origin::Note);
        run.state.sources.observed(origin, evidence.quote.raw());
    }

    // A proposal that was made for another loop's run had no earlier stages.
    if proposal.run.loop_name() != definition.name {
        return Ok(());
    }
    let folder = receipt::folder(definition, &proposal.run);
    let stages = &definition.contract.stages;
    for stage in &stages[..stages.len().saturating_sub(1)] {
        // Copied into this run's folder, where its receipt and any further revision look for them.
        if let Some(text) = workspace.vault.text(&folder.join(&stage.file))? {
            run.write_file(&stage.file, Untrusted::new(&text), Markdown::trust_read_back(text))?;
        }
    }
    Ok(())
}
