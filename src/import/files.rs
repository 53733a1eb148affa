//! Reads OpenClaw's text files, JSON and databases, within limits.

use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use rusqlite::Connection;
use serde_json::Value;

use crate::sys::{Context, Error, Result};

const SIZE_LIMIT: u64 = 20 << 20;
pub const MAX_JOBS: usize = 2000;
pub const STORE: &str = "state/openclaw.sqlite";
/// The fix for a source that cannot be used.
pub const FORMS: &str = "Give OpenClaw's home folder, its jobs.json or openclaw.sqlite, or what \
    `openclaw cron list --all --json` printed.";

/// False only if nothing is at `path`. After any other error it is true, so that the read which
/// follows reports the error.
pub fn may_exist(path: &Path) -> bool {
    !fs::metadata(path)
        .is_err_and(|cause| matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory))
}

/// Like [`may_exist`], but false for a folder or anything else that is known not to be a file.
pub fn may_be_file(path: &Path) -> bool {
    fs::metadata(path).map_or_else(|_| may_exist(path), |metadata| metadata.is_file())
}

/// Reads UTF-8, or the UTF-16 that a shell on Windows may have saved.
pub fn decode(path: &Path, input: impl Read) -> Result<String> {
    let mut bytes = vec![];
    input.take(SIZE_LIMIT + 1).read_to_end(&mut bytes).about(path.display(), "read it")?;
    let wrong = |message: &str, fix: &str| Err(Error::new(message).file(path.display()).fix(fix));
    match encoding_rs::UTF_8.decode(&bytes) {
        _ if bytes.len() as u64 > SIZE_LIMIT => wrong("the file is larger than 20 MB", FORMS),
        (_, _, true) => wrong("the file is not UTF-8", "Save it as UTF-8."),
        (text, ..) => Ok(text.into_owned()),
    }
}

pub fn text(path: &Path) -> Result<String> {
    decode(path, File::open(path).about(path.display(), "read it")?)
}

/// JSON or JSON5, after any lines that a command printed first.
pub fn parse(path: &Path, text: &str) -> Result<Value> {
    let strict = |text: &str| serde_json::Deserializer::from_str(text).into_iter::<Value>().next();
    let later = || strict(&text[text.find("\n{")?..])?.ok().filter(|value| value.get("jobs").is_some());
    if let Some(value) = serde_json::from_str(text).ok().or_else(later) {
        return Ok(value);
    }

    // The JSON5 parser has no limit on depth, and a count of brackets is an upper bound on it.
    let depths = text.bytes().scan(0_usize, |depth, byte| {
        *depth = (*depth + usize::from(b"[{".contains(&byte))).saturating_sub(b"]}".contains(&byte).into());
        Some(*depth)
    });

    if depths.max() > Some(200) {
        return Err(Error::new("the file is nested more than 200 deep").file(path.display()).fix(FORMS));
    }

    json5::from_str(text).map_err(|cause| {
        let error = Error::new(format!("this is not JSON: {cause}")).file(path.display());
        error
            .line(cause.position().map_or(1, |at| at.line + 1))
            .fix("Correct it, or get it from OpenClaw again.")
    })
}

/// A table's rows, or `None` if there is no such table. They are read from a copy, because SQLite writes
/// files beside a database even to read it.
pub fn query(path: &Path, table: &str) -> Result<Option<Vec<Value>>> {
    let folder = tempfile::tempdir().about(path.display(), "copy it")?;
    let real = path.canonicalize().about(path.display(), "read it")?;
    let copy = folder.path().join("db");
    let log = PathBuf::from(format!("{}-wal", real.display()));
    let log_copy = folder.path().join("db-wal");

    // Shows whether OpenClaw wrote during the copy. The copy itself reports an unreadable file.
    let stamp = || [&real, &log].map(|file| fs::metadata(file).ok().map(|it| (it.len(), it.modified().ok())));
    let copied = |from: &Path, to: &Path| std::io::copy(&mut File::open(from)?, &mut File::create(to)?);

    for _ in 0..10 {
        let before = stamp();
        copied(&real, &copy).about(path.display(), "copy it")?;
        if log_copy.exists() {
            fs::remove_file(&log_copy).about(log_copy.display(), "remove it")?;
        }
        match copied(&log, &log_copy) {
            // There is no write-ahead log. If there was one a moment ago, the stamps differ.
            Err(cause) if cause.kind() == ErrorKind::NotFound => {}
            result => result.map(drop).about(log.display(), "copy it")?,
        }

        if stamp() == before {
            let read = Connection::open(&copy).and_then(|database| rows(&database, table));
            return read.about(path.display(), "read the database").map_err(|error| error.fix(FORMS));
        }
    }
    Err(Error::new("the database keeps changing").file(path.display()).fix("Stop OpenClaw, and try again."))
}

fn rows(database: &Connection, table: &str) -> rusqlite::Result<Option<Vec<Value>>> {
    if !database.table_exists(None::<&str>, table)? {
        return Ok(None);
    }

    let mut statement = database.prepare(&format!("SELECT * FROM {table} LIMIT {}", MAX_JOBS + 1))?;
    let columns: Vec<_> = statement.column_names().map(str::to_string).collect();
    let rows = statement.query_map([], |row| {
        // Only text and integers are used. Any other cell becomes null.
        let cell = |at| row.get::<_, String>(at).map(Value::from).or(row.get::<_, i64>(at).map(Value::from));
        Ok(columns
            .iter()
            .enumerate()
            .map(|(at, name)| (name.clone(), cell(at).unwrap_or_default()))
            .collect())
    })?;
    rows.collect::<rusqlite::Result<_>>().map(Some)
}
