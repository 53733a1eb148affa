//! Grants, and the tools that touch the world now. Knows nothing of loops or proposals.

mod changes;
mod exec;
mod files;
mod grants;
mod reach;
mod search;
mod servers;
mod web;

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

pub use changes::NAMES as CHANGING;
pub use grants::Grants;
pub use reach::{Place, Reach};
pub use servers::Servers;
pub use web::{Engine, is_host_pattern};

use crate::agent::{Call, ToolSpec};
use crate::sys::secret::{Redactor, Secret};
use crate::sys::text;
use crate::vault::Change;

/// What came of a call.
#[derive(Default)]
pub struct Outcome {
    pub text: String,
    /// Follows the text, such as how to get the rest.
    pub notice: Option<String>,
    /// What was seen of the world, and where. A call that only changes something has none.
    pub seen: Vec<(Origin, String)>,
    /// The tool ran, and what it ran failed.
    pub is_error: bool,
    /// For the caller to commit.
    pub change: Option<Change>,
}

#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    /// A file in the vault.
    Note(String),
    /// Anything else: an address, a path, or a description.
    Other(String),
}

impl Outcome {
    fn seen(origin: Origin, text: String) -> Self {
        Self { seen: vec![(origin, text.clone())], text, ..Self::default() }
    }

    fn with_notice(self, notice: Option<String>) -> Self {
        Self { notice, ..self }
    }
}

/// Asks the owner a question at the terminal.
pub type Consent = Box<dyn FnMut(&str) -> bool>;

pub struct Tools {
    pub grants: Grants,
    pub reach: Reach,
    /// The most bytes in one result.
    pub budget: usize,
    /// Vault folders that `search_notes` leaves out.
    pub unsearched: Vec<String>,
    pub secrets: Vec<(String, Secret)>,
    pub redactor: Redactor,
    pub servers: Servers,
    pub engine: Option<Engine>,
    pub consent: Option<Consent>,
    /// The shell may write only in the scratch folder.
    pub is_dry: bool,
    pub memory: Memory,
}

/// What the tools remember from call to call.
#[derive(Default)]
pub struct Memory {
    read: HashMap<PathBuf, Seen>,
    /// The files that hold the whole of a long result, each with where that came from.
    spilled: HashMap<PathBuf, Origin>,
}

/// A file as the model last saw it.
struct Seen {
    /// A digest of all of it.
    stamp: String,
    /// How many bytes from its start the model was shown, with no gap.
    known: u64,
}

impl Tools {
    pub fn specs(&self) -> Vec<ToolSpec> {
        let own = [
            files::specs(),
            vec![search::spec()],
            changes::specs(),
            vec![exec::spec(&self.grants)],
            web::specs(&self.grants),
        ]
        .concat();
        own.into_iter().chain(self.servers.specs()).filter(|spec| self.grants.offers(&spec.name)).collect()
    }

    /// Runs one of the tools in [`Self::specs`]. An error is for the model to read.
    pub fn call(&mut self, call: &Call, time_left: Duration) -> Result<Outcome, String> {
        let given = &call.arguments;
        let outcome = match call.name.as_str() {
            "read" => arguments(given).and_then(|given| files::read(self, given)),
            "ls" => arguments(given).and_then(|given| files::ls(self, given)),
            "search_notes" => arguments(given).and_then(|given| search::search(self, given)),
            "write" => arguments(given).and_then(|given| changes::write(self, given)),
            "edit" => arguments(given).and_then(|given| changes::edit(self, given)),
            "move" => arguments(given).and_then(|given| changes::rename(self, given)),
            "exec" => arguments(given).and_then(|given| exec::exec(self, given, time_left)),
            "web_fetch" => arguments(given).and_then(|given| web::fetch(self, given, time_left)),
            "web_search" => arguments(given).and_then(|given| web::search(self, given, time_left)),
            _ => self.servers.call(call, time_left),
        };
        let mut outcome = outcome.map_err(|why| text::clip(&self.redactor.clean(&why), self.budget))?;
        // Before the cut, which could leave half of a secret.
        outcome.text = self.redactor.clean(&outcome.text);
        for (Origin::Note(place) | Origin::Other(place), seen) in &mut outcome.seen {
            (*place, *seen) = (self.redactor.clean(place), self.redactor.clean(seen));
        }
        Ok(if outcome.text.len() > self.budget && !["read", "ls"].contains(&call.name.as_str()) {
            self.spill(outcome)
        } else {
            outcome
        })
    }

    /// Cuts a long result, and keeps the whole of it where the model can read on.
    fn spill(&mut self, mut outcome: Outcome) -> Outcome {
        let (whole, start) = (outcome.text.clone(), text::head(&outcome.text, self.budget));
        let shown = start
            .rfind('\n')
            .filter(|end| *end > start.len() / 2)
            .map_or(start, |end| &start[..=end])
            .to_string();
        // Named by its content, so that one call gives one result.
        let path = self.reach.scratch.join(format!("output-{}.txt", &text::digest([&whole])[..8]));
        let way = match std::fs::File::create_new(&path)
            .and_then(|mut file| std::io::Write::write_all(&mut file, whole.as_bytes()))
        {
            Err(cause) if cause.kind() != std::io::ErrorKind::AlreadyExists => "Ask for less.".to_string(),
            _ if self.grants.offers("read") => format!(
                "Read on with path={} and offset={}.",
                path.display(),
                // `read` counts each result's worth of a longer line as a line.
                shown.matches('\n').count().max(1) + 1
            ),
            _ if self.grants.opens_shell() => format!("All of it is in {}.", path.display()),
            _ => "Ask for less.".to_string(),
        };
        self.memory.spilled.extend(outcome.seen.first().map(|(origin, _)| (path, origin.clone())));
        outcome.seen.iter_mut().for_each(|(_, seen)| seen.truncate(seen.floor_char_boundary(shown.len())));
        let notice = format!(
            "Cut at {} of {} bytes. {way} {}",
            shown.len(),
            whole.len(),
            outcome.notice.unwrap_or_default()
        );
        Outcome { text: shown, notice: Some(notice.trim_end().to_string()), ..outcome }
    }

    /// A path that the grants cover, or that the owner allows now, if there is one to ask.
    fn place(&mut self, path: &str, to_write: bool) -> Result<Place, String> {
        let judge = |reach: &Reach| if to_write { reach.for_writing(path) } else { reach.for_reading(path) };
        judge(&self.reach).or_else(|refusal| {
            let mut wider = self.reach.clone();
            wider.widen(path, to_write);
            let (place, consent) = judge(&wider).ok().zip(self.consent.as_mut()).ok_or(refusal)?;
            let extent = if place.real.is_dir() { " and what is in it" } else { "" };
            if !consent(&format!(
                "{} {}{extent}",
                if to_write { "write" } else { "read" },
                place.real.display()
            )) {
                return Err(format!("the owner did not allow `{path}`"));
            }
            self.reach = wider;
            Ok(place)
        })
    }
}

/// A call's arguments as a type. Models send `null` for what they mean to leave out.
pub fn arguments<T: DeserializeOwned>(given: &Map<String, Value>) -> Result<T, String> {
    let present =
        given.iter().filter(|(_, value)| !value.is_null()).map(|(key, value)| (key.clone(), value.clone()));
    serde_json::from_value(Value::Object(present.collect()))
        .map_err(|cause| format!("wrong arguments: {cause}"))
}
