//! How the helper process is started, and what it is told on its standard input.

use std::path::PathBuf;
use std::process::Command;

use serde::{Deserialize, Serialize};

use crate::sys::error::Result;
use crate::sys::process;

/// The hidden command that runs this program as the helper.
pub const HELPER_COMMAND: &str = "sandbox";

/// What a command in the sandbox may use.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Policy {
    /// Every path here has its links resolved.
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// Closed even inside a readable folder, except to a grant that is inside them.
    pub closed: Vec<PathBuf>,
    /// In this folder, whatever has a name that starts with a dot is closed too.
    pub vault: PathBuf,
    pub network: bool,
}

/// What the helper does once its input closes.
#[derive(Serialize, Deserialize)]
pub(super) enum Order {
    Run(Request),
    /// Kill the session with this id.
    Kill(i32),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Request {
    pub policy: Policy,
    /// Readable like `policy.read`, but never the way into the vault.
    pub programs: Vec<PathBuf>,
    pub argv: Vec<String>,
}

/// The helper, not yet started. The caller sets its environment and folder, then passes it to `run`.
pub fn helper() -> Result<Command> {
    let mut command = Command::new(process::own_program()?);
    command.arg(HELPER_COMMAND);
    Ok(command)
}
