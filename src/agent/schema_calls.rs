//! Tool calls for small models: every reply is one JSON object, held to a schema by the server.

use serde_json::{Value, json};

use super::model_json;
use super::toolbox::Call;
use crate::mcp::ToolSpec;

/// Not a tool: the way to give the final reply.
const FINISH: &str = "finish";
/// Follows each result. Without it, a small model goes on looking at what it has.
pub(super) const NEXT: &str =
    "If you now have what was asked for, call finish and give it in full. Otherwise make a new call.";

fn with_finish(tools: &[ToolSpec]) -> Vec<ToolSpec> {
    let finish = ToolSpec::new(
        FINISH,
        "Give your final reply, when nothing is left to do.",
        json!({"reply": {"type": "string"}}),
        &["reply"],
    );
    tools.iter().cloned().chain([finish]).collect()
}

pub(super) fn schema(tools: &[ToolSpec]) -> Value {
    let choice = |tool: ToolSpec| {
        json!({
            "type": "object",
            "properties": {"tool": {"type": "string", "enum": [tool.name]}, "arguments": tool.parameters},
            "required": ["tool", "arguments"],
        })
    };
    // Under a key, because some servers want an object at the root.
    let choices: Vec<_> = with_finish(tools).into_iter().map(choice).collect();
    json!({"title": "step", "type": "object", "properties": {"call": {"anyOf": choices}}, "required": ["call"]})
}

/// The server holds the model to the schema but does not show it, so the prompt must.
pub(super) fn instructions(tools: &[ToolSpec]) -> String {
    let mut text =
        "Every reply is one call in JSON: {\"call\":{\"tool\":NAME,\"arguments\":{…}}}. The tools:\n"
            .to_string();
    for tool in with_finish(tools) {
        text += &format!("- {} {}: {}\n", tool.name, sketch(&tool.parameters), tool.description);
    }
    text
}

/// The same for a reply that is only the arguments of one tool.
pub(super) fn form_instructions(form: &ToolSpec) -> String {
    let names = form.parameters["properties"].as_object().into_iter().flat_map(|members| members.keys());
    let members: Vec<_> = names.map(|name| format!("\"{name}\": ...")).collect();
    format!("Reply in JSON: {{{}}}", members.join(", "))
}

/// A schema as an example of its shape, which is shorter and easier on a small model.
fn sketch(schema: &Value) -> String {
    if let Some(properties) = schema["properties"].as_object() {
        let members: Vec<_> =
            properties.iter().map(|(name, member)| format!("\"{name}\":{}", sketch(member))).collect();
        return format!("{{{}}}", members.join(","));
    }
    match (schema["enum"].as_array(), schema.get("items")) {
        (Some(choices), _) => choices.iter().map(Value::to_string).collect::<Vec<_>>().join("|"),
        (_, Some(items)) => format!("[{}]", sketch(items)),
        _ => format!("<{}>", schema["description"].as_str().or(schema["type"].as_str()).unwrap_or("any")),
    }
}

pub(super) fn write_final(reply: &str) -> String {
    json!({"call": {"tool": FINISH, "arguments": {"reply": reply}}}).to_string()
}

/// What a reply in JSON turns out to be.
pub(super) enum Written {
    Final(String),
    Call(Call),
}

/// Text that is no attempt at JSON is taken as the final reply.
pub(super) fn read(text: &str) -> Written {
    if !text.trim().trim_start_matches("```json").trim_matches('`').trim().starts_with('{') {
        return Written::Final(text.to_string());
    }
    let parsed = model_json::object_in(text).map_or(Value::Null, Value::Object);
    let call = parsed.get("call").unwrap_or(&parsed);
    let arguments = call["arguments"].as_object().cloned().unwrap_or_default();
    match call["tool"].as_str() {
        Some(FINISH) => Written::Final(call["arguments"]["reply"].as_str().unwrap_or_default().to_string()),
        Some(name) => Written::Call(Call { name: name.to_string(), arguments, defect: None }),
        None => Written::Call(Call {
            name: "unreadable".to_string(),
            arguments,
            defect: Some("the reply was not one whole call in JSON"),
        }),
    }
}
