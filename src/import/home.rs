//! OpenClaw's home folder: its settings, variables and stored keys.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::additions::Key;
use super::files;
use super::keys::{is_secret_name, is_variable, lookalikes, reference};
use crate::sys::secret::Source;
use crate::sys::{Context, Error, Result, env, text};

const MAX_INCLUDES: usize = 100;

/// Empty when the jobs came without their home.
#[derive(Default)]
pub struct Home {
    pub folder: Option<PathBuf>,
    pub settings: Value,
    /// From `.env` and the settings.
    pub variables: BTreeMap<String, String>,
    /// Each sign-in that OpenClaw has stored.
    pub profiles: Vec<Value>,
    /// The stores of sign-ins that could not be read.
    pub problems: Vec<Error>,
}

pub fn config_in(folder: &Path) -> Option<PathBuf> {
    ["openclaw.json", "clawdbot.json"]
        .iter()
        .map(|name| folder.join(name))
        .find(|file| files::may_be_file(file))
}

/// An object's members, and none for anything else.
pub fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

pub fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// A list of texts, or `None` for anything else.
pub fn texts(value: &Value) -> Option<Vec<&str>> {
    value.as_array().map(|list| list.iter().filter_map(Value::as_str).collect())
}

impl Home {
    pub fn read(folder: &Path) -> Result<Self> {
        let settings = config_in(folder).map(|file| settings(&file, &mut 0)).transpose()?.unwrap_or_default();
        let mut variables = BTreeMap::new();
        let skills = members(&settings["skills"]["entries"]).map(|(_, skill)| &skill["env"]);

        for (name, value) in skills.chain([&settings["env"], &settings["env"]["vars"]]).flat_map(members) {
            variables.extend(value.as_str().map(|value| (name.clone(), value.to_string())));
        }
        if files::may_be_file(&folder.join(".env")) {
            variables.extend(files::text(&folder.join(".env"))?.lines().filter_map(assignment));
        }

        variables.retain(|_, value| !value.trim().is_empty());

        let mut problems = vec![];
        let profiles = profiles(folder, &mut problems);
        Ok(Self { folder: Some(folder.to_path_buf()), settings, variables, profiles, problems })
    }

    pub fn text(&self, pointer: &str) -> Option<&str> {
        self.settings.pointer(pointer)?.as_str()
    }

    /// A path from the settings. One inside the home folder is found there even if that has been moved.
    pub fn locate(&self, written: &str) -> PathBuf {
        let folder = self.folder.clone().unwrap_or_default();
        let moved = written.split_once("/.openclaw/").map(|(_, inner)| folder.join(inner));
        moved.filter(|path| path.exists()).unwrap_or_else(|| folder.join(env::expand(written)))
    }

    fn agent(&self, id: Option<&str>) -> &Value {
        let agents = &self.settings["agents"];
        let listed = || items(&agents["list"]).map(|agent| (agent["id"].as_str().unwrap_or_default(), agent));
        let mut all = members(&agents["entries"]).map(|(id, agent)| (id.as_str(), agent)).chain(listed());
        let is_meant = |(own, agent): &(&str, &Value)| {
            id.map_or(agent["default"] == true || *own == "main", |id| id == *own)
        };
        all.find(is_meant).map_or(&Value::Null, |(_, agent)| agent)
    }

    /// An agent's own setting, or else the default for all.
    pub fn of_agent(&self, id: Option<&str>, name: &str) -> &Value {
        self.agent(id).get(name).unwrap_or(&self.settings["agents"]["defaults"][name])
    }

    pub fn workspace(&self, id: Option<&str>) -> Option<PathBuf> {
        let folder = self.folder.as_ref()?;
        let own = self.agent(id)["workspace"].as_str().map(|path| self.locate(path));
        let beside = id.map(|id| folder.join(format!("workspace-{id}"))).filter(|path| path.is_dir());
        let usual = || self.locate(self.text("/agents/defaults/workspace").unwrap_or("workspace"));
        Some(own.or(beside).unwrap_or_else(usual))
    }

    /// A stored API key. A subscription's token does not count, because only OpenClaw can renew it.
    pub fn stored_key(&self, provider: &str) -> Option<&Value> {
        let own = self.profiles.iter().filter(|it| it["provider"] == provider && it["type"] == "api_key");
        own.filter_map(|profile| profile.get("key").or(profile.get("keyRef"))).next()
    }
}

/// Finding keys.
impl Home {
    /// A setting that is a key or refers to one. `None` if only OpenClaw can get at it.
    pub fn key(&self, setting: &Value) -> Option<Key> {
        let written = setting.as_str().map(str::trim).filter(|written| !written.is_empty());
        let named =
            written.and_then(reference).or(setting["id"].as_str().filter(|_| setting["source"] == "env"));
        match named {
            Some(name) => Some(self.variable(name).unwrap_or(Key::Elsewhere(Source::Env(name.to_string())))),
            None => written.map(|key| Key::Value(key.to_string())),
        }
    }

    pub fn variable(&self, name: &str) -> Option<Key> {
        self.variables.get(name).cloned().map(Key::Value)
    }

    /// `text` with each `${NAME}` filled in that the home folder defines.
    pub fn fill(&self, text: &str) -> String {
        self.variables
            .iter()
            .fold(text.to_string(), |text, (name, value)| text.replace(&format!("${{{name}}}"), value))
    }

    /// The variables that `text` names.
    pub fn named_in(&self, text: &str) -> Vec<String> {
        let words: std::collections::BTreeSet<_> =
            text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').collect();
        self.variables.keys().filter(|name| words.contains(name.as_str())).cloned().collect()
    }

    /// The keys in `text`, longest first, each with its variable's name if it has one.
    pub fn keys_in(&self, text: &str) -> Vec<(Option<String>, String)> {
        fn gather<'a>(name: &str, value: &'a Value, keys: &mut Vec<&'a str>) {
            let is_key =
                ["key", "token", "secret", "password"].iter().any(|end| name.to_lowercase().ends_with(end));
            keys.extend(value.as_str().filter(|key| is_key && reference(key).is_none()));
            members(value).for_each(|(name, inner)| gather(name, inner, keys));
            items(value).for_each(|inner| gather(name, inner, keys));
        }

        let mut keys = vec![];
        self.profiles.iter().chain([&self.settings]).for_each(|value| gather("", value, &mut keys));
        keys.extend(
            self.variables.iter().filter(|(name, _)| is_secret_name(name)).map(|(_, key)| key.as_str()),
        );
        keys.retain(|key| key.len() >= 8 && text.contains(key));
        keys.extend(lookalikes(text));
        keys.sort_by_key(|key| (std::cmp::Reverse(key.len()), *key));
        keys.dedup();
        let name =
            |key: &str| self.variables.iter().find(|(_, value)| *value == key).map(|(name, _)| name.clone());
        keys.into_iter().map(|key| (name(key), key.to_string())).collect()
    }
}

/// A line of a `.env` file.
fn assignment(line: &str) -> Option<(String, String)> {
    let (name, value) = line.trim().trim_start_matches("export ").split_once('=')?;
    let bare = text::unquote(value);
    let value = if bare == value.trim() { text::unquote(bare.split(" #").next()?) } else { bare };
    is_variable(name.trim()).then(|| (name.trim().to_string(), value.to_string()))
}

fn settings(file: &Path, included: &mut usize) -> Result<Value> {
    *included += 1;
    if *included > MAX_INCLUDES {
        return Err(Error::new("`$include` leads to more than 100 files")
            .file(file.display())
            .fix("Remove the cycle."));
    }
    let mut value = files::parse(file, &files::text(file)?)?;
    include(&mut value, file, included)?;
    Ok(value)
}

fn include(value: &mut Value, file: &Path, included: &mut usize) -> Result<()> {
    let Value::Object(object) = value else { return Ok(()) };
    let named = object.shift_remove("$include").unwrap_or_default();
    object.values_mut().try_for_each(|inner| include(inner, file, included))?;
    let mut whole = Value::Null;
    for name in texts(&named).unwrap_or_default().into_iter().chain(named.as_str()) {
        merge(&mut whole, settings(&file.parent().unwrap_or(file).join(env::expand(name)), included)?);
    }

    if whole.is_null() || !object.is_empty() {
        merge(&mut whole, value.take());
    }

    *value = whole;
    Ok(())
}

fn merge(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            over.into_iter().for_each(|(name, value)| merge(base.entry(name).or_insert(Value::Null), value))
        }
        (Value::Array(base), Value::Array(over)) => base.extend(over),
        (base, over) => *base = over,
    }
}

/// The stored sign-ins. The import can go on without a store, so its error goes to `problems`.
fn profiles(folder: &Path, problems: &mut Vec<Error>) -> Vec<Value> {
    let agents = agent_folders(&folder.join("agents")).unwrap_or_else(|problem| {
        problems.push(problem);
        vec![]
    });

    let databases =
        agents.iter().map(|agent| agent.join("openclaw-agent.sqlite")).chain([folder.join(files::STORE)]);
    let json_files = agents.iter().map(|agent| agent.join("auth-profiles.json"));

    let from_databases =
        databases.filter(|file| files::may_exist(file)).map(|file| stores_in_database(&file));
    let from_files = json_files.filter(|file| files::may_exist(file)).map(|file| {
        // This parser's errors give a position and quote nothing, so they cannot show a key.
        let store = serde_json::from_str(&files::text(&file)?).about(file.display(), "parse it")?;
        Ok(vec![store])
    });

    let mut profiles = vec![];
    for stores in from_databases.chain(from_files) {
        match stores {
            Ok(stores) => {
                let entries = stores.iter().flat_map(|store| members(&store["profiles"]));
                profiles.extend(entries.map(|(_, profile)| profile.clone()));
            }
            Err(problem) => problems.push(problem),
        }
    }
    profiles
}

/// The folder of each agent, the main one first.
fn agent_folders(parent: &Path) -> Result<Vec<PathBuf>> {
    if !files::may_exist(parent) {
        return Ok(vec![]);
    }

    let mut agents = vec![];
    for entry in std::fs::read_dir(parent).about(parent.display(), "list it")? {
        agents.push(entry.about(parent.display(), "list it")?.path().join("agent"));
    }
    agents.sort_by_key(|agent| (!agent.ends_with("main/agent"), agent.clone()));
    Ok(agents)
}

/// Every cell that holds JSON, in the tables that may hold sign-ins.
fn stores_in_database(file: &Path) -> Result<Vec<Value>> {
    let mut stores = vec![];
    for table in ["auth_profile_store", "config_machine_state"] {
        let Some(rows) = files::query(file, table)? else { continue };
        let cells = rows.iter().flat_map(members).filter_map(|(_, cell)| cell.as_str());
        stores.extend(cells.filter_map(|cell| serde_json::from_str::<Value>(cell).ok()));
    }
    Ok(stores)
}
