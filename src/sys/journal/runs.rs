//! One row for each slot, and for each run that no schedule asked for.

use jiff::Timestamp;
use rusqlite::{Params, params};

use super::{Journal, time};
use crate::sys::status::Status;
use crate::sys::{Result, clock};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Stage {
    Due,
    Running,
    Ended(Status),
}

#[derive(Debug, Clone)]
pub struct RunRow {
    pub id: i64,
    /// The loop's.
    pub name: String,
    pub prompt: String,
    pub kind: String,
    pub slot: Option<Timestamp>,
    pub run: Option<String>,
    pub stage: Stage,
    pub reason: Option<String>,
    /// When the row was made, which after a sleep is later than its slot.
    pub noticed: Timestamp,
    pub started: Option<Timestamp>,
    /// When a slot that was deferred, or a run that was interrupted, is to be taken up.
    pub again: Option<Timestamp>,
    pub has_resumed: bool,
}

impl Stage {
    pub fn name(self) -> &'static str {
        match self {
            Self::Due => "due",
            Self::Running => "running",
            Self::Ended(status) => status.name(),
        }
    }
}

impl RunRow {
    /// Whether more will come of it.
    pub fn is_open(&self) -> bool {
        !matches!(self.stage, Stage::Ended(_)) || self.again.is_some()
    }
}

impl Journal {
    fn runs(&self, condition: &str, params: impl Params) -> Result<Vec<RunRow>> {
        let columns = "id, loop, prompt, kind, slot, run, status, reason, noticed, started, again, resumed";
        self.query(&format!("SELECT {columns} FROM runs WHERE {condition}"), params, |row| {
            let status: String = row.get("status")?;
            let open = if status == Stage::Due.name() { Stage::Due } else { Stage::Running };
            Ok(RunRow {
                id: row.get("id")?,
                name: row.get("loop")?,
                prompt: row.get("prompt")?,
                kind: row.get("kind")?,
                slot: time(row, "slot")?,
                run: row.get("run")?,
                stage: Status::parse(&status).map_or(open, Stage::Ended),
                reason: row.get("reason")?,
                noticed: time(row, "noticed")?.unwrap_or_default(),
                started: time(row, "started")?,
                again: time(row, "again")?,
                has_resumed: row.get("resumed")?,
            })
        })
    }

    fn open_runs(&self, is_wanted: fn(Stage) -> bool) -> Result<Vec<RunRow>> {
        let mut rows = self.runs("status IN ('due', 'running') OR again IS NOT NULL", [])?;
        rows.retain(|row| is_wanted(row.stage));
        rows.sort_by_key(|row| (row.slot, row.id));
        Ok(rows)
    }

    /// Oldest first.
    pub fn due_slots(&self) -> Result<Vec<RunRow>> {
        self.open_runs(|stage| stage == Stage::Due)
    }

    pub fn running(&self) -> Result<Vec<RunRow>> {
        self.open_runs(|stage| stage == Stage::Running)
    }

    /// Interrupted runs that are yet to resume.
    pub fn suspended(&self) -> Result<Vec<RunRow>> {
        self.open_runs(|stage| matches!(stage, Stage::Ended(_)))
    }

    /// Newest first.
    pub fn history(&self, name: &str, most: u32) -> Result<Vec<RunRow>> {
        self.runs("loop = ? ORDER BY id DESC LIMIT ?", (name, most))
    }

    pub fn last_good(&self, name: &str, prompt: &str) -> Result<Option<Timestamp>> {
        let condition =
            "loop = ? AND +prompt = ? AND kind = 'run' AND status = 'ok' ORDER BY id DESC LIMIT 1";
        Ok(self.runs(condition, [name, prompt])?.pop().and_then(|row| row.started))
    }

    /// The first and the last of the slots since a run last came to an end or was skipped.
    pub fn uncompleted(&self, name: &str, prompt: &str) -> Result<Option<(RunRow, RunRow)>> {
        let condition = "loop = ?1 AND +prompt = ?2 AND slot IS NOT NULL AND id > coalesce((
            SELECT id FROM runs WHERE loop = ?1 AND +prompt = ?2 AND kind = 'run'
            AND status IN ('ok', 'skipped', 'failed', 'blocked') ORDER BY id DESC LIMIT 1), 0)";
        let end = |order: &str| {
            self.runs(&format!("{condition} ORDER BY id {order} LIMIT 1"), [name, prompt])
                .map(|mut rows| rows.pop())
        };
        Ok(end("ASC")?.zip(end("DESC")?))
    }

    /// Records a slot as due, unless it is known already.
    pub fn add_slot(&self, name: &str, prompt: &str, slot: Timestamp) -> Result<()> {
        let sql = "INSERT OR IGNORE INTO runs (loop, prompt, kind, slot, status, noticed) VALUES (?, ?, 'run', ?, 'due', ?)";
        self.execute(sql, (name, prompt, slot.as_second(), clock::now().as_second())).map(drop)
    }

    pub fn forget_slots_after(&self, name: &str, prompt: &str, time: Timestamp) -> Result<()> {
        let sql = "DELETE FROM runs WHERE loop = ? AND prompt = ? AND slot > ? AND status != 'running'";
        self.execute(sql, (name, prompt, time.as_second())).map(drop)
    }

    /// Takes up a slot that is due or a run that is to resume. True for exactly one caller.
    pub fn claim(&self, id: i64) -> Result<bool> {
        let sql = "UPDATE runs SET resumed = status != 'due', started = iif(status = 'due' AND saved IS NULL, ?, started),
                   status = 'running', reason = NULL, again = NULL WHERE id = ? AND (status = 'due' OR again IS NOT NULL)";
        Ok(self.execute(sql, [clock::now().as_second(), id])? == 1)
    }

    /// Ends a slot or a suspended run that nobody has claimed. False if somebody has.
    pub fn give_up(&self, id: i64, status: Status, reason: &str) -> Result<bool> {
        let sql = "UPDATE runs SET status = ?, reason = ?, ended = ?, again = NULL, saved = NULL
                   WHERE id = ? AND (status = 'due' OR again IS NOT NULL)";
        Ok(self.execute(sql, (status.name(), reason, clock::now().as_second(), id))? == 1)
    }

    /// Records the start of a run that no schedule asked for.
    pub fn begin_run(&self, name: &str, prompt: &str, kind: &str) -> Result<i64> {
        let sql = "INSERT INTO runs (loop, prompt, kind, status, noticed, started) VALUES (?1, ?2, ?3, 'running', ?4, ?4)";
        self.execute(sql, (name, prompt, kind, clock::now().as_second()))?;
        Ok(self.db.last_insert_rowid())
    }

    pub fn name_run(&self, id: i64, run: Option<&str>) -> Result<()> {
        self.execute("UPDATE runs SET run = ? WHERE id = ?", (run, id)).map(drop)
    }

    /// Keeps what a run needs in order to go on later.
    pub fn save_run(&self, id: i64, saved: &str) -> Result<()> {
        self.execute("UPDATE runs SET saved = ? WHERE id = ?", (saved, id)).map(drop)
    }

    pub fn saved_run(&self, id: i64) -> Result<Option<String>> {
        Ok(self.query("SELECT saved FROM runs WHERE id = ?", [id], |row| row.get(0))?.pop().flatten())
    }

    /// Puts a claimed row back, as due or as interrupted, to be claimed from `again` on.
    pub fn postpone(&self, id: i64, stage: Stage, reason: &str, again: Timestamp) -> Result<()> {
        let sql = "UPDATE runs SET status = ?, reason = ?, again = ?, resumed = 0 WHERE id = ?";
        self.execute(sql, (stage.name(), reason, again.as_second(), id)).map(drop)
    }

    pub fn end_run(&self, id: i64, status: Status, reason: Option<&str>) -> Result<()> {
        let sql = "UPDATE runs SET status = ?, reason = ?, ended = ?, saved = NULL WHERE id = ?";
        self.execute(sql, params![status.name(), reason, clock::now().as_second(), id]).map(drop)
    }

    /// Drops the ended rows from before `time`, and all but each loop's newest `most`.
    pub fn prune_runs(&self, time: Timestamp, most: u32) -> Result<()> {
        let sql = "DELETE FROM runs WHERE status NOT IN ('due', 'running') AND again IS NULL AND (noticed < ? OR id IN (
                   SELECT id FROM (SELECT id, row_number() OVER (PARTITION BY loop ORDER BY id DESC) AS place FROM runs)
                   WHERE place > ?))";
        self.execute(sql, (time.as_second(), most)).map(drop)
    }
}
