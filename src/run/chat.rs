//! A chat with a loop: its job, skills and grants, with the owner there to answer. Each turn has
//! the limits of a run, and leaves nothing in the vault but what its tools write.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::context::{Progress, Run};
use super::evidence::Sources;
use super::spec::{Mode, RunSpec};
use super::tool_setup::ToolSetup;
use super::toolbox::{Goal, RunToolbox};
use super::{converse, prompt};
use crate::agent::{Conversation, Usage};
use crate::contract::keys::{FOR_RUN, Key};
use crate::contract::{Credentials, Loop};
use crate::sys::status::RunKind;
use crate::sys::stop::Stop;
use crate::sys::text::sections;
use crate::sys::{Context, Error, Result, clock, config};
use crate::tools::Consent;
use crate::workspace::Workspace;

#[derive(Serialize, Deserialize)]
struct Stored<C> {
    version: u32,
    conversation: C,
}

const VERSION: u32 = 1;

pub struct Chat<'a> {
    workspace: &'a Workspace,
    definition: &'a Loop,
    credentials: Credentials,
    setup: ToolSetup,
    system: String,
    conversation: Conversation,
    /// What earlier turns saw, so that a sentence which is copied from there is known for a copy.
    sources: Sources,
    file: PathBuf,
}

impl<'a> Chat<'a> {
    /// With `consent`, the owner is asked about a file that the grants do not cover.
    pub fn open(
        workspace: &'a Workspace,
        definition: &'a Loop,
        continues: bool,
        consent: Option<Consent>,
    ) -> Result<Self> {
        definition.problems.first().cloned().map_or(Ok(()), Err)?;
        let values = definition.values();
        let mut credentials =
            Credentials::gather(&workspace.config, definition, values, Key::AllowSecrets, true)?;
        let mut setup = ToolSetup::new(
            workspace,
            definition,
            values,
            FOR_RUN,
            &mut credentials,
            &format!("chat-{}", std::process::id()),
        )?;
        let here = std::env::current_dir().about("the working folder", "find it")?;
        let mut identity = format!(
            "You are {}, in a terminal with the owner of a Markdown vault. Use your tools to look things up, and never guess. It is {}. \
             The owner is in the folder {}: for “this folder” or “here”, use that whole path.",
            definition.name,
            clock::local(clock::now(), &values.zone()),
            here.display(),
        );
        identity += if consent.is_some() {
            " If you try a path that you may not use, the owner is asked."
        } else {
            ""
        };
        setup.toolset.context.consent = consent;
        let system = sections([
            ("", prompt::preamble(&identity, &setup)),
            ("# Job", definition.contract.job.clone()),
            ("", definition.lessons.for_prompt()),
            ("# Parameters", prompt::parameters(&values.parameters)),
        ]);
        let file = workspace.journal.folder.join("chats").join(format!("{}.json", definition.name));
        let conversation = if continues { load(&file)? } else { Conversation::default() };
        Ok(Self {
            workspace,
            definition,
            credentials,
            setup,
            system,
            conversation,
            sources: Sources::default(),
            file,
        })
    }

    pub fn model(&self) -> &str {
        self.credentials.model.as_ref().map_or("", |model| &model.name)
    }

    /// The reply and what it used. The conversation is kept even if the turn is stopped.
    pub fn turn(
        &mut self,
        message: &str,
        progress: &mut dyn FnMut(Progress),
    ) -> (Result<String, Stop>, Usage) {
        let spec = RunSpec::new(
            self.workspace,
            self.definition,
            self.definition.main.clone(),
            RunKind::Chat,
            Mode::Unrecorded,
        );
        let mut run = Run::new(spec, self.credentials.clone(), progress);
        run.state.sources = std::mem::take(&mut self.sources);
        self.conversation.say(message);
        let ending = converse::agent(&run).map_err(Stop::from).and_then(|mut agent| {
            let mut toolbox = RunToolbox::new(&mut run, &mut self.setup.toolset, Goal::Reply);
            converse::acceptable_reply(&mut agent, &self.system, &mut self.conversation, &mut toolbox)
        });
        self.sources = run.state.sources;
        let reply = ending.map_err(|stop| stop.redacted(&self.credentials.redactor));
        (self.save().map_err(Stop::from).and(reply), run.state.usage)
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
    let json = match std::fs::read(file) {
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => {
            return Err(Error::new("there is no earlier chat with this loop").fix(afresh));
        }
        json => json.about(file.display(), "read the earlier chat")?,
    };
    let stored =
        serde_json::from_slice::<Stored<Conversation>>(&json).ok().filter(|stored| stored.version == VERSION);
    stored
        .map(|stored| stored.conversation)
        .ok_or_else(|| Error::new("the earlier chat cannot be read").file(file.display()).fix(afresh))
}
