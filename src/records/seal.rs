//! The seal, which ties a tick to what the owner saw. It is stored in the ledger.

use super::record::Record;
use crate::contract::Loop;
use crate::contract::keys::{Key, TABLE, Type};
use crate::sys::text;

/// Covers what the card showed, the record's data, and what the contract says of actions. A key
/// that is not set adds nothing, so new keys leave old seals as they are.
pub fn seal(shown: &[String], record: &Record, definition: &Loop) -> String {
    let values = definition.values();
    let mut terms: Vec<_> = TABLE
        .iter()
        .filter(|row| row.name.starts_with("action_") || row.key == Key::ExecuteOnApprove)
        .filter_map(|row| {
            let value = match row.kind {
                Type::Checkbox => values.is_on(row.key).then(|| "true".to_string())?,
                Type::List => serde_json::json!(values.given_list(row.key)?).to_string(),
                _ => values.text(row.key)?.to_string(),
            };
            Some(format!("{}={value}", row.name))
        })
        .collect();
    terms.sort();
    let section = text::plain(definition.contract.action.as_deref().unwrap_or_default());
    text::digest([text::digest(shown), record.data.to_string(), section, text::digest(terms)])
}
