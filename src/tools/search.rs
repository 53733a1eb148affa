//! `search_notes`.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use super::{Origin, Outcome, Tools};
use crate::agent::ToolSpec;
use crate::sys::clock;
use crate::vault::{names, search};

const MOST_HITS: usize = 20;

pub fn spec() -> ToolSpec {
    let since = json!({"type": "string", "description": "a date, or an age such as 2d"});
    ToolSpec::new(
        "search_notes",
        "Find notes by their words, best first. With no words, the newest.",
        json!({"query": {"type": "string"}, "changed_since": since}),
        &["query"],
    )
}

#[derive(Deserialize)]
pub struct Arguments {
    #[serde(default)]
    query: String,
    #[serde(default)]
    changed_since: String,
}

pub fn search(tools: &mut Tools, Arguments { query, changed_since }: Arguments) -> Result<Outcome, String> {
    // A small model that is refused for an optional argument sends the same one again.
    let since = since(changed_since.trim());
    let (reach, vault) = (&tools.reach, &tools.reach.vault);
    let is_owners = |path: &str| {
        reach.for_reading(path).is_ok()
            && !tools.unsearched.iter().any(|folder| names::is_within(path, folder))
    };
    let mut notes = vault.walk(|folder| reach.enters(folder)).0;
    notes.retain(|note| since.is_none_or(|since| note.modified >= since) && is_owners(&note.path));
    let (mut hits, found) = search::search(vault, notes, &query, MOST_HITS);
    for hit in &mut hits {
        // An excerpt can start or end inside a secret.
        let note = vault.text(&hit.entry.path).ok().flatten().unwrap_or_default();
        let around = note.split_once(&hit.excerpt);
        hit.excerpt = around
            .map(|(before, after)| tools.redactor.clean_part(before, &hit.excerpt, after))
            .unwrap_or_default();
    }
    let lines = hits.iter().map(|hit| {
        format!("{} ({})\n  {}\n", hit.entry.path, hit.entry.modified.strftime("%Y-%m-%d"), hit.excerpt)
    });
    let mut outcome = Outcome::seen(Origin::Other("a search of the notes".into()), String::new());
    outcome.text = lines.collect();
    let unread = "These are of any age: changed_since is a date such as 2027-03-01, or an age such as 2d.";
    let more = || format!("The best {} of {found}. Add words, or changed_since, to narrow it.", hits.len());
    let notices = [(found > hits.len()).then(more), since.is_none().then(|| unread.to_string())];
    outcome.notice = notices.into_iter().flatten().reduce(|first, second| format!("{first} {second}"));
    if !hits.is_empty() {
        outcome.seen = hits
            .into_iter()
            .filter(|hit| !hit.excerpt.is_empty())
            .map(|hit| (Origin::Note(hit.entry.path), hit.excerpt))
            .collect();
    }
    Ok(outcome)
}

fn since(text: &str) -> Option<Timestamp> {
    let midnight = || jiff::tz::TimeZone::system().to_timestamp(text.parse().ok()?).ok();
    let age = || {
        clock::parse_duration(text.trim_end_matches("ago")).map(|age| clock::before(Timestamp::now(), age))
    };
    if text.is_empty() { Some(Timestamp::MIN) } else { text.parse().ok().or_else(midnight).or_else(age) }
}
