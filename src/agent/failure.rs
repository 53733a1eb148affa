//! What a failed request means, and so what to do next.

use std::time::Duration;

use super::{Model, Stop};
use crate::sys::{Error, text};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// The request does not fit the context window.
    Overflow,
    /// Rate limited, overloaded or loading: worth waiting for.
    Busy,
    /// A server error, or a stream that ended early.
    Broken,
    Unreachable,
    Silent,
    /// Asking again would get the same answer.
    Refused,
}

#[derive(Debug)]
pub(super) struct Failure {
    pub kind: Kind,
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
    pub fn new(kind: Kind, detail: impl Into<String>) -> Self {
        Self { kind, status: None, detail: detail.into(), retry_after: None }
    }

    /// From an error response, or an error event in a stream, which has no status.
    pub fn from_response(status: Option<u16>, body: &str, retry_after: Option<Duration>) -> Self {
        let lower = text::head(body, 8000).to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
        let kind = match status.filter(|status| *status >= 300) {
            Some(429) if says(&["insufficient_quota"]) => Kind::Refused,
            Some(429 | 503 | 529) => Kind::Busy,
            Some(413) => Kind::Overflow,
            _ if says(&OVERFLOW) => Kind::Overflow,
            None if says(&["overloaded", "rate_limit"]) => Kind::Busy,
            None | Some(408 | 500..) => Kind::Broken,
            Some(_) => Kind::Refused,
        };
        Self { kind, status, detail: text::clip(&text::one_line(body), 1500), retry_after }
    }

    /// How long to wait before asking again after this many attempts, if it is worth asking.
    pub fn wait(&self, attempts: u32) -> Option<Duration> {
        let (most, first_wait) = match self.kind {
            Kind::Busy => (7, Duration::from_secs(1)),
            Kind::Broken | Kind::Unreachable => (3, Duration::from_millis(500)),
            Kind::Silent => (2, Duration::ZERO),
            Kind::Overflow | Kind::Refused => return None,
        };
        (attempts < most).then(|| self.retry_after.unwrap_or(first_wait * 2u32.pow(attempts - 1)))
    }

    pub fn describe(&self, model: &Model) -> String {
        match (self.kind, self.status) {
            (Kind::Unreachable, _) => format!("{} cannot be reached: {}", model.name, self.detail),
            (_, Some(status)) => format!("{} answered {status}: {}", model.name, self.detail),
            (_, None) => format!("{} failed: {}", model.name, self.detail),
        }
    }

    pub fn stop(&self, model: &Model) -> Stop {
        let fix = match (self.kind, self.status) {
            _ if model.is_claude_code() => {
                "Run `claude` in a terminal, and check that it is signed in and has this model."
            }
            (Kind::Unreachable, _) if model.provider == "ollama" => "Start Ollama with `ollama serve`.",
            (Kind::Unreachable, _) => "Check the network, and that the server is running.",
            (Kind::Overflow, _) => "Give the loop less input, or use a model with a larger context_window.",
            (Kind::Refused, Some(401 | 403)) => "Check the provider's key, and that it may use this model.",
            (Kind::Refused, Some(402 | 429)) => "Check the account's credit.",
            (Kind::Refused, Some(404)) => "Check the model's name and the provider's base_url.",
            (Kind::Refused, _) => "Check the model's entry in the config.",
            (Kind::Silent, _) => {
                "If the model is just slow, raise the loop's `timeout` or the provider's idle_timeout."
            }
            (Kind::Busy | Kind::Broken, _) => "If this keeps happening, give the loop `fallbacks`.",
        };
        let cause = format!("{:?} {:?} from {}", self.kind, self.status, model.provider);
        Stop::failed(cause, Error::new(self.describe(model)).fix(fix))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn responses_are_classified() {
        for (status, body, kind) in [
            (Some(400), "prompt is too long: 213462 tokens > 200000 maximum", Kind::Overflow),
            (Some(400), r#"{"error":{"code":"context_length_exceeded"}}"#, Kind::Overflow),
            (
                Some(400),
                "The input token count (9) exceeds the maximum number of tokens allowed (8)",
                Kind::Overflow,
            ),
            (Some(400), "This endpoint's maximum context length is 8192 tokens", Kind::Overflow),
            (Some(400), "the input length exceeds the context length", Kind::Overflow),
            (None, "Your input exceeds the context window of this model", Kind::Overflow),
            (Some(429), "too many tokens for the maximum context length a minute", Kind::Busy),
            (Some(429), r#"{"error":{"code":"insufficient_quota"}}"#, Kind::Refused),
            (None, r#"{"type":"overloaded_error"}"#, Kind::Busy),
            (Some(502), "<html>", Kind::Broken),
            (Some(402), "{}", Kind::Refused),
        ] {
            assert_eq!(Failure::from_response(status, body, None).kind, kind, "{body}");
        }
    }

    #[test_with::path("../shared/data/llama-server")]
    #[test]
    fn llama_servers_overflow_and_loading_are_classified() {
        for (name, kind) in [("overflow-chat.txt", Kind::Overflow), ("503-loading.txt", Kind::Busy)] {
            let path = format!("{}/../shared/data/llama-server/{name}", env!("CARGO_MANIFEST_DIR"));
            let Ok(capture) = std::fs::read_to_string(&path) else {
                panic!("this test needs {path}");
            };
            let response = capture.rsplit("HTTP/1.1 ").next().unwrap();
            let body = response.trim().lines().last().unwrap();
            assert_eq!(Failure::from_response(response[..3].parse().ok(), body, None).kind, kind);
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
