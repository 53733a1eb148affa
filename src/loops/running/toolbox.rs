//! One stage's toolbox. Limits, pauses, repeats and the recording of sources all hold here, so
//! they hold for any way of driving a model.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};

use super::form::Form;
use super::sources::NO_OUTPUT;
use super::{Progress, Purpose, Run, budget, carrying, outbox, propose};
use crate::agent::{Call, Event, Stop, ToolResult, ToolSpec, Toolbox, Usage};
use crate::loops::define::keys::Key;
use crate::loops::memory::Ledger;
use crate::sys::status::Status;
use crate::sys::{Error, text};
use crate::tools::{CHANGING, Origin, Outcome, Tools};
use crate::vault::Change;

pub(super) const FAIL: &str = "fail";
pub(super) const PAUSED: &str = "paused";
const MOST_REPEATS: usize = 3;

pub struct StageTools<'r, 'a> {
    run: &'r mut Run<'a>,
    tools: &'r mut Tools,
    goal: Goal<'r>,
    laps: usize,
    /// For each call with its result: the lap that last had it, and how many times running.
    streaks: HashMap<String, (usize, usize)>,
}

/// What a stage may do besides use its tools and reply.
#[derive(Clone, Copy)]
pub enum Goal<'r> {
    Reply,
    Propose(&'r Ledger),
    /// It carries out an action, and ends by calling `done`.
    Done,
    /// It ends by calling one tool with arguments that a builtin job accepts.
    Form(&'r Form<'r>),
}

impl<'r, 'a> StageTools<'r, 'a> {
    pub fn new(run: &'r mut Run<'a>, tools: &'r mut Tools, goal: Goal<'r>) -> Self {
        Self { run, tools, goal, laps: 0, streaks: HashMap::new() }
    }

    /// Only work that ends in a publication has an outbox.
    fn posting_specs(&self) -> Vec<ToolSpec> {
        let has_outbox =
            matches!(self.run.purpose, Purpose::Run | Purpose::Ticket) && !matches!(self.goal, Goal::Form(_));
        outbox::specs()
            .into_iter()
            .filter(|spec| has_outbox && self.tools.grants.offers(&spec.name))
            .collect()
    }

    fn propose(&mut self, call: &Call) -> ToolResult {
        let considered = match (call.defect, self.goal) {
            (Some(defect), _) => Err(format!("the call did not run: {defect}")),
            (None, Goal::Propose(ledger)) => self.run.consider(&call.arguments, ledger),
            (None, _) => Err("propose is not offered here".to_string()),
        };
        let (most, gathered) = (self.run.most_cards(), &mut self.run.gathered);
        match considered {
            Ok(proposal) => {
                gathered.proposals.push(proposal);
                gathered.misquoted = false;
                let next = if gathered.proposals.len() < most {
                    "Propose a different one if there is one; otherwise give"
                } else {
                    "That is the last card. Give"
                };
                Ok(format!("Accepted. The owner will see it and decide later. {next} your final reply."))
            }
            Err(why) => {
                let title = call.arguments.get("title").and_then(Value::as_str).unwrap_or_default();
                gathered.refusals.push(format!("propose “{}”: {why}", text::clip(title, 120)));
                gathered.misquoted |= why.starts_with(propose::MISQUOTE);
                Err(format!("Refused: {why}."))
            }
        }
    }

    /// Any call that touches the world.
    fn reach_out(&mut self, call: &Call) -> Result<ToolResult, Stop> {
        self.run.gathered.sources.typed(&Value::Object(call.arguments.clone()));
        let offered: Vec<_> = self.specs().into_iter().map(|spec| spec.name).collect();
        let outcome = match call.defect {
            Some(defect) => Err(format!("the call did not run: {defect}")),
            None if offered.contains(&call.name) => self.tools.call(call, self.run.time_left()?),
            None => Err(format!("there is no such tool here. You have: {}", offered.join(", "))),
        };
        let result = outcome.and_then(|outcome| self.take(outcome));
        let gathered = &mut self.run.gathered;
        let tally =
            if CHANGING.contains(&call.name.as_str()) { &mut gathered.writes } else { &mut gathered.looks };
        match &result {
            Ok(_) => tally.good += 1,
            Err(why) => {
                tally.errors += 1;
                gathered.refusals.push(format!("{}: {}", text::clip(&call.name, 80), text::clip(why, 400)));
            }
        }
        Ok(result)
    }

    /// Commits what a tool changed, records what it saw, and words it for the model.
    fn take(&mut self, Outcome { text, mut notice, seen, is_error, change }: Outcome) -> ToolResult {
        let workspace = self.run.workspace;
        if let Some(change) = change {
            let (path, is_new) = (change.path().to_string(), matches!(change, Change::Create { .. }));
            if Path::new(&path).starts_with(&self.tools.reach.scratch) {
                workspace
                    .writer()
                    .and_then(|writer| writer.commit("scratch", &[change]))
                    .map_err(|error| error.summary())?;
            } else {
                self.run.commit(change).map_err(|error| error.summary())?;
                match self.run.is_dry() {
                    true => notice = Some("This is a dry run, so nothing was changed.".into()),
                    false if is_new => {
                        workspace.note_model_written(&path).map_err(|error| error.summary())?
                    }
                    false => {}
                }
                self.run.gathered.changed.retain(|earlier| *earlier != path);
                self.run.gathered.changed.push(path);
            }
        }
        for (origin, text) in seen.into_iter().filter(
            |(origin, _)| !matches!(origin, Origin::Note(path) if workspace.may_be_model_written(path)),
        ) {
            self.run.gathered.sources.observed(origin, &text);
        }
        let text = if text.trim().is_empty() { NO_OUTPUT.to_string() } else { text };
        let told = notice.map_or(text.clone(), |notice| format!("{}\n[{notice}]", text.trim_end()));
        if is_error { Err(told) } else { Ok(told) }
    }

    fn watch_for_repeats(&mut self, call: &Call, result: &ToolResult) -> Result<(), Stop> {
        let mut arguments = Value::Object(call.arguments.clone());
        arguments.sort_all_objects();
        let (Ok(told) | Err(told)) = result;
        let (lap, streak) =
            self.streaks.entry(text::digest([&call.name, &arguments.to_string(), told])).or_default();
        (*lap, *streak) = (self.laps, if *lap + 1 >= self.laps { *streak + 1 } else { 1 });
        if *streak < MOST_REPEATS {
            return Ok(());
        }
        let error = Error::new(format!(
            "the model repeated one `{}` call three times, and each time got: {}",
            call.name,
            text::clip(told, 200)
        ));
        Err(Stop::failed("repeat", error.fix("Make the job clearer, or use a stronger model.")))
    }

    /// Reads the notes again, since the owner may have ticked `paused` while this run was going.
    fn is_paused(&self) -> bool {
        let Run { workspace, subject, prompt, lead, .. } = &*self.run;
        let (subject, prompt) =
            lead.as_ref().map_or((*subject, &prompt.name), |(lead, prompt)| (*lead, prompt));
        let paused = |subject: &crate::loops::define::Loop| {
            subject.prompt(prompt).is_ok_and(|prompt| prompt.values.is_on(Key::Paused))
        };
        self.run.purpose != Purpose::Chat
            && self.run.gathered.laps > 0
            && !paused(subject)
            && paused(&subject.reload(workspace))
    }
}

impl Toolbox for StageTools<'_, '_> {
    fn specs(&self) -> Vec<ToolSpec> {
        let fail = ToolSpec::new(
            FAIL,
            "Give up, because the job cannot be done. Finding nothing is not failing.",
            json!({"reason": {"type": "string"}}),
            &["reason"],
        );
        // In a chat the owner is there to be told.
        let fail = (self.run.purpose != Purpose::Chat).then_some(fail);
        let own = match self.goal {
            Goal::Reply => None,
            Goal::Propose(_) => Some(propose::spec(self.run.subject)),
            Goal::Done => Some(carrying::done_spec()),
            Goal::Form(form) => Some(form.spec.clone()),
        };
        self.tools.specs().into_iter().chain(own).chain(self.posting_specs()).chain(fail).collect()
    }

    fn before_request(&mut self) -> Result<Duration, Stop> {
        if self.is_paused() {
            return Err(Stop::new(Status::Interrupted, PAUSED, Error::new("the loop was paused")));
        }
        let (run, usage) = (&*self.run, self.run.gathered.usage);
        let (tokens, cost) = (usage.tokens(), usage.cost.unwrap_or_default());
        for (limit, used, shown) in [
            (
                Key::MaxLaps,
                self.laps as f64,
                format!("a stage made {}", text::count(self.laps, "model call")),
            ),
            (Key::MaxRunTokens, tokens as f64, format!("the run used {tokens} tokens")),
            (Key::MaxCost, cost, format!("the run cost ${cost:.2}")),
        ] {
            if run.prompt.values.number(limit).is_some_and(|most| used >= most) {
                return Err(budget::over(limit, &format!("{shown}, which reaches {}", limit.name())));
            }
        }
        budget::check_daily(run.workspace)?;
        run.time_left()
    }

    fn spent(&mut self, model: &str, usage: &Usage) -> Result<(), Stop> {
        let gathered = &mut self.run.gathered;
        self.laps += 1;
        gathered.laps += 1;
        gathered.usage.add(usage);
        if !gathered.models.iter().any(|known| known == model) {
            gathered.models.push(model.to_string());
        }
        Ok(self.run.workspace.journal.add_usage(
            &self.run.subject.name,
            self.run.row,
            usage.tokens(),
            usage.cost.unwrap_or_default(),
        )?)
    }

    fn call(&mut self, call: &Call) -> Result<ToolResult, Stop> {
        self.event(Event::Calling(call));
        let result = match call.name.as_str() {
            name if let Goal::Form(form) = self.goal
                && name == form.spec.name =>
            {
                Err(form.take(self.run, call.defect.map_or(Ok(&call.arguments), Err))?)
            }
            FAIL => {
                let reason =
                    call.arguments.get("reason").and_then(Value::as_str).unwrap_or("it gave no reason");
                return Err(Stop::failed(
                    FAIL,
                    Error::new(format!("the model gave up: {}", text::clip(reason, 1000))),
                ));
            }
            propose::NAME => self.propose(call),
            name if self.posting_specs().iter().any(|spec| spec.name == name) => self.run.post(call),
            carrying::DONE if matches!(self.goal, Goal::Done) && call.defect.is_none() => {
                Err(self.run.done(&call.arguments)?)
            }
            _ => self.reach_out(call)?,
        };
        self.event(Event::Called(call, &result));
        self.watch_for_repeats(call, &result).map(|()| result)
    }

    fn event(&mut self, event: Event) {
        match &event {
            Event::Called(call, result) => self
                .run
                .transcribe(&json!({"tool": call.name, "arguments": call.arguments, "result": result})),
            Event::Note(note) => {
                let note = self.run.ready.redactor.clean(note);
                (self.run.progress)(Progress::Agent(Event::Note(&note)));
                return self.run.gathered.remarks.push(note);
            }
            _ => {}
        }
        (self.run.progress)(Progress::Agent(event));
    }
}
