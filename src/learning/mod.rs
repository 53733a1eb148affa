//! A loop gets better from its ticks: spot checks, lessons, and the replay that tests a change.
//! The order of items is in `sources/ranking.rs`, and what a prompt has of decisions in `run/precedents.rs`.
//!
//! | Files | Job |
//! |---|---|
//! | `spot_check` | The card that lists items which were left out |
//! | `case`, `replay` | A recorded input with its decisions, and running many of them again |
//! | `learn`, `draft`, `rhythm` | From decisions to a lesson's card, asking a model for the rule, and when that happens by itself |

mod case;
mod draft;
mod learn;
mod replay;
mod rhythm;
pub mod spot_check;

pub use case::Fate;
pub use learn::{Occasion, learn};
pub use replay::{Replayed, replay};
pub use rhythm::plan;

/// The journal's marks that hold the results of a replay until it has ended.
pub const REPLAYED: &str = replay::RESULTS;
