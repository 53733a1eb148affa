//! `loopvault run`.

use super::output::{self, FAINT, STRONG};
use super::progress::Display;
use super::report::RunJson;
use super::session::{self, CommandResult, Session};
use crate::app::work;
use crate::run::{RunReport, Trigger};
use crate::sys::status::{RunKind, Status};
use crate::sys::stop::{Outcome, Skip, Stop};
use crate::sys::{Result, interrupt, text};
use crate::vault::{Change, Note};

#[derive(clap::Args)]
pub struct Arguments {
    /// The loop's name
    #[arg(value_name = "LOOP")]
    name: String,
    /// Use the prompt note prompt-NAME.md
    #[arg(long, value_name = "NAME")]
    prompt: Option<String>,
    /// Set a knob or a param_ for this run; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Run the gate and the model, and show what would be written instead of writing it
    #[arg(long)]
    dry_run: bool,
}

pub fn run(session: &Session, arguments: Arguments) -> CommandResult {
    let report = match start(session, &arguments) {
        Err(error) if !error.usage => {
            RunReport::new(&arguments.name, RunKind::Run, &Outcome::Stopped(Stop::blocked(error)))
        }
        report => report?,
    };
    if session.json {
        output::json(&RunJson::new(&report));
    } else {
        print(&report);
    }
    Ok(report.status.is_fine())
}

fn start(session: &Session, arguments: &Arguments) -> Result<RunReport> {
    let workspace = session.open()?;
    let definition = workspace.find_loop(&arguments.name)?;
    // A prompt note that cannot be read is the loop's problem, and the run says so.
    let named = definition.prompt(arguments.prompt.as_deref().unwrap_or_default());
    let mut prompt = named
        .or_else(|error| if definition.problems.is_empty() { Err(error) } else { Ok(&definition.main) })?
        .clone();
    arguments.set.iter().try_for_each(|assignment| prompt.values.set(assignment))?;
    // Caught, so that a run which the owner stops is over, and does not resume.
    interrupt::catch()?;
    let mut display = Display::new(session.json);
    let report = work::run_loop(
        &workspace,
        session.builtins,
        &definition,
        Trigger::Manual { prompt, dry_run: arguments.dry_run },
        &mut |progress| display.show(progress),
    )?;
    drop(display);
    if !arguments.dry_run && !interrupt::is_raised() {
        session::follow_up_run(
            &workspace,
            report.as_ref().is_some_and(|it| it.status.is_fine() && it.remarks.is_empty()),
        );
    }
    Ok(report.unwrap_or_else(|| {
        RunReport::new(&definition.name, RunKind::Run, &Outcome::Skipped(Skip::AlreadyRunning))
    }))
}

pub(super) fn print(report: &RunReport) {
    if let Some(result) =
        report.result.as_ref().filter(|result| report.status == Status::Ok && !result.raw().is_empty())
    {
        output::line(&format!("{}\n", output::markdown(&text::clip(result.raw(), 4000))));
    }
    let shown = RunJson::new(report);
    for change in report.planned.iter().flatten() {
        if let Change::Create { text, .. } = change
            && let Some(card) = crate::inbox::Card::parse(Note::without_path(text.clone()))
        {
            output::line(&format!("{}\n", output::markdown(card.note.body())));
        }
    }
    output::line(&shown.text());
    for (id, path) in &report.cards {
        output::line(&format!("  {}  {}", output::paint(STRONG, id), output::safe(path)));
    }
    let planned = shown.would_write.iter().flatten().map(|path| format!("  would write {path}"));
    planned
        .chain(report.receipt.iter().map(|path| format!("  receipt: {path}")))
        .for_each(|line| output::line(&output::paint(FAINT, &line)));
}
