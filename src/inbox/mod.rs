//! Cards of every kind: writing one, reading its answer, and filing it away.
//! Knows nothing of what an answer leads to.

mod answer;
mod card;
mod tray;

pub use answer::{Answer, Reading};
pub use card::{Card, Choice, Draft, Kind, derived_id, new_id};
pub use tray::{Inbox, Pile};
