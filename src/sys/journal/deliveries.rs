//! One row for each notification to each target.

use jiff::Timestamp;

use super::db::{Journal, optional_time, time};
use crate::sys::clock;
use crate::sys::error::Result;

pub struct Delivery {
    pub id: i64,
    pub at: Timestamp,
    pub target: String,
    /// As JSON.
    pub message: String,
    pub attempts: u32,
    /// When it is next tried. `None` once it has been sent or given up.
    pub again: Option<Timestamp>,
    /// Why the last attempt failed.
    pub error: Option<String>,
}

impl Delivery {
    pub fn status(&self) -> &'static str {
        match (self.again, &self.error) {
            (Some(_), _) => "pending",
            (None, Some(_)) => "failed",
            (None, None) => "sent",
        }
    }
}

impl Journal {
    pub fn add_delivery(&self, target: &str, message: &str) -> Result<()> {
        let sql = "INSERT INTO deliveries (at, again, target, message) VALUES (?1, ?1, ?2, ?3)";
        self.execute(sql, (clock::now().as_second(), target, message)).map(drop)
    }

    fn deliveries(&self, condition: &str) -> Result<Vec<Delivery>> {
        self.query(&format!("SELECT * FROM deliveries WHERE {condition}"), [], |row| {
            Ok(Delivery {
                id: row.get("id")?,
                at: time(row, "at")?,
                target: row.get("target")?,
                message: row.get("message")?,
                attempts: row.get("attempts")?,
                again: optional_time(row, "again")?,
                error: row.get("error")?,
            })
        })
    }

    /// Oldest first.
    pub fn open_deliveries(&self) -> Result<Vec<Delivery>> {
        self.deliveries("again IS NOT NULL ORDER BY +id")
    }

    /// Newest first.
    pub fn recent_deliveries(&self) -> Result<Vec<Delivery>> {
        self.deliveries("true ORDER BY id DESC LIMIT 50")
    }

    /// Counts an attempt before it is made, and sets the time of the next. True for exactly one caller.
    pub fn claim_delivery(&self, delivery: &Delivery, again: Timestamp) -> Result<bool> {
        let sql = "UPDATE deliveries SET attempts = attempts + 1, again = ? WHERE id = ? AND attempts = ? AND again IS NOT NULL";
        Ok(self.execute(sql, (again.as_second(), delivery.id, delivery.attempts))? == 1)
    }

    pub fn note_delivery(&self, id: i64, error: Option<&str>, again: Option<Timestamp>) -> Result<()> {
        let sql = "UPDATE deliveries SET error = ?, again = ? WHERE id = ?";
        self.execute(sql, (error, again.map(|time| time.as_second()), id)).map(drop)
    }

    pub fn prune_deliveries(&self, time: Timestamp) -> Result<()> {
        self.execute("DELETE FROM deliveries WHERE at < ?", [time.as_second()]).map(drop)
    }
}
