//! The model's part of a run: each stage in a fresh context, its final reply becoming its file.

use serde_json::json;

use super::toolbox::{Goal, StageTools};
use super::{Run, prompt, propose};
use crate::agent::{Agent, Conversation, Stop, Thinking};
use crate::loops::define::keys::{FOR_RUN, Key};
use crate::loops::kit::Kit;
use crate::loops::memory::Ledger;
use crate::sys::{Error, Result};
use crate::vault::Untrusted;

impl Run<'_> {
    pub(super) fn stages(&mut self, ledger: &Ledger, digest: &str) -> Result<(), Stop> {
        let subject = self.subject;
        let mut kit = self.kit()?;
        let (mut agent, stages) = (self.agent()?, &subject.contract.stages);
        let first = if self.revision.is_some() { stages.len() - 1 } else { 0 };
        for (index, stage) in stages.iter().enumerate().skip(first) {
            if self.has_file(&stage.file) {
                continue;
            }
            self.step(&stage.name);
            let goal = if index + 1 == stages.len() && kit.tools.grants.offers(propose::NAME) {
                Goal::Propose(ledger)
            } else {
                Goal::Reply
            };
            let task = prompt::task(self, &kit, digest, index);
            let reply = self.converse(&mut agent, &mut kit, goal, task)?;
            // Or a later stage could quote it from the output of a command that reads this file.
            self.gathered.sources.typed(&json!(reply));
            self.end_stage(&stage.file, reply)?;
        }
        self.check_observations()
    }

    pub fn kit(&mut self) -> Result<Kit, Stop> {
        let kit = Kit::new(
            self.workspace,
            self.subject,
            &self.prompt.values,
            FOR_RUN,
            &mut self.ready,
            self.lead.as_ref().map_or(self.purpose.name(), |(lead, _)| &lead.name),
        );
        let mut kit = kit.map_err(Stop::blocked)?;
        kit.tools.is_dry = self.is_dry();
        Ok(kit)
    }

    pub(super) fn agent(&self) -> Result<Agent> {
        let values = &self.prompt.values;
        Agent::new(
            self.ready.models.clone(),
            values.text(Key::Thinking).and_then(Thinking::parse),
            values.duration(Key::Timeout),
        )
    }

    /// One system prompt and first message, to a final reply.
    pub(super) fn converse(
        &mut self,
        agent: &mut Agent,
        kit: &mut Kit,
        goal: Goal,
        (system, prompt): (String, String),
    ) -> Result<Untrusted, Stop> {
        self.transcribe(&json!({"system": system, "prompt": prompt}));
        let reply = agent.run(
            &system,
            &mut Conversation::new(prompt),
            &mut StageTools::new(self, &mut kit.tools, goal),
        )?;
        let reply = Untrusted::new(self.ready.redactor.clean(&reply));
        self.transcribe(&json!({"reply": reply}));
        Ok(reply)
    }

    /// A run that saw only errors has done nothing, whatever its reply says or it wrote. The gate's
    /// output counts as something seen once a proposal has quoted it.
    pub(super) fn check_observations(&self) -> Result<(), Stop> {
        let (gathered, looks, writes) = (&self.gathered, self.gathered.looks, self.gathered.writes);
        let has_quoted = gathered.proposals.iter().any(|proposal| !proposal.evidence.is_empty());
        if looks.good > 0 || has_quoted || (looks.errors == 0 && (writes.errors == 0 || writes.good > 0)) {
            return Ok(());
        }
        let error = Error::new(format!(
            "every tool call was an error, such as {}",
            gathered.refusals.first().map_or("", String::as_str)
        ));
        Err(Stop::failed(
            "only errors",
            error.fix("See the refusals in the receipt; a grant may be missing."),
        ))
    }
}
