//! The board, and the commands that say how things stand.

use super::*;

/// What a command prints on each stream, and its exit code.
fn pin_command(world: &World, name: &str, arguments: &[&str]) {
    let Ran { code, out, err } = world.cli(arguments);
    pin(world, name, &format!("$ loopvault {}\n{out}==> stderr\n{err}==> exit {code}", arguments.join(" ")));
}

#[test]
fn a_vault_in_which_nothing_has_run() {
    let world = plain("schedule: daily 9am");
    pin_command(on(&world, "01T08:00"), "status_new", &["status"]);
    pin_command(&world, "inbox_empty", &["inbox"]);
    world.look("01T08:00");
    pin_notes(&world, "board_well", &[BOARD]);
}

#[test]
fn a_vault_after_some_days() {
    let world = proposer("schedule: daily 9am\naction_script: echo sent");
    world.configure("[models.\"mock/m\"]\ninput_price = 1000");
    world.add_loop("backup", "schedule: daily 10am\nscript: echo The disk is full. >&2; exit 3", "");
    world.add_loop("quiet", "schedule: daily 9am\ngate: \"true\"", "Job.");
    world.add_loop("resting", "schedule: monday 08:00\npaused: true", "Job.");
    world.look("01T06:00");
    let [yes, no, unclear] = [("01T06:10", "Ann"), ("01T06:20", "Bob"), ("01T06:30", "Cy")]
        .map(|(time, person)| propose_to(on(&world, time), person));
    world.tick(&no, "Reject");
    world.tick(&unclear, "Something else");
    on(&world, "01T07:00").approve(&yes);
    world.mock.script([say("Nothing new.")]);
    world.look("03T09:01");
    world.look("03T10:01");
    pin_notes(&world, "board_busy", &[BOARD]);
    on(&world, "03T10:05");
    pin_command(&world, "status", &["status"]);
    pin_command(&world, "status_loop", &["status", "l"]);
    pin_command(&world, "status_loop_failed", &["status", "backup"]);
    pin_command(&world, "inbox", &["inbox"]);
    pin_command(&world, "show_card", &["show", id(&unclear)]);
}

#[test]
fn a_skipped_run_has_no_receipt_and_shows_in_status() {
    let world = plain("gate: \"true\"");
    pin_command(&world, "run_skipped", &["run", "l"]);
    assert!(world.files("Loops/l/runs").is_empty());
    pin_command(&world, "status_loop_skipped", &["status", "l"]);
}

#[test]
fn show_a_run() {
    pin_command(&staged().0, "show_run", &["show", "l/2027-03-01"]);
}

#[test]
fn check_when_all_is_well() {
    let world = proposer("schedule: weekdays 07:00\nallow_write: [Notes]\naction_script: echo sent");
    world.add_loop("backup", "schedule: every 6h\nscript: echo Backed up.", "");
    pin_command(&world, "check_well", &["check"]);
}

#[test]
fn check_with_problems() {
    let world = plain("shedule: daily 9am\nmax_cards: many");
    world.add_loop("leaky", "allow_hosts: \"*\"\nallow_read: [Notes, Missing]", "Job.");
    world.add_loop("lost", "model: nowhere/m\nschedule: now and then\nallow_secrets: [TOKEN]", "Job.");
    pin_command(&world, "check_problems", &["check"]);
}

#[test]
fn show_a_runs_log() {
    pin_command(&staged().0, "show_run_log", &["show", "l/2027-03-01", "--log"]);
}
