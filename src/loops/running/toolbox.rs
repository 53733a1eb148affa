//! One stage's toolbox. Limits, pauses, repeats and the recording of sources all hold here, so
//! they hold for any way of driving a model.

use std::collections::HashMap;
use std::time::Duration;

use serde_json::{Value, json};

use super::sources::NO_OUTPUT;
use super::{Progress, Run, propose};
use crate::agent::{Call, Event, Stop, ToolResult, ToolSpec, Toolbox, Usage};
use crate::loops::define::keys::Key;
use crate::loops::memory::Ledger;
use crate::sys::status::Status;
use crate::sys::{Error, text};
use crate::tools::{Observation, Origin, Tools};

const FAIL: &str = "fail";
const MOST_REPEATS: usize = 3;

pub struct StageTools<'r, 'a> {
    run: &'r mut Run<'a>,
    tools: &'r Tools,
    /// Given where `propose` is offered.
    ledger: Option<&'r Ledger>,
    laps: usize,
    /// For each call with its result: the lap that last had it, and how many times running.
    streaks: HashMap<String, (usize, usize)>,
}

impl<'r, 'a> StageTools<'r, 'a> {
    pub fn new(run: &'r mut Run<'a>, tools: &'r Tools, ledger: Option<&'r Ledger>) -> Self {
        Self {
            run,
            tools,
            ledger: ledger.filter(|_| tools.grants.offers(propose::NAME)),
            laps: 0,
            streaks: HashMap::new(),
        }
    }

    fn propose(&mut self, call: &Call) -> ToolResult {
        let considered = match (call.defect, self.ledger) {
            (Some(defect), _) => Err(format!("the call did not run: {defect}")),
            (None, Some(ledger)) => self.run.consider(&call.arguments, ledger),
            (None, None) => Err("propose is not offered in this stage".to_string()),
        };
        let (most, gathered) = (self.run.most_cards(), &mut self.run.gathered);
        match considered {
            Ok(proposal) => {
                gathered.proposals.push(proposal);
                let next = if gathered.proposals.len() < most {
                    "Propose a different one if there is one; otherwise give"
                } else {
                    "That is the last card. Give"
                };
                Ok(format!("Accepted. {next} your final reply."))
            }
            Err(why) => {
                let title = call.arguments.get("title").and_then(Value::as_str).unwrap_or_default();
                gathered.refusals.push(format!("propose “{}”: {why}", text::clip(title, 120)));
                Err(format!("Refused: {why}."))
            }
        }
    }

    fn look(&mut self, call: &Call) -> ToolResult {
        self.run.gathered.sources.typed(&Value::Object(call.arguments.clone()));
        let offered: Vec<_> = self.specs().into_iter().map(|spec| spec.name).collect();
        let seen = match call.defect {
            Some(defect) => Err(format!("the call did not run: {defect}")),
            None if offered.contains(&call.name) => self.tools.call(call),
            None => Err(format!("there is no such tool here. You have: {}", offered.join(", "))),
        };
        let Run { gathered, ready, workspace, .. } = &mut *self.run;
        gathered.looks += 1;
        let Observation { text, notice, origin } = seen.map_err(|why| {
            let why = ready.redactor.clean(&why);
            gathered.failed_looks += 1;
            gathered.refusals.push(format!("{}: {}", text::clip(&call.name, 80), text::clip(&why, 400)));
            why
        })?;
        let text = ready.redactor.clean(&text);
        if !matches!(&origin, Origin::Note(path) if workspace.may_be_model_written(path)) {
            gathered.sources.observed(origin, &text);
        }
        let text = if text.trim().is_empty() { NO_OUTPUT.to_string() } else { text };
        Ok(notice.map_or(text.clone(), |notice| format!("{}\n[{notice}]", text.trim_end())))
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
        let Run { workspace, subject, prompt, .. } = &*self.run;
        let paused = |subject: &crate::loops::define::Loop| {
            subject.prompt(&prompt.name).is_ok_and(|prompt| prompt.values.is_on(Key::Paused))
        };
        self.run.gathered.laps > 0 && !paused(subject) && paused(&subject.reload(workspace))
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
        self.tools
            .specs()
            .into_iter()
            .chain(self.ledger.map(|_| propose::spec(self.run.subject)))
            .chain([fail])
            .collect()
    }

    fn before_request(&mut self) -> Result<Duration, Stop> {
        if self.is_paused() {
            return Err(Stop::new(Status::Interrupted, "paused", Error::new("the loop was paused")));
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
                return Err(run.over(limit, &format!("{shown}, which reaches {}", limit.name())));
            }
        }
        run.check_daily_budget()?;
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
            usage.tokens(),
            usage.cost.unwrap_or_default(),
        )?)
    }

    fn call(&mut self, call: &Call) -> Result<ToolResult, Stop> {
        self.event(Event::Calling(call));
        let result = match call.name.as_str() {
            FAIL => {
                let reason =
                    call.arguments.get("reason").and_then(Value::as_str).unwrap_or("it gave no reason");
                return Err(Stop::failed(
                    FAIL,
                    Error::new(format!("the model gave up: {}", text::clip(reason, 1000))),
                ));
            }
            propose::NAME => self.propose(call),
            _ => self.look(call),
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
