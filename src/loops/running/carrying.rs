//! The ways of carrying out an approved proposal: a script, a command, or an agent.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::Run;
use super::prompt::{self, sections};
use super::scripts::RESULT_FILE;
use super::toolbox::Goal;
use crate::agent::{Stop, ToolSpec};
use crate::loops::define::keys::Key;
use crate::loops::kit::Kit;
use crate::loops::memory::{Event, Proposal, Record};
use crate::sys::status::Status;
use crate::sys::{Error, text};
use crate::tools;

pub(super) const DONE: &str = "done";

pub struct Carried {
    /// Done, failed or unknown.
    pub event: Event,
    /// In a few words.
    pub outcome: Result<String, Stop>,
}

impl From<Result<String, Stop>> for Carried {
    fn from(outcome: Result<String, Stop>) -> Self {
        Self { event: if outcome.is_ok() { Event::Done } else { Event::Failed }, outcome }
    }
}

pub(super) fn done_spec() -> ToolSpec {
    let members = json!({
        "outcome": {"type": "string", "description": "a word or two, such as submitted"},
        "url": {"type": "string", "description": "where the result is, exactly as a tool showed it"},
    });
    ToolSpec::new(
        DONE,
        "Say that the action has been carried out. This ends your work.",
        members,
        &["outcome"],
    )
}

fn last_line(output: &str) -> String {
    output
        .lines()
        .rfind(|line| !line.trim().is_empty())
        .map_or(String::new(), |last| text::clip(last.trim(), 300))
}

impl Run<'_> {
    pub fn carry_out_by_script(&mut self, script: &str, record: &Record) -> Carried {
        self.working_script(Key::ActionScript, script, format!("{}\n", record.data))
            .map(|output| last_line(&output))
            .into()
    }

    pub fn carry_out_command(&mut self, kit: &Kit, proposal: &Proposal) -> Carried {
        let command = proposal.command.as_ref().map_or("", |command| command.raw());
        self.step("command");
        let ran =
            self.time_left().and_then(|left| Ok(kit.tools.shell(command, &kit.tools.reach.scratch, left)?));
        let outcome = ran.and_then(|done| {
            self.keep_output(&done);
            if done.code() == Some(0) {
                Ok(last_line(&done.stdout))
            } else {
                Err(Error::new(format!("the command {}", done.complaint())).into())
            }
        });
        outcome.into()
    }

    pub fn carry_out_by_agent(&mut self, kit: &mut Kit, proposal: &Proposal) -> Carried {
        let identity = format!(
            "You are {}, and carry out one action that your owner has approved. Nobody can answer you.",
            self.subject.name
        );
        let system = sections([
            ("", prompt::opening(&identity, kit)),
            ("# Action", self.subject.contract.action.clone().unwrap_or_default()),
        ]);
        let fields = proposal
            .fields
            .iter()
            .map(|(name, value)| format!("{name}: {}\n", value.as_str().unwrap_or_default()));
        let first = sections([
            (
                "# Approved",
                format!(
                    "{}\n{}\n\n{}",
                    proposal.title.raw(),
                    proposal.summary.raw(),
                    fields.collect::<String>()
                ),
            ),
            ("# The exact text", proposal.action.as_ref().map_or("", |action| action.raw()).to_string()),
            ("# Parameters", prompt::parameters(&proposal.parameters)),
            (
                "# Now",
                "Do exactly this, once, and nothing more. Then call done. If it cannot be done, call fail."
                    .to_string(),
            ),
        ]);
        let stop = match self
            .agent()
            .map_err(Stop::from)
            .and_then(|mut agent| self.converse(&mut agent, kit, Goal::Done, (system, first)))
        {
            Err(stop) if stop.status == Status::Ok => return Ok(stop.error.message).into(),
            Err(stop) => stop,
            Ok(reply) => {
                let (said, markdown) = (text::clip(reply.raw(), 300), reply.document());
                let written = self.write_file(RESULT_FILE, reply, markdown);
                self.gathered.remarks.extend(written.err().map(|error| error.to_string()));
                Error::new(format!("the model ended without calling done, and said: {said}")).into()
            }
        };
        // It is known to have failed only if the model says so, or if no tool ever ran.
        let tallies = [self.gathered.looks, self.gathered.writes];
        let is_known =
            stop.cause == super::toolbox::FAIL || tallies.iter().all(|tally| tally.good + tally.errors == 0);
        Carried { event: if is_known { Event::Failed } else { Event::Unknown }, outcome: Err(stop) }
    }

    /// Gives why the call is refused. One that is accepted ends the work, as a stop with the status `ok`.
    pub(super) fn done(&mut self, arguments: &Map<String, Value>) -> Result<String, Stop> {
        #[derive(Deserialize)]
        struct Done {
            outcome: String,
            #[serde(default)]
            url: String,
        }
        let why = match tools::arguments(arguments) {
            Ok(Done { outcome, .. }) if outcome.trim().is_empty() => "the outcome is empty".to_string(),
            Ok(Done { url, .. })
                if !url.trim().is_empty() && !self.gathered.sources.has_address(url.trim()) =>
            {
                format!(
                    "no tool showed you the address {}; give one that a tool did, or none",
                    text::clip(&url, 200)
                )
            }
            Ok(Done { outcome, url }) => {
                let said =
                    text::one_line(&format!("{} {}", text::clip(&outcome, 200), text::clip(&url, 500)));
                return Err(Stop::new(Status::Ok, DONE, Error::new(said)));
            }
            Err(why) => why,
        };
        self.gathered.refusals.push(format!("{DONE}: {why}"));
        Ok(format!("Refused: {why}. Do not repeat the action itself."))
    }
}
