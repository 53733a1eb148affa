//! `loopvault service`.

use jiff::tz::TimeZone;
use serde_json::json;

use super::output::{self, BAD, WARN};
use super::session::{CommandResult, Session};
use crate::daemon::service::{self, Part, State};
use crate::sys::{Result, clock};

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
        (Some(workspace), _) => {
            output::aside(&format!(
                "Starting the {}, and waiting for its own word that it works.",
                part.name()
            ));
            service::install(workspace, part)
        }
        (_, Verb::Uninstall) => service::uninstall(part),
        _ => service::status(part),
    });
    let states = states.collect::<Result<Vec<_>>>()?;
    let warnings = workspace.as_ref().map(service::warnings).unwrap_or_default();
    let mut problems: Vec<_> = states.iter().flat_map(|state| &state.problems).collect();
    problems.dedup();
    if session.json {
        let listed = states.iter().map(|State { part, files, is_active, proven, problems }| {
            json!({"name": part.name(), "installed": !files.is_empty(), "active": is_active, "proven": proven.map(clock::utc), "problems": problems, "files": files})
        });
        output::json(
            &json!({"services": listed.collect::<Vec<_>>(), "problems": problems, "warnings": warnings}),
        );
    } else {
        let rows = states.iter().map(|State { part, files, is_active, proven, problems }| {
            let state = match (files.is_empty(), is_active, proven) {
                (true, ..) => "not installed".to_string(),
                (_, false, _) => "installed, not active".to_string(),
                (_, _, Some(time)) => {
                    format!("active\n{} at {}", proof(*part), clock::local(*time, &TimeZone::system()))
                }
                _ if problems.is_empty() => "active, not proven: install it again".to_string(),
                _ => "active, with problems".to_string(),
            };
            let files: Vec<_> = files.iter().map(|file| file.display().to_string()).collect();
            vec![part.name().to_string(), state, files.join("\n")]
        });
        output::line(&output::table(&[], rows));
        problems.iter().for_each(|problem| output::line(&output::problem("problem", BAD, problem)));
        if !problems.is_empty() {
            output::line("After mending that, run `loopvault service install` again.");
        }
        warnings.iter().for_each(|warning| output::line(&output::problem("warning", WARN, warning)));
    }
    Ok(problems.is_empty() && (verb != Verb::Status || states.iter().all(|state| state.is_active)))
}

fn proof(part: Part) -> &'static str {
    match part {
        Part::Daemon => "read the vault, found its keys\nand wrote a heartbeat",
        Part::Monitor => "read the vault",
    }
}

pub fn give_verdict(session: &Session) -> CommandResult {
    service::give_verdict(Part::Daemon, session.vault.as_deref(), session.builtins).map(|()| true)
}
