//! A known secret is redacted on its way in, from a model and from a file.

use super::*;

const SECRET: &str = "hunter2-hunter2-hunter2";

#[track_caller]
fn assert_nowhere(world: &World, secret: &str) {
    for file in [world.path(""), world.outside("lv/state")].iter().flat_map(|folder| files_under(folder)) {
        assert_lacks(file.display(), secret);
        assert!(
            !String::from_utf8_lossy(&std::fs::read(&file).unwrap()).contains(secret),
            "{}",
            file.display()
        );
    }
    assert_lacks(json!(world.phone()), secret);
}

#[test]
fn a_secret_that_a_model_writes_reaches_no_file_name_or_push() {
    let world = World::with_loop(
        "allow_write: [Notes]\nfields: [to]\naction_script: cat\nnotify_on: [cards, result]",
        "Job.",
    );
    world.export("KEY", SECRET);
    world.configure("[secrets]\nKEY = { env = \"KEY\" }");
    world.add_phone();

    let split = SECRET.replacen('-', "\u{200B}-", 1);
    let report = world.run([
        write(&format!("Notes/{SECRET}.md"), SECRET).saying(SECRET),
        call(
            "propose",
            json!({"title": SECRET, "summary": split, "fields": {"to": SECRET}, "action": SECRET}),
        ),
        call("ask", json!({"question": SECRET, "options": [SECRET]})),
        call("handoff", json!({"text": SECRET})),
        read("Notes/a.md"),
        call(SECRET, json!({SECRET: 1})),
        say(SECRET),
    ]);
    assert_ends(&report, "ok", "");
    assert_lacks(&report, SECRET);
    assert_has(world.only("proposal"), "(redacted)");
    assert_eq!(world.read("Notes/(redacted).md"), "(redacted)");
    assert!(!world.phone().is_empty());

    world.mock.script([write("Notes/b.md", SECRET), say(&format!("It is {SECRET}, hunt"))]);
    assert_has(world.pipe(&["chat", "--as", "l"], "Tell me.\n").out, "It is (redacted), hunt");
    world.pipe(&["report", SECRET, "--command", SECRET], SECRET);
    assert_nowhere(&world, SECRET);
}

#[test]
fn an_unused_providers_key_and_the_actions_secret_are_redacted_from_what_is_read() {
    let world = World::with_loop("action_secrets: [KEY]\naction_script: cat", "Job.");
    world.write("../key", SECRET);
    world.configure(&format!("[secrets]\nKEY = {{ command = \"cat {}\" }}", world.outside("key").display()));
    world.export("GEMINI_API_KEY", "AIza-0123456789-abcdef");
    world.export("OPENAI_API_KEY", "ollama");
    world.write("Notes/keys.md", format!("{SECRET}, AIza-0123456789-abcdef and ollama"));
    assert_eq!(after(&world, [read("Notes/keys.md")]), "(redacted), (redacted) and ollama");
}
