//! Cards and tickets that are moved, edited and restored.

use super::*;

fn moved(world: &World, card: &str, folder: &str) -> String {
    let to = format!("{folder}/{}", card.rsplit('/').next().unwrap());
    world.rename(card, &to);
    to
}

#[test]
fn a_tick_in_a_subfolder_counts() {
    let (world, ticket) = with_ticket();
    world.tick(&moved(&world, &ticket, "Inbox/Tickets/Later/March"), "Execute");
    world.tick(&moved(&world, &world.propose("Another"), "Inbox/Cards/Later"), "Reject");
    world.sweep();
    assert_eq!((times_acted(&world), world.events().contains(&"rejected".into())), (1, true));
    assert_well(&world);
}

#[test]
fn a_tick_in_a_subfolder_from_before_the_upgrade_must_be_given_again() {
    let world = crate::compatibility::stored();
    let old = moved(&world, "Inbox/Tickets/Approved - c-59zyg8ry73.md", "Inbox/Tickets/Old");
    let new = moved(&world, "Inbox/Cards/Waiting - c-2znnsgp6j7.md", "Inbox/Cards/Old");
    world.tick(&old, "Execute");
    world.cli(&["inbox"]);
    world.tick(&new, "Reject");
    world.sweep();
    assert_eq!(world.read("Loops/l/acted"), "Do Done\n");
    assert_has(world.read(&world.only("ticket")), "ticked in a subfolder");
    assert_has(world.read("Loops/l/ledger.md"), "| rejected | Waiting |");
}

#[test]
fn a_tick_that_leaves_the_inbox_never_runs_and_gets_one_alert_and_a_fresh_card() {
    for to in ["Inbox/Done", "Inbox/Done/2027", "Archive", "the whole inbox"] {
        let (world, ticket) = with_ticket();
        world.tick(&ticket, "Execute");
        match to {
            "the whole inbox" => world.rename("Inbox", "00 Inbox"),
            folder => drop(moved(&world, &ticket, folder)),
        }
        world.sweep();
        world.sweep();
        assert_has(world.read(&world.only("alert")), "“Send it” went to");
        assert_eq!(times_acted(&world), 0, "{to}");
        assert_has(board(&world), "🔴");

        world.tick(&world.only("ticket"), "Execute");
        world.tick(&world.only("alert"), "Close");
        world.look("01T12:00");
        assert_eq!((times_acted(&world), world.json(&["inbox"])["cards"].clone()), (1, json!([])), "{to}");
        assert_well(&world);
    }
}

#[test]
fn a_renamed_inbox_gives_back_its_cards_and_its_questions_with_one_alert() {
    let (world, _) = with_ticket();
    world.cli(&["ask", "Which?", "--option", "This", "--key", "k"]);
    world.write("Inbox/Tickets/Mine.md", "Do it.\n- [ ] Execute\n");
    world.sweep();
    world.tick(&world.only("question"), "This");
    world.rename("Inbox", "00 Inbox");
    world.sweep();
    world.sweep();
    assert_eq!([world.cards("alert").len(), world.cards("ticket").len()], [1, 1]);
    assert_eq!(world.cli(&["collect", "--key", "k"]).out, "This\n");
}

#[test]
fn a_folder_of_the_owners_own_tickets_is_missed() {
    let world = World::new();
    world.write("Inbox/Tickets/Mine.md", "Do it.\n- [ ] Execute\n");
    world.sweep();
    world.rename("Inbox/Tickets", "Tickets");
    world.sweep();
    world.sweep();
    assert_has(world.read(&world.only("alert")), "your own tickets went to Tickets");
}

#[test]
fn a_card_that_is_deleted_or_filed_unticked_stays_away_until_it_is_ticked() {
    let (world, ticket) = with_ticket();
    fs::remove_file(world.path(&world.propose("Deleted"))).unwrap();
    let filed = moved(&world, &ticket, "Inbox/Done");
    world.look("01T08:10");
    // A restore gives every file new times, and the runs have gone to an archive.
    world.rename("Loops/l/runs", "Archive/runs");
    world.snapshot().iter().for_each(|(path, content)| world.write(path, content));
    world.lose_state();
    world.look("01T12:00");
    assert_eq!(world.json(&["inbox"])["cards"], json!([]));
    assert_well(&world);

    world.tick(&filed, "Execute");
    world.sweep();
    assert_eq!([world.cards("alert").len(), world.cards("ticket").len(), times_acted(&world)], [1, 1, 0]);
}

#[test]
fn an_edit_that_arrives_under_the_old_tick_needs_a_new_one() {
    const NOTE: &str = "Inbox/Tickets/Mine.md";
    const COPY: &str = "Inbox/Tickets/Mine.sync-conflict-20270301-090000-ABC.md";
    for way in ["last writer wins", "conflict copy", "renamed", "merged", "no state"] {
        let world = World::with_loop("script: cat >> \"$HOME/said\"", "");
        let ticked = |message: &str| format!("---\nloop: l\n---\n{message}\n- [x] Execute\n");
        let said = || fs::read_to_string(world.outside("home/said")).unwrap();
        world.write(NOTE, ticked("Send Dana the budgte"));
        world.sweep();

        let replied = world.read(NOTE);
        let mut note = NOTE;
        match way {
            "conflict copy" => world.write(COPY, &replied),
            "renamed" => (world.rename(NOTE, "Inbox/Tickets/Budget.md"), note = "Inbox/Tickets/Budget.md").1,
            "no state" => world.lose_state(),
            _ => {}
        }
        world.write(
            note,
            match way {
                "merged" => replied.replacen("budgte\n", "budget, please\n- [x] Execute\n", 1),
                _ => ticked("Send Dana the budget, please"),
            },
        );
        world.sweep();
        world.sweep();
        assert_eq!(said(), "Send Dana the budgte\n", "{way}");
        assert_has(world.read(note), "looks like an edit of a message that has been run");

        world.tick(note, "Execute");
        world.write("Inbox/Tickets/Other.md", ticked("Send Dana the budgets"));
        world.sweep();
        assert_eq!(said().lines().count(), if way == "renamed" { 2 } else { 3 }, "{way}");
    }
}

#[test]
fn last_weeks_backup_over_the_vault_raises_an_alert_and_repeats_nothing() {
    let (world, ticket) = with_ticket();
    world.tick(&ticket, "Execute");
    copy_folder(&world.path(""), &world.outside("backup"));
    world.sweep();
    let newer = world.propose("Newer");
    let ledger = world.read("Loops/l/ledger.md");

    copy_folder(&world.outside("backup"), &world.path(""));
    world.tick(&newer, "Approve");
    world.sweep();
    world.sweep();
    unwell(&world, "does not have “Newer”");
    assert_has(
        world.cards("alert").iter().map(|card| world.read(card)).collect::<String>(),
        "does not have “Newer”",
    );
    assert_eq!((times_acted(&world), world.cards("ticket").len()), (1, 0));

    world.write("Loops/l/ledger-2.md", ledger);
    world.sweep();
    assert_has(world.only("ticket"), "Newer");
    assert_well(&world);
}

#[test]
fn invalid_withdraws_the_other_tickets_for_its_target() {
    let world = World::with_loop(&format!("fields: [site, page]\ntarget_field: site\n{ACTS}"), "Job.");
    let propose = |site: &str, page: &str| {
        call(
            "propose",
            json!({"title": page, "summary": "S", "action": "A", "fields": {"site": site, "page": page}}),
        )
    };
    world.run([
        propose("a.org", "one"),
        propose("https://a.org/", "two"),
        propose("b.org", "three"),
        say("Done."),
    ]);
    world.cards("proposal").iter().for_each(|card| world.tick(card, "Approve"));
    world.sweep();

    let record =
        world.files("Loops/l/records").into_iter().find(|path| world.read(path).contains("# one")).unwrap();
    world.edit(&record, "invalid: false", "invalid: true");
    world.cards("ticket").iter().for_each(|card| world.tick(card, "Execute"));
    assert_has(world.sweep(), "“two”: withdrawn");
    assert_eq!((times_acted(&world), world.cards("ticket").len()), (1, 0));
    assert_has(world.read("Loops/l/ledger.md"), "| done | three |");
}

#[test]
fn a_tick_that_is_filed_while_its_loop_is_away_is_reported_and_gets_a_fresh_card_when_that_is_back() {
    let (world, ticket) = with_ticket();
    world.rename("Loops/l", "Parked/l");
    world.tick(&ticket, "Execute");
    moved(&world, &ticket, "Inbox/Done");
    world.sweep();
    assert_has(world.read(&world.only("alert")), "answer to “Send it” cannot be acted on");

    world.rename("Parked/l", "Loops/l");
    world.sweep();
    assert_eq!((times_acted(&world), world.cards("ticket").len()), (0, 1));
}

#[test]
fn a_card_that_was_renamed_is_still_known_when_it_is_moved() {
    for (folder, expected) in [("Inbox/Tickets/Later", [1, 0]), ("Inbox/Done", [0, 1])] {
        let (world, ticket) = with_ticket();
        world.rename(&ticket, "Inbox/Tickets/Pay rent.md");
        world.sweep();
        world.tick(&moved(&world, "Inbox/Tickets/Pay rent.md", folder), "Execute");
        world.sweep();
        assert_eq!([times_acted(&world), world.cards("alert").len()], expected);
    }
}

#[test]
fn the_owners_own_tickets_are_told_apart_and_one_that_is_filed_unread_is_reported() {
    let world = World::with_loop("script: cat >> \"$HOME/acted\"", "");
    let write = |name: &str, message: &str, tick: char| {
        world.write(
            &format!("Inbox/Tickets/{name}.md"),
            format!("---\nloop: l\n---\n{message}\n- [{tick}] Execute\n"),
        );
    };
    for message in ["Pya Bob", "Pay Bob"] {
        write("A", message, 'x');
        world.look("01T09:00");
    }
    moved(&world, "Inbox/Tickets/A.md", "Archive");
    write("B", "Pay Rob", 'x');
    write("C", "Ring the mill", ' ');
    world.look("09T09:00");
    assert_eq!((world.read("../home/acted").as_str(), world.cards("alert").len()), ("Pya Bob\nPay Rob\n", 0));

    world.tick(&moved(&world, "Inbox/Tickets/C.md", "Inbox/Done"), "Execute");
    world.sweep();
    assert_has(world.read(&world.only("alert")), "your tick on Inbox/Done/C.md was not read");
}

#[test]
fn a_tick_outside_the_inbox_that_neither_ledger_nor_journal_knows_is_reported_once() {
    let world = World::with_loop("", "Job.");
    world.propose("Kept");
    let backup = world.read("Loops/l/ledger.md");
    world.tick(&moved(&world, &world.propose("Forgotten"), "Archive"), "Approve");
    world.write("Loops/l/ledger.md", backup);
    world.lose_state();

    world.look("01T09:00");
    world.look("01T15:05");
    let alert = world.only("alert");
    assert_has(world.read(&alert), "“Forgotten” cannot be acted on");
    world.tick(&alert, "Close");
    world.look("01T15:10");
    world.look("02T09:00");
    assert_eq!(world.cards("alert"), [""; 0]);
}
