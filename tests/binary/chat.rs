//! `chat`.

use std::io::{Read, Write};
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use crate::support::*;

fn world() -> World {
    let world = World::new();
    world.cli(&["init"]);
    world
}

/// `chat` on a pseudo-terminal, which Python sets up.
struct Terminal {
    process: Background,
    screen: Arc<Mutex<String>>,
}

impl Terminal {
    fn open(world: &World) -> Self {
        let chat = world.command(&["chat"]);
        let mut python = std::process::Command::new("python3");
        python
            .args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])"])
            .arg(chat.get_program())
            .arg("chat")
            .current_dir(world.path(""));
        python
            .env_clear()
            .envs(chat.get_envs().filter_map(|(name, value)| Some((name, value?))))
            .env("TERM", "xterm");
        let mut process = Background(python.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
        let (screen, mut output) = (Arc::new(Mutex::new(String::new())), process.0.stdout.take().unwrap());
        let shown = Arc::clone(&screen);
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(n @ 1..) = output.read(&mut buffer) {
                *shown.lock().unwrap() += &String::from_utf8_lossy(&buffer[..n]);
            }
        });
        Self { process, screen }
    }

    /// Waits for `text` after whatever was last waited for, and then types `keys`.
    fn on(&mut self, text: &str, keys: &str) {
        eventually(text, || {
            let mut screen = self.screen.lock().unwrap();
            screen.find(text).map(|at| drop(screen.drain(..at + text.len()))).is_some()
        });
        self.process.0.stdin.as_ref().unwrap().write_all(keys.as_bytes()).unwrap();
    }
}

#[test]
fn three_dependent_tool_calls_make_exactly_four_model_calls_and_leave_nothing_in_the_vault() {
    let world = world();
    let before = world.snapshot();
    let steps = [
        call("ls", json!({"path": "."})),
        call("ls", json!({"path": "Notes"})),
        call("read", json!({"path": "Notes/a.md"})),
        say("A budget."),
    ];
    world.mock.script(steps);
    let ran = world.cli(&["chat", "What did I promise?"]);
    assert_eq!(
        (ran.code, ran.out.as_str(), ran.err.as_str()),
        (0, "A budget.\n", "  ✓ ls .\n  ✓ ls Notes\n  ✓ read Notes/a.md\n")
    );
    assert_eq!((world.mock.requests().len(), world.snapshot()), (4, before));
}

#[test]
fn continue_brings_back_the_last_chat_with_its_tool_results() {
    let world = world();
    assert_has(world.cli(&["chat", "--continue", "Hm?"]).err, "no earlier chat");
    world.mock.script([
        call("read", json!({"path": "Notes/a.md"})),
        say("First reply."),
        say("Second reply."),
        say("Afresh."),
    ]);
    world.cli(&["chat", "First question"]);
    assert_eq!(world.json(&["chat", "--continue", "Second question"])["reply"], "Second reply.");
    assert!(
        world
            .mock
            .told(2)
            .ends_with(&format!("First question\n\n# Monday\n{PROMISE}\n\nFirst reply.\nSecond question")),
        "{}",
        world.mock.told(2)
    );
    world.cli(&["chat", "Third question"]);
    assert_lacks(world.mock.told(3), "First");
    world.mock.assert_played(&Value::Null);
}

#[test]
fn a_long_chat_is_compacted_and_keeps_the_question_word_for_word() {
    let world = world();
    world.mock.script([
        say("First reply."),
        http(413, "too large"),
        say("The summary."),
        say("Second reply."),
    ]);
    world.cli(&["chat", "First question"]);
    assert_eq!(world.cli(&["chat", "--continue", "Second question"]).out, "Second reply.\n");
    assert_has(world.mock.last_result(), "Second question\n\n# Your work so far, summarised\nThe summary.");
}

#[test]
fn with_no_terminal_nothing_beyond_the_grants_is_allowed() {
    let world = world();
    world.add_loop("narrow", "allow_read:", "The narrow job.");
    world.mock.script([call("read", json!({"path": "Notes/a.md"})), say("I may not.")]);
    world.cli(&["chat", "--as", "narrow", "Read it"]);
    assert_has(world.mock.told(0), "The narrow job.");
    assert_has(world.mock.last_result(), "not granted");
}

#[test_with::executable(python3)]
#[test]
fn at_a_terminal_it_edits_lines_asks_before_going_past_its_grants_and_stops_on_ctrl_c() {
    require(&["python3"]);
    let world = world();
    let write = |path| call("write", json!({"path": path, "content": "x"}));
    world.mock.script([
        write("Notes/no.md"),
        write("Loops/assistant/prompt.md"),
        write("Notes/yes.md"),
        say("Wrote one."),
        Step::Silence,
        say("Still here."),
    ]);
    let mut terminal = Terminal::open(&world);
    terminal.on("> ", "rite\u{1}W\r");
    terminal.on("Notes/no.md", "");
    terminal.on("[y/N]", "\r");
    terminal.on("Notes/yes.md", "");
    terminal.on("[y/N]", "y\r");
    terminal.on("one.", "");
    terminal.on("> ", "Think hard\r");
    eventually("the request", || world.mock.requests().len() == 5);
    terminal.on("", "\u{3}");
    terminal.on("you stopped it", "");
    terminal.on("> ", "Hello?\r");
    terminal.on("here.", "");
    terminal.on("> ", "\u{4}");
    assert!(terminal.process.0.wait().unwrap().success());
    assert!(world.mock.told(0).ends_with("\nWrite") && world.mock.told(3).contains("steers loops"));
    assert_eq!(world.files("Notes"), ["Notes/a.md", "Notes/yes.md"]);
}
