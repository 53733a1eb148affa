//! From `provider/model` to a server, a key and what is known about the model.

use std::time::Duration;

use url::Url;

use super::catalog::{self, HOSTED, Hosted, PROGRAMS, Program};
use super::ollama;
use super::toolbox::Usage;
use crate::sys::config::{self, Api, Config, ModelOptions, ToolCalls};
use crate::sys::secret::{Secret, Source};
use crate::sys::{Error, Result, env, http, process, text};

/// Ollama's own default is smaller, and it drops what does not fit without a word.
const OLLAMA_WINDOW: u64 = 8192;
/// For sizing tool output when nothing says how large the window is.
const ASSUMED_WINDOW: u64 = 32_768;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Thinking {
    Off,
    Minimal,
    Low,
    Medium,
    High,
    Max,
}

impl Thinking {
    pub const NAMES: [&str; 6] = ["off", "minimal", "low", "medium", "high", "max"];

    pub fn parse(name: &str) -> Option<Self> {
        let levels = [Self::Off, Self::Minimal, Self::Low, Self::Medium, Self::High, Self::Max];
        Self::NAMES.iter().position(|known| *known == name).map(|index| levels[index])
    }
}

#[derive(Clone)]
pub struct Model {
    /// `provider/model`.
    pub name: String,
    pub(super) provider: String,
    pub(super) id: String,
    pub(super) api: Api,
    pub(super) url: Url,
    pub(super) has_own_address: bool,
    pub key: Option<Secret>,
    pub key_source: Option<Source>,
    pub(super) idle_timeout: Option<Duration>,
    /// In tokens, where it is known.
    pub(super) window: Option<u64>,
    options: ModelOptions,
    listed_price: bool,
    /// True only if the catalogue says so.
    pub(super) sees_images: bool,
}

impl Model {
    /// Makes no model call. An error has no file: the caller knows where the name was written.
    pub fn resolve(name: &str, config: &Config) -> Result<Self> {
        let config_path = config.path.display();
        let Some((provider, id)) =
            name.split_once('/').filter(|(provider, id)| !provider.is_empty() && !id.is_empty())
        else {
            let error = Error::new(format!("the model `{name}` names no provider"));
            return Err(error.fix(
                "Write it as provider/model, such as anthropic/claude-sonnet-5-5 or ollama/qwen3.5:4b.",
            ));
        };
        let hosted = HOSTED.iter().find(|hosted| hosted.name == provider);
        let built_in = built_in(provider);
        if built_in.is_none() && !config.providers.contains_key(provider) {
            let known = HOSTED
                .iter()
                .map(|hosted| hosted.name)
                .chain(["ollama"])
                .chain(PROGRAMS.iter().map(|program| program.name))
                .chain(config.providers.keys().map(String::as_str));
            let known = known.collect::<Vec<_>>().join(", ");
            let error =
                Error::new(format!("the model `{name}` is unknown: there is no provider `{provider}`"));
            return Err(
                error.fix(format!("Use one of {known}, or add [providers.{provider}] to {config_path}."))
            );
        }
        let own = config.providers.get(provider).cloned().unwrap_or_default();
        let api = own.api.or(built_in.as_ref().map(|(api, _)| *api)).unwrap_or(Api::OpenaiChat);
        let address = own.base_url.clone().or(built_in.map(|(_, url)| url)).unwrap_or_default();
        let url = Url::parse(&address)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or_else(|| {
                let error = Error::new(format!("the provider `{provider}` has no usable address"));
                error.fix(format!(
                    "Set base_url = \"http://…\" under [providers.{provider}] in {config_path}."
                ))
            })?;

        let listed = hosted.and_then(|_| catalog::listing(provider, id));
        let program = PROGRAMS.iter().find(|program| program.api == api);
        if let Some(Program { title, command, .. }) = program
            && !process::is_installed(command)
        {
            return Err(Error::new(format!("{title} is not installed, or `{command}` is not on the PATH"))
                .fix("Install it and sign in, or choose another model."));
        }
        // A server of the owner's own has names of its own, and an entry in the config vouches for any.
        if program.is_none()
            && own.base_url.is_none()
            && listed.is_none()
            && !config.models.contains_key(name)
        {
            confirm(name, provider, id, &url, config)?;
        }
        let options = config.models.get(name).cloned().unwrap_or_default();
        let window = options
            .context_window
            .map(|window| window.get().into())
            .or(listed.and_then(|listed| listed.window));
        let key_source = key_source(&own, hosted);
        Ok(Self {
            name: name.to_string(),
            provider: provider.to_string(),
            id: id.to_string(),
            has_own_address: own.base_url.is_some(),
            key: key_source.as_ref().map(|source| key(provider, source, config)).transpose()?,
            key_source,
            idle_timeout: own.idle_timeout(),
            window: window.or((api == Api::Ollama).then_some(OLLAMA_WINDOW)),
            listed_price: listed.is_some_and(|listed| listed.priced),
            sees_images: listed.is_some_and(|listed| listed.sees_images),
            api,
            url,
            options,
        })
    }

    /// The address of a provider that needs no entry in the config.
    pub fn built_in_address(provider: &str) -> Option<String> {
        built_in(provider).map(|(_, address)| address)
    }

    /// The variable that should hold a hosted provider's key, if none of its usual ones is set.
    pub fn missing_variable(provider: &str) -> Option<&'static str> {
        let variables = HOSTED.iter().find(|hosted| hosted.name == provider)?.variables;
        variables.first().copied().filter(|_| variables.iter().all(|name| env::variable(name).is_none()))
    }

    /// Whether a hosted model is refused unless the config has an entry for it.
    pub fn needs_vouching(provider: &str, id: &str) -> bool {
        HOSTED.iter().any(|hosted| hosted.name == provider) && catalog::listing(provider, id).is_none()
    }

    /// The context window in tokens, known or assumed.
    pub fn room(&self) -> usize {
        self.window.unwrap_or(ASSUMED_WINDOW) as usize
    }

    /// Where notes go when this model reads them.
    pub fn whereabouts(&self) -> String {
        let is_cloud = self.api == Api::Ollama && self.id.ends_with("cloud");
        match self.url.host_str() {
            _ if is_cloud => "at ollama.com".to_string(),
            Some(host) if !http::is_loopback(&self.url) => format!("at {host}"),
            _ => "on this machine".to_string(),
        }
    }

    /// Whether a limit in dollars can hold for this model.
    pub fn has_price(&self) -> bool {
        self.listed_price
            || self.provider == "openrouter"
            || self.options.input_price.or(self.options.output_price).is_some()
    }

    /// Whether it is to be asked one small thing at a time.
    pub fn is_small(&self) -> bool {
        self.calls_by_schema()
    }

    pub(super) fn calls_by_schema(&self) -> bool {
        self.options.tool_calls == ToolCalls::Schema
    }

    /// The cost by the config's prices, if it has any.
    pub(super) fn price(&self, usage: &Usage) -> Option<f64> {
        let ModelOptions { input_price, output_price, cached_price, .. } = self.options;
        input_price.or(output_price)?;
        let parts = [
            (usage.input.saturating_sub(usage.cached), input_price),
            (usage.cached, cached_price.or(input_price)),
            (usage.output, output_price),
        ];
        Some(parts.iter().map(|(tokens, price)| *tokens as f64 * price.unwrap_or(0.0)).sum::<f64>() / 1e6)
    }
}

fn built_in(provider: &str) -> Option<(Api, String)> {
    if provider == "ollama" {
        return Some((Api::Ollama, ollama::address()));
    }
    let hosted = HOSTED.iter().map(|hosted| (hosted.name, hosted.api, hosted.url));
    let programs = PROGRAMS.iter().map(|program| (program.name, program.api, program.url));
    hosted.chain(programs).find(|(name, ..)| *name == provider).map(|(_, api, url)| (api, url.to_string()))
}

/// Refuses a name that a built-in provider does not have.
fn confirm(name: &str, provider: &str, id: &str, url: &Url, config: &Config) -> Result<()> {
    let unknown = Error::new(format!("the model `{name}` is unknown"));
    if provider == "ollama" {
        let same = |installed: &ollama::Installed| installed.name == id.strip_suffix(":latest").unwrap_or(id);
        return match ollama::installed(url) {
            Some(models) if !models.iter().any(same) => {
                Err(unknown.fix(format!("Get it with `ollama pull {id}`.")))
            }
            _ => Ok(()),
        };
    }
    let near = text::closest(id, catalog::listed_ids(provider))
        .map(|near| format!("Did you mean {provider}/{near}? "));
    let vouch =
        format!("If it is newer than this loopvault, add [models.\"{name}\"] to {}.", config.path.display());
    Err(unknown.fix(near.unwrap_or_default() + &vouch))
}

fn key_source(own: &config::Provider, hosted: Option<&Hosted>) -> Option<Source> {
    let usual = hosted.and_then(|hosted| {
        let set = hosted.variables.iter().find(|name| env::variable(name).is_some());
        set.or(hosted.variables.first().filter(|_| own.base_url.is_none()))
    });
    own.key.clone().or(usual.map(|name| Source::Env(name.to_string())))
}

fn key(provider: &str, source: &Source, config: &Config) -> Result<Secret> {
    let secret =
        source.read().and_then(|secret| match secret.expose().chars().all(|c| c.is_ascii_graphic()) {
            true => Ok(secret),
            false => Err(Error::new("it has spaces or several lines")),
        });
    secret.map_err(|cause| {
        let first = if let Source::Env(name) = source {
            format!("Export {name}, or set")
        } else {
            "Correct".to_string()
        };
        Error::new(format!("the key for `{provider}` is missing: {}", cause.summary()))
            .fix(format!("{first} `key` under [providers.{provider}] in {}.", config.path.display()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_default_model_is_listed_with_a_window() {
        for hosted in HOSTED {
            let listed = catalog::listing(hosted.name, hosted.default_model);
            assert!(listed.is_some_and(|listed| listed.window.is_some()), "{}", hosted.name);
        }
    }

    #[test]
    fn a_misspelt_hosted_model_is_refused_with_the_likely_one() {
        let error = Model::resolve("anthropic/claude-hiaku-4-5", &Config::default()).err().unwrap();
        assert!(error.fix.unwrap().contains("Did you mean anthropic/claude-haiku-4-5?"));
    }
}
