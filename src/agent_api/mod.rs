//! What any agent may do in the vault: ask, collect, report and hand off. The command line, HTTP,
//! MCP and a loop's own tools all come here. Nothing here answers a card, runs a loop, reads another
//! note or takes a path.

pub mod handoffs;
pub mod questions;
mod quota;
mod refusal;
pub mod reports;
mod request;

pub use quota::Via;
pub use refusal::{Fault, Refusal, malformed};
pub use request::{Reply, Request, parse, report_tool, tools};
