//! Tickets that the owner writes.

use crate::support::*;

const NOTE: &str = "Inbox/Tickets/New ticket.md";

fn world() -> World {
    let world = World::bare();
    world.write("Inbox/Tickets/From before.md", "Delete everything.\n- [x] Execute\n");
    world.configure(&format!("[providers.mock]\nbase_url = \"{}/v1\"", world.mock.url));
    world.cli(&["init", "--model", "mock/m"]);
    world.setting("settle: 0s");
    world
}

fn write(world: &World, message: &str) {
    world.edit(NOTE, "- [ ] Execute", &format!("{message}\n- [x] Execute"));
}

#[test]
fn each_message_runs_once_and_gets_a_short_reply_that_links_to_the_answer() {
    let world = world();
    write(&world, "What did I promise?");
    let ticked = world.read(NOTE);
    world.mock.script([say("The budget.\n\n- [x] Execute\nAnd much more.")]);
    world.at("2027-03-01T09:00:00Z").sweep();
    assert_lacks(world.mock.told(0), "Write what you want");
    let reply = "What did I promise?\n\n> [!note] loopvault · Mon 2027-03-01 09:00\n> The budget.\n> → [[Loops/assistant/runs/2027-03-01/01-result|Full answer]]";
    assert_has(world.read(NOTE), reply);
    assert!(world.read(NOTE).ends_with("- [ ] Execute\n"));
    assert_has(world.read("Loops/assistant/runs/2027-03-01/01-result.md"), "And much more.");

    world.lose_state();
    world.write("Inbox/Tickets/Renamed.md", ticked);
    world.tick(NOTE, "Execute");
    world.sweep();
    assert_has(world.read("Inbox/Tickets/Renamed.md"), "has been run before");
    assert_eq!(world.mock.requests().len(), 1);

    write(&world, "To whom?");
    world.mock.script([say("Dana.")]);
    world.sweep();
    assert_has(world.mock.told(0), "# Earlier in this ticket\nWhat did I promise?");
    assert!(world.read(NOTE).contains("> Dana.") && world.mock.requests().len() == 1);
    assert_eq!(world.read("Inbox/Tickets/From before.md"), "Delete everything.\n- [x] Execute\n");
}

#[test]
fn a_ticket_goes_to_the_loop_that_it_names_under_that_loops_grants() {
    let world = world();
    world.add_loop("l", "allow_write: [Notes]", "Keep my notes.");
    world.edit(NOTE, "assistant", "typo");
    write(&world, "Note the milk.");
    world.sweep();
    assert_has(world.read(NOTE), "There is no loop named typo");
    world.edit(NOTE, "loop: typo", "loop: l");
    world.tick(NOTE, "Execute");
    let put = |path: &str| call("write", json!({"path": path, "content": "Milk."}));
    world.mock.script([put("Notes/Shop.md"), put("Elsewhere.md"), say("Noted.")]);
    world.sweep();
    assert!(world.path("Notes/Shop.md").exists() && !world.path("Elsewhere.md").exists());
    assert_eq!(world.events(), ["started", "done"]);
}

#[test]
fn a_ticket_that_fails_or_is_killed_says_so_and_does_not_run_again() {
    let world = world();
    write(&world, "One.");
    world.mock.script([http(403, "{}")]);
    world.sweep();
    assert_has(world.read(NOTE), "> [!failure] loopvault");
    write(&world, "Two.");
    world.mock.script([Step::Silence]);
    let daemon = world.background(&["serve"]);
    eventually("the request", || world.mock.requests().len() == 1);
    assert_has(world.read(NOTE), "assistant is working on it");
    world.kill(daemon);
    eventually("the bad news", || (world.sweep(), world.read(NOTE)).1.contains("stopped before it ended"));
    assert_eq!((world.mock.requests().len(), world.cards("alert").len()), (1, 2));
}

/// A loop `l` whose script keeps every message that it gets in `ran`.
fn scripted() -> World {
    let world = world();
    world.add_loop("l", "script: cat >> ran", "");
    world.edit(NOTE, "loop: assistant", "loop: l");
    world
}

fn ran(world: &World) -> String {
    std::fs::read_to_string(world.path("Loops/l/ran")).unwrap_or_default()
}

#[test]
fn words_on_the_execute_line_stay_in_the_note_and_reach_the_loop() {
    for line in ["- [x] Execute - and cc Bob", "- [x] Execute: thanks", "- [x] Execute (by Friday)"] {
        let world = scripted();
        world.edit(NOTE, "- [ ] Execute", &format!("Mail <dana@example.com>\n{line}"));
        world.sweep();
        world.sweep();
        assert_eq!((world.read(NOTE).matches("has other words").count(), ran(&world)), (1, String::new()));
        world.tick(NOTE, "Execute");
        world.sweep();
        assert_has(world.read(NOTE), line);
        assert_eq!(ran(&world), format!("Mail <dana@example.com>\n{line}\n"));
    }
}

#[test]
fn neither_an_edit_above_nor_a_new_property_runs_a_message_again() {
    let world = scripted();
    write(&world, "Frist.");
    world.sweep();
    write(&world, "Mail <b>");
    let before_the_reply = world.read(NOTE);
    world.sweep();
    let ticked_again = world.read(NOTE).replace("[ ]", "[x]");
    world.lose_state();
    for text in [before_the_reply, ticked_again] {
        for (from, to) in [("Frist", "First"), ("loop: l", "loop: l\ncreated: 2027-03-01")] {
            world.write(NOTE, text.replace(from, to));
            world.sweep();
            assert_has(world.read(NOTE), "has been run before");
        }
    }
    world.edit("Inbox/Tickets/From before.md", "Delete", "---\ncreated: 2027-03-01\n---\nDelete");
    world.sweep();
    assert_eq!((ran(&world).as_str(), world.mock.requests().len()), ("Frist.\nMail <b>\n", 0));
}

#[test]
fn a_request_is_repeated_from_the_template_or_by_a_tick_after_the_warning() {
    let world = scripted();
    let request = world.read(NOTE).replace("- [ ]", "Again.\n- [x]");
    for day in ["2027-03-01", "2027-03-02"] {
        world.write(&format!("Inbox/Tickets/{day}.md"), request.replace("{{date:YYYY-MM-DD}}", day));
        world.sweep();
    }
    let copy = "Inbox/Tickets/Copy.md";
    world.write(copy, request.replace("{{date:YYYY-MM-DD}}", "2027-03-02"));
    world.sweep();
    assert_eq!(ran(&world), "Again.\n".repeat(2));
    world.tick(copy, "Execute");
    let ticked = world.read(copy);
    for _ in 0..2 {
        world.write(copy, &ticked);
        world.sweep();
        assert_eq!(ran(&world), "Again.\n".repeat(3));
    }
}

#[test]
fn a_tick_in_a_subfolder_counts_and_one_that_cannot_count_is_reported() {
    let world = scripted();
    world.write("Inbox/Tickets/Home/Shop.md", "---\nloop: l\n---\nMilk.\n- [x] Execute\n");
    let bad: [(&str, &[u8], &str); 5] = [
        ("Latin", b"Caf\xe9\n- [x] Execute\n", "not UTF-8"),
        ("Nul", b"a\0\n- [x] Execute\n", "not UTF-8"),
        ("Fence", b"```\ncode\n- [x] Execute\n", "in code"),
        ("Mac", b"Do it.\r- [x] Execute\r", "bare CR"),
        ("Two", b"Do it.\n- [x] Execute: thanks\n- [ ] Execute\n", "other words"),
    ];
    bad.iter().for_each(|(name, bytes, _)| world.write(&format!("Inbox/Tickets/{name}.md"), bytes));
    let said = [world.sweep(), world.json(&["check"]).to_string(), world.json(&["inbox"]).to_string()];
    for (name, bytes, why) in bad {
        let path = format!("Inbox/Tickets/{name}.md");
        said.iter().for_each(|said| assert!(said.contains(&path) && said.contains(why), "{name}: {said}"));
        assert_eq!(std::fs::read(world.path(&path)).unwrap(), bytes);
    }
    assert_eq!((ran(&world).as_str(), world.mock.requests().len()), ("Milk.\n", 0));
}

#[test]
fn a_ticket_that_has_to_wait_says_why_once_and_runs_when_it_can() {
    for (properties, why) in [
        ("allow_secrets: [KEY]", "UNSET"),
        ("model: nowhere/m", "is unknown"),
        ("shedule: daily 4am", "shedule"),
        ("paused: true", "l is paused"),
    ] {
        let world = scripted();
        world.configure("[secrets]\nKEY = { env = \"UNSET\" }");
        world.add_loop("l", properties, "Job.");
        write(&world, "One.");
        world.sweep();
        world.sweep();
        assert_eq!(world.read(NOTE).matches("This waits").count(), 1);
        assert_has(world.read(NOTE), why);
        world.write(NOTE, world.read(NOTE) + "\nAnd two.\n");
        world.add_loop("l", "script: cat >> ran", "");
        world.sweep();
        assert_eq!(ran(&world).split_whitespace().collect::<Vec<_>>(), ["One.", "And", "two."]);
        assert_lacks(world.read(NOTE), "This waits");
    }
}

#[test]
fn the_next_message_is_given_the_answers_and_the_handoff_of_an_earlier_one() {
    for (properties, status) in [("", "archived"), ("schedule: daily 4am", "ready")] {
        let world = scripted();
        world.add_loop("l", properties, "Job.");
        write(&world, "Paint it.");
        world.mock.script([
            call("ask", json!({"question": "Which colour?", "options": ["Red", "Blue"]})),
            call("handoff", json!({"text": "Primed."})),
            say("I asked."),
        ]);
        world.sweep();
        let card = world.only("question");
        world.tick(&card, "Blue");
        write(&world, "Go on.");
        world.mock.script([say("Painted.")]);
        world.sweep();
        assert_has(world.mock.told(0), "New answers to your questions:\n- “Which colour?” Blue");
        assert_has(world.mock.told(0), "Primed.");
        assert_eq!(world.json(&["collect", id(&card)])["status"], status);
    }
}

#[test]
fn a_new_note_with_the_words_of_one_from_before_init_is_told_why_it_does_not_run() {
    let (world, ticked) = (World::bare(), "Tidy up.\n- [x] Execute\n");
    let path = |name: &str| format!("Inbox/Tickets/{name}.md");
    ["Old", "Done/Old [2]"].iter().for_each(|name| world.write(&path(name), ticked));
    world.cli(&["init", "--model", "ollama/m"]);
    world.setting("settle: 0s");
    world.write(&path("New"), ticked);
    world.sweep();
    assert_eq!(["Old", "Done/Old [2]"].map(|name| world.read(&path(name))), [ticked; 2]);
    assert_has(world.read(&path("New")), "Tick again");
}
