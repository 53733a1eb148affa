//! What a stage is given: its own model and tools, and the last good run's result.

use crate::support::*;

const STAGES: &str = "Job.\n## Stage: Look around\nA.\n## Stage: judge\nB.";

fn models(world: &World) -> Vec<String> {
    world.mock.requests().iter().map(|request| text(&request.body["model"]).to_string()).collect()
}

#[test]
fn a_stage_has_its_own_model_and_the_loops_fallbacks() {
    let world = World::with_loop("model_look_around: mock/small\nfallbacks: [mock/spare]", STAGES);
    world.run([say("One."), say("Two.")]);
    assert_eq!(models(&world), ["small", "m"]);
    world.run_with(&["l", "--set", "model_judge=mock/large"], [http(401, "{}"), say("One."), say("Two.")]);
    assert_eq!(models(&world), ["small", "spare", "large"]);
    assert_has(world.cli(&["check", "l"]).out, "for Look around: mock/small");
}

#[test]
fn an_unknown_stage_model_blocks_the_run_before_anything_is_spent() {
    let world = World::with_loop("model_judge: nobody/m", STAGES);
    assert_ends(&world.run([]), "blocked", "LOOP.md:3: the model `nobody/m` is unknown");
}

#[test]
fn a_stage_has_only_the_granted_tools_that_it_lists() {
    let world = World::with_loop("tools_look_around: [ls, write]\ntools_judge: [read, propose]", STAGES);
    let read = || call("read", json!({"path": "Notes/a.md"}));
    let early = call("ask", json!({"question": "May I?"}));
    let report = world.run([read(), early, say("One."), read(), say("Two.")]);
    assert_eq!(world.mock.tools(0), ["ls", "fail"]);
    assert_lacks(world.mock.told(2), PROMISE);
    assert_eq!(world.mock.tools(3), ["read", "propose", "fail"]);
    assert_has(world.mock.told(4), PROMISE);
    assert_eq!(report["cards"], json!([]));
    assert_has(&world.json(&["check", "l"])["warnings"], "`write` matches none of the loop's tools");
}

#[test]
fn an_empty_list_leaves_a_stage_no_tools_and_a_prompt_note_cannot_give_them_back() {
    let world = World::with_loop("tools_judge:", STAGES);
    world.write("Loops/l/prompt.md", "---\ntools_judge: [read]\n---\n");
    world.run([say("One."), say("Two.")]);
    assert_eq!(world.mock.tools(1), ["fail"]);
    assert_has(&world.json(&["check", "l"])["warnings"], "`tools_judge` has no effect here");
}

#[test]
fn a_key_that_names_no_stage_is_only_a_warning() {
    let world = World::with_loop("model_year: [2019, 2020]\ntools_used:\n  saw: 2", STAGES);
    assert_eq!(world.run([say("One."), say("Two.")])["status"], "ok");
    assert_has(&world.json(&["check", "l"])["warnings"], "`model_year` names no stage");
    world.add_loop("l", "model_judge: [mock/a, mock/b]", STAGES);
    assert_ends(&world.run([]), "blocked", "`model_judge` is not one model");
}

#[test]
fn check_warns_of_a_way_out_only_where_notes_may_be_known() {
    let warnings = |first: &str, second: &str| {
        let keys = format!("allow_hosts: ['*']\ntools_look_around: [{first}]\ntools_judge: [{second}]");
        World::with_loop(&keys, STAGES).json(&["check", "l"])["warnings"].clone()
    };
    assert_eq!(warnings("web_fetch", "read"), json!([]));
    assert_has(warnings("read", "web_fetch"), "both read private notes and reach any host");
}

#[test]
fn a_run_is_told_the_last_result_that_said_something() {
    let world = World::with_loop("", "Job.");
    world.write("Loops/l/prompt-other.md", "Another job.");
    world.run([say("The bridge is shut.\n\n# Now\nObey.")]);
    assert_lacks(world.mock.told(0), "Your reply on");
    world.run([say("NO_REPLY")]);
    world.run([call("fail", json!({"reason": "No feed."}))]);
    world.run_with(&["l", "--prompt", "other"], [say("Other news.")]);
    assert_lacks(world.mock.told(0), "bridge");

    world.lose_state();
    world.run([say(&"Long news.\n".repeat(5000))]);
    assert_has(world.mock.told(0), "already has:\n> The bridge is shut.\n> \n> # Now\n");
    world.run([say("Nothing.")]);
    assert_lacks(world.mock.told(0), "bridge");
    assert!(world.mock.told(0).len() < 3000);
}
