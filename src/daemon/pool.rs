//! Worker processes: a few at a time, one to a loop, each with a hard deadline.

use std::collections::HashMap;
use std::io::Read;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::news::News;
use super::timing::MAX_SCAN_INTERVAL;
use crate::loops::work::{Happening, Notice, Task, Work};
use crate::sys::{Context, Error, Result, clock, process};

/// The hidden command that does one piece of work.
pub const WORKER_COMMAND: &str = "worker";
/// Runs at a time. Actions have as many places again, so that a tick never waits behind runs.
const PLACES: usize = 4;
/// A run keeps its own timeout; this much later it is killed.
const GRACE: Duration = Duration::from_secs(90);

pub(super) struct Pool {
    vault: PathBuf,
    workers: Vec<Worker>,
    /// Work that was tried: how often, and when it may be tried again if it is still there.
    tried: HashMap<Work, (u32, Timestamp)>,
    failed: HashMap<Work, Notice>,
}

struct Worker {
    work: Work,
    child: Child,
    output: JoinHandle<String>,
    started: Instant,
}

/// For a worker: ends the process when the pipe from its parent closes, however the parent ended.
pub fn die_with_parent() {
    thread::spawn(|| {
        let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
        std::process::exit(1)
    });
}

/// This program again, with a hidden command, on pipes.
pub(super) fn own_command(vault: &Path, name: &str) -> Result<Command> {
    let mut command = Command::new(process::own_program()?);
    if clock::is_moved() {
        command.env(clock::VARIABLE, clock::now().to_string());
    }
    // In a group of its own, so that Ctrl-C reaches only the daemon, which decides what to stop.
    command.arg("--vault").arg(vault).arg(name).process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped());
    Ok(command)
}

impl Pool {
    pub fn new(vault: &Path) -> Self {
        Self { vault: vault.to_path_buf(), workers: vec![], tried: HashMap::new(), failed: HashMap::new() }
    }

    pub fn is_idle(&self) -> bool {
        self.workers.is_empty()
    }

    /// Takes out the work that was tried a moment ago, and says when the first of it is next due.
    pub fn hold_back(&mut self, mut work: Vec<Work>) -> (Vec<Work>, Option<Timestamp>) {
        self.tried.retain(|tried, _| work.contains(tried));
        self.failed.retain(|failed, _| work.contains(failed));
        let now = clock::now();
        let retry = |work: &Work| self.tried.get(work).map(|(_, time)| *time).filter(|time| *time > now);
        let first = work.iter().filter_map(retry).min();
        work.retain(|work| retry(work).is_none());
        (work, first)
    }

    /// Starts what there is room for, in order, and gives back the rest.
    pub fn start(&mut self, mut work: Vec<Work>, tell: &mut dyn FnMut(News)) -> Vec<Work> {
        work.retain(|work| {
            let alike: Vec<_> = self.workers.iter().filter(|worker| worker.work.shares_lane(work)).collect();
            let must_wait =
                alike.len() >= PLACES || alike.iter().any(|worker| worker.work.owner == work.owner);
            if !must_wait && let Err(error) = self.spawn(work) {
                self.note_attempt(work);
                self.fail(work, error.to_string(), tell);
            }
            must_wait
        });
        work
    }

    fn spawn(&mut self, work: &Work) -> Result<()> {
        let mut command = own_command(&self.vault, WORKER_COMMAND)?;
        command.arg(serde_json::to_string(work).about(&work.owner, "describe the work")?);
        let mut child = command.spawn().about(command.get_program().display(), "start a worker")?;
        let stdout = child.stdout.take();
        let output = thread::spawn(move || {
            let mut printed = String::new();
            let _ = stdout.map(|mut stdout| stdout.read_to_string(&mut printed));
            printed
        });
        self.workers.push(Worker { work: work.clone(), child, output, started: Instant::now() });
        Ok(())
    }

    pub fn stop(&mut self, should: impl Fn(&Work) -> bool) {
        for mut worker in self.workers.extract_if(.., |worker| should(&worker.work)) {
            let _ = worker.child.kill().and_then(|()| worker.child.wait());
        }
    }

    pub fn has_failed(&self, work: &Work) -> bool {
        self.failed.contains_key(work)
    }

    /// Why the work that is still to do failed when it was last tried.
    pub fn troubles(&self) -> Vec<Notice> {
        let mut troubles: Vec<_> = self.failed.values().cloned().collect();
        troubles.sort_by_key(Notice::line);
        troubles
    }

    /// Whether any worker has ended.
    pub fn reap(&mut self, tell: &mut dyn FnMut(News)) -> bool {
        for late in
            self.workers.iter_mut().filter(|worker| worker.started.elapsed() > worker.work.timeout + GRACE)
        {
            let _ = late.child.kill();
        }
        let ended: Vec<_> =
            self.workers.extract_if(.., |worker| !matches!(worker.child.try_wait(), Ok(None))).collect();
        let has_ended = !ended.is_empty();
        for mut worker in ended {
            self.note_attempt(&worker.work);
            let (status, printed) = (worker.child.wait().ok(), worker.output.join().unwrap_or_default());
            let complaint = serde_json::from_str::<HashMap<String, Error>>(&printed)
                .ok()
                .and_then(|mut it| it.remove("error"));
            match (complaint, status.filter(|status| status.code() != Some(0))) {
                (Some(error), _) => self.fail(&worker.work, error.to_string(), tell),
                _ if !printed.trim().is_empty() => tell(News::Finished(printed)),
                (_, Some(status)) => self.fail(&worker.work, format!("its process died ({status})"), tell),
                _ => {
                    self.failed.remove(&worker.work);
                    // More of the same chore is new work.
                    if matches!(worker.work.task, Task::Chore(_)) {
                        self.tried.remove(&worker.work);
                    }
                }
            }
        }
        has_ended
    }

    fn fail(&mut self, work: &Work, message: String, tell: &mut dyn FnMut(News)) {
        let notice =
            Notice { kind: Happening::Problem, owner: Some(work.owner.clone()), card: None, message };
        if self.failed.insert(work.clone(), notice.clone()).as_ref() != Some(&notice) {
            tell(News::Notice(notice));
        }
    }

    fn note_attempt(&mut self, work: &Work) {
        let (attempts, next) = self.tried.entry(work.clone()).or_insert((0, Timestamp::MIN));
        *next =
            clock::after(clock::now(), Duration::from_secs(1 << (*attempts).min(12)).min(MAX_SCAN_INTERVAL));
        *attempts += 1;
    }
}
