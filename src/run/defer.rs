//! Going on later: a run that was paused, and a scheduled run that finds the network down.

use std::time::Duration;

use jiff::Timestamp;
use tracing::debug;

use super::checkpoint::{self, Phase};
use super::context::Run;
use super::converse;
use super::spec::RunSpec;
use crate::contract::keys::Key;
use crate::records::receipt;
use crate::sys::journal::{RowId, RunStage};
use crate::sys::status::{RunKind, Status};
use crate::sys::stop::{Cause, Outcome, Stop};
use crate::sys::{Error, Result, clock};

/// How long until the network is tried again.
const RETRY: Duration = Duration::from_secs(60);
/// The journal's marks for when a loop first, and last, found the network down.
const OFFLINE: &str = "offline";
/// After a longer gap between attempts the machine has slept, and it is a new outage.
const SAME_OUTAGE: Duration = Duration::from_secs(3600);

pub enum Next {
    /// The run ends and gets a receipt. With `resume_at`, it resumes from then on.
    End { outcome: Outcome, resume_at: Option<Timestamp> },
    /// This attempt leaves no trace, and the run is tried again.
    Deferred,
}

/// What becomes of a scheduled run that finds the network down.
#[derive(Debug, PartialEq)]
enum Deferral {
    /// No model has answered it, so its slot is simply due again.
    DueAgain,
    /// It ends as interrupted, and resumes at its first unfinished stage.
    Suspend,
    /// It had just resumed and has done nothing since, so this attempt does not count.
    StaySuspended,
    /// It has resumed once already, and would have to repeat a stage again.
    Fail,
}

impl Deferral {
    /// `laps` counts the run's model calls, and `saved_laps` those before its last checkpoint.
    fn choose(is_resumed: bool, laps: usize, saved_laps: usize) -> Self {
        match is_resumed {
            true if laps > saved_laps => Self::Fail,
            true => Self::StaySuspended,
            false if laps > 0 => Self::Suspend,
            false => Self::DueAgain,
        }
    }
}

pub fn consider(run: &mut Run, outcome: Outcome) -> Result<Next> {
    let (Some(stop), Some(row), RunKind::Run) = (outcome.stop(), run.spec.row(), run.spec.kind) else {
        return Ok(Next::End { outcome, resume_at: None });
    };
    if stop.cause == Cause::Paused {
        return Ok(Next::End { outcome, resume_at: (!run.spec.is_resumed).then(clock::now) });
    }
    let again = clock::after(clock::now(), RETRY);
    if !run.spec.is_unattended || !is_offline(run, stop)? || again >= give_up_time(&run.spec)? {
        return Ok(Next::End { outcome, resume_at: None });
    }

    let journal = &run.spec.workspace.journal;
    let reason = format!(
        "deferred, and tried again each minute: {}",
        run.credentials.redactor.clean(&stop.error.message)
    );
    let deferral = Deferral::choose(run.spec.is_resumed, run.state.laps, run.saved_laps);
    debug!(?deferral, "the network is down");
    match deferral {
        Deferral::Fail => Ok(Next::End { outcome, resume_at: None }),
        Deferral::Suspend => {
            let outcome = Outcome::Stopped(Stop::new(Cause::Offline, Error::new(reason)));
            Ok(Next::End { outcome, resume_at: Some(again) })
        }
        Deferral::StaySuspended => journal
            .postpone(row, RunStage::Ended(Status::Interrupted), &reason, again)
            .map(|()| Next::Deferred),
        Deferral::DueAgain => {
            give_back_folder(run, row)?;
            journal.postpone(row, RunStage::Due, &reason, again).map(|()| Next::Deferred)
        }
    }
}

fn give_back_folder(run: &Run, row: RowId) -> Result<()> {
    let Some(id) = &run.folder.id else { return Ok(()) };
    let workspace = run.spec.workspace;
    let folder = receipt::folder(run.spec.definition, id);
    let files: Vec<_> = run.state.files.iter().map(|(name, _)| folder.join(name)).collect();
    workspace.writer()?.clear(&folder, &files)?;
    workspace.journal.name_run(row, None)
}

/// A gate that needs the network fails in its own words, so then the model's server is asked.
fn is_offline(run: &Run, stop: &Stop) -> Result<bool> {
    let failed_in_gate = stop.status() == Status::Failed && run.phase == Phase::Begun;
    let can_ask = failed_in_gate && run.credentials.model.is_some();
    Ok(stop.is_unreachable() || (can_ask && !converse::agent(run)?.is_reachable()?))
}

/// When being offline becomes a failure. It is also counted from the start of the outage, or a loop
/// whose slots are closer than `catch_up` would be deferred for ever.
fn give_up_time(spec: &RunSpec) -> Result<Timestamp> {
    let journal = &spec.workspace.journal;
    let now = clock::now();
    let outage: Option<(Timestamp, Timestamp)> = journal.load(OFFLINE, &spec.definition.name)?;
    let since =
        outage.filter(|(_, last)| clock::between(*last, now) <= SAME_OUTAGE).map_or(now, |(since, _)| since);
    journal.store(OFFLINE, &spec.definition.name, &(since, now))?;

    Ok(match spec.slot.filter(|_| !spec.is_resumed) {
        Some(slot) => clock::after(slot.min(since), spec.values().duration(Key::CatchUp)),
        None => checkpoint::deadline(spec.started.min(since), spec.values()),
    })
}

pub fn note_online(spec: &RunSpec) -> Result<()> {
    spec.workspace.journal.clear_mark(OFFLINE, &spec.definition.name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outage_never_repeats_a_stage_more_than_once() {
        assert_eq!(Deferral::choose(false, 0, 0), Deferral::DueAgain);
        assert_eq!(Deferral::choose(false, 3, 2), Deferral::Suspend);
        assert_eq!(Deferral::choose(true, 3, 3), Deferral::StaySuspended);
        assert_eq!(Deferral::choose(true, 4, 3), Deferral::Fail);
    }
}
