//! The Model Context Protocol, client and server, behind blocking calls. Knows nothing of what any tool does.

mod client;
mod server;

pub use client::Client;
pub use server::{BRIDGE_COMMAND, Handler, Incoming, Server, Web, bridge};

#[derive(Debug, Clone)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// A JSON Schema for an object.
    pub parameters: serde_json::Value,
}

impl ToolSpec {
    pub fn new(name: &str, description: &str, properties: serde_json::Value, required: &[&str]) -> Self {
        let parameters =
            serde_json::json!({"type": "object", "properties": properties, "required": required});
        Self { name: name.to_string(), description: description.to_string(), parameters }
    }
}

/// What the model is told of a call. An error is a result like any other.
pub type ToolResult = Result<String, String>;
