//! One conversation with a model, to a final reply or to a structured answer.

use std::cell::RefCell;

use super::context::Run;
use super::evidence::Sources;
use super::log::LogEvent;
use super::prompt::Opening;
use super::propose;
use super::structured::StructuredOutput;
use super::tool_setup::ToolSetup;
use super::toolbox::{Goal, RunToolbox};
use crate::agent::{Agent, Ending, Thinking, model_json};
use crate::contract::keys::Key;
use crate::mcp::{Arguments, ToolSpec};
use crate::records::Ledger;
use crate::sys::stop::Stop;
use crate::sys::{Result, text};
use crate::vault::Untrusted;

const MAX_ANSWER_ATTEMPTS: usize = 3;

pub(super) fn agent(run: &Run) -> Result<Agent> {
    let thinking = run.spec.values().text(Key::Thinking).and_then(Thinking::parse);
    Agent::new(run.credentials.models.clone(), thinking, run.budget.timeout())
}

/// With a `ledger` to check proposals against, the model may propose, if its grants allow that.
pub(super) fn until_reply(
    run: &mut Run,
    agent: &mut Agent,
    setup: &mut ToolSetup,
    opening: Opening,
    ledger: Option<&Ledger>,
) -> Result<Untrusted, Stop> {
    let goal = ledger.filter(|_| setup.offers(propose::NAME)).map_or(Goal::Reply, Goal::Propose);
    let mut toolbox = RunToolbox::new(run, &mut setup.toolset, goal);
    let mut conversation = toolbox.open(&opening);
    let ending = agent.run(&opening.system, &mut conversation, &mut toolbox)?;
    Ok(Untrusted::new(run.credentials.redactor.clean(&reply_text(ending))))
}

/// Only a toolbox with a [`Goal::Answer`] ends a conversation with no reply.
pub(super) fn reply_text(ending: Ending) -> String {
    match ending {
        Ending::Reply(text) => text,
        Ending::Answered => String::new(),
    }
}

/// Asks until the model calls `tool` with arguments that `read` accepts, at most three times.
/// Arguments that it writes in its reply, with no call, count too.
pub(super) fn until_answer<T>(
    run: &mut Run,
    setup: &mut ToolSetup,
    opening: Opening,
    tool: ToolSpec,
    read: impl Fn(&Sources, &Arguments) -> Result<T, String>,
) -> Result<T, Stop> {
    let answer = RefCell::new(None);
    let advice = format!("Call {} again.", tool.name);
    let output = StructuredOutput::new(tool, advice, &answer, read).at_most(MAX_ANSWER_ATTEMPTS);
    let mut agent = agent(run)?;
    let mut toolbox = RunToolbox::new(run, &mut setup.toolset, Goal::Answer(&output));
    let mut conversation = toolbox.open(&opening);

    loop {
        if let Ending::Reply(reply) = agent.run(&opening.system, &mut conversation, &mut toolbox)? {
            let no_call =
                format!("it replied “{}” without the call", text::clip(&text::one_line(&reply), 80));
            let written = model_json::object_in(&reply);
            if let Some(refusal) = output.check(toolbox.run, written.as_ref().ok_or(&no_call))? {
                toolbox.run.record(LogEvent::Message { text: refusal.clone() });
                conversation.say(&refusal);
            }
        }
        if let Some(answer) = answer.take() {
            return Ok(answer);
        }
    }
}

/// How a conversation that is never asked again ended.
pub enum Answered<T> {
    ByCall(T),
    /// The model gave this reply, and made no accepted call.
    InProse(Untrusted),
}

/// Like [`until_answer`], for work that must not be done twice: a reply with no call ends it.
/// `advice` follows the reason when a call is refused.
pub fn once_for_answer<T>(
    run: &mut Run,
    setup: &mut ToolSetup,
    opening: Opening,
    (tool, advice): (ToolSpec, &str),
    read: impl Fn(&Sources, &Arguments) -> Result<T, String>,
) -> Result<Answered<T>, Stop> {
    let answer = RefCell::new(None);
    let output = StructuredOutput::new(tool, advice.to_string(), &answer, read);
    let mut agent = agent(run)?;
    let mut toolbox = RunToolbox::new(run, &mut setup.toolset, Goal::Answer(&output));
    let mut conversation = toolbox.open(&opening);

    let reply = reply_text(agent.run(&opening.system, &mut conversation, &mut toolbox)?);
    Ok(answer.take().map_or_else(
        || Answered::InProse(Untrusted::new(run.credentials.redactor.clean(&reply))),
        Answered::ByCall,
    ))
}
