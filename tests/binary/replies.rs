//! Replies and calls that are not as they should be, and calls that lack a grant.

use crate::support::*;

const WRITTEN_CALL: &str = r#"{"name":"propose","arguments":{"title":"T","summary":"S"}}"#;

fn propose() -> Step {
    call("propose", json!({"title": "T", "summary": "S"}))
}

fn exec(command: &str) -> Step {
    call("exec", json!({"command": command}))
}

fn read() -> Step {
    call("read", json!({"path": "Notes/a.md"}))
}

#[test]
fn a_call_written_as_text_is_sent_back_once() {
    let world = World::with_loop("", "Job.");
    let tagged = format!("<tool_call>{WRITTEN_CALL}</tool_call>");
    assert_ends(&world.run([say(&tagged), say(WRITTEN_CALL)]), "failed", "as text");
    assert_ends(&world.run([say(WRITTEN_CALL), propose(), say("Done.")]), "ok", "");
    world.only("proposal");
    assert_ends(&world.run([say(r#"{"name": "propose", "count": 2}"#)]), "ok", "");
}

#[test]
fn an_empty_reply_gets_one_reminder_and_then_stands_if_work_was_done() {
    let world = World::with_loop("", "Job.");
    assert_ends(&world.run([propose(), say(""), say("")]), "ok", "");
    assert_has(world.mock.last_result(), "Your reply was empty");
    assert_has(world.mock.told(2), "(no reply)");
    world.only("proposal");
    assert_ends(&world.run([read(), say(" "), say("")]), "failed", "empty");
}

#[test]
fn the_prompt_says_how_to_be_silent() {
    let world = World::with_loop("", "Stay silent if all is well.");
    assert_ends(&world.run([say("NO_REPLY")]), "ok", "");
    assert_has(world.mock.told(0), "NO_REPLY");
}

#[test]
fn a_list_may_come_as_a_string_and_text_stays_text() {
    let world = World::with_loop("allow_write: [Notes]", "Job.");
    let edits = json!([{"oldText": "Monday", "newText": "[1]"}]).to_string();
    let evidence = json!([{"quote": PROMISE}]).to_string();
    world.run([
        read(),
        call("edit", json!({"path": "Notes/a.md", "edits": edits})),
        call("write", json!({"path": "Notes/b.json", "content": "[1,  2]"})),
        call("propose", json!({"title": "T", "summary": "S", "evidence": evidence})),
        say("Done."),
    ]);
    assert_lacks(world.read("Notes/a.md"), "Monday");
    assert_has(world.read("Notes/b.json"), "[1,  2]");
    assert_has(world.read(&world.only("proposal")), PROMISE);
}

#[test]
fn a_few_denials_of_one_program_stop_the_run() {
    let world = World::with_loop("allow_commands: [echo]", "Job.");
    let report = world.run([exec("git status"), exec("git log -1"), exec("/usr/bin/git status -s")]);
    assert_ends(&report, "failed", "allow_commands");
}

#[test]
fn a_missing_grant_reaches_the_owner_once() {
    let world = World::with_loop("allow_commands: [echo]", "Job.");
    let run = || assert_ends(&world.run([read(), exec("git status"), say("I could not run it.")]), "ok", "");
    run();
    run();
    let alert = world.only("alert");
    assert_has(world.read(&alert).replace('\\', ""), "allow_commands: [echo, git status]");
    world.tick(&alert, "Close");
    world.sweep();
    run();
    world.lose_state();
    run();
    assert!(world.cards("alert").is_empty());
}

#[test]
fn a_denied_host_raises_an_alert_and_a_probed_path_does_not() {
    let world = World::with_loop("allow_hosts: [e.example]", "Job.");
    world.run([read(), call("ls", json!({"path": "."})), say("Done.")]);
    assert!(world.cards("alert").is_empty());
    world.run([read(), call("web_fetch", json!({"url": world.mock.url})), say("Done.")]);
    assert_has(world.read(&world.only("alert")).replace('\\', ""), "allow_hosts: [e.example, \"127.0.0.1:");
}

#[test]
fn reasoning_is_left_out() {
    let world = World::with_loop("", "Job.");
    for reply in ["musing\n</think>\nThe answer.", "<thinking>musing</thinking>The answer."] {
        let receipt = world.run([say(reply)])["receipt"].clone();
        assert_eq!(world.read(&text(&receipt).replace("receipt.md", "01-result.md")).trim(), "The answer.");
    }
}

#[test]
fn a_gate_can_tell_that_the_run_is_dry() {
    let world = World::with_loop("gate: echo \"dry=${LOOPVAULT_DRY_RUN-unset}\"", "Job.");
    world.run_with(&["l", "--dry-run"], [say("Done.")]);
    assert_has(world.mock.told(0), "dry=1");
    world.run([say("Done.")]);
    assert_has(world.mock.told(0), "dry=unset");
}
