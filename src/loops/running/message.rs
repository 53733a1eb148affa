//! One instruction, carried out in one stage under a loop's own grants.

use super::prompt::{self, sections};
use super::scripts::RESULT_FILE;
use super::toolbox::Goal;
use super::{Run, propose};
use crate::agent::Stop;
use crate::loops::define::keys::Key;
use crate::loops::memory::Ledger;
use crate::sys::{clock, text};
use crate::tools::Origin;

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
        let (mut kit, ledger) = (self.kit()?, Ledger::load(&self.workspace.vault, self.subject)?);
        self.observe(Origin::Other("the owner's message".into()), message);
        let first = sections([
            ("", format!("It is {}.", clock::local(self.started, &self.prompt.values.zone()))),
            ("# Parameters", prompt::parameters(&self.prompt.values.parameters)),
            ("# Earlier in this ticket", earlier.collect()),
            ("# The owner's message", message.clone()),
            ("# Now", "Do what that message asks. Your final reply is the answer: start it with a sentence or two that can stand alone.".into()),
        ]);
        let goal = if kit.tools.grants.offers(propose::NAME) { Goal::Propose(&ledger) } else { Goal::Reply };
        let task = (prompt::system(self, &kit), first);
        let reply = self.converse(&mut self.agent()?, &mut kit, goal, task)?;
        self.end_stage(RESULT_FILE, reply)?;
        self.check_observations()
    }
}
