//! One vault on this machine, with its settings, the config and the journal. Every command opens one.

#[cfg(test)]
pub mod fixture;
pub mod notice;
pub mod settle;
pub mod work;

use std::path::{Path, PathBuf};

use tracing::debug;

use crate::contract::keys::Key;
use crate::contract::{BuiltinCall, Loop, LoopFolder, Settings, settings, skills};
use crate::inbox::Inbox;
use crate::sys::config::Config;
use crate::sys::journal::Journal;
use crate::sys::{Error, Result, env, text};
use crate::vault::{FilePath, Vault, VaultPath, Writer, names};

/// The journal's marks for notes that a model created.
const MODEL_WROTE: &str = "model-wrote";

/// The journal's marks for the time up to which each prompt note's slots are accounted for.
pub const SLOT_CURSORS: &str = "cursor";
/// In the loops folder, where no model can write. It has a folder for each topic.
pub const HANDOFFS_FOLDER: &str = "_handoffs";

/// What reading a loop and writing a card need to know of the builtins, which live in a higher module.
pub trait BuiltinRules: Sync {
    /// Sets the loop's `job`, and adds the problems of the builtins that it names.
    fn check(&self, workspace: &Workspace, definition: &mut Loop);

    /// What a built-in action does, such as "adds the task to …".
    fn describe_action(&self, workspace: &Workspace, call: BuiltinCall) -> Result<String>;
}

pub struct Workspace {
    pub vault: Vault,
    pub settings: Settings,
    pub config: Config,
    pub journal: Journal,
    pub builtins: &'static dyn BuiltinRules,
}

impl Workspace {
    /// The vault that was named, else the one around the working directory, else the config's.
    pub fn find(named: Option<&Path>, config: &Config) -> Option<PathBuf> {
        let here = std::env::current_dir().ok();
        let around = here
            .iter()
            .flat_map(|here| here.ancestors())
            .find(|folder| folder.join(settings::FILE).is_file());
        named.or(around).map(Path::to_path_buf).or(config.vault.as_deref().map(env::expand))
    }

    pub fn missing() -> Error {
        Error::usage("no vault is set up").fix("Run `loopvault init PATH`, or pass --vault.")
    }

    pub fn open(named: Option<&Path>, builtins: &'static dyn BuiltinRules) -> Result<Self> {
        let config = Config::load()?;
        let root = Self::find(named, &config).ok_or_else(Self::missing)?;
        let vault =
            Vault::at(&root).map_err(|error| error.fix("Check the path, or run `loopvault init PATH`."))?;
        let settings = Settings::load(&vault)?;
        let journal = Journal::open(&config.state, vault.root())?;
        debug!(vault = %vault.root().display(), machine = config.machine(), "opened the vault");
        Ok(Self { vault, settings, config, journal, builtins })
    }

    /// Whether a file is one of the runtime's own: a card, a ledger, a record or a run.
    pub fn is_bookkeeping(&self, path: &VaultPath) -> bool {
        let within = |key| path.is_within(self.settings.folder(key));
        let in_loop = self.name_in_loop(path);
        [Key::CardsFolder, Key::TicketsFolder, Key::DoneFolder].into_iter().any(within)
            || ["runs", "records"].contains(&in_loop.as_str())
            || in_loop.starts_with("ledger")
    }

    /// For a path in a loop's folder, the first name below that folder, in lower case.
    fn name_in_loop(&self, path: &VaultPath) -> String {
        let loops = self.settings.folder(Key::LoopsFolder);
        let name = path.split('/').nth(loops.split('/').count() + 1).filter(|_| path.is_within(loops));
        name.unwrap_or_default().to_lowercase()
    }

    pub fn writer(&self) -> Result<Writer<'_>> {
        Writer::new(&self.vault, &self.journal)
    }

    pub fn inbox(&self) -> Inbox<'_> {
        let folder = |key| self.settings.folder(key);
        Inbox {
            vault: &self.vault,
            cards: folder(Key::CardsFolder),
            tickets: folder(Key::TicketsFolder),
            done: folder(Key::DoneFolder),
        }
    }

    /// Whether this machine handles the cards of a loop, or else the cards that belong to no loop.
    pub fn runs_here(&self, definition: Option<&Loop>) -> bool {
        definition.map_or(&self.settings.values, Loop::values).other_machine(&self.config).is_none()
    }

    pub fn skill_folders(&self) -> Vec<PathBuf> {
        skills::folders(&self.vault, &self.settings, &self.config)
    }

    pub fn loop_folders(&self) -> Result<Vec<LoopFolder>> {
        let mut folders = vec![];
        for entry in self.vault.list(self.settings.folder(Key::LoopsFolder))? {
            let name = text::nfc(names::unnumbered(entry.name()));
            if entry.is_folder
                && (Loop::is_in(&self.vault, &entry.path) || self.was_loop(&name, &entry.path)?)
            {
                folders.push(LoopFolder { name, path: entry.path });
            }
        }
        Ok(folders)
    }

    /// A folder that has been served stays a loop when its contract vanishes, so that this is noticed.
    fn was_loop(&self, name: &str, folder: &VaultPath) -> Result<bool> {
        let was_served = self.journal.time_mark(SLOT_CURSORS, &format!("{name}/"))?.is_some();
        Ok(was_served && !self.vault.list(folder)?.is_empty())
    }

    /// `all` is every loop's folder.
    pub fn load_loop(&self, folder: &LoopFolder, all: &[LoopFolder]) -> Loop {
        let mut definition = Loop::load(&self.vault, &self.settings, &self.config, folder, all);
        self.builtins.check(self, &mut definition);
        definition
    }

    /// The loop as its notes are now.
    pub fn reload(&self, definition: &Loop) -> Loop {
        self.load_loop(&LoopFolder { name: definition.name.clone(), path: definition.folder.clone() }, &[])
    }

    /// Every loop, broken ones included.
    pub fn loops(&self) -> Result<Vec<Loop>> {
        let folders = self.loop_folders()?;
        Ok(folders.iter().map(|folder| self.load_loop(folder, &folders)).collect())
    }

    pub fn find_loop(&self, wanted: &str) -> Result<Loop> {
        let folders = self.loop_folders()?;
        Ok(self.load_loop(LoopFolder::named(&folders, wanted)?, &folders))
    }

    /// Like [`Self::find_loop`], where it is no error that there is none.
    pub fn loop_if_any(&self, wanted: &str) -> Result<Option<Loop>> {
        let folders = self.loop_folders()?;
        Ok(LoopFolder::named(&folders, wanted).ok().map(|folder| self.load_loop(folder, &folders)))
    }

    /// Whether the runtime puts a model's words in this file, so that it is no evidence.
    pub fn may_be_model_written(&self, path: &VaultPath) -> Result<bool> {
        Ok(self.is_bookkeeping(path)
            || path.is_within(self.settings.folder(Key::CommandsFolder))
            || self.name_in_loop(path).starts_with("next_thread")
            || path.is_within(&self.settings.loop_folder(HANDOFFS_FOLDER))
            || self.is_report(path)?
            || self.journal.mark(MODEL_WROTE, path)?.is_some())
    }

    /// What kind of file it is, in words, for one that [`Self::may_be_model_written`].
    pub fn describe_model_written(&self, path: &VaultPath) -> Result<&'static str> {
        let within = |key| path.is_within(self.settings.folder(key));
        Ok(match self.name_in_loop(path).as_str() {
            "runs" => "a run's stage file or receipt",
            "records" => "a record",
            _ if self.is_ledger(path) => "a ledger (where only the owner's replies count)",
            _ if self.is_bookkeeping(path) => "a card",
            _ if within(Key::CommandsFolder) || self.is_report(path)? => "a report",
            _ if self.is_runtime_path(path) => "a handoff",
            _ => "a note that a loop made",
        })
    }

    pub fn is_ledger(&self, path: &VaultPath) -> bool {
        self.name_in_loop(path).starts_with("ledger")
    }

    /// An agent's report is not the owner's writing, wherever it is filed.
    pub fn is_report(&self, path: &VaultPath) -> Result<bool> {
        let is_dated_note = path.ends_with(".md") && names::is_dated(path.file_name());
        Ok(is_dated_note
            && self.vault.note(path)?.is_some_and(|note| note.get_text("kind") == Some("report")))
    }

    /// Whether a path is in loopvault's own folders, as against among the owner's notes.
    pub fn is_runtime_path(&self, path: &VaultPath) -> bool {
        self.settings.own_folders().any(|folder| path.is_within(folder)) || path.as_str() == settings::FILE
    }

    pub fn note_model_written(&self, path: &FilePath) -> Result<()> {
        self.journal.set_mark(MODEL_WROTE, path, "")
    }
}
