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
    let reply = "What did I promise?\n\n> [!success] loopvault · Mon 2027-03-01 09:00\n> The budget.\n> → [[Loops/assistant/runs/2027-03-01/01-result|Full answer]]";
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
    drop(daemon);
    eventually("the bad news", || (world.sweep(), world.read(NOTE)).1.contains("stopped before it ended"));
    assert_eq!((world.mock.requests().len(), world.cards("alert").len()), (1, 2));
}
