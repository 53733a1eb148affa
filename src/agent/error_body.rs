//! Reads the body of a provider's error: its message for people, and its codes for [`faults`](super::faults).

use std::time::Duration;

use serde_json::Value;

use super::faults::DAILY_QUOTA;

#[derive(Default)]
pub(super) struct ErrorBody {
    pub message: String,
    pub codes: Vec<String>,
    /// An error in a stream may name the status that it would have had.
    pub status: Option<u16>,
    pub retry_after: Option<Duration>,
}

impl ErrorBody {
    pub fn read(body: &str) -> Self {
        let Ok(json) = serde_json::from_str::<Value>(body) else {
            // A proxy's page says no more than its status.
            let message = if body.trim_start().starts_with('<') { "" } else { body };
            return Self { message: message.to_string(), ..Self::default() };
        };
        let places = ["/error", "/0/error", "/response/error", "/choices/0/error", "/detail"];
        let error =
            places.iter().find_map(|place| json.pointer(place).filter(|it| !it.is_null())).unwrap_or(&json);

        let message = error["message"].as_str().or(error.as_str());
        let codes = [&error["type"], &error["code"], &error["status"], &error["details"]["error_code"]];
        let mut it = Self {
            message: message.map_or_else(|| words_in(error).join(" "), str::to_string),
            codes: codes.into_iter().filter_map(Value::as_str).map(str::to_string).collect(),
            status: error["code"].as_u64().filter(|code| (400..600).contains(code)).map(|code| code as u16),
            retry_after: None,
        };
        error["details"].as_array().into_iter().flatten().for_each(|detail| it.add_google_detail(detail));

        // OpenRouter passes on the answer of the provider behind it.
        if let Some(behind) = error["metadata"]["raw"].as_str().map(Self::read) {
            it.message = format!("{}: {}", it.message, behind.message);
        }
        it
    }

    fn add_google_detail(&mut self, detail: &Value) {
        self.codes.extend(detail["reason"].as_str().map(str::to_string));
        let mut quotas =
            detail["violations"].as_array().into_iter().flatten().filter_map(|it| it["quotaId"].as_str());
        self.codes.extend(quotas.any(|id| id.contains("PerDay")).then(|| DAILY_QUOTA.to_string()));

        let seconds = detail["retryDelay"].as_str().and_then(|delay| delay.strip_suffix('s')?.parse().ok());
        self.retry_after = seconds.and_then(|it| Duration::try_from_secs_f64(it).ok()).or(self.retry_after);
    }
}

/// Every text in an error of unknown shape.
fn words_in(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(words_in).collect(),
        Value::Object(members) => members.values().flat_map(words_in).collect(),
        _ => vec![],
    }
}
