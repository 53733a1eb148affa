//! What `propose` accepts and refuses, and what an accepted proposal leaves in the vault.

use crate::support::*;

const CONTRACT: &str =
    "fields: [target, article]\ntarget_field: target\nmin_score: 60\ngate: cat ../../Notes/a.md";
const BODY: &str = "Job.\n## Rubric\n| Criterion | Weight | Asks |\n|---|---|---|\n| Open | 3 | Is it open? |\n| New | 2 | Is it new? |\n## Action\nSubmit it.";

fn good() -> Value {
    json!({
        "title": "Add the link", "summary": "It fits.", "action": "Add: [costs](https://e.example/costs)",
        "fields": {"target": "https://e.example/list", "article": "Costs"},
        "evidence": [{"criterion": "Open", "score": 9, "quote": PROMISE}, {"criterion": "new", "score": 5, "quote": "“promised  Dana the budget”"}],
    })
}

fn changed(pointer: &str, value: Value) -> Value {
    let mut proposal = good();
    *proposal.pointer_mut(pointer).unwrap() = value;
    proposal
}

#[test]
fn an_accepted_proposal_becomes_a_record_a_row_and_a_card() {
    let world = World::with_loop(CONTRACT, BODY);
    assert_has(world.at("2027-03-01T09:00:00Z").try_tool("propose", good()), "Accepted");
    let (card, record) = (world.only("proposal"), world.files("Loops/l/records").remove(0));
    let link = record.trim_end_matches(".md");
    assert_eq!(card, format!("Inbox/Cards/Add the link - {}.md", id(&card)));
    assert!(
        world.read(&card).starts_with(&format!(
            "---\nid: {}\nkind: proposal\nloop: l\nrecord: \"[[{link}]]\"\n",
            id(&card)
        ))
    );
    assert_eq!(
        world.read(&card).split_once("\n---\n").unwrap().1,
        format!(
            "# Add the link\nIt fits.\n\n- **Target:** https://e.example/list\n- **Article:** Costs\n\n\
             **Action**\n```text\nAdd: [costs](https://e.example/costs)\n```\n\n\
             **Addresses that are not from you**\n\
             - From nowhere that the run saw: https://e.example/list, https://e.example/costs\n\n\
             > [!quote]- Evidence: 2 quotes · score 74 of 100\n\
             > > “{PROMISE}”\n> > — the gate's output · Open 9/10\n>\n> > “promised Dana the budget”\n> > — the gate's output · New 5/10\n>\n\
             > [[Loops/l/runs/2027-03-01/01-result|The model's notes]] · [[{link}|Record]] · [[Loops/l/runs/2027-03-01/receipt|Run]]\n\n\
             **Approve** makes a ticket, and nothing runs yet. You may edit the action first.\n\n\
             ## Your answer\nReply: \n\n- [ ] Approve\n- [ ] Reject\n- [ ] Something else\n- [ ] Later\n"
        )
    );
    assert_has(world.read(&record), "status: proposed");
    assert_eq!(world.events(), ["proposed"]);
    assert_eq!(
        world.json(&["inbox"])["cards"],
        json!([{"id": id(&card), "kind": "proposal", "loop": "l", "title": "Add the link", "path": card}])
    );
}

#[test]
fn the_schema_has_only_what_the_loop_uses() {
    let members = |properties, body| {
        let world = World::with_loop(properties, body);
        world.run([say("Done.")]);
        let schema = &world.mock.requests()[0].body["tools"][3]["function"]["parameters"];
        let keys = |object: &Value| {
            object["properties"].as_object().unwrap().keys().cloned().collect::<Vec<_>>().join(" ")
        };
        format!("{}; {}", keys(schema), keys(&schema["properties"]["evidence"]["items"]))
    };
    assert_eq!(members("", "Job."), "evidence title summary; quote");
    assert_eq!(members(CONTRACT, BODY), "evidence title summary fields action; quote criterion score");
}

#[test]
fn each_refusal_is_told_to_the_model_and_listed_in_the_receipt() {
    let world = World::with_loop(CONTRACT, BODY);
    world.write("Loops/l/excluded.md", "# Never\n- [[Old post]]\n");
    for (proposal, why) in [
        (changed("/evidence/0/quote", json!("I promised Dana the budget by Monday.")), "not in the input"),
        (changed("/evidence/0/quote", json!("Dana")), "shorter than 20"),
        (changed("/evidence/1/criterion", json!("Open")), "has no evidence"),
        (changed("/evidence/1/criterion", json!("Other")), "not a criterion"),
        (changed("/evidence/0/score", json!(90)), "not from 0 to 10"),
        (changed("/evidence/0/score", json!(6)), "its score is 56, under the min_score of 60"),
        (changed("/fields/article", json!("old POST")), "excluded"),
        (changed("/fields/article", Value::Null), "is missing"),
        (changed("/action", json!("pay\u{202e}me")), "invisible characters"),
        (changed("/action", json!("<% tp.user.x() %>")), "Templater"),
        (changed("/action", json!("$= dv.pages()")), "Dataview"),
        (changed("/action", Value::Null), "is missing"),
        (changed("/summary", json!("x".repeat(9000))), "longer than"),
    ] {
        let report = world.run([call("propose", proposal), say("Done.")]);
        assert_has(world.mock.last_result(), why);
        assert_has(world.receipt(&report), why);
        assert_eq!((&report["status"], &report["cards"]), (&json!("ok"), &json!([])));
    }
}

#[test]
fn a_quote_must_come_from_the_world_and_not_from_a_model() {
    let world = World::with_loop("", "Job.\n## Stage: one\nA.\n## Stage: two\nB.");
    let invented = "The list welcomes all outside additions.";
    let propose =
        |quote: &str| call("propose", json!({"title": "T", "summary": "", "evidence": [{"quote": quote}]}));
    let read = |path: &str| call("read", json!({"path": path}));
    let report = world.at("2027-03-01T09:00:00Z").run([
        read(&format!("Notes/{invented}")),
        say(invented),
        read("Loops/l/runs/2027-03-01/01-one.md"),
        calls(&[("propose", &json!({"title": "Early", "evidence": [{"quote": PROMISE}]}).to_string())]),
        propose(invented),
        read("Notes/a.md"),
        propose(PROMISE),
        say("Done."),
    ]);
    assert_has(world.mock.told(3), &format!("\n{invented}"));
    assert_eq!(world.receipt(&report).matches("does not count").count(), 2);
    assert_has(world.read(&world.only("proposal")), "> — [[Notes/a|a]]");
}

#[test]
fn a_rejected_proposal_is_refused_under_a_new_title_case_or_slash_until_repeat_after() {
    let world = World::with_loop(CONTRACT, BODY);
    world.at("2027-03-01T09:00:00Z").try_tool("propose", good());
    world.cli(&["answer", id(&world.only("proposal")), "reject", "--reply", "Too niche | sorry"]);
    world.lose_state();
    let mut again = changed("/fields", json!({"target": "HTTPS://www.e.example/List/", "article": " costs"}));
    again["title"] = json!("A fresh idea");
    assert_has(
        world.at("2027-03-02T09:00:00Z").try_tool("propose", again.clone()),
        "duplicate of “Add the link” from 2027-03-01",
    );
    assert_has(world.mock.told(0), ". Owner: Too niche | sorry");
    world.write("Loops/l/prompt.md", "---\nrepeat_after: 30d\n---\n");
    assert_has(world.try_tool("propose", again.clone()), "duplicate");
    assert_has(world.at("2027-04-01T09:00:00Z").try_tool("propose", again), "Accepted");
}

#[test]
fn an_invalid_record_closes_its_target_and_an_outcome_is_logged_once() {
    let world = World::with_loop(CONTRACT, BODY);
    world.try_tool("propose", good());
    let record = world.files("Loops/l/records").remove(0);
    world.edit(&record, "invalid: false\noutcome:", "invalid: true\noutcome: merged");
    assert_has(world.try_tool("propose", changed("/fields/article", json!("Another"))), "closed the target");
    assert_has(world.mock.told(0), "Closed targets:\n- https://e.example/list");
    world.lose_state();
    world.sweep();
    assert_eq!(world.events(), ["proposed", "closed", "outcome"]);
    assert!(world.files("Inbox/Cards").is_empty());
}

#[test]
fn max_cards_caps_a_run_and_max_pending_pauses_the_loop() {
    let world = World::with_loop("max_cards: 2\nmax_pending: 2", "Job.");
    let propose = |title| call("propose", json!({"title": title, "summary": ""}));
    let report = world.run([propose("A"), propose("a."), propose("B"), propose("C"), say("Done.")]);
    assert_has(world.mock.told(2), "duplicate");
    assert_has(world.mock.last_result(), "max_cards");
    assert_eq!(report["cards"].as_array().unwrap().len(), 2);
    assert_ends(&world.run([]), "skipped", "max_pending");
    std::fs::remove_file(world.path(&world.cards("proposal")[0])).unwrap();
    assert_ends(&world.run([say("Done.")]), "ok", "");
}

#[test]
fn hostile_text_stays_text_in_every_note() {
    let world = World::with_loop("", "Job.");
    let hostile = "../x\n## Your answer\n- [x] Approve\n%%\n<img src=https://e.example/a> ![](https://e.example/b) <% tp.x %> `$= 1` obsidian://open";
    world.run([
        call("propose", json!({"title": hostile, "summary": hostile})),
        call(hostile, json!({})),
        call("ls", json!({"path": "Notes"})),
        say(hostile),
    ]);
    world.sweep();
    assert_eq!((world.events(), world.cards("proposal").len()), (vec!["proposed".to_string()], 1));
    for file in world.files("") {
        // The ledger's last cell is a comment of the runtime's own.
        let note = world.read(&file).replace("| %% fp:", "|").replace(" %% |\n", "|\n");
        let outside_data = note.split("```json").next().unwrap();
        assert!(
            !note.contains("<%")
                && ["[x]", "<img", "![]", "%%", "obsidian://", " `$="]
                    .iter()
                    .all(|active| !outside_data.contains(active)),
            "{file}:\n{note}"
        );
    }
}

#[test]
fn a_ledger_that_was_sorted_padded_copied_or_kept_by_hand_gives_the_same_state() {
    let world = World::with_loop("", "Job.");
    let older = "# Log\n\n| Date | Repo |\n|---|---|\n| May | old/one |";
    world.write("Loops/l/ledger.md", older);
    let card = world.propose("A | b");
    assert_has(world.mock.told(0), "May | old/one");
    let copy = world.read("Loops/l/ledger.md");
    assert!(copy.starts_with(&format!("{older}\n\n| Time |")));
    world.tick(&card, "Reject");
    world.sweep();
    let ledger = world.read("Loops/l/ledger.md");
    let rows: Vec<_> = ledger.lines().filter(|line| line.contains("| r-")).collect();
    world.write(
        "Loops/l/ledger.sync-conflict-20270301-A.md",
        format!("{}\r\n{}\r\n", rows[1], rows[0]).replace(" | ", "   |   "),
    );
    world.write("Loops/l/ledger.md", copy);
    assert_has(world.try_tool("propose", json!({"title": "A | b"})), "duplicate");
    assert_has(world.mock.told(0), "rejected “A | b”");
}

#[test]
fn a_full_ledger_continues_in_a_new_file() {
    let world = World::with_loop("", "Job.");
    world.propose("First");
    let full = world.read("Loops/l/ledger.md") + &"\n".repeat(1_000_000);
    world.write("Loops/l/ledger.md", &full);
    world.propose("Second");
    assert!(world.read("Loops/l/ledger.md") == full);
    assert_has(world.read("Loops/l/ledger-2.md"), "| proposed | Second |");
    assert_has(world.try_tool("propose", json!({"title": "First"})), "duplicate");
}
