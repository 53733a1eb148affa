//! Notes: reading them as Obsidian does, and the only code that writes in the vault.
//! Knows nothing of models, loops or cards.

mod change;
mod disk;
mod files;
pub mod inert;
pub mod markdown;
pub mod names;
mod note;
pub mod properties;

#[cfg(test)]
mod oracle;

pub use change::{Change, Writer};
pub use files::{Entry, Vault};
pub use inert::Untrusted;
pub use note::Note;
