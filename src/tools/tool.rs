//! The seam for tools: what one is given, and what it returns. `registry` lists them.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::denial::Denial;
use super::grants::Grants;
use super::path_policy::{CheckedPath, PathPolicy};
use crate::mcp::{Arguments, Image, ToolSpec};
use crate::sys::Result;
use crate::sys::secret::{Redactor, Secret};
use crate::vault::{Change, FilePath, VaultPath};

pub trait Tool {
    fn spec(&self, grants: &Grants) -> ToolSpec;

    /// An error is for the model to read.
    fn call(
        &self,
        context: &mut ToolContext,
        arguments: &Arguments,
        time_left: Duration,
    ) -> Result<ToolOutput, String>;

    /// Whether it changes files. Any other tool looks at the world.
    fn writes(&self) -> bool {
        false
    }

    /// Whether it keeps its own output within `max_result_bytes`. The registry cuts any other's.
    fn pages_itself(&self) -> bool {
        false
    }
}

#[derive(Default)]
pub struct ToolOutput {
    pub text: String,
    pub images: Vec<Image>,
    /// Follows the text, such as how to get the rest.
    pub notice: Option<String>,
    /// What was seen of the world, and where. These texts may be quoted as evidence.
    pub seen: Vec<(Origin, String)>,
    /// The tool ran, and what it ran failed.
    pub is_error: bool,
    /// For the caller to commit.
    pub change: Option<Change>,
}

/// Where a text was seen.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    /// A file in the vault.
    Note(VaultPath),
    /// Anything else: an address, a path, or a description.
    Other(String),
}

impl Origin {
    /// The same place, with any secret taken out of its name.
    pub(super) fn redacted(&self, redactor: &Redactor) -> Self {
        match self {
            Self::Note(path) => {
                let clean = redactor.clean(path);
                VaultPath::verbatim(&clean).map_or(Self::Other(clean), Self::Note)
            }
            Self::Other(place) => Self::Other(redactor.clean(place)),
        }
    }

    pub(super) fn of(place: &CheckedPath) -> Self {
        match place.path.clone() {
            FilePath::Inside(path) => Self::Note(path),
            FilePath::Outside(path) => Self::Other(path),
        }
    }
}

impl ToolOutput {
    pub(super) fn seen(origin: Origin, text: String) -> Self {
        Self { seen: vec![(origin, text.clone())], text, ..Self::default() }
    }

    pub(super) fn with_notice(self, notice: Option<String>) -> Self {
        Self { notice, ..self }
    }
}

/// Asks the owner a question at the terminal.
pub type Consent = Box<dyn FnMut(&str) -> bool>;

/// What every tool is given.
pub struct ToolContext {
    pub grants: Grants,
    pub paths: PathPolicy,
    pub max_result_bytes: usize,
    /// Vault folders that `search_notes` leaves out.
    pub unsearched: Vec<VaultPath>,
    pub secrets: Vec<(String, Secret)>,
    pub redactor: Redactor,
    pub consent: Option<Consent>,
    /// In a dry run, only the scratch folder may change.
    pub is_dry: bool,
    pub memory: ToolMemory,
}

/// What the tools remember from call to call.
#[derive(Default)]
pub struct ToolMemory {
    pub(super) read: HashMap<PathBuf, Seen>,
    /// The files that hold the whole of a long result, each with where that came from.
    pub(super) spilled: HashMap<PathBuf, Origin>,
    /// The missing grant for which the last call was refused. The caller takes it.
    pub denial: Option<Denial>,
}

/// A file as the model last saw it.
pub(super) struct Seen {
    /// A digest of the whole file.
    pub stamp: String,
    /// How many bytes from its start the model was shown, with no gap.
    pub known: u64,
}

impl ToolContext {
    /// Checks a path against the grants. In a chat, the owner is asked about one that they do not cover.
    pub(super) fn place(&mut self, path: &str, to_write: bool) -> Result<CheckedPath, String> {
        let check =
            |paths: &PathPolicy| if to_write { paths.for_writing(path) } else { paths.for_reading(path) };
        let refusal = match check(&self.paths) {
            Ok(place) => return Ok(place),
            Err(refusal) => refusal,
        };

        let mut wider = self.paths.clone();
        wider.widen(path, to_write);
        let Ok(place) = check(&wider) else { return Err(refusal) };
        let Some(consent) = &mut self.consent else {
            let path = place.path.to_string();
            self.memory.denial = Some(if to_write { Denial::Write(path) } else { Denial::Read(path) });
            return Err(refusal);
        };
        let verb = if to_write { "write" } else { "read" };
        let extent = if place.real.is_dir() { " and what is in it" } else { "" };
        if !consent(&format!("{verb} {}{extent}", place.real.display())) {
            return Err(format!("the owner did not allow `{path}`"));
        }
        self.paths = wider;
        Ok(place)
    }
}
