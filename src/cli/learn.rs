//! `loopvault learn`.

use super::output;
use super::progress::Display;
use super::report::RunJson;
use super::session::{self, CommandResult, Session};
use crate::learning::{self, Occasion};
use crate::run::RunReport;
use crate::sys::interrupt;
use crate::sys::status::RunKind;
use crate::sys::stop::{Outcome, Skip};

#[derive(clap::Args)]
pub struct Arguments {
    /// The loop's name
    #[arg(value_name = "LOOP")]
    name: String,
}

pub fn run(session: &Session, Arguments { name }: Arguments) -> CommandResult {
    let workspace = session.open()?;
    let definition = workspace.find_loop(&name)?;
    interrupt::catch()?;
    let mut display = Display::new(session.json);
    let report =
        learning::learn(&workspace, &definition, Occasion::ByHand, &mut |progress| display.show(progress))?;
    drop(display);
    let report = report.unwrap_or_else(|| {
        RunReport::new(&definition.name, RunKind::Learn, &Outcome::Skipped(Skip::AlreadyRunning))
    });
    if report.run.is_some() && !interrupt::is_raised() {
        session::follow_up(&workspace);
    }

    if session.json {
        output::json(&RunJson::new(&report));
    } else {
        super::run::print(&report);
    }
    Ok(report.status.is_fine())
}
