//! A run: checks, gate, stages, verify, publication and receipt.

mod aftercare;
pub mod backoff;
pub mod budget;
mod carrying;
mod chat;
mod digest;
mod finish;
pub mod form;
mod interrupted;
mod message;
mod outbox;
mod prompt;
mod propose;
pub mod receipt;
mod resume;
mod revision;
mod scripts;
mod sources;
mod stages;
mod state;
mod toolbox;

use std::time::Duration;

pub use carrying::Carried;
pub use chat::Chat;
pub use finish::{Publication, Report};
pub use interrupted::close_interrupted;
pub use prompt::sections;
pub use resume::plan_resumption;
pub use state::{Input, Mark, Purpose, Run};

use super::Workspace;
use super::deciding;
use super::define::keys::Key;
use super::define::{Loop, Prompt};
use super::memory::Ledger;
use super::reporting::notify;
use crate::agent::{self, Stop};
use crate::sys::journal::Stage;
use crate::sys::lock::Lock;
use crate::sys::status::Status;
use crate::sys::{Error, Result, clock};
use resume::Phase;
use revision::Revision;

pub enum Start<'a> {
    Manual {
        prompt: Prompt,
        dry_run: bool,
    },
    /// The journal's row for a slot that is due, or for a run that is to resume.
    Owed(i64),
    /// The record on which Something else was ticked.
    Revision(&'a str),
}

pub enum Progress<'a> {
    /// The gate, a stage, a script.
    Step(&'a str),
    Agent(agent::Event<'a>),
}

/// `None` if the loop is running already, or what `start` names is no longer there to do.
pub fn run(
    workspace: &Workspace,
    subject: &Loop,
    start: Start,
    progress: &mut dyn FnMut(Progress),
) -> Result<Option<Report>> {
    if let Some(machine) = subject.runs_elsewhere(workspace) {
        let error = Error::new(format!(
            "{} runs on {machine}, and this machine is {}",
            subject.name,
            workspace.config.machine()
        ));
        let error = subject.blame(Key::RunsOn, error.fix("Run it there, or change `runs_on`."));
        return Ok(Some(Report::unstarted(&subject.name, Status::Blocked, &error)));
    }
    // A sweep holds the lock for a moment when it looks for runs that died.
    let Some(lock) = Lock::take(&workspace.vault.locate(&subject.folder), Duration::from_millis(250))? else {
        return Ok(None);
    };
    if !matches!(start, Start::Manual { dry_run: true, .. }) {
        let writer = workspace.writer()?;
        close_interrupted(workspace, &writer, subject, &lock, false)?;
        deciding::sweep_records(workspace, &writer, subject);
    }
    let journal = &workspace.journal;
    let mut run = match start {
        Start::Manual { prompt, dry_run: true } => {
            Run::new(workspace, subject, prompt, Purpose::Run, None, progress)
        }
        Start::Manual { prompt, .. } => match resume::in_place_of(workspace, subject, &prompt)? {
            Some(row) if journal.claim(row.id)? => Run::take_up(workspace, subject, &row, progress)?,
            _ => {
                let row = journal.begin_run(&subject.name, &prompt.name, Purpose::Run.name())?;
                Run::new(workspace, subject, prompt, Purpose::Run, Some(row), progress)
            }
        },
        Start::Owed(id) => {
            let mut owed = journal.due_slots()?.into_iter().chain(journal.suspended()?);
            let Some(row) =
                owed.find(|row| row.id == id && row.again.is_none_or(|again| again <= clock::now()))
            else {
                return Ok(None);
            };
            // Asked again under the lock: a daemon with another journal may have run it meanwhile.
            let slot = row.slot.filter(|_| row.stage == Stage::Due);
            if slot.is_some_and(|slot| receipt::covers(&workspace.vault, subject, &row.prompt, slot)) {
                return journal.give_up(id, Status::Skipped, "the vault shows that it has run").map(|_| None);
            }
            if !journal.claim(id)? {
                return Ok(None);
            }
            let mut run = Run::take_up(workspace, subject, &row, progress)?;
            run.place.is_unattended = true;
            run
        }
        Start::Revision(record) => {
            let Some(revision) = Revision::owed(workspace, subject, record)? else { return Ok(None) };
            let prompt = subject.prompt_of(&revision.record.proposal);
            let row = journal.begin_run(&subject.name, &prompt.name, Purpose::Revision.name())?;
            let mut run = Run::new(workspace, subject, prompt, Purpose::Revision, Some(row), progress);
            run.revision = Some(revision);
            run
        }
    };
    let outcome = work(&mut run);
    run.put_off(outcome)?.map(|outcome| run.finish(outcome)).transpose()
}

fn work(run: &mut Run) -> Result<(), Stop> {
    let subject = run.subject;
    if run.prompt.values.is_on(Key::Paused) {
        return Err(Stop::skipped("the loop is paused"));
    }
    if let Some(problem) =
        subject.problems.iter().chain(&notify::problems(run.workspace, subject, &run.prompt.values)).next()
    {
        return Err(Stop::blocked(problem.clone()));
    }
    let ledger = Ledger::load(&run.workspace.vault, subject).map_err(Stop::blocked)?;
    run.prepare(Key::AllowSecrets, subject.uses_model())?;
    let waiting = deciding::waiting_for(run.workspace, subject, &ledger)?;
    if subject.uses_model() {
        budget::check_daily(run.workspace).map_err(|stop| Stop { status: Status::Blocked, ..stop })?;
    }
    run.waiting = waiting.len();
    let script = subject.values().text(Key::Script);
    if run.revision.is_some() {
        run.recall()?;
    } else if run.place.phase == Phase::Begun {
        match subject.job {
            Some(job) => job.gate(run)?,
            None if script.is_some() => run.gate()?,
            None => run.check_backlog().and_then(|()| run.gate())?,
        }
        run.ping(Some("start"));
        run.reach(Phase::Gated)?;
    }
    run.write_stages()?;
    if run.place.phase != Phase::Worked {
        match (subject.job.filter(|_| run.revision.is_none()), script) {
            (Some(job), _) => job.work(run)?,
            (_, Some(script)) => run.job_script(script)?,
            _ => {
                let digest = digest::read(run, &ledger, &waiting)?;
                run.stages(&ledger, &digest)?
            }
        }
    }
    run.verify()
}
