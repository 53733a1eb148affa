//! A run's steps in a line each, from its log: what it read, fetched, searched and ran.

use super::log::{LogEntry, LogEvent};
use crate::agent::Call;
use crate::sys::text;

const WORDS_LIMIT: usize = 160;

#[derive(Debug, PartialEq)]
pub struct Step {
    /// The stage that it began, if it is the first step in one.
    pub stage: Option<String>,
    /// Such as `read Notes/a.md`.
    pub what: String,
    pub end: StepEnd,
}

#[derive(Debug, PartialEq)]
pub enum StepEnd {
    Ok,
    Failed,
    /// The process died before the step ended.
    Unknown,
}

pub fn from_log(entries: &[LogEntry]) -> Vec<Step> {
    let short = |words: &str| text::clip(&text::one_line(words), WORDS_LIMIT);
    let mut steps: Vec<Step> = vec![];
    let mut stage = None;
    let mut last_stage = None;
    for entry in entries {
        let what = match &entry.event {
            // 0.1.0 did not redact the arguments that it logged.
            LogEvent::Call { tool, .. } if entry.at.is_none() => tool.clone(),
            LogEvent::Call { tool, arguments } => {
                Call { name: tool.clone(), arguments: arguments.clone(), defect: None }.summary()
            }
            LogEvent::Script { key, command } => format!("{key}: {command}"),
            LogEvent::Stage { name } => {
                // Each item's turn begins the same stage again.
                stage = Some(name.clone()).filter(|name| last_stage.as_ref() != Some(name));
                continue;
            }
            LogEvent::Result { is_error, .. } => {
                if let Some(step) = steps.last_mut() {
                    step.end = if *is_error { StepEnd::Failed } else { StepEnd::Ok };
                }
                continue;
            }
            _ => continue,
        };
        last_stage = stage.clone().or(last_stage);
        steps.push(Step { stage: stage.take(), what: short(&what), end: StepEnd::Unknown });
    }
    steps
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_call_is_a_step_that_ends_as_its_result_did() {
        let call = |tool: &str, arguments| LogEvent::Call {
            tool: tool.into(),
            arguments: serde_json::from_str(arguments).unwrap(),
        };
        let events = [
            LogEvent::Stage { name: "find".into() },
            call("read", r#"{"offset": 2, "path": "a.md"}"#),
            LogEvent::result(&Err("it is not there".into()), None),
            LogEvent::Script { key: "verify".into(), command: "true".into() },
            LogEvent::result(&Ok(String::new().into()), None),
            call("exec", r#"{"workdir": "x", "command": "sleep 9"}"#),
        ];
        assert_eq!(
            from_log(&events.map(|event| LogEntry { at: Some(jiff::Timestamp::UNIX_EPOCH), event })),
            [
                Step { stage: Some("find".into()), what: "read a.md".into(), end: StepEnd::Failed },
                Step { stage: None, what: "verify: true".into(), end: StepEnd::Ok },
                Step { stage: None, what: "exec sleep 9".into(), end: StepEnd::Unknown },
            ]
        );
    }

    #[test]
    fn a_call_that_was_logged_unredacted_shows_only_its_tool() {
        let arguments = serde_json::from_str(r#"{"query": "a-secret"}"#).unwrap();
        let event = LogEvent::Call { tool: "search_notes".into(), arguments };
        assert_eq!(from_log(&[LogEntry { at: None, event }])[0].what, "search_notes");
    }
}
