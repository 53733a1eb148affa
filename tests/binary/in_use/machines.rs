//! Two machines, and a vault that is moved or restored.

use super::*;

/// Another machine with this name, and a copy of the vault.
fn second(first: &World, name: &str) -> World {
    let world = World::new();
    world.edit("../lv/config.toml", "machine = \"here\"", &format!("machine = \"{name}\""));
    sync(first, &world);
    world.at("2027-03-01T08:00:00Z");
    world
}

fn sync(from: &World, to: &World) {
    fs::remove_dir_all(to.path("")).unwrap();
    copy_folder(&from.path(""), &to.path(""));
}

#[test]
fn of_two_machines_with_one_name_only_the_first_acts_until_its_board_is_deleted() {
    let (first, ticket) = with_ticket();
    first.add_loop("daily", DAILY, "");
    first.tick(&ticket, "Execute");
    let twin = second(&first, "here");
    for time in ["01T08:00", "01T09:01"] {
        [&twin, &first].iter().for_each(|world| drop(world.look(time)));
    }
    assert_eq!(
        [times_acted(&first), times_acted(&twin), first.times_run("daily"), twin.times_run("daily")],
        [1, 0, 1, 0]
    );
    assert_has(twin.read(&twin.only("alert")), "another machine is also named here");
    assert_eq!(
        [twin.cli(&["check"]).code, twin.cli(&["monitor"]).code, twin.cli(&["run", "daily"]).code],
        [1; 3]
    );

    twin.write(BOARD, "");
    twin.look("01T09:02");
    assert_eq!(times_acted(&twin), 0, "a board that sync has emptied changes nothing");

    sync(&first, &twin);
    fs::remove_file(twin.path(BOARD)).unwrap();
    twin.look("01T09:10");
    twin.look("02T09:01");
    assert_eq!([times_acted(&twin), twin.times_run("daily")], [0, 2]);
}

#[test]
fn a_machine_that_has_just_woken_lets_sync_catch_up() {
    let (laptop, ticket) = with_ticket();
    let server = second(&laptop, "server");
    server.look("01T08:00");
    sync(&server, &laptop);
    laptop.look("01T08:05");

    server.setting("runs_on: server");
    server.tick(&ticket, "Execute");
    server.look("01T08:20");
    // The tick arrives first.
    laptop.tick(&ticket, "Execute");
    assert_has(laptop.look("01T20:00"), "has just woken");
    laptop.look("01T20:02");
    sync(&server, &laptop);
    laptop.look("01T20:04");
    assert_eq!([times_acted(&laptop), times_acted(&server)], [0, 1]);
}

#[test]
fn the_wait_ends_and_a_cron_job_misses_no_slot_for_it() {
    let (world, ticket) = with_ticket();
    world.add_loop("daily", DAILY, "");
    world.add_loop("away", &format!("{DAILY}\nruns_on: server"), "");
    world.look("01T08:05");
    world.tick(&ticket, "Execute");
    let counts = ["02T09:01", "02T09:05", "05T09:01"]
        .map(|time| (world.look(time), [world.times_run("daily"), times_acted(&world)]).1);
    assert_eq!(counts, [[1, 0], [1, 1], [2, 1]]);
    unwell(&world, "server has never reported");
}

#[test]
fn a_clone_with_the_state_folder_waits_until_the_first_has_heard_of_it() {
    let (first, ticket) = with_ticket();
    let clone = second(&first, "here");
    copy_folder(&first.outside("lv/state"), &clone.outside("lv/state"));
    // The journal's vault is not on that machine.
    fs::rename(first.outside("my vault"), first.outside("hidden")).unwrap();
    clone.tick(&ticket, "Execute");
    assert_has(clone.look("01T08:01"), "has just woken");

    fs::rename(first.outside("hidden"), first.outside("my vault")).unwrap();
    sync(&clone, &first);
    [&first, &clone].iter().for_each(|world| drop(world.look("01T08:05")));
    assert_eq!([times_acted(&first), times_acted(&clone)], [0, 1]);
    assert_has(first.only("alert"), "Two machines have one name");
}

#[test]
fn a_vault_that_is_moved_while_its_state_is_lost_is_no_twin() {
    let world = served();
    copy_folder(&world.path(""), &world.outside("moved"));
    world.lose_state();
    let ran = world.cli(&["--vault", world.outside("moved").to_str().unwrap(), "run", "l"]);
    assert_eq!(ran.code, 0, "{ran:?}");
}

#[test]
fn the_journal_follows_a_vault_that_is_moved_or_restored_elsewhere() {
    for is_move in [true, false] {
        let (world, ticket) = with_ticket();
        world.add_loop("daily", DAILY, "");
        world.look("01T08:10");
        world.tick(&ticket, "Execute");
        copy_folder(&world.path(""), &world.outside("elsewhere"));
        world.sweep();
        if is_move {
            fs::remove_dir_all(world.path("")).unwrap();
            fs::create_dir(world.path("")).unwrap();
        }

        let there = world.outside("elsewhere");
        let vault = ["--vault", there.to_str().unwrap()];
        assert_has(
            world.at("2027-03-01T09:01:00Z").cli(&[&vault[..], &["serve", "--once"]].concat()).out,
            "dealt with already",
        );
        assert_eq!(
            (times_acted(&world), world.read("../elsewhere/Loops/daily/ran").len()),
            (1, 1),
            "{is_move}"
        );
        assert_has(world.json(&[&vault[..], &["status", "l"]].concat()), "\"kind\":\"action\"");
    }
}

#[test]
fn a_ticket_that_ran_in_a_copy_of_the_vault_does_not_run_in_the_original() {
    let (world, ticket) = with_ticket();
    world.tick(&ticket, "Execute");
    copy_folder(&world.path(""), &world.outside("copy"));
    world.cli(&["--vault", world.outside("copy").to_str().unwrap(), "sweep"]);
    assert_has(world.sweep(), "dealt with already");
    assert_eq!(times_acted(&world), 1);
}

#[test]
fn a_vault_of_the_first_release_that_is_moved_is_found_again_from_within() {
    let world = crate::compatibility::stored();
    fs::rename(world.outside("my vault"), world.outside("moved")).unwrap();
    let mut command = world.command(&["undo", "shed/2027-03-01"]);
    command.current_dir(world.outside("moved"));
    let ran = finish(command);
    assert_eq!(ran.code, 0, "{ran:?}");
    assert_has(fs::read_to_string(world.outside("moved/Projects/Shed.md")).unwrap(), "Nothing built.");
}

#[test]
fn a_new_vault_at_the_old_path_starts_afresh() {
    let world = served();
    fs::rename(world.outside("my vault"), world.outside("moved")).unwrap();
    fs::create_dir(world.path("")).unwrap();
    world.cli(&["init", "--model", "mock/m"]);
    world.look("01T09:10");
    assert_well(&world);
    assert_has(
        world
            .at("2027-03-02T09:01:00Z")
            .cli(&["--vault", world.outside("moved").to_str().unwrap(), "serve", "--once"])
            .out,
        "ok l/",
    );
}

#[test]
fn one_key_asked_on_two_machines_takes_either_cards_answer() {
    for answered in [0, 1] {
        let first = World::new();
        let other = second(&first, "server");
        let ask = ["ask", "Which?", "--option", "This", "--key", "k"];
        let ids = [&first, &other].map(|world| text(&world.json(&ask)["id"]).to_string());
        copy_folder(&other.path("Inbox"), &first.path("Inbox"));

        first.tick(&format!("Inbox/Cards/Which - {}.md", ids[answered]), "This");
        first.sweep();
        assert_eq!(first.cards("question"), [""; 0]);
        for which in [&["--key", "k"][..], &[&ids[0]], &[&ids[1]]] {
            assert_eq!(first.cli(&[&["collect"], which].concat()).out, "This\n", "{answered} {which:?}");
        }
    }
}

#[test]
fn a_conflict_copy_of_a_handoff_is_named() {
    const COPY: &str = "next_thread.sync-conflict-20270301-090000-ABC.md";
    let world = World::with_loop("", "Job.");
    world.pipe(&["handoff"], "Mine.");
    ["Loops/_handoffs/general", "Loops/l"]
        .iter()
        .for_each(|folder| world.write(&format!("{folder}/{COPY}"), "Theirs."));
    assert_has(world.cli(&["handoff", "--show"]).err, COPY);
    assert_has(&world.json(&["handoff", "--show"])["conflicts"], COPY);
    assert_has(world.receipt(&world.run([say("Done.")])), COPY);
    world.sweep();
    unwell(&world, COPY);
}
