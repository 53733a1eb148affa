//! Jobs, gates and actions that need no other program.

mod add_task;
mod changed_notes;
mod failure_watcher;
pub mod garden;
mod passages;
mod project;
mod reminder;

use crate::loops::builtins::{Builtin, Builtins};

pub const BUILTINS: Builtins = Builtins {
    jobs: &[&garden::Gardener, &project::Project, &failure_watcher::FailureWatcher, &reminder::Reminder],
    gates: &[Builtin {
        name: "changed-notes",
        describe: changed_notes::describe,
        run: changed_notes::gather,
    }],
    actions: &[Builtin { name: "add-task", describe: add_task::describe, run: add_task::add }],
};
