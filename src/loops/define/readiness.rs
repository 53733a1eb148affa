//! What a run needs from this machine, gathered before anything is spent.

use super::keys::Key;
use super::{Loop, Values, settings};
use crate::agent::Model;
use crate::loops::Workspace;
use crate::sys::secret::{Redactor, Secret};
use crate::sys::{Error, Result};

#[derive(Default, Clone)]
pub struct Ready {
    /// The loop's model, then its fallbacks. Empty when no model is needed.
    pub models: Vec<Model>,
    pub secrets: Vec<(String, Secret)>,
    pub redactor: Redactor,
}

impl Ready {
    /// `secrets` is the key that names them. Gives every problem, and never an empty list of them.
    pub fn gather(
        workspace: &Workspace,
        subject: &Loop,
        values: &Values,
        secrets: Key,
        needs_model: bool,
    ) -> Result<Self, Vec<Error>> {
        let (mut ready, mut problems) =
            (Self { redactor: workspace.config.redactor(), ..Self::default() }, vec![]);
        let mut blame = |key, error| problems.push(values.blame(key, &subject.path(Loop::FILE), error));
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
                match Model::resolve(name, &workspace.config) {
                    Ok(model) => ready.models.push(model),
                    Err(problem) => blame(key, problem),
                }
            }
        }
        for name in values.list(secrets) {
            match secret(workspace, name) {
                Ok(secret) => ready.secrets.push((name.clone(), secret)),
                Err(problem) => blame(secrets, problem),
            }
        }
        let keys = ready.models.iter().filter_map(|model| model.key.as_ref());
        ready
            .secrets
            .iter()
            .map(|(_, secret)| secret)
            .chain(keys)
            .for_each(|secret| ready.redactor.add(secret));
        if problems.is_empty() { Ok(ready) } else { Err(problems) }
    }

    /// The smallest context window among the models, in tokens.
    pub fn room(&self) -> Option<usize> {
        self.models.iter().map(Model::room).min()
    }
}

pub fn secret(workspace: &Workspace, name: &str) -> Result<Secret> {
    let config = workspace.config.path.display();
    let source = workspace.config.secrets.get(name).ok_or_else(|| {
        Error::new(format!("the secret {name} is not in this machine's config"))
            .fix(format!("Add `{name} = {{ env = \"{name}\" }}` under [secrets] in {config}."))
    })?;
    source.read().map_err(|cause| {
        Error::new(format!("the secret {name} cannot be read: {}", cause.summary()))
            .fix(format!("Correct it under [secrets] in {config}."))
    })
}
