//! Gates and actions that need no other program.

mod add_task;
mod changed_notes;
mod passages;

use crate::loops::builtins::{Builtin, Builtins};

pub const BUILTINS: Builtins = Builtins {
    gates: &[Builtin {
        name: "changed-notes",
        describe: changed_notes::describe,
        run: changed_notes::gather,
    }],
    actions: &[Builtin { name: "add-task", describe: add_task::describe, run: add_task::add }],
};
