//! A chat with a loop: its job, skills and grants, with the owner there to answer. Each turn has
//! the limits of a run, and leaves nothing in the vault but what its tools write.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::toolbox::{Goal, StageTools};
use super::{Progress, Purpose, Run, prompt};
use crate::agent::{Conversation, Stop, Usage};
use crate::loops::Workspace;
use crate::loops::define::keys::{FOR_RUN, Key};
use crate::loops::define::{Loop, Ready};
use crate::loops::kit::Kit;
use crate::sys::{Context, Error, Result, clock, config};
use crate::tools::Consent;

#[derive(Serialize, Deserialize)]
struct Stored<C> {
    version: u32,
    conversation: C,
}

const VERSION: u32 = 1;

pub struct Chat<'a> {
    workspace: &'a Workspace,
    subject: &'a Loop,
    ready: Ready,
    kit: Kit,
    system: String,
    conversation: Conversation,
    file: PathBuf,
}

impl<'a> Chat<'a> {
    /// With `consent`, the owner is asked about a file that the grants do not cover.
    pub fn open(
        workspace: &'a Workspace,
        subject: &'a Loop,
        continues: bool,
        consent: Option<Consent>,
    ) -> Result<Self> {
        subject.problems.first().cloned().map_or(Ok(()), Err)?;
        let values = subject.values();
        let mut ready = Ready::gather(workspace, subject, values, Key::AllowSecrets, true)
            .map_err(|mut problems| problems.remove(0))?;
        let mut kit = Kit::new(
            workspace,
            subject,
            values,
            FOR_RUN,
            &mut ready,
            &format!("chat-{}", std::process::id()),
        )?;
        let here = std::env::current_dir().unwrap_or_default();
        let mut identity = format!(
            "You are {}, in a terminal with the owner of a Markdown vault. Use your tools to look things up, and never guess. It is {}. \
             The owner is in the folder {}: for “this folder” or “here”, use that whole path.",
            subject.name,
            clock::local(clock::now(), &values.zone()),
            here.display(),
        );
        identity += if consent.is_some() {
            " If you try a path that you may not use, the owner is asked."
        } else {
            ""
        };
        kit.tools.consent = consent;
        let system = prompt::sections([
            ("", prompt::opening(&identity, &kit)),
            ("# Job", subject.contract.job.clone()),
            ("# Parameters", prompt::parameters(&values.parameters)),
        ]);
        let file = workspace.journal.folder.join("chats").join(format!("{}.json", subject.name));
        let conversation = if continues { load(&file)? } else { Conversation::default() };
        Ok(Self { workspace, subject, ready, kit, system, conversation, file })
    }

    pub fn model(&self) -> &str {
        self.ready.models.first().map_or("", |model| &model.name)
    }

    /// The reply and what it used. The conversation is kept even if the turn is stopped.
    pub fn turn(
        &mut self,
        message: &str,
        progress: &mut dyn FnMut(Progress),
    ) -> (Result<String, Stop>, Usage) {
        let mut run =
            Run::new(self.workspace, self.subject, self.subject.main.clone(), Purpose::Chat, None, progress);
        run.ready = self.ready.clone();
        self.conversation.say(message);
        let reply = run.agent().map_err(Stop::from).and_then(|mut agent| {
            agent.run(
                &self.system,
                &mut self.conversation,
                &mut StageTools::new(&mut run, &mut self.kit.tools, Goal::Reply),
            )
        });
        let reply = reply.map_err(|mut stop| {
            stop.error.message = self.ready.redactor.clean(&stop.error.message);
            stop
        });
        (self.save().map_err(Stop::from).and(reply), run.gathered.usage)
    }

    fn save(&self) -> Result<()> {
        let draft = self.file.with_extension(format!("{}.new", std::process::id()));
        let write = || {
            self.file.parent().map_or(Ok(()), config::private_folder)?;
            std::fs::write(
                &draft,
                serde_json::to_vec(&Stored { version: VERSION, conversation: &self.conversation })?,
            )?;
            std::fs::rename(&draft, &self.file)
        };
        write().about(self.file.display(), "save the chat")
    }
}

fn load(file: &std::path::Path) -> Result<Conversation> {
    let afresh = "Leave out --continue to start one.";
    let json =
        std::fs::read(file).map_err(|_| Error::new("there is no earlier chat with this loop").fix(afresh))?;
    let stored =
        serde_json::from_slice::<Stored<Conversation>>(&json).ok().filter(|stored| stored.version == VERSION);
    stored
        .map(|stored| stored.conversation)
        .ok_or_else(|| Error::new("the earlier chat cannot be read").file(file.display()).fix(afresh))
}
