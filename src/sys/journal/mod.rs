//! The journal: one SQLite file for each vault, in the state folder.
//!
//! It is a log and a cache. Nothing that the owner decided lives only here.

mod commits;
mod db;
mod deliveries;
mod items;
mod marks;
mod migrations;
mod runs;
mod usage;

pub use db::Journal;
pub use deliveries::Delivery;
pub use runs::{RowCause, RowEnd, RowId, RunRow, RunStage};
pub use usage::Spent;
