//! Finding out what a run did: `show --log`, a receipt's steps, and `--verbose`.

use crate::support::*;

const SECRET: &str = "invented-secret-0123456789";

fn read_note() -> Step {
    call("read", json!({"path": "Notes/a.md"}))
}

fn entries(world: &World, report: &Value) -> Vec<Value> {
    world.json(&["show", text(&report["run"]), "--log"])["entries"].as_array().unwrap().clone()
}

fn events(world: &World, report: &Value) -> String {
    entries(world, report).iter().map(|entry| text(&entry["event"])).collect::<Vec<_>>().join(" ")
}

fn steps(receipt: &str) -> Vec<&str> {
    let (_, callout) = receipt.split_once("## Steps\n> [!abstract]- ").unwrap_or_else(|| panic!("{receipt}"));
    callout.lines().filter_map(|line| line.strip_prefix("> - ")).collect()
}

fn last_run(world: &World) -> Value {
    let run = world.json(&["status", "l"])["runs"][0]["run"].clone();
    json!({"run": run, "receipt": format!("Loops/l/runs/{}/receipt.md", &text(&run)["l/".len()..])})
}

/// Ticks a new proposal through to its action, against these replies.
fn execute(world: &World, replies: impl IntoIterator<Item = Step>) -> Value {
    let ticket = world.approve(&world.propose("it"));
    world.mock.script(replies);
    world.json(&["answer", id(&ticket), "execute"])["runs"][0].clone()
}

#[test]
fn the_log_has_each_request_the_text_between_calls_and_every_call_with_its_result() {
    let world = World::with_loop("gate: echo from the gate\nverify: \"true\"", "Job.");
    let report = world.run([read_note().saying("I will look first.").using(321), say("All read.")]);
    assert_eq!(
        events(&world, &report),
        "script result stage prompt request call result request script result end"
    );

    let request = &entries(&world, &report)[4];
    assert_eq!((&request["model"], &request["usage"]["input"]), (&json!("mock/m"), &json!(321)));
    assert!(request["millis"].is_u64() && request["at"].is_string());
    let printed = world.cli(&["show", text(&report["run"]), "--log"]).out;
    for wanted in [
        "request 1 to mock/m: 321 tokens in",
        "    I will look first.",
        PROMISE,
        "    All read.",
        "ended: ok",
    ] {
        assert_has(&printed, wanted);
    }
}

#[test]
fn fail_is_logged_and_so_is_a_call_after_it_that_never_ran() {
    let world = World::with_loop("allow_write: [Notes]", "Job.");
    let write = r#"{"path": "Notes/b.md", "content": "B"}"#;
    let report = world.run([calls(&[("fail", r#"{"reason": "No key."}"#), ("write", write)])]);
    let printed = world.cli(&["show", text(&report["run"]), "--log"]).out;
    for wanted in ["call fail\n    reason: No key.", "call write", "it did not run", "ended: failed"] {
        assert_has(&printed, wanted);
    }
    assert_eq!(steps(&world.receipt(&report)), ["✗ fail No key.", "✗ write Notes/b.md"]);
    assert!(!world.path("Notes/b.md").exists());
}

#[test]
fn a_retry_and_a_fallback_are_logged_with_the_model_that_answered() {
    let world = World::with_loop("fallbacks: [mock/other]", "Job.");
    let report = world.run([http(500, "Oops"), http(403, "No"), say("Done.")]);
    assert_eq!(events(&world, &report), "stage prompt note note request end");
    assert_eq!(entries(&world, &report)[4]["model"], "mock/other");
}

#[test]
fn an_action_has_steps_and_a_log_with_its_done() {
    let world = World::with_loop("action_read: [Notes]", "Job.\n## Action\nDo it.");
    let done = |url: &str| call("done", json!({"outcome": "sent", "url": url}));
    let report = execute(&world, [read_note(), done("https://made-up.example/1"), done("")]);
    assert_eq!(steps(&world.receipt(&report)), ["✓ read Notes/a.md", "✗ done sent", "✓ done sent"]);
    assert_has(world.cli(&["show", text(&report["run"]), "--log"]).out, "call done\n    outcome: sent");
}

#[test]
fn an_action_by_a_script_or_a_builtin_has_its_step() {
    for (script, step) in
        [("cat; exit 3", "✗ action_script: cat; exit 3"), ("builtin:add-task Todo", "✓ builtin: add-task")]
    {
        let world = World::with_loop(&format!("action_script: {script}"), "Job.");
        assert_eq!(steps(&world.receipt(&execute(&world, []))), [step]);
    }
}

#[test]
fn a_killed_run_shows_the_step_that_never_ended_and_its_log_goes_on_when_it_resumes() {
    let world = World::with_loop("verify: test -e started || { touch started; sleep 999; }", "Job.");
    world.mock.script([read_note(), say("Done.")]);
    let running = world.background(&["run", "l"]);
    eventually("the start of verify", || world.path("Loops/l/started").exists());
    world.kill(running);
    world.sweep();
    let receipt = world.receipt(&last_run(&world));
    assert!(
        matches!(steps(&receipt)[..], ["✓ read Notes/a.md", last] if last.ends_with("(it did not end)")),
        "{receipt}"
    );

    let report = world.run([]);
    assert_eq!(steps(&world.receipt(&report)).len(), 3);
    assert!(events(&world, &report).ends_with("script end note script result end"));
}

#[test]
fn a_log_that_cannot_be_written_is_a_remark_and_the_receipt_still_has_the_steps() {
    let world = World::with_loop("", "Job.");
    world.sweep();
    let journal =
        files_under(&world.outside("lv/state")).into_iter().find(|file| file.ends_with("journal.db"));
    std::fs::write(journal.unwrap().with_file_name("runs"), "a file where the folder should be").unwrap();
    let report = world.run([read_note(), say("Done.")]);
    assert_eq!(report["status"], "ok");
    assert_has(&report["remarks"], "cannot write the run's log");
    assert_eq!(steps(&world.receipt(&report)), ["✓ read Notes/a.md"]);
}

#[test]
fn asking_for_a_log_that_is_not_there_says_why() {
    let world = World::with_loop("", "Job.");
    let report = world.run([say("Done.")]);
    world.lose_state();
    for (id, code, words) in [
        (text(&report["run"]), 1, "this machine has no log"),
        ("l/1999-01-01", 1, "there is no run"),
        ("l/..", 1, "there is no run"),
        ("c-0000000000", 2, "only a run has a log"),
    ] {
        let ran = world.cli(&["show", id, "--log"]);
        assert_eq!(ran.code, code, "{ran:?}");
        assert_has(ran.err, words);
    }
}

#[test]
fn a_models_text_cannot_drive_the_terminal_or_pass_for_a_line_of_the_log() {
    let world = World::with_loop("", "Job.");
    let report = world.run([say("Hi\u{1b}[2J\rended: failed\nended: failed")]);
    let printed = world.cli(&["show", text(&report["run"]), "--log"]).out;
    assert!(!printed.contains(['\u{1b}', '\r']) && !printed.contains("\nended"), "{printed:?}");
}

#[test]
fn no_secret_reaches_the_log_the_steps_or_the_verbose_output() {
    let world = World::with_loop("model: gemini/m\nallow_secrets: [TOKEN]\ngate: echo \"$TOKEN\"", "Job.");
    world.export("TOKEN", SECRET);
    world.export("KEY", "invented-key-9876543210");
    world.export("RUST_LOG", "trace");
    world.configure(&format!(
        "[secrets]\nTOKEN = {{ env = \"TOKEN\" }}\n[providers.gemini]\nbase_url = \"{}\"\nkey = {{ env = \"KEY\" }}",
        world.mock.url
    ));
    world.mock.script([
        http(500, "bad key invented-key-9876543210"),
        call("read", json!({"path": SECRET})).saying(SECRET),
        call("fail", json!({"reason": SECRET})),
    ]);

    let ran = world.cli(&["run", "l", "--json"]);
    let report: Value = serde_json::from_str(&ran.out).unwrap();
    assert_has(&ran.err, "handled a call");
    assert!(ran.err.lines().all(|line| line.contains(" loopvault::")), "{}", ran.err);
    for shown in
        [ran.err, json!(entries(&world, &report)).to_string(), steps(&world.receipt(&report)).join("\n")]
    {
        assert_has(&shown, "(redacted)");
        assert_lacks(&shown, "invented-");
    }
}

#[test]
fn verbose_explains_a_skip_and_nothing_is_said_without_it() {
    let world = World::with_loop("gate: \"true\"", "Job.");
    assert_eq!(world.cli(&["run", "l"]).err, "");
    let ran = world.cli(&["run", "l", "--verbose", "--json"]);
    assert_has(ran.err, "the gate found nothing to do");
    assert_eq!(serde_json::from_str::<Value>(&ran.out).unwrap()["status"], "skipped");
}

#[test]
fn verbose_reaches_the_processes_that_a_sweep_starts() {
    let world = World::with_loop("action_script: cat", "Job.");
    world.tick(&world.approve(&world.propose("it")), "Execute");
    let said = world.cli(&["--verbose", "sweep"]).err;
    assert_has(&said, "verdict=\"decided\"");
    assert_has(&said, "claimed the action");
}

#[test]
fn rust_log_picks_modules_and_one_that_cannot_be_read_is_named() {
    let world = World::with_loop("script: \"true\"", "");
    world.export("RUST_LOG", "loopvault::run::finish=debug");
    let said = world.cli(&["run", "l"]).err;
    assert_has(&said, "status=\"ok\"");
    assert_lacks(&said, "opened the vault");

    world.export("RUST_LOG", "loopvault=loud");
    let ran = world.cli(&["run", "l"]);
    assert_eq!(ran.code, 0);
    assert_has(ran.err, "RUST_LOG is ignored");
}
