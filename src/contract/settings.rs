//! `loopvault.md`: the vault's folders and limits, and a default for any knob.

use super::control;
use super::keys::{Key, Scope, TABLE, Type};
use super::values::Values;
use crate::sys::{Error, Result};
use crate::vault::{Note, Vault, names};

pub const FILE: &str = "loopvault.md";
pub const FORMAT: usize = 1;
/// Starts the name of a status board, in the loops folder.
pub const BOARD_PREFIX: &str = "Status - ";

pub struct Settings {
    pub values: Values,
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
        Self::read(&control::read(vault, FILE, &vault.list("")?)?.ok_or_else(missing)?)
    }

    pub fn read(note: &Note) -> Result<Self> {
        if !note.properties.iter().any(|property| Key::named(&property.key).is_some()) {
            let error = Error::new("this note holds no settings").file(FILE);
            return Err(
                error.fix("Restore it; or, if it is a note of your own, rename it and run `loopvault init`.")
            );
        }
        let mut values = Values::defaults();
        let findings = values.read(note, Scope::Setting);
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
        let settings = Self {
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

    pub fn folder(&self, key: Key) -> &str {
        self.values.text(key).unwrap_or(key.row().default)
    }

    /// The folders that are loopvault's alone. The reports folder may be the owner's as well.
    pub fn own_folders(&self) -> impl Iterator<Item = &str> {
        let folders = TABLE.iter().filter(|row| row.kind == Type::Folder && row.key != Key::ReportsFolder);
        folders.map(|row| self.folder(row.key))
    }

    /// The path of a machine's status board.
    pub fn board_path(&self, machine: &str) -> String {
        self.loop_folder(&format!("{BOARD_PREFIX}{}.md", names::legal(machine)))
    }

    pub fn loop_folder(&self, name: &str) -> String {
        names::join(self.folder(Key::LoopsFolder), name)
    }
}
