//! `loopvault show RUN --log`.

use jiff::tz::TimeZone;
use serde_json::json;

use super::output::{self, BAD, FAINT, GOOD, STRONG, WARN};
use super::session::Session;
use crate::agent::Usage;
use crate::records::receipt;
use crate::run::log::{self, LogEntry, LogEvent};
use crate::sys::id::RunId;
use crate::sys::{Error, Result, text};
use crate::workspace::Workspace;

pub fn show(session: &Session, workspace: &Workspace, id: &str) -> Result<()> {
    let given = RunId::parse(id).ok_or_else(|| {
        Error::usage(format!("`{id}` is not a run, and only a run has a log"))
            .fix("Give its id, such as digest/2027-03-01. `loopvault status LOOP` lists them.")
    })?;
    let definition = workspace.find_loop(given.loop_name())?;
    let run = RunId::new(&definition.name, given.folder_name());
    let Some(entries) = log::read(workspace, &run)? else {
        return Err(if workspace.vault.exists(&receipt::path(&definition, &run)) {
            let error = Error::new(format!("this machine has no log of {run}"));
            error
                .fix("A log stays on the machine that made the run: for 30 days, or while a record cites it. The receipt lists its steps.")
        } else {
            Error::new(format!("there is no run `{id}`"))
                .fix(format!("`loopvault status {}` lists them.", definition.name))
        });
    };

    if session.json {
        output::json(&json!({"run": run, "entries": entries}));
    } else {
        print(&entries, &definition.values().zone());
    }
    Ok(())
}

fn print(entries: &[LogEntry], zone: &TimeZone) {
    let mut requests = 0;
    for LogEntry { at, event } in entries {
        let time = at
            .map(|at| at.to_zoned_datetime(zone.clone()).strftime("%H:%M:%S ").to_string())
            .unwrap_or_default();
        let heading = |style, words: &str| {
            output::line(&format!(
                "{}{}",
                output::paint(FAINT, &time),
                output::paint(style, &text::one_line(words))
            ))
        };
        match event {
            LogEvent::Stage { name } => heading(STRONG, &format!("stage {name}")),
            LogEvent::Prompt { system, prompt, tools } => {
                heading(STRONG, "system prompt");
                print_indented(system);
                let offered = if tools.is_empty() {
                    String::new()
                } else {
                    format!(", with the tools {}", tools.join(", "))
                };
                heading(STRONG, &format!("message{offered}"));
                print_indented(prompt);
            }
            LogEvent::Tools { specs } => {
                heading(FAINT, &format!("set up {}", text::count(specs.len(), "tool")))
            }
            LogEvent::Message { text } => {
                heading(STRONG, "message");
                print_indented(text);
            }
            LogEvent::Request { model, usage, millis, text } => {
                requests += 1;
                heading(
                    STRONG,
                    &format!(
                        "request {requests} to {model}: {}, {}",
                        describe_usage(usage),
                        seconds(*millis)
                    ),
                );
                print_indented(text);
            }
            LogEvent::Call { tool, arguments } => {
                heading(STRONG, &format!("call {tool}"));
                for (name, value) in arguments {
                    print_indented(&format!(
                        "{name}: {}",
                        value.as_str().map_or_else(|| value.to_string(), str::to_string)
                    ));
                }
            }
            LogEvent::Script { key, command } => {
                heading(STRONG, &format!("run {key}"));
                print_indented(command);
            }
            LogEvent::Result { text, is_error, millis } => {
                let took = millis.map(|millis| format!(", {}", seconds(millis))).unwrap_or_default();
                let (style, label) = if *is_error { (BAD, "error") } else { (GOOD, "result") };
                heading(style, &format!("{label}{took}"));
                print_indented(text);
            }
            LogEvent::Reply { text } => {
                heading(STRONG, "reply");
                print_indented(text);
            }
            LogEvent::Note { text } => heading(WARN, text),
            LogEvent::End { status, reason } => {
                heading(if status.is_fine() { GOOD } else { BAD }, &format!("ended: {}", status.name()));
                print_indented(reason.as_deref().unwrap_or_default());
            }
        }
    }
}

/// Indented, so that no text from a model or a page can pass for a heading.
fn print_indented(words: &str) {
    output::safe(words).trim_end().lines().for_each(|line| output::line(format!("    {line}").trim_end()));
}

fn describe_usage(usage: &Usage) -> String {
    let cached = if usage.cached > 0 { format!(" ({} cached)", usage.cached) } else { String::new() };
    let cost = usage.cost.map(|cost| format!(", ${cost:.4}")).unwrap_or_default();
    format!("{} tokens in{cached}, {} out{cost}", usage.input, usage.output)
}

fn seconds(millis: u64) -> String {
    format!("{:.2} s", millis as f64 / 1000.0)
}
