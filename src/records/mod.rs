//! What a loop keeps in the vault: proposals, their cards and records, the ledger, and receipts.

mod action;
pub mod diff;
mod history;
mod item;
mod ledger;
mod proposal;
pub mod proposal_card;
pub mod receipt;
mod record;
mod row;
pub mod seal;
mod summary;
pub mod waiting;

pub use action::Action;
pub use item::Item;
pub use ledger::Ledger;
pub use proposal::{Address, BatchItem, Evidence, Proposal};
pub use record::Record;
pub use row::{Event, Row, RowKey};
pub use summary::LedgerSummary;
