//! `loopvault service`.

use serde_json::json;

use super::output::{self, BAD, WARN};
use super::session::{CommandResult, Session};
use crate::daemon::service::{self, Part, State};
use crate::sys::Result;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Verb {
    Install,
    Uninstall,
    Status,
}

#[derive(clap::Args)]
pub struct Arguments {
    /// install, uninstall or status
    verb: Verb,
    /// Only the daemon or only the monitor; otherwise both
    #[arg(long, value_name = "PART")]
    only: Option<Part>,
}

pub fn run(session: &Session, Arguments { verb, only }: Arguments) -> CommandResult {
    let parts =
        [Part::Daemon, Part::Monitor].into_iter().filter(|part| only.is_none_or(|only| only == *part));
    let workspace = (verb == Verb::Install).then(|| session.open()).transpose()?;
    let states = parts.map(|part| match (&workspace, verb) {
        (Some(workspace), _) => service::install(workspace, part),
        (_, Verb::Uninstall) => service::uninstall(part),
        _ => service::status(part),
    });
    let states = states.collect::<Result<Vec<_>>>()?;
    let warnings = workspace.as_ref().map(service::warnings).transpose()?.unwrap_or_default();
    let mut problems: Vec<_> = states.iter().filter_map(|state| state.problem.as_ref()).collect();
    problems.dedup();
    if session.json {
        let listed = states.iter().map(|State { part, files, is_active, .. }| {
            json!({"name": part.name(), "installed": !files.is_empty(), "active": is_active, "files": files})
        });
        output::json(
            &json!({"services": listed.collect::<Vec<_>>(), "problems": problems, "warnings": warnings}),
        );
    } else {
        let rows = states.iter().map(|State { part, files, is_active, .. }| {
            let state = match (files.is_empty(), is_active) {
                (true, _) => "not installed",
                (_, true) => "active",
                _ => "installed, not active",
            };
            let files: Vec<_> = files.iter().map(|file| file.display().to_string()).collect();
            vec![part.name().to_string(), state.to_string(), files.join("\n")]
        });
        output::line(&output::table(&[], rows));
        problems.iter().for_each(|problem| output::line(&output::problem("problem", BAD, problem)));
        warnings.iter().for_each(|warning| output::line(&output::problem("warning", WARN, warning)));
    }
    Ok(problems.is_empty() && (verb != Verb::Status || states.iter().all(|state| state.is_active)))
}
