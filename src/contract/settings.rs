//! `loopvault.md`: the vault's folders and limits, and a default for any knob.

use std::collections::BTreeMap;

use super::control;
use super::keys::{Key, Scope, TABLE, Type};
use super::values::{self, Values};
use crate::sys::{Error, Result};
use crate::vault::{Note, Vault, VaultPath, names};

pub const FILE: &str = "loopvault.md";
pub const FORMAT: usize = 1;
/// Starts the name of a status board, in the loops folder.
pub const BOARD_PREFIX: &str = "Status - ";
/// The same for its note of controls.
pub const CONTROLS_PREFIX: &str = "Controls - ";

/// Where the settings are.
pub fn path() -> VaultPath {
    FILE.into()
}

pub struct Settings {
    pub values: Values,
    /// Has every key whose type is `Folder`.
    folders: BTreeMap<Key, VaultPath>,
    /// Problems with the default of a knob. They block every loop, but alerts can still be written.
    pub problems: Vec<Error>,
    pub warnings: Vec<Error>,
}

impl Settings {
    pub fn load(vault: &Vault) -> Result<Self> {
        let missing = || {
            Error::new("loopvault is not set up in this vault")
                .file(vault.root().join(FILE).display())
                .fix("Run `loopvault init` with the vault's path.")
        };
        Self::read(&control::read(vault, &path(), &vault.list(&VaultPath::root())?)?.ok_or_else(missing)?)
    }

    pub fn read(note: &Note) -> Result<Self> {
        let mut values = Values::defaults();
        let findings = values.read(note, Scope::Setting);
        if !note.properties.iter().any(|property| Key::named(&property.key).is_some()) {
            let error = Error::new("this note holds no settings").file(FILE);
            let error =
                error.fix("Restore it; or, if it is a note of your own, rename it and run `loopvault init`.");
            return Err(values::second_block(note).map_or(error, |(_, problem)| problem));
        }

        if values.count(Key::Format) != FORMAT {
            let error = Error::new(format!(
                "this vault has format {}, and this loopvault knows format {FORMAT}",
                values.count(Key::Format)
            ));
            return Err(values.blame(Key::Format, FILE, error.fix("Upgrade loopvault.")));
        }
        if let Some((_, fatal)) =
            findings.problems.iter().find(|(key, _)| key.is_some_and(|key| key.row().place == Scope::Setting))
        {
            return Err(fatal.clone());
        }
        let folders = TABLE.iter().filter(|row| row.kind == Type::Folder).map(|row| {
            let folder = values.folder(row.key).cloned().unwrap_or_else(|| row.default.into());
            (row.key, folder)
        });
        let settings = Self {
            folders: folders.collect(),
            values,
            problems: findings.problems.into_iter().map(|(_, error)| error).collect(),
            warnings: findings.warnings,
        };
        let done = settings.folder(Key::DoneFolder);
        if [Key::CardsFolder, Key::TicketsFolder]
            .iter()
            .any(|key| settings.folder(*key).eq_ignore_ascii_case(done))
        {
            let error = Error::new("answered cards would be filed where they already are")
                .fix("Give `done_folder` a folder of its own.");
            return Err(settings.values.blame(Key::DoneFolder, FILE, error));
        }
        Ok(settings)
    }

    /// `key` must be one whose type is `Folder`.
    pub fn folder(&self, key: Key) -> &VaultPath {
        &self.folders[&key]
    }

    /// The folders that are loopvault's alone. The reports folder may be the owner's as well.
    pub fn own_folders(&self) -> impl Iterator<Item = &VaultPath> {
        let folders = TABLE.iter().filter(|row| row.kind == Type::Folder && row.key != Key::ReportsFolder);
        folders.map(|row| self.folder(row.key))
    }

    /// The path of a machine's status board.
    pub fn board_path(&self, machine: &str) -> VaultPath {
        self.loop_folder(&format!("{BOARD_PREFIX}{}.md", names::legal(machine)))
    }

    pub fn loop_folder(&self, name: &str) -> VaultPath {
        self.folder(Key::LoopsFolder).join(name)
    }
}
