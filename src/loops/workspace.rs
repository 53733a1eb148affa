//! One vault on this machine, with its settings, the config and the journal.

use std::path::{Path, PathBuf};

use super::builtins::Builtins;
use super::define::keys::Key;
use super::define::{Loop, Settings, Values, settings};
use super::desk::handoffs;
use super::slots;
use crate::inbox::Inbox;
use crate::sys::config::{self, Config};
use crate::sys::journal::Journal;
use crate::sys::{Error, Result, text};
use crate::vault::{Vault, Writer, names};

/// The journal's marks for notes that a model created.
const MODEL_WROTE: &str = "model-wrote";

pub struct Workspace {
    pub vault: Vault,
    pub settings: Settings,
    pub config: Config,
    pub journal: Journal,
    pub builtins: &'static Builtins,
}

impl Workspace {
    /// The vault that was named, else the one around the working directory, else the config's.
    pub fn find(named: Option<&Path>, config: &Config) -> Option<PathBuf> {
        let here = std::env::current_dir().ok();
        let around = here
            .iter()
            .flat_map(|here| here.ancestors())
            .find(|folder| folder.join(settings::FILE).is_file());
        named.or(around).map(Path::to_path_buf).or(config.vault.as_deref().map(config::expand))
    }

    pub fn missing() -> Error {
        Error::usage("no vault is set up").fix("Run `loopvault init PATH`, or pass --vault.")
    }

    pub fn open(named: Option<&Path>, builtins: &'static Builtins) -> Result<Self> {
        let config = Config::load()?;
        let root = Self::find(named, &config).ok_or_else(Self::missing)?;
        let vault =
            Vault::at(&root).map_err(|error| error.fix("Check the path, or run `loopvault init PATH`."))?;
        let settings = Settings::load(&vault)?;
        let journal = Journal::open(&config.state, vault.root())?;
        Ok(Self { vault, settings, config, journal, builtins })
    }

    /// The machine that `runs_on` names, unless it is this one.
    pub fn other_machine<'v>(&self, values: &'v Values) -> Option<&'v str> {
        values.text(Key::RunsOn).filter(|machine| !machine.eq_ignore_ascii_case(&self.config.machine()))
    }

    /// Whether a file is part of the runtime's own account of things: a card, a ledger, a record or a run.
    pub fn is_bookkeeping(&self, path: &str) -> bool {
        let within = |key| names::is_within(path, self.settings.folder(key));
        let in_loop = self.name_in_loop(path);
        [Key::CardsFolder, Key::TicketsFolder, Key::DoneFolder].into_iter().any(within)
            || ["runs", "records"].contains(&in_loop.as_str())
            || in_loop.starts_with("ledger")
    }

    /// The entry of a loop's folder that a path is or is in, in lower case.
    fn name_in_loop(&self, path: &str) -> String {
        let loops = self.settings.folder(Key::LoopsFolder);
        let name =
            path.split('/').nth(loops.split('/').count() + 1).filter(|_| names::is_within(path, loops));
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

    /// The folders that hold a loop, each with the loop's name.
    pub fn loop_folders(&self) -> Result<Vec<(String, String)>> {
        let folders = self
            .vault
            .list(self.settings.folder(Key::LoopsFolder))?
            .into_iter()
            .filter(|entry| entry.is_folder);
        // One that has been served stays a loop when its contract vanishes, so that this is noticed.
        let was_served = |folder: &str| {
            slots::is_known(self, &text::nfc(names::unnumbered(folder)))
                && self.vault.list(&self.settings.loop_folder(folder)).is_ok_and(|left| !left.is_empty())
        };
        let loops = folders.filter(|entry| Loop::is_in(&self.vault, &entry.path) || was_served(entry.name()));
        Ok(loops.map(|entry| (text::nfc(names::unnumbered(entry.name())), entry.path)).collect())
    }

    /// Every loop, broken ones included.
    pub fn loops(&self) -> Result<Vec<Loop>> {
        let folders = self.loop_folders()?;
        Ok(folders.iter().map(|(name, folder)| Loop::load(self, name, folder, &folders)).collect())
    }

    pub fn find_loop(&self, wanted: &str) -> Result<Loop> {
        let folders = self.loop_folders()?;
        let bare = text::nfc(names::unnumbered(names::file_name(wanted.trim_end_matches('/'))));
        let found = folders
            .iter()
            .find(|(name, _)| *name == bare)
            .or(folders.iter().find(|(name, _)| name.eq_ignore_ascii_case(&bare)));
        let (name, folder) = found.ok_or_else(|| {
            let fix = match text::closest(&bare, folders.iter().map(|(name, _)| name.as_str())) {
                Some(near) => format!("Did you mean {near}?"),
                None => "`loopvault check` lists the loops, and `loopvault new NAME` makes one.".to_string(),
            };
            Error::usage(format!("there is no loop named `{wanted}`")).fix(fix)
        })?;
        Ok(Loop::load(self, name, folder, &folders))
    }

    /// Whether a path is in loopvault's own folders, as against among the owner's notes.
    pub fn is_runtime_path(&self, path: &str) -> bool {
        self.settings.own_folders().any(|folder| names::is_within(path, folder)) || path == settings::FILE
    }

    /// Whether a file is one in which the runtime puts a model's words, so that it is no evidence.
    pub fn may_be_model_written(&self, path: &str) -> bool {
        self.is_bookkeeping(path)
            || names::is_within(path, self.settings.folder(Key::CommandsFolder))
            || self.name_in_loop(path).starts_with("next_thread")
            || names::is_within(path, &self.settings.loop_folder(handoffs::FOLDER))
            || self.is_report(path)
            || self.journal.mark(MODEL_WROTE, path).is_ok_and(|mark| mark.is_some())
    }

    /// An agent's report is not the owner's writing, wherever it is filed.
    pub fn is_report(&self, path: &str) -> bool {
        let is_dated = text::head(names::file_name(path), 11)
            .strip_suffix(' ')
            .is_some_and(|day| day.parse::<jiff::civil::Date>().is_ok());
        is_dated
            && self
                .vault
                .note(path)
                .ok()
                .flatten()
                .is_some_and(|note| note.get_text("kind") == Some("report"))
    }

    pub fn note_model_written(&self, path: &str) -> Result<()> {
        self.journal.set_mark(MODEL_WROTE, path, "")
    }
}
