//! `loopvault undo`.

use serde_json::json;

use super::output::{self, GOOD, WARN};
use super::session::{self, CommandResult, Session};
use crate::app::maintenance::undo::{self, Undone};

#[derive(clap::Args)]
pub struct Arguments {
    /// The run's id, such as digest/2027-03-01
    run: String,
}

pub fn run(session: &Session, Arguments { run }: Arguments) -> CommandResult {
    let workspace = session.open()?;
    let Undone { restored, set_aside, left } = undo::undo(&workspace, &run)?;
    session::follow_up(&workspace);
    if session.json {
        let set_aside: Vec<_> = set_aside.iter().map(|(path, to)| json!({"path": path, "to": to})).collect();
        let refused: Vec<_> =
            left.iter().map(|(path, reason)| json!({"path": path, "reason": reason})).collect();
        output::json(&json!({"run": run, "restored": restored, "set_aside": set_aside, "left": refused}));
        return Ok(left.is_empty());
    }
    let say = |style, label, text: &str| {
        output::line(&format!("{} {}", output::paint(style, label), output::safe(text)))
    };
    restored.iter().for_each(|path| say(GOOD, "restored", path));
    set_aside
        .iter()
        .for_each(|(path, to)| say(GOOD, "set aside", &format!("{path}, which the run made, as {to}")));
    left.iter().for_each(|(path, why)| say(WARN, "left", &format!("{path}: {why}")));
    if restored.len() + set_aside.len() + left.len() == 0 {
        output::line("Nothing to undo: it changed none of your notes, or has been undone.");
    }
    Ok(left.is_empty())
}
