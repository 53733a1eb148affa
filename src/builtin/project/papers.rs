//! The daily logs and weekly reviews: notes in the loop's folder whose names start with their dates.

use jiff::civil::Date;
use serde_json::Value;

use super::Day;
use crate::loops::memory::fold;
use crate::loops::running::{Run, receipt};
use crate::sys::{Result, text};
use crate::vault::{Change, Note, inert, markdown, properties};

pub const LOGS: &str = "logs";
pub const REVIEWS: &str = "reviews";
const DATA: &str = "\n## Output\n";
/// Enough for a week, and for three attempts among runs that only asked.
const MOST_LOGS: usize = 10;

pub struct Log {
    pub day: Date,
    /// Its text for a model.
    pub gist: String,
    pub bottleneck: String,
    pub findings: Vec<String>,
    pub had_news: bool,
    pub was_attempt: bool,
}

pub fn today(run: &Run) -> Date {
    run.started.to_zoned_datetime(run.prompt.values.zone()).date()
}

pub fn is_same(a: &str, b: &str) -> bool {
    fold(a) == fold(b)
}

/// Newest first. One that is empty is as good as missing.
fn dated(run: &Run, folder: &str, most: usize) -> Result<Vec<(Date, Note)>> {
    let (vault, folder) = (&run.workspace.vault, run.subject.path(folder));
    let day = |name: &str| {
        text::head(name, 10)
            .parse::<Date>()
            .ok()
            .filter(|_| name.ends_with(".md") && !name.to_lowercase().contains("conflict"))
    };
    let mut names: Vec<_> =
        vault.names(&folder).into_iter().filter_map(|name| Some((day(&name)?, name.len(), name))).collect();
    names.sort();
    let read = |(day, _, name): (Date, usize, String)| {
        vault.note(&format!("{folder}/{name}")).map(|note| note.map(|note| (day, note))).transpose()
    };
    let notes = names
        .into_iter()
        .rev()
        .filter_map(read)
        .filter(|read| !read.as_ref().is_ok_and(|(_, note)| note.body().trim().is_empty()));
    notes.take(most).collect()
}

/// Its words, less its title and its data.
fn gist(note: &Note, most: usize) -> String {
    let body = note.instructions();
    let lines = body
        .split(DATA)
        .next()
        .unwrap_or_default()
        .lines()
        .filter(|line| !line.starts_with("# ") && !line.starts_with("[["));
    let lines: Vec<_> =
        lines.map(|line| text::one_line(&markdown::reading(line))).filter(|line| !line.is_empty()).collect();
    text::clip(&lines.join("\n"), most)
}

pub fn logs(run: &Run) -> Result<Vec<Log>> {
    let log = |(day, note): (Date, Note)| {
        let data = note
            .outline()
            .code
            .pop()
            .and_then(|code| serde_json::from_str::<Value>(&code.text).ok())
            .unwrap_or_default();
        Log {
            day,
            gist: gist(&note, 700),
            bottleneck: data["bottleneck"].as_str().unwrap_or_default().to_string(),
            findings: serde_json::from_value(data["findings"].clone()).unwrap_or_default(),
            // A log that the owner wrote is news.
            had_news: note.get_text("news") != Some("false"),
            was_attempt: note.get_text("attempt") != Some("false"),
        }
    };
    Ok(dated(run, LOGS, MOST_LOGS)?.into_iter().map(log).collect())
}

pub fn latest_review(run: &Run) -> Result<Option<(Date, String)>> {
    Ok(dated(run, REVIEWS, 1)?.pop().map(|(day, note)| (day, gist(&note, 1500))))
}

pub fn place(run: &Run, folder: &str, what: &str) -> String {
    run.workspace
        .vault
        .free_place(&run.subject.path(&format!("{folder}/{} {what}.md", today(run))), |_| false)
}

fn labelled(label: &str, words: &str) -> String {
    if words.is_empty() { String::new() } else { format!("**{label}:** {}\n\n", inert::line(words)) }
}

fn listed(label: &str, items: &[String]) -> String {
    let lines: String = items.iter().map(|item| format!("- {}\n", inert::line(item))).collect();
    if items.is_empty() { lines } else { format!("**{label}:**\n{lines}\n") }
}

/// The log, and the review if one is due, at the paths in the day's payload.
pub fn write(run: &Run, Day { brief, plan, outcome, review, payload }: &Day, output: &Value) -> Vec<Change> {
    let has_news = !brief.answered.is_empty()
        || outcome.findings.iter().any(|new| !brief.known_findings.iter().any(|old| is_same(old, new)));
    let (id, project) = (run.id.clone().unwrap_or_default(), inert::link_to(&brief.path));
    let facts = [
        ("project", project.clone()),
        ("run", id.clone()),
        ("attempt", plan.is_attempt.to_string()),
        ("news", has_news.to_string()),
    ];
    let body = [
        labelled("Next", outcome.next_action.as_str()),
        labelled("Bottleneck", &plan.bottleneck),
        labelled("Done", &outcome.execution_summary),
        listed("Found", &outcome.findings),
        listed("Decided", &outcome.decisions),
        listed("No longer blocking", &outcome.updates.resolved_blockers),
        listed(
            "Left as you had changed it",
            &serde_json::from_value::<Vec<String>>(payload["kept"].clone()).unwrap_or_default(),
        ),
    ];
    let links = format!("{project} · {}", inert::link(&receipt::path(run.subject, &id), "Run"));
    let log = format!(
        "{}# {}\n{}{links}\n{DATA}{}",
        properties::block(facts),
        inert::line(&plan.today_objective),
        body.concat(),
        inert::json_fence(output)
    );
    let review = review.as_ref().map(|it| {
        let body = [
            ("Phase", &it.phase),
            ("The one bottleneck", &it.bottleneck),
            ("Next week's goal", &it.next_week_goal),
            ("Progress", &it.progress),
            ("Mere activity", &it.activity),
        ];
        let body: String = body.iter().map(|(label, words)| labelled(label, words)).collect();
        format!(
            "{}# Review of the week to {}\n{body}%% The next runs read this. Edit it to steer them. %%\n",
            properties::block([("project", project)]),
            today(run)
        )
    });
    let papers = [("log", Some(log)), ("review", review)].into_iter();
    papers
        .filter_map(|(key, text)| {
            Some(Change::Create { path: payload[key].as_str()?.to_string(), text: text? })
        })
        .collect()
}
