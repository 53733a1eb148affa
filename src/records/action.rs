//! What approving a proposal leads to. The card, the sweep and the executor all ask here, so they cannot disagree.

use super::lesson::Lesson;
use super::proposal::Proposal;
use crate::contract::keys::{FOR_ACTION, Key};
use crate::contract::{BuiltinCall, Loop};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Action<'a> {
    /// A shell command from the proposal, which runs in the sandbox with no model.
    Command(&'a str),
    /// Text from the proposal, which an agent carries out under the loop's `action_` grants.
    Instruction(&'a str),
    /// The owner's `action_script`, which is given the proposal as JSON.
    Script(&'a str),
    /// Changes to notes, made by the builtin that `action_script` names.
    Builtin(BuiltinCall<'a>),
    /// Changes to notes, made by the loop's builtin job for the items that were ticked.
    Batch,
    /// The items that were ticked on a spot check wait for the next run.
    SpotCheck,
    /// A change to the loop's lessons.
    Lesson(&'a Lesson),
}

impl<'a> Action<'a> {
    /// `None` if approving only records the owner's yes.
    pub fn of(definition: &'a Loop, proposal: &'a Proposal) -> Option<Self> {
        if !proposal.items.is_empty() {
            return Some(Self::Batch);
        }
        if !proposal.left_out.is_empty() {
            return Some(Self::SpotCheck);
        }
        if let Some(lesson) = &proposal.lesson {
            return Some(Self::Lesson(lesson));
        }
        if let Some(command) = &proposal.command {
            return Some(Self::Command(command.raw()));
        }
        match definition.values().text(Key::ActionScript) {
            Some(_) if definition.applies_changes() && proposal.changes.is_empty() => None,
            Some(script) => Some(BuiltinCall::parse(script).map_or(Self::Script(script), Self::Builtin)),
            None => proposal.action.as_ref().map(|action| Self::Instruction(action.raw())),
        }
    }

    pub fn needs_model(self) -> bool {
        matches!(self, Self::Instruction(_))
    }

    /// The grants that apply to it, each as a label and plain words.
    pub fn granted(self, definition: &Loop) -> Vec<(&'static str, String)> {
        let grants = definition.grants(FOR_ACTION);
        match self {
            Self::SpotCheck | Self::Lesson(_) => vec![],
            Self::Command(_) => grants.describe(),
            Self::Instruction(_) => {
                let tools = grants.tools.as_ref().map(|tools| ("Tools", tools.join(", ")));
                grants.describe().into_iter().chain(tools).collect()
            }
            // These are not sandboxed, so no other grant limits them.
            Self::Script(_) | Self::Builtin(_) | Self::Batch => grants.only_secrets().describe(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::vault::Untrusted;
    use crate::workspace::fixture::Fixture;

    #[test]
    fn a_command_comes_before_a_script_and_a_script_before_an_agent() {
        let bare = Proposal::default();
        let instruction = Proposal { action: Some(Untrusted::new("Do it")), ..Proposal::default() };
        let command = Proposal { command: Some(Untrusted::new("ls")), ..Proposal::default() };
        let add_task = BuiltinCall { name: "add-task", argument: "Todo" };
        for (properties, proposal, action) in [
            ("", &bare, None),
            ("", &instruction, Some(Action::Instruction("Do it"))),
            ("action_script: cat", &bare, Some(Action::Script("cat"))),
            ("action_script: cat", &instruction, Some(Action::Script("cat"))),
            ("action_script: cat", &command, Some(Action::Command("ls"))),
            ("action_script: builtin:add-task Todo", &instruction, Some(Action::Builtin(add_task))),
        ] {
            assert_eq!(Action::of(&Fixture::new(properties, "Job.").definition, proposal), action);
        }
    }
}
