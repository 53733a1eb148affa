//! The model's part of a run: each stage in a fresh context, its final reply becoming its file.

use serde_json::json;

use super::toolbox::StageTools;
use super::{Run, prompt};
use crate::agent::{Agent, Stop, Thinking};
use crate::loops::define::keys::Key;
use crate::loops::memory::Ledger;
use crate::sys::Error;
use crate::tools::{Reach, Tools};
use crate::vault::Untrusted;

/// The most that one tool result adds to a request, however large the window.
const RESULT_LIMIT: usize = 50_000;

impl Run<'_> {
    pub(super) fn stages(&mut self, ledger: &Ledger, digest: &str) -> Result<(), Stop> {
        let (subject, values) = (self.subject, &self.prompt.values);
        let thinking = values.text(Key::Thinking).and_then(Thinking::parse);
        let mut agent = Agent::new(self.ready.models.clone(), thinking, values.duration(Key::Timeout))?;
        // One byte for each token of the window is about a quarter of it.
        let tools =
            Tools { grants: subject.grants(), reach: self.reach()?, budget: self.room().min(RESULT_LIMIT) };
        let stages = &subject.contract.stages;
        let first = if self.revision.is_some() { stages.len() - 1 } else { 0 };
        for (index, stage) in stages.iter().enumerate().skip(first) {
            self.step(&stage.name);
            let is_last = index + 1 == stages.len();
            let task = prompt::task(self, &tools, digest, index);
            self.transcribe(&json!({"stage": stage.name, "system": task.system, "prompt": task.prompt}));
            let reply = agent.run(&task, &mut StageTools::new(self, &tools, is_last.then_some(ledger)))?;
            let reply = Untrusted::new(self.ready.redactor.clean(&reply));
            self.transcribe(&json!({"reply": reply}));
            let markdown = reply.document();
            self.write_file(&stage.file, reply, markdown)?;
        }
        self.check_observations()
    }

    pub(super) fn reach(&self) -> Result<Reach, Stop> {
        Reach::new(
            &self.workspace.vault,
            &self.workspace.config,
            &self.subject.folder,
            &self.subject.grants(),
        )
        .map_err(Stop::blocked)
    }

    /// The smallest context window among the run's models, in tokens.
    pub(super) fn room(&self) -> usize {
        self.ready.models.iter().map(|model| model.room()).min().unwrap_or(RESULT_LIMIT)
    }

    /// A run that saw only errors has done nothing, whatever its reply says. The gate's output
    /// counts as something seen once a proposal has quoted it.
    fn check_observations(&self) -> Result<(), Stop> {
        let gathered = &self.gathered;
        let has_quoted = gathered.proposals.iter().any(|proposal| !proposal.evidence.is_empty());
        if gathered.looks == 0 || gathered.failed_looks < gathered.looks || has_quoted {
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
