//! A loop from the `follow-ups` template of 0.1.0, with its built-in gate and action.

use std::time::{Duration, SystemTime};

use crate::support::*;

fn world() -> World {
    let world = World::new();
    world.cli(&["new", "l", "--template", "follow-ups"]);
    world.write("Loops/l/LOOP.md", include_str!("old_follow_ups.md"));
    world
}

fn propose(quote: &str) -> Step {
    call(
        "propose",
        json!({"title": format!("See to {quote}"), "summary": "", "action": "- [ ] Send Dana the budget", "evidence": [{"quote": quote}]}),
    )
}

/// What the gate gives the model in one good run.
fn input(world: &World) -> String {
    world.run([say("Nothing.")]);
    world.mock.told(0).split_once("# Input").unwrap().1.to_string()
}

fn backdate(world: &World, path: &str, days: u64) {
    let file = std::fs::File::options().write(true).open(world.path(path)).unwrap();
    file.set_modified(SystemTime::now() - Duration::from_secs(days * 86_400)).unwrap();
}

#[test]
fn a_promise_becomes_a_linked_task_once_and_is_not_proposed_again() {
    let world = world();
    world.write("Follow-ups.md", "# Mine\r\nSome words");
    world.run([propose(PROMISE), say("One.")]);
    assert!(world.mock.requests()[0].size <= 4000);
    let ticket = world.approve(&world.only("proposal"));
    assert_has(world.read(&ticket), "**Execute** adds the task to [[Follow-ups]]");
    world.tick(&ticket, "Execute");
    world.sweep();
    world.sweep();
    assert_eq!(
        world.read("Follow-ups.md"),
        "# Mine\r\nSome words\r\n\r\n- [ ] Send Dana the budget ([[Notes/a|a]])\r\n"
    );
    assert_ends(&world.run([]), "skipped", "nothing to do");
    world.lose_state();
    assert_eq!(world.run([propose(PROMISE), say("One.")])["cards"], json!([]));
}

#[test]
fn only_new_sentences_are_read_and_only_a_good_run_moves_the_cursor() {
    let world = world();
    world.run([call("fail", json!({"reason": "x"}))]);
    world.run_with(&["l", "--dry-run"], [say("Nothing.")]);
    assert_has(input(&world), PROMISE);
    world.write("Notes/a.md", format!("# Monday\n{PROMISE} I owe Sam a call as well.\n- [ ] Buy milk\n"));
    let second = input(&world);
    assert!(
        second.contains("### Monday\nI owe Sam a call as well.\n(Already tasks: Buy milk)")
            && !second.contains(PROMISE),
        "{second}"
    );
}

#[test]
fn portions_fit_the_model_and_leave_nothing_out() {
    let world = world();
    world.configure("[models.\"mock/m\"]\ncontext_window = 8192");
    let sentence = |note, n| format!("This is sentence {n} of the note numbered {note}.");
    for note in 0..20 {
        world.write(
            &format!("Notes/{note}.md"),
            (0..if note == 7 { 300 } else { 5 }).map(|n| sentence(note, n) + " ").collect::<String>(),
        );
    }
    let mut seen = String::new();
    loop {
        world.mock.script([say("Nothing.")]);
        if world.json(&["run", "l"])["status"] == "skipped" {
            break;
        }
        assert!(world.mock.requests()[0].size < 7000);
        seen += &world.mock.told(0);
    }
    assert!(
        (0..20)
            .flat_map(|note| (0..5).map(move |n| (note, n)))
            .chain((0..300).map(|n| (7, n)))
            .all(|(note, n)| seen.matches(&sentence(note, n)).count() == 1)
    );
}

#[test]
fn a_run_that_stopped_at_max_cards_leaves_the_rest_for_the_next() {
    let world = world();
    world.write("Notes/a.md", format!("{PROMISE} I must also renew the passport."));
    world.run_with(&["l", "--set", "max_cards=1"], [propose(PROMISE), say("One.")]);
    let next = input(&world);
    assert!(next.contains("renew the passport") && !next.contains(PROMISE), "{next}");
}

#[test]
fn old_notes_are_left_alone_unless_sync_delivers_them_later() {
    let world = world();
    world.write("Notes/old.md", "A promise from years ago.");
    backdate(&world, "Notes/old.md", 400);
    assert_lacks(input(&world), "years ago");
    // File times are coarser than the clock.
    std::thread::sleep(Duration::from_millis(50));
    world.write("Notes/phone.md", "Written offline long ago.");
    backdate(&world, "Notes/phone.md", 90);
    let next = input(&world);
    assert!(next.contains("Written offline") && !next.contains("years ago"), "{next}");
}

#[test]
fn it_reads_only_the_owners_granted_prose_and_says_once_what_it_could_not() {
    let world = world();
    world.edit("Loops/l/LOOP.md", "allow_read: [.]", "allow_read: [Notes, Inbox]");
    world.write(".obsidian/templates.json", r#"{"folder": "Notes/Templates"}"#);
    for path in ["Private/x.md", "Notes/Templates/x.md", "Notes/.trash/x.md", "Inbox/Done/x.md"] {
        world.write(path, "This must stay unread.");
    }
    std::os::unix::fs::symlink(world.path("Private/x.md"), world.path("Notes/link.md")).unwrap();
    world.write("Notes/latin.md", b"caf\xe9");
    world.write("Notes/.cloud.md.icloud", "");
    let report = world.run([say("Nothing.")]);
    assert_lacks(world.mock.told(0), "stay unread");
    assert!(
        ["Notes/latin.md:1: the note is not UTF-8", "Notes/cloud.md: iCloud"]
            .iter()
            .all(|said| world.receipt(&report).contains(said))
    );
    assert_eq!(world.run([])["remarks"], json!([]));
}

#[test]
fn a_task_note_that_cannot_be_read_is_never_written_over() {
    let world = world();
    world.run([propose(PROMISE), say("One.")]);
    world.tick(&world.approve(&world.only("proposal")), "Execute");
    world.write(".Follow-ups.md.icloud", "");
    assert_has(world.sweep(), "iCloud has not downloaded");
    assert!(!world.path("Follow-ups.md").exists());
    std::fs::rename(world.path(".Follow-ups.md.icloud"), world.path("Follow-ups.md")).unwrap();
    world.sweep();
    assert_eq!(world.read("Follow-ups.md").lines().count(), 1);
}

#[test]
fn short_sentences_long_headings_and_text_above_a_rule_can_all_be_quoted() {
    let world = world();
    let quotes = ["Call the bank.", "I will return the drill.", "I must renew the passport before June"];
    world.write("Notes/a.md", format!("- {}\n\n{}\n---\n## {}", quotes[0], quotes[1], quotes[2]));
    let report = world.run(quotes.map(propose).into_iter().chain([say("Three.")]));
    assert_eq!(report["cards"].as_array().unwrap().len(), 3, "{}", world.receipt(&report));
}

#[test]
fn a_misquoted_portion_gets_one_more_run_and_a_moved_note_none() {
    let world = world();
    for _ in 0..2 {
        world.run([propose("I promised Dana the budget on Friday."), say("One.")]);
        assert_has(world.mock.told(0), PROMISE);
    }
    std::fs::rename(world.path("Notes"), world.path("Archive")).unwrap();
    assert_ends(&world.run([]), "skipped", "nothing to do");
}

#[test]
fn a_task_is_never_added_where_it_would_not_show() {
    let world = world();
    world.write("Follow-ups.md", "%%\nnever closed\n");
    world.run([propose(PROMISE), say("One.")]);
    world.tick(&world.approve(&world.only("proposal")), "Execute");
    assert_has(world.sweep(), "would not show");
    assert_eq!(world.events().last().unwrap(), "approved");
}

#[test]
fn check_says_how_to_move_to_sources_and_old_proposals_do_not_come_back() {
    let world = world();
    world.write("Notes/b.md", "Quiet day. I owe **[[Sam]]** a call about the fence.\n");
    world.run([propose(PROMISE), propose("I owe Sam a call about"), say("Two.")]);
    let checked = world.cli(&["check", "l"]);
    assert_eq!(checked.code, 0);
    assert_has(checked.out + &checked.err, "loopvault new fresh --template follow-ups");

    world.cli(&["new", "fresh", "--template", "follow-ups"]);
    world.write("Loops/l/LOOP.md", world.read("Loops/fresh/LOOP.md"));
    std::fs::remove_dir_all(world.path("Loops/fresh")).unwrap();
    let report = world.run([call("label", json!({"labels": [{"item": 1, "label": "other"}]}))]);
    assert_eq!((&report["items"]["new"], &report["items"]["dropped"]), (&json!(1), &json!(1)));
    assert_has(world.mock.told(0), "1. Quiet day.");
    assert_eq!(world.json(&["check", "l"]).to_string().matches("fresh").count(), 0);

    let ticket = world.approve(&world.cards("proposal")[0]);
    world.tick(&ticket, "Execute");
    world.sweep();
    assert_has(world.read("Follow-ups.md"), "- [ ] Send Dana the budget");
}
