//! One row for each call to a model.

use std::collections::HashMap;

use jiff::Timestamp;
use rusqlite::Row;

use super::db::Journal;
use super::runs::RowId;
use crate::sys::clock;
use crate::sys::error::Result;

const SUMS: &str = "count(*), total(tokens), total(cost)";

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Spent {
    pub calls: usize,
    pub tokens: u64,
    /// In dollars.
    pub cost: f64,
}

fn spent(row: &Row) -> rusqlite::Result<Spent> {
    Ok(Spent {
        calls: row.get::<_, i64>(0)? as usize,
        tokens: row.get::<_, f64>(1)? as u64,
        cost: row.get(2)?,
    })
}

impl Journal {
    pub fn add_usage(&self, name: &str, run: Option<RowId>, tokens: u64, cost: f64) -> Result<()> {
        let row = (
            clock::now().as_second(),
            name,
            run.map(|run| run.0),
            i64::try_from(tokens).unwrap_or(i64::MAX),
            cost,
        );
        self.execute("INSERT INTO usage VALUES (?, ?, ?, ?, ?)", row).map(drop)
    }

    /// By all loops.
    pub fn spent_between(&self, start: Timestamp, end: Timestamp) -> Result<Spent> {
        let sql = format!("SELECT {SUMS} FROM usage WHERE at >= ? AND at < ?");
        Ok(self.query(&sql, [start.as_second(), end.as_second()], spent)?.pop().unwrap_or_default())
    }

    pub fn spent_by_loop(&self, start: Timestamp) -> Result<HashMap<String, Spent>> {
        let sql = format!("SELECT {SUMS}, loop FROM usage WHERE at >= ? GROUP BY loop");
        Ok(self.query(&sql, [start.as_second()], |row| Ok((row.get(3)?, spent(row)?)))?.into_iter().collect())
    }

    pub fn spent_by_run(&self, run: RowId, start: Timestamp) -> Result<Spent> {
        let sql = format!("SELECT {SUMS} FROM usage WHERE at >= ? AND run = ?");
        Ok(self.query(&sql, [start.as_second(), run.0], spent)?.pop().unwrap_or_default())
    }

    pub fn prune_usage(&self, time: Timestamp) -> Result<()> {
        self.execute("DELETE FROM usage WHERE at < ?", [time.as_second()]).map(drop)
    }
}
