//! Reading a project: its note, logs, review and answers, or exactly what is missing.

use serde::{Deserialize, Serialize};

use super::logs::{self, Log};
use super::note::{Part, ProjectNote, is_placeholder};
use crate::agent_api::questions::{self, QuestionStatus};
use crate::contract::Loop;
use crate::contract::keys::Key;
use crate::notify::alert;
use crate::records::receipt;
use crate::run::JobContext;
use crate::sys::text::{self, sections};
use crate::sys::{Error, Result};
use crate::vault::{NoteRef, VaultPath, inert};
use crate::workspace::Workspace;

/// The box that a blocked project's alert offers.
pub const AFRESH: &str = "Start afresh";
pub const PROPERTIES: [&str; 3] = ["phase", "milestone", "next_action"];
const STALE_DAYS: i32 = 14;
const REVIEW_DAYS: i32 = 7;
const MAX_ITEMS: usize = 10;
/// How many bytes a model is shown of the state, and of each of the [`PROPERTIES`].
pub const STATE_SHOWN: usize = 1500;
pub const PROPERTY_SHOWN: usize = 500;
const DELIVERABLE_SHOWN: usize = 1500;
/// Attempts at one bottleneck with nothing new, after which the owner is asked.
pub const MAX_ATTEMPTS: usize = 3;

/// Only [`read`] makes one.
#[derive(Clone, Serialize, Deserialize)]
pub struct Brief {
    pub path: VaultPath,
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
pub fn project_note(workspace: &Workspace, definition: &Loop) -> Result<ProjectNote> {
    let written = definition.values().text(Key::Project).unwrap_or_default();
    let missing = || {
        let error = Error::new(format!("the project note {written} does not exist"))
            .fix("Restore it, or correct `project`.");
        definition.blame(Key::Project, error)
    };
    let steers = |path: &VaultPath| {
        workspace.is_runtime_path(path)
            && (path.parent() != definition.folder
                || ["LOOP", "prompt", "ledger"].iter().any(|own| path.stem().starts_with(own)))
    };
    let path = workspace
        .owners_first(&NoteRef::parse(written), |path| path.ends_with(".md") && !steers(path))?
        .ok_or_else(missing)?;
    let note = workspace.vault.note(&path)?.ok_or_else(missing)?;
    note.check(|key| PROPERTIES.contains(&key) || key == "objective")?;
    let it = ProjectNote::new(note);
    if is_placeholder(&it.text(Part::Objective)) {
        return Err(Error::new("the project has no objective")
            .file(path)
            .fix("Under a heading “Objective”, say in a sentence what done looks like."));
    }
    Ok(it)
}

pub fn is_afresh_since(context: &JobContext, time: jiff::Timestamp) -> Result<bool> {
    Ok(context.prompt().values.parameters.get("afresh").is_some_and(|value| value == "true")
        || alert::was_offer_ticked(context.workspace, context.definition, AFRESH, time)?)
}

pub fn read(context: &mut JobContext) -> Result<Brief> {
    let workspace = context.workspace;
    let definition = context.definition;
    let today = context.day();
    let good_runs =
        definition.prompts().map(|prompt| receipt::last_good(workspace, definition, &prompt.name));
    let last_good = good_runs.collect::<Result<Vec<_>>>()?.into_iter().flatten().max();
    let is_afresh = last_good.map_or(Ok(true), |time| is_afresh_since(context, time))?;
    let (mut logs, mut review) =
        if is_afresh { (vec![], None) } else { (logs::latest(context)?, logs::latest_review(context)?) };
    let age = |day: jiff::civil::Date| (today - day).get_days();
    let lack = |what: &str, folder: &str, latest: Option<jiff::civil::Date>| match latest {
        None => Some(format!("there is no {what} in {}", definition.path(folder))),
        Some(day) => (age(day) > STALE_DAYS).then(|| {
            format!(
                "the latest {what} in {} is from {day}, more than {STALE_DAYS} days ago",
                definition.path(folder)
            )
        }),
    };
    let lacks = [
        lack("daily log", logs::LOGS, logs.first().map(|log| log.day)),
        lack("weekly review", logs::REVIEWS, review.as_ref().map(|(day, _)| *day)),
    ];
    let lacks: Vec<_> = lacks.into_iter().flatten().filter(|_| !is_afresh).collect();
    let repair = format!(
        "Restore what is missing, or write a note there whose name starts with today's date. Or tick {AFRESH}, which goes on from the project note alone."
    );
    let it = match (project_note(workspace, definition), lacks.join(", and ")) {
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
        it.items(part).into_iter().take(MAX_ITEMS).map(|item| text::clip(&item.text, 300)).collect::<Vec<_>>()
    };
    let objective = text::clip(&it.text(Part::Objective), 1200);
    let goals = listed(Part::Goals);
    let blockers = listed(Part::Blockers);
    let forced = context
        .prompt()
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
    let (answers, new_answers) = context.answers()?;
    let asked = questions::of_loop(workspace, definition)?;
    let answered: Vec<_> = asked
        .iter()
        .filter(|it| new_answers.contains(&it.view.id))
        .map(|it| it.view.question.clone())
        .collect();
    let mut open = listed(Part::Questions);
    open.extend(
        asked
            .iter()
            .filter(|it| it.view.status == QuestionStatus::Pending && !open.contains(&it.view.question))
            .take(5)
            .map(|it| it.view.question.clone())
            .collect::<Vec<_>>(),
    );
    open.retain(|question| !answered.contains(question));

    let bullets = |items: &[String]| items.iter().map(|item| format!("- {item}\n")).collect::<String>();
    let facts = PROPERTIES.iter().filter_map(|key| {
        Some(format!(
            "{key}: {}\n",
            text::clip(it.note.get_text(key).filter(|text| !text.is_empty())?, PROPERTY_SHOWN)
        ))
    });
    let history = |most: usize| {
        logs.iter()
            .take(most)
            .rev()
            .map(|log| format!("### {}\n{}\n", log.day, log.summary))
            .collect::<String>()
    };
    let needs_review = review.as_ref().is_none_or(|(day, _)| age(*day) >= REVIEW_DAYS);
    let deliverable = last_deliverable(context, &logs);
    let told = sections([
        ("", format!("# The project: {}\n{}", it.note.path.stem(), facts.collect::<String>())),
        ("## Objective", objective.clone()),
        ("## Goals", bullets(&goals)),
        ("## State", text::clip(&it.text(Part::State), STATE_SHOWN)),
        (
            "## Blockers",
            blockers.iter().zip(1..).map(|(blocker, number)| format!("{number}. {blocker}\n")).collect(),
        ),
        ("## Open questions", bullets(&open)),
        ("## The owner's answers", answers),
        ("## The latest weekly review", review.take().map(|(_, text)| text).unwrap_or_default()),
        ("## The last days", history(5)),
        ("## The last result", deliverable),
        ("## Input", text::clip(&context.input().text, 4000)),
    ]);
    Ok(Brief {
        told: context.redact(&told),
        stuck_on: stuck_on(&logs).filter(|_| answered.is_empty()),
        known_findings: logs.iter().flat_map(|log| log.findings.clone()).collect(),
        week: context.redact(&history(7)),
        path: it.note.path.clone(),
        text: it.note.text,
        objective,
        blockers,
        candidates,
        answered,
        needs_review,
    })
}

/// Where the latest result is, and how it starts.
fn last_deliverable(context: &mut JobContext, logs: &[Log]) -> String {
    for run in logs.iter().filter_map(|log| log.run.as_ref()) {
        let path = receipt::folder(context.definition, run).join(receipt::DELIVERABLE);
        match context.workspace.vault.text(&path) {
            Ok(Some(result)) => {
                let start = text::clip(&inert::read_document(&result), DELIVERABLE_SHOWN);
                return format!("An agent wrote this, and all of it is in {path}:\n{}", text::quoted(&start));
            }
            Ok(None) => {}
            Err(problem) => context.remark(format!("It was not told of this result: {problem}")),
        }
    }
    String::new()
}

fn stuck_on(logs: &[Log]) -> Option<String> {
    let attempts: Vec<_> = logs.iter().filter(|log| log.was_attempt).take(MAX_ATTEMPTS).collect();
    let first = attempts.first().filter(|_| attempts.len() == MAX_ATTEMPTS)?;
    attempts
        .iter()
        .all(|log| !log.had_news && logs::is_same(&log.bottleneck, &first.bottleneck))
        .then(|| first.bottleneck.clone())
}
