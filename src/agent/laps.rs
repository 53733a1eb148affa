//! The agent loop: ask, run the tools that were asked for, and repeat until a reply asks for none.

use std::time::{Duration, Instant};

use super::conversation::{Conversation, Lap, Reply};
use super::failure::{Failure, Kind};
use super::provider::{Client, Request};
use super::{Event, Model, Stop, Thinking, Toolbox, claude_code, compaction, estimate_tokens};
use crate::sys::{Error, Result, clock, interrupt};

/// The share of a known window at which older laps are summarised.
const FULL: f64 = 0.8;

pub struct Agent {
    backend: Backend,
    fallbacks: std::vec::IntoIter<Model>,
    thinking: Option<Thinking>,
    /// How long a provider may be silent, unless its config says.
    idle: Duration,
}

enum Backend {
    Provider(Box<Client>),
    ClaudeCode(Box<Model>),
}

/// The outer error ends the run; after the inner one, another model may carry on.
type Attempt = Result<Result<Reply, Failure>, Stop>;

impl Backend {
    fn new(model: Model) -> Result<Self> {
        Ok(if model.is_claude_code() {
            Self::ClaudeCode(model.into())
        } else {
            Self::Provider(Client::new(model)?.into())
        })
    }

    fn model(&self) -> &Model {
        match self {
            Self::Provider(client) => &client.model,
            Self::ClaudeCode(model) => model,
        }
    }
}

impl Agent {
    /// `models` is the model to use, and then its fallbacks.
    pub fn new(models: Vec<Model>, thinking: Option<Thinking>, timeout: Duration) -> Result<Self> {
        let mut fallbacks = models.into_iter();
        let model = fallbacks.next().ok_or_else(|| Error::new("there is no model"))?;
        // Two silences still leave a fallback half of the time.
        Ok(Self { backend: Backend::new(model)?, fallbacks, thinking, idle: timeout / 4 })
    }

    /// Carries `conversation` on to a final reply, and gives that.
    pub fn run(
        &mut self,
        system: &str,
        conversation: &mut Conversation,
        toolbox: &mut dyn Toolbox,
    ) -> Result<String, Stop> {
        loop {
            let attempt = match &self.backend {
                Backend::Provider(client) => self.next_reply(client, system, conversation, toolbox)?,
                Backend::ClaudeCode(model) => {
                    claude_code::run(model, self.thinking, system, conversation, toolbox)?
                }
            };
            match attempt {
                Err(failure) => self.fall_back(&failure, toolbox)?,
                Ok(reply) if reply.calls.is_empty() => {
                    let text = final_text(&reply)?;
                    conversation.laps.push(Lap { reply, ..Lap::default() });
                    return Ok(text);
                }
                Ok(reply) => {
                    let mut results = vec![];
                    let ran = reply
                        .calls
                        .iter()
                        .try_for_each(|call| toolbox.call(call).map(|result| results.push(result)));
                    results.resize(reply.calls.len(), Err("the turn was stopped".to_string()));
                    conversation.laps.push(Lap { reply, results, then: String::new() });
                    ran?;
                }
            }
        }
    }

    fn next_reply(
        &self,
        client: &Client,
        system: &str,
        conversation: &mut Conversation,
        toolbox: &mut dyn Toolbox,
    ) -> Attempt {
        let (mut tools, mut may_compact_early) = (toolbox.specs(), true);
        // A small model does not leave a rut unless its schema makes it. A form has no other tool but `fail`.
        if client.model.calls_by_schema() && tools.len() > 2 {
            let repeated = conversation.repeated_tool();
            tools.retain(|tool| repeated != Some(&tool.name));
        }
        loop {
            let (prompt, laps) = (conversation.opening(), &conversation.laps);
            let request = Request { system, prompt: &prompt, laps, tools: &tools, thinking: self.thinking };
            let (size, window) = (size_in_tokens(&request), client.model.window.unwrap_or(u64::MAX));
            let failure = if laps.is_empty() && size > window {
                Failure::new(Kind::Overflow, format!("its window is {window} tokens"))
            } else if may_compact_early && !laps.is_empty() && size as f64 > window as f64 * FULL {
                Failure::new(Kind::Overflow, "its window is nearly full")
            } else {
                match self.ask(client, &request, false, toolbox)? {
                    Err(failure) if failure.kind == Kind::Overflow => failure,
                    answered => return Ok(answered),
                }
            };
            if laps.is_empty() {
                let detail = format!(
                    "the prompt alone is {} bytes, about {size} tokens, and does not fit: {}",
                    request.bytes(),
                    failure.detail
                );
                return Err(Failure { detail, ..failure }.stop(&client.model));
            }
            self.compact(client, conversation, size, toolbox)?;
            may_compact_early = false;
        }
    }

    /// One request, asked again for as long as that is worth it. No tool runs twice for it.
    fn ask(&self, client: &Client, request: &Request, is_aside: bool, toolbox: &mut dyn Toolbox) -> Attempt {
        let (model, mut attempts) = (&client.model, 0);
        loop {
            let deadline = Instant::now() + toolbox.before_request()?;
            toolbox.event(Event::Asking { model: &model.name });
            let idle = model.idle_timeout.unwrap_or(self.idle);
            let failure = match client.ask(request, idle, deadline, &mut |text| {
                toolbox.event(Event::Text(if is_aside { "" } else { text }))
            }) {
                Ok(reply) => return toolbox.spent(&model.name, &reply.usage).map(|()| Ok(reply)),
                Err(failure) => failure,
            };
            attempts += 1;
            // If the time ran out or the owner stopped it, that is the cause, and the toolbox says so.
            let left = toolbox.before_request()?;
            let Some(wait) = failure.wait(attempts).filter(|wait| *wait < left) else {
                return Ok(Err(failure));
            };
            toolbox.event(Event::Note(&format!(
                "Asked again after {}: {}",
                clock::show_duration(wait),
                failure.describe(model)
            )));
            interrupt::sleep(wait);
        }
    }

    fn fall_back(&mut self, failure: &Failure, toolbox: &mut dyn Toolbox) -> Result<(), Stop> {
        let next = self.fallbacks.next().ok_or_else(|| failure.stop(self.backend.model()))?;
        toolbox.event(Event::Note(&format!(
            "Fell back to {}: {}",
            next.name,
            failure.describe(self.backend.model())
        )));
        self.backend = Backend::new(next)?;
        Ok(())
    }

    /// Each call folds at least one lap, so retrying after it comes to an end.
    fn compact(
        &self,
        client: &Client,
        conversation: &mut Conversation,
        size: u64,
        toolbox: &mut dyn Toolbox,
    ) -> Result<(), Stop> {
        let room_bytes = client.model.room().min(size as usize) * 3;
        let count = compaction::laps_to_fold(&conversation.laps, room_bytes);
        let prompt = compaction::transcript(conversation, count, room_bytes * 2 / 3);
        let request =
            Request { system: compaction::SYSTEM, prompt: &prompt, laps: &[], tools: &[], thinking: None };
        let why = match self.ask(client, &request, true, toolbox)? {
            Ok(reply) if !reply.text.is_empty() => {
                toolbox.event(Event::Note(&format!("Summarised the conversation at about {size} tokens.")));
                compaction::fold(conversation, count, reply.text);
                return Ok(());
            }
            Ok(_) => "the summary was empty".to_string(),
            Err(failure) => failure.describe(&client.model),
        };
        let window =
            client.model.window.map_or("of unknown size".to_string(), |window| format!("of {window} tokens"));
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

fn final_text(reply: &Reply) -> Result<String, Stop> {
    match reply.cut {
        Some(why) => Err(Stop::failed(
            why,
            Error::new(why).fix("Ask for less in one reply, or split the job into stages."),
        )),
        None if reply.text.is_empty() => Err(Error::new("the model's last reply was empty")
            .fix("Say in the job what the reply should hold.")
            .into()),
        None => Ok(reply.text.clone()),
    }
}
