//! The owner's half of a card: editing the action, Later, choices, and taking a decision back.

use crate::support::*;

const ACT: &str = "action_script: jq -r '[.action, .choice // empty] | join(\" \")' >> acted";

fn world(more: &str) -> World {
    let world = World::with_loop(&format!("{ACT}\n{more}"), "Job.");
    world.at("2027-03-01T09:00:00Z");
    world
}

fn acted(world: &World) -> String {
    std::fs::read_to_string(world.path("Loops/l/acted")).unwrap_or_default()
}

fn answer(world: &World, kind: &str, label: &str) -> String {
    world.tick(&world.only(kind), label);
    world.sweep()
}

fn record(world: &World) -> String {
    world.files("Loops/l/records").remove(0)
}

#[test_with::executable(jq)]
#[test]
fn an_edit_and_approve_make_a_ticket_with_the_edit_and_the_next_run_is_told() {
    let world = world("");
    let card = world.propose("it on Friday");
    world.edit(&card, "Do it on Friday", "Do it on Monday\nThanks");
    world.lose_state();
    answer(&world, "proposal", "Approve");
    assert_has(world.read(&world.only("ticket")), "~~Friday~~ ==Monday Thanks==");
    answer(&world, "ticket", "Execute");

    assert_eq!((acted(&world).as_str(), world.mock.requests().len()), ("Do it on Monday\nThanks\n", 2));
    assert_eq!(world.events(), ["proposed", "edited", "approved", "started", "done"]);
    world.run([say("Done.")]);
    assert_has(world.mock.told(0), "“Friday” became “Monday Thanks”");
}

#[test_with::executable(jq)]
#[test]
fn an_edit_beside_a_tick_that_would_run_it_gets_a_fresh_card_first() {
    for (more, kind, label) in
        [("", "ticket", "Execute"), ("execute_on_approve: true", "proposal", "Approve")]
    {
        let world = world(more);
        let card = world.propose("it");
        let card = if kind == "ticket" { world.approve(&card) } else { card };
        world.edit(&card, "Do it", "Do that");
        answer(&world, kind, label);
        assert_eq!(acted(&world), "");
        assert_has(world.read(&world.only(kind)), "```text\nDo that\n```");
        answer(&world, kind, label);
        assert_eq!(acted(&world), "Do that\n");
    }
}

#[test_with::executable(jq)]
#[test]
fn an_edit_that_cannot_be_used_says_why_and_any_other_edit_voids_the_tick() {
    let world = world("");
    let card = world.propose("it");
    let issued = world.read(&card).replace("[ ] Approve", "[x] Approve");
    for (action, why) in [("", "is empty"), ("Do <% this %>", "Templater"), ("Do\u{202E} it", "invisible")] {
        world.write(&card, issued.replace("Do it", action));
        assert_has(world.sweep(), why);
    }

    let copy = card.replace(".md", " 1.md");
    world.write(&card, issued.replace("Do it", "Do one"));
    world.write(&copy, issued.replace("Do it", "Do two"));
    assert_has(world.sweep(), "different edits");
    std::fs::remove_file(world.path(&copy)).unwrap();

    world.edit(&card, "Why.", "Because.");
    world.sweep();
    assert_has(world.read(&world.only("proposal")), "changed outside its action");
    assert_eq!(world.events(), ["proposed", "proposed"]);
}

#[test_with::executable(jq)]
#[test]
fn an_edit_that_sync_parted_from_its_tick_is_kept_and_the_old_text_does_not_run() {
    let world = world("");
    let ticket = world.approve(&world.propose("it"));
    world.write(
        &ticket.replace(".md", " (conflicted copy).md"),
        world.read(&ticket).replace("Do it", "Do that"),
    );
    world.tick(&ticket, "Execute");
    world.sweep();
    assert_eq!(acted(&world), "");
    assert_has(world.read(&world.only("ticket")), "Do that");
}

#[test_with::executable(jq)]
#[test]
fn later_brings_a_card_or_a_ticket_back_with_no_model_and_frees_its_place_meanwhile() {
    let world = world("max_pending: 1");
    let card = world.propose("it");
    world.edit(&card, "Reply: ", "Reply: 3/4");
    assert_has(answer(&world, "proposal", "Later"), "cannot be read");
    world.edit(&card, "3/4", "Not until the 10th of March");
    assert_has(world.sweep(), "put off until Wed 2027-03-10 08:00");
    assert_ends(&world.run([say("Nothing.")]), "ok", "");

    world.lose_state();
    world.look("10T07:59");
    assert_has(world.read(BOARD), "1 card put off");
    assert_eq!(world.cards("proposal").len(), 0);
    world.look("10T08:01");
    assert_has(world.read(&world.only("proposal")), "You put this off on 1 March");

    let ticket = world.approve(&world.only("proposal"));
    assert_eq!(world.cli(&["answer", id(&ticket), "later"]).code, 0);
    world.look("13T08:00");
    assert_eq!(world.cards("ticket").len(), 0);
    world.look("13T08:05");
    answer(&world, "ticket", "Execute");
    assert_eq!((acted(&world).as_str(), world.mock.requests().len()), ("Do it\n", 1));
}

#[test_with::executable(jq)]
#[test]
fn something_else_on_a_ticket_revises_the_proposal_and_shows_what_changed() {
    let world = world("");
    let ticket = world.approve(&world.propose("it"));
    world.mock.script([
        call("propose", json!({"title": "it", "summary": "Why.", "action": "Do it gently"})),
        say("Done."),
    ]);
    assert_eq!(world.cli(&["answer", id(&ticket), "something-else", "--reply", "Gently."]).code, 0);
    let card = world.only("proposal");
    assert_has(world.read(&card), "What changed\n> **Action:** Do it ==gently==");

    world.run([say("Done.")]);
    assert_lacks(world.mock.told(0), "approved: it");
    world.approve(&card);
    answer(&world, "ticket", "Execute");
    assert_eq!(acted(&world), "Do it gently\n");
}

#[test_with::executable(jq)]
#[test]
fn a_reject_or_a_close_can_be_taken_back_whatever_the_clock_says_and_a_done_action_cannot() {
    let world = world("");
    let first = world.propose("it");
    answer(&world, "proposal", "Reject");
    world.at("2027-02-01T09:00:00Z").edit(&record(&world), "reopen: false", "reopen: true");
    let stale = world.read(&record(&world));
    world.sweep();
    assert_has(world.read(&world.only("proposal")), "Reopened. It was rejected on 1 March");

    // Sync brings the tick back.
    world.write(&record(&world), stale);
    assert_has(world.sweep(), "it is still open");
    world.approve(&world.only("proposal"));
    answer(&world, "ticket", "Close");

    world.lose_state();
    let fresh = world.json(&["reopen", id(&first)]);
    assert_eq!(world.cli(&["answer", text(&fresh["card"]), "approve", "--action", "Do it now"]).code, 0);
    answer(&world, "ticket", "Execute");
    let refused = world.cli(&["reopen", id(&first)]);
    assert!(refused.code == 1 && refused.err.contains("its action is done"), "{refused:?}");
    assert_eq!((acted(&world).as_str(), world.cards("alert").len()), ("Do it now\n", 0));
    assert_eq!(world.cli(&["reopen", "nonsense"]).code, 2);
}

#[test]
fn try_again_makes_one_fresh_ticket_for_each_failure_and_no_old_ticket_runs_again() {
    let world = World::with_loop(
        "action_script: echo >> ran; test -e mended || { echo No route >&2; exit 1; }",
        "Job.",
    );
    let first = world.approve(&world.propose("it"));
    answer(&world, "ticket", "Execute");
    let old_ticket = world.read(&first.replace("Tickets", "Done"));

    let alert = world.only("alert");
    world.lose_state();
    answer(&world, "alert", "Try again");
    assert_has(world.read(&world.only("ticket")), "failed: ");
    answer(&world, "ticket", "Execute");

    // Sync brings back the first ticket and the first alert, both ticked.
    let second_alert = world.only("alert");
    world.write(&first, old_ticket);
    world.write(&alert, world.read(&alert.replace("Cards", "Done")));
    world.sweep();
    assert_eq!((world.times_run("l"), world.cards("ticket").len()), (2, 0));

    world.write("Loops/l/mended", "");
    assert_eq!(world.cli(&["answer", id(&second_alert), "try-again"]).code, 0);
    answer(&world, "ticket", "Execute");
    assert_eq!((world.times_run("l"), world.events().last().unwrap().as_str()), (3, "done"));
}

#[test]
fn try_again_after_an_unknown_outcome_warns_that_it_may_have_acted() {
    let world = World::with_loop(
        "action_script: echo >> ran; test -e mended || { touch mended; kill -9 $PPID; }",
        "Job.",
    );
    world.approve(&world.propose("it"));
    answer(&world, "ticket", "Execute");
    world.sweep();
    answer(&world, "alert", "Try again");
    assert_has(world.read(&world.only("ticket")), "may have taken effect");
    answer(&world, "ticket", "Execute");
    assert_eq!(world.events()[2..], ["started", "unknown", "reopened", "approved", "started", "done"]);
}

#[test_with::executable(jq)]
#[test]
fn choices_take_the_place_of_approve_and_are_sealed() {
    for more in ["", "execute_on_approve: true"] {
        let world = world(&format!("choices: [By mail, By phone]\n{more}"));
        let card = world.propose("it");
        assert_lacks(world.read(&card), "] Approve");
        world.write(&card, world.read(&card).replace("By mail", "By drone"));
        answer(&world, "proposal", "By drone");
        assert_eq!(world.events(), ["proposed", "proposed"]);

        assert_eq!(world.cli(&["answer", id(&world.only("proposal")), "2"]).code, 0);
        if more.is_empty() {
            assert_has(world.read(&world.only("ticket")), "**Your choice:** By phone");
            answer(&world, "ticket", "Execute");
        }
        world.sweep();
        assert_eq!((acted(&world).as_str(), world.cards("alert").len()), ("Do it By phone\n", 0));
    }
    assert_has(world("choices: [Send, later]").cli(&["check"]).out, "cannot be told from another box");
}

#[test]
fn cards_that_the_release_left_waiting_take_the_new_answers_too() {
    let world = crate::compatibility::stored();
    let card = "Inbox/Cards/Waiting - c-2znnsgp6j7.md";
    world.edit(card, "Do Waiting", "Do better");
    assert_eq!(world.cli(&["answer", id(card), "later", "--reply", "1 year"]).code, 0);
    let back = world.json(&["reopen", id(card)]);
    assert_has(world.cli(&["show", text(&back["card"])]).out, "Do better");
}

#[test]
fn an_actions_address_is_on_its_record_and_its_ticket_and_is_sent_if_asked_for() {
    let address = "https://example.org/pull/7";
    let world = World::with_loop(&format!("action_script: echo opened {address}\nnotify_on: done"), "Job.");
    world.add_phone();
    let ticket = world.approve(&world.propose("it"));
    answer(&world, "ticket", "Execute");
    for note in [record(&world), ticket.replace("Tickets", "Done")] {
        assert_has(world.read(&note), &format!("Done: opened {address}\n"));
    }
    assert_eq!(
        world.phone().iter().map(|it| text(&it["text"])).collect::<Vec<_>>(),
        [format!("opened {address}")]
    );
}

#[test]
fn a_criterion_under_its_min_forbids_a_card_whatever_the_mean() {
    let world = World::with_loop(
        "gate: cat \"$LOOPVAULT_VAULT/Notes/a.md\"",
        "Job.\n## Rubric\n| Criterion | Weight | Min |\n|---|---|---|\n| Fit | 9 | |\n| Alive | 1 | 3 |",
    );
    let propose = |alive: u8| {
        let evidence = json!([{"quote": PROMISE, "criterion": "Fit", "score": 10}, {"quote": PROMISE, "criterion": "Alive", "score": alive}]);
        world.try_tool("propose", json!({"title": "T", "summary": "S", "evidence": evidence}))
    };
    assert_has(propose(0), "`Alive` scores 0, under the rubric's Min of 3");
    assert_has(propose(3), "Accepted");
}

#[test]
fn a_usual_card_reaches_its_boxes_within_25_lines_of_40_characters() {
    let world = World::with_loop(
        "action_script: cat\nfields: [repo, file]\ngate: cat \"$LOOPVAULT_VAULT/Notes/a.md\"",
        "Job.",
    );
    let summary =
        "The list has a section for plugins like ours, and it took two like it last month. ".repeat(6);
    let evidence = json!([{"quote": PROMISE}, {"quote": "Dana the budget by Friday"}, {"quote": "I promised Dana the budget"}]);
    let action = "- [loopvault](https://example.org/loopvault): scheduled agent loops that you approve from your phone.";
    let fields = json!({"repo": "someone/awesome-obsidian", "file": "README.md"});
    world.try_tool("propose", json!({"title": "Add loopvault to awesome-obsidian", "summary": summary, "evidence": evidence, "action": action, "fields": fields}));

    let card = world.read(&world.only("proposal"));
    let shown = card.split_once("\n# ").unwrap().1.split_once("- [ ] ").unwrap().0.lines();
    let shown =
        shown.filter(|line| !line.starts_with("```") && (!line.starts_with('>') || line.starts_with("> [!")));
    let lines: usize = shown.map(|line| line.chars().count().div_ceil(40)).sum();
    assert!(lines <= 25 && card.matches("took two like it").count() == 6, "{lines}: {card}");
    assert_lacks(world.read(&world.approve(&world.only("proposal"))), PROMISE);
}

#[test_with::executable(jq)]
#[test]
fn an_edit_that_comes_after_the_answer_raises_an_alert_and_one_that_was_taken_does_not() {
    let world = world("");
    let card = world.propose("it");
    let late = world.read(&card).replace("Do it", "Do less").replace("[ ] Approve", "[x] Approve");
    world.edit(&card, "Do it", "Do more");
    answer(&world, "proposal", "Approve");
    world.sweep();
    assert_eq!(world.cards("alert").len(), 0);

    world.write(&card.replace(".md", " (conflicted copy).md"), late);
    world.sweep();
    assert_has(world.read(&world.only("alert")), "a copy now says “Do less”");
}

#[test_with::executable(jq)]
#[test]
fn a_copy_with_an_edit_and_another_change_voids_the_tick_on_the_old_text() {
    let world = world("");
    let ticket = world.approve(&world.propose("it"));
    let copy = world.read(&ticket).replace("Do it", "Do less").replace("Why.", "Why not.");
    world.write(&ticket.replace(".md", " (conflicted copy).md"), copy);
    world.tick(&ticket, "Execute");
    assert_has(world.sweep(), "void");
    assert_eq!(acted(&world), "");
}

#[test_with::executable(jq)]
#[test]
fn a_card_with_an_unusable_edit_can_be_rejected_and_a_tick_in_a_copy_of_its_record_reopens_it() {
    let world = world("");
    world.edit(&world.propose("it"), "Do it", "");
    assert_has(answer(&world, "proposal", "Reject"), "rejected");

    let record = record(&world);
    let copy = record.replace(".md", ".sync-conflict-20270301-090000-ABCDEFG.md");
    world.write(&copy, world.read(&record).replace("reopen: false", "reopen: true"));
    world.sweep();
    world.sweep();
    answer(&world, "proposal", "Reject");
    world.sweep();
    assert_eq!(world.events(), ["proposed", "rejected", "reopened", "proposed", "rejected"]);
}

#[test_with::executable(jq)]
#[test]
fn reopen_brings_back_a_deleted_ticket_and_the_deleted_one_is_then_spent() {
    let world = world("");
    let ticket = world.approve(&world.propose("it"));
    let ticked = world.read(&ticket).replace("[ ] Execute", "[x] Execute");
    std::fs::remove_file(world.path(&ticket)).unwrap();
    assert_eq!(world.cli(&["reopen", id(&ticket)]).code, 0);

    world.write(&ticket, ticked);
    world.sweep();
    assert_eq!(acted(&world), "");
    answer(&world, "ticket", "Execute");
    assert_eq!(acted(&world), "Do it\n");
}

#[test_with::executable(jq)]
#[test]
fn a_choice_from_an_earlier_round_does_not_outlive_a_plain_approve() {
    let world = world("choices: [Send, Keep]");
    let card = world.propose("it");
    answer(&world, "proposal", "Send");
    answer(&world, "ticket", "Close");
    world.edit("Loops/l/LOOP.md", "choices: [Send, Keep]", "");
    world.cli(&["reopen", id(&card)]);
    answer(&world, "proposal", "Approve");
    answer(&world, "ticket", "Execute");
    assert_eq!(acted(&world), "Do it\n");
}
