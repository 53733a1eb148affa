//! What a loop remembers in the vault: proposals, their records, and the ledger.

mod gist;
mod history;
mod ledger;
mod proposal;
mod record;

pub use gist::Gist;
pub use ledger::{Event, Ledger, Row, RowKey};
pub use proposal::{Evidence, Item, Proposal, fold};
pub use record::Record;
