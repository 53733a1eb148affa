//! Around each request to a model: pauses and limits before it, and the count of what it cost after.

use std::time::Duration;

use tracing::debug;

use super::budget::{self, DailyLimit};
use super::context::{Progress, Run};
use super::log::LogEvent;
use crate::agent::{AgentEvent, Exchange};
use crate::contract::Loop;
use crate::contract::keys::Key;
use crate::sys::status::RunKind;
use crate::sys::stop::{Cause, Stop};
use crate::sys::{Error, Result};

/// Reads the notes again, since the owner may have ticked `paused` while this run was going.
pub fn check_pause(run: &Run) -> Result<(), Stop> {
    let spec = &run.spec;
    let (definition, prompt_name) = spec.owning_loop();
    let is_paused = |definition: &Loop| {
        definition.prompt(prompt_name).is_ok_and(|prompt| prompt.values.is_on(Key::Paused))
    };
    if spec.kind != RunKind::Chat && !is_paused(definition) && is_paused(&spec.workspace.reload(definition)) {
        return Err(Stop::new(Cause::Paused, Error::new("the loop was paused")));
    }
    Ok(())
}

/// Returns the time that is left, if a conversation that has had `laps` may have one more.
pub fn before_request(run: &Run, laps: usize) -> Result<Duration, Stop> {
    if run.state.laps > 0 {
        check_pause(run)?;
    }
    run.budget.check(laps, &run.state.usage)?;
    if let Some(DailyLimit { key, error }) = budget::daily_limit_reached(run.spec.workspace)? {
        return Err(Stop::new(Cause::Limit(key.name()), error));
    }
    run.budget.time_left()
}

pub fn after_request(
    run: &mut Run,
    &Exchange { model, usage, elapsed, text, is_used, .. }: &Exchange,
) -> Result<()> {
    let millis = elapsed.as_millis() as u64;
    debug!(model, input = usage.input, output = usage.output, millis, "the model replied");
    run.record(LogEvent::Request { model: model.to_string(), usage, millis, text: text.to_string() });

    let Run { spec, state, .. } = run;
    state.laps += usize::from(is_used);
    state.usage.add(&usage);
    if !state.models.iter().any(|known| known == model) {
        state.models.push(model.to_string());
    }
    let cost = usage.cost.unwrap_or(0.0);
    spec.workspace.journal.add_usage(&spec.definition.name, spec.row(), usage.tokens(), cost)
}

/// Shows an event as progress. A note also goes in the log and the receipt.
pub fn report(run: &mut Run, event: AgentEvent) {
    let AgentEvent::Note(note) = event else { return (run.progress)(Progress::Agent(event)) };
    let note = run.credentials.redactor.clean(note);
    (run.progress)(Progress::Agent(AgentEvent::Note(&note)));
    run.record(LogEvent::Note { text: note.clone() });
    run.state.remarks.push(note);
}
