//! `new`: a loop's folder from a template that is built into the binary.

use super::Workspace;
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
];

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
    let changes: Vec<_> = chosen
        .files
        .iter()
        .map(|(file, text)| Change::Create { path: names::join(&folder, file), text: text.to_string() })
        .collect();
    writer.commit("new", &changes)?;
    Ok(changes.iter().rev().map(|change| change.path().to_string()).collect())
}
