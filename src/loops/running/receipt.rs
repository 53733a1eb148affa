//! `receipt.md`: how a run ended, and the vault's own evidence that a slot has run.

use jiff::Timestamp;

use super::state::{self, Gathered};
use crate::loops::Workspace;
use crate::loops::define::Loop;
use crate::sys::status::Status;
use crate::sys::{Error, Result, clock, text};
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
    /// Links to the records and reports that it published or acted on.
    pub records: Vec<String>,
}

pub fn path(subject: &Loop, run: &str) -> String {
    names::join(&state::folder(subject, run), FILE)
}

/// As [`path`], for the run that made one of the loop's proposals, which may be another loop's.
pub fn of_proposal(workspace: &Workspace, subject: &Loop, run: &str) -> String {
    let lead =
        (names::parent(run) != subject.name).then(|| workspace.find_loop(names::parent(run)).ok()).flatten();
    path(lead.as_ref().unwrap_or(subject), run)
}

impl Receipt<'_> {
    /// That of a run which resumed takes the place of the one that said it was interrupted.
    pub fn write(&self, vault: &Vault, subject: &Loop) -> Result<Change> {
        let Gathered { files, changed, refusals, remarks, models, laps, usage, .. } = self.gathered;
        let facts = [
            ("run", self.run.to_string()),
            ("kind", self.kind.to_string()),
            ("status", self.status.name().to_string()),
            ("states", self.gathered.states.join(" → ")),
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
        let mut note = format!("# {}: {}\n", inert::line(self.run), self.status.name());
        note += &self.error.map(|error| format!("{}\n", inert::line(&error.to_string()))).unwrap_or_default();
        let folder = state::folder(subject, self.run);
        let as_text = |lines: &[String]| lines.iter().map(|line| inert::line(line)).collect::<Vec<_>>();
        for (heading, items) in [
            ("Published", self.records.clone()),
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
        let written = files.iter().map(|(name, _)| names::join(&folder, name));
        let mut facts: Vec<_> = facts.into_iter().filter(|(_, value)| !value.is_empty()).collect();
        facts.push(("digest", digest(vault, facts.len(), &note, written)));
        Change::put(vault, &path(subject, self.run), properties::block(facts) + &note)
    }
}

/// Of how many other properties a receipt has, its body and its run's files, as they are now.
fn digest(vault: &Vault, properties: usize, body: &str, files: impl Iterator<Item = String>) -> String {
    let texts = files.map(|path| vault.text(&path).ok().flatten().unwrap_or_default());
    format!(
        "d-{}",
        text::digest(
            texts.chain([properties.to_string(), body.to_string()]).map(|text| text.replace("\r\n", "\n"))
        )
    )
}

/// The files of a run, its receipt last, if they are all still just as the runtime wrote them.
pub fn untouched_files(vault: &Vault, receipt: &Note) -> Option<Vec<String>> {
    let (outline, folder) = (receipt.outline(), names::parent(&receipt.path));
    let section = outline.headings.iter().position(|heading| heading.text == "Files");
    let section = section.map(|index| outline.section(index, receipt.text.len())).unwrap_or_default();
    let links = outline.links.iter().filter(|link| section.contains(&link.span.start));
    let mut files: Vec<_> =
        links.map(|link| format!("{folder}/{}.md", names::file_name(&link.target))).collect();
    let is_untouched = receipt.get_text("digest")?
        == digest(vault, receipt.properties.len() - 1, receipt.body(), files.iter().cloned());
    files.push(receipt.path.clone());
    is_untouched.then_some(files)
}

/// A loop's receipts from a day on, newest first, each read only when it is reached.
pub fn all<'a>(
    vault: &'a Vault,
    subject: &Loop,
    from_day: &str,
) -> impl DoubleEndedIterator<Item = Note> + use<'a> {
    let runs = subject.path("runs");
    let mut folders = vault.names(&runs);
    folders.retain(|name| name.as_str() >= from_day);
    // `-10` comes after `-9`.
    folders.sort_by(|a, b| (text::head(b, 10), b.len(), b).cmp(&(text::head(a, 10), a.len(), a)));
    folders.into_iter().filter_map(move |name| vault.note(&format!("{runs}/{name}/{FILE}")).ok().flatten())
}

/// Those of a prompt note's own runs.
fn receipts<'a>(
    vault: &'a Vault,
    subject: &Loop,
    prompt: &'a str,
    from_day: &str,
) -> impl Iterator<Item = Note> + use<'a> {
    all(vault, subject, from_day).filter(move |note| {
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

pub fn status(receipt: &Note) -> Option<Status> {
    Status::parse(receipt.get_text("status")?)
}
