//! A timeout as the config writes it.

use std::time::Duration;

use serde::Deserialize;

use crate::sys::clock;
use crate::sys::error::Result;

/// Whole seconds such as `90`, or a duration as text such as `"2m"`. Never zero.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Timeout(pub Duration);

impl TryFrom<toml::Value> for Timeout {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let duration = match value {
            toml::Value::Integer(seconds) => {
                u32::try_from(seconds).ok().map(|seconds| Duration::from_secs(seconds.into()))
            }
            toml::Value::String(text) => clock::parse_duration(&text),
            _ => None,
        };

        match duration {
            Some(duration) if !duration.is_zero() => Ok(Self(duration)),
            _ => Err(
                r#"a timeout must be above zero: whole seconds such as 90, or a duration such as "90s" or "2m""#,
            ),
        }
    }
}
