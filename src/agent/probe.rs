//! Proves a model end to end: it must call a tool, and then say what the tool gave it.

use std::time::{Duration, Instant};

use serde_json::json;

use super::conversation::Conversation;
use super::driver::{Agent, Ending};
use super::model::Model;
use super::thinking::Thinking;
use super::toolbox::{AgentEvent, Call, Exchange, Handled, Toolbox, Usage};
use crate::mcp::{ToolResult, ToolSpec};
use crate::sys::secret::Redactor;
use crate::sys::stop::Stop;
use crate::sys::{Error, Result, clock, interrupt, text};

/// What a probe usually costs, with what providers add for tools.
pub const TOKENS: u64 = 800;
const TIMEOUT: Duration = Duration::from_secs(300);
const MAX_REQUESTS: usize = 4;
const TOOL: &str = "get_code";

struct Probe<'a> {
    code: String,
    redactor: &'a Redactor,
    start: Instant,
    requests: usize,
    usage: Usage,
    is_called: bool,
}

/// Returns what it cost, and why the model failed if it did.
pub fn run(model: &Model, thinking: Option<Thinking>, redactor: &Redactor) -> (Usage, Result<()>) {
    let code = fastrand::u32(100_000..1_000_000).to_string();
    let mut probe = Probe {
        code,
        redactor,
        start: Instant::now(),
        requests: 0,
        usage: Usage::default(),
        is_called: false,
    };
    let outcome = probe.converse(model, thinking).map_err(|stop| *stop.redacted(redactor).error);
    (probe.usage, outcome)
}

impl Probe<'_> {
    fn converse(&mut self, model: &Model, thinking: Option<Thinking>) -> Result<(), Stop> {
        let mut conversation =
            Conversation::new(format!("Call {TOOL} once, then reply with the code that it returns."));
        let ending = Agent::new(vec![model.clone()], thinking, TIMEOUT)?.run(
            "This is a test of your tools.",
            &mut conversation,
            self,
        )?;
        let reply = match ending {
            Ending::Reply(reply) if reply.contains(&self.code) => return Ok(()),
            Ending::Reply(reply) => text::clip(&text::one_line(&reply), 120),
            Ending::Answered => String::new(),
        };

        let fault = if self.is_called { "did not use its tool's result" } else { "made no tool call" };
        let fix = "Turn on tool calls in its server, set tool_calls = \"schema\" for it in the config, or choose another model.";
        Err(Error::new(format!("{} {fault}, and replied “{reply}”", model.name)).fix(fix).into())
    }
}

impl Toolbox for Probe<'_> {
    fn specs(&self) -> Vec<ToolSpec> {
        let properties = json!({"name": ToolSpec::string("Any word")});
        vec![ToolSpec::new(TOOL, "Returns a code.", properties, &["name"])]
    }

    fn redactor(&self) -> &Redactor {
        self.redactor
    }

    fn before_request(&mut self) -> Result<Duration, Stop> {
        let left = TIMEOUT.saturating_sub(self.start.elapsed());
        let why = match self.requests {
            MAX_REQUESTS.. => format!("the model went on calling its tool for {MAX_REQUESTS} requests"),
            _ if left.is_zero() => format!("the model took more than {}", clock::show_duration(TIMEOUT)),
            _ if interrupt::is_raised() => "the test was stopped".to_string(),
            _ => return Ok(left),
        };
        Err(Error::new(why).fix("Choose another model.").into())
    }

    fn after_request(&mut self, exchange: &Exchange) -> Result<(), Stop> {
        self.requests += usize::from(exchange.is_used);
        self.usage.add(&exchange.usage);
        Ok(())
    }

    fn call(&mut self, call: &Call) -> Result<Handled, Stop> {
        let is_right = call.name == TOOL && call.defect.is_none();
        self.is_called |= is_right;
        let result =
            if is_right { Ok(format!("The code is {}.", self.code).into()) } else { self.decline(call) };
        Ok(Handled { result, is_final: false })
    }

    fn decline(&mut self, _: &Call) -> ToolResult {
        Err(format!("Call {TOOL}, with its arguments as JSON."))
    }

    fn event(&mut self, _: AgentEvent) {}
}
