//! One instruction, carried out in one stage under a loop's own grants.

use super::prompt::{self, sections};
use super::scripts::RESULT_FILE;
use super::toolbox::Goal;
use super::{Progress, Run, propose};
use crate::agent::Stop;
use crate::loops::define::Loop;
use crate::loops::define::keys::Key;
use crate::loops::memory::Ledger;
use crate::sys::{clock, text};
use crate::tools::Origin;
use crate::vault::Untrusted;

const EARLIER_EXCHANGES: usize = 3;

impl Run<'_> {
    /// `exchanges` are a ticket's messages with their replies. The last is the one to answer.
    pub fn answer_message(&mut self, exchanges: &[(String, String)]) -> Result<(), Stop> {
        let Some(((message, _), earlier)) = exchanges.split_last() else { return Ok(()) };
        self.open_folder()?;
        if let Some(script) = self.subject.values().text(Key::Script) {
            return self.working_script(Key::Script, script, format!("{message}\n")).map(drop);
        }
        let earlier = earlier[earlier.len().saturating_sub(EARLIER_EXCHANGES)..].iter();
        let earlier = earlier
            .map(|(message, reply)| format!("{}\n{}\n\n", text::clip(message, 1500), text::clip(reply, 800)));
        self.observe(Origin::Other("the owner's message".into()), message);
        let (answers, handoff) = (self.answers()?, self.handoff()?);
        // They stay new for a loop's own next run, which may be the one that asked.
        if self.subject.job.is_some() || self.subject.prompts().any(|it| it.values.schedule().is_some()) {
            self.gathered.outbox.answers.clear();
        }
        let first = sections([
            ("", format!("It is {}.", clock::local(self.started, &self.prompt.values.zone()))),
            ("# Parameters", prompt::parameters(&self.prompt.values.parameters)),
            ("# From earlier runs", sections([("", answers), ("Left for this run:", handoff)])),
            ("# Earlier in this ticket", earlier.collect()),
            ("# The owner's message", message.clone()),
            ("# Now", "Do what that message asks. Your final reply is the answer: start it with a sentence or two that can stand alone.".into()),
        ]);
        let reply = self.follow(first)?;
        self.end_stage(RESULT_FILE, reply)?;
        self.check_observations()
    }

    fn follow(&mut self, instruction: String) -> Result<Untrusted, Stop> {
        let (mut kit, ledger) = (self.kit()?, Ledger::load(&self.workspace.vault, self.subject)?);
        let goal = if kit.tools.grants.offers(propose::NAME) { Goal::Propose(&ledger) } else { Goal::Reply };
        let task = (prompt::system(self, &kit), instruction);
        self.converse(&mut self.agent()?, &mut kit, goal, task)
    }

    /// Hands a task to `agent` in a fresh context: under its grants, model and contract, and within
    /// this run's limits. What it spends, changes and asks is this run's.
    pub fn dispatch(&mut self, agent: &Loop, task: &str) -> Result<Untrusted, Stop> {
        let mut prompt =
            if agent.name == self.subject.name { self.prompt.clone() } else { agent.main.clone() };
        for limit in [Key::Timeout, Key::MaxLaps, Key::MaxRunTokens, Key::MaxCost, Key::MaxCards] {
            prompt.values.copy(limit, &self.prompt.values);
        }
        let instruction = format!(
            "{task}\n\n# Now\nDo this one thing. Your final reply is the result: give the work itself, and say what is left undone."
        );
        let progress = &mut |progress: Progress| (self.progress)(progress);
        let mut inner = Run::new(self.workspace, agent, prompt, self.purpose, self.row, progress);
        (inner.id, inner.started, inner.awake, inner.place.elapsed) =
            (self.id.clone(), self.started, self.awake, self.place.elapsed);
        (inner.lead, inner.gathered) =
            (Some((self.subject, self.prompt.name.clone())), std::mem::take(&mut self.gathered));
        let reply = inner.prepare(Key::AllowSecrets, true).and_then(|()| inner.follow(instruction));
        let reply = reply.and_then(|reply| inner.check_observations().map(|()| reply)).map_err(|mut stop| {
            stop.error.message = inner.ready.redactor.clean(&stop.error.message);
            stop
        });
        self.gathered = inner.gathered;
        self.planned.extend(inner.planned);
        reply
    }
}
