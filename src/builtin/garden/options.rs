//! What the gardener leaves alone, and what it calls old.

use std::time::Duration;

use jiff::Timestamp;
use wildmatch::WildMatch;

use crate::loops::define::keys::{Key, Place};
use crate::loops::define::{Loop, Settings, Values, settings};
use crate::sys::{Error, Result, clock};
use crate::vault::obsidian::{self, Excluded};
use crate::vault::{Vault, names};

pub const NAME: &str = "gardener";
const YEAR: Duration = Duration::from_secs(365 * 86_400);

pub struct Options {
    /// A note that was last changed before this is old.
    pub cutoff: Timestamp,
    /// The folder that is reported on. Empty for the whole vault.
    pub folder: String,
    /// The folders of loops and of skills, if the vault is set up.
    pub steering: Vec<String>,
    /// Folded, as are the others.
    own: Vec<String>,
    pruned: Option<String>,
    templates: Vec<String>,
    daily: Option<String>,
    ignored: Vec<WildMatch>,
    excluded: Excluded,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Role {
    /// One of the owner's.
    Plain,
    /// A day's note is meant to stand alone, to grow old, and to look like the others.
    Daily,
    /// Its links count, and it is in no finding.
    Exempt,
    /// Exempt, and its text is boilerplate wherever else it occurs.
    Template,
    /// A pruned file or an agent's report. Its links keep nothing in use, and follow a file that moves.
    Aside,
    /// The runtime's. Its links keep nothing in use and are never mended, since that would break seals.
    Own,
}

impl Role {
    pub fn is_owners(self) -> bool {
        !matches!(self, Self::Aside | Self::Own)
    }
}

/// A note of that name may be the owner's own, in a vault that loopvault has never seen.
fn is_set_up(vault: &Vault) -> bool {
    vault.note(settings::FILE).ok().flatten().is_some_and(|note| note.get(Key::Format.name()).is_some())
}

/// The nearest vault that a folder is part of, and the folder's path in it. Else the folder is the vault.
pub fn enclosing(folder: Vault) -> (Vault, String) {
    let is_vault = |vault: &Vault| vault.locate(".obsidian").is_dir() || is_set_up(vault);
    let around = folder.root().ancestors().filter_map(|root| Vault::at(root).ok()).find(is_vault);
    let found = around.and_then(|vault| {
        let path = folder.root().strip_prefix(vault.root()).ok()?.to_str()?.to_string();
        // A dot folder is no part of the vault around it.
        (!path.split('/').any(|name| name.starts_with('.'))).then_some((vault, path))
    });
    found.unwrap_or((folder, String::new()))
}

/// `1y`, `6 months` and `90d`.
pub fn stale_after(values: &Values) -> Result<Duration> {
    let Some(written) = values.parameters.get("stale_after").filter(|text| !text.is_empty()) else {
        return Ok(YEAR);
    };
    let span = jiff::fmt::friendly::SpanParser::new().parse_span(written.to_lowercase()).ok();
    let length = span
        .and_then(|span| span.to_duration(jiff::civil::date(2001, 1, 1)).ok())
        .and_then(|signed| signed.try_into().ok());
    let wrong = || {
        Error::new(format!("`param_stale_after` cannot be `{written}`"))
            .fix("Write a duration such as 90d, 6mo or 2y.")
    };
    length.filter(|length| *length >= Duration::from_secs(86_400)).ok_or_else(wrong)
}

fn is_under(path: &str, folder: &str) -> bool {
    path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Whether one of a path's folders has one of these names, whatever its number and signs.
pub fn has_folder(folded: &str, wanted: &[&str]) -> bool {
    names::parent(folded)
        .split('/')
        .any(|name| wanted.contains(&name.trim_matches(|c: char| !c.is_alphabetic())))
}

/// Whether a note's name is only that of a day, a week, a month or a quarter.
pub fn is_dated(path: &str) -> bool {
    let stem = names::stem(path).to_lowercase();
    let digits = stem.chars().filter(char::is_ascii_digit).count();
    let mut words =
        stem.split(|c: char| !c.is_alphabetic()).filter(|word| word.len() > 1 && !word.ends_with("day"));
    let has_year = stem
        .split(|c: char| !c.is_ascii_digit())
        .any(|run| run.len() >= 4 && (run.starts_with("20") || run.starts_with("19")));
    has_year && (5..=8).contains(&digits) && words.next().is_none()
}

impl Options {
    pub fn new(vault: &Vault, settings: Option<&Settings>, values: &Values) -> Result<Self> {
        let own = settings.into_iter().flat_map(|settings| settings.own_folders().chain([settings::FILE]));
        let folder = |key| settings.map(|settings| settings.folder(key).to_string());
        let patterns = values.parameters.get("ignore").into_iter().flat_map(|list| list.lines());
        let patterns = patterns.map(|pattern| {
            names::fold(pattern.trim().trim_start_matches("[[").trim_end_matches("]]").trim_matches('/'))
        });
        let forms = |pattern: String| {
            [format!("{pattern}/*"), format!("{pattern}.md"), format!("*/{pattern}.md"), pattern]
        };
        Ok(Self {
            cutoff: clock::before(clock::now(), stale_after(values)?),
            folder: String::new(),
            steering: [Key::LoopsFolder, Key::SkillsFolder].into_iter().filter_map(folder).collect(),
            own: own.map(names::fold).collect(),
            pruned: folder(Key::PrunedFolder).map(|folder| names::fold(&folder)),
            templates: obsidian::templates(vault).iter().map(|path| names::fold(path)).collect(),
            daily: obsidian::daily_folder(vault).map(|folder| names::fold(&folder)),
            ignored: patterns
                .filter(|pattern| !pattern.is_empty())
                .flat_map(forms)
                .map(|form| WildMatch::new(&form))
                .collect(),
            excluded: Excluded::read(vault),
        })
    }

    /// For any folder, set up or not: with the parameters of its gardener, if it has one.
    pub fn of(vault: &Vault) -> Result<Self> {
        let settings = is_set_up(vault).then(|| Settings::load(vault)).transpose()?;
        let mut values = settings.as_ref().map_or_else(Values::defaults, |settings| settings.values.clone());
        let folders = settings
            .iter()
            .flat_map(|settings| vault.list(settings.folder(Key::LoopsFolder)).unwrap_or_default());
        let note = |folder: &str, name| vault.note(&names::join(folder, name)).ok().flatten();
        let is_gardener = |folder: &str| {
            note(folder, Loop::FILE).is_some_and(|note| note.get_text(Key::Builtin.name()) == Some(NAME))
        };
        for folder in folders.filter(|entry| is_gardener(&entry.path)).take(1) {
            [Loop::FILE, "prompt.md"]
                .iter()
                .filter_map(|name| note(&folder.path, name))
                .for_each(|note| drop(values.read(&note, Place::Contract)));
        }
        Self::new(vault, settings.as_ref(), &values)
    }

    pub fn within(self, folder: String) -> Self {
        Self { folder, ..self }
    }

    pub fn role(&self, path: &str) -> Role {
        let folded = names::fold(path);
        match () {
            () if self.pruned.iter().any(|folder| is_under(&folded, folder)) => Role::Aside,
            () if self.own.iter().any(|folder| is_under(&folded, folder)) => Role::Own,
            () if self.templates.iter().any(|folder| is_under(&folded, folder))
                || has_folder(&folded, &["template", "templates"]) =>
            {
                Role::Template
            }
            () if has_folder(&folded, &["node_modules"])
                || self.excluded.covers(path)
                || self.ignored.iter().any(|it| it.matches(&folded)) =>
            {
                Role::Exempt
            }
            () if folded.ends_with(".md")
                && (is_dated(&folded)
                    || self.daily.as_ref().is_some_and(|folder| is_under(&folded, folder))) =>
            {
                Role::Daily
            }
            () => Role::Plain,
        }
    }
}
