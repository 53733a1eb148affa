//! The Model Context Protocol, client and server, behind blocking calls. Knows nothing of what any tool does.

mod client;
mod schema;
mod server;
mod types;

pub use client::Client;
pub use server::{BRIDGE_COMMAND, Handler, Incoming, Server, Web, bridge};
pub use types::{Arguments, Content, Image, ToolResult, ToolSpec};
