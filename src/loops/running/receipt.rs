//! `receipt.md`: how a run ended, and the vault's own evidence that a slot has run.

use jiff::Timestamp;

use super::state::{self, Gathered};
use crate::loops::define::Loop;
use crate::sys::status::Status;
use crate::sys::{Error, clock, text};
use crate::vault::{Change, Note, Vault, inert, names, properties};

const FILE: &str = "receipt.md";
const MOST_LISTED: usize = 200;

pub(super) struct Receipt<'a> {
    pub run: &'a str,
    pub kind: &'a str,
    pub prompt: &'a str,
    pub slot: Option<Timestamp>,
    pub started: Timestamp,
    pub status: Status,
    pub error: Option<&'a Error>,
    pub gathered: &'a Gathered,
    /// Links to the records that it published or acted on.
    pub records: Vec<String>,
}

pub fn path(subject: &Loop, run: &str) -> String {
    names::join(&state::folder(subject, run), FILE)
}

impl Receipt<'_> {
    pub fn write(&self, subject: &Loop) -> Change {
        let Gathered { files, changed, refusals, remarks, models, laps, usage, .. } = self.gathered;
        let facts = [
            ("run", self.run.to_string()),
            ("kind", self.kind.to_string()),
            ("status", self.status.name().to_string()),
            ("prompt", self.prompt.to_string()),
            ("slot", self.slot.map(clock::utc).unwrap_or_default()),
            ("started", clock::utc(self.started)),
            ("ended", clock::utc(clock::now())),
            ("model", models.join(", ")),
            ("laps", laps.to_string()),
            ("tokens", usage.tokens().to_string()),
            ("input_tokens", usage.input.to_string()),
            ("cached_tokens", usage.cached.to_string()),
            ("output_tokens", usage.output.to_string()),
            ("cost", usage.cost.map(|cost| format!("{cost:.4}")).unwrap_or_default()),
        ];
        let mut note = properties::block(facts.into_iter().filter(|(_, value)| !value.is_empty()));
        note += &format!("# {}: {}\n", inert::line(self.run), self.status.name());
        note += &self.error.map(|error| format!("{}\n", inert::line(&error.to_string()))).unwrap_or_default();
        let folder = state::folder(subject, self.run);
        let as_text = |lines: &[String]| lines.iter().map(|line| inert::line(line)).collect::<Vec<_>>();
        for (heading, items) in [
            ("Proposals", self.records.clone()),
            ("Files", files.iter().map(|(name, _)| inert::link_to(&names::join(&folder, name))).collect()),
            (
                "Changed",
                changed
                    .iter()
                    .map(|path| if path.starts_with('/') { inert::line(path) } else { inert::link_to(path) })
                    .collect(),
            ),
            ("Refusals", as_text(refusals)),
            ("Remarks", as_text(remarks)),
        ] {
            if !items.is_empty() {
                note += &format!(
                    "\n## {heading}\n{}",
                    items.iter().take(MOST_LISTED).map(|item| format!("- {item}\n")).collect::<String>()
                );
            }
            if items.len() > MOST_LISTED {
                note += &format!("- and {}\n", text::count(items.len() - MOST_LISTED, "other"));
            }
        }
        Change::Create { path: path(subject, self.run), text: note }
    }
}

/// The receipts of a prompt note's own runs, newest first, each read only when it is reached.
fn receipts<'a>(
    vault: &'a Vault,
    subject: &Loop,
    prompt: &'a str,
    from_day: &str,
) -> impl Iterator<Item = Note> + use<'a> {
    let mut folders = vault.list(&subject.path("runs")).unwrap_or_default();
    folders.retain(|folder| folder.is_folder && folder.name() >= from_day);
    // `-10` comes after `-9`.
    folders.sort_by_cached_key(|folder| {
        (text::head(folder.name(), 10).to_string(), folder.path.len(), folder.path.clone())
    });
    let notes = folders
        .into_iter()
        .rev()
        .filter_map(|folder| vault.note(&names::join(&folder.path, FILE)).ok().flatten());
    notes.filter(move |note| {
        note.get_text("kind") == Some("run") && note.get_text("prompt").unwrap_or_default() == prompt
    })
}

/// When the last good run began.
pub fn last_good(vault: &Vault, subject: &Loop, prompt: &str) -> Option<Timestamp> {
    receipts(vault, subject, prompt, "")
        .filter(|note| status(note) == Some(Status::Ok))
        .find_map(|note| note.get_text("started")?.parse().ok())
}

/// Whether the vault shows that this slot has run.
pub fn covers(vault: &Vault, subject: &Loop, prompt: &str, slot: Timestamp) -> bool {
    let day_before =
        clock::before(slot, std::time::Duration::from_secs(86_400)).strftime("%Y-%m-%d").to_string();
    let slots = receipts(vault, subject, prompt, &day_before)
        .filter_map(|note| note.get_text("slot")?.parse::<Timestamp>().ok());
    slots.take_while(|ran| *ran >= slot).any(|ran| ran == slot)
}

pub(super) fn status(receipt: &Note) -> Option<Status> {
    Status::parse(receipt.get_text("status")?)
}
