//! One request that offers the model a single tool, whose arguments are its answer. It can do nothing else.

use std::time::Duration;

use serde_json::{Value, json};

use super::context::Run;
use super::log::LogEvent;
use super::meter;
use super::prompt::Opening;
use crate::agent::odds::Token;
use crate::agent::{Agent, AgentEvent, Call, Conversation, Ending, Exchange, Handled, Toolbox, model_json};
use crate::mcp::{Arguments, ToolResult, ToolSpec};
use crate::sys::secret::Redactor;
use crate::sys::stop::Stop;

pub struct Filled {
    /// The arguments of each call, or an object that the reply holds.
    pub answers: Vec<Value>,
    /// The reply's tokens, where the server gives their odds.
    pub tokens: Vec<Token>,
}

pub fn fill(
    run: &mut Run,
    agent: &mut Agent,
    Opening { system, message }: Opening,
    tool: ToolSpec,
) -> Result<Filled, Stop> {
    run.record(LogEvent::Prompt {
        system: system.clone(),
        prompt: message.clone(),
        tools: vec![tool.name.clone()],
    });
    let mut form = Form { run, tool, answers: vec![], tokens: vec![] };
    if let Ending::Reply(reply) = agent.run(&system, &mut Conversation::new(message), &mut form)? {
        form.answers.extend(model_json::object_in(&reply));
    }
    let unpacked = |answer| Value::Object(model_json::unpacked(answer, &form.tool.parameters));
    Ok(Filled { answers: form.answers.iter().map(unpacked).collect(), tokens: form.tokens })
}

struct Form<'r, 'a> {
    run: &'r mut Run<'a>,
    tool: ToolSpec,
    answers: Vec<Arguments>,
    tokens: Vec<Token>,
}

impl Form<'_, '_> {
    fn take(&mut self, call: &Call) -> ToolResult {
        self.run.record(LogEvent::Note { text: format!("{} {}", call.name, json!(call.arguments)) });
        self.answers
            .extend((call.name == self.tool.name && call.defect.is_none()).then(|| call.arguments.clone()));
        Ok("Noted.".to_string().into())
    }
}

impl Toolbox for Form<'_, '_> {
    fn specs(&self) -> Vec<ToolSpec> {
        vec![self.tool.clone()]
    }

    fn is_form(&self) -> bool {
        true
    }

    fn redactor(&self) -> &Redactor {
        &self.run.credentials.redactor
    }

    fn before_request(&mut self) -> Result<Duration, Stop> {
        meter::before_request(self.run, 0)
    }

    fn after_request(&mut self, exchange: &Exchange) -> Result<(), Stop> {
        self.tokens = exchange.tokens.to_vec();
        Ok(meter::after_request(self.run, exchange)?)
    }

    fn call(&mut self, call: &Call) -> Result<Handled, Stop> {
        Ok(Handled { result: self.take(call), is_final: true })
    }

    /// Some models make one call for each item.
    fn decline(&mut self, call: &Call) -> ToolResult {
        self.take(call)
    }

    fn event(&mut self, event: AgentEvent) {
        meter::report(self.run, event);
    }
}
