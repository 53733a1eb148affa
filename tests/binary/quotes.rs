//! Which quotes count as evidence, and how a card shows them.

use crate::support::*;

const WRITTEN: &str = "I told [[People/Landlord|the landlord]] I would send the **budget**";
const READ: &str = "I told the landlord I would send the budget";

fn quoting(quote: &str) -> Step {
    call("propose", json!({"title": "T", "summary": "S", "evidence": [{"quote": quote}]}))
}

fn read(path: &str) -> Step {
    call("read", json!({"path": path}))
}

/// What the model is told of a quote, after one other call.
fn verdict(world: &World, first: Step, quote: &str) -> String {
    world.run([first, quoting(quote), say("Done.")]);
    world.mock.last_result()
}

#[test]
fn a_quote_counts_in_either_form_and_is_shown_as_it_reads() {
    for quote in [READ, WRITTEN] {
        let world = World::with_loop("", "Job.");
        world.write("Notes/b.md", format!("- {WRITTEN} soon.\n"));
        assert_has(verdict(&world, read("Notes/b.md"), quote), "Accepted");
        assert_has(world.read(&world.only("proposal")), &format!("“{READ}”"));
    }
}

#[test]
fn a_feed_title_counts_as_it_reads() {
    let world = World::with_loop("allow_hosts: [127.0.0.1]", "Job.");
    world.mock.page("/feed", 200, "", "<rss><title>Research &amp; development costs</title></rss>");
    let fetch = call("web_fetch", json!({"url": format!("{}/feed", world.mock.url)}));
    assert_has(verdict(&world, fetch, "Research & development costs"), "Accepted");
}

#[test]
fn command_output_is_not_taken_for_markup() {
    let output = "a*b*c failed in __init__ again";
    let world = World::with_loop(&format!("gate: echo '{output}'"), "Job.");
    world.run([quoting("abc failed in init again"), quoting(output), say("Done.")]);
    assert_has(world.mock.told(1), "does not count");
    assert_has(world.read(&world.only("proposal")).replace('\\', ""), output);
}

#[test]
fn a_quote_that_was_recorded_with_its_markup_is_still_a_duplicate() {
    let world = World::with_loop("fingerprint: [quote]", "Job.");
    // In a code block the markup is text, so this leaves the digest that 0.1.0 did.
    world.write("Notes/b.md", format!("```\n{WRITTEN}\n```\n"));
    assert_has(verdict(&world, read("Notes/b.md"), WRITTEN), "Accepted");
    world.write("Notes/b.md", format!("{WRITTEN}.\n"));
    for quote in [READ, WRITTEN] {
        assert_has(verdict(&world, read("Notes/b.md"), quote), "duplicate");
    }
}

#[test]
fn typed_text_counts_in_neither_form_and_a_piece_of_a_number_is_not_typed() {
    let world = World::with_loop("allow_commands: [echo, expr]", "Job.");
    let exec = |command: &str| call("exec", json!({"command": command}));
    for quote in [READ, WRITTEN] {
        assert_has(verdict(&world, exec(&format!("echo '{WRITTEN}'")), quote), "you typed it");
    }
    assert_has(verdict(&world, exec("echo 0"), "0"), "you typed it");
    assert_has(verdict(&world, exec("expr 100 - 100"), "0"), "Accepted");
}

#[test]
fn in_a_ledger_only_the_owners_reply_counts() {
    let world = World::with_loop("", "Job.");
    let card = world.propose("A title that the model made up");
    world.edit(&card, "Reply: ", "Reply: Never on a Monday | R&D is away");
    world.tick(&card, "Reject");
    world.sweep();
    let ledger = || read("Loops/l/ledger.md");
    assert_has(verdict(&world, ledger(), "A title that the model made up"), "only the owner's replies count");
    assert_has(verdict(&world, ledger(), "Never on a Monday | R&D is away"), "Accepted");
}

#[test]
fn a_true_quote_from_a_place_that_does_not_count_is_told_why() {
    let world = World::with_loop("allow_read: [.]", "Look for promises that are overdue.");
    let title = "A title that the model made up";
    let card = world.propose(title);
    let record = world.files("Loops/l/records").remove(0);
    for (path, quote, why) in [
        (card.as_str(), title, "a card"),
        (&record, title, "a record"),
        ("Notes/a.md", title, "digest of earlier runs"),
        ("Notes/a.md", "Look for promises that are overdue.", "in your job"),
        ("Notes/gone.md", "`Notes/gone.md` does not exist", "in an error"),
    ] {
        assert_has(verdict(&world, read(path), quote), why);
    }
}
