//! Notes: reading them as Obsidian does, and the only code that writes in the vault.
//! Knows nothing of models, loops or cards.

pub mod active;
mod change;
mod disk;
mod files;
pub mod inert;
pub mod links;
pub mod markdown;
pub mod names;
mod note;
mod note_ref;
pub mod obsidian;
mod path;
pub mod path_text;
pub mod properties;
pub mod prose;
pub mod reader;
pub mod search;

#[cfg(test)]
mod oracle;
mod unreadable;

pub use change::{Change, Ground, Writer};
pub use files::{Entry, NOTE_LIMIT, Vault};
pub(crate) use inert::md;
pub use inert::{Markdown, Untrusted};
pub use note::{Note, newline_of};
pub use note_ref::NoteRef;
pub use path::{FilePath, VaultPath};
