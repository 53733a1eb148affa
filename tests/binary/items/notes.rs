//! The source `notes`, and the `follow-ups` template.

use std::time::{Duration, SystemTime};

use super::*;

fn world(sources: &str) -> World {
    World::with_loop(&format!("sources: [{sources}]\nscript: cat > given"), "")
}

/// The sentences that one run is given, sorted.
fn sentences(world: &World, arguments: &[&str]) -> Vec<String> {
    world.write("Loops/l/given", "");
    world.run_with(&[&["l"], arguments].concat(), []);
    let lines = world.read("Loops/l/given");
    let items = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let mut sentences: Vec<_> = items.map(|item| text(&item["text"]).to_string()).collect();
    sentences.sort();
    sentences
}

fn backdate(world: &World, path: &str, days: u64) {
    let file = std::fs::File::options().write(true).open(world.path(path)).unwrap();
    file.set_modified(SystemTime::now() - Duration::from_secs(days * 86_400)).unwrap();
}

#[test]
fn only_new_or_changed_sentences_are_items_however_the_note_is_saved_or_moved() {
    let world = world("notes");
    assert_eq!(sentences(&world, &[]), [PROMISE]);

    std::fs::remove_file(world.path("Notes/a.md")).unwrap();
    world.write(
        "Archive/b.md",
        "\u{FEFF}# Tuesday\r\n- I promised **[[Dana]]** the  budget by Friday. Rain.\r\n- [ ] Milk\r\n",
    );
    assert_eq!(sentences(&world, &[]), ["Rain."]);

    world.edit("Archive/b.md", "Friday", "Monday");
    backdate(&world, "Archive/b.md", 90);
    assert_eq!(sentences(&world, &[]), ["I promised Dana the budget by Monday."]);
}

#[test]
fn the_same_words_are_new_again_in_another_months_daily_note() {
    let world = world("notes Daily");
    for (day, expected) in [("2027-03-01", 1), ("2027-03-02", 0), ("2027-04-01", 1)] {
        world.write(&format!("Daily/{day}.md"), "call Mum");
        assert_eq!(sentences(&world, &[]).len(), expected, "{day}");
    }
}

#[test]
fn an_old_note_gives_only_what_is_added_until_look_back_reaches_it() {
    let world = world("notes Old");
    for name in ["a", "b"] {
        world.write(&format!("Old/{name}.md"), format!("Old words of {name} here."));
        backdate(&world, &format!("Old/{name}.md"), 60);
    }
    assert_eq!(sentences(&world, &[]), [""; 0]);
    world.edit("Old/a.md", "here.", "here. New words.");
    assert_eq!(sentences(&world, &[]), ["New words."]);
    assert_eq!(sentences(&world, &["--set", "look_back=90d"]), ["Old words of b here."]);
}

#[test]
fn only_the_owners_own_notes_in_the_folder_are_read() {
    let world = world("notes Notes, \"notes [[Single]]\"");
    world.write("Deep/Single.md", "Named alone.");
    world.write("Private/p.md", "Not in the folder.");
    world.write("Notes/2027-03-01 Report.md", "---\nkind: report\n---\nA model's words.");
    world.write("Notes/Templates/t.md", "A template.");
    world.write(".obsidian/templates.json", r#"{"folder": "Notes/Templates"}"#);
    std::os::unix::fs::symlink(world.path("Private/p.md"), world.path("Notes/link.md")).unwrap();
    assert_eq!(sentences(&world, &[]), [PROMISE, "Named alone."]);
}

#[test]
fn naming_the_source_is_the_grant_and_gives_no_tool() {
    let world = World::with_loop("sources: [notes Private]\neach: true", "Job.");
    world.write("Private/p.md", "One sentence. Another one.");
    world
        .run_with(&["l", "--set", "max_items=1"], [call("read", json!({"path": "Private/p.md"})), give_up()]);
    assert_has(world.mock.told(0), "> One sentence.");
    assert_has(world.mock.last_result(), "not granted");
}

#[test]
fn a_waiting_sentence_follows_its_note_and_lapses_if_it_is_deleted() {
    let world = World::with_loop("sources: [notes]\neach: true", "Job.");
    world.write("Notes/a.md", "Half a thou\n\nRing the bank.");
    world.run([http(401, "no")]);

    std::fs::remove_file(world.path("Notes/a.md")).unwrap();
    world.write("Notes/b.md", "Ring the bank.");
    assert_eq!(counts(&world.run([propose("Ring"), say(".")])), "1 handled, 1 lapsed");
    assert_has(world.read(&world.only("proposal")), "[[Notes/b|b]]");

    world.write("Notes/c.md", "Half a thou");
    assert_eq!(counts(&world.run([skip()])), "1 new, 1 handled");
}

#[test]
fn a_missing_folder_fails_and_an_unreadable_note_is_said_once_and_read_when_mended() {
    let world = world("notes Daily");
    assert_ends(&world.run([]), "failed", "there is no folder or note `Daily`");
    assert_has(world.json(&["check", "l"]), "there is no folder or note");

    world.write("Daily/d.md", b"Caf\xe9 at noon.");
    assert_has(world.receipt(&world.run([])), "not UTF-8");
    assert_eq!(world.run([])["remarks"], json!([]));
    world.write("Daily/d.md", "Café at noon.");
    assert_eq!(sentences(&world, &[]), ["Café at noon."]);
}

#[test]
fn a_promise_becomes_a_linked_task_once_even_if_the_state_and_the_receipts_are_lost() {
    let world = World::new();
    world.cli(&["new", "l", "--template", "follow-ups"]);
    let task =
        json!({"title": "Send Dana the budget", "summary": "", "action": "Send Dana the budget by Friday"});
    world.run([label(&["my_promise"]), call("propose", task), say(".")]);
    assert_has(world.read(&world.only("proposal")), &format!("> “{PROMISE}”\n> > — [[Notes/a|a]]"));
    let ticket = world.approve(&world.only("proposal"));
    world.tick(&ticket, "Execute");
    world.sweep();
    assert_eq!(world.read("Follow-ups.md"), "- [ ] Send Dana the budget by Friday ([[Notes/a|a]])\n");
    assert_ends(&world.run([]), "skipped", "no item");

    world.lose_state();
    std::fs::remove_dir_all(world.path("Loops/l/runs")).unwrap();
    world.edit("Notes/a.md", "Friday.", "Friday. It rained.");
    assert_eq!(counts(&world.run([label(&["other"])])), "1 new, 1 dropped");
    assert_lacks(format!("{:?}", asked(&world.mock.requests()[0].body)), "Dana");
}

#[test]
fn words_in_an_old_note_do_not_silence_the_same_words_in_a_new_one() {
    let world = world("notes");
    backdate(&world, "Notes/a.md", 700);
    assert_eq!(sentences(&world, &[]), [""; 0]);
    world.write("Notes/b.md", PROMISE);
    assert_eq!(sentences(&world, &[]), [PROMISE]);
}

#[test]
fn after_a_loss_of_state_a_note_that_has_grown_gives_only_what_is_new() {
    let world = world("notes");
    sentences(&world, &[]);
    world.lose_state();
    world.edit("Notes/a.md", "Friday.", "Friday. It rained.");
    assert_eq!(sentences(&world, &[]), ["It rained."]);
}

#[test]
fn a_waiting_sentence_does_not_lapse_while_any_source_still_has_it() {
    let world = World::with_loop("sources: [notes, notes Notes]\neach: true", "Job.");
    world.write("Notes/b.md", PROMISE);
    world.run([http(401, "no")]);
    std::fs::remove_file(world.path("Notes/b.md")).unwrap();
    assert_eq!(counts(&world.run([http(401, "no")])), "1 waiting");
    world.edit("Loops/l/LOOP.md", "[notes, ", "[");
    assert_eq!(counts(&world.run([skip()])), "1 handled");
}

#[test]
fn a_note_with_old_line_endings_is_read_and_such_a_contract_is_refused() {
    let world = world("notes");
    world.write("Notes/a.md", "---\ra: b\r---\r# Day\rone thing\ranother\r");
    assert_eq!(sentences(&world, &[]), ["another", "one thing"]);
    world.write("Loops/l/LOOP.md", world.read("Loops/l/LOOP.md").replace('\n', "\r"));
    assert_ends(&world.run([]), "blocked", "CR alone");
}
