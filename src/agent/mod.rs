//! One task to one reply: laps, retries and compaction, over any provider.
//! Knows nothing of files, grants or cards; a [`Toolbox`] stands for all of them.

mod claude_code;
mod compaction;
mod conversation;
pub mod discover;
mod failure;
mod laps;
mod model;
mod provider;
mod schema_calls;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use conversation::Conversation;
pub use laps::Agent;
pub use model::{Model, Thinking};

pub use crate::mcp::{ToolResult, ToolSpec};
use crate::sys::Error;
use crate::sys::status::Status;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Call {
    pub name: String,
    pub arguments: Map<String, Value>,
    /// Why the call must not run: its arguments were cut off or were not JSON.
    #[serde(skip)]
    pub defect: Option<&'static str>,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Usage {
    /// Cached tokens included.
    pub input: u64,
    pub output: u64,
    pub cached: u64,
    /// In dollars, where the price is known.
    pub cost: Option<f64>,
}

impl Usage {
    pub fn tokens(&self) -> u64 {
        self.input.saturating_add(self.output)
    }

    pub fn add(&mut self, more: &Self) {
        self.input = self.input.saturating_add(more.input);
        self.output = self.output.saturating_add(more.output);
        self.cached = self.cached.saturating_add(more.cached);
        self.cost = more.cost.map(|cost| cost + self.cost.unwrap_or(0.0)).or(self.cost);
    }
}

/// Why work ended before it was finished.
#[derive(Debug, Clone)]
pub struct Stop {
    pub status: Status,
    /// The same for every run that ends this way, however the details differ.
    pub cause: String,
    pub error: Box<Error>,
}

impl Stop {
    pub fn new(status: Status, cause: impl Into<String>, error: Error) -> Self {
        Self { status, cause: cause.into(), error: Box::new(error) }
    }

    pub fn failed(cause: impl Into<String>, error: Error) -> Self {
        Self::new(Status::Failed, cause, error)
    }

    pub fn blocked(error: Error) -> Self {
        Self::new(
            Status::Blocked,
            format!("{} {:?} {}", Status::Blocked.name(), error.file, error.message),
            error,
        )
    }

    /// No connection could be made, as when the network is down.
    pub fn is_unreachable(&self) -> bool {
        self.cause.starts_with(&format!("{:?}", failure::Kind::Unreachable))
    }

    pub fn skipped(reason: impl Into<String>) -> Self {
        Self::new(Status::Skipped, "skipped", Error::new(reason))
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::failed(error.message.clone(), error)
    }
}

pub enum Event<'a> {
    Asking {
        model: &'a str,
    },
    /// A piece of the reply, as it streams in.
    Text(&'a str),
    Calling(&'a Call),
    Called(&'a Call, &'a ToolResult),
    /// Something that the receipt should mention: a retry, a fallback, a compaction.
    Note(&'a str),
}

/// Everything outside the conversation. Limits, pauses and repeats are enforced here.
pub trait Toolbox {
    fn specs(&self) -> Vec<ToolSpec>;

    /// Called before each request to a model. Gives the time that is left.
    fn before_request(&mut self) -> Result<Duration, Stop>;

    /// Called after each request that a model answered.
    fn spent(&mut self, model: &str, usage: &Usage) -> Result<(), Stop>;

    fn call(&mut self, call: &Call) -> Result<ToolResult, Stop>;

    fn event(&mut self, event: Event);
}

/// A rough count, for text whose tokens no provider has counted yet.
fn estimate_tokens(bytes: usize) -> u64 {
    bytes.div_ceil(4) as u64
}
