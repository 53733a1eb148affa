//! Skills and context files. They are copied into the vault, so that OpenClaw can be removed.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::files;
use super::home::{items, members, texts};
use super::plan::Plan;
use crate::loops::define::keys::Key;
use crate::loops::skills;
use crate::sys::text;
use crate::vault::{Note, inert, names};

/// What OpenClaw gives every scheduled run.
const CONTEXT: [&str; 4] = ["AGENTS.md", "SOUL.md", "IDENTITY.md", "USER.md"];
/// In the loops folder.
const CONTEXT_FOLDER: &str = "_openclaw";
const MOST_FILES: usize = 200;
const FILE_LIMIT: u64 = 1 << 20;
/// What installing or versioning a skill leaves in it.
const LEFTOVERS: [&str; 6] = [".git", ".gitignore", ".clawhub", ".clawdhub", ".DS_Store", "__pycache__"];

/// A file of a skill: its path from the skill's folder, its text, and whether it is a program.
type File = (String, String, bool);

/// False if the folder holds anything that does not belong in a vault.
fn gather(folder: &Path, inner: &str, files: &mut Vec<File>) -> bool {
    let Ok(entries) = fs::read_dir(folder.join(inner)) else { return false };
    let mut entries: Vec<_> = entries.flatten().collect();
    entries.retain(|entry| !LEFTOVERS.iter().any(|name| entry.file_name() == *name));
    entries.sort_by_key(|entry| entry.file_name());
    entries.iter().all(|entry| {
        let name = entry.file_name().into_string().ok().filter(|name| names::is_legal(name));
        let (Some(path), Ok(facts)) = (name.map(|name| names::join(inner, &name)), entry.metadata()) else {
            return false;
        };
        if facts.is_dir() {
            return path.len() < 400 && gather(folder, &path, files);
        }
        let is_small = facts.is_file() && facts.len() <= FILE_LIMIT && files.len() < MOST_FILES;
        let text = is_small
            .then(|| fs::read_to_string(entry.path()).ok())
            .flatten()
            .filter(|text| !text.contains('\0'));
        text.map(|text| files.push((path, text, facts.permissions().mode() & 0o100 != 0))).is_some()
    })
}

impl Plan<'_> {
    /// In OpenClaw's order, in which an earlier folder wins a name.
    fn skill_folders(&self) -> Vec<PathBuf> {
        let (home, agents) = (&self.home, &self.home.settings["agents"]);
        let listed = items(&agents["list"]).filter_map(|agent| agent["id"].as_str());
        let ids = members(&agents["entries"]).map(|(id, _)| id.as_str()).chain(listed).map(Some);
        let workspaces = [None].into_iter().chain(ids).filter_map(|id| home.workspace(id));
        let own = workspaces.flat_map(|folder| [folder.join("skills"), folder.join(".agents/skills")]);
        let extra = texts(&home.settings["skills"]["load"]["extraDirs"]).unwrap_or_default();
        own.chain(home.folder.iter().map(|folder| folder.join("skills")))
            .chain(extra.iter().map(|it| home.locate(it)))
            .collect()
    }

    pub(super) fn bring_skills(&mut self) {
        let (known, mut brought) = (skills::files(&skills::folders(self.workspace)), Vec::<PathBuf>::new());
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
            self.bring_skill_keys(&files::text(&file).unwrap_or_default(), &name, &settings);
            if !known.contains(&file) {
                self.bring_skill(folder, &name);
            }
        }
    }

    fn bring_skill(&mut self, folder: &Path, name: &str) {
        let place = names::join(self.workspace.settings.folder(Key::SkillsFolder), &names::legal(name));
        let mut files = vec![];
        if !self.is_free(&place) {
            let main = |folder: &Path| fs::read(folder.join("SKILL.md")).ok();
            if main(&self.workspace.vault.locate(&place)) != main(folder) {
                self.note(format!(
                    "The skill in {} is left out, since {place} has its name.",
                    folder.display()
                ));
            }
        } else if gather(folder, "", &mut files)
            && files.iter().all(|(_, text, _)| self.home.keys_in(text).is_empty())
        {
            self.taken.insert(names::fold(&place));
            for (path, text, is_program) in files {
                self.executables.extend(is_program.then(|| names::join(&place, &path)));
                self.create(names::join(&place, &path), text);
            }
        } else {
            self.additions.add_skill_path(folder.display().to_string());
            self.note(format!(
                "The skill {name} holds a key or files that do not belong in a vault, so it is used where it is. Keep {}.",
                folder.display()
            ));
        }
    }

    /// The variables that a skill names become secrets, for a loop to be granted.
    fn bring_skill_keys(&mut self, skill: &str, name: &str, settings: &serde_json::Value) {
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
        let Some(folder) = self.home.workspace(agent).and_then(|folder| folder.canonicalize().ok()) else {
            return vec![];
        };
        let inside = folder
            .strip_prefix(self.workspace.vault.root())
            .ok()
            .and_then(|inner| names::tidy(inner.to_str()?));
        let is_usual = self.home.workspace(None) == self.home.workspace(agent);
        let own =
            if is_usual { String::new() } else { format!("/{}", names::legal(agent.unwrap_or_default())) };
        let place = self.workspace.settings.loop_folder(CONTEXT_FOLDER) + &own;
        let mut paths = vec![];
        for name in CONTEXT.into_iter().filter(|name| folder.join(name).is_file()) {
            let path = names::join(inside.as_ref().unwrap_or(&place), name);
            match files::text(&folder.join(name)) {
                Ok(text) if text.trim().is_empty() => continue,
                Ok(_) if !self.is_free(&path) => {}
                Ok(text) if text.len() as u64 <= FILE_LIMIT => {
                    let (text, secrets) = self.move_keys(&text, names::stem(name));
                    if !secrets.is_empty() {
                        self.note(format!(
                            "{path} names {} in the config, in place of {}.",
                            secrets.join(", "),
                            text::count(secrets.len(), "key")
                        ));
                    }
                    let is_readable = Note::parse(&path, text.clone()).problem.is_none();
                    self.create(path.clone(), if is_readable { text } else { inert::fence(&text) });
                }
                _ => {
                    self.note(format!(
                        "{} is left out: it is not UTF-8 text of at most 1 MB.",
                        folder.join(name).display()
                    ));
                    continue;
                }
            }
            paths.push(path);
        }
        paths
    }
}
