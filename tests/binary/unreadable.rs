//! What cannot be read is reported, and never taken for empty.

use crate::support::*;

const NOT_TEXT: &[u8] = b"---\nrun: \xff\xfe";

#[test]
fn a_slot_is_blocked_and_not_run_again_when_its_receipt_cannot_be_read() {
    let world = World::with_loop(&format!("schedule: every 1h\n{COUNT}"), "");
    world.look("01T08:30");
    world.write("Loops/l/runs/2027-03-01/receipt.md", NOT_TEXT);
    world.look("01T09:01");
    assert_eq!((world.times_run("l"), world.statuses().as_str()), (0, "blocked"));
    assert_has(world.read(&world.only("alert")), "not UTF-8");
}

#[test]
fn a_damaged_receipt_or_ledger_shows_in_status_beside_all_that_can_be_read() {
    let world = World::with_loop("", "Job.");
    world.propose("it");
    world.write("Loops/l/runs/2020-01-01/receipt.md", NOT_TEXT);
    world.write("Loops/l/ledger.md", "");
    let status = world.json(&["status"]);
    for trouble in ["2020-01-01/receipt.md:2: the note is not UTF-8", "the ledger is empty"] {
        assert_has(&status["troubles"], trouble);
    }
    assert_eq!(status["loops"][0]["runs"][0]["status"], "ok");
}

#[test]
fn a_search_says_what_it_could_not_search() {
    let world = World::with_loop("", "Job.");
    world.write("Notes/b.md", NOT_TEXT);
    let found = world.try_tool("search_notes", json!({"query": "budget"}));
    assert_has(&found, PROMISE);
    assert_has(&found, "Not searched: Notes/b.md");
}

#[test]
fn a_runs_folder_with_stray_files_is_no_problem() {
    let world = World::with_loop(&format!("schedule: every 1h\n{COUNT}"), "");
    world.write("Loops/l/runs/.DS_Store", "");
    world.write("Loops/l/runs/My notes.md", "Mine.");
    world.look("01T08:30");
    world.look("01T09:01");
    assert_eq!((world.statuses().as_str(), &world.json(&["status"])["troubles"]), ("ok", &json!([])));
}

#[test]
fn an_unreadable_receipt_stops_no_script_after_the_state_is_lost() {
    let world = World::with_loop(COUNT, "");
    world.write("Loops/l/runs/2020-01-01/receipt.md", NOT_TEXT);
    let ran = world.cli(&["run", "l"]);
    assert_eq!((ran.code, world.times_run("l")), (0, 1));
    assert_has(ran.err, "2020-01-01/receipt.md:2: the note is not UTF-8");
}

#[test]
fn a_run_whose_stage_file_cannot_be_read_keeps_its_card_and_its_receipt() {
    let world = World::with_loop(r"verify: printf '\377' >> runs/2027-03-01/01-result.md", "Job.");
    world.at("2027-03-01T09:00:00Z").propose("it");
    let receipt = world.read("Loops/l/runs/2027-03-01/receipt.md");
    assert_has(&receipt, "status: ok");
    assert_lacks(&receipt, "digest:");
}

#[test]
fn a_note_too_large_to_read_whole_is_judged_by_the_part_that_was_read() {
    let world = World::with_loop("", "Job.");
    world.at("2027-03-01T09:00:00Z");
    world.write("Notes/2026-01-05 trip.md", "We set off at dawn.\n".repeat(300_000));
    let quote =
        json!({"title": "T", "summary": "", "evidence": [{"quote": "We set off at dawn. We set off"}]});
    world.run([
        call("read", json!({"path": "Notes/2026-01-05 trip.md"})),
        call("propose", quote),
        say("Done."),
    ]);
    assert_has(world.mock.last_result(), "Accepted");
}

#[test]
fn an_unreadable_receipt_of_yesterday_does_not_cost_todays_slot() {
    let world = World::with_loop(&format!("schedule: daily 09:00\n{COUNT}"), "");
    world.look("02T08:30");
    world.write("Loops/l/runs/2027-03-01/receipt.md", NOT_TEXT);
    world.look("02T09:01");
    assert_eq!(world.times_run("l"), 1);
}
