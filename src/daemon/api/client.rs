//! Calls the API of another machine, from a machine that has no vault.

use std::time::Duration;

use serde_json::Value;
use url::Url;

use super::routes::{self, STATUSES};
use crate::agent_api::questions::Which;
use crate::agent_api::{self, Fault, Refusal, Reply, Request};
use crate::sys::config::Config;
use crate::sys::{Error, http};

pub fn perform(config: &Config, base: &str, request: Request) -> Reply {
    match request {
        Request::Collect(Which { id: None, key: key @ Some(_) }) => {
            let (found, _) = send(config, base, &Request::Look(Which { id: None, key }))?;
            send(
                config,
                base,
                &Request::Collect(Which { id: found["id"].as_str().map(str::to_string), key: None }),
            )
        }
        Request::Collect(Which { id, key }) if id.is_some() == key.is_some() => {
            Err(agent_api::malformed("give an id or a key, and not both"))
        }
        request => send(config, base, &request),
    }
}

fn send(config: &Config, base: &str, request: &Request) -> Reply {
    let (method, path, body) = routes::address(request);
    let config_error = |message: String| {
        Error::new(message)
            .file(config.path.display())
            .fix("Check `url` under [api], and that `loopvault serve` runs there.")
    };

    let url = Url::parse(&format!("{}/{path}", base.trim_end_matches('/')))
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| {
        config_error(format!("`{base}` is not an address that starts with http:// or https://"))
    })?;
    let mut call = http::client(&url)?
        .request(method, url)
        .bearer_auth(config.api_token()?.expose())
        .timeout(Duration::from_secs(90));
    if let Some(body) = body {
        call = call.header("content-type", "application/json").body(body.to_string());
    }

    let answered = http::runtime()?.block_on(async {
        let response = call.send().await?;
        Ok::<_, reqwest::Error>((response.status(), response.bytes().await?))
    });

    let (status, bytes) = answered
        .map_err(|cause| config_error(format!("{base} cannot be reached: {}", http::explain(&cause))))?;
    let not_loopvault = || config_error(format!("{base} answered {status}, and not as loopvault does"));
    let value =
        serde_json::from_slice::<Value>(&bytes).ok().filter(Value::is_object).ok_or_else(not_loopvault)?;
    if status.is_success() {
        return Ok((value, status.as_u16() == 201));
    }

    let fault =
        STATUSES.iter().find(|(_, known)| *known == status).map_or(Fault::Unavailable, |(fault, _)| *fault);
    Err(Refusal(fault, serde_json::from_value(value["error"].clone()).map_err(|_| not_loopvault())?))
}
