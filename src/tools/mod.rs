//! Grants, and the tools that touch the world now. Knows nothing of loops or proposals.

mod files;
mod grants;
mod reach;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

pub use grants::Grants;
pub use reach::{Place, Reach};

use crate::agent::{Call, ToolSpec};

/// What a tool saw.
pub struct Observation {
    pub text: String,
    /// Follows the text and is no part of what was seen, such as how to get the rest.
    pub notice: Option<String>,
    pub origin: Origin,
}

#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    /// A file in the vault.
    Note(String),
    /// Anything else, described.
    Other(String),
}

pub struct Tools {
    pub grants: Grants,
    pub reach: Reach,
    /// The most bytes in one result.
    pub budget: usize,
}

impl Tools {
    pub fn specs(&self) -> Vec<ToolSpec> {
        files::specs().into_iter().filter(|spec| self.grants.offers(&spec.name)).collect()
    }

    /// Runs one of the tools in [`Self::specs`]. An error is for the model to read.
    pub fn call(&self, call: &Call) -> Result<Observation, String> {
        match call.name.as_str() {
            "read" => files::read(self, arguments(&call.arguments)?),
            "ls" => files::ls(self, arguments(&call.arguments)?),
            other => Err(format!("there is no tool `{other}`")),
        }
    }
}

/// A call's arguments as a type. Models send `null` for what they mean to leave out.
pub fn arguments<T: DeserializeOwned>(given: &Map<String, Value>) -> Result<T, String> {
    let present =
        given.iter().filter(|(_, value)| !value.is_null()).map(|(key, value)| (key.clone(), value.clone()));
    serde_json::from_value(Value::Object(present.collect()))
        .map_err(|cause| format!("wrong arguments: {cause}"))
}
