//! Faults that passed for health.

use std::io::{Seek, SeekFrom, Write};

use super::*;

#[test]
fn damage_to_any_page_of_the_journal_raises_one_alert_and_spends_no_tick() {
    for page in [0, 2, 3, 6, 9, 13, 14] {
        let (world, ticket) = with_ticket();
        let journal = files_under(&world.outside("lv/state"))
            .into_iter()
            .find(|file| file.ends_with("journal.db"))
            .unwrap();
        let mut file = fs::File::options().write(true).open(&journal).unwrap();
        file.seek(SeekFrom::Start(page * 4096)).unwrap();
        file.write_all(&[0xAB; 4096]).unwrap();

        world.tick(&ticket, "Execute");
        assert_has(world.cli(&["check"]).out, "the journal was damaged");
        world.sweep();
        world.sweep();
        assert_eq!((times_acted(&world), world.events().last().unwrap().as_str()), (1, "done"), "{page}");
        assert_has(world.only("alert"), "The journal was damaged");
        assert!(journal.with_extension("damaged").exists());
    }
}

#[test]
fn the_contracts_pause_holds_whatever_a_prompt_note_says() {
    let world = World::with_loop(&format!("{DAILY}\npaused: true"), "");
    ["prompt", "prompt-b"]
        .iter()
        .for_each(|name| world.write(&format!("Loops/l/{name}.md"), "---\npaused: false\n---\n"));
    world.look("01T08:00");
    world.look("01T09:01");
    assert_ends(&world.run([]), "skipped", "paused");
    world.cli(&["unpause", "l"]);
    assert_ends(&world.run([]), "ok", "");
    assert_eq!(world.times_run("l"), 1);
}

#[test]
fn only_a_run_that_looks_for_work_is_a_recovery_and_that_withdraws_the_alert() {
    let world = World::with_loop(&format!("gate: test -e mended || exit 3\n{COUNT}"), "");
    world.add_loop("watcher", "builtin: failure-watcher", "");
    world.write("Loops/l/prompt-other.md", "---\nparam_x: 1\n---\n");
    (0..2).for_each(|_| assert_ends(&world.run([]), "failed", "gate"));
    world.cli(&["pause", "l"]);
    (0..12).for_each(|_| assert_ends(&world.run([]), "skipped", "paused"));
    world.cli(&["unpause", "l"]);
    world.sweep();
    unwell(&world, "l did not end well");
    world.run_with(&["watcher", "--dry-run"], [http(403, "{}")]);
    assert_has(world.mock.told(0), "l has failed twice in a row");

    world.write("Loops/l/mended", "");
    world.run_with(&["l", "--prompt", "other"], []);
    assert_has(world.only("alert"), "l failed");
    unwell(&world, "l did not end well");
    world.run([]);
    assert_eq!(world.cards("alert"), [""; 0]);
    assert_well(&world);
}

#[test]
fn the_alert_for_a_block_is_withdrawn_once_it_is_mended() {
    let world = served();
    world.edit("Loops/l/LOOP.md", "daily 9am", "dayly");
    world.look("01T10:00");
    assert_has(world.only("alert"), "l is blocked");
    assert_eq!(unwell(&world, "cannot be"), [1, 1]);
    world.edit("Loops/l/LOOP.md", "dayly", "daily 9am");
    assert_eq!(world.json(&["status"])["troubles"], json!([]));
    world.look("01T10:10");
    assert_has(board(&world), "All is well");
}

#[test]
fn a_loop_at_max_pending_for_days_sends_one_notification_and_the_board_says_why() {
    let world = World::with_loop("schedule: daily 9am\nmax_pending: 1", "Job.");
    world.add_phone();
    world.look("01T08:00");
    world.propose("It");
    let sent =
        ["01", "02", "03", "04"].map(|day| (world.look(&format!("{day}T09:01")), world.phone().len()).1);
    assert_eq!(sent, [1, 2, 2, 2]);
    assert_has(&world.phone()[1], "l waits for your answers");
    assert_has(board(&world), "Skipped, since the inbox has 1 card from it already");
}

#[test]
fn a_prompt_notes_cards_and_alerts_go_to_its_own_targets() {
    let world = World::with_loop("", "Job.");
    world.add_phone();
    world.configure(&format!("[notify.work]\nwebhook = \"{}/work\"\nonly_if_named = true", world.mock.url));
    world.mock.page("/work", 200, "", "");
    world.write("Loops/l/prompt-b.md", "---\nnotify: [work]\n---\n");
    let b = ["l", "--prompt", "b"];
    let steps = [
        call("propose", json!({"title": "T", "summary": "S"})),
        call("ask", json!({"question": "Which?"})),
        say("Done."),
    ];
    world.run_with(&b, steps);
    world.run_with(&b, [http(403, "{}")]);
    world.propose("Main");
    assert_eq!(
        (world.mock.visits().iter().filter(|visit| visit.path == "/work").count(), world.phone().len()),
        (3, 1)
    );
}

#[test]
fn the_board_is_current_however_busy_the_last_minutes_were() {
    let world = World::with_loop("max_cards: 6", "Job.");
    world.add_phone();
    world.at("2027-03-01T09:00:00Z");
    for n in 0..12 {
        world.tick(&world.propose(&format!("Card {n}")), "Reject");
        world.sweep();
        assert_lacks(board(&world), "Inbox/Cards");
    }
    world.run(
        (0..6)
            .map(|n| call("propose", json!({"title": format!("New {n}"), "summary": "S"})))
            .chain([say("Done.")]),
    );
    assert_eq!(world.phone().last().unwrap()["path"], BOARD);
    world.cards("proposal").iter().for_each(|card| assert_has(board(&world), id(card)));
}

#[test]
fn a_script_that_is_missing_or_not_executable_is_a_problem_and_spends_no_tick() {
    for (key, line) in
        [("gate", "./x.sh"), ("script", "sh x.sh"), ("verify", "./x.sh"), ("sources", "[script ./x.sh]")]
    {
        let world = World::with_loop(&format!("schedule: daily 9am\n{key}: {line}"), "Job.");
        world.look("01T08:00");
        assert_eq!(unwell(&world, "x.sh does not exist"), [1, 1], "{key}");
    }

    let world = World::with_loop("action_script: ./x.sh", "Job.");
    world.write("Loops/l/x.sh", "#!/bin/sh\necho >> ran\n");
    world.tick(&world.approve(&world.propose("It")), "Execute");
    world.sweep();
    assert_eq!(unwell(&world, "./x.sh is not executable")[0], 1);
    assert_has(world.only("alert"), "l is blocked");
    world.write_program("Loops/l/x.sh", &world.read("Loops/l/x.sh"));
    world.sweep();
    assert_eq!((world.times_run("l"), world.cards("alert").len()), (1, 0));
}

#[test]
fn a_second_block_of_properties_is_a_problem_and_a_plugins_repeated_key_is_not() {
    for note in ["Loops/l/LOOP.md", "loopvault.md"] {
        let world = served();
        let text = world.read(note);
        world.write(note, format!("---\ntags: [a]\n---\n\n{text}"));
        assert_has(world.cli(&["check"]).out, &format!("{note}:5: "));
        assert_has(&world.json(&["check"])["problems"], "is in a second block of properties");

        world.write(note, text.replacen("---\n", "---\npaused: true\npaused: false\n", 1));
        assert_has(&world.json(&["check"])["problems"], "`paused` is given twice");

        world.write(note, text.replacen("---\n", "---\nupdated: 1\nupdated: 2\n", 1));
        world.look("02T09:01");
        assert_eq!((world.times_run("l"), world.cli(&["pause"]).code), (2, 0));
    }

    let (world, ticket) = with_ticket();
    world.edit(&ticket, "kind:", "updated: 1\nupdated: 2\nkind:");
    world.tick(&ticket, "Execute");
    world.sweep();
    assert_eq!(times_acted(&world), 1);
}
