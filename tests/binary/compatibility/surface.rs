//! What programs are written against, a fact to a line in `tests/surface`, without its wording.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use super::stored;
use crate::support::*;

type Facts = BTreeSet<String>;

/// `UPDATE_SURFACE=1` records new facts. Nothing takes a recorded one away.
fn assert_kept(name: &str, facts: &Facts) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/surface/{name}.txt"));
    let recorded: Facts = fs::read_to_string(&path).unwrap().lines().map(String::from).collect();
    let lost: Vec<_> = recorded.difference(facts).collect();
    assert!(lost.is_empty(), "programs rely on these: {lost:#?}");
    if std::env::var_os("UPDATE_SURFACE").is_some() {
        return fs::write(path, facts.iter().map(|fact| format!("{fact}\n")).collect::<String>()).unwrap();
    }
    let new: Vec<_> = facts.difference(&recorded).collect();
    assert!(new.is_empty(), "record these with UPDATE_SURFACE=1 cargo test surface: {new:#?}");
}

fn arguments(world: &World, command: &[&str], facts: &mut Facts) {
    let help = world.cli(&[command, &["-h"]].concat()).out;
    let name = [&["loopvault"], command].concat().join(" ");
    let (mut section, mut position) = ("", 0);
    for line in help.lines() {
        section = line.strip_suffix(':').unwrap_or(section);
        let head = line.trim_start().split("  ").next().unwrap();
        let is_entry = line.starts_with("  ") && !line.starts_with("       ");
        match section {
            "Commands" if is_entry && head != "help" => arguments(world, &[command, &[head]].concat(), facts),
            "Arguments" if is_entry => {
                position += 1;
                facts.insert(format!("{name}: {position} {head}"));
            }
            _ if is_entry && head.starts_with('-') => drop(facts.insert(format!("{name}: {head}"))),
            _ => {}
        }
    }
}

/// A schema's members. `required` is one fact, since a longer list breaks callers too.
fn schema(at: &str, value: &Value, facts: &mut Facts) {
    match value {
        Value::Object(members) => {
            let is_prose = |key: &str, value: &Value| {
                value.is_string() && ["description", "summary", "title", "version"].contains(&key)
            };
            for (key, value) in members.iter().filter(|(key, value)| !is_prose(key, value)) {
                facts.extend(at.ends_with("responses").then(|| format!("{at} {key}")));
                schema(&format!("{at} {key}"), value, facts);
            }
        }
        Value::Array(items) if !at.ends_with(" required") => {
            items.iter().for_each(|item| schema(at, item, facts))
        }
        _ => drop(facts.insert(format!("{at} = {value}"))),
    }
}

/// An answer's members, and the type of each that has a value.
fn shape(at: &str, value: &Value, facts: &mut Facts) {
    let kind = match value {
        Value::Object(members) => {
            for (key, value) in members {
                facts.insert(format!("{at} {key}"));
                shape(&format!("{at} {key}"), value, facts);
            }
            "object"
        }
        Value::Array(items) => {
            items.iter().for_each(|item| shape(&format!("{at}[]"), item, facts));
            "list"
        }
        Value::String(_) => "text",
        Value::Number(_) => "number",
        Value::Bool(_) => "boolean",
        Value::Null => return,
    };
    facts.insert(format!("{at}: {kind}"));
}

#[test]
fn commands_and_flags() {
    let mut facts = Facts::new();
    arguments(&World::bare(), &[], &mut facts);
    assert_kept("help", &facts);
}

/// The reference is generated from the table of keys, and its own test keeps it current.
#[test]
fn keys_their_defaults_and_templates() {
    let (_, tables) = include_str!("../../../docs/reference.md").split_once("\n## Templates").unwrap();
    let (mut section, mut facts) = ("Templates", Facts::new());
    for line in tables.lines() {
        section = line.strip_prefix("## ").unwrap_or(section);
        if let Some(row) = line.strip_prefix("| `") {
            let cells: Vec<_> = row.split(" | ").map(|cell| cell.trim_matches('`')).collect();
            let default = cells.get(2).filter(|it| !it.is_empty()).map(|it| format!(" = {it}"));
            facts.insert(format!("{section}: {}{}", cells[0], default.unwrap_or_default()));
        }
    }
    assert_kept("keys", &facts);
}

#[test]
fn tools_of_a_run_an_action_and_the_mcp_server() {
    let grants = "allow_tools: ['*']\nallow_write: [Notes]\nallow_hosts: [a.example]\naction_tools: [exec]\nfields: [a]";
    let world = World::with_loop(grants, "Job.\n## Action\nDo it.");
    world.configure(&format!("[search]\nsearxng = \"{}\"", world.mock.url));
    let mut facts = Facts::new();
    let mut offered = |side: &str| {
        for tool in world.mock.requests()[0].body["tools"].as_array().unwrap() {
            let function = &tool["function"];
            schema(&format!("{side} {}", text(&function["name"])), &function["parameters"], &mut facts);
        }
    };
    world.run([
        call("propose", json!({"title": "T", "summary": "", "action": "Do", "fields": {"a": "b"}})),
        say("Done."),
    ]);
    offered("run");
    world.tick(&world.approve(&world.only("proposal")), "Execute");
    world.mock.script([call("done", json!({"outcome": "Did it."}))]);
    world.sweep();
    offered("action");

    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}});
    let messages = [
        json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}),
        json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
        json!({"jsonrpc": "2.0", "id": 2, "method": "tools/list"}),
    ];
    let answers = world.pipe(&["mcp"], messages.map(|message| format!("{message}\n")).concat()).out;
    let listed: Value = serde_json::from_str(answers.lines().nth(1).unwrap()).unwrap();
    for tool in listed["result"]["tools"].as_array().unwrap() {
        schema(&format!("mcp {}", text(&tool["name"])), &tool["inputSchema"], &mut facts);
    }
    assert_kept("tools", &facts);
}

/// Another test holds the server to this document.
#[test]
fn routes() {
    let (document, mut facts) = (include_str!("../../../src/daemon/api/openapi.json"), Facts::new());
    schema("api", &serde_json::from_str(document).unwrap(), &mut facts);
    assert_kept("routes", &facts);
}

#[test_with::executable(jq)]
#[test]
fn json_and_exit_codes() {
    require(&["jq"]);
    let (world, mut facts) = (stored(), Facts::new());
    let payload = json!({"kind": "agentTurn", "message": "Read https://example.org/feed."});
    let job = json!({"id": "j", "name": "feed", "schedule": {"kind": "cron", "expr": "0 4 * * *"}, "payload": payload});
    world.write("../jobs.json", json!({"version": 1, "jobs": [job]}).to_string());
    world.write("Skills/tidy/SKILL.md", "---\nname: tidy\ndescription: Tidies.\n---\nTidy.\n");
    world.write("Links.md", "[[Oldd]]");
    world.mock.always(|_| say("Done."));
    let commands = [
        "inbox",
        "show c-2znnsgp6j7",
        "show c-0000000000",
        "show l/2027-03-01 --log",
        "status",
        "status l",
        "check",
        "skills",
        "garden",
        "run l",
        "show l/2027-03-01-3 --log",
        "run l --dry-run",
        "run broken",
        "answer c-59zyg8ry73 execute",
        "sweep",
        "serve --once",
        "chat Hello",
        "ask Why? --key why",
        "collect --key why",
        "collect --key db",
        "report Title",
        "handoff --topic site",
        "handoff --topic site --show",
        "pause l",
        "unpause l",
        "undo shed/2027-03-01",
        "run shed",
        "new another",
        "import openclaw ../jobs.json",
        "init --model mock/m",
        "monitor",
    ];
    for command in commands {
        if command == "monitor" {
            world.at("2027-03-03T09:00:00Z");
        }
        let ran =
            world.pipe(&["--json"].into_iter().chain(command.split(' ')).collect::<Vec<_>>(), "Some text.");
        facts.insert(format!("`{command}` exits with {}", ran.code));
        let answer = serde_json::from_str(&ran.out).unwrap_or_else(|_| panic!("{command}: {ran:?}"));
        shape(command.split(' ').next().unwrap(), &answer, &mut facts);
    }
    shape("webhook", &world.phone()[0], &mut facts);
    assert_kept("json", &facts);
}

#[test]
fn items_as_json_and_the_tools_of_a_turn() {
    let line =
        r#"{"id": "1", "title": "T", "text": "Words", "url": "https://a.example", "time": "2027-03-01"}"#;
    let world = World::with_loop("sources: [script cat feed]\neach: true", "Job.");
    world.write("Loops/l/feed", line);
    let mut facts = Facts::new();
    let report = world.at("2027-03-01T09:00:00Z").run([call("skip", json!({"reason": "No."}))]);
    shape("run items", &report["items"], &mut facts);
    shape("status items", &world.json(&["status"])["loops"][0]["items"], &mut facts);
    for tool in world.mock.requests()[0].body["tools"].as_array().unwrap() {
        let function = &tool["function"];
        schema(&format!("turn {}", text(&function["name"])), &function["parameters"], &mut facts);
    }

    world.add_loop("s", "sources: [script cat ../l/feed]\nscript: cat > given", "");
    world.cli(&["run", "s"]);
    shape("item", &serde_json::from_str(&world.read("Loops/s/given")).unwrap(), &mut facts);
    assert_kept("items", &facts);
}
