//! How a tool is described, and what it returns. Every kind of tool uses these, and not only MCP's.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::sys::Result;

pub type Arguments = Map<String, Value>;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// A JSON Schema for an object.
    pub parameters: Value,
}

impl ToolSpec {
    pub fn new(name: &str, description: &str, properties: Value, required: &[&str]) -> Self {
        let parameters = json!({"type": "object", "properties": properties, "required": required});
        Self { name: name.to_string(), description: description.to_string(), parameters }
    }

    /// The schema of an argument that is text.
    pub fn string(description: &str) -> Value {
        json!({"type": "string", "description": description})
    }

    /// The schema of an argument that is a list of texts.
    pub fn strings(description: &str) -> Value {
        json!({"type": "array", "items": {"type": "string"}, "description": description})
    }
}

/// What the model is told of a call. An error goes to the model too, and does not end the work.
pub type ToolResult = Result<Content, String>;

/// What a tool returned. A chat stores it as text, without the images' bytes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Content {
    pub text: String,
    pub images: Vec<Image>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Image {
    pub media_type: String,
    pub base64: String,
}

impl Image {
    const MEDIA_TYPES: [&str; 3] = ["image/png", "image/jpeg", "image/webp"];
    const MAX_BASE64_BYTES: usize = 4_000_000;

    /// `None` for a format or a size that some provider would refuse.
    pub fn new(media_type: &str, base64: &str) -> Option<Self> {
        let is_usable = Self::MEDIA_TYPES.contains(&media_type) && base64.len() <= Self::MAX_BASE64_BYTES;
        is_usable.then(|| Self { media_type: media_type.to_string(), base64: base64.to_string() })
    }
}

impl Content {
    /// The text, and a line in the place of each image, for a reader that cannot see them.
    pub fn without_images(&self) -> String {
        let text = Some(self.text.as_str()).filter(|text| !text.is_empty());
        let lines = text.into_iter().chain(self.images.iter().map(|_| "(image left out)"));
        lines.collect::<Vec<_>>().join("\n")
    }
}

impl From<String> for Content {
    fn from(text: String) -> Self {
        Self { text, images: vec![] }
    }
}

impl From<Content> for String {
    fn from(content: Content) -> Self {
        content.without_images()
    }
}
