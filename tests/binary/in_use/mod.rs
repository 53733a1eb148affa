//! A vault that its owner, sync and the clock rearrange. Nothing is lost or doubled, and green means well.

mod cards;
mod clock;
mod daemon;
mod health;
mod loops;
mod machines;
mod notes;
mod sizes;

use std::fs;

use crate::support::*;

const DAILY: &str = "schedule: daily 9am\nscript: echo >> ran";
/// Its count is outside the vault, so no restore takes it back.
const ACTS: &str = "action_script: echo >> \"$HOME/acted\"";

fn times_acted(world: &World) -> usize {
    fs::read(world.outside("home/acted")).unwrap_or_default().len()
}

/// A loop `l` with a ticket that waits.
fn with_ticket() -> (World, String) {
    let world = World::with_loop(ACTS, "Job.");
    world.at("2027-03-01T08:00:00Z");
    let ticket = world.approve(&world.propose("Send it"));
    (world, ticket)
}

/// A loop `l` that runs daily, and has run on the 1st.
fn served() -> World {
    let world = World::with_loop(DAILY, "");
    world.look("01T08:00");
    world.look("01T09:01");
    world
}

fn board(world: &World) -> String {
    let boards: Vec<_> =
        world.files("").into_iter().filter(|path| path.ends_with("Status - here.md")).collect();
    assert_eq!(boards.len(), 1, "{boards:?}");
    world.read(&boards[0])
}

#[track_caller]
fn assert_well(world: &World) {
    assert_lacks(board(world), "🔴");
    let check = world.json(&["check"]);
    assert_eq!(
        [&world.json(&["status"])["troubles"], &check["problems"], &check["warnings"]],
        [&json!([]); 3]
    );
    assert_eq!(world.cli(&["monitor"]).out, "Nothing is overdue.\n");
}

/// The board, `status`, `check` and `monitor` all say `words`. Returns the exit codes of the last two.
#[track_caller]
fn unwell(world: &World, words: &str) -> [i32; 2] {
    assert_has(board(world), "🔴");
    assert_has(board(world).replace('\\', ""), words);
    assert_has(&world.json(&["status"])["troubles"], words);
    ["check", "monitor"].map(|command| {
        let ran = world.cli(&[command, "--json"]);
        assert_has(ran.out, words);
        ran.code
    })
}
