//! A vault, a config and a state folder as the first release wrote them. They are never rewritten: a
//! change that fails here needs a migration.

use super::stored;
use crate::support::*;

const WAITING: &str = "Inbox/Cards/Waiting - c-2znnsgp6j7.md";
const TICKET: &str = "Inbox/Tickets/Approved - c-59zyg8ry73.md";
const BATCH: &str = "Inbox/Cards/Prune up to 2 files - c-tpn9s6d80y.md";

#[test]
fn it_opens_with_no_problem_and_a_look_repeats_nothing() {
    let world = stored();
    assert_eq!(world.json(&["check"])["problems"], json!([]));
    let counts = ["proposal", "ticket", "question", "alert"].map(|kind| world.cards(kind).len());
    assert_eq!((counts, world.statuses().as_str()), ([2, 1, 2, 1], "ok ok"));
    assert_has(world.cli(&["status"]).out, "960 tokens");

    let kept = |(path, _): &(String, Vec<u8>)| !path.starts_with("Loops/staged");
    let before: Vec<_> = world.snapshot().into_iter().filter(kept).collect();
    world.mock.script([say("Second stage.")]);
    assert_has(world.look("01T09:41"), "ok staged/2027-03-01");
    for told in ["from the gate", "First stage.", "stage 2 of 2"] {
        assert_has(world.mock.told(0), told);
    }
    assert!(world.snapshot().into_iter().filter(kept).eq(before));
    assert_eq!(world.phone(), Vec::<Value>::new());
    world.look("02T09:01");
    assert_eq!(world.times_run("counter"), 2);
}

#[test_with::executable(jq)]
#[test]
fn its_seals_hold_and_its_decisions_stand_with_or_without_the_state() {
    require(&["jq"]);
    for has_state in [true, false] {
        let world = stored();
        if !has_state {
            world.lose_state();
        }
        world.tick(TICKET, "Execute");
        world.sweep();
        world.tick(&world.approve(WAITING), "Execute");
        world.write("Inbox/Tickets/Back - c-ca9rz20z51.md", world.read("Inbox/Done/Done - c-ca9rz20z51.md"));
        world.write("Inbox/Tickets/Back - c-qfvfvjhb6f.md", world.read("Inbox/Done/Done - c-qfvfvjhb6f.md"));
        world.sweep();
        assert_eq!(world.read("Loops/l/acted"), "Do Done\nDo Approved\nDo Waiting\n");

        let evidence = json!([{"criterion": "Due", "score": 8, "quote": PROMISE}]);
        let again = json!({"title": "New", "summary": "", "action": "Do", "fields": {"thing": "rejected"}, "evidence": evidence});
        let report =
            world.run([call("read", json!({"path": "Notes/a.md"})), call("propose", again), say("Done.")]);
        assert_eq!(report["cards"], json!([]));
        assert_has(world.mock.last_result(), "a duplicate of “Rejected”");
        for told in ["Not this year", "Look at the gutters next."] {
            assert_has(world.mock.told(0), told);
        }
    }
}

#[test_with::executable(jq)]
#[test]
fn its_seals_break_when_the_card_the_record_or_the_contract_changes() {
    require(&["jq"]);
    for (path, from, to, said) in [
        (TICKET, "Do Approved", "Do more", "edited; tick again"),
        (TICKET, "# Approved", "# Another", "void"),
        ("Loops/l/records/r-3b77751a253422f0.md", "Do Approved", "Do more", "void"),
        ("Loops/l/LOOP.md", "action_read: [Notes]", "action_read: [.]", "void"),
    ] {
        let world = stored();
        world.edit(path, from, to);
        world.tick(TICKET, "Execute");
        assert_has(world.sweep(), said);
        assert_eq!(world.read("Loops/l/acted"), "Do Done\n");
    }
}

#[test]
fn its_batch_prunes_and_its_run_can_be_undone() {
    let world = stored();
    world.edit(BATCH, "- [ ]", "- [x]");
    world.sweep();
    assert_has(world.files("Pruned").concat(), "Pruned/Old.sync-conflict-20270101-120000-ABC.md");
    assert_eq!(world.cli(&["undo", "shed/2027-03-01"]).code, 0);
    assert_has(world.read("Projects/Shed.md"), "Nothing built.");
}

#[test]
fn its_questions_and_handoffs_can_be_collected() {
    let world = stored();
    assert_eq!(world.cli(&["collect", "--key", "db"]).out, "SQLite\nIt is small\n");
    assert_eq!(world.json(&["ask", "What name?", "--key", "name"])["id"], "c-bpgzz71fw6");
    world.cli(&["answer", "c-0p938xzvv6", "Pine"]);
    world.run([say("Done.")]);
    assert_has(world.mock.told(0), "“Oak or pine?” Pine");
    assert_has(world.cli(&["handoff", "--topic", "site", "--show"]).out, "The build is half done.");
}

#[test]
fn its_gate_ticket_chat_and_project_go_on_from_where_they_were() {
    let world = stored();
    assert_lacks(world.cli(&["run", "follow-ups", "--dry-run"]).out, "blocked");
    assert!(!world.mock.requests().iter().any(|request| request.body.to_string().contains(PROMISE)));

    world.tick("Inbox/Tickets/New ticket.md", "Execute");
    world.mock.script([]);
    world.sweep();
    assert_eq!(world.mock.requests().len(), 0);

    world.mock.script([say("Hello again.")]);
    world.cli(&["chat", "--continue", "And now?"]);
    assert_has(&world.mock.requests()[0].body, "Hello from before.");

    world.mock.script([http(400, "{}")]);
    world.at("2027-03-02T09:00:00Z").cli(&["run", "shed"]);
    for told in ["next_action: Ring the mill", "The mill is cheapest", "Order the timber"] {
        assert_has(world.mock.told(0), told);
    }
}

#[test]
fn its_transcripts_are_read_as_run_logs() {
    let printed = stored().cli(&["show", "l/2027-03-01", "--log"]).out;
    for wanted in ["system prompt\n    You are l", "call propose", "result\n    Accepted.", "reply\n"] {
        assert_has(&printed, wanted);
    }
    assert_lacks(printed, "damaged");
}
