//! The journal: one SQLite file for each vault, in the state folder.
//!
//! It is a record and a cache. Nothing that the owner decided lives only here.

use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use rusqlite::{Connection, ErrorCode, OptionalExtension, Params, Row, params};

use super::lock::Lock;
use super::status::Status;
use super::{Context, Error, Result, clock, config, text};

const VERSION: i64 = 1;

const SCHEMA: &str = "
    PRAGMA journal_mode = WAL;
    BEGIN;
    CREATE TABLE runs (
        id INTEGER PRIMARY KEY, loop TEXT NOT NULL, prompt TEXT NOT NULL, kind TEXT NOT NULL, slot INTEGER,
        run TEXT, status TEXT NOT NULL, reason TEXT, started INTEGER, ended INTEGER,
        UNIQUE (loop, prompt, slot));
    CREATE INDEX open_runs ON runs (status) WHERE status IN ('due', 'running');
    CREATE TABLE commits (
        id INTEGER PRIMARY KEY, at INTEGER NOT NULL, label TEXT NOT NULL, changes TEXT NOT NULL,
        done INTEGER NOT NULL DEFAULT 0);
    CREATE INDEX open_commits ON commits (id) WHERE done = 0;
    CREATE TABLE usage (at INTEGER NOT NULL, loop TEXT NOT NULL, tokens INTEGER NOT NULL, cost REAL NOT NULL);
    CREATE INDEX usage_by_time ON usage (at);
    CREATE TABLE marks (scope TEXT, key TEXT, value TEXT NOT NULL, PRIMARY KEY (scope, key)) WITHOUT ROWID;
    PRAGMA user_version = 1;
    COMMIT;";

pub struct Journal {
    db: Connection,
    /// This vault's part of the state folder.
    pub folder: PathBuf,
}

/// A slot that is due, or a run that has begun and not ended.
#[derive(Debug, Clone)]
pub struct OpenRun {
    pub id: i64,
    pub name: String,
    pub prompt: String,
    pub kind: String,
    pub slot: Option<Timestamp>,
    pub run: Option<String>,
    pub started: Option<Timestamp>,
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
        self.execute("INSERT OR REPLACE INTO marks VALUES (?, ?, ?)", [scope, key, value]).map(drop)
    }

    pub fn clear_marks(&self, scope: &str) -> Result<()> {
        self.execute("DELETE FROM marks WHERE scope = ?", [scope]).map(drop)
    }

    /// Records a slot as due. `None` if the slot is known already.
    pub fn add_slot(&self, name: &str, prompt: &str, slot: Timestamp) -> Result<Option<i64>> {
        let sql =
            "INSERT OR IGNORE INTO runs (loop, prompt, kind, slot, status) VALUES (?, ?, 'run', ?, 'due')";
        let added = self.execute(sql, params![name, prompt, slot.as_second()])?;
        Ok((added == 1).then(|| self.db.last_insert_rowid()))
    }

    /// True for exactly one caller.
    pub fn claim_slot(&self, id: i64) -> Result<bool> {
        let sql = "UPDATE runs SET status = 'running', started = ? WHERE id = ? AND status = 'due'";
        Ok(self.execute(sql, [clock::now().as_second(), id])? == 1)
    }

    /// Ends a slot that nobody has claimed. False if somebody has.
    pub fn drop_slot(&self, id: i64, status: Status, reason: &str) -> Result<bool> {
        let sql = "UPDATE runs SET status = ?, reason = ?, ended = ? WHERE id = ? AND status = 'due'";
        Ok(self.execute(sql, params![status.name(), reason, clock::now().as_second(), id])? == 1)
    }

    /// Records the start of a run that no schedule asked for.
    pub fn begin_run(&self, name: &str, prompt: &str, kind: &str) -> Result<i64> {
        let sql = "INSERT INTO runs (loop, prompt, kind, status, started) VALUES (?, ?, ?, 'running', ?)";
        self.execute(sql, params![name, prompt, kind, clock::now().as_second()])?;
        Ok(self.db.last_insert_rowid())
    }

    pub fn name_run(&self, id: i64, run: &str) -> Result<()> {
        self.execute("UPDATE runs SET run = ? WHERE id = ?", params![run, id]).map(drop)
    }

    pub fn end_run(&self, id: i64, status: Status, reason: Option<&str>) -> Result<()> {
        let sql = "UPDATE runs SET status = ?, reason = ?, ended = ? WHERE id = ?";
        self.execute(sql, params![status.name(), reason, clock::now().as_second(), id]).map(drop)
    }

    /// Oldest first.
    pub fn due_slots(&self) -> Result<Vec<OpenRun>> {
        self.open_runs("due")
    }

    pub fn running(&self) -> Result<Vec<OpenRun>> {
        self.open_runs("running")
    }

    fn open_runs(&self, status: &str) -> Result<Vec<OpenRun>> {
        let sql = "SELECT id, loop, prompt, kind, slot, run, started FROM runs
                   WHERE status IN ('due', 'running') AND status = ? ORDER BY slot, id";
        self.query(sql, [status], |row| {
            let time = |column| {
                row.get::<_, Option<i64>>(column).map(|s| s.and_then(|s| Timestamp::from_second(s).ok()))
            };
            Ok(OpenRun {
                id: row.get(0)?,
                name: row.get(1)?,
                prompt: row.get(2)?,
                kind: row.get(3)?,
                slot: time(4)?,
                run: row.get(5)?,
                started: time(6)?,
            })
        })
    }

    pub fn begin_commit(&self, label: &str, changes: &str) -> Result<i64> {
        let sql = "INSERT INTO commits (at, label, changes) VALUES (?, ?, ?)";
        self.execute(sql, params![clock::now().as_second(), label, changes])?;
        Ok(self.db.last_insert_rowid())
    }

    pub fn end_commit(&self, id: i64) -> Result<()> {
        self.execute("UPDATE commits SET done = 1 WHERE id = ?", [id]).map(drop)
    }

    pub fn forget_commit(&self, id: i64) -> Result<()> {
        self.execute("DELETE FROM commits WHERE id = ?", [id]).map(drop)
    }

    pub fn open_commits(&self) -> Result<Vec<(i64, String)>> {
        self.query("SELECT id, changes FROM commits WHERE done = 0 ORDER BY id", [], |row| {
            Ok((row.get(0)?, row.get(1)?))
        })
    }

    pub fn add_usage(&self, name: &str, tokens: u64, cost: f64) -> Result<()> {
        let row = params![clock::now().as_second(), name, i64::try_from(tokens).unwrap_or(i64::MAX), cost];
        self.execute("INSERT INTO usage VALUES (?, ?, ?, ?)", row).map(drop)
    }

    /// Tokens and dollars that all loops have used since `start`.
    pub fn usage_since(&self, start: Timestamp) -> Result<(u64, f64)> {
        let sql = "SELECT total(tokens), total(cost) FROM usage WHERE at >= ?";
        let totals =
            self.query(sql, [start.as_second()], |row| Ok((row.get::<_, f64>(0)? as u64, row.get(1)?)))?;
        Ok(totals.first().copied().unwrap_or_default())
    }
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
        db.execute_batch(SCHEMA)?;
    }
    Ok((db, version))
}
