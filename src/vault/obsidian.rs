//! What Obsidian's own settings say about the vault. A setting that is missing or broken says nothing.

use serde_json::Value;

use super::{Vault, names};

fn setting(vault: &Vault, file: &str) -> Value {
    let text = vault.text(&format!(".obsidian/{file}.json")).ok().flatten().unwrap_or_default();
    serde_json::from_str(text.trim_start_matches('\u{FEFF}')).unwrap_or_default()
}

fn path(vault: &Vault, file: &str, key: &str) -> Option<String> {
    names::tidy(setting(vault, file)[key].as_str()?.trim_start_matches('/')).filter(|path| !path.is_empty())
}

/// The folders of templates, and the daily notes' own template.
pub fn templates(vault: &Vault) -> Vec<String> {
    let daily =
        path(vault, "daily-notes", "template").map(|note| format!("{}.md", note.trim_end_matches(".md")));
    let folders = [("templates", "folder"), ("plugins/templater-obsidian/data", "templates_folder")];
    folders.into_iter().filter_map(|(file, key)| path(vault, file, key)).chain(daily).collect()
}

pub fn daily_folder(vault: &Vault) -> Option<String> {
    path(vault, "daily-notes", "folder")
}

pub fn bookmarks(vault: &Vault) -> Vec<String> {
    let (mut groups, mut paths) = (vec![setting(vault, "bookmarks")], vec![]);
    while let Some(mut item) = groups.pop() {
        paths.extend(item["path"].as_str().map(str::to_string));
        groups.extend(
            item.get_mut("items").and_then(Value::as_array_mut).map(std::mem::take).unwrap_or_default(),
        );
    }
    paths
}

/// "Excluded files": starts of paths, and regular expressions between slashes.
pub struct Excluded(Vec<regex_lite::Regex>);

impl Excluded {
    pub fn read(vault: &Vault) -> Self {
        let compile = |filter: &str| {
            let pattern = filter
                .strip_prefix('/')
                .and_then(|rest| rest.strip_suffix('/'))
                .filter(|pattern| !pattern.is_empty());
            regex_lite::Regex::new(&format!(
                "(?i){}",
                pattern.map_or_else(|| format!("^{}", regex_lite::escape(filter)), str::to_string)
            ))
            .ok()
        };
        let app = setting(vault, "app");
        let filters = app["userIgnoreFilters"].as_array().into_iter().flatten().filter_map(Value::as_str);
        Self(filters.map(str::trim).filter(|filter| !filter.is_empty()).filter_map(compile).collect())
    }

    pub fn covers(&self, path: &str) -> bool {
        self.0.iter().any(|filter| filter.is_match(path))
    }
}
