//! Where a secret is read from: a variable, a file or a command.

use std::time::Duration;

use serde::Deserialize;

use super::value::Secret;
use crate::sys::error::{Context, Error, Result};
use crate::sys::{deadline, env, process};

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "toml::Value")]
pub enum Source {
    Env(String),
    File(String),
    Command(String),
}

impl TryFrom<toml::Value> for Source {
    type Error = &'static str;

    // By hand, because the derived error would repeat a key that was pasted in as plain text.
    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let only = value.as_table().filter(|table| table.len() == 1).and_then(|table| table.iter().next());
        match only.and_then(|(kind, text)| Some((kind.as_str(), text.as_str()?.to_string()))) {
            Some(("env", name)) => Ok(Self::Env(name)),
            Some(("file", path)) => Ok(Self::File(path)),
            Some(("command", script)) => Ok(Self::Command(script)),
            _ => Err(r#"a secret is { env = "NAME" }, { file = "PATH" } or { command = "COMMAND" }"#),
        }
    }
}

impl Source {
    pub fn read(&self) -> Result<Secret> {
        let value = match self {
            Self::Env(name) => env::variable(name).ok_or_else(|| {
                let why = if env::is_service() {
                    ", since a service does not get your shell's variables"
                } else {
                    ""
                };
                Error::new(format!("{name} is not set{why}"))
            })?,
            Self::File(path) => std::fs::read_to_string(env::expand(path)).about(path, "read it")?,
            Self::Command(script) => {
                let done =
                    process::run(process::shell(script), vec![], deadline::within(Duration::from_secs(30)));
                let done = done.about(script, "run it")?;
                if done.code() != Some(0) {
                    let quiet = process::Finished { stdout: String::new(), ..done };
                    return Err(Error::new(format!("`{script}` {}", quiet.complaint())));
                }
                done.stdout
            }
        };

        match value.trim() {
            "" => Err(Error::new("it is empty")),
            value => Ok(Secret(value.to_string())),
        }
    }
}
