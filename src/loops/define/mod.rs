//! What the owner wrote: settings, contracts, prompt notes and schedules.

pub mod check;
mod contract;
pub(super) mod control;
mod excluded;
pub mod keys;
mod loop_folder;
mod readiness;
pub mod schedule;
pub mod settings;
mod values;

pub use contract::Contract;
pub use loop_folder::{Loop, Prompt};
pub use readiness::{Ready, secret};
pub use settings::Settings;
pub use values::Values;
