//! `check --live`.

use crate::support::*;

/// Calls the tool, and then repeats its result.
fn obedient(request: &Value) -> Step {
    let last = request["messages"].as_array().unwrap().last().unwrap();
    if last["role"] == "tool" {
        say(&last["content"].to_string())
    } else {
        call("get_code", json!({"name": "a"}))
    }
}

#[test_with::executable(python3)]
#[test]
fn each_model_server_and_secret_is_proven_once_and_the_cost_is_said_first() {
    let world = World::with_loop("fallbacks: [mock/second]\nallow_secrets: [TOKEN]", "Job.");
    world.add_loop("other", "", "Job.");
    world.install("server", crate::mcp::SERVER);
    world.configure(
        "[secrets]\nTOKEN = { command = \"echo invented-token\" }\n[mcp.s]\ncommand = [\"server\"]",
    );
    world.mock.always(obedient);
    assert_eq!((world.cli(&["check"]).code, world.mock.requests().len()), (0, 0));

    let ran = world.cli(&["check", "--live"]);
    assert_eq!((ran.code, world.mock.requests().len()), (0, 4), "{ran:?}");
    assert_has(ran.err, "mock/m, mock/second: about 1600 tokens");
    for line in [
        "secret TOKEN: can be read",
        "mcp s: offers",
        "model mock/second: called a tool and used its result, for 240 tokens",
    ] {
        assert_has(&ran.out, line);
    }
    assert!(world.mock.requests().iter().all(|request| request.size < 1000));

    let only = world.json(&["check", "other", "--live"]);
    assert_eq!(
        only["live"].as_array().unwrap().iter().map(|it| text(&it["name"])).collect::<Vec<_>>(),
        ["mock/m"]
    );
}

#[test]
fn whatever_does_not_work_is_a_problem_that_names_the_cause() {
    let world = World::with_loop("", "Job.");
    world.configure(
        "[secrets]\nGONE = { env = \"GONE\" }\n[mcp.t]\ncommand = [\"sh\", \"-c\", \"echo no token >&2\"]",
    );
    let get = || call("get_code", json!({"name": "a"}));
    for (steps, cause) in [
        (vec![say("Sure.")], "mock/m made no tool call"),
        (vec![get(), say("It is 1.")], "did not use its tool's result"),
        (vec![get(), get(), get(), get()], "went on calling"),
        (
            vec![http(401, r#"{"error":{"message":"Wrong key."}}"#)],
            "did not accept the key (401): Wrong key.",
        ),
    ] {
        world.mock.script(steps);
        let checked = world.json(&["check", "--live"]);
        [cause, "GONE is not set", "no token"]
            .iter()
            .for_each(|words| assert_has(&checked["problems"], words));
        assert!(checked["live"].as_array().unwrap().iter().all(|proof| proof["ok"] == false));
    }
}

#[test]
fn it_counts_against_the_daily_budget_and_obeys_it() {
    let world = World::with_loop("", "Job.");
    world.setting("max_daily_tokens: 200");
    world.mock.always(obedient);
    assert_eq!(world.cli(&["check", "--live"]).code, 0);
    assert_has(world.cli(&["check", "--live"]).out, "240 tokens today");
    assert_eq!(world.mock.requests().len(), 2);
}
