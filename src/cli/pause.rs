//! `loopvault pause` and `unpause`.

use serde_json::json;

use super::output;
use super::session::{self, CommandResult, Session};
use crate::app::maintenance::pause;
use crate::contract::Loop;
use crate::contract::keys::Key;
use crate::scheduler::roster;

#[derive(clap::Args)]
pub struct Arguments {
    /// The loop; otherwise the switch in loopvault.md, which holds every loop
    #[arg(value_name = "LOOP")]
    name: Option<String>,
}

pub fn run(session: &Session, Arguments { name }: Arguments, is_paused: bool) -> CommandResult {
    let workspace = session.open()?;
    if let Some(name) = name.as_ref().filter(|_| is_paused)
        && workspace.loop_if_any(name)?.is_none()
        && roster::retire(&workspace, name)?
    {
        match session.json {
            true => output::json(&json!({"changed": [], "paused": [name]})),
            false => output::line(&output::safe(&format!(
                "{name} is not in the loops folder, and is no longer missed."
            ))),
        }
        return Ok(true);
    }

    let definition = name.map(|name| workspace.find_loop(&name)).transpose()?;
    let changed = pause::set(&workspace, definition.as_ref(), is_paused)?;
    session::follow_up(&workspace);
    let workspace = session.open()?;
    let is_held = |it: &&Loop| it.prompts().any(|prompt| prompt.values.is_on(Key::Paused));
    let loops = workspace.loops()?;
    let paused: Vec<_> = loops.iter().filter(is_held).map(|it| it.name.as_str()).collect();
    if session.json {
        output::json(&json!({"changed": changed, "paused": paused}));
        return Ok(true);
    }
    output::line(&output::safe(&match (definition.map(|definition| definition.name), is_paused) {
        (Some(name), true) => format!("{name} is paused. Ticks on its cards still count."),
        (None, true) => "Every loop is paused. Ticks on cards still count.".to_string(),
        (Some(name), false) if paused.contains(&name.as_str()) => {
            format!("{name} is still paused, as every loop is. `loopvault unpause` ends that.")
        }
        (Some(name), false) => format!("{name} runs again from its next slot."),
        (None, false) if paused.is_empty() => "Every loop runs again from its next slot.".to_string(),
        (None, false) => {
            format!("The loops run again, but for those that were paused by name: {}.", paused.join(", "))
        }
    }));
    Ok(true)
}
