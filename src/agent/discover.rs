//! Finds a model on a machine that has not been set up. Sends no note anywhere.

use serde_json::json;
use url::Url;

use super::claude_code;
use super::model::{CLAUDE_CODE, HOSTED};
use crate::sys::config::{self, Config};
use crate::sys::http;

/// Below this many billion parameters, a model makes better calls under a schema.
const SMALL: f64 = 7.0;

pub struct Found {
    pub model: String,
    /// How it was found, in a few words.
    pub because: String,
    pub wants_schema: bool,
}

/// A model from the config, else from the usual key variables, else from a running Ollama,
/// else Claude Code.
pub fn find(config: &Config) -> Option<Found> {
    let found = |model: String, because: String| Found { model, because, wants_schema: false };
    let configured =
        config.models.keys().next().map(|name| found(name.clone(), "it is in the config".into()));
    let keyed = HOSTED.iter().find_map(|hosted| {
        let variable = hosted.variables.iter().find(|name| config::variable(name).is_some());
        let in_config = config.providers.get(hosted.name).is_some_and(|provider| provider.key.is_some());
        let because = variable
            .map(|name| format!("{name} is set"))
            .or(in_config.then(|| "its key is in the config".into()))?;
        Some(found(format!("{}/{}", hosted.name, hosted.default_model), because))
    });
    let subscription = || {
        claude_code::is_signed_in()
            .then(|| found(format!("{CLAUDE_CODE}/sonnet"), "Claude Code is signed in".into()))
    };
    configured.or(keyed).or_else(|| in_ollama(config, None)).or_else(subscription)
}

/// The named model in Ollama, else the best that it has: able to call tools, then the newest.
pub fn in_ollama(config: &Config, wanted: Option<&str>) -> Option<Found> {
    let own = config.providers.get("ollama").and_then(|provider| provider.base_url.clone());
    let url = Url::parse(&own.unwrap_or_else(ollama_address)).ok()?;
    let wanted = wanted.map(|name| name.strip_suffix(":latest").unwrap_or(name));
    let candidates =
        installed(&url)?.into_iter().filter(|model| wanted.map_or(model.is_local, |name| name == model.name));
    let (model, tools) = candidates
        .filter_map(|model| {
            let shown = http::probe(&url.join("api/show").ok()?, Some(&json!({"model": model.name})))
                .unwrap_or_default();
            let can =
                |what: &str| shown["capabilities"].as_array().map(|all| all.iter().any(|one| one == what));
            let talks = can("completion").unwrap_or(!model.name.contains("embed"));
            talks.then(|| (model, can("tools").unwrap_or(true)))
        })
        .min_by_key(|(_, tools)| !tools)?;
    let wants_schema = !tools || model.billions.is_some_and(|size| size < SMALL);
    Some(Found { model: format!("ollama/{}", model.name), because: "Ollama has it".into(), wants_schema })
}

pub(super) struct Installed {
    pub name: String,
    is_local: bool,
    billions: Option<f64>,
}

/// Newest first. `None` if Ollama does not answer.
pub(super) fn installed(server: &Url) -> Option<Vec<Installed>> {
    let tags = http::probe(&server.join("api/tags").ok()?, None)?;
    let models = tags["models"].as_array()?.iter().filter_map(|model| {
        let name = model["name"].as_str().or(model["model"].as_str())?;
        let size = model["details"]["parameter_size"].as_str().unwrap_or_default();
        let billions = |unit, per: f64| {
            size.strip_suffix(unit).and_then(|n: &str| n.parse::<f64>().ok()).map(|n| n / per)
        };
        Some(Installed {
            name: name.strip_suffix(":latest").unwrap_or(name).to_string(),
            is_local: model["remote_host"].is_null() && !name.ends_with("cloud"),
            billions: billions('B', 1.0).or(billions('M', 1000.0)),
        })
    });
    Some(models.collect())
}

pub(super) fn ollama_address() -> String {
    address_from(&config::variable("OLLAMA_HOST").unwrap_or_default())
}

/// `OLLAMA_HOST` may lack its scheme, host or port, and may be the address that the server binds.
fn address_from(host: &str) -> String {
    let host = host.trim().trim_end_matches('/').replace("0.0.0.0", "127.0.0.1");
    if host.contains("://") {
        return host;
    }
    let (name, port) =
        host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).unwrap_or((&host, "11434"));
    format!("http://{}:{port}", if name.is_empty() { "127.0.0.1" } else { name })
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_form_of_ollama_host_gives_an_address() {
        for (host, address) in [
            ("", "http://127.0.0.1:11434"),
            ("0.0.0.0", "http://127.0.0.1:11434"),
            (":8080", "http://127.0.0.1:8080"),
            ("[::1]", "http://[::1]:11434"),
            ("https://lab.example/", "https://lab.example"),
        ] {
            assert_eq!(super::address_from(host), address);
        }
    }
}
