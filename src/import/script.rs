//! A command job as a `script`.

use super::additions::Key;
use super::draft::Draft;
use super::home::members;
use super::job::Job;
use super::keys;
use super::plan::Plan;
use crate::contract::keys::Key as Property;

/// Quoting fails only on a NUL character. `Job::work` and `is_setting` keep those out.
fn quote(word: &str) -> String {
    shlex::try_quote(word).unwrap_or_default().into_owned()
}

/// Whether a variable's value can only be a setting: a word, a path or a small number.
fn is_setting(name: &str, value: &str) -> bool {
    let is_wordy = value.chars().all(|c| c.is_alphabetic() || "/._~- ".contains(c)) && value.len() < 20;
    let is_plain = is_wordy || value.starts_with('/') || value.parse::<i32>().is_ok();
    value.trim().is_empty() || (is_plain && !value.contains('\0') && !keys::is_secret_name(name))
}

impl Plan<'_> {
    pub(super) fn write_script(&mut self, job: &Job, argv: &[&str], draft: &mut Draft) {
        let mut line = argv.iter().map(|word| quote(word)).collect::<Vec<_>>().join(" ");
        let own: Vec<_> = members(job.get("env"))
            .filter_map(|(name, value)| Some((name.clone(), value.as_str()?.to_string())))
            .collect();
        let mut inherited = self.home.named_in(&line);
        inherited.retain(|name| own.iter().all(|(own, _)| own != name));
        let inherited: Vec<_> =
            inherited.into_iter().map(|name| (name.clone(), self.home.variables[&name].clone())).collect();
        let mut assignments = vec![];
        let mut secrets = vec![];
        for (name, value) in own.into_iter().chain(inherited) {
            if is_setting(&name, &value) {
                assignments.push(quote(&format!("{name}={value}")));
                continue;
            }
            let secret = self.additions.secret(&keys::variable_from(&name), Key::Value(value));
            assignments.extend((secret != name).then(|| format!("{}=\"${secret}\"", quote(&name))));
            secrets.push(secret);
        }

        if !assignments.is_empty() {
            line = format!("env {} {line}", assignments.join(" "));
        }
        if let Some(input) = job.get("input").as_str() {
            line = format!("printf %s {} | {line}", quote(input));
        }

        match job.get("cwd").as_str() {
            Some(folder) => {
                line = format!("cd {} && {line}", quote(&crate::sys::env::expand(folder).to_string_lossy()))
            }
            None => draft.change("It runs in the loop's folder."),
        }

        if !self.home.keys_in(&line).is_empty() {
            let name = self
                .additions
                .secret(&keys::variable_from(&format!("{}_COMMAND", draft.name)), Key::Value(line));
            draft
                .change(format!("Its command holds a key, so all of it is the secret {name} in the config."));
            line = format!("eval \"${name}\"");
            secrets.push(name);
        }

        draft.change("Its environment has only PATH, HOME, the locale and the variables that it names.");
        draft.set(Property::Script, line);
        draft.list(Property::AllowSecrets, secrets);
    }
}
