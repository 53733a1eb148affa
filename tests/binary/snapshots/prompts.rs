//! Whole requests to the model.

use super::*;

/// Every member of a request, with text as text so that a diff can be read.
pub(super) fn pin_request(world: &World, name: &str, index: usize) {
    let request = world.mock.requests().remove(index);
    let Value::Object(mut rest) = request.body else { panic!("not an object: {}", request.text) };
    let mut take = |key| match rest.shift_remove(key) {
        Some(Value::Array(items)) => items,
        other => other.into_iter().collect(),
    };
    let mut parts = vec![];
    for mut message in take("messages") {
        let content = lift(&mut message, &["/content", "/content/0/text"]);
        parts.push(format!("==> message {message}\n{content}"));
    }
    for mut tool in take("tools") {
        let description = lift(&mut tool, &["/function/description"]);
        let schema = std::mem::replace(&mut tool["function"]["parameters"], json!("…"));
        parts.push(format!("==> tool {tool}\n{description}\n{schema:#}"));
    }
    pin(
        world,
        name,
        &format!("{}\n\n==> the rest, to {}\n{:#}", parts.join("\n\n"), request.path, json!(rest)),
    );
}

/// Takes out the text at the first of `pointers` that has any, and leaves a mark in its place.
fn lift(value: &mut Value, pointers: &[&str]) -> String {
    let pointer = pointers.iter().find(|pointer| value.pointer(pointer).is_some_and(Value::is_string));
    let lifted = pointer.map(|pointer| std::mem::replace(value.pointer_mut(pointer).unwrap(), json!("…")));
    lifted.as_ref().map(text).unwrap_or_default().to_string()
}

#[test]
fn a_plain_loop() {
    let world = plain("");
    world.run([say("Nothing.")]);
    pin_request(&world, "prompt_plain", 0);
}

#[test]
fn a_loop_with_a_gate_and_a_past() {
    let world = proposer("action_script: cat > /dev/null; echo sent");
    world.write("Loops/l/prompt.md", "Leave out promises to family.\n");
    world.write("Loops/l/excluded.md", "- Send the tax return\n");
    reply(&world, &propose_to(&world, "Ann"), "Reject", "She has it already.");
    sweep(on(&world, "01T10:00"), []);
    let card = propose_to(on(&world, "02T09:00"), "Bob");
    world.tick(&on(&world, "02T10:00").approve(&card), "Execute");
    sweep(on(&world, "02T11:00"), []);
    propose_to(on(&world, "03T09:00"), "Cy");
    let record = world.files("Loops/l/records").into_iter().find(|it| world.read(it).contains("Send Cy"));
    world.edit(&record.unwrap(), "invalid: false", "invalid: true");
    sweep(on(&world, "03T10:00"), []);
    on(&world, "04T09:00").run([
        proposal("Dana", "Here is the budget."),
        call("ask", json!({"question": "Mail or chat?", "options": ["Mail", "Chat"]})),
        call("handoff", json!({"text": "Look at April next."})),
        say("Proposed one."),
    ]);
    world.tick(&world.only("question"), "Mail");
    sweep(on(&world, "04T10:00"), []);
    on(&world, "05T09:00").run([say("Nothing new.")]);
    pin_request(&world, "prompt_gate_and_digest", 0);
}

#[test]
fn a_second_stage_and_what_its_tools_say() {
    let (world, _) = staged();
    pin_request(&world, "prompt_stage_1", 0);
    pin_request(&world, "prompt_stage_2", 2);
    let last = world.mock.requests().pop().unwrap().body;
    let results = last["messages"].as_array().unwrap().iter().filter(|message| message["role"] == "tool");
    let results: Vec<_> =
        results.map(|message| format!("==> result\n{}", text(&message["content"]))).collect();
    pin(&world, "prompt_tool_results", &results.join("\n\n"));
}

#[test]
fn a_revision() {
    let world = proposer("");
    reply(&world, &propose_to(&world, "Dana"), "Something else", "Make it shorter.");
    sweep(on(&world, "02T10:00"), [proposal("Dana", "Budget attached."), say("Shortened it.")]);
    pin_request(&world, "prompt_revision", 0);
}

#[test]
fn an_action() {
    let world =
        proposer("action_tools: [read, web_fetch]\naction_read: [Notes]\naction_hosts: [mail.example]");
    let card = propose_to(&world, "Dana");
    world.tick(&on(&world, "01T10:00").approve(&card), "Execute");
    sweep(on(&world, "02T11:00"), [call("done", json!({"outcome": "sent"}))]);
    pin_request(&world, "prompt_action", 0);
    pin_notes(&world, "receipt_action_agent", &["Loops/l/runs/2027-03-02/receipt.md"]);
}

#[test]
fn a_chat() {
    let world = World::new();
    on(&world, "01T09:00").cli(&["init"]);
    world.mock.script([say("The budget.")]);
    assert_eq!(world.cli(&["chat", "What did I promise?"]).out, "The budget.\n");
    pin_request(&world, "prompt_chat", 0);
}

#[test]
fn a_small_model_that_calls_tools_through_a_schema() {
    let world = plain("");
    world.configure("[models.\"mock/m\"]\ntool_calls = \"schema\"");
    let step = |tool, arguments| say(&json!({"call": {"tool": tool, "arguments": arguments}}).to_string());
    world.run([step("read", json!({"path": "Notes/a.md"})), step("finish", json!({"reply": "Nothing."}))]);
    pin_request(&world, "prompt_schema_calls", 0);
    pin(&world, "prompt_schema_calls_lap_2", &world.mock.told(1));
}

#[test]
fn the_project_runner() {
    const NOTE: &str = "Projects/Shed.md";
    let world = World::new();
    world.write(
        NOTE,
        "---\nphase: planning\n---\n# Shed\n## Objective\nBuild a shed by June.\n\n## Goals\n1. Pick a design\n\n\
         ## Current state\nNothing built.\n\n## Blockers\n- No permit\n- No timber\n",
    );
    on(&world, "01T09:00").cli(&["new", "shed", "--template", "project"]);
    let day = || {
        vec![
            call(
                "plan",
                json!({"objective_is_clear": true, "bottleneck": 2, "today_objective": "Find timber", "what": "List sellers.", "why": "No walls without it.", "success": "A list."}),
            ),
            say("Three sellers."),
            call(
                "writeback",
                json!({"execution_summary": "Listed them.", "findings": ["Oak costs most"], "state": "Sellers are known.", "next_action": "Ring a seller"}),
            ),
        ]
    };
    let review = call(
        "review",
        json!({"phase": "planning", "bottleneck": "Timber", "next_week_goal": "Order it", "progress": "Sellers", "activity": "None"}),
    );
    assert_ends(&world.run_with(&["shed"], day().into_iter().chain([review])), "ok", "");
    for (index, step) in ["plan", "work", "writeback", "review"].into_iter().enumerate() {
        pin_request(&world, &format!("prompt_project_{step}"), index);
    }
    let written = ["logs/2027-03-01 log", "reviews/2027-03-01 review", "runs/2027-03-01/receipt"];
    let [log, review, receipt] = written.map(|name| format!("Loops/shed/{name}.md"));
    pin_notes(&world, "project_notes", &[NOTE, &log, &review, &receipt]);
    assert_ends(&on(&world, "02T09:00").run_with(&["shed"], day()), "ok", "");
    pin_request(&world, "prompt_project_plan_day_2", 0);
}

#[test]
fn the_gardener_on_a_contradiction() {
    let world = crate::gardening::gardener();
    world.edit("Loops/l/LOOP.md", "param_ignore:", "model: mock/m\nparam_ignore:");
    let (old, new) = ("The boiler service is due every March.", "The boiler service is due every October.");
    world.write("Boiler.md", format!("---\ndate: 2027-01-01\n---\n{old}"));
    world.write("Boiler service.md", format!("---\ndate: 2027-02-01\n---\n{new}"));
    age_files(&world);
    let verdict =
        json!({"contradict": true, "quote_a": new, "quote_b": old, "summary": "The month differs."});
    on(&world, "01T09:00").run([call("verdict", verdict)]);
    pin_request(&world, "prompt_contradiction", 0);
    let card = world.cards("proposal").into_iter().find(|card| card.contains("disagree"));
    pin_notes(&world, "card_contradiction", &[&card.unwrap()]);
}
