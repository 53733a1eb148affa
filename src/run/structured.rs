//! Structured output: the model answers by calling one tool, and code checks the arguments.
//! An answer that does not pass goes back with the reason.

use std::cell::{Cell, RefCell};

use tracing::debug;

use super::context::Run;
use super::evidence::Sources;
use crate::agent::model_json;
use crate::mcp::{Arguments, ToolSpec};
use crate::sys::stop::{Cause, Stop};
use crate::sys::{Error, Result};

type Accept<'a> = Box<dyn Fn(&Sources, &Arguments) -> Result<(), String> + 'a>;

pub struct StructuredOutput<'a> {
    pub tool: ToolSpec,
    /// Follows the reason when an answer is refused.
    advice: String,
    accept: Accept<'a>,
    max_attempts: Option<usize>,
    attempts: Cell<usize>,
}

impl<'a> StructuredOutput<'a> {
    /// What `read` accepts is put in `answer`.
    pub fn new<T>(
        tool: ToolSpec,
        advice: String,
        answer: &'a RefCell<Option<T>>,
        read: impl Fn(&Sources, &Arguments) -> Result<T, String> + 'a,
    ) -> Self {
        let accept = move |sources: &Sources, arguments: &Arguments| {
            answer.replace(Some(read(sources, arguments)?));
            Ok(())
        };
        Self { tool, advice, accept: Box::new(accept), max_attempts: None, attempts: Cell::new(0) }
    }

    pub fn at_most(self, attempts: usize) -> Self {
        Self { max_attempts: Some(attempts), ..self }
    }

    /// Returns what to tell the model if the answer is refused. `given` is an error if there were no usable arguments.
    pub fn check(&self, run: &mut Run, given: Result<&Arguments, &str>) -> Result<Option<String>, Stop> {
        let arguments = given.map(|arguments| model_json::unpacked(arguments, &self.tool.parameters));
        let checked = arguments
            .map_err(str::to_string)
            .and_then(|arguments| (self.accept)(&run.state.sources, &arguments));
        let Err(why) = checked else { return Ok(None) };

        let attempts = self.attempts.get() + 1;
        self.attempts.set(attempts);
        debug!(tool = self.tool.name, attempts, "refused an answer");
        run.state.refusals.push(format!("{}: {why}", self.tool.name));
        if self.max_attempts.is_none_or(|max| attempts < max) {
            return Ok(Some(format!("Refused: {why}. {}", self.advice)));
        }
        let error =
            Error::new(format!("the model's answer was refused {attempts} times, the last because {why}"));
        Err(Stop::new(Cause::AnswerRefused, error.fix("Use a stronger model.")))
    }
}
