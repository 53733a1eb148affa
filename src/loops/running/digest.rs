//! What a run is told of the past. Each part is capped in bytes, so a request does not grow with
//! a loop's age; what does not fit is still enforced when a proposal is checked.

use super::Run;
use super::outbox::HANDOFF_LIMIT;
use super::prompt::sections;
use crate::agent::Stop;
use crate::inbox::Pile;
use crate::loops::desk::handoffs;
use crate::loops::desk::questions::{self, Question, Status};
use crate::loops::memory::{Event, Ledger};
use crate::sys::text;

const LINE_LIMIT: usize = 110;
const REPLY_LIMIT: usize = 400;
const ANSWER_LIMIT: usize = 1200;

pub(super) fn read(run: &mut Run, ledger: &Ledger, waiting: &[Pile]) -> Result<String, Stop> {
    let subject = run.subject;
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
    let older = ledger.older().iter().take(1).chain(ledger.older().iter().skip(1).rev()).cloned();
    Ok(sections([
        (
            "Waiting for the owner; do not propose or ask again:",
            capped(waiting.iter().rev().map(|pile| pile.card().title()), LINE_LIMIT, 400),
        ),
        ("", run.answers()?),
        ("Decided; do not propose again:", capped(history, LINE_LIMIT, 500)),
        ("The owner's replies:", capped(replies, REPLY_LIMIT, 600)),
        (
            "Closed targets:",
            capped(ledger.closed_targets().rev().map(|row| row.note.clone()), LINE_LIMIT, 250),
        ),
        ("Excluded by the owner:", capped(subject.excluded.lines.iter().cloned(), LINE_LIMIT, 400)),
        ("From an older ledger:", capped(older, 2 * LINE_LIMIT, 800)),
        ("Left for this run:", run.handoff()?),
    ]))
}

impl Run<'_> {
    pub(super) fn handoff(&self) -> Result<String, Stop> {
        let handoff = handoffs::read(&self.workspace.vault, &self.subject.folder).map_err(Stop::blocked)?;
        Ok(handoff.map(|(text, _)| text.chars().take(HANDOFF_LIMIT).collect()).unwrap_or_default())
    }

    /// The owner's answers to this loop's questions. New ones that do not fit wait for the next run.
    pub fn answers(&mut self) -> Result<String, Stop> {
        let all = questions::of_loop(self.workspace, &self.subject.name)?;
        let line = |it: &Question| {
            let said: Vec<_> = it
                .standing
                .choice
                .iter()
                .filter(|choice| *choice != "Done")
                .chain(&it.standing.reply)
                .cloned()
                .collect();
            format!("“{}” {}", text::clip(&it.standing.question, 200), text::one_line(&said.join(": ")))
        };
        let having = |status| all.iter().filter(move |it| it.standing.status == status);
        let new = capped(having(Status::Ready).map(line), ANSWER_LIMIT, 2 * ANSWER_LIMIT + 20);
        let shown = new.lines().filter(|line| line.starts_with("- “")).count();
        self.gathered.outbox.answers =
            having(Status::Ready).take(shown).map(|it| it.standing.id.clone()).collect();
        let earlier = capped(having(Status::Archived).rev().map(line), 200, 500);
        Ok(sections([("New answers to your questions:", new), ("Earlier answers:", earlier)]))
    }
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
