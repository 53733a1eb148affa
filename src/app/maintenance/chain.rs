//! A list of changes, folded into what became of each file.

use std::collections::HashMap;

use crate::sys::Result;
use crate::vault::{Change, FilePath, Vault};

/// All that was done to one file.
pub struct Chain {
    /// Where it was. `None` if it was made.
    pub origin: Option<FilePath>,
    pub now: FilePath,
    /// What it held before the first write in it, and after the last.
    pub texts: Option<(String, String)>,
    /// Somebody else changed it between two of the changes.
    is_broken: bool,
    /// The place of its last change.
    order: usize,
}

/// The file that was changed last comes first, so that a name is free again before it is needed.
pub fn chains(changes: Vec<Change>) -> Vec<Chain> {
    let mut chains = HashMap::<FilePath, Chain>::new();
    for (order, change) in changes.into_iter().enumerate() {
        let from = change.source().clone();
        let now = change.path().clone();
        let mut chain = chains.remove(&from).unwrap_or(Chain {
            origin: Some(from),
            now: now.clone(),
            texts: None,
            is_broken: false,
            order,
        });
        match change {
            Change::Create { text, .. } => (chain.origin, chain.texts) = (None, Some((String::new(), text))),
            Change::Replace { before, text, .. } => {
                chain.is_broken |= chain.texts.as_ref().is_some_and(|(_, last)| *last != before);
                chain.texts = Some((chain.texts.map_or(before, |(first, _)| first), text));
            }
            Change::Append { .. } => chain.is_broken = true,
            Change::Move { .. } => {}
        }
        chains.insert(now.clone(), Chain { now, order, ..chain });
    }
    let mut chains: Vec<_> = chains.into_values().collect();
    chains.sort_by_key(|chain| std::cmp::Reverse(chain.order));
    chains
}

impl Chain {
    pub fn only_move(&self) -> Self {
        Self {
            origin: self.origin.clone(),
            now: self.now.clone(),
            texts: None,
            is_broken: false,
            order: self.order,
        }
    }

    /// Whether anybody else has written in the file, meanwhile or since.
    pub fn is_disturbed(&self, vault: &Vault) -> Result<bool> {
        match &self.texts {
            Some((_, after)) if !self.is_broken => Ok(vault.file_text(&self.now)?.as_ref() != Some(after)),
            _ => Ok(self.is_broken),
        }
    }
}
