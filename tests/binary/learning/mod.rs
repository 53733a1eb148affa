//! A loop gets better from its ticks: order, precedents, spot checks, lessons and replay.

mod lessons;
mod order;
mod replay;
mod spot_checks;

use crate::support::*;

const LESSONS: &str = "Loops/l/lessons.md";
const RULE: &str = "Leave out crows.";

/// A loop `l` with a turn for each line of its feed, and a model that follows [`proposer`].
fn birds(properties: &str, body: &str) -> World {
    let usual = "sources: [script cat feed]\neach: true\nmax_pending: 100";
    let cards = if properties.contains("max_cards") { "" } else { "max_cards: 100" };
    let world = World::with_loop(&format!("{usual}\n{cards}\n{properties}"), body);
    world.write("Loops/l/feed", "");
    world.mock.always(proposer);
    world
}

fn message(request: &Value, place: usize) -> &str {
    let content = &request["messages"][place]["content"];
    content.as_str().unwrap_or_else(|| text(&content[0]["text"]))
}

fn offers(request: &Value, tool: &str) -> bool {
    request["tools"].as_array().unwrap().iter().any(|it| it["function"]["name"] == tool)
}

/// Proposes each item, unless its instructions say to leave out the item's first word. Asked for a lesson, it gives [`RULE`].
fn proposer(request: &Value) -> Step {
    if offers(request, "lesson") {
        return call("lesson", json!({"rule": RULE, "cites": [1]}));
    }
    if request["messages"].as_array().unwrap().len() > 2 {
        return say("Done.");
    }
    let item = message(request, 1).rsplit("> ").next().unwrap().trim();
    if message(request, 0).contains(&format!("Leave out {}", item.split(' ').next().unwrap())) {
        return call("skip", json!({"reason": "Unwanted"}));
    }
    call("propose", json!({"title": item, "summary": "Why."}))
}

/// Runs `l` on these lines.
fn run_on(world: &World, lines: &[impl AsRef<str>]) -> Value {
    world.write("Loops/l/feed", lines.iter().map(|line| format!("{}\n", line.as_ref())).collect::<String>());
    let report = world.run([]);
    assert!(["ok", "skipped"].contains(&text(&report["status"])), "{report}");
    report
}

/// Rejects each waiting card about a crow, with this reason, and approves the rest.
fn decide(world: &World, reason: &str) {
    for card in world.cards("proposal") {
        let is_crow = card.contains("crow");
        world.edit(&card, "Reply: ", &format!("Reply: {}", if is_crow { reason } else { "" }));
        world.tick(&card, if is_crow { "Reject" } else { "Approve" });
    }
    world.sweep();
}

/// Decides `count` cards about crows, and as many about owls.
fn teach(world: &World, count: usize, reason: &str) {
    let lines = (0..count).flat_map(|_| ["crow", "owl"]).map(|bird| format!("{bird} n{}", fastrand::u32(..)));
    run_on(world, &Vec::from_iter(lines));
    decide(world, reason);
    world.mock.script([]);
}

/// Makes every file in a folder look a year old.
fn age(folder: &std::path::Path) {
    let long_ago = std::time::SystemTime::now() - std::time::Duration::from_secs(365 * 86_400);
    files_under(folder)
        .iter()
        .for_each(|file| std::fs::File::open(file).unwrap().set_modified(long_ago).unwrap());
}
