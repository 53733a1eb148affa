//! A builtin job's question to a model, whose answer is data that the job checks. An answer that does
//! not pass goes back with the reason, a bounded number of times.

use std::cell::{Cell, RefCell};

use serde_json::{Map, Value, json};

use super::toolbox::{Goal, StageTools};
use super::{Run, prompt};
use crate::agent::{Conversation, Stop, ToolSpec};
use crate::loops::kit::Kit;
use crate::sys::status::Status;
use crate::sys::{Error, text};

/// The cause of the stop after the last attempt.
pub const REFUSED: &str = "refused";
const MOST_ATTEMPTS: usize = 3;

type Arguments = Map<String, Value>;

pub struct Form<'a> {
    pub spec: ToolSpec,
    accept: &'a dyn Fn(&Run, &Arguments) -> Result<(), String>,
    attempts: Cell<usize>,
}

impl Form<'_> {
    /// Gives why the answer is refused. One that is accepted ends the work, as a stop with the status `ok`.
    pub fn take(&self, run: &mut Run, answer: Result<&Arguments, &str>) -> Result<String, Stop> {
        let name = &self.spec.name;
        let Err(why) = answer.map_err(str::to_string).and_then(|answer| (self.accept)(run, answer)) else {
            return Err(Stop::new(Status::Ok, name, Error::new("")));
        };
        run.gathered.refusals.push(format!("{name}: {why}"));
        self.attempts.set(self.attempts.get() + 1);
        if self.attempts.get() < MOST_ATTEMPTS {
            return Ok(format!("Refused: {why}. Call {name} again."));
        }
        let error = Error::new(format!(
            "the model's answer was refused {MOST_ATTEMPTS} times, the last because {why}"
        ));
        Err(Stop::failed(REFUSED, error.fix("Use a stronger model.")))
    }
}

impl Run<'_> {
    pub(super) fn redact(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.ready.redactor.clean(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.redact(item)),
            Value::Object(members) => members.values_mut().for_each(|member| self.redact(member)),
            _ => {}
        }
    }

    /// Asks, in a fresh context, until the model calls `spec` with arguments that `read` accepts.
    /// `role` follows the model's name in the system prompt.
    pub fn fill<T>(
        &mut self,
        kit: &mut Kit,
        spec: ToolSpec,
        (role, first): (&str, String),
        read: impl Fn(&Run, &Arguments) -> Result<T, String>,
    ) -> Result<T, Stop> {
        let filled = RefCell::new(None);
        let accept = |run: &Run, answer: &Arguments| {
            let mut answer = Value::Object(answer.clone());
            run.redact(&mut answer);
            let answer = read(run, &answer.as_object().cloned().unwrap_or_default())?;
            filled.replace(Some(answer));
            Ok(())
        };
        let form = Form { spec, accept: &accept, attempts: Cell::new(0) };
        let system = prompt::sections([
            (
                "",
                prompt::opening(
                    &format!("You are {}. {role} Nobody can answer you.", self.subject.name),
                    kit,
                ),
            ),
            ("# The owner's instructions", format!("{}\n\n{}", self.subject.contract.job, self.prompt.text)),
        ]);
        self.transcribe(&json!({"system": system, "prompt": first}));
        let (mut agent, mut conversation) = (self.agent()?, Conversation::new(first));
        loop {
            let tools = &mut StageTools::new(self, &mut kit.tools, Goal::Form(&form));
            let refusal = agent.run(&system, &mut conversation, tools).and_then(|reply| {
                let missing =
                    format!("it replied “{}” without the call", text::clip(&text::one_line(&reply), 80));
                form.take(self, written_out(&reply).as_ref().ok_or(&missing))
            });
            match filled.take() {
                Some(answer) => return Ok(answer),
                None => conversation.say(&refusal?),
            }
        }
    }
}

/// The arguments, from a model that wrote them in its reply instead of making the call.
fn written_out(reply: &str) -> Option<Arguments> {
    serde_json::from_str(reply.get(reply.find('{')?..=reply.rfind('}')?)?).ok()
}
