//! Marks: small values that are stored by scope and key.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use rusqlite::OptionalExtension;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::db::Journal;
use crate::sys::clock;
use crate::sys::error::{Context, Error, Result};

impl Journal {
    pub fn mark(&self, scope: &str, key: &str) -> Result<Option<String>> {
        let query = self.db.prepare_cached("SELECT value FROM marks WHERE scope = ? AND key = ?");
        self.checked(query.and_then(|mut query| query.query_row([scope, key], |row| row.get(0)).optional()))
    }

    /// The key and the value of each mark in a scope.
    pub fn marks(&self, scope: &str) -> Result<Vec<(String, String)>> {
        self.query("SELECT key, value FROM marks WHERE scope = ?", [scope], |row| {
            Ok((row.get(0)?, row.get(1)?))
        })
    }

    /// A mark that holds a time. An empty one has been cleared.
    pub fn time_mark(&self, scope: &str, key: &str) -> Result<Option<Timestamp>> {
        let value = self.mark(scope, key)?.filter(|value| !value.is_empty());
        value.map(|value| value.parse().or_else(|cause| self.discard(scope, key, cause))).transpose()
    }

    /// A mark that holds JSON, or the default if it was never stored.
    pub fn load<T: DeserializeOwned + Default>(&self, scope: &str, key: &str) -> Result<T> {
        match self.mark(scope, key)? {
            Some(json) => serde_json::from_str(&json).or_else(|cause| self.discard(scope, key, cause)),
            None => Ok(T::default()),
        }
    }

    /// Each mark of a scope that holds JSON, by its key.
    pub fn load_all<T: DeserializeOwned>(&self, scope: &str) -> Result<BTreeMap<String, T>> {
        let read = |(key, json): (String, String)| {
            let value = serde_json::from_str(&json).or_else(|cause| self.discard(scope, &key, cause))?;
            Ok((key, value))
        };
        self.marks(scope)?.into_iter().map(read).collect()
    }

    /// Reports a damaged mark. It is removed, so that it does not stop the next attempt too.
    fn discard<T>(&self, scope: &str, key: &str, cause: impl fmt::Display) -> Result<T> {
        self.clear_mark(scope, key)?;
        let error = Error::new(format!("the entry `{scope}/{key}` was damaged, and is reset: {cause}"));
        Err(error.file(self.folder.join("journal.db").display()).fix("Try again."))
    }

    pub fn set_mark(&self, scope: &str, key: &str, value: &str) -> Result<()> {
        let row = (scope, key, value, clock::now().as_second());
        self.execute("INSERT OR REPLACE INTO marks VALUES (?, ?, ?, ?)", row).map(drop)
    }

    pub fn store(&self, scope: &str, key: &str, value: &impl Serialize) -> Result<()> {
        let json = serde_json::to_string(value).about("journal", "write a mark")?;
        if self.mark(scope, key)?.as_ref() == Some(&json) { Ok(()) } else { self.set_mark(scope, key, &json) }
    }

    pub fn clear_mark(&self, scope: &str, key: &str) -> Result<()> {
        self.execute("DELETE FROM marks WHERE scope = ? AND key = ?", [scope, key]).map(drop)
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
        let born = self.time_mark("journal", "born")?.unwrap_or(Timestamp::UNIX_EPOCH);
        // A time in the future was read from a wrong clock.
        if clock::between(clock::now(), born) > Duration::from_secs(3600) {
            return self.clear_mark("journal", "born").map(|()| Timestamp::UNIX_EPOCH);
        }
        Ok(born)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_mark_is_an_error_once_and_never_a_silent_default() {
        let state = tempfile::tempdir().unwrap();
        let journal =
            Journal::open(state.path(), state.path(), crate::sys::journal::Scrutiny::Never).unwrap();
        journal.set_mark("failing", "l", "{cut").unwrap();
        assert!(journal.load::<u32>("failing", "l").unwrap_err().message.contains("`failing/l` was damaged"));
        assert_eq!(journal.load::<u32>("failing", "l"), Ok(0));
    }
}
