//! A proposal goes from its run to its action while writes fail and processes are killed.

use std::time::Duration;

use crate::support::*;

#[derive(Clone, Copy, PartialEq, Debug)]
enum Phase {
    Publish,
    Sweep,
    Execute,
}

fn world() -> World {
    let world = World::with_loop("action_script: echo >> ran", "Job.");
    world.mock.always(|request| match request["messages"].as_array().unwrap().len() {
        2 => call("propose", json!({"title": "T", "summary": "S", "action": "A"})),
        _ => say("Done."),
    });
    world
}

fn waiting(world: &World, folder: &str, label: &str) -> Option<String> {
    let is_card = |path: &String| path.ends_with(".md") && world.read(path).contains(&format!("] {label}"));
    world.files(folder).into_iter().find(is_card)
}

/// Ticks as the owner would, once for each card, and gives the command that is to follow.
fn next(world: &World) -> Option<(Phase, Vec<String>)> {
    for (phase, folder, label) in
        [(Phase::Sweep, "Inbox/Cards", "Approve"), (Phase::Execute, "Inbox/Tickets", "Execute")]
    {
        if let Some(card) = waiting(world, folder, label) {
            if world.read(&card).contains(&format!("[ ] {label}")) {
                world.tick(&card, label);
            }
            return Some((phase, vec!["sweep".into()]));
        }
    }
    world.events().is_empty().then(|| (Phase::Publish, vec!["run".into(), "l".into()]))
}

fn words(command: &[String]) -> Vec<&str> {
    command.iter().map(String::as_str).collect()
}

fn assert_whole(world: &World, case: &str) {
    for path in world.files("").iter().filter(|path| path.ends_with(".md")) {
        let text = world.read(path);
        assert!(text.ends_with('\n') && !path.contains("Conflicted"), "{case}: {path} is {text:?}");
    }
}

/// With nothing in its way, the proposal gets to an end, and the owner is told of a bad one.
fn assert_recovers(world: &World, case: &str) {
    world.cli(&["serve", "--once"]);
    for _ in 0..4 {
        next(world).iter().for_each(|(_, command)| drop(world.cli(&words(command))));
    }
    let (events, ran) = (world.events(), world.times_run("l"));
    let count = |name: &str| events.iter().filter(|event| *event == name).count();
    assert!(next(world).is_none() && count("approved") == 1 && count("started") == 1, "{case}: {events:?}");
    match events.last().unwrap().as_str() {
        "done" => assert_eq!(ran, 1, "{case}"),
        "unknown" | "failed" => {
            assert!(ran <= 1 && waiting(world, "Inbox/Cards", "Close").is_some(), "{case}: {events:?}")
        }
        _ => panic!("{case}: {events:?}"),
    }
    assert_whole(world, case);
    let drafts: Vec<_> =
        world.files("").into_iter().filter(|path| path.contains("/.") && !path.contains("/runs/")).collect();
    assert!(drafts.is_empty(), "{case}: {drafts:?}");
    assert_eq!(world.json(&["run", "l"])["status"], "ok", "{case}");
}

fn copy(world: &World, from: &str, to: &str) {
    let script = "rm -rf \"$2/my vault\" \"$2/lv\"; mkdir -p \"$2\"; cp -a \"$1/my vault\" \"$1/lv\" \"$2\"";
    let mut command = std::process::Command::new("sh");
    assert!(
        command
            .args(["-c", script, "sh"])
            .args([world.outside(from), world.outside(to)])
            .status()
            .unwrap()
            .success()
    );
}

fn fail_each_step(phase: Phase) {
    let world = world();
    let mut command = loop {
        match next(&world).unwrap() {
            (reached, command) if reached == phase => break command,
            (_, command) => drop(world.cli(&words(&command))),
        }
    };
    if phase == Phase::Execute {
        // In one process, so that each step of the action is reached.
        command = vec![
            "answer".into(),
            id(&waiting(&world, "Inbox/Tickets", "Execute").unwrap()).into(),
            "execute".into(),
        ];
    }
    copy(&world, "", "saved");
    for step in 0.. {
        for (kind, loses_state) in
            [("kill", false), ("kill", true), ("error", step % 2 == 0), ("full", step % 2 == 1)]
        {
            copy(&world, "saved", "");
            let case = format!("{phase:?} {kind}:{step}, state lost: {loses_state}");
            let ran = world
                .command(&words(&command))
                .env("LOOPVAULT_FAULT", format!("{kind}:{step}"))
                .output()
                .unwrap();
            let said = String::from_utf8_lossy(&ran.stderr);
            assert_lacks(&said, "panicked");
            if !said.contains("injected") {
                return assert!(step > 15, "{case}: only so many steps were found");
            }
            assert_whole(&world, &case);
            if loses_state {
                world.lose_state();
            }
            assert_recovers(&world, &case);
        }
    }
}

#[test]
#[cfg_attr(not(debug_assertions), ignore = "a release build injects no faults")]
fn a_fault_at_any_write_of_a_run_loses_nothing() {
    fail_each_step(Phase::Publish);
}

#[test]
#[cfg_attr(not(debug_assertions), ignore = "a release build injects no faults")]
fn a_fault_at_any_write_of_a_sweep_loses_no_tick() {
    fail_each_step(Phase::Sweep);
}

#[test]
#[cfg_attr(not(debug_assertions), ignore = "a release build injects no faults")]
fn a_fault_at_any_write_of_an_action_never_runs_it_twice() {
    fail_each_step(Phase::Execute);
}

type Prepare = fn(&World);

/// Each leaves something for a sweep to do. All of them end with the action `A` edited to `B`, run once.
const SECOND_THOUGHTS: [(&str, Prepare); 5] = [
    ("an edit", |world| edit_and_tick(world, "proposal", "Approve")),
    ("an edit of a ticket", |world| {
        world.approve(&world.only("proposal"));
        edit_and_tick(world, "ticket", "Execute");
    }),
    ("later", |world| edit_and_tick(world, "proposal", "Later")),
    ("reopen", |world| {
        edit_and_tick(world, "proposal", "Reject");
        world.sweep();
        world.edit(&world.files("Loops/l/records")[0], "reopen: false", "reopen: true");
    }),
    ("try again", |world| {
        edit_and_tick(world, "proposal", "Approve");
        world.write("Loops/l/broken", "");
        world.sweep();
        world.tick(&world.only("ticket"), "Execute");
        world.sweep();
        std::fs::remove_file(world.path("Loops/l/broken")).unwrap();
        world.tick(&world.only("alert"), "Try again");
    }),
];

fn edit_and_tick(world: &World, kind: &str, label: &str) {
    let card = world.only(kind);
    world.edit(&card, "```text\nA\n", "```text\nB\n");
    world.tick(&card, label);
}

#[test]
#[cfg_attr(not(debug_assertions), ignore = "a release build injects no faults")]
fn a_kill_at_any_write_after_a_second_thought_keeps_the_edit_and_runs_it_once() {
    for (name, prepare) in SECOND_THOUGHTS {
        let world = world();
        world.add_loop("l", "action_script: test ! -e broken && grep -o '\"action\":\"[AB]' >> ran", "Job.");
        world.at("2027-03-01T09:00:00Z").cli(&["run", "l"]);
        prepare(&world);
        copy(&world, "", "saved");

        for (step, loses_state) in (0..).flat_map(|step| [(step, false), (step, true)]) {
            copy(&world, "saved", "");
            let case = format!("{name}, kill:{step}, state lost: {loses_state}");
            let mut sweep = world.at("2027-03-01T09:00:00Z").command(&["sweep"]);
            let ran = sweep.env("LOOPVAULT_FAULT", format!("kill:{step}")).output().unwrap();
            if !String::from_utf8_lossy(&ran.stderr).contains("injected") {
                assert!(step > 8, "{case}: only so many steps were found");
                break;
            }
            if loses_state {
                world.lose_state();
            }

            world.sweep();
            assert!(!world.path("Loops/l/ran").exists(), "{case}: it ran with no tick on the edited text");
            world.at("2027-03-09T09:00:00Z").sweep();
            for _ in 0..4 {
                next(&world).iter().for_each(|(_, command)| drop(world.cli(&words(command))));
            }
            let ran = std::fs::read_to_string(world.path("Loops/l/ran")).unwrap_or_default();
            assert_eq!(ran, "\"action\":\"B\n", "{case}: {:?} {:?}", world.events(), world.files("Inbox"));
        }
    }
}

#[test]
fn a_thousand_kills_lose_no_tick_and_repeat_no_action() {
    let (mut random, mut kills) = (fastrand::Rng::with_seed(1), 0);
    let mut windows = [Duration::from_millis(50); 3];
    while kills < 1000 {
        let world = world();
        for _ in 0..20 {
            let Some((phase, command)) = next(&world) else { break };
            let mut process = world.background(&words(&command));
            let window = &mut windows[phase as usize];
            std::thread::sleep(window.mul_f64(random.f64()));
            process.0.kill().unwrap();
            let was_running = process.0.wait().unwrap().code().is_none();
            // Under any load it settles a little past the command's end, so every moment can be hit.
            *window = window.mul_f64(if was_running { 1.04 } else { 0.9 });
            kills += usize::from(was_running);
            world.kill(process);
            assert_whole(&world, &format!("kill {kills}"));
            if random.u8(..4) == 0 {
                let _ = std::fs::remove_dir_all(world.outside("lv/state"));
            }
        }
        // Drafts are tidied once a day.
        assert_recovers(world.at("2031-01-01T00:00:00Z"), &format!("up to kill {kills}"));
    }
}
