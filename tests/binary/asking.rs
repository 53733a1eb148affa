//! Questions, from the command line and from loops.

use crate::support::*;

fn ask(world: &World) -> Value {
    world.json(&[
        "ask",
        "Which database?",
        "--option",
        "Postgres",
        "--option",
        "Postgres, later",
        "--key",
        "007",
    ])
}

fn collect(world: &World) -> (i32, String) {
    let ran = world.cli(&["collect", "--key", "007"]);
    (ran.code, ran.out)
}

#[test]
fn a_question_goes_from_pending_to_archived_and_can_be_collected_again_with_no_state() {
    let world = World::new();
    let asked = ask(&world);
    assert_eq!(
        (&asked["status"], &ask(&world)["id"], collect(&world).0),
        (&json!("pending"), &asked["id"], 3)
    );
    let card = world.only("question");
    assert_has(world.read(&card), "- [ ] Postgres\n- [ ] Postgres, later\n- [ ] Something else\n");
    world.edit(&card, "- [ ] Postgres, later", "- [x] Postgres, later ✅ 2027-01-01");
    world.edit(&card, "Reply: ", "Reply: after the launch");
    world.sweep();
    assert_eq!((&ask(&world)["status"], world.cards("question").len()), (&json!("ready"), 0));
    world.lose_state();
    for _ in 0..2 {
        assert_eq!(collect(&world), (0, "Postgres, later\nafter the launch\n".into()));
    }
    assert_ne!(ask(&world)["id"], asked["id"]);
    assert_eq!(
        (collect(&world).0, &world.json(&["collect", text(&asked["id"])])["status"]),
        (3, &json!("archived"))
    );
    world.cli(&["answer", id(&world.only("question")), "1"]);
    assert_eq!(collect(&world), (0, "Postgres\n".into()));
    assert_eq!(
        [["collect", "c-0000000000"], ["collect", "c-"], ["ask", " "]].map(|it| world.cli(&it).code),
        [1, 1, 2]
    );
}

#[test]
fn a_question_with_no_options_needs_a_reply_and_a_tick_that_has_settled() {
    let world = World::new();
    world.cli(&["ask", "What name?\nFor the release.", "--key", "007"]);
    let card = world.only("question");
    world.tick(&card, "Done");
    assert_has(world.sweep(), "no reply");
    world.setting("settle: 1h");
    world.edit(&card, "Reply: ", "Reply: Heron");
    assert_eq!(collect(&world).0, 3);
    world.setting("settle: 0s");
    assert_eq!(collect(&world), (0, "Heron\n".into()));
}

#[test]
fn the_first_answer_stands_when_sync_brings_the_card_back_and_a_late_reply_is_kept() {
    let world = World::new();
    ask(&world);
    let card = world.only("question");
    let blank = world.read(&card);
    world.edit(&card, "[ ] Postgres\n", "[x] Postgres\n");
    collect(&world);
    world.edit(&world.files("Inbox/Done")[0], "Reply: ", "Reply: version 17");
    for text in [blank.clone(), blank.replace("[ ] Postgres,", "[x] Postgres,")] {
        world.write(&card, text);
        world.sweep();
        assert_eq!(
            (collect(&world).1.as_str(), world.cards("question").len()),
            ("Postgres\nversion 17\n", 0)
        );
    }
    assert_has(world.read(&world.only("alert")), "The first answer stands");
}

#[test]
fn awkward_text_stays_text_and_gives_legal_names() {
    let world = World::new();
    for text in [
        "../../x",
        "a/b|c",
        "one\n- [x] Something else",
        "🙂 #tag [[Link]]",
        "..",
        "CON",
        "---",
        "<% x %> `y`",
        "true",
        "1. a",
    ] {
        let asked = world.json(&[
            "ask",
            &format!("--option={text}"),
            "--option=other",
            &format!("--key={text}"),
            "--",
            text,
        ]);
        assert_eq!(world.json(&["collect", &format!("--key={text}")])["status"], "pending", "{text}");
        world.cli(&["answer", asked["id"].as_str().unwrap(), "1"]);
        let collected = world.json(&["collect", &format!("--key={text}")]);
        assert_eq!(
            (&collected["choice"], &collected["key"]),
            (&json!(text.replace('\n', " ")), &json!(text))
        );
        assert_eq!(world.pipe(&["report", &format!("--under={text}"), "--", text], "Body.").code, 0);
        world.pipe(&["handoff", &format!("--topic={text}")], format!("For {}", text.len()));
        assert_eq!(
            world.json(&["handoff", "--show", &format!("--topic={text}")])["text"],
            format!("For {}", text.len())
        );
    }
    for path in world.files("") {
        let is_legal = |name: &str| {
            !name.starts_with('.')
                && !name.ends_with(['.', ' '])
                && !name.contains(['|', '\n', '<', '#', '['])
                && name != "CON"
        };
        assert!(path.split('/').all(is_legal) && !world.read(&path).contains("<%"), "{path}");
    }
    assert_eq!((world.files("Reports").len(), world.files("Loops/_handoffs").len()), (10, 10));
}

#[test]
fn a_loop_asks_and_hands_off_and_its_next_run_finds_both() {
    let world = World::with_loop("max_cards: 1", "Job.");
    let question = |text: &str| call("ask", json!({"question": text, "options": ["Red", "Blue"]}));
    let handoff = |text: &str| call("handoff", json!({"text": text}));
    world.run([question("Which colour?"), handoff("Lost."), call("fail", json!({"reason": "no"}))]);
    assert!(world.cards("question").is_empty() && !world.path("Loops/l/next_thread.md").exists());
    let report = world.run([
        question("Which colour?"),
        handoff("- [ ] paint `it`"),
        question("And the door?"),
        say("Done."),
    ]);
    assert_has(world.mock.last_result(), "max_cards");
    assert_eq!(report["cards"], json!([id(&world.only("question"))]));
    world.run([handoff("Second."), question("which colour?"), say("Done.")]);
    assert_has(world.mock.told(0), "- [ ] paint `it`");
    assert_has(world.read("Loops/l/next_thread.previous.md"), "paint");
    world.tick(&world.only("question"), "Blue");
    world.run([http(403, "{}")]);
    for heading in ["New answers to your questions:", "Earlier answers:"] {
        world.run([say("Done.")]);
        assert_has(world.mock.told(0), &format!("{heading}\n- “Which colour?” Blue"));
    }
    assert!(world.cards("question").is_empty());
}

#[test]
fn an_answer_comes_back_as_it_was_typed() {
    let world = World::new();
    for words in ["ask @dana, see #12", "-5", "__init__", r"\\nas\_old &amp; <b>", "ssh://x", "`a` <% b"] {
        for way in ["line", "reply", "terminal"] {
            ask(&world);
            let card = world.only("question");
            match way {
                "line" => {
                    world.edit(&card, "[ ] Postgres\n", &format!("[x] Postgres {words} ✅ 2027-01-01\n"))
                }
                "reply" => {
                    world.edit(&card, "[ ] Postgres\n", "[x] Postgres\n");
                    world.edit(&card, "Reply: ", &format!("Reply: {words}"));
                }
                _ => drop(world.cli(&["answer", id(&card), "1", &format!("--reply={words}")])),
            }
            for _ in 0..2 {
                assert_eq!(collect(&world), (0, format!("Postgres\n{words}\n")), "{way}");
            }
        }
    }
}

#[test]
fn options_that_differ_in_case_are_both_offered_and_those_that_look_alike_are_refused() {
    let world = World::new();
    for option in ["main", "Main"] {
        world.cli(&["ask", "Which branch?", "--option=main", "--option=Main", "--key=007"]);
        world.tick(&world.only("question"), option);
        assert_eq!(collect(&world), (0, format!("{option}\n")));
    }
    assert_has(world.cli(&["ask", "Which?", "--option=*a*", "--option=a"]).err, "like another");
}

#[test]
fn a_key_takes_no_other_question_until_its_answer_is_collected() {
    let world = World::new();
    assert_eq!(ask(&world)["question"], "Which database?");
    world.edit(&world.only("question"), "[ ] Postgres\n", "[x] Postgres\n");
    let other = |question: &str, option: &str| {
        world.cli(&["ask", question, "--option=Postgres", "--option", option, "--key=007"])
    };
    for refused in [other("Drop which?", "Postgres, later"), other("Which database?", "SQLite")] {
        assert_eq!(refused.code, 2);
        assert_has(refused.err, "belongs to “Which database?”");
    }
    assert_eq!(world.json(&["collect", "--key=007"])["question"], "Which database?");
    assert_eq!(other("Drop which?", "SQLite").code, 0);
}

#[test]
fn a_question_keeps_its_code() {
    let world = World::new();
    let asked = world.json(&["ask", "Keep `__init__`?\n~~~\n  pass\n- [x] Done\n~~~\n## Your answer"]);
    assert_has(
        world.read(&world.only("question")),
        "# Keep `__init__`?\n\n```text\n  pass\n- [x] Done\n```\n",
    );
    assert_eq!(
        (text(&asked["question"]), world.json(&["collect", text(&asked["id"])])),
        ("Keep __init__?", asked.clone())
    );
}
