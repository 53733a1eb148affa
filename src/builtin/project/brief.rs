//! The state read: all that a run knows of its project, or exactly what keeps it from knowing.

use serde::{Deserialize, Serialize};

use super::AFRESH;
use super::note::{Part, ProjectNote, is_placeholder};
use super::papers::{self, Log};
use crate::loops::define::Loop;
use crate::loops::define::keys::Key;
use crate::loops::desk::questions::{self, Status};
use crate::loops::running::{Run, sections};
use crate::loops::{Workspace, alert};
use crate::sys::{Error, Result, text};
use crate::vault::{links, names};

pub const PROPERTIES: [&str; 3] = ["phase", "milestone", "next_action"];
const STALE_DAYS: i32 = 14;
const REVIEW_DAYS: i32 = 7;
const MOST_ITEMS: usize = 10;
/// Attempts at one bottleneck with nothing new, after which the owner is asked.
pub const MOST_ATTEMPTS: usize = 3;

/// Only [`read`] makes one.
#[derive(Clone, Serialize, Deserialize)]
pub struct Brief {
    pub path: String,
    /// The note as it was read.
    pub text: String,
    /// What a model is told, within fixed bounds.
    pub told: String,
    pub objective: String,
    pub blockers: Vec<String>,
    /// What the bottleneck may be. Never empty.
    pub candidates: Vec<String>,
    /// The bottleneck of the last three attempts, if they found nothing new.
    pub stuck_on: Option<String>,
    pub known_findings: Vec<String>,
    /// The questions whose answers it has.
    pub answered: Vec<String>,
    pub needs_review: bool,
    /// The last week's logs, for the review.
    pub week: String,
}

/// The project's note, if it is there and has an objective.
pub fn project_note(workspace: &Workspace, subject: &Loop) -> Result<ProjectNote> {
    let written = subject.values().text(Key::Project).unwrap_or_default();
    let missing = || {
        let error = Error::new(format!("the project note {written} does not exist"))
            .fix("Restore it, or correct `project`.");
        subject.blame(Key::Project, error)
    };
    let steers = |path: &str| {
        workspace.is_runtime_path(path)
            && (names::parent(path) != subject.folder
                || ["LOOP", "prompt", "ledger"].iter().any(|own| names::stem(path).starts_with(own)))
    };
    let path = links::find_note(&workspace.vault, written, |path| !steers(path)).ok_or_else(missing)?;
    let note = workspace.vault.note(&path)?.ok_or_else(missing)?;
    note.problem.clone().map_or(Ok(()), Err)?;
    let it = ProjectNote::new(note);
    if is_placeholder(&it.text(Part::Objective)) {
        return Err(Error::new("the project has no objective")
            .file(path)
            .fix("Under a heading “Objective”, say in a sentence what done looks like."));
    }
    Ok(it)
}

pub fn is_afresh_since(run: &Run, time: jiff::Timestamp) -> Result<bool> {
    Ok(run.prompt.values.parameters.get("afresh").is_some_and(|value| value == "true")
        || alert::was_taken_up(run.workspace, &run.subject.name, AFRESH, time)?)
}

pub fn read(run: &mut Run) -> Result<Brief> {
    let (workspace, subject, today) = (run.workspace, run.subject, papers::today(run));
    let last_good = run.last_good_of_any();
    let is_afresh = last_good.map_or(Ok(true), |time| is_afresh_since(run, time))?;
    let (mut logs, mut review) =
        if is_afresh { (vec![], None) } else { (papers::logs(run)?, papers::latest_review(run)?) };
    let age = |day: jiff::civil::Date| (today - day).get_days();
    let lack = |what: &str, folder: &str, latest: Option<jiff::civil::Date>| match latest {
        None => Some(format!("there is no {what} in {}", subject.path(folder))),
        Some(day) => (age(day) > STALE_DAYS).then(|| {
            format!(
                "the latest {what} in {} is from {day}, more than {STALE_DAYS} days ago",
                subject.path(folder)
            )
        }),
    };
    let lacks = [
        lack("daily log", papers::LOGS, logs.first().map(|log| log.day)),
        lack("weekly review", papers::REVIEWS, review.as_ref().map(|(day, _)| *day)),
    ];
    let lacks: Vec<_> = lacks.into_iter().flatten().filter(|_| !is_afresh).collect();
    let repair = format!(
        "Restore what is missing, or write a note there whose name starts with today's date. Or tick {AFRESH}, which goes on from the project note alone."
    );
    let it = match (project_note(workspace, subject), lacks.join(", and ")) {
        (Ok(it), none) if none.is_empty() => it,
        (Ok(_), lacks) => return Err(Error::new(lacks).fix(repair)),
        (Err(error), none) if none.is_empty() => return Err(error),
        (Err(error), lacks) => {
            let fix = format!("{} Then: {repair}", error.fix.as_deref().unwrap_or_default());
            return Err(Error { message: format!("{}, and {lacks}", error.message), ..error }.fix(fix));
        }
    };
    logs.retain(|log| age(log.day) <= STALE_DAYS);

    let listed = |part| {
        it.items(part)
            .into_iter()
            .take(MOST_ITEMS)
            .map(|item| text::clip(&item.text, 300))
            .collect::<Vec<_>>()
    };
    let (objective, goals, blockers) =
        (text::clip(&it.text(Part::Objective), 1200), listed(Part::Goals), listed(Part::Blockers));
    let forced = run
        .prompt
        .values
        .parameters
        .get("forced_bottleneck")
        .map(|text| text::one_line(text))
        .filter(|text| !text.is_empty());
    let candidates = match forced {
        Some(forced) => vec![text::clip(&forced, 300)],
        None if blockers.is_empty() => {
            vec![goals.first().cloned().unwrap_or_else(|| text::clip(&text::one_line(&objective), 300))]
        }
        None => blockers.clone(),
    };
    let answers = run.answers().map_err(|stop| *stop.error)?;
    let asked = questions::of_loop(workspace, &subject.name)?;
    let answered: Vec<_> = asked
        .iter()
        .filter(|it| run.gathered.outbox.answers.contains(&it.standing.id))
        .map(|it| it.standing.question.clone())
        .collect();
    let mut open = listed(Part::Questions);
    open.extend(
        asked
            .iter()
            .filter(|it| it.standing.status == Status::Pending && !open.contains(&it.standing.question))
            .take(5)
            .map(|it| it.standing.question.clone())
            .collect::<Vec<_>>(),
    );
    open.retain(|question| !answered.contains(question));

    let bullets = |items: &[String]| items.iter().map(|item| format!("- {item}\n")).collect::<String>();
    let facts = PROPERTIES.iter().filter_map(|key| {
        Some(format!("{key}: {}\n", text::clip(it.note.get_text(key).filter(|text| !text.is_empty())?, 500)))
    });
    let history = |most: usize| {
        logs.iter().take(most).rev().map(|log| format!("### {}\n{}\n", log.day, log.gist)).collect::<String>()
    };
    let needs_review = review.as_ref().is_none_or(|(day, _)| age(*day) >= REVIEW_DAYS);
    let told = sections([
        ("", format!("# The project: {}\n{}", names::stem(&it.note.path), facts.collect::<String>())),
        ("## Objective", objective.clone()),
        ("## Goals", bullets(&goals)),
        ("## State", text::clip(&it.text(Part::State), 1500)),
        (
            "## Blockers",
            blockers.iter().zip(1..).map(|(blocker, number)| format!("{number}. {blocker}\n")).collect(),
        ),
        ("## Open questions", bullets(&open)),
        ("## The owner's answers", answers),
        ("## The latest weekly review", review.take().map(|(_, text)| text).unwrap_or_default()),
        ("## The last days", history(5)),
        ("## Input", text::clip(&run.gathered.input.text, 4000)),
    ]);
    Ok(Brief {
        told: run.ready.redactor.clean(&told),
        stuck_on: stuck_on(&logs).filter(|_| answered.is_empty()),
        known_findings: logs.iter().flat_map(|log| log.findings.clone()).collect(),
        week: run.ready.redactor.clean(&history(7)),
        path: it.note.path.clone(),
        text: it.note.text,
        objective,
        blockers,
        candidates,
        answered,
        needs_review,
    })
}

fn stuck_on(logs: &[Log]) -> Option<String> {
    let attempts: Vec<_> = logs.iter().filter(|log| log.was_attempt).take(MOST_ATTEMPTS).collect();
    let first = attempts.first().filter(|_| attempts.len() == MOST_ATTEMPTS)?;
    attempts
        .iter()
        .all(|log| !log.had_news && papers::is_same(&log.bottleneck, &first.bottleneck))
        .then(|| first.bottleneck.clone())
}
