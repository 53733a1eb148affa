//! What any agent may do in the vault: ask, collect, report and hand off. The command line, HTTP,
//! MCP and a loop's own tools all come here. Nothing here answers a card, runs a loop, reads another
//! note or takes a path.

pub mod handoffs;
pub mod questions;
pub mod reports;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::Workspace;
use crate::agent::ToolSpec;
use crate::sys::Error;
use handoffs::Handoff;
use questions::{Ask, Which};
use reports::Report;

#[derive(Debug, Clone)]
pub enum Request {
    Ask(Ask),
    /// Without marking the answer as collected.
    Look(Which),
    Collect(Which),
    Report(Report),
    Handoff(Handoff),
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Fault {
    /// The request is not of the right form, or is past a limit.
    Malformed,
    /// Its form is right, and it cannot be done as asked.
    Unusable,
    Missing,
    Flood,
    /// The vault cannot be used now.
    Unavailable,
}

#[derive(Debug)]
pub struct Refusal(pub Fault, pub Error);

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self(Fault::Unavailable, error)
    }
}

impl From<Refusal> for Error {
    fn from(Refusal(fault, error): Refusal) -> Self {
        Self { usage: error.usage || matches!(fault, Fault::Malformed | Fault::Unusable), ..error }
    }
}

/// A reply, and whether something new was made for it.
pub type Reply = Result<(Value, bool), Refusal>;

impl Request {
    pub fn perform(self, workspace: &Workspace) -> Reply {
        match self {
            Self::Ask(ask) => {
                questions::ask(workspace, ask).map(|(standing, is_new)| (json!(standing), is_new))
            }
            Self::Look(which) => Ok((json!(questions::look(workspace, &which)?), false)),
            Self::Collect(which) => Ok((json!(questions::collect(workspace, &which)?), false)),
            Self::Report(report) => Ok((json!({"path": reports::file(workspace, &report)?}), true)),
            Self::Handoff(handoff) => Ok((handoffs::exchange(workspace, &handoff)?, false)),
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

pub fn malformed(message: &str) -> Refusal {
    Refusal(Fault::Malformed, Error::new(message))
}

fn unusable(message: &str, fix: &str) -> Refusal {
    Refusal(Fault::Unusable, Error::new(message).fix(fix))
}

/// Refuses text that is empty, or longer than `most` characters.
fn within(what: &str, text: &str, most: usize) -> Result<(), Refusal> {
    match text.chars().count() {
        0 => Err(malformed(&format!("{what} is empty"))),
        length if length > most => Err(malformed(&format!("{what} is longer than {most} characters"))),
        _ => Ok(()),
    }
}

fn described(text: &str) -> Value {
    json!({"type": "string", "description": text})
}

fn list(text: &str) -> Value {
    json!({"type": "array", "items": {"type": "string"}, "description": text})
}

pub fn report_tool() -> ToolSpec {
    let members = json!({
        "title": {"type": "string"},
        "body": described("Markdown"),
        "under": described("the name of the project or area that it belongs to"),
        "commands": list("shell commands for the owner to run, each complete by itself"),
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
    let key = described("your own name for this one question, to collect it by from any later session");
    let mut tools = vec![
        ToolSpec::new(
            "ask",
            "Ask the owner a question, which they answer on a phone, perhaps days later. It returns at once: go on with other work, and collect later.",
            json!({"question": described("it must make sense with no other context"), "options": list("short answers to choose from"), "key": key}),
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
            json!({"topic": described("such as the repository's name"), "text": {"type": "string"}}),
            &[],
        ),
    ];
    tools.iter_mut().for_each(|tool| tool.parameters["additionalProperties"] = json!(false));
    tools
}
