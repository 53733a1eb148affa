//! The owner's scripts: gate, job, verify and action. They are trusted and not sandboxed, but get
//! a clean environment, and a model's text only as data on their input.

use jiff::Timestamp;
use serde_json::json;

use super::resume::Phase;
use super::{Input, Run, backoff, receipt, state};
use crate::agent::Stop;
use crate::loops::alert;
use crate::loops::builtins::{self, Gating};
use crate::loops::define::keys::{FOR_RUN, Key};
use crate::sys::process::{self, Finished};
use crate::sys::status::Status;
use crate::sys::{Context, Error, clock};
use crate::tools::{Origin, Reach};
use crate::vault::{Untrusted, inert};

pub(super) const RESULT_FILE: &str = "01-result.md";

impl Run<'_> {
    /// Runs the script that `key` names, to its end or the run's timeout.
    fn script(&mut self, key: Key, script: &str, input: String) -> Result<Finished, Stop> {
        self.step(key.name());
        let (vault, mut command) = (&self.workspace.vault, process::shell(script));
        let since = self.since().map(clock::utc).unwrap_or_default();
        let parameters = self.prompt.values.parameters.iter().map(|(name, value)| {
            (
                format!(
                    "LOOPVAULT_PARAM_{}",
                    name.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_")
                ),
                value,
            )
        });
        process::clean_environment(&mut command, &self.ready.secrets);
        command
            .current_dir(vault.locate(&self.subject.folder))
            .env("LOOPVAULT_VAULT", vault.root())
            .env("LOOPVAULT_SINCE", since)
            .envs(parameters);
        let done = process::run(command, input.into_bytes(), self.time_left()?)
            .about(&self.subject.folder, &format!("start `{}`", key.name()))?;
        let clean = |text: &str| self.ready.redactor.clean(text);
        Ok(Finished { stdout: clean(&done.stdout), stderr: clean(&done.stderr), ..done })
    }

    fn script_failed(&self, key: Key, done: &Finished) -> Stop {
        if let Some(stopped) = self.time_left().err().filter(|stop| stop.status == Status::Interrupted) {
            return stopped;
        }
        let fix = if done.status.is_none() {
            "Raise `timeout`, or make the script quicker."
        } else {
            "Try the script in the loop's folder."
        };
        let error = Error::new(format!("`{}` {}", key.name(), done.complaint())).fix(fix);
        Stop::failed(format!("{} {:?}", key.name(), done.code()), self.subject.blame(key, error))
    }

    pub fn gate_scope(&self) -> String {
        format!("gate/{}/{}", self.subject.name, self.prompt.name)
    }

    pub fn gate(&mut self) -> Result<(), Stop> {
        self.read_gate()?;
        if self.subject.values().text(Key::Gate).is_none() || !self.gathered.input.text.trim().is_empty() {
            return Ok(());
        }
        Err(self.nothing_to_do("the gate found nothing to do"))
    }

    /// A skip, by a loop that is known to be well.
    pub fn nothing_to_do(&self, why: &str) -> Stop {
        let (workspace, subject) = (self.workspace, self.subject);
        let noted = || {
            alert::all_clear(workspace, &subject.name).and(backoff::note(
                workspace,
                subject,
                &self.prompt.name,
                Status::Ok,
            ))
        };
        if self.is_dry() { Ok(()) } else { noted() }.map_or_else(Stop::from, |()| Stop::skipped(why))
    }

    /// When this prompt note's last good run began.
    fn since(&self) -> Option<Timestamp> {
        self.last_good(&self.prompt.name)
    }

    fn last_good(&self, prompt: &str) -> Option<Timestamp> {
        let known = self.workspace.journal.last_good(&self.subject.name, prompt).ok().flatten();
        known.or_else(|| receipt::last_good(&self.workspace.vault, self.subject, prompt))
    }

    /// When the last good run of any of the loop's prompt notes began.
    pub fn last_good_of_any(&self) -> Option<Timestamp> {
        self.subject.prompts().filter_map(|prompt| self.last_good(&prompt.name)).max()
    }

    /// Makes what the gate prints, if there is one, the run's input.
    pub fn read_gate(&mut self) -> Result<(), Stop> {
        let Some(script) = self.subject.values().text(Key::Gate) else { return Ok(()) };
        let input = match builtins::find(self.workspace.builtins.gates, script)? {
            Some((builtin, argument)) => {
                self.step(Key::Gate.name());
                let since = self.since();
                let (scope, reach) = (
                    self.gate_scope(),
                    Reach::new(
                        &self.workspace.vault,
                        &self.workspace.config,
                        &self.subject.folder,
                        &self.subject.grants(FOR_RUN),
                    )
                    .map_err(Stop::blocked)?,
                );
                (builtin.run)(&Gating {
                    workspace: self.workspace,
                    argument,
                    scope: &scope,
                    reach: &reach,
                    since,
                    room: self.ready.room().unwrap_or(usize::MAX),
                })?
            }
            None => self.gate_script(script)?,
        };
        let clean = |text: &str| self.ready.redactor.clean(text);
        self.gathered.remarks.extend(input.remarks);
        for (origin, text) in input.sources {
            self.gathered.sources.observed(origin, &clean(&text));
        }
        self.gathered.input = Input { text: clean(&input.text), marks: input.marks, ..Input::default() };
        Ok(())
    }

    fn gate_script(&mut self, script: &str) -> Result<Input, Stop> {
        let done = self.script(Key::Gate, script, String::new())?;
        // `grep` says "nothing" with 1. A script that crashed says 1 too, but not in silence.
        let is_silent = done.stdout.trim().is_empty() && done.stderr.trim().is_empty();
        match done.code() {
            _ if done.cut => Err(self
                .subject
                .blame(
                    Key::Gate,
                    Error::new("the gate printed more than 1 MB").fix("Have it print less at a time."),
                )
                .into()),
            Some(0) => Ok(Input {
                sources: vec![(Origin::Other("the gate's output".into()), done.stdout.clone())],
                text: done.stdout,
                ..Input::default()
            }),
            Some(1) if is_silent => Ok(Input::default()),
            _ => Err(self.script_failed(Key::Gate, &done)),
        }
    }

    pub(super) fn job_script(&mut self, script: &str) -> Result<(), Stop> {
        if self.is_dry() {
            self.gathered.remarks.push("A dry run does not run `script`.".into());
            return Ok(());
        }
        self.reach(Phase::InScript)?;
        self.working_script(Key::Script, script, self.gathered.input.text.clone())?;
        Ok(self.reach(Phase::Worked)?)
    }

    /// Runs a script whose output is the run's result, and gives that output.
    pub(super) fn working_script(&mut self, key: Key, script: &str, input: String) -> Result<String, Stop> {
        let done = self.script(key, script, input)?;
        self.keep_output(&done);
        if done.code() == Some(0) { Ok(done.stdout) } else { Err(self.script_failed(key, &done)) }
    }

    pub(super) fn keep_output(&mut self, done: &Finished) {
        self.gathered.remarks.extend(done.cut.then(|| "The output was cut at 1 MB.".to_string()));
        if !done.stdout.trim().is_empty() {
            // The work is done, and stays done even if its output cannot be kept.
            let written = self.write_file(
                RESULT_FILE,
                Untrusted::new(&done.stdout),
                inert::fence(done.stdout.trim_end()),
            );
            self.gathered.remarks.extend(written.err().map(|error| error.to_string()));
        }
    }

    pub(super) fn verify(&mut self) -> Result<(), Stop> {
        let Some(script) = self.subject.values().text(Key::Verify) else { return Ok(()) };
        if self.is_dry() {
            self.gathered.remarks.push("A dry run does not run `verify`.".into());
            return Ok(());
        }
        let id = self.open_folder()?;
        let result = self.gathered.files.last().map_or("", |(_, text)| text.raw());
        let input = json!({"run": id, "folder": state::folder(self.subject, &id), "result": result, "proposals": self.gathered.proposals});
        let done = self.script(Key::Verify, script, format!("{input}\n"))?;
        if done.code() == Some(0) { Ok(()) } else { Err(self.script_failed(Key::Verify, &done)) }
    }
}
