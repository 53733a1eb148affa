//! A loop's `ask`, `report` and `handoff`. They fill an outbox, which only a good run publishes.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Publication, Run};
use crate::agent::{Call, ToolResult, ToolSpec};
use crate::inbox::Draft;
use crate::loops::desk::questions::{self, Ask, Status};
use crate::loops::desk::reports::Report;
use crate::loops::desk::{self, Refusal, handoffs};
use crate::sys::{Result, text};

/// What the next run's digest has room for.
pub(super) const HANDOFF_LIMIT: usize = 1500;
const MOST_REPORTS: usize = 10;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Outbox {
    pub questions: Vec<Ask>,
    reports: Vec<Report>,
    handoff: Option<String>,
    /// The questions whose answers this run was given.
    pub answers: Vec<String>,
}

pub(super) fn specs() -> [ToolSpec; 3] {
    let ask =
        json!({"question": {"type": "string"}, "options": {"type": "array", "items": {"type": "string"}}});
    [
        ToolSpec::new(
            "ask",
            "Ask the owner something. A later run gets the answer, so go on without it.",
            ask,
            &["question"],
        ),
        desk::report_tool(),
        ToolSpec::new(
            "handoff",
            "Leave a short note for the next run, in place of the last one.",
            json!({"text": {"type": "string"}}),
            &["text"],
        ),
    ]
}

impl Run<'_> {
    pub(super) fn post(&mut self, call: &Call) -> ToolResult {
        let mut arguments = Value::Object(call.arguments.clone());
        self.redact(&mut arguments);
        let posted = match (call.defect, call.name.as_str()) {
            (Some(defect), _) => Err(desk::malformed(defect)),
            (_, "ask") => desk::parse(arguments).and_then(|ask| self.ask(ask)),
            (_, "report") => desk::parse(arguments).and_then(|report| self.report(report)),
            _ => self.hand_off(arguments["text"].as_str().unwrap_or_default()),
        };
        posted.map(str::to_string).map_err(|Refusal(_, error)| {
            self.gathered.refusals.push(format!("{}: {error}", call.name));
            format!("Refused: {error}")
        })
    }

    /// Cards and questions so far.
    pub(super) fn cards_made(&self) -> usize {
        self.gathered.proposals.len() + self.gathered.outbox.questions.len()
    }

    /// For a job's own question, which `max_cards` must not silence.
    pub fn ask_regardless(&mut self, ask: Ask) {
        self.gathered.outbox.questions.push(ask);
    }

    fn ask(&mut self, ask: Ask) -> Result<&'static str, Refusal> {
        let ask = Ask { key: None, ..ask };
        let same = |title: &str| text::plain(title).to_lowercase();
        let title = same(&ask.draft("")?.name);
        let own =
            self.gathered.outbox.questions.iter().filter_map(|earlier| Some(earlier.draft("").ok()?.name));
        let waiting = questions::of_loop(
            self.workspace,
            &self.lead.as_ref().map_or(self.subject, |(lead, _)| lead).name,
        )?
        .into_iter()
        .filter(|it| it.standing.status == Status::Pending);
        if own.chain(waiting.map(|it| it.standing.question)).any(|earlier| same(&earlier) == title) {
            return Ok("That has been asked, and waits for the owner. Go on without the answer.");
        }
        if self.cards_made() >= self.most_cards() {
            return Err(desk::malformed(&format!(
                "max_cards is reached ({}); ask nothing more",
                self.most_cards()
            )));
        }
        self.gathered.outbox.questions.push(ask);
        Ok("Asked. A later run gets the answer. Go on without it.")
    }

    fn report(&mut self, report: Report) -> Result<&'static str, Refusal> {
        report.check()?;
        let reports = &mut self.gathered.outbox.reports;
        reports.retain(|earlier| earlier.title != report.title);
        if reports.len() >= MOST_REPORTS {
            return Err(desk::malformed(&format!("a run files at most {MOST_REPORTS} reports")));
        }
        reports.push(report);
        Ok("It is filed when the run ends.")
    }

    fn hand_off(&mut self, text: &str) -> Result<&'static str, Refusal> {
        handoffs::check(text, HANDOFF_LIMIT)?;
        self.gathered.outbox.handoff = Some(text.to_string());
        Ok("The next run gets it.")
    }

    pub(super) fn empty_outbox(&self) -> Result<Publication> {
        let (workspace, name, outbox) = (self.workspace, &self.subject.name, &self.gathered.outbox);
        let mut out = Publication::default();
        for report in &outbox.reports {
            let note = report.note(workspace, name, |path| {
                out.notes.iter().any(|earlier| earlier.eq_ignore_ascii_case(path))
            });
            out.notes.push(note.path().to_string());
            out.changes.push(note);
        }
        if let Some(text) = &outbox.handoff {
            out.changes.extend(handoffs::write(&workspace.vault, &self.subject.folder, text)?);
        }
        if !outbox.answers.is_empty() {
            for question in questions::of_loop(workspace, name)?
                .iter()
                .filter(|it| outbox.answers.contains(&it.standing.id))
            {
                out.changes.extend(question.mark(workspace, Status::Archived).unwrap_or_default());
            }
        }
        for ask in &outbox.questions {
            let id = questions::fresh_id(workspace, &questions::loop_family(name))?;
            out.issue(workspace, &Draft { id, ..ask.draft(name)? });
        }
        Ok(out)
    }
}
