//! The daemon and the monitor as user services: systemd units or launchd agents.

mod launchd;
mod manager;
mod systemd;

pub use manager::Part;

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::contract::Credentials;
use crate::contract::keys::Key;
use crate::sys::secret::Source;
use crate::sys::{Context, Error, Result, env, log, process};
use crate::workspace::Workspace;
use manager::{Manager, Plan};

/// Variables copied from the installing shell, so that a service finds the same files and programs.
/// None is a secret.
const PASSED_ON: [&str; 8] = [
    "PATH",
    "LOOPVAULT_HOME",
    "XDG_CONFIG_HOME",
    "XDG_STATE_HOME",
    "OLLAMA_HOST",
    "LANG",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
];

fn manager() -> &'static dyn Manager {
    if cfg!(target_os = "macos") { &launchd::Launchd } else { &systemd::Systemd }
}

pub struct State {
    pub part: Part,
    /// The service files that exist.
    pub files: Vec<PathBuf>,
    pub is_active: bool,
    pub problem: Option<Error>,
}

pub fn status(part: Part) -> Result<State> {
    let mut files = vec![];
    for file in manager().paths(part)? {
        if file.try_exists().about(file.display(), "read it")? {
            files.push(file);
        }
    }

    Ok(State { part, is_active: !files.is_empty() && manager().is_active(part), files, problem: None })
}

pub fn install(workspace: &Workspace, part: Part) -> Result<State> {
    let manager = manager();
    let plan = plan(workspace, part)?;
    for (path, text) in manager.paths(part)?.iter().zip(manager.texts(part, &plan)) {
        let written =
            path.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| std::fs::write(path, text));
        written.about(path.display(), "write it")?;
    }
    let fix = "The files are written. Run this again from a login session, or have cron run `loopvault serve --once` and `loopvault monitor`.";
    let problem = manager.start(part).err().map(|error| error.fix(fix));
    Ok(State { problem, ..status(part)? })
}

pub fn uninstall(part: Part) -> Result<State> {
    let State { files, is_active, .. } = status(part)?;
    // Stopping an inactive service can fail, as when there is no session. Its files can still be removed.
    if !files.is_empty()
        && let Err(error) = manager().stop(part)
        && is_active
    {
        return Err(error);
    }

    files.iter().try_for_each(|file| std::fs::remove_file(file).about(file.display(), "remove it"))?;
    status(part)
}

fn plan(workspace: &Workspace, part: Part) -> Result<Plan> {
    let text = |path: PathBuf| {
        let text = path.to_str().filter(|text| !text.contains(char::is_control)).map(str::to_string);
        text.ok_or_else(|| {
            Error::new("a service cannot be given this path").file(path.display()).fix("Rename it.")
        })
    };

    // Prefer a link on the PATH, which still works after an upgrade moves the program.
    let own = process::own_program()?;
    let mut links = process::search_path().into_iter().map(|folder| folder.join("loopvault"));
    let program = links.find(|link| link.canonicalize().is_ok_and(|real| real == own)).unwrap_or(own);
    let command = if part == Part::Daemon { "serve" } else { "monitor" };
    let value = |name: &str| match (name, env::variable(name)?) {
        ("LOOPVAULT_HOME", _) => Some(workspace.config.path.parent()?.to_str()?.to_string()),
        (_, value) => Some(value).filter(|value| !value.contains(char::is_control)),
    };

    Ok(Plan {
        arguments: vec![
            text(program)?,
            "--vault".into(),
            text(workspace.vault.root().into())?,
            command.into(),
        ],
        environment: PASSED_ON.into_iter().filter_map(|name| Some((name, value(name)?))).collect(),
        log: text(workspace.config.state.join(log::SERVICE))?,
    })
}

/// Warns of what works in this shell but will not work in a service.
pub fn warnings(workspace: &Workspace) -> Result<Vec<Error>> {
    let config = &workspace.config;
    let mut warnings = vec![];

    let mut sources: Vec<_> = config.sources().cloned().collect();
    for definition in workspace.loops()?.iter().filter(|definition| definition.runs_elsewhere().is_none()) {
        for prompt in definition.prompts() {
            match Credentials::gather_all(
                &workspace.config,
                definition,
                &prompt.values,
                Key::AllowSecrets,
                definition.needs_model(),
            ) {
                Ok(credentials) => {
                    sources.extend(credentials.models().filter_map(|model| model.key_source.clone()))
                }
                // The loop's keys could not be checked, so say why.
                Err(mut problems) => {
                    problems.retain(|problem| !warnings.contains(problem));
                    warnings.extend(problems);
                }
            }
        }
    }

    let variables: BTreeSet<_> = sources
        .into_iter()
        .filter_map(|source| if let Source::Env(name) = source { Some(name) } else { None })
        .collect();

    for name in variables {
        let message = format!("{name} is read from the environment, and a service does not get this shell's");
        let fix = format!(
            "Put it in a file, and in {} write {{ file = \"PATH\" }} for it; a model's key is `key` under [providers.NAME].",
            config.path.display()
        );
        warnings.push(Error::new(message).fix(fix));
    }

    if let Some(name) = ["HTTPS_PROXY", "https_proxy"].into_iter().find(|name| env::variable(name).is_some())
    {
        let message = format!("{name} is set here, and a service does not get it");
        warnings.push(Error::new(message).fix("Set it for the service manager too."));
    }

    if !config.has_general_target() {
        let message = "no notification target is set for all loops, so alerts reach you only as cards";
        warnings.push(Error::new(message).fix(format!("Add a [notify.NAME] to {}.", config.path.display())));
    }

    warnings.extend(manager().warning());
    Ok(warnings)
}
