//! Makes a server's input schema one that every provider takes: an object with `properties`, and no choice at its top.
//!
//! The result may allow more than the original, so the server still has the last word on a call.

use serde_json::{Map, Value, json};

type Schema = Map<String, Value>;

/// A schema may refer to itself.
const MAX_DEPTH: usize = 4;
const MAX_BRANCHES: usize = 16;

#[derive(Default)]
struct Shape {
    properties: Schema,
    required: Vec<Value>,
}

pub(super) fn normalise(schema: &Schema) -> Value {
    let root = Value::Object(schema.clone());
    let Shape { properties, mut required } = Shape::of(&root, &root, 0);
    required.retain(|name| name.as_str().is_some_and(|name| properties.contains_key(name)));

    let mut plain = schema.clone();
    let was_merged = ["$ref", "allOf", "anyOf", "oneOf"].iter().any(|name| plain.contains_key(*name));
    plain.retain(|name, _| match name.as_str() {
        "$ref" | "allOf" | "anyOf" | "oneOf" | "not" | "enum" | "const" | "required" => false,
        "additionalProperties" => !was_merged,
        _ => true,
    });
    plain.insert("type".into(), "object".into());
    plain.insert("properties".into(), properties.into());
    plain.extend((!required.is_empty()).then(|| ("required".to_string(), required.into())));
    plain.into()
}

impl Shape {
    fn of(schema: &Value, root: &Value, depth: usize) -> Self {
        let mut shape = Self {
            properties: schema["properties"].as_object().cloned().unwrap_or_default(),
            required: schema["required"].as_array().cloned().unwrap_or_default(),
        };
        if depth == MAX_DEPTH {
            return shape;
        }

        let branches = |name: &str| schema[name].as_array().into_iter().flatten().take(MAX_BRANCHES);
        let target = schema["$ref"].as_str().and_then(|place| root.pointer(place.strip_prefix('#')?));
        for part in target.into_iter().chain(branches("allOf")) {
            let part = Self::of(part, root, depth + 1);
            shape.require(part.required);
            shape.offer(part.properties);
        }

        let choices: Vec<_> =
            branches("anyOf").chain(branches("oneOf")).map(|it| Self::of(it, root, depth + 1)).collect();
        let is_always = |name: &&Value| choices.iter().all(|choice| choice.required.contains(name));
        shape
            .require(choices.iter().flat_map(|choice| &choice.required).filter(is_always).cloned().collect());
        choices.into_iter().for_each(|choice| shape.offer(choice.properties));
        shape
    }

    fn require(&mut self, names: Vec<Value>) {
        for name in names {
            if !self.required.contains(&name) {
                self.required.push(name);
            }
        }
    }

    /// A property that has several forms may take any of them.
    fn offer(&mut self, properties: Schema) {
        for (name, form) in properties {
            let known = self.properties.entry(name).or_insert_with(|| form.clone());
            if *known != form && !known["anyOf"].as_array().is_some_and(|forms| forms.contains(&form)) {
                *known = json!({"anyOf": [known.take(), form]});
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn normalised(schema: Value) -> Value {
        normalise(schema.as_object().unwrap())
    }

    #[test]
    fn a_plain_schema_is_kept_and_an_empty_one_gets_properties() {
        let plain = json!({"type": "object", "properties": {"a": {}}, "required": ["a"], "additionalProperties": false});
        assert_eq!(normalised(plain.clone()), plain);
        assert_eq!(normalised(json!({})), json!({"type": "object", "properties": {}}));
        assert_eq!(normalised(json!({"$ref": "#"})), json!({"type": "object", "properties": {}}));
    }

    #[test]
    fn choices_are_merged_and_only_what_all_of_them_need_is_required() {
        let by = |kind: &str| json!({"properties": {"by": {"const": kind}, kind: {"type": "string"}}, "required": ["by", kind]});
        let merged =
            normalised(json!({"anyOf": [by("id"), {"$ref": "#/$defs/name"}], "$defs": {"name": by("name")}}));
        assert_eq!(merged["required"], json!(["by"]));
        assert_eq!(
            merged["properties"],
            json!({"by": {"anyOf": [{"const": "id"}, {"const": "name"}]}, "id": {"type": "string"}, "name": {"type": "string"}})
        );
        assert!(merged.get("anyOf").is_none());
    }
}
