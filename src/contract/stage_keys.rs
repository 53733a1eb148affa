//! `model_<stage>` and `tools_<stage>`. Either counts only if the loop has a stage of that name.

use std::collections::BTreeMap;

use super::body::Stage;
use crate::sys::{Error, text};
use crate::vault::VaultPath;
use crate::vault::properties::Value;

const MODEL: &str = "model_";
const TOOLS: &str = "tools_";

/// By the property's name, folded.
#[derive(Debug, Clone, Default)]
pub struct StageKeys(BTreeMap<String, StageKey>);

#[derive(Debug, Clone)]
pub struct StageKey {
    name: String,
    /// `None` if the value is nested.
    items: Option<Vec<String>>,
    /// The note and the line, unless it came from `--set`.
    place: Option<(VaultPath, usize)>,
}

impl StageKeys {
    pub fn is_model_key(name: &str) -> bool {
        name.starts_with(MODEL)
    }

    pub fn is_tools_key(name: &str) -> bool {
        name.starts_with(TOOLS)
    }

    pub(super) fn insert(&mut self, name: &str, value: &Value, place: Option<(VaultPath, usize)>) {
        let unquoted = |items: Vec<String>| {
            items.iter().map(|item| text::unquote(item).to_string()).filter(|item| !item.is_empty()).collect()
        };
        self.0.insert(
            fold(name),
            StageKey { name: name.to_string(), items: value.items().map(unquoted), place },
        );
    }

    pub fn model(&self, stage: &Stage) -> Option<&StageKey> {
        self.get(MODEL, stage).filter(|key| !key.items().is_empty())
    }

    /// An empty list leaves the stage no tools.
    pub fn tools(&self, stage: &Stage) -> Option<&StageKey> {
        self.get(TOOLS, stage)
    }

    fn get(&self, prefix: &str, stage: &Stage) -> Option<&StageKey> {
        self.0.get(&key_for(prefix, stage))
    }

    pub(super) fn problems(&self, stages: &[Stage]) -> Vec<Error> {
        let mut problems = vec![];
        for stage in stages {
            let model =
                self.get(MODEL, stage).filter(|key| key.items.as_ref().is_none_or(|items| items.len() > 1));
            problems.extend(model.map(|key| key.wrong("is not one model", "Write it as provider/model.")));
            let tools = self.tools(stage).filter(|key| key.items.is_none());
            problems.extend(tools.map(|key| key.wrong("is nested", "Write a list.")));
        }
        problems
    }

    /// A warning for each key that names no stage, unless the settings gave it to every loop.
    pub fn strays(&self, stages: &[Stage], settings: &str) -> Vec<Error> {
        let used: Vec<_> =
            stages.iter().flat_map(|stage| [MODEL, TOOLS].map(|prefix| key_for(prefix, stage))).collect();
        let is_default =
            |key: &&StageKey| key.place.as_ref().is_some_and(|(file, _)| file.as_str() == settings);
        let names: Vec<_> = stages.iter().map(|stage| fold(&stage.name)).collect();
        let fix = format!("The stages are: {}. The model for triage is `triage_model`.", names.join(", "));
        let strays = self.0.values().filter(|key| !used.contains(&fold(&key.name)) && !is_default(key));
        strays.map(|key| key.wrong("names no stage, and has no effect", &fix)).collect()
    }
}

impl StageKey {
    pub fn items(&self) -> &[String] {
        self.items.as_deref().unwrap_or_default()
    }

    /// Puts the file and line at which it was written on an error.
    pub fn blame(&self, error: Error) -> Error {
        match &self.place {
            Some((file, line)) => error.file(file).line(*line),
            None => error,
        }
    }

    fn wrong(&self, what: &str, fix: &str) -> Error {
        self.blame(Error::new(format!("`{}` {what}", self.name)).fix(fix))
    }
}

fn key_for(prefix: &str, stage: &Stage) -> String {
    fold(&format!("{prefix}{}", stage.name))
}

/// `model_find_it`, `model_Find it` and `model_find-it` all name the stage “Find it”.
fn fold(name: &str) -> String {
    text::nfc(name).to_lowercase().replace([' ', '-'], "_")
}
