//! Loops: what the owner wrote, what happened, running one, and acting on answers.
//! Knows nothing of particular builtins, the terminal or timers.

pub mod alert;
pub mod builtins;
pub mod cards;
pub mod deciding;
pub mod define;
pub mod desk;
pub mod kit;
pub mod memory;
pub mod reporting;
pub mod running;
pub mod setup;
pub mod skills;
pub mod slots;
pub mod templates;
pub mod upkeep;
pub mod work;
mod workspace;

pub use workspace::Workspace;
