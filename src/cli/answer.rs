//! `loopvault answer`.

use super::progress::Display;
use super::report::RunJson;
use super::serve::Log;
use super::{Outcome, Session, output};
use crate::daemon::News;
use crate::loops::deciding;
use crate::loops::memory::Ledger;
use crate::loops::work::{Found, Happening, Task};

#[derive(clap::Args)]
pub struct Arguments {
    /// The card's id, as `inbox` shows it
    id: String,
    /// approve, reject, something-else, execute, close or done; a question's option or its number; a batch's numbers, such as 1,3, or all
    choice: String,
    /// Your reply; something-else needs one
    #[arg(
        long,
        value_name = "TEXT",
        default_value = "",
        hide_default_value = true,
        allow_hyphen_values = true
    )]
    reply: String,
}

pub fn run(session: &Session, Arguments { id, choice, reply }: Arguments) -> Outcome {
    let (workspace, mut found, mut log) = (session.open()?, Found::default(), Log::default());
    let owner = deciding::answer(&workspace, &id, &choice, &reply)?;
    let loops = workspace.loops()?;
    deciding::sweep(&workspace, &loops, &mut found)?;
    let subject = loops.iter().find(|subject| subject.name == owner);
    let say = |text: String| {
        if !session.json {
            output::line(&text);
        }
    };
    // Other cards' actions are left to `sweep` and `serve`.
    let record = subject
        .and_then(|subject| Some(Ledger::load(&workspace.vault, subject).ok()?.issued(&id)?.id.clone()));
    let tasks = [Some(Task::Execute { card: id.clone() }), record.map(|record| Task::Revise { record })];
    let mut is_refused = false;
    for notice in found.notices.into_iter().filter(|notice| notice.owner.as_ref() == Some(&owner)) {
        is_refused |=
            notice.card.as_ref() == Some(&id) && matches!(notice.kind, Happening::Void | Happening::Unclear);
        say(log.add(News::Notice(notice)));
    }
    for work in found.work.iter().filter(|work| tasks.contains(&Some(work.task.clone()))) {
        let mut display = Display::new(session.json);
        let report = work.perform(&workspace, &mut |progress| display.show(progress))?;
        drop(display);
        say(report.map_or(
            "Ticked. The loop is busy, so `serve` or the next `sweep` takes it from here.".into(),
            |report| log.add_run(RunJson::new(&report)),
        ));
    }
    super::follow_up(&workspace);
    if session.json {
        output::json(&log);
    }
    Ok(log.is_fine() && !is_refused)
}
