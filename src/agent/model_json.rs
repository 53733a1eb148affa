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

/// The JSON object in a reply, whatever words or code fence stand around it.
pub fn object_in(reply: &str) -> Option<Arguments> {
    serde_json::from_str(reply.get(reply.find('{')?..=reply.rfind('}')?)?).ok()
}
