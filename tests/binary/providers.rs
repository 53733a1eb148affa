//! Each provider's wire, and what happens when a provider fails.

use crate::support::*;

const KEY: &str = "invented-key-0123456789";

/// A provider's name, what its config needs besides an address, and the path after the address.
pub const PROVIDERS: [(&str, &str, &str); 7] = [
    ("anthropic", "", "/v1/messages"),
    ("openai", "", "/responses"),
    ("openai", "api = \"openai-chat\"", "/chat/completions"),
    ("gemini", "", "/v1beta/models/m:streamGenerateContent"),
    ("openrouter", "", "/chat/completions"),
    ("ollama", "", "/api/chat"),
    ("lab", "api = \"openai-chat\"", "/chat/completions"),
];

pub fn world_with(provider: &str, extra: &str, model: &str) -> World {
    let world = World::with_loop(&format!("model: {provider}/{model}"), "Read the note.");
    world.export("THE_KEY", KEY);
    world.configure(&format!(
        "[providers.{provider}]\nbase_url = \"{}\"\nkey = {{ env = \"THE_KEY\" }}\n{extra}",
        world.mock.url
    ));
    world
}

pub fn read_note() -> Step {
    call("read", json!({"path": "Notes/a.md"}))
}

#[test]
fn every_wire_streams_a_tool_call_its_result_and_usage() {
    for (provider, extra, path) in PROVIDERS {
        let world = world_with(provider, extra, "m");
        let report = world.run([read_note(), say("It is about a budget.")]);
        assert_ends(&report, "ok", "");
        let requests = world.mock.requests();
        assert!(requests[0].path.starts_with(path), "{provider}: {}", requests[0].path);
        assert_has(format!("{:?}", requests[0].headers), KEY);
        assert!(requests[0].body["stream"] == true || provider == "gemini", "{provider}");
        assert!(requests[0].size <= 4000, "{provider}: the first request is {} bytes", requests[0].size);
        assert_has(&requests[1].body, PROMISE);
        assert_has(
            world.read(&format!("Loops/l/runs/{}/01-result.md", &text(&report["run"])[2..])),
            "It is about a budget.",
        );
        assert_has(
            world.receipt(&report),
            &format!("model: {provider}/m\nlaps: 2\ntokens: 240\ninput_tokens: 200\n"),
        );
        assert_has(
            world.receipt(&report),
            if provider == "ollama" { "cached_tokens: 0" } else { "cached_tokens: 80" },
        );
    }
}

#[test]
fn each_provider_gets_the_options_that_it_needs() {
    let second_request = |provider, model| {
        let world = world_with(provider, "", model);
        world.run([read_note(), say("Done.")]);
        world.mock.requests().remove(1).body
    };
    assert_eq!(
        second_request("anthropic", "claude-haiku-4-5")["system"][0]["cache_control"]["type"],
        "ephemeral"
    );
    assert_has(second_request("openrouter", "anthropic/claude-sonnet-4.5"), "cache_control");
    assert_eq!(second_request("openai", "m")["store"], false);
    assert_has(second_request("gemini", "m"), "c2lnbmVk");
    let ollama = second_request("ollama", "m");
    assert_eq!((&ollama["options"]["num_ctx"], &ollama["truncate"]), (&json!(8192), &json!(false)));
}

#[test]
fn on_every_wire_a_cut_call_does_not_run_and_a_stream_that_ends_early_is_asked_again() {
    for (provider, extra, _) in PROVIDERS {
        let world = world_with(provider, extra, "m");
        let report =
            world.run([read_note().cut(), say("Half a thought").halved(), read_note(), say("Done.")]);
        assert_ends(&report, "ok", "");
        let requests = world.mock.requests();
        assert_has(&requests[1].body, "cut off");
        assert_lacks(&requests[1].body, PROMISE);
        assert_eq!(requests[1].body, requests[2].body, "{provider}");
    }
}

#[test_with::path("../shared/data/llama-server")]
#[test]
fn llama_servers_captures_replay() {
    for (file, api) in [("chat", "openai-chat"), ("responses", "openai-responses"), ("messages", "anthropic")]
    {
        let path = shared(&format!("llama-server/{file}-stream-toolcall.txt"));
        let capture =
            std::fs::read_to_string(path).unwrap().replace("\r\n", "\n").replace("read_file", "read");
        let stream = capture.split_once("### RESPONSE").unwrap().1.split_once("\n\n").unwrap().1;
        let world = world_with("lab", &format!("api = \"{api}\""), "m");
        world.add_loop("l", "model: lab/m\nallow_read: [.]", "Read the file notes.md");
        world.write("notes.md", "hello-from-note");
        assert_ends(
            &world.run([
                Step::Http(200, "content-type: text/event-stream\r\n".into(), stream.into()),
                say("Done."),
            ]),
            "ok",
            "",
        );
        assert_has(&world.mock.requests()[1].body, "hello-from-note");
    }
}

#[test_with::path("../shared/data/llama-server")]
#[test]
fn llama_servers_cut_off_call_does_not_run() {
    let path = shared("llama-server/chat-toolcall-truncated.txt");
    let capture = std::fs::read_to_string(path).unwrap().replace("read_file", "ls");
    // It was captured whole, and we stream, so its message becomes one delta.
    let body = capture.split_once("\n{\"choices").map(|(_, rest)| format!("{{\"choices{rest}")).unwrap();
    let mut chunk = serde_json::Deserializer::from_str(&body).into_iter::<Value>().next().unwrap().unwrap();
    chunk["object"] = json!("chat.completion.chunk");
    let choice = chunk["choices"][0].as_object_mut().unwrap();
    let mut delta = choice.remove("message").unwrap();
    delta["tool_calls"][0]["index"] = json!(0);
    choice.insert("delta".into(), delta);
    let world = World::with_loop("allow_read: [.]", "Job.");
    world.run([
        Step::Http(
            200,
            "content-type: text/event-stream\r\n".into(),
            format!("data: {chunk}\n\ndata: [DONE]\n\n"),
        ),
        say("Done."),
    ]);
    assert_has(world.mock.last_result(), "did not run: the reply was cut off");
}

#[test]
fn arguments_that_are_not_json_do_not_run() {
    let world = World::with_loop("", "Job.");
    world.run([calls(&[("read", r#"{"path": "Notes/a.md"#)]), say("Done.")]);
    assert_has(world.mock.last_result(), "did not run");
}

/// A call as a model makes it under `tool_calls = "schema"`.
fn step(tool: &str, arguments: Value) -> Step {
    say(&json!({"call": {"tool": tool, "arguments": arguments}}).to_string())
}

#[test]
fn a_small_model_calls_tools_through_a_schema() {
    for (provider, member) in [("ollama", "/format"), ("lab", "/response_format/json_schema/schema")] {
        let world = world_with(provider, "", "m");
        world.configure(&format!("[models.\"{provider}/m\"]\ntool_calls = \"schema\""));
        let report = world.run([
            step("read", json!({"path": "Notes/a.md", "offset": null})),
            say("{\"call\": {\"tool\": \"prop").cut(),
            step("propose", json!({"title": "Send it", "summary": "s", "evidence": [{"quote": PROMISE}]})),
            step("finish", json!({"reply": "One card."})),
        ]);
        assert_eq!((&report["status"], report["cards"].as_array().unwrap().len()), (&json!("ok"), 1));
        let first = &world.mock.requests()[0].body;
        assert!(first.get("tools").is_none() && first.pointer(member).is_some(), "{first}");
        assert_lacks(world.mock.told(0), "call finish and give it");
        assert_has(world.mock.told(1).rsplit(PROMISE).next().unwrap(), "call finish and give it");
        assert_has(world.mock.told(2), "cut off");
    }
}

#[test]
fn a_small_model_that_repeats_a_call_loses_that_tool_for_one_lap() {
    let world = world_with("ollama", "", "m");
    world.configure("[models.\"ollama/m\"]\ntool_calls = \"schema\"");
    let (search, ls) =
        (|| step("search_notes", json!({"query": "big"})), step("ls", json!({"path": "Notes"})));
    assert_ends(&world.run([search(), search(), ls, step("finish", json!({"reply": "Done."}))]), "ok", "");
    let requests = world.mock.requests();
    let offered: Vec<_> =
        requests.iter().map(|it| it.body["format"].to_string().contains("search_notes")).collect();
    assert_eq!(offered, [true, true, false, true]);
}

#[test]
fn a_refusal_fails_at_once_with_its_body_and_raises_one_alert() {
    for status in [402, 403, 404] {
        let world = world_with("lab", "", "m");
        for attempt in 0..3 {
            let report = world.run([http(
                status,
                &format!(r#"{{"error":{{"message":"no credit for {KEY}","request":"{attempt}"}}}}"#),
            )]);
            assert_ends(&report, "failed", &status.to_string());
            assert_has(world.receipt(&report), "no credit for (redacted)");
        }
        assert_has(world.read(&world.only("alert")), "no credit");
    }
}

#[test]
fn a_busy_provider_is_waited_for_and_no_tool_runs_twice() {
    let world = World::with_loop("", "Job.");
    let note = world.path("Notes/a.md");
    let limited = Step::Http(429, "retry-after: 0\r\n".into(), "{}".into())
        .after(move || std::fs::write(note, "changed").unwrap());
    let report = world.run([
        read_note(),
        limited,
        http(503, r#"{"error":{"message":"Loading model"}}"#),
        say("Done."),
    ]);
    assert_ends(&report, "ok", "");
    assert_has(world.mock.last_result(), PROMISE);
    assert_has(world.receipt(&report), "Asked again after 0ms");
}

#[test]
fn silence_is_retried_and_then_the_fallback_takes_over_mid_conversation() {
    let world = world_with("anthropic", "idle_timeout = 1", "m");
    world.add_loop("l", "model: anthropic/m\nfallbacks: [mock/second]", "Job.");
    let report = world.run([read_note(), Step::Silence, Step::Silence, say("Done.")]);
    assert_ends(&report, "ok", "");
    assert_has(world.mock.last_result(), PROMISE);
    assert_has(world.receipt(&report), "model: \"anthropic/m, mock/second\"");
}

const OVERFLOW: &str = r#"{"error":{"message":"This model's maximum context length is 900 tokens","code":"context_length_exceeded"}}"#;

#[test]
fn an_overflow_is_compacted_with_no_tools_and_retried() {
    let world = World::with_loop("", "Job.");
    world.write("Notes/big.md", "filler words\n".repeat(1500));
    let report = world.run([
        call("read", json!({"path": "Notes/big.md"})),
        read_note(),
        http(400, OVERFLOW),
        say("It was filler."),
        say("Done."),
    ]);
    assert_ends(&report, "ok", "");
    assert!(world.mock.tools(3).is_empty());
    let retried = world.mock.told(4);
    assert!(
        retried.contains("It was filler.") && retried.contains(PROMISE) && !retried.contains("filler words"),
        "{retried}"
    );
}

#[test]
fn a_known_window_is_compacted_before_it_fills() {
    let world = World::with_loop("", "Job.");
    world.configure("[models.\"mock/m\"]\ncontext_window = 4000");
    assert_ends(&world.run([read_note().using(3500), say("The summary."), say("Done.")]), "ok", "");
    assert!(world.mock.tools(1).is_empty());
    assert_has(world.mock.told(2), "The summary.");
}

#[test]
fn what_cannot_be_made_to_fit_fails_with_the_sizes() {
    let world = World::with_loop("", "Job.");
    assert_ends(&world.run([http(400, OVERFLOW)]), "failed", "the prompt alone is");
    assert_ends(
        &world.run([read_note(), http(400, OVERFLOW), http(400, OVERFLOW)]),
        "failed",
        "tokens, in a window of unknown size, and summarising it failed",
    );
    world.configure("[models.\"mock/m\"]\ncontext_window = 100");
    assert_ends(&world.run([]), "failed", "its window is 100 tokens");
}

#[test]
fn thinking_is_asked_for_and_never_saved() {
    let world = World::with_loop("thinking: low", "Job.");
    let report = world.run([say("<think>private musing</think>\nThe answer.")]);
    assert_eq!(world.mock.requests()[0].body["reasoning_effort"], "low");
    assert_eq!(world.read(&text(&report["receipt"]).replace("receipt", "01-result")), "The answer.\n");
}

#[test]
fn a_server_that_is_not_there_is_said_to_be_unreachable() {
    let world = World::with_loop("model: lab/m", "Job.");
    world.configure(&format!("[providers.lab]\nbase_url = \"http://127.0.0.1:{}\"", closed_port()));
    assert_ends(&world.run([]), "failed", "lab/m cannot be reached: Connection refused");
}

#[test]
fn cost_comes_from_the_configs_prices_or_else_the_provider() {
    let world = world_with("openrouter", "", "m");
    let chunk = json!({"choices": [{"index": 0, "delta": {"content": "Done."}, "finish_reason": "stop"}], "usage": {"prompt_tokens": 1_000_000, "completion_tokens": 100_000, "cost": 0.25, "prompt_tokens_details": {"cached_tokens": 500_000}}});
    let reply = || {
        Step::Http(
            200,
            "content-type: text/event-stream\r\n".into(),
            format!("data: {chunk}\n\ndata: [DONE]\n\n"),
        )
    };
    assert_eq!(world.run([reply()])["cost"], 0.25);
    world.configure("[models.\"openrouter/m\"]\ninput_price = 2.0\ncached_price = 1.0\noutput_price = 10.0");
    assert_eq!(world.run([reply()])["cost"], 2.5);
    world.setting("max_daily_cost: 2.75");
    assert_ends(&world.run([]), "blocked", "$2.75 today");
}
