//! What the provider library returns, as a [`Reply`] or a [`Failure`].

use std::time::Duration;

use jiff::Timestamp;
use rig_core::ProviderError;
use rig_core::completion::{CompletionResponse, FinishReason};
use rig_core::message::AssistantMessage;
use serde_json::Value;

use super::conversation::{CUT_OFF, Reply};
use super::error_body::ErrorBody;
use super::failure::Failure;
use super::faults::{self, Finish};
use super::model::Model;
use super::nesting::TooDeep;
use super::request::Request;
use super::schema_calls::{self, Written};
use super::thoughts::without_thoughts;
use super::toolbox::{Call, Usage};
use crate::sys::stop::ProviderFault;
use crate::sys::{Result, clock, http};

/// A reply as it came, with its reasoning and signatures, which only the same model may be sent.
pub(super) struct Original {
    pub model: String,
    pub message: AssistantMessage,
}

pub(super) fn decode(
    model: &Model,
    request: &Request,
    response: &CompletionResponse,
    by_schema: bool,
) -> Result<Reply, Failure> {
    let ending = ending(response);
    let cut = matches!(ending, Ok(Finish::Cut)).then_some(CUT_OFF);
    // The library repairs arguments that were cut off, and a repaired call must not run.
    let calls = response.tool_calls().map(|call| Call {
        name: call.function.name.as_str().to_string(),
        arguments: call.function.arguments.clone(),
        defect: cut.or(call
            .function
            .invalid_arguments
            .as_ref()
            .map(|_| "its arguments were not a JSON object")),
    });
    let mut text = without_thoughts(&response.text());
    let mut calls = calls.collect::<Vec<_>>();
    let written = text.len() + calls.iter().map(|call| call.to_json().len()).sum::<usize>();
    let mut usage = Usage {
        input: response.usage.input_tokens.unwrap_or_else(|| Usage::estimate_tokens(request.bytes())),
        output: response.usage.output_tokens.unwrap_or_else(|| Usage::estimate_tokens(written)),
        cached: response.usage.cached_input_tokens.unwrap_or(0),
        cost: None,
    };
    let cache_writes = response.usage.cache_creation_input_tokens.unwrap_or(0);
    usage.cost = model.price(&usage, cache_writes).or(response.usage.cost.as_ref().map(|cost| cost.total));
    ending.map_err(|failure| Failure { usage: Some(Box::new(usage)), ..failure })?;

    let original = (!by_schema && cut.is_none()).then(|| {
        let message = response.continued(response.choice.clone());
        Box::new(Original { model: model.name.clone(), message }) as Box<dyn std::any::Any>
    });
    // A form's arguments stay the reply's text.
    if by_schema && calls.is_empty() && request.form.is_none() {
        match schema_calls::read(&std::mem::take(&mut text)) {
            Written::Final(reply) => text = reply,
            Written::Call(call) => calls.push(Call { defect: cut.or(call.defect), ..call }),
        }
    }
    let tokens = response.raw.get("logprobs").filter(|tokens| tokens.is_array());
    let tokens =
        tokens.map(|tokens| serde_json::from_value(tokens.clone())).transpose().map_err(|cause| {
            Failure::new(ProviderFault::Broken, format!("its token probabilities cannot be read: {cause}"))
        })?;
    Ok(Reply { text, calls, cut, usage, tokens: tokens.unwrap_or_default(), original })
}

/// An error if the reply must not be used, however whole it looks.
fn ending(response: &CompletionResponse) -> Result<Finish, Failure> {
    let reason = match response.finish_reason() {
        _ if has_refusal(&response.raw) => {
            return Err(Failure::new(ProviderFault::Declined, response.text()));
        }
        // The library takes it for a stop.
        _ if response.raw["stop_reason"] == "pause_turn" => "pause_turn".to_string(),
        Some(FinishReason::Stop | FinishReason::ToolCalls) | None => "stop".to_string(),
        Some(FinishReason::Length) => "length".to_string(),
        Some(FinishReason::ContentFilter) => "content_filter".to_string(),
        Some(FinishReason::Other(reason)) => reason.clone(),
        Some(other) => format!("{other:?}"),
    };
    let said = response.error.as_ref().or(response.aborted.as_ref());
    match (faults::of_finish(&reason), said) {
        (Finish::Failed(fault), _) => {
            let candidate = &response.raw["candidates"][0];
            let own = candidate["finishReason"].as_str().or(response.raw["stop_reason"].as_str());
            let named = format!("it ended with {}", own.unwrap_or(&reason));
            let said = candidate["finishMessage"].as_str().or(said.map(String::as_str));
            Err(Failure::new(fault, said.map_or(named.clone(), |said| format!("{named}: {said}"))))
        }
        (Finish::Whole, Some(error)) => Err(Failure::from_response(None, error, None)),
        (finish, _) => Ok(finish),
    }
}

/// OpenAI's two APIs mark a refusal in the message, and the library takes it for text.
fn has_refusal(raw: &Value) -> bool {
    let items = raw["output"].as_array().into_iter().flatten();
    let mut parts = items.flat_map(|item| item["content"].as_array().into_iter().flatten());
    parts.any(|part| part["type"] == "refusal")
        || raw["choices"][0]["message"]["refusal"].as_str().is_some_and(|text| !text.is_empty())
}

pub(super) fn failure(error: ProviderError) -> Failure {
    if let Some(response) = error.provider_response() {
        let header = |name| response.headers.as_ref()?.get(name)?.to_str().ok();
        let millis =
            header("retry-after-ms").and_then(|millis| millis.parse().ok()).map(Duration::from_millis);
        let mut body = ErrorBody::read(&response.body);
        body.codes.extend(response.code.clone());
        body.status =
            response.status.map(|status| status.as_u16()).filter(|status| *status >= 300).or(body.status);
        body.retry_after = millis.or(header("retry-after").and_then(retry_after)).or(body.retry_after);
        return Failure::from_body(body);
    }
    let transport = match &error {
        ProviderError::Http(cause) => match &**cause {
            rig_core::http_client::Error::Instance(cause) => Some(cause),
            rig_core::http_client::Error::InvalidContentType(_) => {
                return Failure::new(
                    ProviderFault::Refused,
                    "its answer is no stream of events, so its base_url or api may be wrong",
                );
            }
            _ => None,
        },
        _ => None,
    };
    if let Some(cause) = transport.and_then(|cause| cause.downcast_ref::<TooDeep>()) {
        return Failure::new(ProviderFault::Refused, cause.to_string());
    }
    if let Some(cause) = transport.and_then(|cause| cause.downcast_ref::<reqwest::Error>()) {
        return Failure::new(
            if cause.is_connect() { ProviderFault::Unreachable } else { ProviderFault::Broken },
            http::explain(cause),
        );
    }
    match error {
        ProviderError::Truncated => Failure::new(ProviderFault::Broken, "its reply ended early"),
        ProviderError::Request(_) | ProviderError::Url(_) | ProviderError::UnsupportedOption(_) => {
            Failure::new(ProviderFault::Refused, error.to_string())
        }
        _ => Failure::from_response(None, &http::explain(&error), None),
    }
}

/// Seconds, or an HTTP date.
fn retry_after(header: &str) -> Option<Duration> {
    let seconds = header.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let date = || {
        jiff::fmt::rfc2822::parse(header).ok().map(|date| clock::between(Timestamp::now(), date.timestamp()))
    };
    seconds.or_else(date)
}
