//! How old a note is. Sync and clones reset file times, so those are the last resort.

use std::collections::HashMap;
use std::io::Read;
use std::process::{Command, Stdio};

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use crate::sys::{clock, text};
use crate::vault::{Entry, Note, Vault, names};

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

    /// The best that the note itself can say, else its file's time.
    pub fn latest(&self, modified: Timestamp) -> Timestamp {
        self.updated.or(self.created).unwrap_or(modified)
    }
}

/// Whether a daily or periodic note's time is over, wherever its owner is. A name that is not an ISO
/// date can be read in several ways, so such a note is over once its file has lain for a month.
pub fn is_past(entry: &Entry) -> bool {
    let day = text::head(names::stem(&entry.path), 10).replace(['_', '.'], "-").parse::<Date>().ok();
    let start = day.and_then(|day| TimeZone::UTC.to_timestamp(day.into()).ok());
    let (since, days) = start.map_or((entry.modified, 31), |start| (start, 2));
    clock::between(since, clock::now()).as_secs() >= days * 86_400
}

#[derive(Default)]
pub struct History {
    cutoff: Timestamp,
    /// For each file in git, whether it is just as it was at the cutoff. Empty if git does not go back so far.
    unchanged: HashMap<String, bool>,
}

impl History {
    pub fn read(vault: &Vault, cutoff: Timestamp) -> Self {
        Self { cutoff, unchanged: unchanged(vault, cutoff).unwrap_or_default() }
    }

    /// One in which every note is old enough.
    pub fn ageless() -> Self {
        Self { cutoff: Timestamp::MAX, unchanged: HashMap::new() }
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

fn unchanged(vault: &Vault, cutoff: Timestamp) -> Option<HashMap<String, bool>> {
    vault.root().ancestors().find(|folder| folder.join(".git").exists())?;
    let git = |arguments: &[&str]| {
        let mut command = Command::new("git");
        // None of these writes, takes a lock or starts a program that the repository names.
        command
            .args(["--no-optional-locks", "-c", "core.fsmonitor=false"])
            .args(arguments)
            .current_dir(vault.root());
        let mut child =
            command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().ok()?;
        let mut bytes = vec![];
        let read = child.stdout.take()?.read_to_end(&mut bytes);
        (child.wait().ok()?.success() && read.is_ok()).then(|| String::from_utf8_lossy(&bytes).into_owned())
    };
    let then =
        git(&["rev-list", "-1", "--first-parent", &format!("--before={}", clock::utc(cutoff)), "HEAD"])
            .filter(|id| !id.is_empty())?;
    let mut files: HashMap<_, _> =
        git(&["ls-files", "-z"])?.split('\0').map(|path| (path.to_string(), true)).collect();
    // A note that was only moved is as old as it was.
    let changed = git(&[
        "diff-index",
        "--cached",
        "--relative",
        "--name-only",
        "-z",
        "-M100%",
        "--diff-filter=r",
        then.trim(),
    ])?;
    let edited = git(&["ls-files", "-z", "--modified"])?;
    files.extend(changed.split('\0').chain(edited.split('\0')).map(|path| (path.to_string(), false)));
    Some(files)
}
