//! Runs a conversation on a model, and on its fallbacks in turn if that fails.

use std::time::Duration;

use tracing::debug;

use super::backend::{Attempt, Backend, BackendOptions};
use super::claude_code::ClaudeCode;
use super::conversation::{Conversation, Lap, Reply};
use super::failure::Failure;
use super::laps::ProviderBackend;
use super::model::{Model, Thinking};
use super::redacting::Redacting;
use super::toolbox::{AgentEvent, Toolbox};
use crate::sys::config::Api;
use crate::sys::stop::{Cause, Stop};
use crate::sys::{Error, Result};

pub struct Agent {
    backend: Box<dyn Backend>,
    fallbacks: std::vec::IntoIter<Model>,
    options: BackendOptions,
}

/// How a conversation ended well.
pub enum Ending {
    /// The model's final reply, which may be empty.
    Reply(String),
    /// The toolbox accepted a call as the model's answer.
    Answered,
}

/// The one place that picks a back end.
fn open(model: Model, options: BackendOptions) -> Result<Box<dyn Backend>> {
    Ok(match model.api {
        Api::ClaudeCode => Box::new(ClaudeCode { model, options }),
        Api::OpenaiChat | Api::OpenaiResponses | Api::Anthropic | Api::Gemini | Api::Ollama => {
            Box::new(ProviderBackend::new(model, options)?)
        }
    })
}

impl Agent {
    /// `models` is the model to use, and then its fallbacks.
    pub fn new(models: Vec<Model>, thinking: Option<Thinking>, timeout: Duration) -> Result<Self> {
        let mut fallbacks = models.into_iter();
        let model = fallbacks.next().ok_or_else(|| Error::new("there is no model"))?;
        // Two silent attempts still leave a fallback half of the time.
        let options = BackendOptions { thinking, idle_timeout: timeout / 4 };
        Ok(Self { backend: open(model, options)?, fallbacks, options })
    }

    /// The model that is asked next.
    pub fn model(&self) -> &Model {
        self.backend.model()
    }

    /// Whether any of its models' servers takes a connection.
    pub fn is_reachable(&self) -> Result<bool> {
        let fallbacks =
            self.fallbacks.clone().map(|model| open(model, self.options)).collect::<Result<Vec<_>>>()?;
        Ok(self.backend.is_reachable() || fallbacks.iter().any(|backend| backend.is_reachable()))
    }

    pub fn run(
        &mut self,
        system: &str,
        conversation: &mut Conversation,
        toolbox: &mut dyn Toolbox,
    ) -> Result<Ending, Stop> {
        let toolbox = &mut Redacting::new(toolbox);
        loop {
            let attempt = self.backend.converse(system, conversation, toolbox);
            conversation.redact(toolbox.redactor());
            match attempt? {
                Attempt::Failed(failure) => self.fall_back(&failure, toolbox)?,
                Attempt::Answered => return Ok(Ending::Answered),
                Attempt::Replied(reply) => {
                    let reply = Reply { text: toolbox.redactor().clean(&reply.text), ..reply };
                    let text = final_text(&reply)?;
                    // Providers refuse a history that has an empty message.
                    let reply = if text.is_empty() {
                        Reply { text: "(no reply)".into(), original: None, ..reply }
                    } else {
                        reply
                    };
                    conversation.laps.push(Lap { reply, ..Lap::default() });
                    return Ok(Ending::Reply(text));
                }
            }
        }
    }

    fn fall_back(&mut self, failure: &Failure, toolbox: &mut dyn Toolbox) -> Result<(), Stop> {
        let failed = self.backend.model();
        let next = self.fallbacks.next().ok_or_else(|| failure.stop(failed, self.backend.advice(failure)))?;
        debug!(from = failed.name, to = next.name, fault = ?failure.fault, "falling back");
        toolbox.event(AgentEvent::Note(&format!("Fell back to {}: {}", next.name, failure.describe(failed))));
        self.backend = open(next, self.options)?;
        Ok(())
    }
}

fn final_text(reply: &Reply) -> Result<String, Stop> {
    if let Some(why) = reply.cut {
        let error = Error::new(why).fix("Ask for less in one reply, or split the job into stages.");
        return Err(Stop::new(Cause::CutOff(why), error));
    }
    Ok(reply.text.clone())
}
