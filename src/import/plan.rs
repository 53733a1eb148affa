//! The state of an import while it is worked out. Nothing is written until the plan is complete.

use std::collections::{HashMap, HashSet};

use super::additions::{Additions, Key};
use super::home::Home;
use super::keys::variable_from;
use crate::contract::Loop;
use crate::sys::Result;
use crate::sys::secret::Redactor;
use crate::vault::{Change, VaultPath, names};
use crate::workspace::Workspace;

/// The property of a prompt note that says which job it came from.
pub const ORIGIN: &str = "openclaw_id";

/// The changes that an import will make.
pub struct Plan<'a> {
    pub workspace: &'a Workspace,
    pub home: Home,
    pub loops: Vec<Loop>,
    pub additions: Additions<'a>,
    /// OpenClaw's name for each provider that works here, and ours.
    pub providers: HashMap<String, String>,
    pub changes: Vec<Change>,
    pub executables: Vec<VaultPath>,
    /// Folded paths that a change will create, and the folded names of loops.
    pub taken: HashSet<String>,
    pub has_skills: bool,
    pub notes: Vec<String>,
}

impl Plan<'_> {
    /// The loop and the note of each job that was imported before, by job id.
    pub fn already_imported(&self) -> Result<HashMap<String, (String, VaultPath)>> {
        let vault = &self.workspace.vault;
        let mut present = HashMap::new();
        for definition in &self.loops {
            for entry in vault.list_named(&definition.folder, |name| name.starts_with("prompt"))? {
                // Search the lines, so that a note whose properties no longer parse still counts.
                let text = if entry.is_note() { vault.text(&entry.path)? } else { None }.unwrap_or_default();
                let id = text.lines().find_map(|line| line.strip_prefix(ORIGIN)?.strip_prefix(':'));
                let id = id.map(|id| crate::sys::text::unquote(id).to_string());
                present.extend(id.map(|id| (id, (definition.name.clone(), entry.path))));
            }
        }
        Ok(present)
    }

    pub fn create(&mut self, path: VaultPath, text: String) {
        self.taken.insert(names::fold(&path));
        self.changes.push(Change::Create { path: path.into(), text });
    }

    pub fn is_free(&self, path: &VaultPath) -> bool {
        !self.taken.contains(&names::fold(path)) && !self.workspace.vault.exists(path)
    }

    pub fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    pub fn without_keys(&self, text: &str) -> String {
        self.home
            .keys_in(text)
            .iter()
            .fold(text.to_string(), |text, (_, key)| text.replace(key, Redactor::MARK))
    }

    /// `text` with `$NAME` in place of each key, and those names, which are now secrets in the config.
    pub fn move_keys(&mut self, text: &str, loop_name: &str) -> (String, Vec<String>) {
        let mut text = text.to_string();
        let mut names = vec![];
        for (name, key) in self.home.keys_in(&text) {
            if text.contains(&key) {
                let wanted = name.unwrap_or_else(|| variable_from(&format!("{loop_name}_KEY")));
                let name = self.additions.secret(&wanted, Key::Value(key.clone()));
                text = text.replace(&key, &format!("${{{name}}}"));
                names.push(name);
            }
        }
        (text, names)
    }
}
