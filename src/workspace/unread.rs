//! The owner's notes that a run had to leave out because it could not read them. They count against health until they can be.

use super::Workspace;
use crate::sys::{Error, Result};
use crate::vault::VaultPath;

/// The journal's marks, by the path of the note or the folder.
pub const UNREAD: &str = "unread";

pub fn note(workspace: &Workspace, path: &str) -> Result<()> {
    workspace.journal.set_mark(UNREAD, path, "")
}

/// Why each of them still cannot be read.
pub fn remaining(workspace: &Workspace) -> Result<Vec<Error>> {
    let vault = &workspace.vault;
    let problem = |(path, _): (String, String)| {
        let path = VaultPath::verbatim(&path)?;
        if vault.locate(&path).is_dir() { vault.names(&path).err() } else { vault.text(&path).err() }
    };
    Ok(workspace.journal.marks(UNREAD)?.into_iter().filter_map(problem).collect())
}
