//! `loopvault inbox`.

use serde_json::json;

use super::output::{self, FAINT, WARN};
use super::session::{CommandResult, Session};
use crate::approvals;
use crate::inbox::Reading;

pub fn run(session: &Session) -> CommandResult {
    let workspace = session.open()?;
    let (cards, problems) = approvals::pending(&workspace, &workspace.loops()?)?;
    if session.json {
        let cards = cards.iter().map(|copies| copies.card());
        let cards = cards.map(|card| json!({"id": card.id, "kind": card.kind, "loop": card.loop_name, "title": card.title(), "path": card.note.path}));
        output::json(&json!({"cards": cards.collect::<Vec<_>>(), "warnings": problems}));
        return Ok(true);
    }
    problems.iter().for_each(|problem| output::aside(&output::problem("warning", WARN, problem)));
    if cards.is_empty() {
        output::line("Nothing waits for you.");
        return Ok(true);
    }
    let rows = cards.iter().map(|copies| {
        let state = match copies.reading() {
            Reading::Blank => String::new(),
            Reading::Unclear(why) => format!("\n(no decision: {why})"),
            Reading::Answered(answer) => {
                format!("\n({} is ticked, and not yet swept)", copies.card().label(answer.choice))
            }
        };
        let card = copies.card();
        vec![card.id.to_string(), card.kind.name().to_string(), card.loop_name.clone(), card.title() + &state]
    });
    output::line(&output::table(&["Id", "Kind", "Loop", "Title"], rows));
    output::line(&output::paint(
        FAINT,
        "\nRead one with `loopvault show ID`. Tick a box in its note, or use `loopvault answer ID CHOICE`.",
    ));
    Ok(true)
}
