//! The whole text of what a user or a model sees. After a change that is meant, rewrite the files in
//! `pinned` with `INSTA_UPDATE=always cargo test snapshots::`, and read their diff.

mod cards;
mod prompts;
mod status;

use regex_lite::{Captures, Regex};

use crate::support::*;

/// What differs between two runs of one test, besides ids, the folder and the port.
const FILTERS: [(&str, &str); 7] = [
    (r"\bi-[0-9a-f-]{26}\b", "i-[install]"),
    // `LOOPVAULT_NOW` only starts the clock. A slot is exact, and keeps its seconds.
    (r"\b((?:created|started|ended|heartbeat):? +\d{4}-\d\d-\d\dT\d\d:\d\d):\d\d", "$1:SS"),
    (r"(?m)^(\| \d{4}-\d\d-\d\dT\d\d:\d\d):\d\d", "$1:SS"),
    // The times in a run's log.
    (r"(?m)^(\d\d:\d\d):\d\d ", "$1:SS "),
    (r"(?m), \d+\.\d\d s$", ", [time] s"),
    // These two cover a random id.
    (r"\bseal:[0-9a-f]{16}\b", "seal:[seal]"),
    (r"\bd-[0-9a-f]{16}\b", "d-[digest]"),
];

/// Compares `text` with `pinned/NAME.snap`.
fn pin(world: &World, name: &str, text: &str) {
    let folder = world.outside("").display().to_string();
    let text = text.replace(&folder, "[tmp]/").replace(&world.mock.url, "http://[mock]");
    let text = number(&number(&text, r"\bc-[0-9a-z]{10}\b"), r"\br-[0-9a-f]{16}\b");
    let mut settings = insta::Settings::clone_current();
    FILTERS.into_iter().for_each(|(pattern, mark)| settings.add_filter(pattern, mark));
    settings.set_snapshot_path("pinned");
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    settings.bind(|| insta::assert_snapshot!(name, text));
}

/// Numbers ids as they first appear, so that it still shows which are the same. Each keeps its width.
fn number(text: &str, pattern: &str) -> String {
    let mut seen: Vec<String> = vec![];
    let numbered = Regex::new(pattern).unwrap().replace_all(text, |found: &Captures| {
        let id = &found[0];
        let index = seen.iter().position(|other| other == id).unwrap_or_else(|| {
            seen.push(id.to_string());
            seen.len() - 1
        });
        format!("{}{:0width$}", &id[..2], index + 1, width = id.len() - 2)
    });
    numbered.into_owned()
}

/// Notes of the vault, each under its path.
fn pin_notes(world: &World, name: &str, paths: &[&str]) {
    let notes: Vec<_> = paths.iter().map(|path| format!("==> {path}\n{}", world.read(path))).collect();
    pin(world, name, &(notes.join("\n") + "==> end"));
}

/// Moves the clock to a time in March 2027, such as `01T09:00`.
fn on<'a>(world: &'a World, time: &str) -> &'a World {
    world.at(&format!("2027-03-{time}:00Z"))
}

/// Sweeps against exactly these replies.
fn sweep(world: &World, steps: impl IntoIterator<Item = Step>) {
    world.mock.script(steps);
    let said = world.sweep();
    world.mock.assert_played(&json!(said));
}

fn plain(properties: &str) -> World {
    let world = World::with_loop(properties, "Read my notes, and say what has stalled.");
    on(&world, "01T09:00");
    world
}

const CONTRACT: &str = "gate: cat ../../Notes/a.md\nfields: [person, due]\ntarget_field: person\nmin_score: 60\nparam_tone: friendly";
const JOB: &str = "Find promises that I have not kept.\n\n\
    ## Rubric\n| Criterion | Weight | Asks |\n|---|---|---|\n| Promised | 3 | Did I promise it? |\n| Urgent | 2 | Is it due soon? |\n\n\
    ## Action\nSend the message to that person.";

/// A loop with a gate, fields, a rubric and an action.
fn proposer(properties: &str) -> World {
    let world = World::with_loop(&format!("{CONTRACT}\n{properties}"), JOB);
    on(&world, "01T09:00");
    world
}

fn proposal(person: &str, action: &str) -> Step {
    call(
        "propose",
        json!({
            "title": format!("Send {person} the budget"), "summary": "It is due on Friday.", "action": action,
            "fields": {"person": person, "due": "Friday"},
            "evidence": [
                {"criterion": "Promised", "score": 9, "quote": PROMISE},
                {"criterion": "Urgent", "score": 5, "quote": "Dana the budget by Friday"},
            ],
        }),
    )
}

/// Runs a [`proposer`] to a card, and gives its path.
fn propose_to(world: &World, person: &str) -> String {
    let report =
        world.run([proposal(person, &format!("Dear {person}, here is the budget.")), say("Proposed one.")]);
    world.cards("proposal").into_iter().find(|card| id(card) == report["cards"][0]).unwrap()
}

fn reply(world: &World, card: &str, label: &str, words: &str) {
    world.edit(card, "Reply: ", &format!("Reply: {words}"));
    world.tick(card, label);
}

/// A loop of two stages, and its good run.
fn staged() -> (World, Value) {
    let world = World::with_loop(
        "allow_write: [Notes]",
        "Keep track of my promises.\n\n## Stage: survey\nList them.\n\n## Stage: verdict\nPropose the most urgent.",
    );
    world.configure("[models.\"mock/m\"]\ninput_price = 3\noutput_price = 15");
    let propose = |quote: &str| {
        call(
            "propose",
            json!({"title": "Send the budget", "summary": "It is due.", "evidence": [{"quote": quote}]}),
        )
    };
    let report = on(&world, "01T09:00").run([
        call("read", json!({"path": "Notes/a.md"})),
        say("One promise: the budget, to Dana."),
        call("write", json!({"path": "Notes/Promises.md", "content": "The budget."})),
        call("read", json!({"path": "Private/diary.md"})),
        propose("I promised Dana a holiday in June."),
        call("read", json!({"path": "Notes/a.md"})),
        propose(PROMISE),
        say("Proposed the budget."),
    ]);
    (world, report)
}

/// Dates every file in February 2027, so that its age does not depend on the day of the test.
fn age_files(world: &World) {
    let time = std::time::UNIX_EPOCH + std::time::Duration::from_secs(1_801_483_200);
    for path in world.files("") {
        std::fs::File::open(world.path(&path)).unwrap().set_modified(time).unwrap();
    }
}
