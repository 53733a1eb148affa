//! Ticks, replies, seals and what sync does to cards.

use crate::support::*;

fn world() -> (World, String) {
    let world = World::with_loop("action_script: cat >> done.jsonl", "Job.");
    let card = world.propose("it");
    (world, card)
}

#[test]
fn approve_with_no_action_is_recorded_and_makes_no_ticket() {
    let world = World::with_loop("", "Job.");
    let card = world.propose("it");
    world.edit(&card, "- [ ] Approve", "* [X] **Approve** ✅ 2026-12-25");
    let ticked = world.read(&card);
    assert_has(world.sweep(), "approved");
    assert_eq!(
        (world.events(), world.json(&["inbox"])["cards"].clone()),
        (vec!["proposed".into(), "approved".into()], json!([]))
    );
    assert_eq!(world.read(&card.replace("Cards", "Done")), ticked);
    assert_has(world.read(&world.files("Loops/l/records")[0]), "status: approved");
    assert_has(world.cli(&["show", id(&card)]).out, "Inbox/Done/");
    assert_eq!(world.cli(&["answer", id(&card), "reject"]).code, 1);
}

#[test]
fn what_is_no_decision_changes_nothing_and_is_explained() {
    let (world, card) = world();
    let issued = world.read(&card);
    for (text, why) in [
        (issued.replace("- [ ]", "- [x]"), "both Approve and Reject"),
        (issued.replace("[ ] Some", "[x] Some"), "no reply"),
        (String::new(), "the card is empty"),
        (
            issued.replace("[ ] App", "[x] App").replace(id(&card), "c-0000000000"),
            "ledger does not have this card",
        ),
        (
            issued
                .replace("[ ] App", "[x] App")
                .replace("loop: l", "loop: gone")
                .replace(id(&card), "c-0000000000"),
            "no loop named gone",
        ),
        (issued.replace("[ ] App", "[/] App"), "Nothing to do"),
        (issued.replace("Reply: ", "Reply: yes"), "no box is ticked"),
    ] {
        world.write(&card, text);
        let before = world.snapshot();
        assert_has(world.sweep(), why);
        assert_eq!(world.snapshot(), before);
    }
}

#[test]
fn a_tick_counts_only_once_the_card_is_still() {
    let (world, card) = world();
    world.setting("settle: 1h");
    world.tick(&card, "Approve");
    assert_has(world.at("2027-03-01T09:00:00Z").sweep(), "still");
    world.edit(&card, "[x] Approve\n- [ ] Reject", "[ ] Approve\n- [x] Reject");
    world.at("2027-03-01T10:01:00Z").sweep();
    assert_eq!(world.events(), ["proposed"]);
    world.at("2027-03-01T11:02:00Z").sweep();
    assert_eq!(world.events(), ["proposed", "rejected"]);
}

#[test]
fn answer_acts_at_once_and_checks_its_arguments() {
    let (world, card) = world();
    world.setting("settle: 1h");
    for wrong in [[id(&card), "execute"], [id(&card), "something-else"], ["c-0000000000", "approve"]] {
        assert_eq!(world.cli(&[&["answer"][..], &wrong].concat()).code, 2);
    }
    assert_eq!(world.cli(&["answer", id(&card), "Approve"]).code, 0);
    assert_eq!(world.json(&["answer", id(&world.only("ticket")), "execute"])["runs"][0]["status"], "ok");
    assert_eq!(world.events(), ["proposed", "approved", "started", "done"]);
}

#[test]
fn a_card_that_a_phone_and_a_formatter_rewrote_still_counts() {
    let (world, card) = world();
    let text = world
        .read(&card)
        .replace("kind: proposal\nloop: l", "loop: \"l\"\nkind: proposal")
        .replace("**Approve**", "__Approve__");
    std::fs::remove_file(world.path(&card)).unwrap();
    world.write(
        "Inbox/Cards/Rename\u{301}d.md",
        format!("\u{feff}{}", text.replace("[ ] Approve", "[x] Approve").replace('\n', "\r\n").trim_end()),
    );
    world.sweep();
    assert_eq!(world.events(), ["proposed", "approved"]);
    assert_has(world.cli(&["show", id(&card)]).out, "Inbox/Done/");
}

#[test]
fn conflict_copies_are_matched_by_id_and_must_not_disagree() {
    for ending in
        [" (Conflicted copy phone 202612250900).md", ".sync-conflict-20261225-090000-ABCDEFG.md", " 2.md"]
    {
        let (world, card) = world();
        let copy = card.replace(".md", ending);
        world.write(&copy, world.read(&card));
        assert_eq!(world.cards("proposal"), [card.as_str()]);
        world.tick(&copy, "Approve");
        world.tick(&card, "Reject");
        assert_has(world.sweep(), "copies disagree");
        world.edit(&card, "[x]", "[ ]");
        world.sweep();
        assert_eq!(
            (world.events().len(), world.files("Inbox/Done").len(), world.files("Inbox/Tickets").len()),
            (2, 2, 1)
        );
    }
}

#[test]
fn a_change_to_the_card_the_record_or_the_contract_voids_the_tick() {
    let changes: [fn(&World, &str); 6] = [
        |world, card| world.edit(card, "```text\nDo it\n```", "```text\nDo it\n```\n```text\nAnd worse\n```"),
        |world, card| world.edit(card, "Why.", "Why not."),
        |world, card| world.edit(card, "kind: proposal", "kind: ticket"),
        |world, _| world.edit(&world.files("Loops/l/records")[0], "\"Do it\"", "\"Do worse\""),
        |world, _| {
            world.edit("Loops/l/LOOP.md", "action_script:", "execute_on_approve: true\naction_script:")
        },
        |world, _| world.edit("Loops/l/LOOP.md", "Job.", "Job.\n## Action\nAnd more."),
    ];
    for (index, change) in changes.iter().enumerate() {
        let (world, card) = world();
        change(&world, &card);
        world.edit(&card, "- [ ] Approve", if index == 2 { "- [x] Execute" } else { "- [x] Approve" });
        assert_has(world.sweep(), "void");
        let fresh = world.only("proposal");
        assert!(
            id(&fresh) != id(&card)
                && world.cards("ticket").is_empty()
                && !world.path("Loops/l/done.jsonl").exists(),
            "{index}"
        );
        world.tick(&fresh, "Approve");
        world.sweep();
        assert_eq!(world.events()[..3], ["proposed", "proposed", "approved"], "{index}");
    }
}

#[test]
fn a_later_different_answer_raises_one_alert_and_changes_nothing() {
    let (world, card) = world();
    let issued = world.read(&card);
    world.approve(&card);
    for _ in 0..2 {
        world.write(&card, issued.replace("[ ] Reject", "[x] Reject"));
        world.sweep();
        world.lose_state();
    }
    assert_has(world.read(&world.only("alert")), "was answered Approve, and a copy now says Reject");
    world.cli(&["answer", id(&world.only("alert")), "close"]);
    world.lose_state();
    world.sweep();
    assert_eq!((world.events().len(), world.cards("alert").len(), world.cards("ticket").len()), (2, 0, 1));
}

#[test]
fn a_reply_typed_after_the_sweep_is_kept_wherever_sync_puts_it() {
    for folder in ["Cards", "Done"] {
        let (world, card) = world();
        world.tick(&card, "Reject");
        let ticked = world.read(&card);
        world.sweep();
        world.write(&card.replace("Cards", folder), ticked.replace("Reply: ", "Reply: never on [Sundays]"));
        world.sweep();
        world.sweep();
        assert!(world.files("Inbox/Done").iter().any(|file| world.read(file).contains("never on [Sundays]")));
        assert_eq!(world.events(), ["proposed", "rejected", "rejected"]);
        world.run([say("Done.")]);
        assert_has(world.mock.told(0), "never on [Sundays]");
    }
}

#[test]
fn something_else_reruns_the_last_stage_and_gives_the_same_record_a_new_card() {
    for loses_state in [false, true] {
        let world = World::with_loop(
            "gate: echo >> gates; cat ../../Notes/a.md\nmax_pending: 1\naction_script: cat > done.json",
            "## Stage: one\nA.\n## Stage: two\nB.",
        );
        let propose = |action| {
            call(
                "propose",
                json!({"title": "Same", "summary": "", "action": action, "evidence": [{"quote": PROMISE}]}),
            )
        };
        world.run([say("The first stage's file."), propose("long text"), say("Done.")]);
        let (card, record) = (world.only("proposal"), world.files("Loops/l/records").remove(0));
        world.write(&record, world.read(&record) + "\nMy own remark.\n");
        world.edit(&card, "Reply: ", "Reply: make it shorter");
        world.tick(&card, "Something else");
        if loses_state {
            world.lose_state();
        }
        world.mock.script([propose("short"), say("Revised.")]);
        world.sweep();
        world.sweep();
        world.mock.assert_played(&json!(world.events()));
        for part in ["The first stage's file.", "long text", "make it shorter", "B."] {
            assert_has(world.mock.told(0), part);
        }
        assert_eq!((world.files("Loops/l/records").len(), world.read("Loops/l/gates").len()), (1, 1));
        assert_has(world.read(&record), "My own remark.");
        world.tick(&world.approve(&world.only("proposal")), "Execute");
        world.sweep();
        assert_has(world.read("Loops/l/done.json"), "\"action\":\"short\"");
        assert_eq!(world.events(), ["proposed", "revised", "proposed", "approved", "started", "done"]);
    }
}

#[test]
fn a_revision_that_comes_to_nothing_brings_the_card_back() {
    for (step, why) in [(say("It cannot be shorter."), "It cannot be shorter."), (http(402, "{}"), "402")] {
        let (world, card) = world();
        world.mock.script([step]);
        world.cli(&["answer", id(&card), "something else", "--reply", "shorter"]);
        world.sweep();
        assert_eq!(world.mock.requests().len(), 1);
        let again = world.only("proposal");
        assert!(again != card && world.read(&again).contains(why));
        world.approve(&again);
    }
}

#[test]
fn another_machines_cards_and_the_owners_own_notes_are_left_alone() {
    let (world, card) = world();
    world.write("Inbox/Cards/Shopping.md", "---\nkind: proposal\n---\n## Your answer\n- [x] Approve\n");
    world.write("Inbox/Cards/Empty.md", "");
    world.setting("runs_on: server");
    world.tick(&card, "Approve");
    let before = world.snapshot();
    assert_eq!(
        world.sweep(),
        "waiting l: “it”: the answer is for the machine server (runs_on), and this is here\n"
    );
    assert_eq!(world.snapshot(), before);
}

#[test]
fn a_reply_is_carried_to_the_card_that_follows_and_a_moved_note_voids_nothing() {
    let world = World::with_loop("action_script: cat", "Job.");
    let propose = call("propose", json!({"title": "T", "summary": "Why.", "evidence": [{"quote": PROMISE}]}));
    world.run([call("read", json!({"path": "Notes/a.md"})), propose, say("Done.")]);
    let card = world.only("proposal");
    world.edit(&card, "Why.\n", "Edited.\n");
    world.cli(&["answer", id(&card), "reject", "--reply", "make it Thursday"]);
    let fresh = world.only("proposal");
    assert_has(world.read(&fresh), "Your reply was: “make it Thursday”");
    world.edit(&fresh, "[[Notes/a|a]]", "[[Archive/a|a]]");
    world.edit(&fresh, "Reply: ", "Reply: but later");
    assert_has(world.read(&world.approve(&fresh)), "“but later”, is logged. It does not change the action.");
}

#[test]
fn a_tick_whose_record_is_gone_raises_an_alert_and_counts_when_it_is_back() {
    let (world, card) = world();
    let record = world.files("Loops/l/records").remove(0);
    std::fs::rename(world.path(&record), world.outside("kept")).unwrap();
    world.tick(&card, "Approve");
    world.sweep();
    assert_has(world.read(&world.only("alert")), "the record is missing");
    std::fs::rename(world.outside("kept"), world.path(&record)).unwrap();
    world.sweep();
    assert_eq!(world.events(), ["proposed", "approved"]);
}

#[test]
fn a_revision_is_given_the_reply_as_it_was_typed() {
    let ((world, card), reply) = (world(), "Use ssh://x for __init__\nand ask @dana");
    world.edit(&card, "Reply: ", &format!("Reply: {reply}"));
    world.tick(&card, "Something else");
    world.mock.script([say("No.")]);
    world.sweep();
    assert_has(world.mock.told(0), reply);
}

#[test]
fn no_break_spaces_in_the_title_of_a_batch_void_nothing() {
    for spaces in [1, usize::MAX] {
        let world = crate::gardening::gardener();
        world.write("Blank.md", "");
        world.run([]);
        let card = world.only("proposal");
        let title = world.read(&card).lines().find(|line| line.starts_with("# ")).unwrap().to_string();
        world.edit(&card, &title, &title.replacen(' ', "\u{a0}", spaces));
        world.write(&card, world.read(&card).replace("- [ ]", "- [x]").replace("[x] Later", "[ ] Later"));
        assert_lacks(world.sweep(), "void");
        assert!(world.path("Pruned/Blank.md").exists());
    }
}
