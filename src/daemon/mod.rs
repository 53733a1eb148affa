//! Watches, keeps time, and spawns and reaps one process for each piece of work. Serves the API.
//! Knows nothing of how a run works.

pub mod api;
mod look;
mod news;
mod pool;
pub mod service;
mod timing;
mod watch;

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use jiff::Timestamp;

pub use look::{LOOK_COMMAND, look_for_parent};
pub use news::News;
pub use pool::{WORKER_COMMAND, die_with_parent};

use crate::loops::Workspace;
use crate::loops::alert::{self, Alert, WHOLE};
use crate::loops::builtins::Builtins;
use crate::loops::work::{Found, Happening, Notice, Task, Work};
use crate::sys::{Result, clock, interrupt};
use look::{Look, look};
use pool::Pool;
use timing::{BROKEN_ALERT_DELAY, MAX_SCAN_INTERVAL, SHUTDOWN_GRACE};
use watch::Watch;

/// How often the wall clock is read, which is how waking from sleep is noticed.
const PULSE: Duration = Duration::from_secs(1);
/// How often running work is checked for having ended.
const REAP: Duration = Duration::from_millis(10);

pub struct Daemon<'a> {
    pub vault: PathBuf,
    pub builtins: &'static Builtins,
    pub tell: &'a mut dyn FnMut(News),
}

impl Daemon<'_> {
    /// One look. Returns when the work that it found has ended.
    pub fn once(&mut self, workspace: &Workspace, with_schedules: bool) -> Result<()> {
        let (mut pool, mut told) = (Pool::new(&self.vault), HashSet::new());
        // Later looks close what a worker left behind, and find the chores that follow from the work.
        for round in 0..4 {
            let (loops, mut found) = look(workspace, with_schedules.then_some(Duration::ZERO))?;
            found.work.retain(|work| {
                round == 0 || (round < 3 && matches!(work.task, Task::Chore(_)) && !pool.has_failed(work))
            });
            if found.work.is_empty() {
                found.add(look::update_board(workspace, &loops, with_schedules, &for_board(&found, &pool)));
                self.announce(found, &mut told);
                break;
            }
            let mut work = self.announce(found, &mut told);
            while !work.is_empty() || !pool.is_idle() {
                work = pool.start(work, self.tell);
                std::thread::sleep(REAP);
                pool.reap(self.tell);
            }
        }
        Ok(())
    }

    /// Runs until it is told to stop. If it is killed, its workers die with it, and a look that is
    /// under way finishes its sweep. Everything is read afresh at each look.
    pub fn serve(&mut self, mut last_good: Workspace) -> Result<()> {
        let (mut broken_since, mut api) = (None, api::Api::default());
        let (mut pool, mut watch, mut told) =
            (Pool::new(&self.vault), Watch::new(&self.vault), HashSet::new());
        while !interrupt::is_raised() {
            let mut found = Found::default();
            let opened =
                Workspace::open(Some(&self.vault), self.builtins).map(|workspace| last_good = workspace);
            broken_since = opened.as_ref().err().map(|_| broken_since.unwrap_or_else(Instant::now));
            // Nothing runs on the old settings, but they still say where an alert will be seen.
            if let Some(problem) = opened
                .as_ref()
                .err()
                .filter(|_| broken_since.is_some_and(|since| since.elapsed() >= BROKEN_ALERT_DELAY))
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
                found.tolerate(None, api.follow(&last_good));
                alert::unblocked(&last_good, WHOLE)?;
                Look::take(&last_good)
            });
            let mut retry = None;
            if let Some((look, looked)) = found.tolerate(None, looked) {
                found.add(looked);
                let work;
                (work, retry) = pool.hold_back(std::mem::take(&mut found.work));
                // Before the board, which a tick should not wait for.
                pool.start(work, self.tell);
                found.add(look.update_board(&last_good, &for_board(&found, &pool)));
            }
            let has_problem = found.notices.iter().any(|notice| notice.kind == Happening::Problem);
            found.look_again_at(clock::after(
                clock::now(),
                if has_problem || !watch.is_complete() { MAX_SCAN_INTERVAL / 20 } else { MAX_SCAN_INTERVAL },
            ));
            found.notices.retain(|notice| notice.kind != Happening::Settling);
            let due = found.look_again;
            self.announce(found, &mut told);
            self.wait(due.into_iter().chain(retry).min().unwrap_or_else(clock::now), &mut pool, &watch);
        }
        drop(api);
        self.shut_down(pool, &last_good, &mut told)
    }

    /// Runs stop at once, and resume at the next start. An action or a script gets time to end,
    /// unless a second signal comes.
    fn shut_down(&mut self, mut pool: Pool, workspace: &Workspace, told: &mut HashSet<Notice>) -> Result<()> {
        interrupt::clear();
        let start = Instant::now();
        pool.stop(|work| work.can_resume);
        if !pool.is_idle() {
            let message = format!(
                "stopping once what cannot resume has ended, or in {}",
                clock::show_duration(SHUTDOWN_GRACE)
            );
            (self.tell)(News::Notice(Notice { kind: Happening::Waiting, owner: None, card: None, message }));
        }
        while !pool.is_idle() && start.elapsed() < SHUTDOWN_GRACE && !interrupt::is_raised() {
            std::thread::sleep(REAP);
            pool.reap(self.tell);
        }
        pool.stop(|_| true);
        interrupt::clear();
        self.announce(look(workspace, None)?.1, told);
        Ok(())
    }

    /// Until `due`, a file changes, a worker ends, or the wall clock jumps.
    fn wait(&mut self, due: Timestamp, pool: &mut Pool, watch: &Watch) {
        loop {
            let (wall, awake) = (clock::now(), Instant::now());
            let pause = clock::between(wall, due).min(if pool.is_idle() { PULSE } else { REAP * 5 });
            let changed = watch.changed_within(pause);
            let drift = clock::now().duration_since(clock::after(wall, awake.elapsed())).unsigned_abs();
            if pool.reap(self.tell)
                || changed
                || interrupt::is_raised()
                || drift > 5 * PULSE
                || clock::now() >= due
            {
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

/// What a worker failed at has been told already, so only the board gets it.
fn for_board(found: &Found, pool: &Pool) -> Vec<Notice> {
    [found.notices.clone(), pool.troubles()].concat()
}
