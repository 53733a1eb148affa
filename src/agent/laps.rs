//! The agent loop: ask, run the tools that were asked for, and repeat until a reply asks for none.

use std::time::{Duration, Instant};

use super::failure::{Failure, Kind};
use super::provider::{Client, Reply, Request};
use super::{Event, Lap, Model, Stop, Task, Thinking, ToolSpec, Toolbox, compaction, estimate_tokens};
use crate::sys::{Error, clock};

/// The share of a known window at which older laps are summarised.
const FULL: f64 = 0.8;

pub struct Agent {
    client: Client,
    fallbacks: std::vec::IntoIter<Model>,
    thinking: Option<Thinking>,
    /// How long a provider may be silent, unless its config says.
    idle: Duration,
}

struct Conversation<'a> {
    task: &'a Task,
    tools: Vec<ToolSpec>,
    /// Stands for the laps that were folded away.
    summary: String,
    laps: Vec<Lap>,
}

impl Agent {
    /// `models` is the model to use, and then its fallbacks.
    pub fn new(models: Vec<Model>, thinking: Option<Thinking>, timeout: Duration) -> Result<Self, Error> {
        let mut fallbacks = models.into_iter();
        let model = fallbacks.next().ok_or_else(|| Error::new("there is no model"))?;
        // Two silences still leave a fallback half of the time.
        Ok(Self { client: Client::new(model)?, fallbacks, thinking, idle: timeout / 4 })
    }

    /// Works on `task` in a fresh context, and gives the final reply.
    pub fn run(&mut self, task: &Task, toolbox: &mut dyn Toolbox) -> Result<String, Stop> {
        let mut conversation =
            Conversation { task, tools: toolbox.specs(), summary: String::new(), laps: vec![] };
        loop {
            let reply = self.next_reply(&mut conversation, toolbox)?;
            if reply.calls.is_empty() {
                return final_text(reply);
            }
            let results = reply.calls.iter().map(|call| toolbox.call(call)).collect::<Result<_, _>>()?;
            conversation.laps.push(Lap { reply, results });
        }
    }

    fn next_reply(
        &mut self,
        conversation: &mut Conversation,
        toolbox: &mut dyn Toolbox,
    ) -> Result<Reply, Stop> {
        let mut may_compact_early = true;
        loop {
            let Conversation { task, tools, summary, laps } = &*conversation;
            let prompt = match summary.as_str() {
                "" => task.prompt.clone(),
                summary => format!("{}\n\n# Your work so far, summarised\n{summary}", task.prompt),
            };
            let request =
                Request { system: &task.system, prompt: &prompt, laps, tools, thinking: self.thinking };
            let (size, window) = (size_in_tokens(&request), self.client.model.window.unwrap_or(u64::MAX));
            let failure = if laps.is_empty() && size > window {
                Failure::new(Kind::Overflow, format!("its window is {window} tokens"))
            } else if may_compact_early && !laps.is_empty() && size as f64 > window as f64 * FULL {
                Failure::new(Kind::Overflow, "its window is nearly full")
            } else {
                match self.ask(&request, toolbox)? {
                    Ok(reply) => return Ok(reply),
                    Err(failure) => failure,
                }
            };
            if failure.kind != Kind::Overflow {
                self.fall_back(&failure, toolbox)?;
            } else if laps.is_empty() {
                let detail = format!(
                    "the prompt alone is {} bytes, about {size} tokens, and does not fit: {}",
                    request.bytes(),
                    failure.detail
                );
                return Err(Failure { detail, ..failure }.stop(&self.client.model));
            } else {
                self.compact(conversation, size, toolbox)?;
                may_compact_early = false;
            }
        }
    }

    /// One request, asked again for as long as that is worth it. No tool runs twice for it.
    fn ask(&self, request: &Request, toolbox: &mut dyn Toolbox) -> Result<Result<Reply, Failure>, Stop> {
        let model = &self.client.model;
        let mut attempts = 0;
        loop {
            let deadline = Instant::now() + toolbox.before_request()?;
            toolbox.event(Event::Asking { model: &model.name });
            let idle = model.idle_timeout.unwrap_or(self.idle);
            let failure = match self
                .client
                .ask(request, idle, deadline, &mut |text| toolbox.event(Event::Text(text)))
            {
                Ok(reply) => return toolbox.spent(&model.name, &reply.usage).map(|()| Ok(reply)),
                Err(failure) => failure,
            };
            attempts += 1;
            // If the time ran out, that is the cause, and the toolbox says so.
            let left = toolbox.before_request()?;
            let Some(wait) = failure.wait(attempts).filter(|wait| *wait < left) else {
                return Ok(Err(failure));
            };
            toolbox.event(Event::Note(&format!(
                "Asked again after {}: {}",
                clock::show_duration(wait),
                failure.describe(model)
            )));
            std::thread::sleep(wait);
        }
    }

    fn fall_back(&mut self, failure: &Failure, toolbox: &mut dyn Toolbox) -> Result<(), Stop> {
        let next = self.fallbacks.next().ok_or_else(|| failure.stop(&self.client.model))?;
        toolbox.event(Event::Note(&format!(
            "Fell back to {}: {}",
            next.name,
            failure.describe(&self.client.model)
        )));
        self.client = Client::new(next)?;
        Ok(())
    }

    /// Each call folds at least one lap, so retrying after it comes to an end.
    fn compact(
        &self,
        conversation: &mut Conversation,
        size: u64,
        toolbox: &mut dyn Toolbox,
    ) -> Result<(), Stop> {
        let model = &self.client.model;
        let room_bytes = model.room().min(size as usize) * 3;
        let folded: Vec<_> =
            conversation.laps.drain(..compaction::laps_to_fold(&conversation.laps, room_bytes)).collect();
        let prompt = compaction::transcript(
            &conversation.task.prompt,
            &conversation.summary,
            &folded,
            room_bytes * 2 / 3,
        );
        let request =
            Request { system: compaction::SYSTEM, prompt: &prompt, laps: &[], tools: &[], thinking: None };
        let why = match self.ask(&request, toolbox)? {
            Ok(reply) if !reply.text.is_empty() => {
                toolbox.event(Event::Note(&format!("Summarised the conversation at about {size} tokens.")));
                conversation.summary = reply.text;
                return Ok(());
            }
            Ok(_) => "the summary was empty".to_string(),
            Err(failure) => failure.describe(model),
        };
        let window =
            model.window.map_or("of unknown size".to_string(), |window| format!("of {window} tokens"));
        let error = Error::new(format!(
            "the conversation is about {size} tokens, in a window {window}, and summarising it failed: {why}"
        ));
        Err(Stop::failed(
            "compaction",
            error.fix("Split the job into stages, or use a model with a larger window."),
        ))
    }
}

/// The provider's own count for the last request, where that is more than our estimate.
fn size_in_tokens(request: &Request) -> u64 {
    let counted = request
        .laps
        .last()
        .map_or(0, |lap| lap.reply.usage.input.saturating_add(estimate_tokens(lap.bytes())));
    counted.max(estimate_tokens(request.bytes()))
}

fn final_text(reply: Reply) -> Result<String, Stop> {
    match reply.cut {
        Some(why) => Err(Stop::failed(
            why,
            Error::new(why).fix("Ask for less in one reply, or split the job into stages."),
        )),
        None if reply.text.is_empty() => Err(Error::new("the model's last reply was empty")
            .fix("Say in the job what the reply should hold.")
            .into()),
        None => Ok(reply.text),
    }
}
