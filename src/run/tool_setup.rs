//! What a model works with: the tools that a run or an action is granted, a scratch folder, and
//! the context notes and skills for its prompt.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use tracing::warn;

use super::spec::RunSpec;
use crate::contract::keys::{FOR_RUN, GrantKeys, Key};
use crate::contract::skills::Selection;
use crate::contract::{Credentials, Loop, Values, control, settings};
use crate::sys::stop::Stop;
use crate::sys::{Context, Error, Result, config, sandbox};
use crate::tools::{Grants, PathPolicy, ToolContext, Toolset};
use crate::vault::{NoteRef, VaultPath};
use crate::workspace::Workspace;

/// The most that one tool result adds to a request, however large the window.
const RESULT_LIMIT: usize = 50_000;
const CONTEXT_LIMIT: usize = 200_000;

pub struct ToolSetup {
    pub toolset: Toolset,
    /// Context notes and skills.
    pub briefing: String,
    _scratch: Scratch,
}

/// Emptied before use, since a run that was killed leaves its own behind, and removed after.
struct Scratch(PathBuf);

impl Scratch {
    fn new(path: &Path) -> Result<Self> {
        remove_folder(path);
        let made = config::private_folder(path).and_then(|()| path.canonicalize());
        made.map(Self).about(path.display(), "make the scratch folder")
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        remove_folder(&self.0);
    }
}

fn remove_folder(path: &Path) {
    match std::fs::remove_dir_all(path) {
        Err(cause) if cause.kind() != std::io::ErrorKind::NotFound => {
            warn!("{}: cannot empty the scratch folder: {cause}", path.display())
        }
        _ => {}
    }
}

impl ToolSetup {
    pub(super) fn for_run(spec: &RunSpec, credentials: &mut Credentials) -> Result<Self, Stop> {
        let user = spec.lead.as_ref().map_or(spec.kind.name(), |lead| &lead.definition.name);
        let setup = Self::new(spec.workspace, spec.definition, spec.values(), FOR_RUN, credentials, user);
        let mut setup = setup.map_err(Stop::blocked)?;
        setup.toolset.context.is_dry = spec.is_dry();
        Ok(setup)
    }

    /// `user` tells this scratch folder from the loop's others. The redactor of `credentials` learns
    /// the tools' own secrets. An error blocks the work.
    pub fn new(
        workspace: &Workspace,
        definition: &Loop,
        values: &Values,
        keys: &GrantKeys,
        credentials: &mut Credentials,
        user: &str,
    ) -> Result<Self> {
        let Workspace { vault, config, .. } = workspace;
        let grants = definition.grants(keys);
        let blame = |key| move |error: Error| values.blame(key, &definition.path(Loop::FILE), error);
        let blame_if_unplaced =
            |key| move |error: Error| if error.file.is_some() { error } else { blame(key)(error) };

        // The same path from run to run, so that a prompt which names it can be cached.
        let scratch = Scratch::new(
            &workspace.journal.folder.join("scratch").join(format!("{}.{user}", definition.name)),
        )?;
        if grants.offers("exec") {
            sandbox::self_test(&scratch.0).map_err(blame(if grants.opens_shell() {
                keys.tools
            } else {
                keys.commands
            }))?;
        }
        let notes = context_notes(workspace, values).map_err(blame_if_unplaced(Key::Context))?;
        let skills = Selection::new(&workspace.skill_folders(), values.list(Key::Skills), &grants.secrets)
            .map_err(blame(Key::Skills))?;

        let follow = |key| PathPolicy::follow_links(vault, values.list(key)).map_err(blame_if_unplaced(key));
        let grants = Grants { read: follow(keys.read)?, write: follow(keys.write)?, ..grants };
        let mut paths = PathPolicy::new(vault, config, &definition.folder, &grants)?;
        paths.scratch = scratch.0.clone();
        skills.named.iter().chain(&skills.others).for_each(|skill| paths.lend(skill.folder()));

        let context = ToolContext {
            grants,
            paths,
            // At about 4 bytes a token, this limits a result to a quarter of the window.
            max_result_bytes: credentials.room().unwrap_or(RESULT_LIMIT).min(RESULT_LIMIT),
            // They hold what models wrote, and would crowd out the owner's notes.
            unsearched: own_paths(workspace).collect(),
            secrets: credentials.secrets.clone(),
            redactor: credentials.redactor.clone(),
            consent: None,
            is_dry: false,
            memory: Default::default(),
        };
        let mut toolset = Toolset::new(context, config).map_err(blame(keys.tools))?;
        if toolset.can_write() {
            steering_files(workspace)?.iter().for_each(|path| toolset.context.paths.protect(path));
        }

        credentials.redactor = toolset.context.redactor.clone();
        let briefing = credentials.redactor.clean(&(notes + &skills.prompt(&scratch.0)?));
        Ok(Self { toolset, briefing, _scratch: scratch })
    }

    pub fn offers(&self, tool: &str) -> bool {
        self.toolset.context.grants.offers(tool)
    }
}

fn own_paths(workspace: &Workspace) -> impl Iterator<Item = VaultPath> {
    workspace.settings.own_folders().cloned().chain([settings::path()])
}

/// A link in `context` never leads by name alone to a pruned note, nor to a folder of models' writing.
fn may_be_context(workspace: &Workspace, path: &VaultPath) -> bool {
    let settings = &workspace.settings;
    let folders =
        [Key::PrunedFolder, Key::ReportsFolder, Key::CommandsFolder].map(|key| settings.folder(key));
    !workspace.is_bookkeeping(path)
        && !folders.into_iter().any(|folder| path.is_within(folder))
        && !path.file_name().starts_with("next_thread")
}

fn context_notes(workspace: &Workspace, values: &Values) -> Result<String> {
    let vault = &workspace.vault;
    let mut all = String::new();
    for written in values.list(Key::Context) {
        let missing = || {
            let error = Error::new(format!("the context note `{written}` does not exist"));
            error.fix("Give its path from the root of the vault, or a [[link]] to it.")
        };
        let path = NoteRef::parse(written)
            .resolve(vault, |path| may_be_context(workspace, path))?
            .ok_or_else(missing)?;
        let note = control::read(vault, &path, &vault.list(&path.parent())?)?.ok_or_else(missing)?;
        all += &format!("# Context: {path}\n{}\n\n", note.instructions());
    }
    if all.len() > CONTEXT_LIMIT {
        return Err(Error::new("the context notes are larger than 200 kB")
            .fix("Name fewer, and let the loop read the rest."));
    }
    Ok(all)
}

/// Everything that tells any loop what to do. No tool writes it, whatever is granted.
fn steering_files(workspace: &Workspace) -> Result<Vec<PathBuf>> {
    let vault = &workspace.vault;
    let mut paths: Vec<_> = own_paths(workspace).collect();

    let loops = workspace.loops()?;
    let all_values =
        loops.iter().flat_map(Loop::prompts).map(|prompt| &prompt.values).chain([&workspace.settings.values]);
    let context: BTreeSet<_> = all_values.flat_map(|values| values.list(Key::Context)).collect();
    for note in context.into_iter().map(|written| NoteRef::parse(written)) {
        // Protect this path for a link too: a new note there would become the link's target.
        paths.extend(note.path());
        if note.is_link {
            match note.candidates(vault, |path| may_be_context(workspace, path)) {
                Ok(candidates) => paths.extend(candidates),
                // That blocks the loop which has the link, and should block no other.
                Err(problem) => warn!("cannot follow the context link to {}: {problem}", note.target),
            }
        }
    }

    // A loop's or a skill's folder may be a symbolic link to somewhere else.
    for key in [Key::LoopsFolder, Key::SkillsFolder] {
        let entries = vault.list(workspace.settings.folder(key))?;
        paths.extend(entries.into_iter().filter(|entry| entry.is_link).map(|entry| entry.path));
    }
    Ok(paths.iter().map(|path| PathBuf::from(path.as_str())).chain(workspace.skill_folders()).collect())
}
