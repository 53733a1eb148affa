//! The daemon and the monitor as user services: systemd units or launchd agents.

mod launchd;
mod manager;
mod systemd;
mod verdict;

pub use manager::Part;
pub use verdict::give as give_verdict;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use crate::sys::{Context, Error, Result, config, env, log, process};
use crate::workspace::Workspace;
use manager::{Manager, Plan};
use verdict::Verdict;

/// The hidden command in which a starting daemon gives its verdict, so that it does not keep the memory.
pub const VERDICT_COMMAND: &str = "service-verdict";

/// Variables copied from the installing shell, so that a service finds the same files and programs.
/// None is a secret.
const PASSED_ON: [&str; 7] = [
    "PATH",
    "LOOPVAULT_HOME",
    "XDG_CONFIG_HOME",
    "XDG_STATE_HOME",
    "OLLAMA_HOST",
    "CLAUDE_CONFIG_DIR",
    "LANG",
];
/// Long enough for the owner to answer a question from macOS or a password manager.
const START_TIMEOUT: Duration = Duration::from_secs(60);
/// A service manager may take this long to call a service active.
const START_GRACE: Duration = Duration::from_secs(3);

fn manager() -> &'static dyn Manager {
    if cfg!(target_os = "macos") { &launchd::Launchd } else { &systemd::Systemd }
}

pub struct State {
    pub part: Part,
    /// The service files that exist.
    pub files: Vec<PathBuf>,
    pub is_active: bool,
    /// When the service itself last found that it works.
    pub proven: Option<Timestamp>,
    pub problems: Vec<Error>,
}

pub fn status(part: Part) -> Result<State> {
    let mut files = vec![];
    for file in manager().paths(part)? {
        if file.try_exists().about(file.display(), "read it")? {
            files.push(file);
        }
    }

    let is_active = !files.is_empty() && manager().is_active(part);
    let mut state = State { part, is_active, proven: None, problems: vec![], files };
    match Verdict::load(part)?.filter(|_| !state.files.is_empty()) {
        Some(verdict) if !verdict.problems.is_empty() => state.problems = verdict.problems,
        Some(verdict) if verdict.has_heartbeat() => state.proven = Some(verdict.time),
        Some(_) => state.problems.push(unproven(part, "has read the vault, and has written no heartbeat")?),
        None => {}
    }
    Ok(state)
}

/// Returns once the service has given its verdict, or is not going to.
pub fn install(workspace: &Workspace, part: Part) -> Result<State> {
    let manager = manager();
    let plan = plan(workspace, part)?;
    for (path, text) in manager.paths(part)?.iter().zip(manager.texts(part, &plan)) {
        let written =
            path.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| std::fs::write(path, text));
        written.about(path.display(), "write it")?;
    }

    Verdict::forget(part)?;
    if let Err(error) = manager.start(part) {
        let fix = "The files are written. Run this again from a login session, or have cron run `loopvault serve --once` and `loopvault monitor`.";
        return Ok(State { problems: vec![error.fix(fix)], ..status(part)? });
    }

    let start = Instant::now();
    let is_settled = |verdict: Verdict| !verdict.problems.is_empty() || verdict.has_heartbeat();
    let has_died = || start.elapsed() > START_GRACE && !manager.is_active(part);
    while !Verdict::load(part)?.is_some_and(is_settled) && !has_died() && start.elapsed() < START_TIMEOUT {
        std::thread::sleep(Duration::from_millis(200));
    }

    let mut state = status(part)?;
    if state.proven.is_none() && state.problems.is_empty() {
        state.problems.push(unproven(part, "was started, and has not been heard from")?);
    }
    Ok(state)
}

fn unproven(part: Part, what: &str) -> Result<Error> {
    let advice = manager().where_to_look(part, &config::state_folder()?.join(log::SERVICE));
    Ok(Error::new(format!("the {} {what}", part.name())).fix(advice))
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
    Verdict::forget(part)?;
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
        (_, value) if has_password(name) || value.contains(char::is_control) => None,
        (_, value) => Some(value),
    };
    let names = PASSED_ON.into_iter().chain(env::CERTIFICATES).chain(env::PROXIES);
    let environment =
        names.filter_map(|name| Some((name, value(name)?))).chain([(env::SERVICE, "1".to_string())]);

    Ok(Plan {
        arguments: vec![
            text(program)?,
            "--vault".into(),
            text(workspace.vault.root().into())?,
            command.into(),
        ],
        environment: environment.collect(),
        log: text(workspace.config.state.join(log::SERVICE))?,
    })
}

/// Other users may be able to read a service's definition.
fn has_password(variable: &str) -> bool {
    env::PROXIES.contains(&variable) && env::variable(variable).is_some_and(|address| address.contains('@'))
}

/// What a service's verdict cannot show.
pub fn warnings(workspace: &Workspace) -> Vec<Error> {
    let config = &workspace.config;
    let mut warnings = vec![];

    if let Some(name) = env::PROXIES.into_iter().find(|name| has_password(name)) {
        let message = format!("{name} has a password in it, so it is not written into the service");
        warnings.push(Error::new(message).fix("Set it for the service manager."));
    }

    if !config.has_general_target() {
        let message = "no notification target is set for all loops, so alerts reach you only as cards";
        warnings.push(Error::new(message).fix(format!("Add a [notify.NAME] to {}.", config.path.display())));
    }

    warnings.extend(manager().warning());
    warnings
}
