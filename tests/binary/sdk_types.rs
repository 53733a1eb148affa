//! What is sent to each hosted provider, against the types in that maker's own Python SDK.

use std::process::Command;

use crate::support::*;

/// A provider, its `api` if that is not the usual one, and a model.
const MODELS: [(&str, &str, &str); 8] = [
    ("anthropic", "", "claude-sonnet-5-5"),
    ("anthropic", "", "claude-haiku-4-5"),
    ("anthropic", "", "claude-of-next-year"),
    ("openai", "", "gpt-5.4-mini"),
    ("openai", "api = \"openai-chat\"", "gpt-5"),
    ("openai", "api = \"openai-chat\"", "gpt-4o"),
    ("gemini", "", "gemini-flash-latest"),
    ("gemini", "", "gemini-2.5-flash"),
];

/// One conversation has them all: the first call, thinking, a result, an image and a compaction. In a second,
/// the model takes over from another.
fn requests(provider: &str, api: &str, model: &str) -> Vec<Value> {
    let name = format!("{provider}/{model}");
    let tools = "allow_tools: [s__*, read, propose, ask, edit]\nallow_write: [Notes]\nthinking: medium";
    let world = World::with_loop(&format!("model: {name}\n{tools}"), "Job.");
    world.install("server", crate::mcp::SERVER);
    world.configure(&format!(
        "[mcp.s]\ncommand = [\"server\"]\n[providers.{provider}]\nbase_url = \"{}\"\n{api}",
        world.mock.url
    ));
    let read = |path: &str| call("read", json!({"path": path}));
    let photo = || call("s__whoami", json!({"photo": true}));

    let steps = [
        read("Notes/a.md").thinking(),
        read("Notes/none.md").saying("Next."),
        photo(),
        http(413, "{}"),
        say("A summary."),
        say("Done."),
    ];
    assert_ends(&world.run(steps), "ok", "");
    let mut requests = world.mock.requests();
    assert_eq!(requests[3].text.contains("iVBORw0KGgo="), model != "claude-of-next-year", "{name}");
    assert!(
        !api.is_empty() || requests[1].text.contains("c2lnbmVk"),
        "{name} is not given its thinking back"
    );

    world.add_loop("l", &format!("model: mock/m\nfallbacks: [{name}]\n{tools}"), "Job.");
    assert_ends(
        &world.run([read("Notes/a.md").saying("First."), photo(), http(402, "{}"), say("Done.")]),
        "ok",
        "",
    );
    requests.extend(world.mock.requests().pop());

    let labels =
        ["first call", "tool result", "tool error", "image", "compaction", "after compaction", "fallback"];
    let labelled = requests.into_iter().zip(labels);
    labelled.map(|(it, label)| json!({"label": format!("{name}, {label}"), "path": it.path, "headers": it.headers, "body": it.body})).collect()
}

#[test_with::env(LOOPVAULT_TEST_PROGRAMS)]
#[test]
fn every_kind_of_request_has_the_makers_own_types() {
    let all = MODELS.iter().flat_map(|(provider, api, model)| requests(provider, api, model));
    let world = World::bare();
    world.write("requests", all.map(|request| format!("{request}\n")).collect::<String>());

    let mut python = Command::new(real_program("python-with-sdks"));
    python.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/sdk_requests.py"));
    python.stdin(std::fs::File::open(world.path("requests")).unwrap());
    let ran = finish(python);
    assert!(ran.out == "56 valid\n" && ran.err.is_empty(), "{}{}", ran.out, ran.err);
}
