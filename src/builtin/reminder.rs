//! `builtin: reminder`. Leaves a card with the loop's text, and calls no model.

use crate::agent::Stop;
use crate::loops::Workspace;
use crate::loops::builtins::Job;
use crate::loops::define::keys::Key;
use crate::loops::define::{Loop, Prompt};
use crate::loops::desk::questions::Ask;
use crate::loops::running::{Publication, Run};
use crate::sys::{Error, Result, text};
use crate::vault::markdown;

pub struct Reminder;

/// Without its markup, which a card would show as it is.
fn words(subject: &Loop, prompt: &Prompt) -> String {
    let written = if prompt.text.is_empty() { &subject.contract.job } else { &prompt.text };
    let blocks = written.split("\n\n").map(|block| markdown::reading(block).trim().to_string());
    text::clip(blocks.collect::<Vec<_>>().join("\n\n").trim(), 3000)
}

impl Job for Reminder {
    fn name(&self) -> &'static str {
        "reminder"
    }

    fn describe(&self, _subject: &Loop) -> String {
        "leaves a card with its text".into()
    }

    fn check(&self, _workspace: &Workspace, subject: &Loop) -> Vec<(Key, Error)> {
        let is_blank = subject.prompts().any(|prompt| words(subject, prompt).is_empty());
        let error = Error::new("the reminder has no text").fix("Write it below the properties.");
        is_blank.then_some((Key::Builtin, error)).into_iter().collect()
    }

    fn uses_model(&self, _subject: &Loop) -> bool {
        false
    }

    fn gate(&self, run: &mut Run) -> Result<(), Stop> {
        run.check_backlog().and_then(|()| run.gate())
    }

    fn work(&self, run: &mut Run) -> Result<(), Stop> {
        // A run that resumes has asked already.
        run.gathered.outbox.questions.clear();
        let question = words(run.subject, &run.prompt);
        run.ask_regardless(Ask { question, options: vec!["Done".into()], key: None });
        Ok(())
    }

    fn publish(&self, _run: &mut Run) -> Result<Publication> {
        Ok(Publication::default())
    }
}
