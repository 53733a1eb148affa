//! `web_fetch`: one GET, with every redirect and every resolved address checked.

use std::net::SocketAddr;
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use url::Url;

use super::{guard, page};
use crate::agent::model_json;
use crate::mcp::{Arguments, ToolSpec};
use crate::sys::{Result, clock, http, interrupt, text};
use crate::tools::denial::Denial;
use crate::tools::grants::Grants;
use crate::tools::tool::{Origin, Tool, ToolContext, ToolOutput};

pub(super) const TIME_LIMIT: Duration = Duration::from_secs(30);
const SIZE_LIMIT: usize = 3 << 20;
const MAX_REDIRECTS: usize = 8;

#[derive(Deserialize)]
struct FetchArguments {
    url: String,
}

pub struct FetchTool;

impl Tool for FetchTool {
    fn spec(&self, grants: &Grants) -> ToolSpec {
        let is_open = grants.hosts.iter().any(|host| host == "*");
        let hosts = if is_open { String::new() } else { format!(" Only from: {}.", grants.hosts.join(", ")) };
        ToolSpec::new(
            "web_fetch",
            &format!("Get a web page as Markdown, or JSON, a feed or text as it is.{hosts}"),
            json!({"url": {"type": "string"}}),
            &["url"],
        )
    }

    fn call(
        &self,
        context: &mut ToolContext,
        arguments: &Arguments,
        time_left: Duration,
    ) -> Result<ToolOutput, String> {
        let FetchArguments { url } = model_json::arguments(arguments)?;
        let url = Url::parse(url.trim()).map_err(|cause| format!("that is not a web address: {cause}"))?;
        let (response, body, is_cut) = finish(time_left, async {
            download(follow(&context.grants.hosts, url, &mut context.memory.denial).await?).await
        })?;
        let kind =
            response.headers().get("content-type").and_then(|kind| kind.to_str().ok()).unwrap_or_default();
        let text = page::text(&body, kind, response.url()).map(|text| {
            if is_cut { context.redactor.clean_head(&text) } else { context.redactor.clean(&text) }
        });
        if !response.status().is_success() {
            return Err(format!(
                "{} answered {}: {}",
                response.url(),
                response.status(),
                text::clip(&text::one_line(&text.unwrap_or_default()), 400)
            ));
        }
        Ok(ToolOutput::seen(Origin::Other(response.url().to_string()), text?)
            .with_notice(is_cut.then(|| "Only the first 3 MB were fetched.".into())))
    }
}

/// Runs a request to its end, within the time limit.
pub(super) fn finish<T>(
    time_left: Duration,
    request: impl Future<Output = Result<T, String>>,
) -> Result<T, String> {
    let limit = time_left.min(TIME_LIMIT);
    let runtime = http::runtime().map_err(|error| error.message)?;
    let done = runtime.block_on(interrupt::within(limit, request));
    // Without waiting for a name lookup that hangs.
    runtime.shutdown_background();
    done.ok_or_else(|| format!("no answer within {}", clock::show_duration(limit)))?
}

/// The body up to the size limit, and whether there was more.
pub(super) async fn download(
    mut response: reqwest::Response,
) -> Result<(reqwest::Response, Vec<u8>, bool), String> {
    let mut body = vec![];
    while body.len() <= SIZE_LIMIT
        && let Some(chunk) = response.chunk().await.map_err(|cause| http::explain(&cause))?
    {
        body.extend_from_slice(&chunk);
    }
    let is_cut = body.len() > SIZE_LIMIT;
    body.truncate(SIZE_LIMIT);
    Ok((response, body, is_cut))
}

/// Sets `denial` if it comes to a host that is not granted.
async fn follow(
    hosts: &[String],
    mut url: Url,
    denial: &mut Option<Denial>,
) -> Result<reqwest::Response, String> {
    for hop in 0..=MAX_REDIRECTS {
        let refuse = |why: String| if hop == 0 { why } else { format!("it redirects to {url}, and {why}") };
        let name = url.host_str().unwrap_or_default();
        let port = url.port_or_known_default().unwrap_or_default();
        if !guard::allows_url(hosts, &url) {
            *denial = Denial::of_address(&url);
            return Err(refuse(format!(
                "that address is not granted. You may fetch from: {}",
                hosts.join(", ")
            )));
        }
        let found = tokio::net::lookup_host(format!("{name}:{port}"))
            .await
            .map_err(|cause| refuse(format!("{name} was not found: {cause}")))?;
        let addresses: Vec<SocketAddr> = found.collect();
        if let Some(private) =
            addresses.iter().find(|address| !guard::allows_address(hosts, &url, address.ip()))
        {
            return Err(refuse(format!("{} is a private address, which is not granted", private.ip())));
        }
        // Held to the addresses that were checked: a proxy or a second lookup could go elsewhere.
        let client = http::builder(&url)
            .no_proxy()
            .resolve_to_addrs(name, &addresses)
            .build()
            .map_err(|cause| http::explain(&cause))?;
        let request = client.get(url.clone()).header("accept", "text/markdown, text/html;q=0.9, */*;q=0.8");
        let response = request
            .send()
            .await
            .map_err(|cause| refuse(format!("{name} cannot be reached: {}", http::explain(&cause))))?;
        match response.headers().get("location").filter(|_| response.status().is_redirection()) {
            Some(location) => {
                url = url
                    .join(&String::from_utf8_lossy(location.as_bytes()))
                    .map_err(|_| "it redirects to something that is not an address")?
            }
            None => return Ok(response),
        }
    }
    Err(format!("it redirects more than {MAX_REDIRECTS} times"))
}
