//! The Claude Code back end: the owner's own CLI with its tools off, reaching only this run's
//! toolbox, over MCP. It drives the laps, and the toolbox still enforces every limit.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use serde_json::{Value, json};

use super::conversation::{Conversation, Lap, Reply};
use super::failure::{Failure, Kind};
use super::{Call, Event, Model, Stop, Thinking, Toolbox, Usage};
use crate::mcp::{self, Incoming, Server};
use crate::sys::process::{self, Running};
use crate::sys::{Context, Result, interrupt};

pub(super) const PROGRAM: &str = "claude";
const SERVER: &str = "loopvault";

/// Turned off, since each would put something in the prompt that no grant covers: `@path` in a
/// note would read that file.
const SWITCHES: [&str; 5] =
    ["ATTACHMENTS", "FILE_MENTIONS", "CLAUDE_MDS", "AUTO_MEMORY", "NONESSENTIAL_TRAFFIC"];

/// How long a call waits for the rest of the reply that made it.
const OVERTAKING: Duration = Duration::from_secs(2);

enum Heard {
    Line(Value),
    Call(Incoming),
    End,
}

pub(super) fn is_signed_in() -> bool {
    let mut command = Command::new(PROGRAM);
    command.args(["auth", "status"]).env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
    process::run(command, vec![], Duration::from_secs(15)).is_ok_and(|done| done.code() == Some(0))
}

/// Works to the final reply. Each call is added to `conversation`, so a fallback repeats none.
pub(super) fn run(
    model: &Model,
    thinking: Option<Thinking>,
    system: &str,
    conversation: &mut Conversation,
    toolbox: &mut dyn Toolbox,
) -> Result<Result<Reply, Failure>, Stop> {
    let mut left = toolbox.before_request()?;
    let (sender, heard) = mpsc::channel();
    let calls = sender.clone();
    let server = Server::start(&toolbox.specs(), move |call| drop(calls.send(Heard::Call(call))))?;
    let mut process =
        Running::start(command(model, thinking, system, &server, left)?).about(PROGRAM, "start it")?;
    let earlier: Vec<_> = conversation.laps.iter().flat_map(Lap::pieces).collect();
    let prompt = if earlier.is_empty() {
        conversation.opening()
    } else {
        format!("{}\n\n# Since then\n{}", conversation.opening(), earlier.join("\n\n"))
    };
    let (stdin, stdout) = (process.child.stdin.take(), process.child.stdout.take());
    std::thread::spawn(move || stdin.map(|mut stdin| stdin.write_all(prompt.as_bytes())));
    std::thread::spawn(move || {
        let lines =
            stdout.into_iter().flat_map(|stdout| BufReader::new(stdout).lines().map_while(|line| line.ok()));
        lines
            .filter_map(|line| serde_json::from_str(&line).ok())
            .map(Heard::Line)
            .chain([Heard::End])
            .try_for_each(|line| sender.send(line).ok())
    });
    toolbox.event(Event::Asking { model: &model.name });
    let (mut meter, mut waiting) = (Meter { model, open: None, announced: 0 }, VecDeque::new());
    loop {
        let heard = interrupt::receive(&heard, if waiting.is_empty() { left } else { left.min(OVERTAKING) });
        let is_quiet = heard.is_none();
        match heard {
            Some(Heard::Call(incoming)) => waiting.push_back(incoming),
            Some(Heard::Line(line)) if line["type"] == "result" => {
                return meter.close(toolbox).map(|()| ending(&line));
            }
            Some(Heard::Line(line)) => meter.read(&line, toolbox)?,
            Some(Heard::End) => {
                return Ok(Err(Failure::new(
                    Kind::Refused,
                    format!("the CLI ended with no result: {}", process.last_words().unwrap_or_default()),
                )));
            }
            None if waiting.is_empty() => left = toolbox.before_request()?,
            None => {}
        }
        // A call comes by another road than the reply that made it, and waits until that is counted.
        while let Some(incoming) =
            waiting.pop_front_if(|_| is_quiet || (meter.open.is_none() && meter.announced > 0))
        {
            meter.announced = meter.announced.saturating_sub(1);
            let call =
                Call { name: incoming.name.clone(), arguments: incoming.arguments.clone(), defect: None };
            let result = toolbox.call(&call)?;
            conversation.laps.push(Lap {
                reply: Reply { calls: vec![call], ..Reply::default() },
                results: vec![result.clone()],
                then: String::new(),
            });
            // The next request cannot be made without this result, so this is the place to stop it.
            left = toolbox.before_request()?;
            incoming.answer(result);
        }
    }
}

fn command(
    model: &Model,
    thinking: Option<Thinking>,
    system: &str,
    server: &Server,
    left: Duration,
) -> Result<Command> {
    let (folder, mut command) = (server.folder.path(), Command::new(PROGRAM));
    std::fs::write(folder.join("system"), system).about(folder.display(), "write the prompt")?;
    let bridge = json!({"command": process::own_program()?.to_string_lossy(), "args": [mcp::BRIDGE_COMMAND, server.socket().to_string_lossy()]});
    command.args([
        "-p",
        "--tools",
        "",
        "--strict-mcp-config",
        "--mcp-config",
        &json!({"mcpServers": {SERVER: bridge}}).to_string(),
    ]);
    command.args([
        "--allowedTools",
        &format!("mcp__{SERVER}__*"),
        "--permission-mode",
        "dontAsk",
        "--setting-sources",
        "",
    ]);
    command.args([
        "--no-session-persistence",
        "--disable-slash-commands",
        "--output-format",
        "stream-json",
        "--verbose",
        "--include-partial-messages",
    ]);
    command
        .args(["--system-prompt-file", "system", &format!("--model={}", model.id)])
        .current_dir(folder)
        .stdout(Stdio::piped());
    command.envs(SWITCHES.map(|name| (format!("CLAUDE_CODE_DISABLE_{name}"), "1")));
    command
        .env("ENABLE_TOOL_SEARCH", "false")
        .env("MCP_TOOL_TIMEOUT", left.as_millis().min(i32::MAX as u128).to_string());
    match thinking {
        Some(Thinking::Off) => command.env("CLAUDE_CODE_DISABLE_THINKING", "1"),
        Some(level) => {
            command.args(["--effort", Thinking::NAMES[(level as usize).max(Thinking::Low as usize)]])
        }
        None => &mut command,
    };
    if model.has_own_address {
        command.env("ANTHROPIC_BASE_URL", model.url.as_str().trim_end_matches('/'));
    }
    command.envs(model.key.iter().map(|key| ("ANTHROPIC_API_KEY", key.expose())));
    Ok(command)
}

/// `subtype` says "success" even for a refused request, so only `is_error` is read.
fn ending(result: &Value) -> Result<Reply, Failure> {
    let text = result["result"].as_str().unwrap_or_default().trim().to_string();
    if result["is_error"] != false {
        let status = result["api_error_status"].as_u64().and_then(|status| status.try_into().ok());
        return Err(Failure {
            status,
            ..Failure::new(Kind::Refused, if text.is_empty() { result["errors"].to_string() } else { text })
        });
    }
    Ok(Reply {
        text,
        cut: (result["stop_reason"] == "max_tokens").then_some("the reply was cut off by the length limit"),
        ..Reply::default()
    })
}

/// Turns the CLI's stream of events into laps and usage for the toolbox.
struct Meter<'a> {
    model: &'a Model,
    /// The usage of a reply that has begun and has not been counted.
    open: Option<Usage>,
    /// Calls in the latest reply that have not come yet.
    announced: usize,
}

impl Meter<'_> {
    fn read(&mut self, line: &Value, toolbox: &mut dyn Toolbox) -> Result<(), Stop> {
        let event = &line["event"];
        match event["type"].as_str() {
            Some("message_start") => {
                self.close(toolbox)?;
                // A call that the CLI refuses itself never comes here, so limits are checked now too.
                toolbox.before_request()?;
                let count = |name: &str| event["message"]["usage"][name].as_u64().unwrap_or(0);
                let cached = count("cache_read_input_tokens");
                let input = count("input_tokens")
                    .saturating_add(count("cache_creation_input_tokens"))
                    .saturating_add(cached);
                (self.open, self.announced) = (Some(Usage { input, cached, ..Usage::default() }), 0);
            }
            Some("content_block_start") if event["content_block"]["type"] == "tool_use" => {
                self.announced += 1
            }
            Some("content_block_delta") => {
                toolbox.event(Event::Text(event["delta"]["text"].as_str().unwrap_or_default()))
            }
            Some("message_delta") => {
                self.open
                    .iter_mut()
                    .for_each(|usage| usage.output = event["usage"]["output_tokens"].as_u64().unwrap_or(0));
                self.close(toolbox)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn close(&mut self, toolbox: &mut dyn Toolbox) -> Result<(), Stop> {
        self.open.take().map_or(Ok(()), |usage| {
            toolbox.spent(&self.model.name, &Usage { cost: self.model.price(&usage), ..usage })
        })
    }
}
