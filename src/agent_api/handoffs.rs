//! `next_thread.md`: what one run or session leaves for the next. The one before it is kept beside it.

use serde::Deserialize;
use serde_json::{Value, json};

use super::quota::{self, Added, Via};
use super::refusal::{Fault, Refusal, unusable, within};
use crate::contract::Loop;
use crate::sys::{Error, Result, clock, text};
use crate::vault::{Change, Markdown, Untrusted, Vault, VaultPath, inert, names, path_text, properties};
use crate::workspace::{HANDOFFS_FOLDER, Workspace};

pub const USUAL_TOPIC: &str = "general";
const FILE: &str = "next_thread.md";
const PREVIOUS: &str = "next_thread.previous.md";

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Handoff {
    pub topic: Option<String>,
    /// Without it, the handoff is read.
    pub text: Option<String>,
}

pub fn check(text: &str, most: usize) -> Result<(), Refusal> {
    within("the handoff", text, most)?;
    match inert::visible(text).trim() {
        "" => Err(unusable(
            "the handoff is blank",
            "Say what is in flight, what to pick up and what not to touch.",
        )),
        _ => Ok(()),
    }
}

/// The text of a folder's handoff, and when it was written.
pub fn read(vault: &Vault, folder: &VaultPath) -> Result<Option<(String, Option<String>)>> {
    let note = vault.note(&folder.join(FILE))?;
    Ok(note.map(|note| (read_body(note.body()), note.get_text("updated").map(str::to_string))))
}

/// The other versions of a folder's handoff that sync has left.
pub fn conflict_copies(vault: &Vault, folder: &VaultPath) -> Result<Vec<VaultPath>> {
    let copies = vault.list_named(folder, |name| names::is_conflict_copy(name, path_text::stem(FILE)))?;
    Ok(copies.into_iter().map(|entry| entry.path).collect())
}

/// One for each such copy, in the folders of `loops` and of every topic.
pub fn conflicts(workspace: &Workspace, loops: &[Loop]) -> Result<Vec<Error>> {
    let topics = workspace.vault.list(&workspace.settings.loop_folder(HANDOFFS_FOLDER))?;
    let topics = topics.iter().filter(|entry| entry.is_folder).map(|entry| &entry.path);
    let mut problems = vec![];
    for folder in topics.chain(loops.iter().filter(|it| it.problems.is_empty()).map(|it| &it.folder)) {
        problems.extend(conflict_copies(&workspace.vault, folder)?.iter().map(conflict));
    }
    Ok(problems)
}

pub fn conflict(copy: &VaultPath) -> Error {
    let error = Error::new("sync left this second version of a handoff, which nobody is given").file(copy);
    error.fix(format!("Put what matters in {FILE}, and delete the copy."))
}

/// Without the blank lines around it, and with its first line's indentation.
fn trimmed(text: &str) -> &str {
    let blank = &text[..text.len() - text.trim_start().len()];
    text[blank.rfind('\n').map_or(0, |end| end + 1)..].trim_end()
}

fn read_body(body: &str) -> String {
    trimmed(&inert::read_document(&body.replace("\r\n", "\n"))).to_string()
}

/// Markdown, which is easier to read, if that gives the text back; else a code block, which always does.
fn body(text: &str) -> Markdown {
    let text = inert::visible(text);
    let document = Untrusted::new(trimmed(&text)).document();
    if read_body(&document) == trimmed(&text) { document } else { inert::exact(trimmed(&text)) }
}

pub fn write(vault: &Vault, folder: &VaultPath, text: &str) -> Result<Vec<Change>> {
    let path = folder.join(FILE);
    let body = body(text);
    let old = vault.note(&path)?;
    // Sent again, as after a timeout, it must not push the previous one out.
    if old.as_ref().is_some_and(|old| old.body() == &*body) {
        return Ok(vec![]);
    }
    let kept = old
        .filter(|old| !old.text.trim().is_empty())
        .map(|old| Change::put(vault, &folder.join(PREVIOUS), old.text));
    kept.into_iter()
        .chain([Change::put(
            vault,
            &path,
            properties::with_body([("updated", clock::utc(clock::now()))], &body),
        )])
        .collect()
}

/// Topics that differ in more than case and spacing get different folders.
fn folder(workspace: &Workspace, topic: &str) -> VaultPath {
    let topic = text::nfc(&text::one_line(topic)).to_lowercase();
    let name = names::legal(&topic);
    let name = if name == topic { name } else { format!("{name} {}", &text::digest([&topic])[..8]) };
    workspace.settings.loop_folder(HANDOFFS_FOLDER).join(&name)
}

pub fn exchange(
    workspace: &Workspace,
    Handoff { topic, text }: &Handoff,
    via: Via,
) -> Result<Value, Refusal> {
    let topic = topic.as_deref().unwrap_or(USUAL_TOPIC);
    within("the topic", topic, 200)?;
    let vault = &workspace.vault;
    let folder = folder(workspace, topic);
    if let Some(text) = text {
        check(text, 64_000)?;
        let writer = workspace.writer()?;
        let topics = usize::from(!vault.exists(&folder));
        quota::spend(workspace, via, Added { topics, bytes: text.len(), ..Added::default() })?;
        writer.commit("handoff", &write(vault, &folder, text)?)?;
    }
    let missing = || Refusal(Fault::Missing, Error::new("nothing has been handed off under this topic"));
    let (text, updated) = read(vault, &folder)?.ok_or_else(missing)?;
    Ok(
        json!({"topic": topic, "path": folder.join(FILE), "text": text, "updated": updated, "conflicts": conflict_copies(vault, &folder)?}),
    )
}
