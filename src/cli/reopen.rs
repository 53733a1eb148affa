//! `loopvault reopen`.

use serde_json::json;

use super::output;
use super::session::{self, CommandResult, Session};
use crate::approvals;
use crate::workspace::notice::ScanResult;

#[derive(clap::Args)]
pub struct Arguments {
    /// The id of its record, or of any of its cards
    id: String,
}

pub fn run(session: &Session, Arguments { id }: Arguments) -> CommandResult {
    let workspace = session.open()?;
    let card = approvals::reopen(&workspace, &workspace.loops()?, &id, &mut ScanResult::default())?;
    session::follow_up(&workspace);
    if session.json {
        output::json(&json!({"card": card}));
    } else {
        output::line(&format!("It waits for you again, as {card}."));
    }
    Ok(true)
}
