//! Loops that are moved, renamed and copied.

use super::*;

#[test]
fn a_loop_that_stops_has_one_alert_and_trips_the_monitor_until_it_is_mended() {
    let unscheduled = "---\nmax_cards: 2\n---\n";
    for (from, to) in [
        ("Loops", "Archive/Loops"),
        ("Loops/l", "Loops/Parked/l"),
        ("Loops/l/prompt.md", "Loops/l/Prompt old.md"),
        ("Loops/l/prompt.md", "../prompt.md"),
    ] {
        let world = World::with_loop(COUNT, "");
        world.add_loop("other", if from == "Loops" { DAILY } else { COUNT }, "");
        world.write("Loops/l/prompt.md", "---\nschedule: daily 9am\n---\n");
        world.look("01T08:00");
        assert_well(&world);

        world.rename(from, to);
        if to == "../prompt.md" {
            world.write(from, unscheduled);
        }
        assert_eq!(world.cli(&["monitor"]).code, 1, "{to}: even before a scan");
        world.look("01T08:10");
        world.look("01T08:20");
        assert_eq!(unwell(&world, "l does not run"), [1, 1], "{to}");
        assert_has(
            world.read(&world.only("alert")),
            if from == "Loops" { "now at Archive/Loops" } else { "l has stopped" },
        );

        world.rename(to, from);
        world.look("01T08:30");
        world.look("01T09:01");
        assert_eq!((world.times_run("l"), world.cards("alert").len()), (1, 0), "{to}");
        assert_well(&world);
    }
}

#[test]
fn one_tick_or_pause_retires_a_loop_and_a_deleted_alert_does_not() {
    for way in ["tick", "pause", "paused first", "never"] {
        let world = served();
        match way {
            "paused first" => drop(world.cli(&["pause", "l"])),
            "never" => world.edit("Loops/l/LOOP.md", "daily 9am", "never"),
            _ => {}
        }
        world.look("01T09:05");
        fs::remove_dir_all(world.path("Loops/l")).unwrap();
        world.look("01T09:10");

        if way == "tick" {
            fs::remove_file(world.path(&world.only("alert"))).unwrap();
            world.look("01T09:15");
            world.tick(&world.only("alert"), "Close");
        } else if way == "pause" {
            assert_eq!(world.cli(&["pause", "l"]).code, 0);
        }
        world.look("01T09:20");
        assert_eq!(world.cards("alert"), [""; 0], "{way}");
        assert_well(&world);
    }
}

#[test]
fn a_stopped_loop_is_missed_after_a_loss_of_state_and_from_another_machine() {
    let world = served();
    world.rename("Loops/l", "Loops/Parked/l");
    world.lose_state();
    world.look("01T09:10");
    assert_eq!(unwell(&world, "l does not run"), [1, 1]);

    world.write("../server/config.toml", format!("machine = \"server\"\nvault = {:?}", world.path("")));
    world.export("LOOPVAULT_HOME", world.outside("server").to_str().unwrap());
    let ran = world.cli(&["monitor"]);
    assert_has(ran.out, "on here, l does not run");
    assert_eq!((ran.code, world.cards("alert").len()), (1, 1));
}

#[test]
fn a_loop_that_was_parked_before_the_upgrade_stays_quiet() {
    let world = crate::compatibility::stored();
    world.rename("Loops/counter", "Loops/Parked/counter");
    world.rename("Loops/staged", "Loops/Parked/staged");
    world.look("01T09:41");
    assert_eq!((world.cli(&["monitor"]).code, world.cards("alert").len()), (0, 1));
    assert_lacks(world.read(BOARD), "counter");
}

#[test]
fn cards_follow_a_renamed_loop_with_or_without_the_state_and_even_if_its_name_is_taken() {
    for (has_state, is_taken) in [(true, false), (false, false), (true, true), (false, true)] {
        let (world, ticket) = with_ticket();
        let card = world.propose("Another");
        world.run([
            call("ask", json!({"question": "Oak or pine?", "options": ["Oak", "Pine"]})),
            say("Asked."),
        ]);
        world.rename("Loops/l", "Loops/07 - sender");
        if is_taken {
            world.add_loop("l", "action_script: exit 1", "Something new.");
        }
        if !has_state {
            world.lose_state();
        }

        world.tick(&ticket, "Execute");
        world.tick(&card, "Approve");
        world.tick(&world.only("question"), "Pine");
        world.sweep();
        world.tick(&world.only("ticket"), "Execute");
        world.sweep();
        assert_eq!((times_acted(&world), world.cards("alert").len()), (2, 0), "{has_state} {is_taken}");
        assert_eq!(world.json(&["status", "sender"])["runs"].as_array().unwrap().len(), 5);
        if !is_taken {
            world.run_with(&["sender"], [say("Done.")]);
            assert_has(world.mock.told(0), "“Oak or pine?” Pine");
        }
    }
}

#[test]
fn a_renamed_loop_or_prompt_note_keeps_its_slots_and_what_it_has_seen() {
    let world = World::with_loop("sources: [script echo one]\nscript: cat >> ran", "");
    world.write("Loops/l/prompt-a.md", "---\nschedule: daily 9am\n---\n");
    world.look("01T08:00");
    world.rename("Loops/l", "Loops/m");
    world.look("01T09:01");
    let once = world.times_run("m");

    world.rename("Loops/m", "Loops/n");
    world.look("01T09:02");
    world.rename("Loops/n/prompt-a.md", "Loops/n/prompt-b.md");
    assert_has(world.look("02T09:01"), "skipped");
    assert!(once > 0 && world.times_run("n") == once);
    assert_well(&world);
}

#[test]
fn a_run_whose_folder_or_vault_goes_away_writes_nothing_there_and_is_finished_later() {
    for is_vault in [false, true] {
        let world = World::with_loop("", "Job.");
        let (from, to) = if is_vault {
            (world.outside("my vault"), world.outside("away"))
        } else {
            (world.path("Loops/l"), world.path("Loops/m"))
        };
        let (old, new) = (from.clone(), to.clone());
        let leave = move || {
            fs::rename(&old, new).unwrap();
            // An unmounted disk leaves an empty folder.
            is_vault.then(|| fs::create_dir(old).unwrap());
        };
        let report = world
            .run([call("propose", json!({"title": "Kept", "summary": "S"})), say("The reply.").after(leave)]);
        assert_ends(&report, "interrupted", "nothing is written here");
        assert_eq!((files_under(&from).len(), from.exists()), (0, is_vault));

        if is_vault {
            fs::rename(to, from).unwrap();
        }
        world.mock.script([]);
        assert_has(world.cli(&["serve", "--once"]).out, "\nok ");
        assert_has(world.read(&world.only("proposal")), "# Kept");
        let results = world.files("Loops").into_iter().filter(|path| path.ends_with("01-result.md"));
        assert_eq!(results.map(|path| world.read(&path)).collect::<String>().trim(), "The reply.");
        assert_eq!(world.path("Loops/l").exists(), is_vault);
    }
}

#[test]
fn an_action_whose_loop_is_renamed_under_it_keeps_its_outcome() {
    let world = World::with_loop("action_script: mv ../l ../m; echo Sent", "Job.");
    world.tick(&world.approve(&world.propose("Send it")), "Execute");
    world.sweep();
    world.sweep();
    assert_has(world.read("Loops/m/ledger.md"), "| done | Send it | Sent |");
    assert!(!world.path("Loops/l").exists() && world.cards("alert").is_empty());
}

#[test]
fn a_copy_with_the_history_is_held_with_one_alert_and_an_equal_contract_is_no_copy() {
    for copy in ["l 2", "l (conflicted copy 2027-03-01)", "Copy of l", "k"] {
        let world = served();
        copy_folder(&world.path("Loops/l"), &world.path(&format!("Loops/{copy}")));
        world.add_loop("twin", DAILY, "");
        world.look("01T10:00");
        world.look("02T09:01");
        world.lose_state();
        world.look("03T08:00");
        world.look("03T09:01");
        assert_ends(&world.run_with(&[copy], []), "blocked", "a copy of the loop l");
        assert_eq!([copy, "l", "twin"].map(|name| world.times_run(name)), [1, 3, 2], "{copy}");
        assert_eq!(unwell(&world, "a copy of the loop l"), [1, 1]);
        world.only("alert");

        fs::remove_dir_all(world.path(&format!("Loops/{copy}"))).unwrap();
        world.look("03T09:10");
        world.look("03T09:11");
        assert_eq!(world.cards("alert"), [""; 0], "{copy}");
    }
}

#[test]
fn a_copy_acts_on_no_card_of_its_original() {
    let (world, ticket) = with_ticket();
    copy_folder(&world.path("Loops/l"), &world.path("Loops/a"));
    world.tick(&ticket, "Execute");
    world.sweep();
    world.sweep();
    assert_eq!(times_acted(&world), 1);
    assert_lacks(world.read("Loops/a/ledger.md"), "started");
}

#[test]
fn the_old_folder_of_a_renamed_loop_is_a_copy_when_it_comes_back() {
    for has_state in [true, false] {
        let world = served();
        copy_folder(&world.path("Loops/l"), &world.outside("backup"));
        world.rename("Loops/l", "Loops/m");
        world.look("02T09:01");
        copy_folder(&world.outside("backup"), &world.path("Loops/l"));
        if !has_state {
            world.lose_state();
        }
        world.look("03T08:00");
        world.look("03T09:01");
        assert_eq!([world.times_run("l"), world.times_run("m")], [1, 3]);
        unwell(&world, "a copy of the loop m");
    }
}

#[test]
fn a_loop_that_was_made_from_another_runs_on_and_does_not_stand_in_for_it() {
    let world = served();
    copy_folder(&world.path("Loops/l"), &world.path("Loops/photos"));
    world.write("Loops/photos/LOOP.md", world.read("Loops/l/LOOP.md") + "For the photos.");
    // It has run under its own name, as the first release let it.
    let receipt = world.read("Loops/l/runs/2027-03-01/receipt.md");
    world.write(
        "Loops/photos/runs/2027-03-01-2/receipt.md",
        receipt.replace("l/2027-03-01", "photos/2027-03-01-2"),
    );
    world.look("02T08:00");
    world.look("02T09:01");
    assert_eq!([world.times_run("l"), world.times_run("photos")], [2, 2]);

    world.rename("Loops/l", "Loops/Parked/l");
    world.look("02T09:10");
    unwell(&world, "l does not run");
}

#[test]
fn a_loop_whose_runs_on_could_not_be_read_is_still_missed_when_it_goes() {
    let world = served();
    world.edit("Loops/l/LOOP.md", "schedule:", "runs_on: here\nschedule:");
    world.write("loopvault.md", "---\nformat: 1\nruns_on: other\n---\n");
    world.look("02T07:00");
    world.write("Loops/l/LOOP.md", "");
    world.look("02T07:01");

    world.rename("Loops/l", "Parked/l");
    world.look("02T07:02");
    assert_has(world.read(BOARD), "l does not run");
}
