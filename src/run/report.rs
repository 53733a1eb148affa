//! What a run tells whoever started it.

use serde_json::Value;

use crate::agent::Usage;
use crate::contract::Prompt;
use crate::sources::Counts;
use crate::sys::Error;
use crate::sys::id::{CardId, RunId};
use crate::sys::status::{RunKind, Status};
use crate::sys::stop::Outcome;
use crate::vault::{Change, Untrusted, VaultPath};

pub struct RunReport {
    pub loop_name: String,
    pub kind: RunKind,
    /// `None` for a run that made no folder.
    pub run: Option<RunId>,
    pub status: Status,
    /// Why the run was skipped or stopped.
    pub error: Option<Error>,
    /// The id and the path of each card that it issued, alerts aside.
    pub cards: Vec<(CardId, VaultPath)>,
    pub alert: Option<CardId>,
    pub receipt: Option<VaultPath>,
    /// The last stage's reply, or the script's output.
    pub result: Option<Untrusted>,
    pub remarks: Vec<String>,
    pub usage: Usage,
    /// Only from a run that looked at its sources.
    pub items: Option<Counts>,
    /// What a builtin job has to say.
    pub output: Option<Value>,
    /// The prompt note, if the run did its work or found none to do.
    pub went_well_under: Option<Prompt>,
    /// For a dry run, what it would have written.
    pub planned: Option<Vec<Change>>,
}

impl RunReport {
    pub fn new(loop_name: &str, kind: RunKind, outcome: &Outcome) -> Self {
        Self {
            loop_name: loop_name.to_string(),
            kind,
            run: None,
            status: outcome.status(),
            error: outcome.reason(),
            cards: vec![],
            alert: None,
            receipt: None,
            result: None,
            remarks: vec![],
            usage: Usage::default(),
            items: None,
            output: None,
            went_well_under: None,
            planned: None,
        }
    }
}
