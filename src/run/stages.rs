//! The model's part of a run: each stage in a fresh context, its final reply becoming its file.

use serde_json::json;
use tracing::debug;

use super::context::Run;
use super::tool_setup::ToolSetup;
use super::{converse, prompt};
use crate::records::Ledger;
use crate::sys::Result;
use crate::sys::stop::Stop;

pub fn run_all(run: &mut Run, ledger: &Ledger, digest: &str) -> Result<(), Stop> {
    let stages = &run.spec.definition.contract.stages;
    let mut setup = ToolSetup::for_run(&run.spec, &mut run.credentials)?;
    // One agent for all stages, so that a model which has failed is not tried again.
    let mut agent = converse::agent(run)?;

    let first = if run.spec.revision.is_some() { stages.len() - 1 } else { 0 };
    for (index, stage) in stages.iter().enumerate().skip(first) {
        if run.state.has_file(&stage.file) {
            debug!(stage = stage.name, "passing over a stage that has ended");
            continue;
        }
        run.begin_stage(&stage.name);
        let is_last = index + 1 == stages.len();
        let opening = prompt::for_stage(&run.spec, &run.state, &setup, digest, index);
        let reply = converse::until_reply(run, &mut agent, &mut setup, opening, is_last.then_some(ledger))?;
        // A later stage may see the reply in a command's output, and must not quote it as evidence.
        run.state.sources.note_model_text(&json!(reply));
        run.end_stage(&stage.file, reply)?;
    }
    run.state.check_observations()
}
