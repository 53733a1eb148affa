//! A run's status, stages, limits and receipt.

use crate::support::*;

fn read(path: &str) -> Step {
    call("read", json!({"path": path}))
}

fn proposal() -> Step {
    call("propose", json!({"title": "T", "summary": "S"}))
}

#[test]
fn a_run_with_no_cards_is_ok_and_leaves_its_result_and_receipt() {
    let world = World::with_loop("", "Job.");
    world.at("2027-03-01T09:00:00Z");
    for run in ["l/2027-03-01", "l/2027-03-01-2"] {
        let report = world.run([say("I failed utterly.")]);
        assert_eq!(
            (&report["run"], &report["status"], &report["reason"], &report["cards"]),
            (&json!(run), &json!("ok"), &Value::Null, &json!([]))
        );
    }
    assert_eq!(world.mock.tools(0), ["read", "ls", "search_notes", "propose", "ask", "handoff", "fail"]);
    assert_eq!(
        world.files("Loops/l/runs/2027-03-01"),
        ["Loops/l/runs/2027-03-01/01-result.md", "Loops/l/runs/2027-03-01/receipt.md"]
    );
    assert_eq!(world.json(&["show", "l/2027-03-01-2"])["properties"]["status"], "ok");
}

#[test]
fn a_stage_sees_earlier_stages_files_and_nothing_else_of_them() {
    let world =
        World::with_loop("param_topic: tides", "Job.\n## Stage: find\nLook.\n## Stage: judge\nWeigh.");
    world.at("2027-03-01T09:00:00Z");
    let first_file = world.path("Loops/l/runs/2027-03-01/01-find.md");
    let second = Step::Then(Box::new(move |_| {
        say(if first_file.exists() { "It was written first." } else { "It was not." })
    }));
    assert_ends(&world.run([read("Notes/a.md"), say("Found one thing."), second]), "ok", "");
    let told = world.mock.told(2);
    assert!(
        ["Found one thing.", "Weigh.", "topic: tides", "Job."].iter().all(|part| told.contains(part))
            && !told.contains(PROMISE),
        "{told}"
    );
    assert!(
        !world.mock.tools(0).contains(&"propose".into()) && world.mock.tools(2).contains(&"propose".into())
    );
    assert_eq!(world.read("Loops/l/runs/2027-03-01/02-judge.md"), "It was written first.\n");
}

#[test]
fn the_runtime_decides_failure_and_a_failed_run_publishes_nothing() {
    let missing = || read("Notes/missing.md");
    let cases: Vec<(&str, Vec<Step>, &str)> = vec![
        ("", vec![call("fail", json!({"reason": "the site is down"}))], "the site is down"),
        ("verify: echo too thin >&2; exit 1", vec![say("done")], "`verify` exited with 1: too thin"),
        ("", vec![say("It was go").cut()], "cut off"),
        ("", vec![missing(), call("web_fetch", json!({})), say("Sorry.")], "every tool call was an error"),
        ("", vec![missing(), missing(), missing()], "three times"),
        ("max_laps: 2", vec![read("Notes/a.md")], "max_laps"),
        ("max_run_tokens: 10k", vec![read("Notes/a.md").using(20_000)], "max_run_tokens"),
        ("max_cost: 0.5", vec![read("Notes/a.md").using(200_000)], "max_cost"),
    ];
    for (properties, steps, reason) in cases {
        let world = World::with_loop(properties, "Job.");
        world.configure("[models.\"mock/m\"]\ninput_price = 3.0");
        let report = world.run([proposal()].into_iter().chain(steps));
        assert_ends(&report, "failed", reason);
        assert_has(world.receipt(&report), "status: failed");
        assert!(
            world.cards("proposal").is_empty()
                && world.events().is_empty()
                && world.files("Loops/l/records").is_empty(),
            "{reason}"
        );
        assert_eq!(report["alert"], id(&world.only("alert")));
    }
}

#[test]
fn a_run_stops_at_its_timeout() {
    let world = World::with_loop("timeout: 1s", "Job.");
    world.configure("idle_timeout = 600");
    world.mock.script([Step::Silence]);
    assert_ends(&world.json(&["run", "l"]), "failed", "timeout of 1s");
}

#[test]
fn one_error_among_several_calls_or_a_refused_proposal_is_no_failure() {
    let world = World::with_loop("", "Job.");
    let report = world.run([
        calls(&[("read", r#"{"path":"Notes/a.md"}"#), ("read", r#"{"path":"Notes/b.md"}"#)]),
        say("Done."),
    ]);
    assert_ends(&report, "ok", "");
    assert_has(world.receipt(&report), "Notes/b.md\\` does not exist");
    assert_ends(&world.run([call("propose", json!({"title": ""})), say("Nothing.")]), "ok", "");
}

#[test]
fn the_same_call_with_other_work_between_is_no_repeat() {
    let world = World::with_loop("", "Job.");
    let ls = |path| call("ls", json!({"path": path}));
    assert_ends(
        &world.run([
            read("Notes/a.md"),
            ls("Notes"),
            read("Notes/a.md"),
            ls("Loops/l"),
            read("Notes/a.md"),
            say("Done."),
        ]),
        "ok",
        "",
    );
}

#[test]
fn an_alert_is_news_again_only_after_a_good_run() {
    let world = World::with_loop("", "Job.");
    let fail = |reason: &str| world.run([call("fail", json!({"reason": reason}))]);
    fail("one");
    world.lose_state();
    fail("two");
    world.tick(&world.only("alert"), "Close");
    world.sweep();
    fail("three");
    assert!(world.cards("alert").is_empty());
    world.run([say("Fine.")]);
    fail("four");
    assert_has(world.read(&world.only("alert")), "four");
}

#[test]
fn the_daily_budget_is_shared_by_all_loops_and_starts_again_at_midnight() {
    let world = World::with_loop("", "Job.");
    world.add_loop("other", "", "Job.");
    world.setting("max_daily_tokens: 1000");
    world.at("2027-03-01T23:00:00Z").run_with(&["other"], [say("Done.").using(1000)]);
    assert_ends(&world.run([]), "blocked", "max_daily_tokens");
    assert_ends(&world.at("2027-03-02T00:01:00Z").run([say("Done.")]), "ok", "");
}

#[test]
fn pausing_stops_a_run_at_its_next_lap_and_skips_the_next() {
    let world = World::with_loop("", "Job.");
    let prompt = world.path("Loops/l/prompt.md");
    let pause = proposal().after(move || std::fs::write(prompt, "---\npaused: true\n---\n").unwrap());
    assert_ends(&world.run([pause]), "interrupted", "paused");
    assert_ends(&world.run([]), "skipped", "paused");
    assert_eq!(world.json(&["inbox"])["cards"], json!([]));
    assert_ends(
        &world.run_with(&["l", "--set", "paused=false"], [read("Notes/a.md"), say("Done.")]),
        "ok",
        "",
    );
}

#[test]
fn a_dry_run_shows_its_card_and_leaves_the_vault_as_it_was() {
    let world = World::with_loop("verify: touch ran", "Job.");
    let before = world.snapshot();
    world.mock.script([proposal(), say("Done.")]);
    let ran = world.cli(&["run", "l", "--dry-run"]);
    assert!(
        ran.out.contains("- [ ] Approve") && ran.out.contains("would write Loops/l/ledger.md"),
        "{ran:?}"
    );
    assert_ends(&world.run_with(&["l", "--dry-run"], [say(""), say("")]), "failed", "empty");
    assert_eq!(world.snapshot(), before);
    assert!(!world.path("Loops/l/runs").exists());
}

#[test]
fn knobs_come_from_the_last_place_that_gives_them_and_grants_only_from_the_contract() {
    let world = World::with_loop("param_a: contract\nparam_b: contract\nparam_c: contract", "Job.");
    world.write("Loops/l/prompt.md", "---\nparam_b: prompt\nparam_c: prompt\nmodel: mock/two\npaused: true\nallow_read: [.]\n---\nFirst tier.");
    world.write("Loops/l/prompt-tier2.md", "---\nparam_c: tier2\n---\nSecond tier.");
    world.run_with(&["l", "--prompt", "tier2", "--set", "param_d=a=b"], [read("loopvault.md"), say("Done.")]);
    assert_has(world.mock.told(0), "Second tier.\n\n# Parameters\na: contract\nb: prompt\nc: tier2\nd: a=b");
    assert_eq!(world.mock.requests()[0].body["model"], "two");
    assert_has(world.mock.last_result(), "not granted");
    assert_has(&world.json(&["check"])["warnings"], "`allow_read` has no effect here");
    for wrong in
        [["--set", "allow_read=."], ["--set", "max_laps=many"], ["--set", "nonsense"], ["--prompt", "tier9"]]
    {
        assert_eq!(world.cli(&[&["run", "l"][..], &wrong].concat()).code, 2, "{wrong:?}");
    }
}

#[test]
fn another_machines_loop_is_refused_and_leaves_no_trace_here() {
    let world = World::with_loop("runs_on: server", "Job.");
    let before = world.snapshot();
    assert_ends(&world.run([]), "blocked", "runs on server");
    assert_eq!(world.snapshot(), before);
}

#[test]
fn a_second_run_is_skipped_and_a_killed_one_leaves_the_loop_free() {
    let world = World::with_loop("", "Job.");
    world.at("2027-03-01T09:00:00Z").mock.script([Step::Silence]);
    let first = world.background(&["run", "l"]);
    eventually("the first run's request", || world.mock.requests().len() == 1);
    assert_ends(&world.run([]), "skipped", "running already");
    world.kill(first);
    assert_eq!(world.run([say("Done.")])["run"], "l/2027-03-01");
    assert_has(world.read("Loops/l/runs/2027-03-01/receipt.md"), "resumed after an interruption");
}

#[test]
fn the_request_does_not_grow_with_the_loops_age() {
    let world = World::with_loop("", "Job.");
    let mut sizes = vec![];
    for rows in [0, 100, 3000] {
        let row = |n| {
            format!(
                "| 2027-01-01T00:00:00Z | r-{n:016x} | rejected | {} | {} | answers:c-{n} |\n",
                "title ".repeat(30),
                "no ".repeat(30)
            )
        };
        world.write(
            "Loops/l/ledger.md",
            "| Time | Id | Event | Subject | Note | Key |\n|-|-|-|-|-|-|\n".to_string()
                + &(0..rows).map(row).collect::<String>(),
        );
        world.run([say("Done.")]);
        sizes.push(world.mock.requests()[0].size);
    }
    assert!(sizes[0] < sizes[1] && sizes[1] == sizes[2] && sizes[2] <= 4000, "{sizes:?}");
}

#[test]
fn output_has_no_colour_in_a_pipe_and_no_escape_from_a_model() {
    let world = World::with_loop("", "Job.");
    world.mock.script([
        call("propose", json!({"title": "a\u{1b}[2Jb", "summary": ""})),
        say("x\u{1b}]0;title\u{7}"),
    ]);
    for command in [&["run", "l"][..], &["inbox"], &["check"]] {
        let ran = world.cli(command);
        assert!(
            ran.code == 0 && !ran.out.is_empty() && !(ran.out + &ran.err).contains('\u{1b}'),
            "{command:?}"
        );
    }
}

#[test]
fn the_daily_budget_stops_a_run_when_another_process_uses_it_up() {
    let world = World::with_loop("", "Job.");
    world.add_loop("other", "", "Job.");
    world.setting("max_daily_tokens: 1000");
    let other = world.command(&["run", "other"]);
    let report =
        world.run([read("Notes/a.md").after(|| assert_eq!(finish(other).code, 0)), say("Done.").using(1000)]);
    assert_ends(&report, "failed", "max_daily_tokens");
}

#[test]
fn a_block_is_news_again_once_the_loop_has_got_past_its_checks() {
    let world = World::with_loop("gate: exit 0", "Job.");
    for _ in 0..2 {
        world.write("Loops/l/prompt.md", "");
        world.run([]);
        world.cli(&["answer", id(&world.only("alert")), "close"]);
        world.write("Loops/l/prompt.md", "Mended.");
        assert_ends(&world.run([]), "skipped", "gate");
    }
}

#[test]
fn a_card_that_cannot_be_written_fails_the_run_and_never_appears_later() {
    let world = World::with_loop("", "Job.");
    let cards = world.path("Inbox");
    world.mock.script([proposal(), say("Done.").after(|| std::fs::write(cards, "in the way").unwrap())]);
    assert_eq!(world.cli(&["run", "l"]).code, 1);
    std::fs::remove_file(world.path("Inbox")).unwrap();
    world.sweep();
    assert!(world.events().is_empty() && world.cards("proposal").is_empty());
}
