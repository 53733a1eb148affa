//! A loop's folder, read: its contract, its prompt notes, and whatever is wrong with them.

use super::excluded::Excluded;
use super::keys::{FOR_ACTION, FOR_RUN, GrantKeys, Key, Place};
use super::values::Findings;
use super::{Contract, Values, control};
use crate::loops::builtins::Job;
use crate::loops::memory::Proposal;
use crate::loops::{Workspace, builtins};
use crate::sys::{Error, Result, text};
use crate::tools::{self, Grants, Reach};
use crate::vault::{Entry, Note, Vault, names};

pub struct Loop {
    pub name: String,
    pub folder: String,
    pub contract: Contract,
    /// What `prompt.md` gives, or `LOOP.md` alone if there is none.
    pub main: Prompt,
    /// `prompt-<name>.md`.
    pub others: Vec<Prompt>,
    pub excluded: Excluded,
    /// What `builtin` names.
    pub job: Option<&'static dyn Job>,
    /// Changes whenever the owner edits one of its notes.
    pub signature: String,
    /// Any problem blocks the loop.
    pub problems: Vec<Error>,
    pub warnings: Vec<Error>,
}

#[derive(Clone)]
pub struct Prompt {
    /// Empty for the main one.
    pub name: String,
    /// Settings, contract keys and knobs, each from the note that has the last word on it.
    pub values: Values,
    pub text: String,
}

impl Loop {
    pub const FILE: &str = "LOOP.md";

    pub fn is_in(vault: &Vault, folder: &str) -> bool {
        let has_copy = || {
            vault.list(folder).is_ok_and(|entries| {
                entries.iter().any(|entry| names::is_conflict_copy(entry.name(), "LOOP"))
            })
        };
        vault.exists(&names::join(folder, Self::FILE)) || has_copy()
    }

    /// `all` is every loop's name and folder.
    pub fn load(workspace: &Workspace, name: &str, folder: &str, all: &[(String, String)]) -> Self {
        let main =
            Prompt { name: String::new(), values: workspace.settings.values.clone(), text: String::new() };
        let mut loaded = Self {
            name: name.to_string(),
            folder: folder.to_string(),
            contract: Contract::default(),
            main,
            others: vec![],
            excluded: Excluded::default(),
            job: None,
            signature: String::new(),
            problems: workspace.settings.problems.clone(),
            warnings: vec![],
        };
        if let Some((_, twin)) = all.iter().find(|(other, path)| other == name && path != folder) {
            loaded.problems.push(
                Error::new(format!("“{twin}” is also named {name}"))
                    .file(folder)
                    .fix("Rename one of the folders."),
            );
        }
        match workspace.vault.list(folder) {
            Ok(entries) => loaded.read_notes(&workspace.vault, &entries),
            Err(problem) => loaded.problems.push(problem),
        }
        if workspace.settings.values.is_on(Key::Paused) {
            for prompt in loaded.others.iter_mut().chain([&mut loaded.main]) {
                prompt.values.copy(Key::Paused, &workspace.settings.values);
            }
        }
        loaded.find_job(workspace);
        loaded.check_contract(workspace);
        loaded
    }

    /// The loop as its notes are now.
    pub fn reload(&self, workspace: &Workspace) -> Self {
        Self::load(workspace, &self.name, &self.folder, &[])
    }

    fn read_notes(&mut self, vault: &Vault, entries: &[Entry]) {
        if let Some(note) = self.control(vault, Self::FILE, entries) {
            let findings = self.main.values.read(&note, Place::Contract);
            self.take(findings);
            let (contract, problems) = Contract::read(&note);
            self.contract = contract;
            self.problems.extend(problems);
        }
        if !vault.exists(&self.path(Self::FILE)) && self.problems.is_empty() {
            self.problems.push(
                Error::new("the contract is gone")
                    .file(self.path(Self::FILE))
                    .fix("Restore it, or move the loop's folder out of the loops folder."),
            );
        }
        let contract_values = self.main.values.clone();
        if let Some(note) = self.control(vault, "prompt.md", entries) {
            self.main = self.overlay(self.main.clone(), &note);
        }
        let stems: Vec<_> = entries
            .iter()
            .filter(|entry| entry.is_note() && entry.name().starts_with("prompt-"))
            .map(|entry| names::stem(&entry.path))
            .collect();
        for stem in &stems {
            let file = format!("{stem}.md");
            let is_copy = stems.iter().any(|original| names::is_conflict_copy(&file, original));
            if let Some(note) = (!is_copy).then(|| self.control(vault, &file, entries)).flatten() {
                let mut base = Prompt { name: stem["prompt-".len()..].to_string(), ..self.main.clone() };
                base.values.copy(Key::Paused, &contract_values);
                let prompt = self.overlay(base, &note);
                self.others.push(prompt);
            }
        }
        if let Some(note) = self.control(vault, "excluded.md", entries) {
            self.excluded = Excluded::read(&note);
        }
    }

    fn control(&mut self, vault: &Vault, name: &str, entries: &[Entry]) -> Option<Note> {
        control::read(vault, &self.path(name), entries)
            .map_err(|problem| self.problems.push(problem))
            .ok()
            .flatten()
            .inspect(|note| self.signature = text::digest([&self.signature, &note.text]))
    }

    fn find_job(&mut self, workspace: &Workspace) {
        let Some(name) = self.values().text(Key::Builtin) else { return };
        let problem = match builtins::job(workspace.builtins, name) {
            Ok(_) if self.values().text(Key::Script).is_some() => {
                Error::new("the loop has both a `builtin` and a `script`").fix("Keep one.")
            }
            Ok(job) => {
                self.job = Some(job);
                return;
            }
            Err(problem) => problem,
        };
        self.problems.push(self.blame(Key::Builtin, problem));
    }

    fn overlay(&mut self, mut prompt: Prompt, note: &Note) -> Prompt {
        self.take(prompt.values.read(note, Place::Knob));
        prompt.text = Some(note.instructions()).filter(|text| !text.is_empty()).unwrap_or(prompt.text);
        prompt
    }

    fn take(&mut self, findings: Findings) {
        self.problems.extend(findings.problems.into_iter().map(|(_, problem)| problem));
        self.warnings.extend(findings.warnings);
    }

    /// What is wrong between keys, each of which is fine by itself.
    fn check_contract(&mut self, workspace: &Workspace) {
        let (values, mut found) = (&self.main.values, vec![]);
        let fields = values.list(Key::Fields);
        let identifying = values
            .list(Key::Fingerprint)
            .iter()
            .map(String::as_str)
            .filter(|name| !["title", "quote"].contains(name));
        let named = identifying
            .map(|name| (Key::Fingerprint, name))
            .chain(values.text(Key::TargetField).map(|name| (Key::TargetField, name)));
        for (key, name) in named.filter(|(_, name)| !fields.iter().any(|field| field == name)) {
            found.push((
                key,
                Error::new(format!("`{name}` is not one of the loop's fields"))
                    .fix("Add it to `fields`, or correct it here."),
            ));
        }
        let reach = Reach::bare(&workspace.vault, &workspace.config);
        for keys in [FOR_RUN, FOR_ACTION] {
            for key in [keys.read, keys.write] {
                found.extend(
                    values.list(key).iter().filter_map(|grant| Some((key, reach.granted(grant).err()?))),
                );
            }
            for host in values.list(keys.hosts).iter().filter(|host| !tools::is_host_pattern(host)) {
                found.push((
                    keys.hosts,
                    Error::new(format!("`{host}` is not a host"))
                        .fix("Write it like example.com, *.example.com or 192.168.1.5:8080, with no path."),
                ));
            }
            for command in values.list(keys.commands).iter().filter(|command| shlex::split(command).is_none())
            {
                found.push((
                    keys.commands,
                    Error::new(format!("`{command}` has a quote that is not closed")).fix("Close it."),
                ));
            }
        }
        let builtin = workspace.builtins;
        let gate = values
            .text(Key::Gate)
            .and_then(|script| builtins::describe(workspace, builtin.gates, script).err());
        let action = values
            .text(Key::ActionScript)
            .and_then(|script| builtins::describe(workspace, builtin.actions, script).err());
        found.extend(
            gate.map(|problem| (Key::Gate, problem))
                .into_iter()
                .chain(action.map(|problem| (Key::ActionScript, problem))),
        );
        found.extend(self.job.iter().flat_map(|job| job.check(workspace, self)));
        let says_nothing = self.job.is_none()
            && self.contract.job.is_empty()
            && self.main.text.is_empty()
            && self.contract.stages.iter().all(|stage| stage.text.is_empty());
        if says_nothing && self.others.is_empty() && self.uses_model() && self.problems.is_empty() {
            found.push((
                Key::Script,
                Error::new("the loop has no job")
                    .fix("Say what it should do below the properties, or give it a `script`."),
            ));
        }
        let found: Vec<_> = found.into_iter().map(|(key, problem)| self.blame(key, problem)).collect();
        self.problems.extend(found);
    }

    pub fn path(&self, name: &str) -> String {
        names::join(&self.folder, name)
    }

    /// For contract keys, which are the same under every prompt note.
    pub fn values(&self) -> &Values {
        &self.main.values
    }

    /// Puts the place of a contract key on an error.
    pub fn blame(&self, key: Key, error: Error) -> Error {
        self.values().blame(key, &self.path(Self::FILE), error)
    }

    pub fn prompts(&self) -> impl Iterator<Item = &Prompt> {
        std::iter::once(&self.main).chain(&self.others)
    }

    pub fn prompt(&self, name: &str) -> Result<&Prompt> {
        let bare = names::stem(name).trim_start_matches("prompt-");
        self.prompts().find(|prompt| prompt.name == name || prompt.name == bare).ok_or_else(|| {
            Error::usage(format!("{} has no prompt note `{name}`", self.name))
                .fix(format!("Create {}.", self.path(&format!("prompt-{bare}.md"))))
        })
    }

    /// The knobs for more work on a proposal: those of its prompt note, with its run's parameters.
    pub fn prompt_of(&self, proposal: &Proposal) -> Prompt {
        let mut prompt = self.prompt(&proposal.prompt).unwrap_or(&self.main).clone();
        prompt.values.parameters = proposal.parameters.clone();
        prompt
    }

    pub fn uses_model(&self) -> bool {
        self.job.map_or(self.values().text(Key::Script).is_none(), |job| job.uses_model(self))
    }

    /// The other machine that this loop belongs to, if it does.
    pub fn runs_elsewhere(&self, workspace: &Workspace) -> Option<&str> {
        workspace.other_machine(self.values())
    }

    pub fn grants(&self, keys: &GrantKeys) -> Grants {
        let list = |key| self.values().list(key).to_vec();
        Grants {
            read: list(keys.read),
            write: list(keys.write),
            hosts: list(keys.hosts),
            commands: list(keys.commands),
            secrets: list(keys.secrets),
            network: self.values().is_on(keys.network),
            tools: self.values().given_list(keys.tools).map(<[_]>::to_vec),
            denied: list(Key::DenyTools),
        }
    }

    /// Whether proposals may carry a `command`.
    pub fn has_command(&self) -> bool {
        self.grants(FOR_ACTION).opens_shell()
    }

    /// Whether proposals carry an `action`.
    pub fn has_action(&self) -> bool {
        self.contract.action.is_some() || self.values().text(Key::ActionScript).is_some()
    }
}
