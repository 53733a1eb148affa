//! The requests, and the tools by which an agent makes them.

use serde_json::{Map, Value, json};

use super::handoffs::{self, Handoff};
use super::questions::{self, Ask, Which};
use super::quota::Via;
use super::refusal::{Fault, Refusal, malformed};
use super::reports::{self, Report};
use crate::agent;
use crate::mcp::ToolSpec;
use crate::sys::secret::Redactor;
use crate::sys::{Error, Result};
use crate::workspace::Workspace;

#[derive(Debug, Clone)]
pub enum Request {
    Ask(Ask),
    /// Without marking the answer as collected.
    Look(Which),
    Collect(Which),
    Report(Report),
    Handoff(Handoff),
}

/// A reply, and whether something new was made for it.
pub type Reply = Result<(Value, bool), Refusal>;

impl Request {
    /// The request with no known secret in any of its texts, since a model may have written them.
    fn redacted(mut self, redactor: &Redactor) -> Self {
        let texts: Vec<&mut String> = match &mut self {
            Self::Ask(Ask { question, options, key }) => {
                options.iter_mut().chain(key).chain([question]).collect()
            }
            Self::Look(Which { key, .. }) | Self::Collect(Which { key, .. }) => key.iter_mut().collect(),
            Self::Report(Report { title, body, under, commands }) => {
                commands.iter_mut().chain(under).chain([title, body]).collect()
            }
            Self::Handoff(Handoff { topic, text }) => topic.iter_mut().chain(text).collect(),
        };
        texts.into_iter().for_each(|text| *text = redactor.clean(text));
        self
    }

    pub fn perform(self, workspace: &Workspace, via: Via) -> Reply {
        match self.redacted(&agent::known_secrets(&workspace.config)) {
            Self::Ask(ask) => questions::ask(workspace, ask, via).map(|(view, is_new)| (json!(view), is_new)),
            Self::Look(which) => Ok((json!(questions::look(workspace, &which)?), false)),
            Self::Collect(which) => Ok((json!(questions::collect(workspace, &which)?), false)),
            Self::Report(report) => Ok((json!({"path": reports::file(workspace, &report, via)?}), true)),
            Self::Handoff(handoff) => Ok((handoffs::exchange(workspace, &handoff, via)?, false)),
        }
    }

    /// From a call of one of [`tools`].
    pub fn of_call(tool: &str, arguments: &Map<String, Value>) -> Result<Self, Refusal> {
        let arguments = Value::Object(arguments.clone());
        match tool {
            "ask" => parse(arguments).map(Self::Ask),
            "collect" => parse(arguments).map(Self::Collect),
            "report" => parse(arguments).map(Self::Report),
            "handoff" => parse(arguments).map(Self::Handoff),
            _ => Err(Refusal(
                Fault::Missing,
                Error::new("there is no such tool").fix("Use ask, collect, report or handoff."),
            )),
        }
    }
}

pub fn parse<T: serde::de::DeserializeOwned>(value: Value) -> Result<T, Refusal> {
    // serde would take a list for a struct's members in their order.
    let object =
        Some(value).filter(Value::is_object).ok_or_else(|| malformed("the request is not a JSON object"))?;
    serde_json::from_value(object)
        .map_err(|cause| malformed(&crate::sys::text::clip(&cause.to_string(), 200)))
}

pub fn report_tool() -> ToolSpec {
    let members = json!({
        "title": {"type": "string"},
        "body": ToolSpec::string("Markdown"),
        "under": ToolSpec::string("the name of the project or area that it belongs to"),
        "commands": ToolSpec::strings("shell commands for the owner to run, each complete by itself"),
    });
    ToolSpec::new(
        "report",
        "File a report for the owner to read, or commands for them to run.",
        members,
        &["title"],
    )
}

/// As an outside agent is offered them.
pub fn tools() -> Vec<ToolSpec> {
    let key =
        ToolSpec::string("your own name for this one question, to collect it by from any later session");
    let mut tools = vec![
        ToolSpec::new(
            "ask",
            "Ask the owner a question, which they answer on a phone, perhaps days later. It returns at once: go on with other work, and collect later.",
            json!({"question": ToolSpec::string("it must make sense with no other context"), "options": ToolSpec::strings("short answers to choose from"), "key": key}),
            &["question"],
        ),
        ToolSpec::new(
            "collect",
            "Get the answer to a question, by its id or its key. The status is pending until there is one. Do not poll.",
            json!({"id": {"type": "string"}, "key": {"type": "string"}}),
            &[],
        ),
        report_tool(),
        ToolSpec::new(
            "handoff",
            "With text, leave a note for the next session: what is in flight, what to pick up, what not to touch. Without, read the last one.",
            json!({"topic": ToolSpec::string("such as the repository's name"), "text": {"type": "string"}}),
            &[],
        ),
    ];
    tools.iter_mut().for_each(|tool| tool.parameters["additionalProperties"] = json!(false));
    tools
}
