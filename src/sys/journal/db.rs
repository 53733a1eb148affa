//! Opening the journal, and running SQL against it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use rusqlite::{Connection, ErrorCode, Params, Row};
use tracing::warn;

use super::migrations;
use crate::sys::error::{Context, Error, Result};
use crate::sys::lock::Lock;
use crate::sys::{config, fault, text};

pub struct Journal {
    pub(super) db: Connection,
    /// This vault's part of the state folder.
    pub folder: PathBuf,
}

impl Journal {
    /// A vault's part of the state folder. It is there once the vault has been opened on this machine.
    pub fn folder_of(state: &Path, vault: &Path) -> PathBuf {
        state.join(text::digest([vault.as_os_str().as_encoded_bytes()]))
    }

    pub fn open(state: &Path, vault: &Path) -> Result<Self> {
        let folder = Self::folder_of(state, vault);
        config::private_folder(&folder).about(folder.display(), "make the state folder")?;
        let path = folder.join("journal.db");

        // SQLite does not wait its turn for a change of journal mode, so set-up is serialised here.
        let _setting_up = Lock::take(&folder, Duration::from_secs(30))?;
        let connected = match connect(&path) {
            Err(cause) if is_damage(&cause) => {
                warn!(%cause, "the journal is damaged, and is set aside");
                std::fs::rename(&path, folder.join("journal.damaged"))
                    .about(path.display(), "set it aside")?;
                connect(&path)
            }
            connected => connected,
        };

        let (db, format) = connected.about(path.display(), "open the journal")?;
        if format > migrations::FORMAT {
            let error = Error::new("a newer loopvault wrote this journal").file(path.display());
            return Err(error.fix("Upgrade loopvault."));
        }
        Ok(Self { db, folder })
    }

    pub(super) fn checked<T>(&self, result: rusqlite::Result<T>) -> Result<T> {
        result.about(self.folder.join("journal.db").display(), "use the journal")
    }

    pub(super) fn execute(&self, sql: &str, params: impl Params) -> Result<usize> {
        fault::step().about(self.folder.join("journal.db").display(), "use the journal")?;
        self.checked(self.db.prepare_cached(sql).and_then(|mut statement| statement.execute(params)))
    }

    pub(super) fn query<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: fn(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        self.checked(
            self.db.prepare_cached(sql).and_then(|mut query| query.query_map(params, read)?.collect()),
        )
    }

    /// Does all of `work` or none of it, and keeps other processes out meanwhile.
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
}

/// Reads a column of seconds since 1970.
pub(super) fn time(row: &Row, column: &str) -> rusqlite::Result<Timestamp> {
    let second = row.get(column)?;
    Timestamp::from_second(second).map_err(|_| rusqlite::Error::IntegralValueOutOfRange(0, second))
}

pub(super) fn optional_time(row: &Row, column: &str) -> rusqlite::Result<Option<Timestamp>> {
    row.get::<_, Option<i64>>(column)?.map(|_| time(row, column)).transpose()
}

fn is_damage(cause: &rusqlite::Error) -> bool {
    matches!(cause.sqlite_error_code(), Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt))
}

/// Returns the connection, and the format that the file had before it was migrated.
fn connect(path: &Path) -> rusqlite::Result<(Connection, u32)> {
    let mut db = Connection::open(path)?;
    db.busy_timeout(Duration::from_secs(30))?;
    db.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;")?;
    let format = migrations::apply(&mut db)?;
    Ok((db, format))
}
