//! Resuming, deferral, back-off, pausing and shutdown.

use crate::support::*;

const STAGES: &str = "Job.\n## Stage: look\nLook.\n## Stage: decide\nDecide.";
const RECEIPT: &str = "Loops/l/runs/2027-03-01/receipt.md";

/// Starts a command, and gives it once the model has had `requests` and is silent.
fn stall(world: &World, arguments: &[&str], requests: usize) -> Background {
    let process = world.background(arguments);
    eventually("the request that stalls", || world.mock.requests().len() == requests);
    process
}

fn staged() -> World {
    let world = World::with_loop("schedule: daily 9am\ngate: echo >> ran; echo from the gate", STAGES);
    world.look("01T08:00");
    world.mock.script([
        call("read", json!({"path": "Notes/a.md"})),
        say("First stage."),
        call("ls", json!({"path": "Notes"})),
        Step::Silence,
    ]);
    world.at("2027-03-01T09:01:00Z");
    world
}

#[test]
fn a_killed_run_resumes_at_its_unfinished_stage_with_its_input_sources_and_counters() {
    let world = staged();
    world.kill(stall(&world, &["serve"], 4));
    world.sweep();
    assert_has(world.read(RECEIPT), "status: interrupted");
    world.mock.script([
        call("propose", json!({"title": "T", "summary": "", "evidence": [{"quote": PROMISE}]})),
        say("Done."),
    ]);
    assert_has(world.look("01T09:05"), "ok l/2027-03-01");
    for told in ["from the gate", "First stage.", "stage 2 of 2"] {
        assert_has(world.mock.told(0), told);
    }
    assert_has(world.read(RECEIPT), "laps: 5");
    assert_has(world.read(&world.only("proposal")), PROMISE);
    assert_eq!((world.times_run("l"), world.statuses().as_str(), world.cards("alert").len()), (1, "ok", 0));
}

#[test]
fn the_sweep_that_finds_a_killed_run_says_so_once() {
    let world = staged();
    // Not a daemon, whose last look may be the one that finds it.
    world.kill(stall(&world, &["run", "l"], 4));
    assert_has(world.sweep(), "interrupted l");
    assert_lacks(world.sweep(), "interrupted l");
}

#[test]
fn a_run_resumes_only_once_and_only_within_catch_up() {
    for dies_again in [true, false] {
        let world = staged();
        world.kill(stall(&world, &["serve"], 4));
        world.mock.script([Step::Silence]);
        if dies_again {
            world.kill(stall(&world, &["serve"], 1));
        }
        world.look(if dies_again { "01T09:10" } else { "01T22:00" });
        assert_eq!(
            (world.statuses().as_str(), world.mock.requests().len()),
            ("interrupted", usize::from(dies_again))
        );
        assert_has(
            world.read(&world.only("alert")),
            if dies_again { "again when it resumed" } else { "within catch" },
        );
        world.mock.script([say("One."), say("Two.")]);
        world.look("02T09:01");
        assert_eq!(world.statuses(), "interrupted ok");
    }
}

#[test_with::executable(kill)]
#[test]
fn run_finishes_a_killed_run_with_its_own_parameters_but_not_one_that_the_owner_stopped() {
    require(&["kill"]);
    let world = staged();
    world.kill(stall(&world, &["run", "l", "--set", "param_tier=2"], 4));
    assert_eq!(world.run([say("Done.")])["run"], "l/2027-03-01");
    assert_has(world.mock.told(0), "tier: 2");
    world.mock.script([Step::Silence]);
    let mut process = stall(&world, &["run", "l"], 1);
    process.signal("INT");
    assert_eq!(process.0.wait().unwrap().code(), Some(1));
    assert_eq!(world.run([say("One."), say("Two.")])["run"], "l/2027-03-01-3");
}

#[test_with::executable(kill)]
#[test]
fn a_shutdown_stops_runs_which_resume_and_waits_for_an_action() {
    require(&["kill"]);
    let world = World::with_loop(
        "action_script: touch begun; until test -e go; do sleep 0.05; done; echo >> ran",
        "Job.",
    );
    world.tick(&world.approve(&world.propose("it")), "Execute");
    world.add_loop("slow", "schedule: every 1s", "Job.");
    world.mock.script([Step::Silence]);
    let mut daemon = stall(&world, &["serve"], 1);
    eventually("the action's start", || world.path("Loops/l/begun").exists());
    daemon.signal("TERM");
    eventually("the wait", || world.log().contains("stopping once"));
    world.write("Loops/l/go", "");
    assert!(daemon.0.wait().unwrap().success());
    assert_eq!((world.events().last().unwrap().as_str(), world.cards("alert").len()), ("done", 0));
    assert_has(world.json(&["status", "slow"]), "is to resume");
    let log =
        files_under(&world.outside("lv/state")).into_iter().find(|file| file.ends_with("serve.log")).unwrap();
    assert!(std::fs::read_to_string(log).unwrap().ends_with("stopped\n"));
}

#[test]
fn offline_a_slot_is_deferred_with_no_alert_and_no_folder_and_keeps_its_input() {
    let world = World::with_loop("schedule: daily 9am\ngate: echo >> ran; echo from the gate", "Job.");
    world.look("01T08:00");
    world.set_online(false);
    assert_has(world.look("01T09:01"), "deferred");
    assert_has(world.read(BOARD), "cannot be reached");
    assert_eq!((world.statuses().as_str(), world.path("Loops/l/runs/2027-03-01").exists()), ("due", false));
    world.set_online(true);
    world.mock.script([say("Done.")]);
    world.look("01T15:00");
    assert_has(world.mock.told(0), "from the gate");
    assert_eq!((world.statuses().as_str(), world.times_run("l"), world.cards("alert").len()), ("ok", 1, 0));
}

#[test]
fn a_gate_that_fails_is_deferred_only_while_the_network_is_down() {
    let world = World::with_loop("schedule: daily 9am\ngate: exit 6", "Job.");
    world.look("01T08:00");
    world.set_online(false);
    assert_has(world.look("01T09:01"), "deferred");
    world.set_online(true);
    world.look("01T09:05");
    assert_eq!(world.statuses(), "failed");
}

#[test]
fn an_outage_longer_than_catch_up_is_a_failure_also_for_a_loop_whose_slots_are_closer() {
    let world = World::with_loop("schedule: every 30m\ncatch_up: 50m", "Job.");
    world.look("01T08:50");
    world.set_online(false);
    for time in ["01T09:01", "01T09:31", "01T10:01"] {
        world.look(time);
    }
    assert_eq!(world.statuses(), "failed missed due");
    assert_has(world.read(&world.only("alert")), "cannot be reached");
}

#[test]
fn a_loop_that_keeps_failing_backs_off_until_it_is_edited_and_run_ignores_that() {
    let world = World::with_loop("schedule: every 10m\nscript: echo >> ran; exit 1", "");
    for time in ["08:55", "09:00", "09:10", "09:20", "09:30", "09:40", "09:50", "10:00"] {
        world.look(&format!("01T{time}"));
    }
    assert_eq!(world.statuses(), "failed failed failed skipped failed skipped skipped");
    assert_has(world.json(&["status", "l"]), "backing off until Mon 2027-03-01 10:10, after 4 failures");
    world.cli(&["run", "l"]);
    world.edit("Loops/l/LOOP.md", "; exit 1", "");
    world.look("01T10:10");
    assert!(world.statuses().ends_with("failed ok") && world.cards("alert").is_empty());
}

#[test]
fn pause_holds_every_prompt_note_and_unpause_owes_nothing() {
    let world = World::with_loop(&format!("schedule: every 1h\n{COUNT}"), "");
    world.write("Loops/l/prompt.md", "---\n# mine\npaused: false\n---\n");
    world.write("Loops/l/prompt-b.md", "---\nparam_b: 1\n---\n");
    world.add_loop("other", &format!("schedule: every 1h\npaused: false\n{COUNT}"), "");
    world.look("01T08:30");
    assert_eq!(world.json(&["pause", "l"])["paused"], json!(["l"]));
    assert_eq!(world.read("Loops/l/prompt.md"), "---\n# mine\npaused: true\n---\n");
    world.look("01T09:01");
    world.cli(&["pause"]);
    world.look("01T10:01");
    assert_has(world.cli(&["unpause"]).out, "paused by name: l");
    assert_eq!(world.json(&["unpause", "l"])["paused"], json!([]));
    world.look("01T10:30");
    assert_eq!((world.times_run("l"), world.times_run("other")), (0, 1));
    world.look("01T11:01");
    assert_eq!((world.times_run("l"), world.times_run("other")), (2, 2));
}

#[test]
fn a_laptop_and_a_server_share_a_vault_and_each_loop_runs_on_one() {
    let world = World::with_loop(&format!("schedule: daily 9am\n{COUNT}"), "");
    world.add_loop("away", &format!("schedule: daily 9am\nruns_on: server\n{COUNT}"), "");
    world.write("../server/config.toml", format!("machine = \"server\"\nvault = {:?}", world.path("")));
    for time in ["01T08:00", "01T09:01"] {
        for home in ["lv", "server"] {
            world.export("LOOPVAULT_HOME", world.outside(home).to_str().unwrap());
            world.look(time);
        }
    }
    assert_eq!((world.times_run("l"), world.times_run("away"), world.statuses().as_str()), (1, 1, "ok"));
    assert_has(world.read(BOARD), "away on server");
    assert_has(world.read("Loops/Status - server.md"), "l on here");
}

#[test]
fn a_clock_that_was_once_far_ahead_and_a_pause_that_no_look_saw_leave_the_schedule_right() {
    let world = World::with_loop(&format!("schedule: daily 9am\n{COUNT}"), "");
    for time in ["01T08:00", "30T23:00", "01T08:30", "01T09:01"] {
        world.look(time);
    }
    ["pause", "unpause"].iter().for_each(|command| drop(world.cli(&[command, "l"])));
    world.look("02T10:00");
    assert_eq!(world.statuses(), "ok");
}
