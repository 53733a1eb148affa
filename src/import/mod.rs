//! Moving in from OpenClaw: its files become a list of changes, additions to the config, and an
//! account of every job. Nothing here writes to the source.

mod additions;
mod attach;
mod belongings;
mod delivery;
mod grants;
mod home;
mod job;
mod keys;
mod models;
mod notes;
mod script;
mod source;
mod timing;

use std::collections::{HashMap, HashSet};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde::Serialize;

use self::additions::Additions;
use self::home::Home;
use self::job::Job;
use self::source::Source;
use crate::loops::Workspace;
use crate::loops::define::Loop;
use crate::sys::{Context, Result};
use crate::vault::{Change, names};

/// The property of a prompt note that says which job it came from.
const ORIGIN: &str = "openclaw_id";

#[derive(Serialize)]
pub struct Report {
    pub source: String,
    pub dry_run: bool,
    pub jobs: Vec<Account>,
    /// Files in the vault.
    pub created: Vec<String>,
    /// Entries in the machine's config, such as `providers.groq`.
    pub config: Vec<String>,
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    Imported,
    /// Became a prompt note of a loop that was there.
    Attached,
    /// An earlier import brought it.
    Present,
    #[default]
    LeftOut,
}

/// What became of one job.
#[derive(Default, Serialize)]
pub struct Account {
    pub id: String,
    pub name: String,
    pub status: Fate,
    #[serde(rename = "loop")]
    pub owner: Option<String>,
    /// Its prompt note.
    pub path: Option<String>,
    /// How it differs from the job.
    pub changes: Vec<String>,
    pub needs: Vec<Need>,
    /// Why it was left out.
    pub reason: Option<String>,
}

/// A key that the owner may have to add to `LOOP.md`, or a table to the config.
#[derive(Serialize)]
pub struct Need {
    pub key: String,
    /// As it would be written. Empty if only the owner can tell.
    pub value: String,
    pub why: String,
}

impl Need {
    fn new(key: &str, value: impl Into<String>, why: impl Into<String>) -> Self {
        Self { key: key.to_string(), value: value.into(), why: why.into() }
    }

    /// A line of YAML.
    pub fn line(&self) -> String {
        let Self { key, value, why } = self;
        if value.is_empty() { format!("# {key}, {why}") } else { format!("{key}: {value}  # {why}") }
    }
}

/// An import, as far as it has been worked out.
struct Plan<'a> {
    workspace: &'a Workspace,
    home: Home,
    loops: Vec<Loop>,
    additions: Additions<'a>,
    /// OpenClaw's name for each provider that works here, and ours.
    providers: HashMap<String, String>,
    changes: Vec<Change>,
    executables: Vec<String>,
    /// Folded paths that a change will create, and the folded names of loops.
    taken: HashSet<String>,
    has_skills: bool,
    notes: Vec<String>,
}

pub fn openclaw(workspace: &Workspace, path: Option<&Path>, dry_run: bool) -> Result<Report> {
    let Source { path, home, jobs, notes } = Source::read(path)?;
    let writer = (!dry_run).then(|| workspace.writer()).transpose()?;
    let loops = workspace.loops()?;
    let mut plan = Plan {
        workspace,
        home,
        taken: loops.iter().map(|subject| names::fold(&subject.name)).collect(),
        loops,
        additions: Additions::new(&workspace.config),
        providers: HashMap::new(),
        changes: vec![],
        executables: vec![],
        has_skills: false,
        notes,
    };
    plan.bring_providers();
    plan.bring_skills();
    let (present, mut seen) = (plan.present()?, HashSet::new());
    let mut account = |job: &Job| {
        let account = Account { id: job.id(), name: plan.without_keys(&job.name()), ..Account::default() };
        if !seen.insert(account.id.clone()) {
            return Account { reason: Some("an earlier job has the same id".into()), ..account };
        }
        match present.get(&account.id).cloned() {
            Some((owner, path)) => {
                Account { status: Fate::Present, owner: Some(owner), path: Some(path), ..account }
            }
            None => plan.bring_job(job, account),
        }
    };
    let jobs = jobs.iter().map(&mut account).collect();
    plan.offer_default_model();
    // The config first: after a crash in between, another import adds the rest.
    if let Some(writer) = writer {
        plan.additions.write()?;
        writer.commit("import", &plan.changes)?;
        for path in &plan.executables {
            std::fs::set_permissions(workspace.vault.locate(path), PermissionsExt::from_mode(0o755))
                .about(path, "make it executable")?;
        }
    }
    Ok(Report {
        source: path.display().to_string(),
        dry_run,
        jobs,
        created: plan.changes.iter().map(|change| change.path().to_string()).collect(),
        config: plan.additions.names(),
        notes: plan.notes,
    })
}

impl Plan<'_> {
    /// The loop and the note of each job that an earlier import brought.
    fn present(&self) -> Result<HashMap<String, (String, String)>> {
        let (vault, mut present) = (&self.workspace.vault, HashMap::new());
        for subject in &self.loops {
            for entry in vault.list_named(&subject.folder, |name| name.starts_with("prompt"))? {
                // By lines, so that a note whose properties no longer parse still counts.
                let text = if entry.is_note() { vault.text(&entry.path)? } else { None }.unwrap_or_default();
                let id = text.lines().find_map(|line| line.strip_prefix(ORIGIN)?.strip_prefix(':'));
                let id = id.map(|id| crate::sys::text::unquote(id).to_string());
                present.extend(id.map(|id| (id, (subject.name.clone(), entry.path))));
            }
        }
        Ok(present)
    }

    fn create(&mut self, path: String, text: String) {
        self.taken.insert(names::fold(&path));
        self.changes.push(Change::Create { path, text });
    }

    fn is_free(&self, path: &str) -> bool {
        !self.taken.contains(&names::fold(path)) && !self.workspace.vault.exists(path)
    }

    fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }
}

/// `name`, then `name-2`, `name-3` and so on.
fn numbered(name: &str, separator: char) -> impl Iterator<Item = String> {
    std::iter::once(name.to_string()).chain((2u64..).map(move |number| format!("{name}{separator}{number}")))
}
