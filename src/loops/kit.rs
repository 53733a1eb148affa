//! What a model works with: the tools that one side of a contract grants, a scratch folder, and
//! the context notes and skills for its prompt.

use std::path::{Path, PathBuf};

use super::Workspace;
use super::define::keys::{GrantKeys, Key};
use super::define::{Loop, Ready, Values, control, settings};
use super::skills::{self, Selection};
use crate::sys::{Context, Error, Result, config, sandbox};
use crate::tools::{Engine, Memory, Reach, Servers, Tools};
use crate::vault::names;

/// The most that one tool result adds to a request, however large the window.
const RESULT_LIMIT: usize = 50_000;
const CONTEXT_LIMIT: usize = 200_000;

pub struct Kit {
    pub tools: Tools,
    /// Context notes and skills.
    pub briefing: String,
    _scratch: Scratch,
}

/// Emptied before use, since a run that was killed leaves its own behind, and removed after.
struct Scratch(PathBuf);

impl Scratch {
    fn new(path: &Path) -> Result<Self> {
        let _ = std::fs::remove_dir_all(path);
        config::private_folder(path)
            .and_then(|()| path.canonicalize())
            .map(Self)
            .about(path.display(), "make the scratch folder")
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(&self.0);
    }
}

impl Kit {
    /// `user` tells this scratch folder from the loop's others. An error blocks the work.
    pub fn new(
        workspace: &Workspace,
        subject: &Loop,
        values: &Values,
        keys: &GrantKeys,
        ready: &mut Ready,
        user: &str,
    ) -> Result<Self> {
        let (grants, config) = (subject.grants(keys), &workspace.config);
        let blame = |key| move |error| values.blame(key, &subject.path(Loop::FILE), error);
        // The same path from run to run, so that a prompt which names it can be cached.
        let scratch =
            Scratch::new(&workspace.journal.folder.join("scratch").join(format!("{}.{user}", subject.name)))?;
        if grants.offers("exec") {
            sandbox::self_test(&scratch.0).map_err(blame(if grants.opens_shell() {
                keys.tools
            } else {
                keys.commands
            }))?;
        }
        let context = context(workspace, values)
            .map_err(|error| if error.file.is_some() { error } else { blame(Key::Context)(error) })?;
        let selection = Selection::new(workspace, values.list(Key::Skills), &grants.secrets)
            .map_err(blame(Key::Skills))?;
        let mut reach = Reach::new(&workspace.vault, config, &subject.folder, &grants)?;
        reach.scratch = scratch.0.clone();
        selection.named.iter().chain(&selection.others).for_each(|skill| reach.lend(skill.folder()));
        if grants.offers("exec") || crate::tools::CHANGING.iter().any(|tool| grants.offers(tool)) {
            steering_files(workspace)?.iter().for_each(|path| reach.protect(path));
        }
        let engine = grants
            .offers("web_search")
            .then(|| Engine::new(config, &mut ready.redactor))
            .transpose()
            .map_err(blame(keys.tools))?;
        let servers = Servers::connect(&grants, config, &ready.secrets, &mut ready.redactor)
            .map_err(blame(keys.tools))?;
        let tools = Tools {
            // One byte for each token of the window is about a quarter of it.
            budget: ready.room().unwrap_or(RESULT_LIMIT).min(RESULT_LIMIT),
            // They hold what models wrote, and would crowd out the owner's notes.
            unsearched: workspace
                .settings
                .own_folders()
                .chain([settings::FILE])
                .map(str::to_string)
                .collect(),
            secrets: ready.secrets.clone(),
            redactor: ready.redactor.clone(),
            consent: None,
            is_dry: false,
            memory: Memory::default(),
            grants,
            reach,
            servers,
            engine,
        };
        Ok(Self {
            tools,
            briefing: ready.redactor.clean(&(context + &selection.prompt(&scratch.0))),
            _scratch: scratch,
        })
    }
}

/// A context note's path, from a path or a link, with or without its ending.
fn context_path(written: &str) -> Option<String> {
    let name = written.trim_start_matches("[[").trim_end_matches("]]").split('|').next()?;
    names::tidy(name).map(|path| if path.ends_with(".md") { path } else { path + ".md" })
}

fn context(workspace: &Workspace, values: &Values) -> Result<String> {
    let mut all = String::new();
    for written in values.list(Key::Context) {
        let missing = || {
            Error::new(format!("the context note `{written}` does not exist"))
                .fix("Give its path from the root of the vault.")
        };
        let path = context_path(written).ok_or_else(missing)?;
        let note = control::read(&workspace.vault, &path, &workspace.vault.list(names::parent(&path))?)?
            .ok_or_else(missing)?;
        all += &format!("# Context: {path}\n{}\n\n", note.instructions());
    }
    if all.len() > CONTEXT_LIMIT {
        Err(Error::new("the context notes are larger than 200 kB")
            .fix("Name fewer, and let the loop read the rest."))
    } else {
        Ok(all)
    }
}

/// Everything that tells any loop what to do: no tool writes it, whatever is granted.
fn steering_files(workspace: &Workspace) -> Result<Vec<PathBuf>> {
    let loops = workspace.loops()?;
    let all_values =
        loops.iter().flat_map(Loop::prompts).map(|prompt| &prompt.values).chain([&workspace.settings.values]);
    let context =
        all_values.flat_map(|values| values.list(Key::Context)).filter_map(|written| context_path(written));
    let own = workspace.settings.own_folders().chain([settings::FILE]).map(str::to_string);
    // A loop's or a skill's folder may be a link to somewhere else.
    let linked = [Key::LoopsFolder, Key::SkillsFolder]
        .into_iter()
        .flat_map(|key| workspace.vault.list(workspace.settings.folder(key)).unwrap_or_default());
    let linked = linked.filter(|entry| entry.is_link).map(|entry| entry.path);
    Ok(own.chain(context).chain(linked).map(PathBuf::from).chain(skills::folders(workspace)).collect())
}
