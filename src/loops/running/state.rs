//! A run in flight: who it is, what it has seen and spent, and what it will publish.

use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::outbox::Outbox;
use super::resume::Place;
use super::revision::Revision;
use super::sources::Sources;
use super::{Progress, budget};
use crate::agent::{Stop, Usage};
use crate::loops::Workspace;
use crate::loops::define::keys::Key;
use crate::loops::define::{Loop, Prompt, Ready};
use crate::loops::memory::Proposal;
use crate::sys::status::Status;
use crate::sys::{Context, Error, Result, clock, config, interrupt};
use crate::tools::Origin;
use crate::vault::{Change, Untrusted, names};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Purpose {
    Run,
    Revision,
    Action,
    /// One message of a ticket that the owner wrote.
    Ticket,
    /// One turn of a chat. It has no folder and no receipt.
    Chat,
}

impl Purpose {
    /// Whether a kind of run is started by Execute, and so holds the lock of actions and never resumes.
    pub fn acts(kind: &str) -> bool {
        [Self::Action, Self::Ticket].iter().any(|purpose| purpose.name() == kind)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Run => "run",
            Self::Revision => "revision",
            Self::Action => "action",
            Self::Ticket => "ticket",
            Self::Chat => "chat",
        }
    }
}

/// What a gate gives a run.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Input {
    pub text: String,
    /// The parts of it that may be quoted, each with where it came from.
    pub sources: Vec<(Origin, String)>,
    /// The gate's place, saved only if the run ends well.
    pub marks: Vec<Mark>,
    /// For the receipt.
    pub remarks: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Mark {
    pub key: String,
    pub value: String,
    /// The text that this mark says has been dealt with. A run that stopped at `max_cards` may have
    /// had more to say, so it saves only the marks whose text is in or around one of its quotes.
    pub text: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Gathered {
    pub input: Input,
    pub sources: Sources,
    /// Each finished stage's file name and text.
    pub files: Vec<(String, Untrusted)>,
    pub proposals: Vec<Proposal>,
    pub refusals: Vec<String>,
    pub remarks: Vec<String>,
    pub models: Vec<String>,
    pub laps: usize,
    pub usage: Usage,
    /// The files that its tools changed.
    pub changed: Vec<String>,
    /// Calls that look at the world, and calls that change files.
    pub looks: Tally,
    pub writes: Tally,
    /// A proposal was refused for its quote, and none has been accepted since.
    pub misquoted: bool,
    pub outbox: Outbox,
    /// A builtin job's own, and the states that it has passed.
    pub job: serde_json::Value,
    pub states: Vec<String>,
}

impl Gathered {
    /// The last file of the run with this id, and its path.
    pub(super) fn result(&self, subject: &Loop, run: &str) -> Option<(String, &Untrusted)> {
        self.files.last().map(|(name, text)| (names::join(&folder(subject, run), name), text))
    }
}

#[derive(Debug, Default, Clone, Copy, Serialize, Deserialize)]
pub struct Tally {
    pub good: usize,
    pub errors: usize,
}

pub struct Run<'a> {
    pub workspace: &'a Workspace,
    pub subject: &'a Loop,
    pub prompt: Prompt,
    pub(super) purpose: Purpose,
    /// In the journal. A dry run has none.
    pub(super) row: Option<i64>,
    pub(super) slot: Option<Timestamp>,
    pub(super) revision: Option<Revision>,
    pub(super) place: Place,
    /// In a dispatch, the loop whose run this is, and its prompt note.
    pub(super) lead: Option<(&'a Loop, String)>,
    /// How many of the loop's cards were waiting when it began.
    pub(super) waiting: usize,
    /// The record of the owner's message that it answers.
    pub request: Option<Proposal>,
    /// `link-finder/2026-11-03`, once it has a folder.
    pub id: Option<String>,
    pub started: Timestamp,
    /// Stops while the machine sleeps.
    pub(super) awake: Instant,
    pub ready: Ready,
    pub gathered: Gathered,
    /// What a dry run would have written.
    pub(super) planned: Vec<Change>,
    pub(super) progress: &'a mut dyn FnMut(Progress),
}

impl<'a> Run<'a> {
    pub fn new(
        workspace: &'a Workspace,
        subject: &'a Loop,
        prompt: Prompt,
        purpose: Purpose,
        row: Option<i64>,
        progress: &'a mut dyn FnMut(Progress),
    ) -> Self {
        let (started, awake) = (clock::now(), Instant::now());
        let (ready, gathered) = Default::default();
        Self {
            workspace,
            subject,
            prompt,
            purpose,
            row,
            slot: None,
            revision: None,
            place: Place::default(),
            waiting: 0,
            lead: None,
            request: None,
            id: None,
            started,
            awake,
            ready,
            gathered,
            planned: vec![],
            progress,
        }
    }

    pub fn is_dry(&self) -> bool {
        self.row.is_none() && self.purpose != Purpose::Chat
    }

    pub fn step(&mut self, step: &str) {
        (self.progress)(Progress::Step(step));
    }

    /// Resolves the model and the secrets that `secrets` names.
    pub(super) fn prepare(&mut self, secrets: Key, needs_model: bool) -> Result<(), Stop> {
        let ready = Ready::gather(self.workspace, self.subject, &self.prompt.values, secrets, needs_model);
        self.ready = ready.map_err(|mut problems| Stop::blocked(problems.remove(0)))?;
        Ok(())
    }

    pub fn time_left(&self) -> Result<Duration, Stop> {
        if interrupt::is_raised() {
            return Err(Stop::new(Status::Interrupted, "stopped", Error::new("you stopped it")));
        }
        let timeout = self.prompt.values.duration(Key::Timeout);
        let left = timeout.saturating_sub(self.place.elapsed + self.awake.elapsed());
        if left.is_zero() {
            Err(budget::over(
                Key::Timeout,
                &format!("the run reached its timeout of {}", clock::show_duration(timeout)),
            ))
        } else {
            Ok(left)
        }
    }

    /// Takes the next free id of the day. Skips never get here, so they leave no folder.
    pub fn open_folder(&mut self) -> Result<String> {
        if let Some(id) = &self.id {
            return Ok(id.clone());
        }
        let writer = self.row.map(|_| self.workspace.writer()).transpose()?;
        let day = format!(
            "{}/{}",
            self.subject.name,
            self.started.to_zoned_datetime(self.prompt.values.zone()).date()
        );
        let ids = (1..u32::MAX).map(|n| if n == 1 { day.clone() } else { format!("{day}-{n}") });
        let id = ids
            .into_iter()
            .find(|id| !self.workspace.vault.exists(&folder(self.subject, id)))
            .unwrap_or_default();
        if let Some((row, writer)) = self.row.zip(writer) {
            writer.make_folder(&folder(self.subject, &id))?;
            self.workspace.journal.name_run(row, Some(&id))?;
        }
        Ok(self.id.insert(id).clone())
    }

    /// Writes a file in the run's folder. `markdown` is `text` made safe.
    pub fn write_file(&mut self, name: &str, text: Untrusted, markdown: String) -> Result<()> {
        let id = self.open_folder()?;
        let change = Change::Create { path: names::join(&folder(self.subject, &id), name), text: markdown };
        self.commit(change)?;
        self.gathered.files.push((name.to_string(), text));
        Ok(())
    }

    /// Writes the file of a stage that has ended. The run is saved first, so that a crash between
    /// the two costs the file, which is written again, and not the stage.
    pub fn end_stage(&mut self, name: &str, reply: Untrusted) -> Result<()> {
        self.gathered.files.push((name.to_string(), reply));
        self.save()?;
        self.write_stages()
    }

    pub(super) fn write_stages(&mut self) -> Result<()> {
        let id = self.open_folder()?;
        for index in 0..self.gathered.files.len() {
            let (name, reply) = &self.gathered.files[index];
            let path = names::join(&folder(self.subject, &id), name);
            if !self.workspace.vault.exists(&path) && self.planned.iter().all(|change| change.path() != path)
            {
                self.commit(Change::Create { path, text: reply.document() })?;
            }
        }
        Ok(())
    }

    /// A builtin job's own state.
    pub fn state<T: DeserializeOwned + Default>(&self) -> T {
        T::deserialize(&self.gathered.job).unwrap_or_default()
    }

    /// It is saved with the run at the end of the gate and of each stage.
    pub fn keep_state(&mut self, state: &impl Serialize) -> Result<()> {
        self.gathered.job = serde_json::to_value(state).about(&self.subject.name, "keep its state")?;
        Ok(())
    }

    /// Makes a text quotable.
    pub fn observe(&mut self, origin: Origin, text: &str) {
        self.gathered.sources.observed(origin, text);
    }

    pub fn has_file(&self, name: &str) -> bool {
        self.gathered.files.iter().any(|(own, _)| own == name)
    }

    /// Makes one change, under this run's name in the journal; a dry run only notes it.
    pub(super) fn commit(&mut self, change: Change) -> Result<()> {
        if self.is_dry() {
            self.planned.push(change);
            return Ok(());
        }
        let writer = self.workspace.writer()?;
        writer.commit(
            self.id.as_deref().unwrap_or(self.purpose.name()),
            &[change.exact(&self.workspace.vault)?],
        )
    }

    /// A file of the run's own in the state folder.
    pub(super) fn state_file(&self, run: &str, ending: &str) -> PathBuf {
        self.workspace
            .journal
            .folder
            .join("runs")
            .join(names::parent(run))
            .join(format!("{}.{ending}", names::file_name(run)))
    }

    /// Adds a line to the transcript. The state folder is a cache, so a failure stops nothing.
    pub(super) fn transcribe(&self, entry: &serde_json::Value) {
        let _ = self.keep("jsonl", true, &format!("{entry}\n"));
    }

    pub(super) fn keep(&self, ending: &str, append: bool, text: &str) -> Result<()> {
        let Some(path) = self.id.as_ref().filter(|_| !self.is_dry()).map(|id| self.state_file(id, ending))
        else {
            return Ok(());
        };
        let write = || {
            path.parent().map_or(Ok(()), config::private_folder)?;
            std::fs::File::options()
                .create(true)
                .write(true)
                .append(append)
                .truncate(!append)
                .open(&path)?
                .write_all(text.as_bytes())
        };
        write().about(path.display(), "write it")
    }
}

/// The folder of the run with this id.
pub(super) fn folder(subject: &Loop, run: &str) -> String {
    subject.path(&format!("runs/{}", names::file_name(run)))
}
