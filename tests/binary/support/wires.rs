//! One turn as each provider streams it. Every turn reports 20 output tokens, and 40 cached.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use super::mock::Turn;

pub fn is_model(path: &str) -> bool {
    let path = path.split('?').next().unwrap();
    ["/chat/completions", "/responses", "/v1/messages", ":streamGenerateContent", "/api/chat"]
        .iter()
        .any(|ending| path.ends_with(ending))
}

pub fn content(message: &Value) -> String {
    let parts = || {
        message["content"].as_array().into_iter().flatten().filter_map(|part| part["text"].as_str()).collect()
    };
    message["content"].as_str().map_or_else(parts, str::to_string)
}

/// What a real server would refuse on the Chat wire: a call without its result, or the reverse.
pub fn fault(body: &Value) -> Option<String> {
    let messages = body["messages"].as_array()?;
    let asked: Vec<_> = messages
        .iter()
        .flat_map(|message| message["tool_calls"].as_array().into_iter().flatten())
        .map(|call| &call["id"])
        .collect();
    let answered: Vec<_> = messages
        .iter()
        .filter(|message| message["role"] == "tool")
        .map(|message| &message["tool_call_id"])
        .collect();
    (asked != answered).then(|| format!("calls {asked:?} but results {answered:?}"))
}

pub fn frames(path: &str, turn: &Turn) -> Vec<String> {
    let named = |event: Value| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap());
    match path.split('?').next().unwrap().rsplit('/').next().unwrap() {
        "completions" => chat(turn)
            .iter()
            .map(|chunk| format!("data: {chunk}\n\n"))
            .chain(["data: [DONE]\n\n".into()])
            .collect(),
        "responses" => responses(turn).into_iter().map(named).collect(),
        "messages" => messages(turn).into_iter().map(named).collect(),
        "chat" => ollama(turn).iter().map(|record| format!("{record}\n")).collect(),
        _ => gemini(turn).iter().map(|chunk| format!("data: {chunk}\n\n")).collect(),
    }
}

fn call_id() -> String {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    format!("call_{}", NEXT.fetch_add(1, Ordering::Relaxed))
}

fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2)).into()
}

fn ending<'a>(turn: &Turn, [stop, tools, length]: [&'a str; 3]) -> &'a str {
    match (turn.is_cut, turn.calls.is_empty()) {
        (true, _) => length,
        (false, true) => stop,
        (false, false) => tools,
    }
}

fn chat(turn: &Turn) -> Vec<Value> {
    let chunk = |delta: Value, finish: Option<&str>| json!({"id": "x", "object": "chat.completion.chunk", "model": "m", "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]});
    let mut chunks: Vec<_> =
        halves(&turn.text).map(|piece| chunk(json!({"role": "assistant", "content": piece}), None)).into();
    for (index, (name, arguments)) in turn.calls.iter().enumerate() {
        let [first, second] = halves(arguments);
        chunks.push(chunk(json!({"tool_calls": [{"index": index, "id": call_id(), "type": "function", "function": {"name": name, "arguments": first}}]}), None));
        chunks
            .push(chunk(json!({"tool_calls": [{"index": index, "function": {"arguments": second}}]}), None));
    }
    let mut last = chunk(json!({}), Some(ending(turn, ["stop", "tool_calls", "length"])));
    last["usage"] = json!({"prompt_tokens": turn.input_tokens, "completion_tokens": 20, "total_tokens": turn.input_tokens + 20, "prompt_tokens_details": {"cached_tokens": 40}});
    chunks.into_iter().chain([last]).collect()
}

fn responses(turn: &Turn) -> Vec<Value> {
    let mut events =
        vec![json!({"type": "response.created", "response": {"id": "r", "status": "in_progress"}})];
    let mut output: Vec<_> = turn.calls.iter().map(|(name, arguments)| json!({"type": "function_call", "id": format!("fc_{}", call_id()), "call_id": call_id(), "name": name, "arguments": arguments, "status": "completed"})).collect();
    if output.is_empty() {
        output.push(json!({"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [{"type": "output_text", "text": turn.text, "annotations": []}]}));
    }
    if turn.thinks {
        output.insert(
            0,
            json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "c2lnbmVk"}),
        );
    }
    for (index, item) in output.iter().enumerate() {
        if item["type"] == "reasoning" {
            events.extend(["added", "done"].map(|step| json!({"type": format!("response.output_item.{step}"), "output_index": index, "item": item})));
            continue;
        }
        let (mut opening, is_call) = (item.clone(), item["type"] == "function_call");
        let (kind, whole) = if is_call {
            ("function_call_arguments", item["arguments"].as_str().unwrap())
        } else {
            ("output_text", turn.text.as_str())
        };
        opening[if is_call { "arguments" } else { "content" }] = if is_call { json!("") } else { json!([]) };
        events.push(json!({"type": "response.output_item.added", "output_index": index, "item": opening}));
        events.extend(halves(whole).map(|piece| json!({"type": format!("response.{kind}.delta"), "item_id": item["id"], "output_index": index, "content_index": 0, "delta": piece})));
        events.push(json!({"type": "response.output_item.done", "output_index": index, "item": item}));
    }
    let usage = json!({"input_tokens": turn.input_tokens, "output_tokens": 20, "total_tokens": turn.input_tokens + 20, "input_tokens_details": {"cached_tokens": 40}});
    let (status, details) = if turn.is_cut {
        ("incomplete", json!({"reason": "max_output_tokens"}))
    } else {
        ("completed", Value::Null)
    };
    events.push(json!({"type": format!("response.{status}"), "response": {"id": "r", "object": "response", "model": "m", "status": status, "incomplete_details": details, "output": output, "usage": usage}}));
    events
}

fn messages(turn: &Turn) -> Vec<Value> {
    let usage =
        json!({"input_tokens": turn.input_tokens - 40, "cache_read_input_tokens": 40, "output_tokens": 1});
    let mut events = vec![
        json!({"type": "message_start", "message": {"id": "m", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage}}),
    ];
    let text = (!turn.text.is_empty())
        .then(|| (json!({"type": "text", "text": ""}), "text_delta", "text", &turn.text));
    let calls = turn.calls.iter().map(|(name, arguments)| {
        (
            json!({"type": "tool_use", "id": call_id(), "name": name, "input": {}}),
            "input_json_delta",
            "partial_json",
            arguments,
        )
    });
    let thought = "Let me see.".to_string();
    let thinking = turn
        .thinks
        .then(|| (json!({"type": "thinking", "thinking": ""}), "thinking_delta", "thinking", &thought));
    for (index, (block, kind, member, whole)) in thinking.into_iter().chain(text).chain(calls).enumerate() {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
        events.extend(halves(whole).map(|piece| json!({"type": "content_block_delta", "index": index, "delta": {"type": kind, member: piece}})));
        if member == "thinking" {
            events.push(json!({"type": "content_block_delta", "index": index, "delta": {"type": "signature_delta", "signature": "c2lnbmVk"}}));
        }
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    events.push(json!({"type": "message_delta", "delta": {"stop_reason": ending(turn, ["end_turn", "tool_use", "max_tokens"])}, "usage": {"output_tokens": 20}}));
    events.into_iter().chain([json!({"type": "message_stop"})]).collect()
}

fn gemini(turn: &Turn) -> Vec<Value> {
    let [first, second] = halves(&turn.text);
    let calls = turn.calls.iter().map(|(name, arguments)| json!({"functionCall": {"name": name, "args": serde_json::from_str::<Value>(arguments).unwrap()}, "thoughtSignature": "c2lnbmVk"}));
    let usage = json!({"promptTokenCount": turn.input_tokens, "candidatesTokenCount": 20, "cachedContentTokenCount": 40, "totalTokenCount": turn.input_tokens + 20});
    let parts: Vec<_> = [json!({"text": second})].into_iter().chain(calls).collect();
    vec![
        json!({"candidates": [{"content": {"role": "model", "parts": [{"text": first}]}}]}),
        json!({"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": ending(turn, ["STOP", "STOP", "MAX_TOKENS"])}], "usageMetadata": usage}),
    ]
}

fn ollama(turn: &Turn) -> Vec<Value> {
    let [first, second] = halves(&turn.text);
    let calls: Vec<_> = turn.calls.iter().map(|(name, arguments)| json!({"id": call_id(), "function": {"name": name, "arguments": serde_json::from_str::<Value>(arguments).unwrap()}})).collect();
    vec![
        json!({"model": "m", "message": {"role": "assistant", "content": first}, "done": false}),
        json!({"model": "m", "message": {"role": "assistant", "content": second, "tool_calls": calls}, "done": false}),
        json!({"model": "m", "message": {"role": "assistant", "content": ""}, "done": true, "done_reason": ending(turn, ["stop", "stop", "length"]), "prompt_eval_count": turn.input_tokens, "eval_count": 20}),
    ]
}
