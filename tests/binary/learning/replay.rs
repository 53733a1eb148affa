//! `replay`.

use super::*;

/// The counts that are not zero, such as `2 kept, 1 lost`.
fn replay(world: &World, more: &[&str]) -> String {
    let json = world.json(&[&["replay", "l"], more].concat());
    let names = ["kept", "lost", "avoided", "repeated", "unjudged", "unreplayable"];
    let some = names.into_iter().filter(|name| json[name].as_u64().unwrap_or_else(|| panic!("{json}")) > 0);
    some.map(|name| format!("{} {name}", json[name])).collect::<Vec<_>>().join(", ")
}

#[test]
fn an_unchanged_contract_reproduces_every_decision_and_a_changed_one_is_counted() {
    let world = birds("", "Job.");
    teach(&world, 3, "No crows");
    world.lose_state();
    assert_eq!(replay(&world, &[]), "3 kept, 3 repeated");
    assert_eq!(world.json(&["replay", "l", "--last", "2"])["cases"], 2);

    world.edit("Loops/l/LOOP.md", "Job.", "Leave out crows.");
    assert_eq!(replay(&world, &[]), "3 kept, 3 avoided");
    world.write(LESSONS, "- Leave out owls.");
    assert_eq!(replay(&world, &[]), "3 lost, 3 avoided");
    assert_has(world.cli(&["replay", "l"]).out, "seldom prove a gain");
    assert_eq!(world.cli(&["replay", "l", "--set", "gate=true"]).code, 2);
}

#[test]
fn a_case_sees_earlier_decisions_and_never_its_own_or_later_ones() {
    let world = birds("", "Job.");
    for name in ["first", "second", "third"] {
        run_on(&world, &[format!("crow {name}")]);
        decide(&world, &format!("The {name} reason"));
    }
    world.mock.script([]);
    assert_eq!(replay(&world, &[]), "3 repeated");
    let request =
        world.mock.requests().into_iter().find(|it| message(&it.body, 1).ends_with("crow second")).unwrap();
    assert_has(&request.text, "The first reason");
    assert_lacks(&request.text, "The second reason");
    assert_lacks(&request.text, "third");
}

/// A loop with a gate, two stages, a page and a command, and a card of each verdict.
fn with_tools() -> World {
    let world = World::new();
    let host = world.mock.url.trim_start_matches("http://");
    let keys = format!(
        "gate: echo >> ran; echo The gate has found a list of birds.\nverify: echo >> ran\nallow_hosts: [\"{host}\"]\nallow_write: [Out]"
    );
    world.add_loop("l", &keys, "Job.\n## Stage: Look\nLook.\n## Stage: Decide\nDecide.");
    world.mock.page("/birds", 200, "content-type: text/plain\r\n", "Owls were seen in the barn this week.");
    let report = world.run(steps(&world, "/birds", "crow"));
    assert_eq!(report["cards"].as_array().unwrap().len(), 2, "{report}");
    decide(&world, "No crows");
    world
}

fn steps(world: &World, page: &str, second: &str) -> Vec<Step> {
    let propose = |title: &str, quote: &str| {
        call("propose", json!({"title": title, "summary": "Why.", "evidence": [{"quote": quote}]}))
    };
    vec![
        call("web_fetch", json!({"url": format!("{}{page}", world.mock.url)})),
        call("write", json!({"path": "Out/seen.md", "content": "Seen."})),
        say("Looked."),
        propose("owl", "Owls were seen in the barn this week."),
        propose(
            second,
            if second == "crow" {
                "The gate has found a list of birds."
            } else {
                "Owls were seen in the barn"
            },
        ),
        say("Done."),
    ]
}

#[test]
fn tools_answer_from_the_log_and_nothing_is_fetched_run_or_written() {
    let world = with_tools();
    std::fs::remove_file(world.path("Out/seen.md")).unwrap();
    let before = (world.snapshot(), world.mock.visits().len());

    world.mock.script(steps(&world, "/birds", "crow"));
    assert_eq!(replay(&world, &[]), "1 kept, 1 repeated");
    assert_has(world.mock.told(0), "The gate has found a list of birds.");
    assert_has(world.mock.told(1), "Owls were seen");
    world.mock.script(steps(&world, "/birds", "wren"));
    assert_eq!(replay(&world, &[]), "1 kept, 1 avoided, 1 unjudged");

    world.mock.script(steps(&world, "/other", "wren"));
    assert_eq!(replay(&world, &[]), "1 kept, 1 unjudged, 1 unreplayable");
    assert_has(world.mock.told(1), "no recorded result");
    assert!((world.snapshot(), world.mock.visits().len()) == before);
}

#[test]
fn a_log_is_kept_while_a_record_cites_it_and_without_it_a_case_is_unreplayable() {
    let world = with_tools();
    world.run([say("Looked."), say("Nothing.")]);
    let logs = || {
        files_under(&world.outside("lv/state"))
            .into_iter()
            .filter(|it| it.extension().is_some_and(|it| it == "jsonl"))
            .collect::<Vec<_>>()
    };
    age(logs()[0].parent().unwrap());
    ["01T09:00", "02T09:00"].iter().for_each(|time| drop(world.look(time)));
    assert_eq!(logs().len(), 1);
    world.mock.script(steps(&world, "/birds", "crow"));
    assert_eq!(replay(&world, &[]), "1 kept, 1 repeated");

    world.lose_state();
    world.mock.script([]);
    assert_eq!(replay(&world, &[]), "2 unreplayable");
    assert!(world.mock.requests().is_empty());
}

#[test]
fn it_says_what_it_will_spend_stops_at_the_daily_budget_and_goes_on_from_there() {
    let world = birds("", "Job.");
    teach(&world, 3, "");
    let spent = world.json(&["status"])["loops"][0]["tokens"].as_u64().unwrap();
    world.setting(&format!("max_daily_tokens: {}", spent + spent / 3));
    let stopped = world.cli(&["replay", "l"]);
    assert_eq!(stopped.code, 1);
    for words in ["Replaying 6 decisions will take about", "2 of 6", "max_daily_tokens", "goes on from here"]
    {
        assert_has(&stopped.err, words);
    }

    world.setting("max_daily_tokens: 1M");
    assert_eq!(replay(&world, &[]), "3 kept, 3 repeated");
    assert_eq!(world.mock.requests().len(), 12);
}

#[test]
fn a_revised_card_is_kept_only_as_it_was_approved() {
    let world = World::with_loop("fields: [day]", "Job.");
    let on = |day: &str| {
        [call("propose", json!({"title": "Meet", "summary": "Why.", "fields": {"day": day}})), say("Done.")]
    };
    world.run(on("Monday"));
    world.mock.script(on("Friday"));
    world.cli(&["answer", id(&world.only("proposal")), "something-else", "--reply", "Never Monday"]);
    decide(&world, "");
    for (day, counts) in [("Friday", "1 kept"), ("Monday", "1 lost")] {
        world.mock.script(on(day));
        assert_eq!(replay(&world, &[]), counts);
    }
}
