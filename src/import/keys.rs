//! Keys: following OpenClaw's references to them, and finding them in text that is bound for the vault.

use std::sync::LazyLock;

use regex_lite::Regex;
use serde_json::Value;

use super::Plan;
use super::additions::Key;
use super::home::{Home, items, members};
use crate::sys::secret::{Redactor, Source};

/// What well-known keys look like, and the places in a command or an address where any key goes.
/// In each alternative, the one group is the key.
static LOOKALIKE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let forms = [
        r"\b((?:sk-|sk_live_|gsk_|xai-|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|hf_|AIza)[\w-]{20,})",
        r"\b(AKIA[0-9A-Z]{16})\b",
        r"(\d{8,12}:[\w-]{35})",
        r"(https://(?:hooks\.slack\.com|discord(?:app)?\.com/api/webhooks)/[\w/-]{20,})",
        r"://[^\s/:@]+:([^\s/@$]{4,})@",
        r#"\s(?:-u|--user)[ =]['"]?[^\s:]+:([^\s$'"]{4,})"#,
        r"(?i:bearer|authorization: *(?:basic|token)) +([\w.~+/=-]{12,})",
        r#"(?i:(?:key|token|secret|password|passwd)['"]?(?: *[=:] *| is | ))['"`]?([\w.~+/=-]{8,})"#,
    ];
    Regex::new(&forms.join("|")).ok()
});

pub fn is_variable(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Any name as that of a variable.
pub fn variable_from(name: &str) -> String {
    let name =
        crate::sys::text::head(name, 60).to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    if is_variable(&name) { name } else { format!("KEY_{name}") }
}

/// Whether a variable or a setting of this name holds a key.
pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_lowercase();
    ["key", "token", "secret", "pass", "pwd", "auth", "credential", "cookie", "dsn", "hook"]
        .iter()
        .any(|word| name.contains(word))
}

/// The spans of `text` that look like keys.
fn lookalikes(text: &str) -> Vec<&str> {
    let found = LOOKALIKE.iter().flat_map(|forms| forms.captures_iter(text));
    let keys = found.filter_map(|found| {
        let key = found.iter().skip(1).flatten().next()?.as_str().trim_end_matches('.');
        // A word, a date, a path or a variable's name after "key" is none; a password may be anything.
        let is_code = key.contains(|c: char| c.is_ascii_digit())
            && key.contains(|c: char| c.is_ascii_alphabetic())
            && !key.starts_with(['/', '~', '.'])
            && !(key.contains('_') && key == key.to_uppercase());
        (is_code || found.get(5).or(found.get(6)).is_some()).then_some(key)
    });
    keys.collect()
}

/// The variable that `${NAME}`, `$NAME` or a bare `NAME_KEY` stands for.
fn reference(written: &str) -> Option<&str> {
    let marked = written.strip_prefix('$').map(|name| name.trim_start_matches('{').trim_end_matches('}'));
    let bare = (written == written.to_uppercase() && written.contains('_') && is_secret_name(written))
        .then_some(written);
    marked.or(bare).filter(|name| is_variable(name))
}

impl Home {
    /// A setting that is a key or refers to one. `None` if only OpenClaw can get at it.
    pub(super) fn key(&self, setting: &Value) -> Option<Key> {
        let written = setting.as_str().map(str::trim).filter(|written| !written.is_empty());
        let named =
            written.and_then(reference).or(setting["id"].as_str().filter(|_| setting["source"] == "env"));
        match named {
            Some(name) => Some(self.variable(name).unwrap_or(Key::Elsewhere(Source::Env(name.to_string())))),
            None => written.map(|key| Key::Value(key.to_string())),
        }
    }

    pub(super) fn variable(&self, name: &str) -> Option<Key> {
        self.variables.get(name).cloned().map(Key::Value)
    }

    /// `text` with each `${NAME}` filled in that the home folder defines.
    pub(super) fn fill(&self, text: &str) -> String {
        self.variables
            .iter()
            .fold(text.to_string(), |text, (name, value)| text.replace(&format!("${{{name}}}"), value))
    }

    /// The variables that `text` names.
    pub(super) fn named_in(&self, text: &str) -> Vec<String> {
        let words: std::collections::BTreeSet<_> =
            text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').collect();
        self.variables.keys().filter(|name| words.contains(name.as_str())).cloned().collect()
    }

    /// The keys in `text`, longest first, each with its variable's name if it has one.
    pub(super) fn keys_in(&self, text: &str) -> Vec<(Option<String>, String)> {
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

impl Plan<'_> {
    pub(super) fn without_keys(&self, text: &str) -> String {
        self.home
            .keys_in(text)
            .iter()
            .fold(text.to_string(), |text, (_, key)| text.replace(key, Redactor::MARK))
    }

    /// `text` with `$NAME` in place of each key, and those names, which are now secrets in the config.
    pub(super) fn move_keys(&mut self, text: &str, owner: &str) -> (String, Vec<String>) {
        let (mut text, mut names) = (text.to_string(), vec![]);
        for (name, key) in self.home.keys_in(&text) {
            if text.contains(&key) {
                let wanted = name.unwrap_or_else(|| variable_from(&format!("{owner}_KEY")));
                let name = self.additions.secret(&wanted, Key::Value(key.clone()));
                text = text.replace(&key, &format!("${{{name}}}"));
                names.push(name);
            }
        }
        (text, names)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_told_from_words_that_stand_where_one_might() {
        let long = "a1".repeat(12);
        for (text, key) in [
            (format!("use sk-{long}."), format!("sk-{long}")),
            (format!("curl -H 'Authorization: Bearer {long}'"), long.clone()),
            (format!("https://example.org/feed?api_key={long}&n=5"), long.clone()),
            (format!("run it with --token {long}"), long.clone()),
            ("postgres://me:letmein@db/x".into(), "letmein".into()),
            ("curl -u me:letmein x".into(), "letmein".into()),
        ] {
            assert_eq!(lookalikes(&text), [key]);
        }
        for text in [
            "List the key findings; the token is expensive.",
            "key: 2027-03-01, password: $DB_PASSWORD, token=GITHUB_TOKEN_2, secret /run/secrets/db2",
            "https://example.org:8080/a@b and the task-list-for-the-next-quarter-2027",
        ] {
            assert_eq!(lookalikes(text), [""; 0]);
        }
    }
}
