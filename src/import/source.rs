//! Finds OpenClaw's jobs, in any of the forms in which it stores or prints them.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use rusqlite::Connection;
use serde_json::Value;

use super::home::{self, Home};
use super::job::Job;
use crate::sys::{Context, Error, Result, config};

const SIZE_LIMIT: u64 = 20 << 20;
const MOST_JOBS: usize = 2000;
pub(super) const STORE: &str = "state/openclaw.sqlite";
const FORMS: &str = "Give OpenClaw's home folder, its jobs.json or openclaw.sqlite, or what \
    `openclaw cron list --all --json` printed.";

pub struct Source {
    pub path: PathBuf,
    pub home: Home,
    pub jobs: Vec<Job>,
    pub notes: Vec<String>,
}

impl Source {
    pub fn read(named: Option<&Path>) -> Result<Self> {
        let usual =
            || config::expand(&config::variable("OPENCLAW_STATE_DIR").unwrap_or("~/.openclaw".into()));
        let named = named.map_or_else(usual, Path::to_path_buf);
        let named = if named == Path::new("-") { "/dev/stdin".into() } else { named };
        let path = std::path::absolute(&named).about(named.display(), "find it")?;
        fs::metadata(&path).about(path.display(), "read it").map_err(|error| error.fix(FORMS))?;
        let start = Some(path.join(".openclaw")).filter(|inner| inner.is_dir()).unwrap_or(path);
        let is_home = |folder: &&Path| {
            home::config_in(folder).is_some()
                || [STORE, "cron/jobs.json"].iter().any(|it| folder.join(it).exists())
        };
        let folder = start.ancestors().take(3).find(is_home);
        let home = folder.map(Home::read).transpose()?.unwrap_or_default();
        let mut source = Self { path: start.clone(), home, jobs: vec![], notes: vec![] };
        if folder.is_none() {
            source.notes.push(
                "No home folder of OpenClaw's is around this file, so no providers, skills or context files came along."
                    .into(),
            );
        }
        match folder {
            _ if !start.is_dir()
                && home::config_in(start.parent().unwrap_or(&start)) != Some(start.clone()) =>
            {
                source.read_file(&start)?
            }
            Some(folder) if folder == start || !start.join("jobs.json").exists() => {
                source.read_home(folder)?
            }
            _ if start.join("jobs.json").exists() => source.read_file(&start.join("jobs.json"))?,
            _ => {
                return Err(Error::new("this is not OpenClaw's home folder")
                    .file(start.display())
                    .fix(FORMS));
            }
        }
        if source.jobs.len() > MOST_JOBS {
            let error =
                Error::new(format!("there are more than {MOST_JOBS} jobs")).file(source.path.display());
            return Err(error.fix("Import a list with fewer."));
        }
        Ok(source)
    }

    /// An OpenClaw that has moved its jobs to the database no longer reads the old file.
    fn read_home(&mut self, folder: &Path) -> Result<()> {
        let store = folder.join(STORE);
        let file =
            self.home.text("/cron/store").map_or(folder.join("cron/jobs.json"), |it| self.home.locate(it));
        if store.exists() {
            self.jobs = stored_jobs(&store)?.unwrap_or_default();
        }
        match (self.jobs.is_empty(), file.exists()) {
            (true, true) => self.read_file(&file)?,
            (false, true) => {
                self.notes.push(format!("{} was not read, since the database has jobs.", file.display()))
            }
            _ => {}
        }
        Ok(())
    }

    fn read_file(&mut self, path: &Path) -> Result<()> {
        let (mut file, mut bytes) = (File::open(path).about(path.display(), "read it")?, vec![]);
        let wrong = |message: &str| Error::new(message).file(path.display()).fix(FORMS);
        file.by_ref().take(16).read_to_end(&mut bytes).about(path.display(), "read it")?;
        if bytes == b"SQLite format 3\0" {
            self.jobs = stored_jobs(path)?.ok_or_else(|| wrong("this database has no table of jobs"))?;
            return Ok(());
        }
        let listing = parse(path, &decode(path, bytes.as_slice().chain(file))?)?;
        if listing["hasMore"] == true {
            self.notes
                .push("This list is only its first page. Import OpenClaw's home folder for the rest.".into());
        }
        let jobs = listing.get("jobs").unwrap_or(&listing).as_array();
        self.jobs =
            jobs.ok_or_else(|| wrong("there is no list of jobs here"))?.iter().cloned().map(Job).collect();
        if listing.get("total").is_some() && self.jobs.iter().all(Job::is_enabled) {
            self.notes.push("`cron list` leaves out disabled jobs unless it is given --all.".into());
        }
        Ok(())
    }
}

/// A text file, which a shell on Windows may have saved as UTF-16.
fn decode(path: &Path, input: impl Read) -> Result<String> {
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

/// `None` if the database has no table of jobs.
fn stored_jobs(path: &Path) -> Result<Option<Vec<Job>>> {
    let rows = query(path, "cron_jobs")?;
    let job = |row: Value| {
        let stored = row["job_json"].as_str().and_then(|json| serde_json::from_str::<Value>(json).ok());
        let mut job = stored.filter(Value::is_object).unwrap_or_else(|| serde_json::json!({}));
        for (member, column) in [("id", "job_id"), ("name", "name"), ("declarationKey", "declaration_key")] {
            if job[member].is_null() {
                job[member] = row[column].clone();
            }
        }
        job["enabled"] = (row["enabled"] != 0).into();
        Job(job)
    };
    Ok(rows.map(|mut rows| {
        rows.sort_by_key(|row| row["sort_order"].as_i64());
        rows.into_iter().map(job).collect()
    }))
}

/// A table's rows, or `None` if there is no such table. They are read from a copy, since even a
/// reader writes beside a database.
pub fn query(path: &Path, table: &str) -> Result<Option<Vec<Value>>> {
    let folder = tempfile::tempdir().about(path.display(), "copy it")?;
    let (real, copy) = (path.canonicalize().about(path.display(), "read it")?, folder.path().join("db"));
    let log = PathBuf::from(format!("{}-wal", real.display()));
    let stamp = || [&real, &log].map(|file| fs::metadata(file).ok().map(|it| (it.len(), it.modified().ok())));
    let copied = |from: &Path, to: &Path| std::io::copy(&mut File::open(from)?, &mut File::create(to)?);
    for _ in 0..10 {
        let before = stamp();
        copied(&real, &copy).about(path.display(), "copy it")?;
        let _ = fs::remove_file(folder.path().join("db-wal"));
        let has_log = before[1].is_none() || copied(&log, &folder.path().join("db-wal")).is_ok();
        if has_log && stamp() == before {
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
    let mut statement = database.prepare(&format!("SELECT * FROM {table} LIMIT {}", MOST_JOBS + 1))?;
    let columns: Vec<_> = statement.column_names().map(str::to_string).collect();
    let rows = statement.query_map([], |row| {
        let cell = |at| row.get::<_, String>(at).map(Value::from).or(row.get::<_, i64>(at).map(Value::from));
        Ok(columns
            .iter()
            .enumerate()
            .map(|(at, name)| (name.clone(), cell(at).unwrap_or_default()))
            .collect())
    })?;
    rows.collect::<rusqlite::Result<_>>().map(Some)
}
