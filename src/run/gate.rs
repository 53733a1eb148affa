//! The gate: finds out with no model whether there is work, and gives the run its input.

use tracing::debug;

use super::context::Run;
use super::input::{GateContext, GateFn, Input, Mark};
use super::quote::Quote;
use super::spec::RunSpec;
use super::state::RunState;
use super::{scripts, tool_setup};
use crate::contract::BuiltinCall;
use crate::contract::keys::{FOR_RUN, Key};
use crate::records::receipt;
use crate::sys::Result;
use crate::sys::stop::{Skip, Stop};
use crate::tools::Origin;

/// Runs the gate, if the loop has one. Returns why the run is to be skipped, if it is.
pub fn pass(run: &mut Run) -> Result<Option<Skip>, Stop> {
    read(run)?;
    let has_gate = run.spec.values().text(Key::Gate).is_some();
    Ok((has_gate && run.state.input.text.trim().is_empty()).then_some(Skip::GateSilent))
}

/// Like [`pass`], but first skips the run if `max_pending` of the loop's cards are waiting.
pub fn pass_if_inbox_has_room(run: &mut Run) -> Result<Option<Skip>, Stop> {
    let waiting = run.spec.waiting_cards;
    if waiting > 0 && waiting >= run.spec.values().count(Key::MaxPending) {
        return Ok(Some(Skip::InboxFull(waiting)));
    }
    pass(run)
}

/// Makes what the gate prints the run's input.
pub fn read(run: &mut Run) -> Result<(), Stop> {
    let Some(script) = run.spec.definition.values().text(Key::Gate) else { return Ok(()) };
    let input = match run.spec.builtin_gate.zip(BuiltinCall::parse(script)) {
        Some((gate, call)) => {
            let work = |run: &mut Run| run_builtin(run, gate, call.argument);
            run.script_step(Key::Gate.name(), script, work, |input| Ok(input.text.clone()))?
        }
        None => run_script(run, script)?,
    };
    debug!(bytes = input.text.len(), "read the gate's output");

    let redactor = run.credentials.redactor.clone();
    run.state.remarks.extend(input.remarks);
    run.note_unread(input.unread)?;
    for (origin, text) in input.sources {
        match origin {
            // A builtin gives only the owner's part of a note.
            Origin::Note(_) => run.state.sources.observed(origin, &redactor.clean(&text)),
            _ => drop(run.observe(origin, &text)),
        }
    }
    run.state.input = Input { text: redactor.clean(&input.text), marks: input.marks, ..Input::default() };
    Ok(())
}

fn run_builtin(run: &Run, gate: GateFn, argument: &str) -> Result<Input, Stop> {
    let RunSpec { workspace, definition, .. } = run.spec;
    let grants = definition.grants(FOR_RUN);
    let paths = tool_setup::path_policy(workspace, definition, FOR_RUN, &grants).map_err(Stop::blocked)?;
    Ok(gate(&GateContext {
        workspace,
        argument,
        scope: &run.spec.mark_scope(),
        paths: &paths,
        since: receipt::last_good(workspace, definition, &run.spec.prompt.name)?,
        room: run.credentials.room().unwrap_or(usize::MAX),
    })?)
}

fn run_script(run: &mut Run, script: &str) -> Result<Input, Stop> {
    let text = scripts::findings(run, Key::Gate, script, 1)?;
    let sources = vec![(Origin::Other("the gate's output".into()), text.clone())];
    Ok(Input { sources, text, ..Input::default() })
}

/// Saves how far the gate has got, after a run that ended well or had nothing to do.
pub fn save_marks(spec: &RunSpec, state: &RunState) -> Result<()> {
    const SECOND_LOOK: &str = "second-look";

    if spec.is_dry() || state.input.marks.is_empty() {
        return Ok(());
    }
    let journal = &spec.workspace.journal;
    let scope = spec.mark_scope();
    // Misquoted input gets one more run and no more, or a weak model would never get past it.
    let retry_after_misquote =
        state.misquoted && journal.mark(&scope, SECOND_LOOK)?.as_deref() != Some("true");
    journal.set_mark(&scope, SECOND_LOOK, &retry_after_misquote.to_string())?;

    let marks = marks_to_save(state, spec.max_cards(), retry_after_misquote);
    debug!(
        saved = marks.len(),
        of = state.input.marks.len(),
        retry_after_misquote,
        "saving the gate's marks"
    );
    journal.atomically(|| marks.iter().try_for_each(|mark| journal.set_mark(&scope, &mark.key, &mark.value)))
}

/// If the model may have had more to say, the text that it did not quote is kept for the next run.
fn marks_to_save(state: &RunState, max_cards: usize, retry_after_misquote: bool) -> Vec<&Mark> {
    let evidence = state.proposals.iter().flat_map(|proposal| &proposal.evidence);
    let quotes: Vec<_> = evidence.map(|evidence| Quote::new(evidence.quote.raw())).collect();
    let may_have_more = retry_after_misquote || (!quotes.is_empty() && state.proposals.len() >= max_cards);
    let is_quoted =
        |marked: &String| marked.trim().is_empty() || quotes.iter().any(|quote| quote.overlaps(marked));
    state
        .input
        .marks
        .iter()
        .filter(|mark| !may_have_more || mark.text.as_ref().is_some_and(is_quoted))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::records::{Evidence, Proposal};
    use crate::vault::Untrusted;

    #[test]
    fn unquoted_input_waits_only_if_the_model_may_have_had_more_to_say() {
        let marks = [
            ("quoted", Some("I’ll ring Dana. Soon.")),
            ("other", Some("It rained.")),
            ("clock", Some("")),
            ("note", None),
        ];
        let marks = marks.map(|(key, text)| Mark {
            key: key.into(),
            value: String::new(),
            text: text.map(String::from),
        });
        let evidence = vec![Evidence { quote: Untrusted::new("I'll ring Dana."), ..Evidence::default() }];
        let state = RunState {
            input: Input { marks: marks.into(), ..Input::default() },
            proposals: vec![Proposal { evidence, ..Proposal::default() }],
            ..RunState::default()
        };
        let saved = |max_cards, retry_after_misquote| {
            marks_to_save(&state, max_cards, retry_after_misquote)
                .iter()
                .map(|mark| mark.key.as_str())
                .collect::<Vec<_>>()
        };
        assert_eq!(saved(3, false), ["quoted", "other", "clock", "note"]);
        assert_eq!(saved(1, false), ["quoted", "clock"]);
        assert_eq!(saved(3, true), ["quoted", "clock"]);
    }
}
