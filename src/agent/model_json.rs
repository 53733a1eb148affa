//! Reading structured data from a model: from a call's arguments, or from the text of a reply.

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::mcp::Arguments;
use crate::sys::Result;

/// A call's arguments as a type. Models send `null` for what they mean to leave out.
pub fn arguments<T: DeserializeOwned>(given: &Arguments) -> Result<T, String> {
    let present = given.iter().filter(|(_, value)| !value.is_null());
    let object = present.map(|(key, value)| (key.clone(), value.clone())).collect();
    serde_json::from_value(Value::Object(object)).map_err(|cause| format!("wrong arguments: {cause}"))
}

/// Unpacks each list or object that came as a string of JSON. Where `schema` allows text, it stays text.
pub fn unpacked(given: &Arguments, schema: &Value) -> Arguments {
    let member = |(name, value): (&String, &Value)| {
        let own = choices(schema).find_map(|choice| choice["properties"].get(name));
        (name.clone(), unpack(value, own.unwrap_or(&schema["additionalProperties"])))
    };
    given.iter().map(member).collect()
}

fn unpack(value: &Value, schema: &Value) -> Value {
    let allows = |kind: &str| {
        let mut types = choices(schema).map(|choice| &choice["type"]);
        types.any(|given| {
            given == kind || given.as_array().is_some_and(|all| all.iter().any(|one| one == kind))
        })
    };
    match value {
        Value::String(text) if !allows("string") => match serde_json::from_str(text) {
            Ok(list @ Value::Array(_)) if allows("array") => unpack(&list, schema),
            Ok(object @ Value::Object(_)) if allows("object") => unpack(&object, schema),
            _ => value.clone(),
        },
        Value::Array(items) => {
            let each = choices(schema).find_map(|choice| choice.get("items")).unwrap_or(&Value::Null);
            items.iter().map(|item| unpack(item, each)).collect()
        }
        Value::Object(members) => unpacked(members, schema).into(),
        _ => value.clone(),
    }
}

/// A schema, and its alternatives.
fn choices(schema: &Value) -> impl Iterator<Item = &Value> {
    let alternatives = ["anyOf", "oneOf"].into_iter().filter_map(|key| schema[key].as_array()).flatten();
    std::iter::once(schema).chain(alternatives)
}

/// The JSON object in a reply, whatever words or code fence stand around it.
pub fn object_in(reply: &str) -> Option<Arguments> {
    serde_json::from_str(reply.get(reply.find('{')?..=reply.rfind('}')?)?).ok()
}
