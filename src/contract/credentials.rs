//! The models and secrets that a run needs from this machine, gathered before anything is spent.

use super::definition::Loop;
use super::keys::Key;
use super::settings;
use super::values::Values;
use crate::agent::Model;
use crate::sys::config::Config;
use crate::sys::secret::{Redactor, Secret};
use crate::sys::{Error, Result};

#[derive(Default, Clone)]
pub struct Credentials {
    /// The loop's model, then its fallbacks. Empty when no model is needed.
    pub models: Vec<Model>,
    pub secrets: Vec<(String, Secret)>,
    pub redactor: Redactor,
}

impl Credentials {
    /// Like [`Self::gather_all`], with only the first problem.
    pub fn gather(
        config: &Config,
        definition: &Loop,
        values: &Values,
        secrets: Key,
        needs_model: bool,
    ) -> Result<Self> {
        Self::gather_all(config, definition, values, secrets, needs_model)
            .map_err(|mut problems| problems.remove(0))
    }

    /// `secrets` is the key that names the secrets. An error lists every problem, and is never empty.
    pub fn gather_all(
        config: &Config,
        definition: &Loop,
        values: &Values,
        secrets: Key,
        needs_model: bool,
    ) -> Result<Self, Vec<Error>> {
        let mut credentials = Self { redactor: config.redactor(), ..Self::default() };
        let mut problems = vec![];
        let mut blame = |key, error| problems.push(values.blame(key, &definition.path(Loop::FILE), error));
        if needs_model {
            if values.text(Key::Model).is_none() {
                let fix = format!(
                    "Set `model` here or in {}; `loopvault init` finds one from a key or a running Ollama.",
                    settings::FILE
                );
                blame(Key::Model, Error::new("the loop has no model").fix(fix));
            }
            let fallbacks = values.list(Key::Fallbacks).iter().map(|name| (Key::Fallbacks, name.as_str()));
            for (key, name) in
                values.text(Key::Model).map(|name| (Key::Model, name)).into_iter().chain(fallbacks)
            {
                match Model::resolve(name, config) {
                    Ok(model) => credentials.models.push(model),
                    Err(problem) => blame(key, problem),
                }
            }
        }
        for name in values.list(secrets) {
            match secret(config, name) {
                Ok(secret) => credentials.secrets.push((name.clone(), secret)),
                Err(problem) => blame(secrets, problem),
            }
        }
        let keys = credentials.models.iter().filter_map(|model| model.key.as_ref());
        credentials
            .secrets
            .iter()
            .map(|(_, secret)| secret)
            .chain(keys)
            .for_each(|secret| credentials.redactor.add(secret));
        if problems.is_empty() { Ok(credentials) } else { Err(problems) }
    }

    /// The smallest context window among the models, in tokens.
    pub fn room(&self) -> Option<usize> {
        self.models.iter().map(Model::room).min()
    }
}

pub fn secret(config: &Config, name: &str) -> Result<Secret> {
    let path = config.path.display();
    let source = config.secrets.get(name).ok_or_else(|| {
        Error::new(format!("the secret {name} is not in this machine's config"))
            .fix(format!("Add `{name} = {{ env = \"{name}\" }}` under [secrets] in {path}."))
    })?;
    source.read().map_err(|cause| {
        Error::new(format!("the secret {name} cannot be read: {}", cause.summary()))
            .fix(format!("Correct it under [secrets] in {path}."))
    })
}
