//! The owner's scripts: gate, job and verify.

use crate::support::*;

#[test]
fn a_silent_gate_skips_with_no_model_call_and_no_folder() {
    for gate in ["\"true\"", "grep -c nothing LOOP.md | grep 99", "echo; echo warning >&2"] {
        let world = World::with_loop(&format!("gate: {gate}"), "Job.");
        let report = world.run([]);
        assert_ends(&report, "skipped", "gate");
        assert_eq!((world.files("Loops").len(), &report["run"]), (1, &Value::Null));
    }
}

#[test]
fn any_other_end_of_a_gate_fails_the_run() {
    for (gate, reason) in [
        ("exit 2", "exited with 2"),
        ("echo Traceback >&2; exit 1", "Traceback"),
        ("echo half; exit 1", "exited with 1"),
        ("./missing.sh", "exited with 127"),
        ("yes | head -c 2000000", "more than 1 MB"),
    ] {
        let world = World::with_loop(&format!("gate: {gate}"), "Job.");
        let report = world.run([]);
        assert_ends(&report, "failed", reason);
        assert_has(&report["reason"], "Loops/l/LOOP.md:3");
    }
}

#[test]
fn a_script_gets_only_what_is_listed_and_its_secrets_are_redacted() {
    let world = World::with_loop(
        "script: env; pwd; cat\ngate: echo from the gate\nallow_secrets: TOKEN\nparam_look-back: $(touch pwned)",
        "",
    );
    world.export("LEAK", "from the shell");
    world
        .configure("[secrets]\nTOKEN = { command = \"echo invented-token-42\" }\nOTHER = { env = \"LEAK\" }");
    world.at("2027-03-01T09:00:00Z").run([]);
    world.at("2027-03-02T09:00:00Z").run([]);
    assert_has(world.read("Loops/l/runs/2027-03-01/01-result.md"), "LOOPVAULT_SINCE=\n");
    let output = world.read("Loops/l/runs/2027-03-02/01-result.md");
    let mut names: Vec<_> = output
        .lines()
        .filter_map(|line| Some(line.split_once('=')?.0))
        .filter(|name| !["PWD", "OLDPWD", "SHLVL", "_"].contains(name))
        .collect();
    names.sort();
    assert_eq!(
        names,
        [
            "HOME",
            "LOOPVAULT_HOME",
            "LOOPVAULT_PARAM_LOOK_BACK",
            "LOOPVAULT_SINCE",
            "LOOPVAULT_VAULT",
            "PATH",
            "TOKEN"
        ]
    );
    for part in [
        "TOKEN=(redacted)",
        "LOOPVAULT_SINCE=2027-03-01T09:00:",
        "=$(touch pwned)",
        "my vault/Loops/l\nfrom the gate",
    ] {
        assert_has(&output, part);
    }
}

#[test]
fn since_is_the_last_good_run_even_without_the_state_folder() {
    let world = World::with_loop("gate: echo \"since $LOOPVAULT_SINCE\"", "Job.");
    world.at("2027-03-01T09:00:00Z").run([say("Done.")]);
    world.at("2027-03-02T09:00:00Z").run([say(""), say("")]);
    world.lose_state();
    world.at("2027-03-03T09:00:00Z").run([say("Done.")]);
    assert_has(world.mock.told(0), "# Input\nsince 2027-03-01T09:00:");
}

#[test]
fn verify_gets_the_result_as_data() {
    let world = World::with_loop("verify: cat > seen.json", "Job.");
    world.run([call("propose", json!({"title": "T", "summary": ""})), say("$(touch pwned) `x`")]);
    let seen: Value = serde_json::from_str(&world.read("Loops/l/seen.json")).unwrap();
    assert_eq!(
        (&seen["result"], &seen["proposals"][0]["title"]),
        (&json!("$(touch pwned) `x`"), &json!("T"))
    );
}

#[test_with::executable(ps)]
#[test]
fn a_timeout_or_a_kill_takes_the_whole_process_group() {
    require(&["ps"]);
    let world = World::with_loop("script: sleep 999 & echo $! > pid; wait\ntimeout: 2s", "");
    assert_ends(&world.run([]), "failed", "ran out of time");
    eventually("the child's end", || !is_alive(&world.read("Loops/l/pid")));

    world.write("Loops/l/pid", "");
    let run = world.background(&["run", "l", "--set", "timeout=1h"]);
    eventually("the script's start", || world.read("Loops/l/pid").ends_with('\n'));
    assert!(is_alive(&world.read("Loops/l/pid")));
    drop(run);
    eventually("the child's end", || !is_alive(&world.read("Loops/l/pid")));
}
