//! A connection to one MCP server, over its standard streams or HTTP. Every wait has a timeout.

use std::process::{Command, Stdio};
use std::time::Duration;

use rmcp::model::{CallToolRequestParams, ContentBlock};
use rmcp::service::{ClientInitializeError, RunningService, ServiceError};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{RoleClient, ServiceExt};
use serde_json::{Map, Value};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::runtime::Runtime;

use super::schema;
use super::types::{Content, Image, ToolResult, ToolSpec};
use crate::sys::config::McpServer;
use crate::sys::process::{self, Running};
use crate::sys::secret::Secret;
use crate::sys::{Error, Result, clock, deadline, env, http, interrupt};

pub struct Client {
    pub tools: Vec<ToolSpec>,
    service: RunningService<RoleClient, ()>,
    timeout: Duration,
    _process: Option<Running>,
    runtime: Runtime,
}

impl Client {
    /// A server that is a program gets a clean environment with `secrets`; one at an address gets `token`.
    pub fn connect(server: &McpServer, secrets: &[(String, Secret)], token: Option<&Secret>) -> Result<Self> {
        let runtime = http::runtime()?;
        let timeout = server.timeout();
        let to_start = deadline::within(timeout);
        let mut process = None;
        let connecting = async {
            let service = match (server.command.split_first(), &server.url) {
                (Some((program, arguments)), None) => {
                    let mut command = Command::new(env::expand(program));
                    process::clean_environment(command.args(arguments).stdout(Stdio::piped()), secrets);
                    let child = &mut process
                        .insert(
                            Running::start(command)
                                .map_err(|cause| format!("cannot start {program}: {cause}"))?,
                        )
                        .child;
                    let pipes = child
                        .stdout
                        .take()
                        .and_then(|pipe| ChildStdout::from_std(pipe).ok())
                        .zip(child.stdin.take().and_then(|pipe| ChildStdin::from_std(pipe).ok()));
                    ().serve(pipes.ok_or("it has no pipes")?).await
                }
                (None, Some(address)) => {
                    let url = address.parse().map_err(|_| "its url is not an address")?;
                    let mut settings = StreamableHttpClientTransportConfig::with_uri(address.as_str());
                    settings.auth_header = token.map(|token| token.expose().to_string());
                    ().serve(StreamableHttpClientTransport::with_client(
                        http::client(&url).map_err(|error| error.message)?,
                        settings,
                    ))
                    .await
                }
                _ => return Err("it needs either `command` or `url`".to_string()),
            };
            let service = service.map_err(|cause| not_started(&cause))?;
            let tools = service.list_all_tools().await.map_err(|cause| not_answered(&cause))?;
            Ok((service, tools))
        };
        let connected = runtime
            .block_on(interrupt::within(to_start, connecting))
            .unwrap_or_else(|| Err(silent(to_start)));
        let (service, tools) = connected.map_err(|why| {
            Error::new(
                process
                    .take()
                    .and_then(Running::last_words)
                    .map_or(why.clone(), |said| format!("{why}; it said: {said}")),
            )
        })?;
        let tools = tools.into_iter().map(|tool| ToolSpec {
            name: tool.name.to_string(),
            description: tool.description.unwrap_or_default().to_string(),
            parameters: schema::normalise(&tool.input_schema),
        });
        Ok(Self { tools: tools.collect(), service, timeout, _process: process, runtime })
    }

    pub fn call(&self, name: &str, arguments: Map<String, Value>, time_left: Duration) -> ToolResult {
        let timeout = self.timeout.min(time_left);
        let request = CallToolRequestParams::new(name.to_string()).with_arguments(arguments);
        let result = self.runtime.block_on(interrupt::within(timeout, self.service.call_tool(request)));
        let result = result.ok_or_else(|| silent(timeout))?.map_err(|cause| not_answered(&cause))?;

        let mut content = read_blocks(&result.content)?;
        // A server should repeat it as text, and then once is enough.
        let is_repeated = |structured: &Value| {
            let mut texts = result.content.iter().filter_map(|block| block.as_text());
            texts
                .any(|block| serde_json::from_str::<Value>(&block.text).is_ok_and(|json| json == *structured))
        };
        if let Some(structured) = result.structured_content.as_ref().filter(|it| !is_repeated(it)) {
            content.text = format!("{}\n{structured}", content.text).trim_start().to_string();
        }
        if result.is_error == Some(true) { Err(content.without_images()) } else { Ok(content) }
    }
}

/// Keeps the text, and the first few images that a model could be shown.
fn read_blocks(blocks: &[ContentBlock]) -> ToolResult {
    const MAX_IMAGES: usize = 4;

    let mut lines = vec![];
    let mut images = vec![];
    for block in blocks {
        let block = serde_json::to_value(block).map_err(|cause| cause.to_string())?;
        let text =
            [&block["text"], &block["resource"]["text"], &block["uri"]].into_iter().find_map(Value::as_str);
        let data = block["mimeType"].as_str().zip(block["data"].as_str());
        match (text, data.and_then(|(media_type, base64)| Image::new(media_type, base64))) {
            (Some(text), _) => lines.push(text.to_string()),
            (None, Some(image)) if images.len() < MAX_IMAGES => images.push(image),
            (None, _) => lines.push(format!("({} left out)", block["type"].as_str().unwrap_or("content"))),
        }
    }
    Ok(Content { text: lines.join("\n"), images })
}

const NEEDS_SIGN_IN: &str = "it wants a sign-in, and loopvault does no OAuth. Give it a `token` that it accepts, or reach it \
    through a `command` that signs in, such as mcp-remote";

/// The library's own words for a transport's error are mostly the names of its types.
fn not_started(cause: &ClientInitializeError) -> String {
    match cause {
        _ if cause.auth_challenge().is_some() => NEEDS_SIGN_IN.to_string(),
        ClientInitializeError::LegacyFallbackFailed { fallback, .. } => not_started(fallback),
        ClientInitializeError::TransportError { error, .. } => http::explain(error.error.as_ref()),
        _ => cause.to_string(),
    }
}

fn not_answered(cause: &ServiceError) -> String {
    match cause {
        _ if cause.auth_challenge().is_some() => NEEDS_SIGN_IN.to_string(),
        ServiceError::TransportSend(error) => http::explain(error.error.as_ref()),
        _ => cause.to_string(),
    }
}

fn silent(timeout: Duration) -> String {
    format!("the server did not answer within {}", clock::show_duration(timeout))
}
