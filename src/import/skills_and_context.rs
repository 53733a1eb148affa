//! Skills and context files. They are copied into the vault, so that OpenClaw can be removed.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::files;
use super::home::{items, members, texts};
use super::plan::Plan;
use crate::contract::keys::Key;
use crate::contract::skills;
use crate::sys::{Context, Result, text};
use crate::vault::{Note, VaultPath, inert, names, path_text};

/// What OpenClaw gives every scheduled run.
const CONTEXT: [&str; 4] = ["AGENTS.md", "SOUL.md", "IDENTITY.md", "USER.md"];
/// In the loops folder.
const CONTEXT_FOLDER: &str = "_openclaw";
const MAX_FILES: usize = 200;
const FILE_LIMIT: u64 = 1 << 20;
/// What installing or versioning a skill leaves in it.
const LEFTOVERS: [&str; 6] = [".git", ".gitignore", ".clawhub", ".clawdhub", ".DS_Store", "__pycache__"];

struct SkillFile {
    /// From the skill's folder.
    path: String,
    text: String,
    is_program: bool,
}

/// Adds the files under `inner` to `files`. False if there is one that does not belong in a vault.
fn gather(folder: &Path, inner: &str, files: &mut Vec<SkillFile>) -> Result<bool> {
    let parent = folder.join(inner);
    let entries = fs::read_dir(&parent).and_then(Iterator::collect);
    let mut entries: Vec<fs::DirEntry> = entries.about(parent.display(), "list it")?;
    entries.retain(|entry| !LEFTOVERS.iter().any(|name| entry.file_name() == *name));
    entries.sort_by_key(|entry| entry.file_name());

    for entry in entries {
        let path = match entry.file_name().to_str() {
            Some(name) if names::is_legal(name) => path_text::join(inner, name),
            _ => return Ok(false),
        };
        let metadata = entry.metadata().about(entry.path().display(), "read it")?;
        if metadata.is_dir() {
            if path.len() >= 400 || !gather(folder, &path, files)? {
                return Ok(false);
            }
            continue;
        }
        if !metadata.is_file() || metadata.len() > FILE_LIMIT || files.len() >= MAX_FILES {
            return Ok(false);
        }

        let bytes = fs::read(entry.path()).about(entry.path().display(), "read it")?;
        match String::from_utf8(bytes) {
            Ok(text) if !text.contains('\0') => {
                files.push(SkillFile { path, text, is_program: metadata.permissions().mode() & 0o100 != 0 });
            }
            _ => return Ok(false),
        }
    }
    Ok(true)
}

impl Plan<'_> {
    /// In OpenClaw's order, in which an earlier folder wins a name.
    fn skill_folders(&self) -> Vec<PathBuf> {
        let home = &self.home;
        let agents = &self.home.settings["agents"];
        let listed = items(&agents["list"]).filter_map(|agent| agent["id"].as_str());
        let ids = members(&agents["entries"]).map(|(id, _)| id.as_str()).chain(listed).map(Some);
        let workspaces = [None].into_iter().chain(ids).filter_map(|id| home.workspace(id));
        let own = workspaces.flat_map(|folder| [folder.join("skills"), folder.join(".agents/skills")]);
        let extra = texts(&home.settings["skills"]["load"]["extraDirs"]).unwrap_or_default();
        own.chain(home.folder.iter().map(|folder| folder.join("skills")))
            .chain(extra.iter().map(|it| home.locate(it)))
            .collect()
    }

    pub(super) fn import_skills(&mut self) {
        let known = skills::files(&self.workspace.skill_folders());
        let mut brought = Vec::<PathBuf>::new();
        for file in skills::files(&self.skill_folders()) {
            let folder = file.parent().unwrap_or(&file);
            let name = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let settings = self.home.settings["skills"]["entries"][&name].clone();
            if settings["enabled"] == false {
                self.note(format!("The skill {name} is left out, since it was disabled."));
                continue;
            }
            self.has_skills = true;
            if brought.iter().any(|outer| folder.starts_with(outer)) {
                continue;
            }
            brought.push(folder.to_path_buf());
            match files::text(&file) {
                Ok(text) => self.import_skill_keys(&text, &name, &settings),
                Err(error) => {
                    self.note(format!("The keys of the skill {name} are left out: {}.", error.summary()))
                }
            }
            if !known.contains(&file) {
                self.import_skill(folder, &name);
            }
        }
    }

    fn import_skill(&mut self, folder: &Path, name: &str) {
        let place = self.workspace.settings.folder(Key::SkillsFolder).join(&names::legal(name));
        if !self.is_free(&place) {
            // Say nothing only if this skill is known to be there already.
            let main = |folder: &Path| fs::read(folder.join("SKILL.md"));
            let both = (main(&self.workspace.vault.locate(&place)), main(folder));
            if !matches!(both, (Ok(ours), Ok(theirs)) if ours == theirs) {
                self.note(format!(
                    "The skill in {} is left out, since {place} has its name.",
                    folder.display()
                ));
            }
            return;
        }

        let mut files = vec![];
        let why = match gather(folder, "", &mut files) {
            Ok(true) if files.iter().all(|file| self.home.keys_in(&file.text).is_empty()) => {
                return self.copy_skill(&place, files);
            }
            Ok(_) => "holds a key or files that do not belong in a vault".to_string(),
            Err(error) => format!("cannot be copied ({})", error.summary()),
        };

        self.additions.add_skill_path(folder.display().to_string());
        self.note(format!("The skill {name} {why}, so it is used where it is. Keep {}.", folder.display()));
    }

    fn copy_skill(&mut self, place: &VaultPath, files: Vec<SkillFile>) {
        self.taken.insert(names::fold(place));
        for file in files {
            let path = place.join(&file.path);
            if file.is_program {
                self.executables.push(path.clone());
            }
            self.create(path, file.text);
        }
    }

    /// The variables that a skill names become secrets, for a loop to be granted.
    fn import_skill_keys(&mut self, skill: &str, name: &str, settings: &serde_json::Value) {
        let named = self.home.named_in(skill).into_iter().filter(|it| super::keys::is_secret_name(it));
        let mut keys: Vec<_> =
            named.filter_map(|variable| Some((self.home.variable(&variable)?, variable))).collect();
        let primary = skill.split_once("primaryEnv").and_then(|(_, rest)| {
            rest.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').find(|word| !word.is_empty())
        });

        keys.extend(self.home.key(&settings["apiKey"]).zip(primary.map(str::to_string)));
        for (key, variable) in keys {
            let secret = self.additions.secret(&variable, key);
            self.note(format!("A loop that uses the skill {name} needs {secret} in `allow_secrets`."));
        }
    }

    /// The vault's paths for an agent's context files.
    pub(super) fn context(&mut self, agent: Option<&str>) -> Vec<String> {
        let Some(folder) = self.home.workspace(agent).filter(|folder| files::may_exist(folder)) else {
            return vec![];
        };

        let folder = match folder.canonicalize() {
            Ok(folder) => folder,
            Err(cause) => {
                self.note(format!("The context files in {} are left out: {cause}.", folder.display()));
                return vec![];
            }
        };

        let inside = folder
            .strip_prefix(self.workspace.vault.root())
            .ok()
            .and_then(|inner| VaultPath::parse(inner.to_str()?));
        let is_usual = self.home.workspace(None) == self.home.workspace(agent);
        let shared = self.workspace.settings.loop_folder(CONTEXT_FOLDER);
        let place = if is_usual { shared } else { shared.join(&names::legal(agent.unwrap_or_default())) };
        let mut paths = vec![];
        for name in CONTEXT.into_iter().filter(|name| files::may_be_file(&folder.join(name))) {
            let path = inside.as_ref().unwrap_or(&place).join(name);
            match files::text(&folder.join(name)) {
                Ok(text) if text.trim().is_empty() => continue,
                Ok(_) if !self.is_free(&path) => {}
                Ok(text) if text.len() as u64 <= FILE_LIMIT => {
                    let (text, secrets) = self.move_keys(&text, path_text::stem(name));
                    if !secrets.is_empty() {
                        self.note(format!(
                            "{path} names {} in the config, in place of {}.",
                            secrets.join(", "),
                            text::count(secrets.len(), "key")
                        ));
                    }
                    let is_readable = Note::parse(&path, text.clone()).problem.is_none();
                    self.create(path.clone(), if is_readable { text } else { inert::fence(&text).into() });
                }
                unusable => {
                    let why =
                        unusable.map_or_else(|error| error.message, |_| "it is larger than 1 MB".into());
                    self.note(format!("{} is left out: {why}.", folder.join(name).display()));
                    continue;
                }
            }
            paths.push(path.to_string());
        }
        paths
    }
}
