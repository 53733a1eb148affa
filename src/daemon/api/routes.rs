//! Converts between API requests and HTTP routes. `openapi.json` describes the same routes.

use hyper::{Method, StatusCode};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::agent_api::handoffs::{Handoff, USUAL_TOPIC};
use crate::agent_api::questions::Which;
use crate::agent_api::{self, Fault, Refusal, Request};
use crate::sys::Result;

pub const OPENAPI: &str = include_str!("openapi.json");

pub const STATUSES: [(Fault, StatusCode); 5] = [
    (Fault::Malformed, StatusCode::BAD_REQUEST),
    (Fault::Unusable, StatusCode::UNPROCESSABLE_ENTITY),
    (Fault::Missing, StatusCode::NOT_FOUND),
    (Fault::Flood, StatusCode::TOO_MANY_REQUESTS),
    (Fault::Unavailable, StatusCode::SERVICE_UNAVAILABLE),
];

#[derive(Debug, PartialEq)]
pub enum Route<'a> {
    Health,
    Document,
    Mcp,
    Questions,
    Question(&'a str),
    Collect(&'a str),
    Reports,
    Handoff(&'a str),
}

impl<'a> Route<'a> {
    pub fn of(path: &'a str) -> Option<Self> {
        Some(match path.split('/').skip(1).collect::<Vec<_>>()[..] {
            ["healthz"] => Self::Health,
            ["openapi.json"] | ["v1", "openapi.json"] => Self::Document,
            ["mcp"] => Self::Mcp,
            ["v1", "questions"] => Self::Questions,
            ["v1", "questions", id] => Self::Question(id),
            ["v1", "questions", id, "collect"] => Self::Collect(id),
            ["v1", "reports"] => Self::Reports,
            ["v1", "handoffs", topic] => Self::Handoff(topic),
            _ => return None,
        })
    }

    pub fn methods(&self) -> &'static [&'static str] {
        match self {
            Self::Health | Self::Document | Self::Question(_) => &["GET"],
            Self::Mcp | Self::Collect(_) | Self::Reports => &["POST"],
            Self::Questions => &["GET", "POST"],
            Self::Handoff(_) => &["GET", "PUT"],
        }
    }

    pub fn request(&self, method: &Method, query: &str, body: &[u8]) -> Result<Request, Refusal> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Text {
            text: String,
        }

        let decoded = |part: &str| Some(percent_decode_str(part).decode_utf8_lossy().into_owned());
        let json = || {
            serde_json::from_slice::<Value>(body)
                .map_err(|cause| agent_api::malformed(&format!("the body is not JSON: {cause}")))
        };

        Ok(match (self, method == Method::GET) {
            (Self::Questions, true) => {
                let keys: Vec<_> =
                    url::form_urlencoded::parse(query.as_bytes()).filter(|(name, _)| name == "key").collect();
                let [(_, key)] = &keys[..] else {
                    return Err(agent_api::malformed("give one `key` in the query"));
                };
                Request::Look(Which { id: None, key: Some(key.to_string()) })
            }
            (Self::Questions, false) => Request::Ask(agent_api::parse(json()?)?),
            (Self::Question(id), _) => Request::Look(Which { id: decoded(id), key: None }),
            (Self::Collect(id), _) => Request::Collect(Which { id: decoded(id), key: None }),
            (Self::Handoff(topic), true) => Request::Handoff(Handoff { topic: decoded(topic), text: None }),
            (Self::Handoff(topic), false) => Request::Handoff(Handoff {
                topic: decoded(topic),
                text: Some(agent_api::parse::<Text>(json()?)?.text),
            }),
            _ => Request::Report(agent_api::parse(json()?)?),
        })
    }
}

/// The method, path and body for a request. A `Collect` request must have an id.
pub fn address(request: &Request) -> (Method, String, Option<Value>) {
    // A URL would resolve `.` and `..` as path steps. An added space prevents that, and names the same topic.
    let part = |text: &str| {
        utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
            + if [".", ".."].contains(&text) { "%20" } else { "" }
    };

    let id = |which: &Which| part(which.id.as_deref().unwrap_or_default());
    match request {
        Request::Ask(ask) => (Method::POST, "v1/questions".into(), Some(json!(ask))),
        Request::Look(Which { key: Some(key), .. }) => {
            (Method::GET, format!("v1/questions?key={}", utf8_percent_encode(key, NON_ALPHANUMERIC)), None)
        }
        Request::Look(which) => (Method::GET, format!("v1/questions/{}", id(which)), None),
        Request::Collect(which) => (Method::POST, format!("v1/questions/{}/collect", id(which)), None),
        Request::Report(report) => (Method::POST, "v1/reports".into(), Some(json!(report))),
        Request::Handoff(Handoff { topic, text }) => {
            let path = format!("v1/handoffs/{}", part(topic.as_deref().unwrap_or(USUAL_TOPIC)));
            (
                if text.is_some() { Method::PUT } else { Method::GET },
                path,
                text.as_ref().map(|text| json!({"text": text})),
            )
        }
    }
}
