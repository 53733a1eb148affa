//! How old a note is. Sync and clones reset file times, so those are the last resort.

use std::collections::HashMap;
use std::process::{Command, Stdio};

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use crate::sys::{Context, Result, clock, text};
use crate::vault::{Entry, Note, Vault};

const UPDATED: &[&str] = &[
    "updated",
    "modified",
    "lastmod",
    "lastupdated",
    "lastmodified",
    "datemodified",
    "dateupdated",
    "modificationdate",
    "updatedat",
    "reviewed",
];
const CREATED: &[&str] = &["created", "date", "datecreated", "creationdate", "createdat"];
const EXPIRES: &[&str] = &[
    "expires",
    "expire",
    "expiry",
    "expirydate",
    "expiration",
    "expirationdate",
    "expiresat",
    "expireson",
    "validuntil",
];

#[derive(Debug, Default, Clone, Copy)]
pub struct Dates {
    pub updated: Option<Timestamp>,
    pub created: Option<Timestamp>,
    pub expires: Option<Timestamp>,
}

fn squeezed(key: &str) -> String {
    key.to_lowercase().replace(['_', '-', ' '], "")
}

/// Whether a property says nothing of what a note is about.
pub fn is_incidental(key: &str) -> bool {
    let key = squeezed(key);
    let others: &[&str] = &["id", "uid", "tags", "aliases", "title", "cssclasses", "publish", "dgpublish"];
    [UPDATED, CREATED, others].iter().any(|names| names.contains(&key.as_str()))
}

impl Dates {
    pub fn of(note: &Note) -> Self {
        let mut dates = Self::default();
        for property in &note.properties {
            let written = property.value.text().unwrap_or_default().trim_start_matches('[');
            let Ok(day) = text::head(written, 10).replace(['/', '.'], "-").parse::<Date>() else { continue };
            let key = squeezed(&property.key);
            for (names, date) in
                [(UPDATED, &mut dates.updated), (CREATED, &mut dates.created), (EXPIRES, &mut dates.expires)]
            {
                if names.contains(&key.as_str()) && written.len() >= 10 {
                    *date = (*date).max(TimeZone::UTC.to_timestamp(day.into()).ok());
                }
            }
        }
        dates
    }

    /// The note's own date if it has one, or else its file's time.
    pub fn latest(&self, modified: Timestamp) -> Timestamp {
        self.updated.or(self.created).unwrap_or(modified)
    }
}

/// Whether a daily or periodic note's period has ended in every time zone. A name that is not an ISO
/// date can be read in several ways, so such a note counts once its file is a month old.
pub fn is_past(entry: &Entry) -> bool {
    let day = text::head(entry.path.stem(), 10).replace(['_', '.'], "-").parse::<Date>().ok();
    let start = day.and_then(|day| TimeZone::UTC.to_timestamp(day.into()).ok());
    let (since, days) = start.map_or((entry.modified, 31), |start| (start, 2));
    clock::between(since, clock::now()).as_secs() >= days * 86_400
}

pub struct History {
    cutoff: Timestamp,
    /// For each file in git, whether it is just as it was at the cutoff. Empty if git does not go back so far.
    unchanged: HashMap<String, bool>,
}

impl History {
    pub fn read(vault: &Vault, cutoff: Timestamp) -> Result<Self> {
        Ok(Self { cutoff, unchanged: unchanged(vault, cutoff)? })
    }

    /// Judges age only by a note's own dates and its file's time.
    pub fn without_git(cutoff: Timestamp) -> Self {
        Self { cutoff, unchanged: HashMap::new() }
    }

    /// A history in which every note counts as old.
    pub fn ageless() -> Self {
        Self::without_git(Timestamp::MAX)
    }

    /// Why a note is old, if it is.
    pub fn age(&self, path: &str, dates: Dates, modified: Timestamp) -> Option<String> {
        let since = |words: &str, time: Timestamp| {
            (time < self.cutoff).then(|| format!("{words} {}", time.strftime("%b %Y")))
        };
        match (dates.updated, self.unchanged.get(path), dates.created) {
            (Some(time), ..) => since("last updated in", time),
            (_, Some(is_unchanged), _) => is_unchanged
                .then(|| format!("unchanged in git since before {}", self.cutoff.strftime("%b %Y"))),
            (.., Some(time)) => since("dated", time),
            _ => since("last changed in", modified),
        }
    }
}

fn unchanged(vault: &Vault, cutoff: Timestamp) -> Result<HashMap<String, bool>> {
    if !vault.root().ancestors().any(|folder| folder.join(".git").exists()) {
        return Ok(HashMap::new());
    }

    // `--ignore-missing` is for a repository with no commit yet.
    let before = format!("--before={}", clock::utc(cutoff));
    let commit =
        git(vault, &["rev-list", "--ignore-missing", "-1", "--first-parent", &before, "HEAD", "--"])?;
    if commit.is_empty() {
        return Ok(HashMap::new());
    }

    let tracked = git(vault, &["ls-files", "-z"])?;
    // A note that was only moved keeps its age.
    let changed = git(
        vault,
        &[
            "diff-index",
            "--cached",
            "--relative",
            "--name-only",
            "-z",
            "-M100%",
            "--diff-filter=r",
            commit.trim(),
        ],
    )?;
    let edited = git(vault, &["ls-files", "-z", "--modified"])?;

    let mut files: HashMap<_, _> = tracked.split('\0').map(|path| (path.to_string(), true)).collect();
    files.extend(changed.split('\0').chain(edited.split('\0')).map(|path| (path.to_string(), false)));
    Ok(files)
}

/// Only for commands that write nothing. It takes no lock and starts no file monitor.
fn git(vault: &Vault, arguments: &[&str]) -> Result<String> {
    let attempt = "read the age of notes from git";
    let output = Command::new("git")
        .args(["--no-optional-locks", "-c", "core.fsmonitor=false"])
        .args(arguments)
        .current_dir(vault.root())
        .stdin(Stdio::null())
        .output()
        .about(".git", attempt)?;

    if !output.status.success() {
        let complaint = text::one_line(&String::from_utf8_lossy(&output.stderr));
        return Err(text::clip(&complaint, 200)).about(".git", attempt);
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
