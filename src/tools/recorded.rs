//! Tools that answer from a run's log, for a replay. They read, fetch, run and write nothing.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use super::grants::Grants;
use super::tool::{Tool, ToolContext, ToolOutput};
use crate::agent::model_json;
use crate::mcp::{Arguments, ToolSpec};

const NOT_RECORDED: &str = "this is a replay, and that call has no recorded result";

#[derive(Default)]
pub struct Recording {
    /// The tools that had to be set up, such as those of MCP servers.
    pub specs: Vec<ToolSpec>,
    pub calls: RefCell<Vec<RecordedCall>>,
    /// The model has made a call that is not among them.
    pub has_gap: Cell<bool>,
}

pub struct RecordedCall {
    pub tool: String,
    pub arguments: Arguments,
    pub result: Result<String, String>,
}

pub(super) struct RecordedTool {
    pub spec: ToolSpec,
    pub recording: Rc<Recording>,
}

impl Tool for RecordedTool {
    fn spec(&self, _: &Grants) -> ToolSpec {
        self.spec.clone()
    }

    /// A call that was made several times gets its results in order, and then the last again.
    fn call(&self, _: &mut ToolContext, arguments: &Arguments, _: Duration) -> Result<ToolOutput, String> {
        let mut calls = self.recording.calls.borrow_mut();
        let is_same = |call: &RecordedCall| {
            call.tool == self.spec.name
                && model_json::unpacked(&call.arguments, &self.spec.parameters) == *arguments
        };
        let places: Vec<_> = (0..calls.len()).filter(|place| is_same(&calls[*place])).collect();
        let result = match places[..] {
            [] => {
                self.recording.has_gap.set(true);
                Err(NOT_RECORDED.to_string())
            }
            [only] => calls[only].result.clone(),
            [first, ..] => calls.remove(first).result,
        };
        result.map(|text| ToolOutput { text, ..ToolOutput::default() })
    }

    /// The log has each result as it was cut.
    fn pages_itself(&self) -> bool {
        true
    }
}
