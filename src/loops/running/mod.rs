//! A run: checks, gate, stages, verify, publication and receipt.

pub mod budget;
mod carrying;
mod chat;
mod digest;
mod finish;
mod interrupted;
mod prompt;
mod propose;
pub mod receipt;
mod revision;
mod scripts;
mod sources;
mod stages;
mod state;
mod toolbox;

use std::time::Duration;

pub use carrying::Carried;
pub use chat::Chat;
pub use finish::Report;
pub use interrupted::close_interrupted;
pub use state::{Input, Mark, Purpose, Run};

use super::Workspace;
use super::deciding;
use super::define::keys::Key;
use super::define::{Loop, Prompt};
use super::memory::Ledger;
use crate::agent::{self, Stop};
use crate::sys::lock::Lock;
use crate::sys::status::Status;
use crate::sys::{Error, Result, text};
use revision::Revision;

pub enum Start<'a> {
    Manual {
        prompt: Prompt,
        dry_run: bool,
    },
    /// The journal's row for a slot that is due.
    Slot(i64),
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
    let named = |name: &str| subject.prompt(name).unwrap_or(&subject.main).clone();
    let mut run = match start {
        Start::Manual { prompt, dry_run } => {
            let row = if dry_run {
                None
            } else {
                Some(journal.begin_run(&subject.name, &prompt.name, Purpose::Run.name())?)
            };
            Run::new(workspace, subject, prompt, Purpose::Run, row, progress)
        }
        Start::Slot(row) => {
            let Some(due) = journal.due_slots()?.into_iter().find(|due| due.id == row) else {
                return Ok(None);
            };
            // Asked again under the lock: a daemon with another journal may have run it meanwhile.
            if due.slot.is_some_and(|slot| receipt::covers(&workspace.vault, subject, &due.prompt, slot)) {
                return journal
                    .drop_slot(row, Status::Skipped, "the vault shows that it has run")
                    .map(|_| None);
            }
            if !journal.claim_slot(row)? {
                return Ok(None);
            }
            let mut run = Run::new(workspace, subject, named(&due.prompt), Purpose::Run, Some(row), progress);
            run.slot = due.slot;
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
    run.finish(outcome).map(Some)
}

fn work(run: &mut Run) -> Result<(), Stop> {
    let subject = run.subject;
    if run.prompt.values.is_on(Key::Paused) {
        return Err(Stop::skipped("the loop is paused"));
    }
    if let Some(problem) = subject.problems.first() {
        return Err(Stop::blocked(problem.clone()));
    }
    let ledger = Ledger::load(&run.workspace.vault, subject).map_err(Stop::blocked)?;
    run.prepare(Key::AllowSecrets, subject.uses_model())?;
    let waiting = deciding::waiting_for(run.workspace, subject, &ledger)?;
    if subject.uses_model() {
        budget::check_daily(run.workspace).map_err(|stop| Stop { status: Status::Blocked, ..stop })?;
        if run.revision.is_none()
            && !waiting.is_empty()
            && waiting.len() >= run.prompt.values.count(Key::MaxPending)
        {
            return Err(Stop::skipped(format!(
                "the inbox has {} from it already (max_pending)",
                text::count(waiting.len(), "card")
            )));
        }
    }
    match run.revision.is_some() {
        true => run.recall()?,
        false => run.gate()?,
    }
    run.open_folder()?;
    match subject.values().text(Key::Script) {
        Some(script) => run.job_script(script)?,
        None => run.stages(&ledger, &digest::read(run.workspace, subject, &ledger, &waiting)?)?,
    }
    run.verify()
}
