//! `new`: a loop's folder from a template that is built into the binary.

use super::Workspace;
use super::deciding::requests;
use super::define::keys::Key;
use crate::sys::{Error, Result};
use crate::vault::{Change, names};

pub struct Template {
    pub name: &'static str,
    pub about: &'static str,
    files: &'static [(&'static str, &'static str)],
}

macro_rules! template {
    ($name:literal, $about:literal, $($file:literal),+) => {
        Template { name: $name, about: $about, files: &[$(($file, include_str!(concat!("../../templates/", $name, "/", $file)))),+] }
    };
}

pub const TEMPLATES: &[Template] = &[
    template!("blank", "A contract and a prompt note to fill in", "prompt.md", "LOOP.md"),
    template!(
        "follow-ups",
        "Finds promises and loose ends in your new notes, and offers each as a task",
        "prompt.md",
        "LOOP.md"
    ),
    template!(
        "digest",
        "A morning note from yesterday's notes and some feeds, with nothing to approve",
        "prompt.md",
        "LOOP.md"
    ),
    template!(
        "link-finder",
        "Finds lists that would welcome one of your articles, and opens a pull request from a ticket",
        "excluded.md",
        "prompt.md",
        "prompt-tier2.md",
        "LOOP.md"
    ),
    template!(
        "tidy-downloads",
        "A skill and a loop that archive downloads older than 30 days, and never delete",
        "skill/archive.sh",
        "skill/SKILL.md",
        "prompt.md",
        "LOOP.md"
    ),
    template!("gardener", "A weekly score for the vault, and notes to prune; `init` makes it", "LOOP.md"),
    template!(
        "failure-watcher",
        "Diagnoses loops that keep failing, in one card with quoted evidence",
        "LOOP.md"
    ),
    template!("assistant", "Whom `chat` and your own tickets talk to; `init` makes it", "LOOP.md"),
];

const GARDENER: &str = "gardener";
pub const ASSISTANT: &str = "assistant";

/// Gives the paths that it made. With no template named, one of the loop's own name is used, else the blank.
pub fn create(workspace: &Workspace, name: &str, template: Option<&str>) -> Result<Vec<String>> {
    if names::legal(name) != name {
        return Err(Error::usage(format!("`{name}` cannot be a folder's name on every device"))
            .fix(format!("Try \"{}\".", names::legal(name))));
    }
    let named = |name: &str| TEMPLATES.iter().find(|template| template.name == name);
    let chosen =
        template.map_or(named(names::unnumbered(name)).or(TEMPLATES.first()), named).ok_or_else(|| {
            let known: Vec<_> = TEMPLATES.iter().map(|template| template.name).collect();
            Error::usage(format!("there is no template `{}`", template.unwrap_or_default()))
                .fix(format!("Use one of {}.", known.join(", ")))
        })?;
    let writer = workspace.writer()?;
    if let Ok(existing) = workspace.find_loop(name) {
        return Err(Error::new(format!("there is a loop named {} already", existing.name))
            .file(existing.folder)
            .fix("Choose another name."));
    }
    let folder = workspace.settings.loop_folder(name);
    // `LOOP.md` is last in each template, so a daemon never sees half of a loop.
    let place = |file: &str| match file.strip_prefix("skill/") {
        Some(file) => format!("{}/{}/{file}", workspace.settings.folder(Key::SkillsFolder), chosen.name),
        None => names::join(&folder, file),
    };
    // A skill that is there already may have been made the owner's own.
    let files = chosen
        .files
        .iter()
        .filter(|(file, _)| !file.starts_with("skill/") || !workspace.vault.exists(&place(file)));
    let changes: Vec<_> =
        files.map(|(file, text)| Change::Create { path: place(file), text: text.to_string() }).collect();
    writer.commit("new", &changes)?;
    Ok(changes.iter().rev().map(|change| change.path().to_string()).collect())
}

/// What a vault starts with. `is_first` is for one that had no settings until now. Gives the paths that it made.
pub fn furnish(workspace: &Workspace, is_first: bool) -> Result<Vec<String>> {
    let mut created = vec![];
    if workspace.find_loop(ASSISTANT).is_err() {
        created.extend(create(workspace, ASSISTANT, None)?);
    }
    let path = names::join(workspace.settings.folder(Key::TicketsFolder), "New ticket.md");
    if is_first && workspace.find_loop(GARDENER).is_err() {
        created.extend(create(workspace, GARDENER, None)?);
    }
    if is_first {
        requests::disown_ticked(workspace)?;
    }
    if is_first && !workspace.vault.exists(&path) {
        created.push(path.clone());
        workspace.writer()?.commit(
            "init",
            &[Change::Create { path, text: include_str!("../../templates/ticket.md").into() }],
        )?;
    }
    Ok(created)
}
