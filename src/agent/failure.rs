//! What a failed request means, and so what to do next.

use std::time::Duration;

use super::model::Model;
use crate::sys::backoff::Backoff;
use crate::sys::stop::{Cause, ProviderFault, Stop};
use crate::sys::{Error, text};

#[derive(Debug)]
pub(super) struct Failure {
    pub fault: ProviderFault,
    pub status: Option<u16>,
    pub detail: String,
    pub retry_after: Option<Duration>,
}

/// How each provider and local server words an overflow.
const OVERFLOW: [&str; 11] = [
    "prompt is too long",
    "request_too_large",
    "context_length_exceeded",
    "exceeds the context window",
    "maximum context length",
    "exceeds the maximum number of tokens",
    "exceed_context_size",
    "exceeds the available context size",
    "exceeds the context length",
    "exceed context limit",
    "greater than the context length",
];

impl Failure {
    pub fn new(fault: ProviderFault, detail: impl Into<String>) -> Self {
        Self { fault, status: None, detail: detail.into(), retry_after: None }
    }

    /// From an error response, or an error event in a stream, which has no status.
    pub fn from_response(status: Option<u16>, body: &str, retry_after: Option<Duration>) -> Self {
        let lower = text::head(body, 8000).to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
        let fault = match status.filter(|status| *status >= 300) {
            Some(429) if says(&["insufficient_quota"]) => ProviderFault::Refused,
            Some(429 | 503 | 529) => ProviderFault::Busy,
            Some(413) => ProviderFault::Overflow,
            _ if says(&OVERFLOW) => ProviderFault::Overflow,
            None if says(&["overloaded", "rate_limit"]) => ProviderFault::Busy,
            None | Some(408 | 500..) => ProviderFault::Broken,
            Some(_) => ProviderFault::Refused,
        };
        Self { fault, status, detail: text::clip(&text::one_line(body), 1500), retry_after }
    }

    /// How long to wait before asking again after this many attempts, if it is worth asking.
    pub fn wait(&self, attempts: u32) -> Option<Duration> {
        let (max_attempts, first) = match self.fault {
            ProviderFault::Busy => (7, Duration::from_secs(1)),
            ProviderFault::Broken | ProviderFault::Unreachable => (3, Duration::from_millis(500)),
            ProviderFault::Silent => (2, Duration::ZERO),
            ProviderFault::Overflow | ProviderFault::Refused => return None,
        };
        let backoff = Backoff { first, longest: Duration::from_secs(60) };
        (attempts < max_attempts).then(|| self.retry_after.unwrap_or(backoff.delay(attempts - 1)))
    }

    pub fn describe(&self, model: &Model) -> String {
        match (self.fault, self.status) {
            (ProviderFault::Unreachable, _) => format!("{} cannot be reached: {}", model.name, self.detail),
            (_, Some(status)) => format!("{} answered {status}: {}", model.name, self.detail),
            (_, None) => format!("{} failed: {}", model.name, self.detail),
        }
    }

    pub fn stop(&self, model: &Model, advice: &str) -> Stop {
        let cause =
            Cause::Provider { fault: self.fault, status: self.status, provider: model.provider.clone() };
        Stop::new(cause, Error::new(self.describe(model)).fix(advice))
    }

    /// What the owner can do about it.
    pub fn advice(&self, model: &Model) -> &'static str {
        match (self.fault, self.status) {
            (ProviderFault::Unreachable, _) if model.provider == "ollama" => {
                "Start Ollama with `ollama serve`."
            }
            (ProviderFault::Unreachable, _) => "Check the network, and that the server is running.",
            (ProviderFault::Overflow, _) => {
                "Give the loop less input, or use a model with a larger context_window."
            }
            (ProviderFault::Refused, Some(401 | 403)) => {
                "Check the provider's key, and that it may use this model."
            }
            (ProviderFault::Refused, Some(402 | 429)) => "Check the account's credit.",
            (ProviderFault::Refused, Some(404)) => "Check the model's name and the provider's base_url.",
            (ProviderFault::Refused, _) => "Check the model's entry in the config.",
            (ProviderFault::Silent, _) => {
                "If the model is just slow, raise the loop's `timeout` or the provider's idle_timeout."
            }
            (ProviderFault::Busy | ProviderFault::Broken, _) => {
                "If this keeps happening, give the loop `fallbacks`."
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn responses_are_classified() {
        for (status, body, fault) in [
            (Some(400), "prompt is too long: 213462 tokens > 200000 maximum", ProviderFault::Overflow),
            (Some(400), r#"{"error":{"code":"context_length_exceeded"}}"#, ProviderFault::Overflow),
            (
                Some(400),
                "The input token count (9) exceeds the maximum number of tokens allowed (8)",
                ProviderFault::Overflow,
            ),
            (Some(400), "This endpoint's maximum context length is 8192 tokens", ProviderFault::Overflow),
            (Some(400), "the input length exceeds the context length", ProviderFault::Overflow),
            (None, "Your input exceeds the context window of this model", ProviderFault::Overflow),
            (Some(429), "too many tokens for the maximum context length a minute", ProviderFault::Busy),
            (Some(429), r#"{"error":{"code":"insufficient_quota"}}"#, ProviderFault::Refused),
            (None, r#"{"type":"overloaded_error"}"#, ProviderFault::Busy),
            (Some(502), "<html>", ProviderFault::Broken),
            (Some(402), "{}", ProviderFault::Refused),
        ] {
            assert_eq!(Failure::from_response(status, body, None).fault, fault, "{body}");
        }
    }

    #[test_with::path("../shared/data/llama-server")]
    #[test]
    fn llama_servers_overflow_and_loading_are_classified() {
        for (name, fault) in
            [("overflow-chat.txt", ProviderFault::Overflow), ("503-loading.txt", ProviderFault::Busy)]
        {
            let path = format!("{}/../shared/data/llama-server/{name}", env!("CARGO_MANIFEST_DIR"));
            let Ok(capture) = std::fs::read_to_string(&path) else {
                panic!("this test needs {path}");
            };
            let response = capture.rsplit("HTTP/1.1 ").next().unwrap();
            let body = response.trim().lines().last().unwrap();
            assert_eq!(Failure::from_response(response[..3].parse().ok(), body, None).fault, fault);
        }
    }

    #[test]
    fn retries_back_off_honour_retry_after_and_end() {
        let busy = Failure::from_response(Some(503), "", None);
        let waits: Vec<_> =
            (1..20).map_while(|attempts| busy.wait(attempts)).map(|wait| wait.as_secs()).collect();
        assert_eq!(waits, [1, 2, 4, 8, 16, 32]);
        let told = Failure::from_response(Some(429), "", Some(Duration::from_secs(9)));
        assert_eq!(told.wait(1), Some(Duration::from_secs(9)));
        assert_eq!(Failure::from_response(Some(403), "", None).wait(1), None);
    }
}
