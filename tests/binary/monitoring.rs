//! The dead-man switch.

use crate::support::*;

fn served() -> World {
    let world = World::with_loop(&format!("schedule: daily 9am\n{COUNT}"), "");
    world.add_phone();
    world.look("01T08:00");
    world
}

fn monitor(world: &World, time: &str) -> i32 {
    world.at(&format!("2027-03-{time}:00Z")).cli(&["monitor"]).code
}

fn kinds(world: &World) -> String {
    world.phone().iter().map(|message| text(&message["kind"])).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_quiet_machine_is_reported_once_whatever_happens_to_the_state_and_so_is_its_recovery() {
    let world = served();
    assert_eq!(
        [monitor(&world, "01T08:50"), monitor(&world, "01T10:30"), monitor(&world, "01T10:40")],
        [0, 1, 1]
    );
    world.lose_state();
    assert_eq!(monitor(&world, "02T10:50"), 1);
    assert_has(world.read(&world.only("alert")), "its last heartbeat was Mon 2027-03-01 08:00. Overdue: l");
    world.look("02T11:00");
    assert_has(world.cli(&["monitor"]).out, "recovered");
    assert_eq!(
        (monitor(&world, "02T11:10"), kinds(&world).as_str(), world.cards("alert").len()),
        (0, "overdue recovered", 0)
    );
    assert_eq!((monitor(&world, "02T13:00"), kinds(&world).as_str()), (1, "overdue recovered overdue"));
}

#[test]
fn another_machine_sees_a_loop_that_is_overdue_on_one_that_is_alive() {
    let world = World::with_loop("schedule: daily 9am", "Job.");
    world.write("../server/config.toml", format!("machine = \"server\"\nvault = {:?}", world.path("")));
    let from_server = || {
        let mut command = world.command(&["monitor", "--json"]);
        command.env("LOOPVAULT_HOME", world.outside("server"));
        serde_json::from_str::<Value>(&finish(command).out).unwrap()
    };
    world.look("01T08:00");
    world.set_online(false);
    world.look("01T09:01");
    assert_eq!(from_server()["overdue"], json!([]));
    world.look("01T10:10");
    let overdue = &from_server()["overdue"][0];
    assert_eq!((&overdue["loop"], &overdue["machine"]), (&json!("l"), &json!("here")));
    assert_has(&overdue["reason"], "cannot be reached");
    world.set_online(true);
    world.mock.script([say("Done.")]);
    world.look("01T10:20");
    assert_eq!(from_server()["recovered"], json!(["l is overdue"]));
}

#[test]
fn a_loop_that_no_machine_serves_is_overdue_and_a_paused_one_is_not() {
    let world = World::with_loop(&format!("schedule: daily 9am\nruns_on: typo\n{COUNT}"), "");
    assert_eq!(world.cli(&["monitor"]).code, 0);
    assert_has(world.at("2099-01-01T00:00:00Z").cli(&["monitor"]).out, "typo has never reported");
    world.cli(&["pause", "l"]);
    assert_eq!(world.cli(&["monitor"]).code, 0);
}

#[test]
fn a_vault_that_cannot_be_read_and_a_target_that_is_down_still_end_in_one_alert() {
    let world = served();
    world.write("loopvault.md", "");
    world.mock.page("/phone", 503, "", "");
    assert_eq!(monitor(&world, "01T08:10"), 1);
    world.mock.page("/phone", 200, "", "");
    monitor(&world, "01T08:20");
    monitor(&world, "01T08:30");
    assert_eq!(world.phone().len(), 2);
    assert_has(&world.phone()[1], "loopvault.md:1: the file is empty");
}

/// A time namespace moves the clock that counts sleep, as a real sleep does.
#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs unshare, and a kernel that lets it make user and time namespaces"]
fn a_machine_that_has_just_woken_raises_no_alarm_until_it_has_had_time() {
    require(&["unshare"]);
    let world = served();
    let after_sleep = |time: &str| {
        let plain = world.at(&format!("2027-03-{time}:00Z")).command(&[]);
        let mut command = std::process::Command::new("unshare");
        command
            .args(["--user", "--map-root-user", "--time", "--boottime", "36000", "--fork"])
            .arg(plain.get_program())
            .arg("monitor");
        command
            .current_dir(world.path(""))
            .env_clear()
            .envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?))));
        finish(command)
    };
    monitor(&world, "01T08:10");
    let woken = after_sleep("01T18:10");
    assert!(!woken.err.starts_with("unshare:"), "this test needs user and time namespaces: {}", woken.err);
    assert_has(woken.out, "has just woken");
    assert_eq!((woken.code, after_sleep("01T18:20").code, kinds(&world).as_str()), (0, 1, "overdue"));
}

#[test]
fn a_board_that_sync_has_emptied_is_no_recovery() {
    let world = served();
    let board = world.read(BOARD);
    monitor(&world, "01T10:30");
    for text in ["", &board.replace('\n', "\r"), &board] {
        world.write(BOARD, text);
        world.at("2026-01-01T00:00:00Z").cli(&["monitor"]);
        if text != board {
            assert_eq!((kinds(&world).as_str(), world.cards("alert").len()), ("overdue", 1));
        }
    }
    assert_eq!((monitor(&world, "01T10:40"), world.cards("alert").len()), (1, 1));
}

#[test]
fn a_broken_config_is_reported_to_the_targets_that_it_had() {
    let world = served();
    monitor(&world, "01T08:10");
    world.configure("nfty = 1");
    assert_eq!(monitor(&world, "01T08:20"), 1);
    assert_has(&world.phone()[0], "nfty");
}
