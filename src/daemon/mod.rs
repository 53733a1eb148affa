//! Watches, keeps time, and spawns and reaps one process for each piece of work.
//! Knows nothing of how a run works.

mod pool;
mod watch;

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use jiff::Timestamp;

pub use pool::{WORKER_COMMAND, die_with_parent};

use crate::loops::alert::{self, Alert};
use crate::loops::builtins::Builtins;
use crate::loops::work::{Found, Happening, Notice, Work};
use crate::loops::{Workspace, deciding, slots};
use crate::sys::{Result, clock};
use pool::Pool;
use watch::Watch;

/// The longest time between two looks, for when no file event arrives.
const BACKSTOP: Duration = Duration::from_secs(600);
/// How often the wall clock is read, which is how waking from sleep is noticed.
const PULSE: Duration = Duration::from_secs(1);
/// How often running work is checked for having ended.
const REAP: Duration = Duration::from_millis(10);
/// How long a loop may be broken before its alert, while somebody may be typing in it.
const PATIENCE: Duration = Duration::from_secs(120);

/// Stands for a loop's name on an alert that is about all of them.
const WHOLE: &str = "loopvault";

pub enum News {
    Notice(Notice),
    /// What a worker printed: its report, as JSON.
    Finished(String),
}

pub struct Daemon<'a> {
    pub vault: PathBuf,
    pub builtins: &'static Builtins,
    pub tell: &'a mut dyn FnMut(News),
}

impl Daemon<'_> {
    /// One look. Returns when the work that it found has ended.
    pub fn once(&mut self, workspace: &Workspace, with_schedules: bool) -> Result<()> {
        let (mut pool, mut told) = (Pool::new(&self.vault)?, HashSet::new());
        let found = look(workspace, with_schedules.then_some(Duration::ZERO))?;
        let mut work = self.announce(found, &mut told);
        let mut deaths = false;
        while !work.is_empty() || !pool.is_idle() {
            work = pool.start(work, self.tell);
            std::thread::sleep(REAP);
            deaths |= pool.reap(self.tell).contains(&false);
        }
        // A worker that died leaves a run or an action to be closed.
        if deaths {
            self.announce(look(workspace, None)?, &mut told);
        }
        Ok(())
    }

    /// Runs until it is killed, and its workers die with it. Everything is read afresh at each look.
    pub fn serve(&mut self, mut last_good: Workspace) -> Result<()> {
        let mut broken_since = None;
        let (mut pool, mut watch, mut told) =
            (Pool::new(&self.vault)?, Watch::new(&self.vault), HashSet::new());
        loop {
            let mut found = Found::default();
            let opened =
                Workspace::open(Some(&self.vault), self.builtins).map(|workspace| last_good = workspace);
            broken_since = opened.as_ref().err().map(|_| broken_since.unwrap_or_else(Instant::now));
            // Nothing runs on the old settings, but they still say where an alert will be seen.
            if let Some(problem) = opened
                .as_ref()
                .err()
                .filter(|_| broken_since.is_some_and(|since| since.elapsed() >= PATIENCE))
            {
                found.tolerate(
                    None,
                    last_good
                        .writer()
                        .and_then(|writer| Alert::blocked(WHOLE, problem).raise(&last_good, &writer)),
                );
            }
            let looked = opened.and_then(|()| {
                // Before the look, so that nothing can change unseen between the two.
                found.tolerate(None, watch.follow(&last_good));
                alert::unblocked(&last_good, WHOLE)?;
                look(&last_good, Some(PATIENCE))
            });
            if let Some(looked) = found.tolerate(None, looked) {
                found = Found { notices: [found.notices, looked.notices].concat(), ..looked };
            }
            let has_problem = found.notices.iter().any(|notice| notice.kind == Happening::Problem);
            found.look_again_at(clock::after(
                clock::now(),
                if has_problem || !watch.is_complete() { BACKSTOP / 20 } else { BACKSTOP },
            ));
            found.notices.retain(|notice| notice.kind != Happening::Settling);
            let due = found.look_again;
            let work = self.announce(found, &mut told);
            let (work, retry) = pool.hold_back(work);
            pool.start(work, self.tell);
            self.wait(due.into_iter().chain(retry).min().unwrap_or_else(clock::now), &mut pool, &watch);
        }
    }

    /// Until `due`, a file changes, a worker ends, or the wall clock jumps.
    fn wait(&mut self, due: Timestamp, pool: &mut Pool, watch: &Watch) {
        loop {
            let (wall, awake) = (clock::now(), Instant::now());
            let pause = clock::between(wall, due).min(if pool.is_idle() { PULSE } else { REAP * 5 });
            let changed = watch.changed_within(pause);
            let drift = clock::now().duration_since(clock::after(wall, awake.elapsed())).unsigned_abs();
            if !pool.reap(self.tell).is_empty() || changed || drift > 5 * PULSE || clock::now() >= due {
                return;
            }
        }
    }

    /// Tells what the last look did not, so that a lasting problem is said once.
    fn announce(&mut self, found: Found, told: &mut HashSet<Notice>) -> Vec<Work> {
        found
            .notices
            .iter()
            .filter(|notice| !told.contains(notice))
            .for_each(|notice| (self.tell)(News::Notice(notice.clone())));
        *told = found.notices.into_iter().collect();
        found.work
    }
}

/// A sweep and, if `patience` with broken loops is given, the schedules.
fn look(workspace: &Workspace, patience: Option<Duration>) -> Result<Found> {
    let (loops, mut found) = (workspace.loops()?, Found::default());
    let swept = deciding::sweep(workspace, &loops, &mut found);
    found.tolerate(None, swept);
    patience.map_or(Ok(()), |patience| slots::plan(workspace, &loops, patience, &mut found))?;
    Ok(found)
}
