//! What an import adds to the machine's config. It changes no existing entry, and each key gets
//! a file of its own that only the owner can read.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::PathBuf;

use toml_edit::{InlineTable, Item, Table, value};

use super::naming::numbered;
use crate::sys::config::{self, Config};
use crate::sys::secret::Source;
use crate::sys::{Context, Result, durable};

/// Where a secret's value is to come from.
#[derive(Clone, PartialEq)]
pub enum Key {
    Value(String),
    Elsewhere(Source),
}

pub struct Additions<'a> {
    config: &'a Config,
    /// By section and name.
    entries: BTreeMap<(&'static str, String), Item>,
    secrets: BTreeMap<String, Source>,
    files: BTreeMap<PathBuf, String>,
    skill_paths: Vec<String>,
}

impl<'a> Additions<'a> {
    pub fn new(config: &'a Config) -> Self {
        Self {
            config,
            entries: BTreeMap::new(),
            secrets: BTreeMap::new(),
            files: BTreeMap::new(),
            skill_paths: vec![],
        }
    }

    pub fn table(&self, section: &'static str, name: &str) -> Option<&Item> {
        self.entries.get(&(section, name.to_string()))
    }

    pub fn add(&mut self, section: &'static str, name: &str, table: Table) {
        self.entries.insert((section, name.to_string()), Item::Table(table));
    }

    pub fn add_skill_path(&mut self, path: String) {
        if !self.config.skill_paths.contains(&path) && !self.skill_paths.contains(&path) {
            self.skill_paths.push(path);
        }
    }

    /// A source that gives `key`: a file that holds it already, or else a new one.
    pub fn keep(&mut self, name: &str, key: Key) -> Source {
        let secret = match key {
            Key::Value(secret) => secret.trim().to_string(),
            Key::Elsewhere(source) => return source,
        };

        let folder = self.config.path.with_file_name("keys");
        let name = super::keys::variable_from(name);

        // An existing file that cannot be read does not fit, so the next name is tried.
        let held = |path: &PathBuf| self.files.get(path).cloned().or_else(|| fs::read_to_string(path).ok());
        let fits = |path: &PathBuf| held(path).map_or(!path.exists(), |held| held.trim() == secret);
        let path = numbered(&name, '_').map(|name| folder.join(name)).find(fits).unwrap_or_default();
        if !path.exists() {
            self.files.insert(path.clone(), secret);
        }
        Source::File(path.display().to_string())
    }

    /// The name under `[secrets]` that gives `key`: `wanted`, or a numbered name if that is taken.
    pub fn secret(&mut self, wanted: &str, key: Key) -> String {
        let gives = |source: &Source| match (&key, source) {
            (Key::Elsewhere(own), _) => own == source,
            (Key::Value(_), Source::Command(_)) => false,
            (Key::Value(secret), Source::File(path)) if self.files.contains_key(&PathBuf::from(path)) => {
                self.files[&PathBuf::from(path)] == secret.trim()
            }
            (Key::Value(secret), _) => source.read().is_ok_and(|held| held.expose() == secret.trim()),
        };

        let known = |name: &String| self.config.secrets.get(name).or(self.secrets.get(name));
        let name = numbered(wanted, '_').find(|name| known(name).is_none_or(gives)).unwrap_or_default();
        if known(&name).is_none() {
            let source = self.keep(&name, key);
            self.entries.insert(("secrets", name.clone()), written(&source));
            self.secrets.insert(name.clone(), source);
        }
        name
    }

    pub fn names(&self) -> Vec<String> {
        let entries = self.entries.keys().map(|(section, name)| format!("{section}.{name}"));
        entries.chain((!self.skill_paths.is_empty()).then(|| "skill_paths".to_string())).collect()
    }

    pub fn write(&self) -> Result<()> {
        for (path, secret) in &self.files {
            let write = || {
                let folder = path.parent().unwrap_or(path);
                config::private_folder(folder)?;
                let mut draft = tempfile::NamedTempFile::new_in(folder)?;
                writeln!(draft, "{secret}").and_then(|()| durable::sync(draft.as_file()))?;
                draft.persist_noclobber(path).map_err(|failure| failure.error)
            };
            write().about(path.display(), "write it")?;
        }

        let edited = self.config.edit(|document| {
            for ((section, name), item) in &self.entries {
                let mut new = Table::new();
                new.set_implicit(true);
                let section = document.entry(section).or_insert(Item::Table(new));
                let inline = || item.clone().into_value().map_or(Item::None, Item::Value);
                section[name] = if section.is_inline_table() { inline() } else { item.clone() };
            }
            for path in &self.skill_paths {
                let paths = document.entry("skill_paths").or_insert(value(toml_edit::Array::new()));
                paths.as_array_mut().into_iter().for_each(|paths| paths.push(path));
            }
        });
        edited.map(drop)
    }
}

pub fn written(source: &Source) -> Item {
    let (kind, text) = match source {
        Source::Env(name) => ("env", name),
        Source::File(path) => ("file", path),
        Source::Command(script) => ("command", script),
    };
    value(InlineTable::from_iter([(kind, text)]))
}
