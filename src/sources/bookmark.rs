//! What a receipt keeps of the account. With it, a lost state folder or a move to another machine
//! does not make old items new.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tracing::warn;

use crate::contract::Loop;
use crate::records::receipt;
use crate::sys::Result;
use crate::vault::{Note, Vault};

const PROPERTY: &str = "sources";
/// How many receipts a known account looks through for another machine's run.
const RECEIPTS_SEARCHED: usize = 10;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Bookmark {
    /// Tells the account in one state folder from that in another.
    pub account: String,
    /// How far each source had got, by its key.
    pub positions: BTreeMap<String, String>,
}

impl Bookmark {
    pub fn property(&self) -> (&'static str, String) {
        let positions = self.positions.iter().map(|(source, position)| format!("; {source} {position}"));
        (PROPERTY, format!("{}{}", self.account, positions.collect::<String>()).trim().to_string())
    }

    fn read(receipt: &Note) -> Option<Self> {
        let mut parts = receipt.get_text(PROPERTY)?.split(';').map(str::trim);
        let account = parts.next().filter(|account| !account.is_empty())?.to_string();
        let positions = parts.map(|part| part.split_once(' ').unwrap_or((part, "")));
        Some(Self {
            account,
            positions: positions.map(|(key, it)| (key.to_string(), it.to_string())).collect(),
        })
    }

    /// The prompt note's latest bookmark, with its receipt. A new account must not miss it, so for one
    /// every receipt is searched, and one that cannot be read is an error.
    pub(super) fn latest(
        vault: &Vault,
        definition: &Loop,
        prompt: &str,
        is_new: bool,
    ) -> Result<Option<(Self, Note)>> {
        for receipt in
            receipt::all(vault, definition, "")?.take(if is_new { usize::MAX } else { RECEIPTS_SEARCHED })
        {
            match receipt {
                Ok(receipt) if receipt::is_run_of(&receipt, prompt) => {
                    if let Some(bookmark) = Self::read(&receipt) {
                        return Ok(Some((bookmark, receipt)));
                    }
                }
                Ok(_) => {}
                Err(problem) if is_new => return Err(problem),
                Err(problem) => warn!("looking past a receipt: {problem}"),
            }
        }
        Ok(None)
    }
}
