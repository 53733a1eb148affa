//! Cards of every kind: writing one, reading its answer, and filing it away.
//! Knows nothing of what an answer leads to.

mod answer;
mod card;
mod tray;

pub use answer::{Answer, Reading, as_box, seen};
pub use card::{Card, Choice, Draft, Kind, derived_id, family, id_in_name, new_id, new_id_in};
pub use tray::{Inbox, Pile};
