//! `## Triage`.

use super::*;

fn lines(count: usize) -> String {
    (0..count).map(|n| format!("item-{n}\n")).collect()
}

fn drop_all(request: &Value) -> Step {
    label(&vec!["other"; asked(request).len()])
}

#[test]
fn dropped_items_are_used_up_and_kept_ones_are_labelled_once() {
    let world =
        with_feed("each: true", TRIAGE, "{\"title\": \"A fox\", \"text\": \"Private words\"}\nA bridge\n");
    let report = world.run([label(&["Mine", "other"]), http(401, "no")]);
    assert_eq!(counts(&report), "2 new, 1 dropped, 1 waiting");
    assert_has(world.mock.told(0), "- mine: For me. Example: \"A fox\"");
    assert_eq!(world.mock.tools(0), ["label"]);
    assert_lacks(world.mock.told(1), "For me");
    assert_eq!(
        run_file(&world, &report, "00-triage.md"),
        "# Triage of 2 items\n\n## Kept: mine (1)\n- A fox\n\n## Dropped: other (1)\n- A bridge\n"
    );
    assert_eq!(counts(&world.run([skip()])), "1 handled");
}

#[test]
fn a_capable_model_labels_500_items_in_a_few_calls_and_nothing_is_pushed() {
    let world = with_feed("notify_on: [result]", TRIAGE, &lines(500));
    world.add_phone();
    world.mock.always(drop_all);
    let report = world.run([]);
    assert_eq!((text(&report["status"]), counts(&report).as_str()), ("ok", "500 new, 500 dropped"));
    assert_eq!((world.mock.requests().len(), world.phone().len()), (7, 0));
}

#[test]
fn what_an_answer_leaves_out_or_mislabels_is_asked_again() {
    let world = with_feed("", TRIAGE, &lines(5));
    let patchy = json!({"labels": [{"item": "2", "label": "other"}, {"item": 2, "label": "mine"}, {"item": 3, "label": "odd"}, {"item": 0, "label": "mine"}, {"item": 9, "label": "mine"}]});
    let in_prose =
        say("Here: {\"labels\": [{\"item\": 1, \"label\": \"other\"}, {\"item\": 2, \"label\": \"other\"}]}");
    let report =
        world.run([call("label", patchy), label(&["other"; 4]).cut(), in_prose, label(&["other"; 2])]);
    assert_eq!(counts(&report), "5 new, 5 dropped");
    let requests = world.mock.requests();
    assert_eq!(asked(&requests[1].body), [(1, "item-0"), (2, "item-2"), (3, "item-3"), (4, "item-4")]);
    assert_eq!(asked(&requests[3].body), [(1, "item-3"), (2, "item-4")]);
}

#[test]
fn a_model_that_gives_no_labels_fails_the_run_soon_and_drops_nothing() {
    let world = with_feed("", TRIAGE, &lines(300));
    world.mock.always(|_| say("They all look fine."));
    let report = world.run([]);
    assert_ends(&report, "failed", "no usable label");
    assert_eq!(counts(&report), "300 new, 300 waiting");
    assert!(world.mock.requests().len() < 15);
}

#[test]
fn triage_stops_in_time_for_the_work() {
    let world = with_feed("each: true\nmax_run_tokens: 1000", TRIAGE, &lines(200));
    let mut labels = vec!["other"; 81];
    labels[0] = "mine";
    let report = world.run([label(&labels).using(700), skip()]);
    assert_eq!(counts(&report), "200 new, 80 dropped, 1 handled, 119 waiting");
}

#[test]
fn triage_model_labels_for_a_script_that_needs_no_other_model() {
    let world = with_feed("triage_model: mock/cheap\nscript: cat > given", TRIAGE, "a\nb\n");
    world.edit("loopvault.md", "model: mock/m\n", "");
    assert_has(world.cli(&["check", "l"]).out, "for triage: mock/cheap");
    world.run([label(&["other", "mine"])]);
    assert_eq!(world.mock.requests()[0].body["model"], "cheap");
    let given: Value = serde_json::from_str(&world.read("Loops/l/given")).unwrap();
    assert_eq!((text(&given["text"]), text(&given["label"])), ("b", "mine"));
}

/// Ollama's reply with the label `mine`, which had this probability.
fn mine_with_odds(odds: f64) -> Step {
    let token = |token: &str, odds: f64| json!({"token": token, "top_logprobs": [{"token": token, "logprob": odds.ln()}]});
    let reply = json!({
        "model": "m", "created_at": "2027-03-01T00:00:00Z", "done": true, "done_reason": "stop",
        "message": {"role": "assistant", "content": "{\"label\": \"mine\"}"},
        "logprobs": [token("{\"label\": \"", 1.0), token("mine", odds), token("\"}", 1.0)],
    });
    Step::Http(200, "content-type: application/x-ndjson\r\n".into(), format!("{reply}\n"))
}

#[test]
fn a_small_model_gets_one_item_a_call_and_its_doubts_count_only_for_if_sure() {
    for (keep, kept) in [("if sure", 1), ("yes", 2)] {
        let world = with_feed("each: true\nmodel: small/m", &TRIAGE.replace("yes", keep), "a\nb\n");
        world.configure(&format!(
            "[providers.small]\napi = \"ollama\"\nbase_url = \"{}\"\n[models.\"small/m\"]\ntool_calls = \"schema\"",
            world.mock.url
        ));
        let proposal = json!({"call": {"tool": "propose", "arguments": {"title": "T", "summary": ""}}});
        let turns = (0..kept).map(|_| say(&proposal.to_string()));
        let report = world.run([mine_with_odds(0.4), mine_with_odds(0.95)].into_iter().chain(turns));

        assert_eq!(world.cards("proposal").len(), kept);
        assert!(last_message(&world.mock.requests()[2].body).starts_with("# Now"));
        let first = &world.mock.requests()[0].body;
        assert_eq!((last_message(first), &first["logprobs"]), ("Item: a", &json!(true)));
        assert_eq!(first["format"]["properties"]["label"]["enum"], json!(["mine", "other"]));
        let has_doubt =
            run_file(&world, &report, "00-triage.md").contains("Dropped: mine, but not sure (1)\n- a");
        assert_eq!(has_doubt, kept == 1);
    }
}

#[test]
fn a_bad_table_blocks_a_loop_with_sources_and_is_only_words_in_one_without() {
    let body = TRIAGE.replace("yes", "perhaps");
    let world = with_feed("", &body, "a\n");
    assert_ends(&world.run([]), "blocked", "neither yes nor no");

    world.add_loop("l", "sources: [https://example.org/a]\nsource: x\nmax_items: lots", &body);
    let report = world.run([say("Done.")]);
    assert_eq!((text(&report["status"]), report.get("items")), ("ok", None));
    assert_has(world.mock.told(0), "| mine | perhaps |");
}

#[test]
fn an_item_that_the_provider_refuses_holds_up_no_other_and_is_not_set_aside() {
    let world = with_feed("", TRIAGE, &lines(6));
    world.mock.always(|request| {
        if last_message(request).contains("item-2") { http(400, "filtered") } else { drop_all(request) }
    });
    let report = world.run([]);
    assert_eq!(counts(&report), "6 new, 5 dropped, 1 waiting");
    assert_has(&report["remarks"], "“item-2” got no label");
    for _ in 0..3 {
        let report = world.run([]);
        assert_ends(&report, "failed", "filtered");
        assert_eq!(counts(&report), "1 waiting");
    }
}
