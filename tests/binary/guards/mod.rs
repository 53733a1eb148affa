//! A model's words gain no rights: they never run unconfined, never pass for the owner's or the runtime's, and never
//! count as evidence.

mod cards;
mod provenance;
mod secrets;
mod steering;
mod templates;

use crate::support::*;

fn write(path: &str, content: &str) -> Step {
    call("write", json!({"path": path, "content": content, "append": true}))
}

fn read(path: &str) -> Step {
    call("read", json!({"path": path}))
}

fn quote(words: &str) -> Step {
    call("propose", json!({"title": words, "summary": "Why.", "evidence": [{"quote": words}]}))
}

/// Runs `l` through these calls, and gives what the model was told of the last.
fn after(world: &World, steps: impl IntoIterator<Item = Step>) -> String {
    world.run(steps.into_iter().chain([say("Done.")]));
    world.mock.last_result()
}
