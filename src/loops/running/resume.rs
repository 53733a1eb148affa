//! Going on later: a slot that is deferred while the network is down, and a run that resumes, once,
//! at its first unfinished stage.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::state::{self, Gathered};
use super::toolbox::PAUSED;
use super::{Progress, Purpose, Run, interrupted};
use crate::agent::Stop;
use crate::loops::Workspace;
use crate::loops::define::keys::Key;
use crate::loops::define::{Loop, Prompt};
use crate::loops::work::{Found, Happening, Task, Work};
use crate::sys::journal::{RunRow, Stage};
use crate::sys::status::Status;
use crate::sys::{Context, Error, Result, clock};

/// How long until the network is tried again.
const RETRY: Duration = Duration::from_secs(60);
/// The journal's marks for when a loop first, and last, found the network down.
const OFFLINE: &str = "offline";
/// After a longer gap between attempts the machine has slept, and it is a new outage.
const SAME_OUTAGE: Duration = Duration::from_secs(3600);

#[derive(Debug, Default, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    #[default]
    Begun,
    Gated,
    /// The loop's `script` has started. Nobody knows how far it got, so it never runs again.
    InScript,
    Worked,
}

/// How far a run has got.
#[derive(Default)]
pub struct Place {
    pub phase: Phase,
    /// Awake time before this process took it up.
    pub elapsed: Duration,
    pub is_unattended: bool,
    has_resumed: bool,
    /// Model calls that had been made when it was last saved or taken up.
    laps: usize,
    /// Set if it ends as interrupted and is to resume then.
    pub again: Option<Timestamp>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Saved<G = Gathered> {
    pub phase: Phase,
    elapsed: Duration,
    assignments: Vec<String>,
    pub gathered: G,
}

impl Saved {
    pub fn load(workspace: &Workspace, row: &RunRow) -> Result<Self> {
        let json = workspace.journal.saved_run(row.id)?;
        // One that cannot be read may have been anywhere, so it is taken to be past resuming.
        let unknown = |_| Self { phase: Phase::InScript, ..Self::default() };
        let mut saved =
            json.map(|json| serde_json::from_str(&json).unwrap_or_else(unknown)).unwrap_or_default();
        // What an unfinished stage spent still counts.
        let (spent, gathered) = (workspace.journal.spent_by_run(row.id, row.noticed)?, &mut saved.gathered);
        gathered.laps = gathered.laps.max(spent.calls);
        gathered.usage.input += spent.tokens.saturating_sub(gathered.usage.tokens());
        gathered.usage.cost = Some(spent.cost).filter(|cost| *cost > 0.0).or(gathered.usage.cost);
        Ok(saved)
    }

    /// A run by hand that was never saved had done nothing, and its `--set` is not known.
    pub fn can_resume(&self, row: &RunRow) -> bool {
        row.kind == Purpose::Run.name()
            && !row.has_resumed
            && self.phase != Phase::InScript
            && (self.phase != Phase::Begun || row.slot.is_some())
    }
}

fn deadline(started: Timestamp, prompt: &Prompt) -> Timestamp {
    clock::after(started, prompt.values.duration(Key::CatchUp).max(prompt.values.duration(Key::Timeout)))
}

fn is_too_late(row: &RunRow, prompt: &Prompt) -> bool {
    clock::now() > deadline(row.started.unwrap_or(row.noticed), prompt)
}

/// The interrupted run that a plain `run` finishes instead of starting another.
pub(super) fn in_place_of(workspace: &Workspace, subject: &Loop, prompt: &Prompt) -> Result<Option<RunRow>> {
    let is_plain = prompt.values.assignments.is_empty()
        && !prompt.values.is_on(Key::Paused)
        && subject.problems.is_empty();
    let mut suspended = workspace.journal.suspended()?.into_iter();
    Ok(suspended.find(|row| {
        is_plain && row.name == subject.name && row.prompt == prompt.name && !is_too_late(row, prompt)
    }))
}

/// Lists the interrupted runs that can go on, and gives up those that no longer can.
pub fn plan_resumption(workspace: &Workspace, loops: &[Loop], found: &mut Found) -> Result<()> {
    for row in workspace.journal.suspended()? {
        let subject = loops
            .iter()
            .find(|subject| subject.name == row.name && subject.runs_elsewhere(workspace).is_none());
        let prompt = subject.map(|subject| subject.prompt(&row.prompt).unwrap_or(&subject.main));
        let give_up = |why| workspace.journal.give_up(row.id, Status::Interrupted, why);
        let Some((subject, prompt)) = subject.zip(prompt) else {
            give_up("it did not resume, since its loop is gone from this machine")?;
            continue;
        };
        let is_paused = prompt.values.is_on(Key::Paused);
        if is_too_late(&row, prompt) {
            let why = "it was stopped before it ended, and could not resume within catch_up";
            if row.slot.is_some() && !is_paused {
                interrupted::alert(workspace, &workspace.writer()?, subject, &row, why)?;
            }
            give_up(why)?;
        } else if let Some(again) = row.again.filter(|again| *again > clock::now()) {
            found.look_again_at(again);
            found.tell(Happening::Waiting, Some(&row.name), None, row.reason.unwrap_or_default());
        } else if !is_paused && subject.problems.is_empty() {
            found.work.push(Work::new(subject, Task::Owed(row.id)));
        }
    }
    Ok(())
}

impl<'a> Run<'a> {
    /// From a row that has just been claimed, as it was before that.
    pub(super) fn take_up(
        workspace: &'a Workspace,
        subject: &'a Loop,
        row: &RunRow,
        progress: &'a mut dyn FnMut(Progress),
    ) -> Result<Self> {
        let Saved { phase, elapsed, assignments, gathered } = Saved::load(workspace, row)?;
        let mut prompt = subject.prompt(&row.prompt).unwrap_or(&subject.main).clone();
        assignments.iter().try_for_each(|assignment| prompt.values.set(assignment))?;
        let mut run = Self::new(workspace, subject, prompt, Purpose::Run, Some(row.id), progress);
        let has_resumed = row.stage != Stage::Due;
        run.place = Place { phase, elapsed, has_resumed, laps: gathered.laps, ..Place::default() };
        (run.slot, run.id, run.gathered) = (row.slot, row.run.clone(), gathered);
        // What the gate saw is as old as the first attempt, and the next run looks back to `started`.
        run.started = row.started.filter(|_| has_resumed || phase != Phase::Begun).unwrap_or(run.started);
        run.gathered.remarks.extend(has_resumed.then(|| "It resumed after an interruption.".to_string()));
        Ok(run)
    }

    pub(super) fn reach(&mut self, phase: Phase) -> Result<()> {
        self.place.phase = phase;
        self.save()
    }

    /// An interrupted run resumes with what it has gathered up to here.
    pub fn save(&mut self) -> Result<()> {
        let Some(row) = self.row.filter(|_| self.purpose == Purpose::Run) else { return Ok(()) };
        self.place.laps = self.gathered.laps;
        let saved = Saved {
            phase: self.place.phase,
            elapsed: self.place.elapsed + self.awake.elapsed(),
            assignments: self.prompt.values.assignments.clone(),
            gathered: &self.gathered,
        };
        self.workspace.journal.save_run(row, &serde_json::to_string(&saved).about("journal", "save the run")?)
    }

    /// Gives the outcome with which the run ends for now, or `None` if it is as if it had not begun.
    pub(super) fn put_off(&mut self, outcome: Result<(), Stop>) -> Result<Option<Result<(), Stop>>> {
        let (Err(stop), Some(row), Purpose::Run) = (&outcome, self.row, self.purpose) else {
            return Ok(Some(outcome));
        };
        if stop.cause == PAUSED && !self.place.has_resumed {
            self.place.again = Some(clock::now());
        }
        let again = clock::after(clock::now(), RETRY);
        if !self.place.is_unattended || !self.is_offline(stop) || again >= self.out_of_patience()? {
            return Ok(Some(outcome));
        }
        let (journal, why) = (&self.workspace.journal, self.ready.redactor.clean(&stop.error.message));
        let reason = format!("deferred, and tried again each minute: {why}");
        let is_mid_stage = self.gathered.laps > self.place.laps;
        if self.place.has_resumed && is_mid_stage {
            Ok(Some(outcome))
        } else if self.place.has_resumed {
            journal.postpone(row, Stage::Ended(Status::Interrupted), &reason, again).map(|()| None)
        } else if self.gathered.laps > 0 {
            self.place.again = Some(again);
            Ok(Some(Err(Stop::new(Status::Interrupted, "offline", Error::new(reason)))))
        } else {
            if let Some(id) = &self.id {
                let folder = state::folder(self.subject, id);
                let files: Vec<_> =
                    self.gathered.files.iter().map(|(name, _)| format!("{folder}/{name}")).collect();
                self.workspace.writer()?.clear(&folder, &files)?;
                journal.name_run(row, None)?;
            }
            journal.postpone(row, Stage::Due, &reason, again).map(|()| None)
        }
    }

    /// A gate that needs the network fails in its own words, so then the model's server is asked.
    fn is_offline(&self, stop: &Stop) -> bool {
        let models = &self.ready.models;
        let gate_failed = stop.status == Status::Failed && self.place.phase == Phase::Begun;
        stop.is_unreachable()
            || (gate_failed && !models.is_empty() && !models.iter().any(|model| model.is_reachable()))
    }

    /// When being offline becomes a failure. Counted from the start of the outage too, or a loop
    /// whose slots are closer than `catch_up` would be deferred for ever.
    fn out_of_patience(&self) -> Result<Timestamp> {
        let (journal, now, name) = (&self.workspace.journal, clock::now(), &self.subject.name);
        let known: Option<(Timestamp, Timestamp)> = journal.load(OFFLINE, name)?;
        let since = known
            .filter(|(_, last)| clock::between(*last, now) <= SAME_OUTAGE)
            .map_or(now, |(since, _)| since);
        journal.store(OFFLINE, name, &(since, now))?;
        Ok(match self.slot.filter(|_| !self.place.has_resumed) {
            Some(slot) => clock::after(slot.min(since), self.prompt.values.duration(Key::CatchUp)),
            None => deadline(self.started.min(since), &self.prompt),
        })
    }

    pub(super) fn note_online(&self) -> Result<()> {
        self.workspace.journal.clear_mark(OFFLINE, &self.subject.name)
    }
}
