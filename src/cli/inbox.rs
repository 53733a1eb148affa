//! `loopvault inbox`.

use serde_json::json;

use super::output::{self, FAINT, WARN};
use super::{Outcome, Session};
use crate::inbox::Reading;
use crate::loops::deciding;

pub fn run(session: &Session) -> Outcome {
    let workspace = session.open()?;
    let (piles, problems) = deciding::pending(&workspace, &workspace.loops()?)?;
    if session.json {
        let cards = piles.iter().map(|pile| pile.card());
        let cards = cards.map(|card| json!({"id": card.id, "kind": card.kind, "loop": card.owner, "title": card.title(), "path": card.note.path}));
        output::json(&json!({"cards": cards.collect::<Vec<_>>(), "warnings": problems}));
        return Ok(true);
    }
    problems.iter().for_each(|problem| output::aside(&output::problem("warning", WARN, problem)));
    if piles.is_empty() {
        output::line("Nothing waits for you.");
        return Ok(true);
    }
    let rows = piles.iter().map(|pile| {
        let state = match pile.reading() {
            Reading::Blank => String::new(),
            Reading::Unclear(why) => format!("\n(no decision: {why})"),
            Reading::Answered(answer) => {
                format!("\n({} is ticked, and not yet swept)", pile.card().label(answer.choice))
            }
        };
        let card = pile.card();
        vec![card.id.clone(), card.kind.name().to_string(), card.owner.clone(), card.title() + &state]
    });
    output::line(&output::table(&["Id", "Kind", "Loop", "Title"], rows));
    output::line(&output::paint(
        FAINT,
        "\nRead one with `loopvault show ID`. Tick a box in its note, or use `loopvault answer ID CHOICE`.",
    ));
    Ok(true)
}
