//! What systemd and launchd have in common.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use crate::daemon::timing::SHUTDOWN_GRACE;
use crate::sys::{Error, Result, process};

/// Seconds between two runs of the monitor.
pub(super) const MONITOR_INTERVAL_SECS: u64 = 600;

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Part {
    Daemon,
    Monitor,
}

impl Part {
    pub fn name(self) -> &'static str {
        match self {
            Self::Daemon => "daemon",
            Self::Monitor => "monitor",
        }
    }
}

/// What a service runs.
pub(super) struct Plan {
    pub arguments: Vec<String>,
    pub environment: Vec<(&'static str, String)>,
    pub log: String,
}

/// A service manager.
pub(super) trait Manager {
    /// The files of a part. The last is the one that is enabled.
    fn paths(&self, part: Part) -> Result<Vec<PathBuf>>;
    /// The content of each of those files, in the same order.
    fn texts(&self, part: Part, plan: &Plan) -> Vec<String>;
    fn start(&self, part: Part) -> Result<()>;
    fn stop(&self, part: Part) -> Result<()>;
    /// False also if the manager cannot be reached, because it then runs no service.
    fn is_active(&self, part: Part) -> bool;
    /// Advice for a service that says nothing. `log` is the [`Plan`]'s.
    fn where_to_look(&self, part: Part, log: &Path) -> String;
    /// What would keep a service from running while the owner is away.
    fn warning(&self) -> Option<Error> {
        None
    }
}

pub(super) fn home() -> Result<PathBuf> {
    std::env::home_dir().ok_or_else(|| Error::new("there is no home folder").fix("Set HOME."))
}

/// Runs the manager's own program, and gives what it printed.
pub(super) fn control(program: &str, arguments: &[&str]) -> Result<String> {
    let mut command = Command::new(program);
    let shown = format!("`{program} {}`", arguments.join(" "));
    command.args(arguments);
    match process::run(command, vec![], SHUTDOWN_GRACE + Duration::from_secs(40)) {
        Ok(done) if done.code() == Some(0) => Ok(done.stdout),
        Ok(done) => Err(Error::new(format!("{shown} {}", done.complaint()))),
        Err(cause) => Err(Error::new(format!("{shown} cannot be run: {cause}"))),
    }
}
