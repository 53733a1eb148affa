//! The machine: config, secrets, clock, locks, journal, processes and HTTP. Knows no other module.

pub mod clock;
pub mod config;
pub mod error;
pub mod http;
pub mod interrupt;
pub mod journal;
pub mod lock;
pub mod process;
pub mod sandbox;
pub mod secret;
pub mod status;
pub mod text;

pub use error::{Context, Error, Result};
