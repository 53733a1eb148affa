//! The shell lines of a loop, and whether they can start.

use super::Workspace;
use crate::contract::keys::Key;
use crate::contract::{BuiltinCall, Loop, Values};
use crate::sys::{Error, script_check};

/// Each with its key. Builtins are left out.
pub fn lines(definition: &Loop) -> Vec<(Key, &str)> {
    let keys = [Key::Gate, Key::Script, Key::Verify, Key::ActionScript];
    let lines = keys.into_iter().filter_map(|key| Some((key, definition.values().text(key)?)));
    let sources = definition.sources().into_iter().filter(|source| source.kind == "script");
    let all = lines.chain(sources.map(|source| (Key::Sources, source.argument)));
    all.filter(|(_, line)| BuiltinCall::parse(line).is_none()).collect()
}

/// The variables by which a line may name a file.
pub fn variables(workspace: &Workspace, values: &Values) -> Vec<(String, String)> {
    let root = ("LOOPVAULT_VAULT".to_string(), workspace.vault.root().display().to_string());
    values.parameter_variables().chain([root]).collect()
}

/// For each line whose script is missing or cannot be run on this machine, its key and what is wrong.
pub fn problems(workspace: &Workspace, definition: &Loop) -> Vec<(Key, Error)> {
    let folder = workspace.vault.locate(&definition.folder);
    let variables = variables(workspace, definition.values());
    let problem = |(key, line): (Key, &str)| {
        let error = script_check::problem(line, &folder, &variables)?;
        let message = format!("`{}` cannot start: {}", key.name(), error.message);
        Some((key, definition.blame(key, Error { message, ..error })))
    };
    lines(definition).into_iter().filter_map(problem).collect()
}
