//! What each kind of a provider's failure leads to: a retry, a deferral, a fallback or a plain alert.

use crate::providers::{PROVIDERS, read_note, world_with};
use crate::support::*;

fn scheduled(properties: &str) -> World {
    let world = World::with_loop(&format!("schedule: daily 9am\n{properties}"), "Job.");
    world.look("01T08:00");
    world
}

fn error(status: u16, error: Value) -> Step {
    http(status, &json!({"error": error}).to_string())
}

#[test]
fn a_reply_that_ends_for_an_unlisted_reason_is_retried_then_falls_back_then_fails() {
    for (provider, good, bad) in [
        ("gemini", "STOP", "MALFORMED_FUNCTION_CALL"),
        ("gemini", "STOP", "RECITATION"),
        ("gemini", "STOP", "OTHER"),
        ("lab", "stop", "error"),
        ("lab", "stop", "abort"),
        ("ollama", "stop", "unload"),
        ("anthropic", "end_turn", "schema_enforcement_failed"),
    ] {
        let world = world_with(provider, "", "m");
        let half = || say("Half a rep").replacing(&format!("\"{good}\""), &format!("\"{bad}\""));
        let report = world.run([half(), half(), half()]);
        assert_ends(&report, "failed", bad);
        assert_eq!(report["tokens"], 360, "{bad}: what the attempts cost is counted");

        world.write("Loops/l/prompt.md", "---\nfallbacks: [mock/m]\n---\n");
        assert_ends(&world.run([half(), half(), half(), say("Whole.")]), "ok", "");
    }
    for good in ["eos", "eos_token", "end_turn"] {
        let reply = say("Whole.").replacing("\"stop\"", &format!("\"{good}\""));
        assert_ends(&world_with("lab", "", "m").run([reply]), "ok", "");
    }
}

#[test]
fn a_blip_defers_the_slot_and_raises_no_alert() {
    let blips: [fn() -> Step; 2] = [|| http(500, "{}"), || say("Half a thought").halved()];
    for blip in blips {
        let world = scheduled("");
        world.mock.script([blip(), blip(), blip(), say("Done.")]);
        assert_has(world.look("01T09:00"), "deferred until Mon 09:01");
        world.look("01T09:02");
        assert_eq!((world.statuses().as_str(), world.cards("alert").len()), ("ok", 0));
    }
}

#[test]
fn a_provider_that_stays_down_is_asked_less_often_and_fails_at_the_end_of_catch_up() {
    let world = scheduled("catch_up: 1h");
    world
        .mock
        .always(|_| Step::Http(500, "retry-after: 0\r\n".into(), r#"{"error":{"message":"Down."}}"#.into()));
    world.look("01T09:00");
    assert_has(world.look("01T09:10"), "deferred until Mon 09:2");
    assert_has(world.look("01T09:30"), "deferred until Mon 09:45");
    world.look("01T09:50");
    assert_eq!(world.statuses(), "failed");
    assert_has(world.read(&world.only("alert")), "mock/m failed (500): Down.");
}

#[test]
fn a_long_retry_after_defers_the_slot_until_then_even_halfway() {
    let world = scheduled("timeout: 2h");
    let limited = Step::Http(429, "retry-after: 1800\r\n".into(), "{}".into());
    world.mock.script([read_note(), limited, say("Done.")]);
    assert_has(world.look("01T09:00"), "deferred until Mon 09:30");
    world.look("01T09:29");
    assert_eq!(world.mock.requests().len(), 2);
    world.look("01T09:31");
    assert_eq!((world.statuses().as_str(), world.cards("alert").len()), ("ok", 0));
}

#[test]
fn a_slot_is_deferred_if_any_of_its_models_will_come_back() {
    let world = scheduled("fallbacks: [mock/second]");
    world.mock.script([Step::Http(429, "retry-after: 600\r\n".into(), "{}".into()), http(402, "{}")]);
    let said = world.look("01T09:00");
    assert_has(&said, "deferred until Mon 09:10");
    assert_has(&said, "mock/second is out of credit");
}

#[test]
fn a_summary_that_meets_an_outage_is_deferred_too() {
    let world = scheduled("");
    let overflow = error(400, json!({"code": "context_length_exceeded"}));
    world.mock.script([read_note(), overflow, Step::Http(429, "retry-after: 600\r\n".into(), "{}".into())]);
    assert_has(world.look("01T09:00"), "deferred until Mon 09:10");
}

fn daily_quota() -> Step {
    let details = json!([{"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}]}, {"retryDelay": "3s"}]);
    error(
        429,
        json!({"code": 429, "status": "RESOURCE_EXHAUSTED", "message": "Said so.", "details": details}),
    )
}

#[test]
fn what_the_owner_must_mend_is_not_retried_and_the_alert_has_the_cause_and_the_providers_message() {
    let in_stream = json!({"type": "error", "error": {"type": "insufficient_quota", "code": "insufficient_quota", "message": "Said so."}});
    let cap = json!({"type": "rate_limit_error", "message": "Said so.", "details": {"error_code": "enforced_spend_limit_reached"}});
    for (provider, step, cause) in [
        (
            "anthropic",
            error(
                400,
                json!({"type": "invalid_request_error", "message": "Your credit balance is too low. Said so."}),
            ),
            "out of credit",
        ),
        ("anthropic", error(429, cap), "over a spend limit"),
        (
            "gemini",
            error(
                400,
                json!({"code": 400, "message": "Said so.", "details": [{"reason": "API_KEY_INVALID"}]}),
            ),
            "did not accept the key",
        ),
        ("gemini", daily_quota(), "at its usage limit"),
        (
            "openai",
            Step::Http(
                200,
                "content-type: text/event-stream\r\n".into(),
                format!("event: error\ndata: {in_stream}\n\n"),
            ),
            "out of credit",
        ),
    ] {
        let world = world_with(provider, "", "m");
        world.add_loop("l", &format!("model: {provider}/m\nschedule: daily 9am\ncatch_up: 2h"), "Job.");
        world.look("01T08:00");
        world.mock.script([step]);
        world.look("01T09:00");

        let alert = world.read(&world.only("alert"));
        assert!(alert.contains(cause) && alert.contains("Said so.") && !alert.contains('{'), "{alert}");
        assert_eq!(world.mock.requests().len(), 1, "{cause}");
    }
}

#[test]
fn a_daily_quota_defers_the_slot_until_midnight_in_california() {
    let world = world_with("gemini", "", "m");
    world.add_loop("l", "model: gemini/m\nschedule: daily 7am", "Job.");
    world.look("01T06:00");
    world.mock.script([daily_quota()]);
    assert_has(world.look("01T07:00"), "deferred until Mon 0");
    world.look("01T07:58");
    world.mock.script([say("Done.")]);
    assert_eq!(world.statuses(), "due");
    world.look("01T08:01");
    assert_eq!(world.statuses(), "ok");
}

#[test]
fn a_refusal_goes_to_the_fallback_and_keeps_the_providers_reason() {
    type Refusal = fn() -> Step;
    let refusals: [(&str, Refusal, &str); 5] = [
        (
            "anthropic",
            || {
                say("I").replacing(
                    "\"end_turn\"",
                    r#""refusal","stop_details":{"type":"refusal","explanation":"Not that."}"#,
                )
            },
            "Not that.",
        ),
        ("gemini", || say("I").replacing("\"STOP\"", "\"SAFETY\""), "SAFETY"),
        (
            "gemini",
            || {
                Step::Http(
                    200,
                    "content-type: text/event-stream\r\n".into(),
                    "data: {\"promptFeedback\":{\"blockReason\":\"BLOCKLIST\"}}\n\n".into(),
                )
            },
            "BLOCKLIST",
        ),
        ("lab", || say("Not that.").replacing("\"content\"", "\"refusal\""), "Not that."),
        (
            "openai",
            || say("Not that.").replacing(r#""type":"output_text","text""#, r#""type":"refusal","refusal""#),
            "Not that.",
        ),
    ];
    for (provider, refusal, reason) in refusals {
        let world = world_with(provider, "", "m");
        let report = world.run([refusal()]);
        assert_ends(&report, "failed", "declined to answer");
        assert_has(&report["reason"], reason);

        world.write("Loops/l/prompt.md", "---\nfallbacks: [mock/m]\n---\n");
        assert_has(world.receipt(&world.run([refusal(), say("Done.")])), reason);
    }
}

#[test]
fn pings_keep_a_long_think_alive() {
    let world = world_with("anthropic", "idle_timeout = 3", "m");
    assert_ends(&world.run([say("Done.").after_pings(25)]), "ok", "");
}

#[test]
fn an_address_keeps_its_query_and_no_key_is_ever_in_it() {
    for (provider, extra, path) in PROVIDERS {
        let world = world_with(provider, extra, "m");
        let address = format!("\"{}\"", world.mock.url);
        world.edit(
            "../lv/config.toml",
            &address,
            &format!("\"{}/d/?api-version=2025-01-01\"", world.mock.url),
        );
        assert_ends(&world.run([say("Done.")]), "ok", "");

        let request = world.mock.requests().remove(0);
        assert!(request.path.starts_with(&format!("/d{path}?")), "{}", request.path);
        assert!(
            request.path.ends_with("api-version=2025-01-01") && !request.path.contains("key"),
            "{}",
            request.path
        );
        let header = match provider {
            "gemini" => "x-goog-api-key",
            "anthropic" => "x-api-key",
            "ollama" => "authorization",
            _ => "api-key",
        };
        assert_has(&request.headers[header], "invented-key");
        assert_lacks(request.text, "eager_input_streaming");
    }
}

fn first_request(provider: &str, model: &str, thinking: &str, options: &str) -> Value {
    let world = world_with(provider, "", model);
    world.add_loop("l", &format!("model: {provider}/{model}\n{thinking}"), "Job.");
    world.configure(&format!("[models.\"{provider}/{model}\"]\n{options}"));
    assert_ends(&world.run([say("Done.")]), "ok", "");
    world.mock.requests().remove(0).body
}

#[test]
fn a_reply_has_a_sound_limit_which_the_config_can_set() {
    assert_eq!(first_request("anthropic", "claude-of-next-year", "", "")["max_tokens"], 32_000);
    assert_eq!(first_request("anthropic", "claude-haiku-4-5-20991231", "", "")["max_tokens"], 64_000);
    assert_eq!(first_request("openrouter", "anthropic/claude-sonnet-4.5", "", "")["max_tokens"], 16_000);
    for provider in ["anthropic", "openai", "gemini", "openrouter", "ollama", "lab"] {
        assert_has(first_request(provider, "m", "", "max_output_tokens = 12345"), ":12345");
    }
}

#[test]
fn a_level_of_thinking_that_the_model_lacks_becomes_the_nearest() {
    for (provider, model, level, place, sent) in [
        ("anthropic", "claude-sonnet-5-5", "minimal", "/output_config/effort", json!("low")),
        ("anthropic", "claude-of-next-year", "minimal", "/output_config/effort", json!("low")),
        ("anthropic", "claude-haiku-4-5", "medium", "/thinking/budget_tokens", json!(8192)),
        ("openai", "gpt-5", "max", "/reasoning/effort", json!("high")),
        ("openai", "gpt-5", "off", "/reasoning/effort", json!("minimal")),
        (
            "gemini",
            "gemini-flash-latest",
            "max",
            "/generationConfig/thinkingConfig/thinkingLevel",
            json!("high"),
        ),
        ("gemini", "gemini-2.5-flash", "low", "/generationConfig/thinkingConfig/thinkingBudget", json!(2048)),
        ("ollama", "m", "max", "/think", json!("high")),
    ] {
        let body = first_request(provider, model, &format!("thinking: {level}"), "");
        assert_eq!(body.pointer(place), Some(&sent), "{model} at {level}");
    }
}

#[test]
fn check_only_warns_of_a_model_that_is_not_listed_and_of_thinking_that_has_no_effect() {
    let warnings = |properties: &str| {
        let world = World::with_loop(properties, "Job.");
        ["ANTHROPIC_API_KEY", "OPENAI_API_KEY"].iter().for_each(|name| world.export(name, "invented"));
        let checked = world.json(&["check", "l"]);
        assert_eq!(checked["problems"], json!([]));
        checked["warnings"].to_string()
    };
    assert_has(warnings("model: anthropic/claude-hiaku-4-5"), "Did you mean anthropic/claude-haiku-4-5?");
    assert_has(warnings("model: openai/gpt-4o\nthinking: high"), "`thinking` has no effect on openai/gpt-4o");
    assert_eq!(warnings("model: openai/gpt-5.4-mini-2099-01-01\nthinking: high"), "[]");
}

#[test]
fn a_write_to_the_cache_costs_a_quarter_more_than_input() {
    let world = world_with("anthropic", "", "m");
    world.configure("[models.\"anthropic/m\"]\ninput_price = 4.0\ncached_price = 0.0\noutput_price = 0.0");
    let reply = say("Done.")
        .using(40)
        .replacing("\"cache_read_input_tokens\":40", "\"cache_creation_input_tokens\":100000");
    assert_eq!(world.run([reply])["cost"], 0.5);
}

#[test]
fn a_deferred_slot_keeps_its_input_and_its_wait_when_later_slots_come() {
    let world =
        World::with_loop("schedule: every 5m\ngate: test -e told || { touch told; echo Only once; }", "Job.");
    world.look("01T08:58");
    world.mock.script([Step::Http(429, "retry-after: 900\r\n".into(), "{}".into()), say("Done.")]);
    for time in ["01T09:00", "01T09:05", "01T09:10"] {
        world.look(time);
    }
    assert_eq!(world.mock.requests().len(), 1);
    world.look("01T09:16");
    assert_has(world.mock.told(1), "Only once");
}

#[test]
fn replies_that_break_off_count_against_the_daily_budget() {
    let world = scheduled("");
    world.setting("max_daily_tokens: 5000");
    world.mock.always(|_| say(&"word ".repeat(4000)).halved());
    for time in ["01T09:00", "01T09:02", "01T09:10"] {
        world.look(time);
    }
    assert!(world.mock.requests().len() <= 3, "{}", world.mock.requests().len());
    assert_has(world.read(&world.only("alert")), "max_daily_tokens");
}

#[test]
fn an_item_that_breaks_the_provider_or_is_declined_holds_up_no_other() {
    let world = World::with_loop("schedule: daily 9am\neach: true\nsources: [script cat feed]", "Job.");
    world.write("Loops/l/feed", "bad too\nbad\ngood\n");
    world.mock.always(|request| match request["messages"].as_array().unwrap().last().unwrap().to_string() {
        last if last.contains("\"tool\"") => say("Done."),
        last if last.contains("bad too") => {
            error(400, json!({"code": "content_filter", "message": "Not that."}))
        }
        last if last.contains("bad") => Step::Http(500, "retry-after: 0\r\n".into(), "{}".into()),
        _ => call("skip", json!({"reason": "Fine."})),
    });
    for time in ["01T08:00", "01T09:00", "01T09:02", "01T09:10"] {
        world.look(time);
    }
    assert_has(world.read("Loops/l/runs/2027-03-01/receipt.md"), "Not that.");
    assert_has(world.read(BOARD), "1 handled");
}

#[test]
fn a_key_at_the_end_of_a_long_message_is_not_cut_in_two() {
    let world = world_with("lab", "", "m");
    let message = format!("{}invented-key-0123456789", "word ".repeat(197));
    assert_lacks(world.run([error(401, json!({"message": message}))]), "invented");
}
