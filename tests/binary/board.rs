//! The board and `status`.

use crate::support::*;

#[test]
fn the_board_shows_what_waits_what_is_wrong_and_how_each_loop_does() {
    let world = World::with_loop("schedule: daily 9am", "Job.");
    world.configure("[models.\"mock/m\"]\ninput_price = 1000");
    world.add_loop("bad", "schedule: daily 9am\nscript: echo '- [x] <img src=x>' >&2; exit 3", "");
    world.look("01T08:00");
    assert_has(world.read(BOARD), "# 🟢 All is well");
    let [yes, no, unclear] = ["yes", "no", "unclear"].map(|title| world.propose(title));
    world.tick(&yes, "Approve");
    world.tick(&no, "Reject");
    world.tick(&unclear, "Something else");
    world.mock.script([say("Nothing.")]);
    world.look("03T09:01");
    let board = world.read(BOARD);
    for part in [
        "heartbeat: 2027-03-03T09:01:0",
        "# 🔴 Needs a look, 2 cards for you",
        "**No decision yet:** Something else is ticked, but there is no reply",
        "**[[Loops/l/LOOP|l]]** 🟩🟩🟩🟨🟨🟩\nnext Thu 09:00 · 50% approved (1 of 2) · ",
        "[[Loops/bad/runs/2027-03-03/receipt|failed Wed 09:01]]: ",
        "```mermaid\nxychart-beta",
        "$0.70",
    ] {
        assert_has(&board, part);
    }
    assert!(!board.contains("- [x]") && !board.contains(" <img"), "{board}");
    let status = world.json(&["status"]);
    assert_eq!((&status["loops"][1]["approved"], status["cards"].as_array().unwrap().len()), (&json!(1), 2));
    for part in ["✓✓✓○○✓", "50% approved", "no decision yet", "here was last alive Wed 2027-03-03 09:01"]
    {
        assert_has(world.cli(&["status"]).out, part);
    }
}

#[test]
fn the_board_is_rewritten_rarely_however_often_loops_run_and_a_sweep_is_no_heartbeat() {
    let world = World::with_loop(
        &format!(
            "schedule: every 2m\ngate: test $(($(wc -c < gated) % 3)) = 0 && echo go; echo >> gated\n{COUNT}"
        ),
        "",
    );
    world.write("Loops/l/gated", "");
    let mut versions: Vec<_> =
        (0..30).map(|n| (world.look(&format!("01T09:{:02}", 2 * n)), world.read(BOARD)).1).collect();
    versions.dedup();
    assert!((3..=7).contains(&versions.len()), "{}", versions.len());
    let heartbeat = |world: &World| world.json(&["status"])["machines"][0]["heartbeat"].clone();
    let before = heartbeat(&world);
    world.at("2027-03-01T15:00:00Z").sweep();
    assert_eq!(heartbeat(&world), before);
}

#[test]
fn a_note_of_the_owners_with_the_boards_name_is_left_alone() {
    let world = World::with_loop(COUNT, "");
    world.write(BOARD, "Mine.");
    assert_has(world.look("01T09:00"), "this note is not a board");
    assert_eq!(world.read(BOARD), "Mine.");
}

#[test]
fn init_makes_a_base_of_the_inbox_and_status_outlives_the_state_folder() {
    let world = World::with_loop(COUNT, "");
    world.cli(&["init"]);
    assert_has(world.read("Loops/Cards.base"), r#"- "file.inFolder(\"Inbox/Cards\")""#);
    world.run([]);
    world.lose_state();
    assert_eq!(world.statuses(), "ok");
}
