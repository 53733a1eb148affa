//! The note of controls.

use crate::support::*;

fn world() -> World {
    let world = World::with_loop(COUNT, "");
    world.write("Loops/l/prompt-weekly.md", "---\nparam_depth: 2\n---\n");
    world.look("01T09:00");
    world
}

fn tick(world: &World, label: &str) {
    world.tick(CONTROLS, &format!("{label} ^"));
}

#[test]
fn run_now_runs_once_whatever_sync_brings_back() {
    let world = world();
    assert_has(world.read(BOARD), "[[Loops/Controls - here|");
    tick(&world, "Run now");
    let ticked = world.read(CONTROLS);
    assert_has(world.sweep(), "waits for `loopvault serve`");
    world.look("01T09:01");
    assert_eq!((world.times_run("l"), world.read(CONTROLS).contains("[x]")), (1, false));

    world.write(CONTROLS, &ticked);
    world.write("Loops/Controls - here.sync-conflict-20270301-090200-ABCDEFG.md", &ticked);
    world.look("01T09:02");
    assert_eq!(world.times_run("l"), 1);

    // Another box, ticked on a copy from before the first was cleared.
    world.write(CONTROLS, &ticked);
    tick(&world, "Run now: weekly");
    world.look("01T09:03");
    assert_eq!(world.times_run("l"), 2);

    world.write(CONTROLS, &ticked);
    world.lose_state();
    world.look("01T09:04");
    assert_has(world.read(CONTROLS), "out of date, and did nothing. Tick it again");
    assert_eq!((world.times_run("l"), world.cards("alert").len()), (2, 0));
}

#[test]
fn a_loop_or_one_prompt_note_is_paused_and_unpaused() {
    let world = world();
    tick(&world, "Pause: weekly");
    world.look("01T09:01");
    assert_has(world.read("Loops/l/prompt-weekly.md"), "paused: true");
    assert_has(world.read(CONTROLS), "Unpause: weekly");

    tick(&world, "Pause");
    let ticked = world.read(CONTROLS);
    world.look("01T09:02");
    assert_ends(&world.run([]), "skipped", "paused");
    tick(&world, "Unpause");
    world.look("01T09:03");
    world.write(CONTROLS, ticked);
    world.look("01T09:04");
    assert_ends(&world.run([]), "ok", "");

    world.cli(&["pause"]);
    world.look("01T09:05");
    tick(&world, "Unpause");
    world.look("01T09:06");
    assert_ends(&world.run([]), "ok", "");
}

#[test]
fn the_daemon_acts_on_a_box_as_it_is_ticked() {
    let world = World::with_loop(COUNT, "");
    let _daemon = world.background(&["serve"]);
    eventually("the controls", || world.path(CONTROLS).exists());
    tick(&world, "Run now");
    eventually("the run", || world.times_run("l") == 1 && !world.read(CONTROLS).contains("[x]"));
}

#[test]
fn it_is_closed_to_tools_is_no_card_and_has_only_this_machines_loops() {
    let world = World::with_loop("allow_write: [.]", "Job.");
    world.add_loop("away", &format!("{COUNT}\nruns_on: server"), "");
    world.look("01T09:00");
    let before = world.read(CONTROLS);
    assert_has(
        world.try_tool("write", json!({"path": CONTROLS, "content": "x", "append": true})),
        "no tool may write it",
    );
    world.look("01T09:01");
    assert!(world.read(CONTROLS) == before && !before.contains("away"));
    assert_lacks(world.json(&["inbox"]), "Controls");
}
