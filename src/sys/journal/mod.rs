//! The journal: one SQLite file for each vault, in the state folder.
//!
//! It is a record and a cache. Nothing that the owner decided lives only here.

mod commits;
mod deliveries;
mod runs;
mod usage;

use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use rusqlite::{Connection, ErrorCode, OptionalExtension, Params, Row};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use deliveries::Delivery;
pub use runs::{RunRow, Stage};
pub use usage::Spent;

use super::lock::Lock;
use super::{Context, Error, Result, clock, config, fault, text};

const VERSION: i64 = 1;

const SCHEMA: &str = "
    CREATE TABLE runs (
        id INTEGER PRIMARY KEY, loop TEXT NOT NULL, prompt TEXT NOT NULL, kind TEXT NOT NULL, slot INTEGER,
        run TEXT, status TEXT NOT NULL, reason TEXT, noticed INTEGER NOT NULL, started INTEGER, ended INTEGER,
        again INTEGER, resumed INTEGER NOT NULL DEFAULT 0, saved TEXT,
        UNIQUE (loop, prompt, slot));
    CREATE INDEX runs_by_loop ON runs (loop, id);
    CREATE INDEX open_runs ON runs (id) WHERE status IN ('due', 'running') OR again IS NOT NULL;
    CREATE TABLE commits (
        id INTEGER PRIMARY KEY, at INTEGER NOT NULL, label TEXT NOT NULL,
        done INTEGER NOT NULL DEFAULT 0, in_git INTEGER NOT NULL DEFAULT 0, changes TEXT NOT NULL);
    CREATE INDEX open_commits ON commits (id) WHERE done = 0;
    CREATE INDEX commits_for_git ON commits (id) WHERE in_git = 0;
    CREATE TABLE usage (
        at INTEGER NOT NULL, loop TEXT NOT NULL, run INTEGER, tokens INTEGER NOT NULL, cost REAL NOT NULL);
    CREATE INDEX usage_by_time ON usage (at);
    CREATE TABLE deliveries (
        id INTEGER PRIMARY KEY, at INTEGER NOT NULL, target TEXT NOT NULL, message TEXT NOT NULL,
        attempts INTEGER NOT NULL DEFAULT 0, again INTEGER, error TEXT);
    CREATE INDEX open_deliveries ON deliveries (again) WHERE again IS NOT NULL;
    CREATE TABLE marks (
        scope TEXT, key TEXT, value TEXT NOT NULL, at INTEGER NOT NULL, PRIMARY KEY (scope, key)) WITHOUT ROWID;
    PRAGMA user_version = 1;";

pub struct Journal {
    db: Connection,
    /// This vault's part of the state folder.
    pub folder: PathBuf,
}

impl Journal {
    pub fn open(state: &Path, vault: &Path) -> Result<Self> {
        let folder = state.join(text::digest([vault.as_os_str().as_encoded_bytes()]));
        config::private_folder(&folder).about(folder.display(), "make the state folder")?;
        let path = folder.join("journal.db");
        // SQLite does not wait its turn for a change of journal mode, so set-up is serialised here.
        let _setting_up = Lock::take(&folder, Duration::from_secs(30))?;
        let (db, version) = match connect(&path) {
            Err(cause) if is_damage(&cause) => {
                std::fs::rename(&path, folder.join("journal.damaged"))
                    .about(path.display(), "set it aside")?;
                connect(&path)
            }
            connected => connected,
        }
        .about(path.display(), "open the journal")?;
        if version > VERSION {
            let error = Error::new("a newer loopvault wrote this journal").file(path.display());
            return Err(error.fix("Upgrade loopvault."));
        }
        Ok(Self { db, folder })
    }

    fn checked<T>(&self, result: rusqlite::Result<T>) -> Result<T> {
        result.about(self.folder.join("journal.db").display(), "use the journal")
    }

    fn execute(&self, sql: &str, params: impl Params) -> Result<usize> {
        fault::step().about(self.folder.join("journal.db").display(), "use the journal")?;
        self.checked(self.db.prepare_cached(sql).and_then(|mut statement| statement.execute(params)))
    }

    fn query<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: fn(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        self.checked(
            self.db.prepare_cached(sql).and_then(|mut query| query.query_map(params, read)?.collect()),
        )
    }

    /// All of `work` or none of it, with other processes kept out meanwhile.
    pub fn atomically<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        if !self.db.is_autocommit() {
            return work();
        }
        let behaviour = rusqlite::TransactionBehavior::Immediate;
        let transaction = self.checked(rusqlite::Transaction::new_unchecked(&self.db, behaviour))?;
        let value = work()?;
        self.checked(transaction.commit())?;
        Ok(value)
    }

    pub fn mark(&self, scope: &str, key: &str) -> Result<Option<String>> {
        let query = self.db.prepare_cached("SELECT value FROM marks WHERE scope = ? AND key = ?");
        self.checked(query.and_then(|mut query| query.query_row([scope, key], |row| row.get(0)).optional()))
    }

    pub fn time_mark(&self, scope: &str, key: &str) -> Result<Option<Timestamp>> {
        Ok(self.mark(scope, key)?.and_then(|value| value.parse().ok()))
    }

    pub fn set_mark(&self, scope: &str, key: &str, value: &str) -> Result<()> {
        let row = (scope, key, value, clock::now().as_second());
        self.execute("INSERT OR REPLACE INTO marks VALUES (?, ?, ?, ?)", row).map(drop)
    }

    pub fn clear_mark(&self, scope: &str, key: &str) -> Result<()> {
        self.execute("DELETE FROM marks WHERE scope = ? AND key = ?", [scope, key]).map(drop)
    }

    /// A mark that holds JSON. One that cannot be read is as good as none.
    pub fn load<T: DeserializeOwned + Default>(&self, scope: &str, key: &str) -> Result<T> {
        Ok(self.mark(scope, key)?.and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default())
    }

    pub fn store(&self, scope: &str, key: &str, value: &impl Serialize) -> Result<()> {
        let json = serde_json::to_string(value).about("journal", "write a mark")?;
        if self.mark(scope, key)?.as_ref() == Some(&json) { Ok(()) } else { self.set_mark(scope, key, &json) }
    }

    pub fn clear_marks(&self, scope: &str) -> Result<()> {
        self.execute("DELETE FROM marks WHERE scope = ?", [scope]).map(drop)
    }

    /// Drops a scope's marks that were last set before `time`.
    pub fn prune_marks(&self, scope: &str, time: Timestamp) -> Result<()> {
        self.execute("DELETE FROM marks WHERE scope = ? AND at < ?", (scope, time.as_second())).map(drop)
    }

    /// When the journal was made. It knows nothing of what happened before.
    pub fn born(&self) -> Result<Timestamp> {
        let born = self.time_mark("journal", "born")?.unwrap_or_default();
        // One in the future was read from a wrong clock.
        if clock::between(clock::now(), born) > Duration::from_secs(3600) {
            return self.clear_mark("journal", "born").map(|()| Timestamp::default());
        }
        Ok(born)
    }
}

fn time(row: &Row, column: &str) -> rusqlite::Result<Option<Timestamp>> {
    Ok(row.get::<_, Option<i64>>(column)?.and_then(|second| Timestamp::from_second(second).ok()))
}

fn is_damage(cause: &rusqlite::Error) -> bool {
    matches!(cause.sqlite_error_code(), Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt))
}

fn connect(path: &Path) -> rusqlite::Result<(Connection, i64)> {
    let db = Connection::open(path)?;
    db.busy_timeout(Duration::from_secs(30))?;
    db.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;")?;
    let version = db.query_row("PRAGMA user_version", [], |row| row.get(0))?;
    if version == 0 {
        let born =
            format!("INSERT INTO marks VALUES ('journal', 'born', '{}', 0);", clock::utc(clock::now()));
        db.execute_batch(&format!(
            "PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL; BEGIN; {SCHEMA} {born} COMMIT;"
        ))?;
    }
    Ok((db, version))
}
