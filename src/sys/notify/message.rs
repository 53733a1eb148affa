//! What a notification says, before it is shaped for a service.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Message {
    /// A card's kind, or `cards`, `result`, `overdue`, `recovered` or `test`.
    pub kind: String,
    #[serde(rename = "loop")]
    pub loop_name: Option<String>,
    pub title: String,
    pub text: String,
    /// The note to open, from the root of the vault.
    pub path: Option<String>,
}
