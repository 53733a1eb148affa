//! What a run is told of the past. Each part is capped in bytes, so a request does not grow with
//! a loop's age; what does not fit is still enforced when a proposal is checked.

use super::prompt::sections;
use crate::agent::Stop;
use crate::inbox::Pile;
use crate::loops::Workspace;
use crate::loops::define::Loop;
use crate::loops::memory::{Event, Ledger};
use crate::sys::text;

const LINE_LIMIT: usize = 110;
const REPLY_LIMIT: usize = 400;
const HANDOFF_LIMIT: usize = 1500;

pub(super) fn read(
    workspace: &Workspace,
    subject: &Loop,
    ledger: &Ledger,
    waiting: &[Pile],
) -> Result<String, Stop> {
    let mut states: Vec<_> =
        ledger.states().into_values().filter(|row| row.event != Event::Proposed).collect();
    states.sort_by_key(|row| std::cmp::Reverse(row.time));
    let history = states.iter().map(|row| {
        let what = if row.event == Event::Outcome {
            text::clip(&row.note, 30)
        } else {
            row.event.name().to_string()
        };
        format!("{} {what}: {}", row.time.strftime("%Y-%m-%d"), row.subject)
    });
    let replied = ledger.rows().iter().rev().filter(|row| row.key.answers.is_some() && !row.note.is_empty());
    let replies = replied
        .map(|row| format!("On “{}” ({}): {}", text::clip(&row.subject, 50), row.event.name(), row.note));
    // The first line is the older table's header.
    let older = ledger.older.iter().take(1).chain(ledger.older.iter().skip(1).rev()).cloned();
    let handoff = workspace.vault.note(&subject.path("next_thread.md")).map_err(Stop::blocked)?;
    Ok(sections([
        (
            "Waiting for the owner; do not propose again:",
            capped(waiting.iter().rev().map(|pile| pile.card().title()), LINE_LIMIT, 400),
        ),
        ("Decided; do not propose again:", capped(history, LINE_LIMIT, 500)),
        ("The owner's replies:", capped(replies, REPLY_LIMIT, 600)),
        (
            "Closed targets:",
            capped(ledger.closed_targets().rev().map(|row| row.note.clone()), LINE_LIMIT, 250),
        ),
        ("Excluded by the owner:", capped(subject.excluded.lines.iter().cloned(), LINE_LIMIT, 400)),
        ("From an older ledger:", capped(older, 2 * LINE_LIMIT, 800)),
        (
            "Left for this run:",
            handoff.map(|note| text::clip(note.body().trim(), HANDOFF_LIMIT)).unwrap_or_default(),
        ),
    ]))
}

/// As many of `lines` as fit in `budget` bytes, each cut to `each`.
fn capped(lines: impl Iterator<Item = String>, each: usize, budget: usize) -> String {
    let mut out = String::new();
    for line in lines.map(|line| format!("- {}\n", text::clip(&line, each))) {
        if out.len() + line.len() > budget {
            return out + "- and more";
        }
        out += &line;
    }
    out
}
