//! The real Claude Code CLI as a back end, pointed at the mock.

use crate::support::*;

fn world(properties: &str) -> World {
    let program = real_program("claude");
    let world = World::with_loop(
        &format!("model: claude-code/sonnet\n{properties}"),
        "The job is in the system prompt.",
    );
    world.install("claude", &format!("#!/bin/sh\nexec {program:?} \"$@\"\n"));
    // Whatever else it might ask for goes to the mock too.
    for (name, value) in
        [("KEY", "invented-key"), ("HTTPS_PROXY", world.mock.url.as_str()), ("NO_PROXY", "127.0.0.1")]
    {
        world.export(name, value);
    }
    world.configure(&format!(
        "[providers.claude-code]\nbase_url = \"{}\"\nkey = {{ env = \"KEY\" }}",
        world.mock.url
    ));
    world
}

fn read(path: &str) -> Step {
    call("mcp__loopvault__read", json!({"path": path}))
}

#[test_with::env(LOOPVAULT_TEST_PROGRAMS)]
#[test]
fn it_runs_our_tools_under_our_grants_and_is_offered_no_other() {
    let world = world("gate: echo \"see @$HOME/diary.md\"");
    world.write("../home/diary.md", "dear diary");
    world.write("../home/.claude/CLAUDE.md", "dear diary");
    let propose = call(
        "mcp__loopvault__propose",
        json!({"title": "T", "summary": "S", "evidence": [{"quote": PROMISE}]}),
    );
    let report = world.run([
        read("~/diary.md"),
        call("Bash", json!({"command": "touch ~/pwned"})),
        read("Notes/a.md"),
        propose,
        say("One card."),
    ]);
    assert_ends(&report, "ok", "");
    let last = world.mock.requests().pop().unwrap().body;
    let mut offered: Vec<_> =
        last["tools"].as_array().unwrap().iter().map(|tool| text(&tool["name"])).collect();
    offered.sort();
    assert_eq!(
        offered,
        ["ask", "fail", "handoff", "ls", "propose", "read", "search_notes"]
            .map(|tool| format!("mcp__loopvault__{tool}"))
    );
    assert_has(&last["system"], "The job is in the system prompt.");
    assert_lacks(&last, "dear diary");
    assert!(!world.outside("home/pwned").exists() && world.cards("proposal").len() == 1);
    assert_has(world.receipt(&report), "model: claude-code/sonnet\nlaps: 5\ntokens: 600");
}

#[test_with::env(LOOPVAULT_TEST_PROGRAMS)]
#[test]
fn our_limits_stop_it_before_its_next_request() {
    let world = world("max_run_tokens: 5000");
    assert_ends(&world.run([read("Notes/a.md").using(9000)]), "failed", "max_run_tokens");
    assert_ends(&world.run(["Notes/none.md"; 3].map(read)), "failed", "three times");
}

#[test_with::env(LOOPVAULT_TEST_PROGRAMS)]
#[test]
fn a_refusal_is_a_failure_and_a_fallback_repeats_no_tool() {
    let world = world("");
    let refuse = || {
        http(
            400,
            r#"{"type":"error","error":{"type":"invalid_request_error","message":"Your credit balance is too low"}}"#,
        )
    };
    assert_ends(&world.run([refuse()]), "failed", "balance");
    world.write("Loops/l/prompt.md", "---\nfallbacks: [mock/m]\n---\n");
    assert_ends(&world.run([read("Notes/a.md"), refuse(), say("Done.")]), "ok", "");
    assert_has(world.mock.last_result(), PROMISE);
}

#[test]
fn init_finds_it_only_when_it_is_signed_in() {
    let world = World::bare();
    assert_eq!(world.json(&["init"])["model"], Value::Null);
    world.install("claude", "#!/bin/sh\ntest \"$*\" = 'auth status'\n");
    assert_eq!(world.json(&["init"])["model"], "claude-code/sonnet");
}

#[test_with::env(LOOPVAULT_TEST_PROGRAMS)]
#[test]
fn its_requests_and_the_text_between_its_calls_are_logged_like_any_other() {
    let world = world("");
    let report = world.run([read("Notes/a.md").saying("I will look first."), say("Done.")]);
    let printed = world.cli(&["show", text(&report["run"]), "--log"]).out;
    for wanted in
        ["request 2 to claude-code/sonnet", "    I will look first.", "call read\n    path: Notes/a.md"]
    {
        assert_has(&printed, wanted);
    }
}

#[test_with::env(LOOPVAULT_TEST_PROGRAMS)]
#[test]
fn offline_its_slot_is_deferred() {
    let world = world("schedule: daily 9am");
    world.look("01T08:00");
    world.edit(
        "../lv/config.toml",
        &format!("\"{}\"", world.mock.url),
        &format!("\"http://127.0.0.1:{}\"", closed_port()),
    );
    assert_has(world.look("01T09:00"), "deferred until Mon 09:01: claude-code/sonnet cannot be reached");
    assert_eq!(world.cards("alert").len(), 0);
}

#[test_with::env(LOOPVAULT_TEST_PROGRAMS)]
#[test]
fn with_a_subscriptions_token_and_at_its_limit_the_slot_is_deferred_until_the_reset() {
    let world = world("schedule: daily 9am");
    world.export("KEY", "sk-ant-oat01-invented");
    world.look("01T08:00");
    let reset = "2027-03-01T11:30:20Z".parse::<jiff::Timestamp>().unwrap().as_second();
    let limit = "anthropic-ratelimit-unified";
    let headers = format!(
        "{limit}-status: rejected\r\n{limit}-reset: {reset}\r\n{limit}-representative-claim: five_hour\r\n"
    );
    world.mock.script([
        Step::Http(
            429,
            headers,
            r#"{"type":"error","error":{"type":"rate_limit_error","message":"x"}}"#.into(),
        ),
        say("Done."),
    ]);

    assert_has(world.look("01T09:00"), "deferred until Mon 11:30: claude-code/sonnet is at its usage limit");
    assert_eq!(world.mock.requests()[0].headers["authorization"], "Bearer sk-ant-oat01-invented");
    world.look("01T11:31");
    assert_eq!((world.statuses().as_str(), world.cards("alert").len()), ("ok", 0));
}

#[test_with::env(LOOPVAULT_TEST_PROGRAMS)]
#[test]
fn signed_out_it_is_a_problem_for_check_and_a_run_says_how_to_sign_in() {
    let world = world("");
    assert_eq!(world.json(&["check"])["problems"], json!([]));
    world.edit("../lv/config.toml", "key = { env = \"KEY\" }", "");
    assert_has(&world.json(&["check"])["problems"], "Claude Code is not signed in");
    assert_has(world.receipt(&world.run([])), "claude setup-token");
}
