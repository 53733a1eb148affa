//! The desk over HTTP and MCP.

use std::collections::HashSet;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use crate::support::*;

const TOKEN: &str = "a-long-token-for-tests";

fn world() -> (World, u16) {
    let (world, port) = (World::new(), free_port());
    world.export("TOKEN", TOKEN);
    world.configure(&format!("[api]\nlisten = \"127.0.0.1:{port}\"\ntoken = {{ env = \"TOKEN\" }}"));
    (world, port)
}

fn serve(world: &World, port: u16) -> Background {
    let daemon = world.background(&["serve"]);
    eventually("the API", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    daemon
}

fn raw(port: u16, line: &str, headers: &str, body: &str) -> (u16, Value) {
    let (mut stream, mut answer) = (TcpStream::connect(("127.0.0.1", port)).unwrap(), String::new());
    // The server may refuse a large body and hang up before all of it is sent.
    let sent = write!(stream, "{line} HTTP/1.1\r\nconnection: close\r\n{headers}\r\n{body}");
    let read = stream.read_to_string(&mut answer);
    assert!(answer.contains("\r\n\r\n"), "no answer: {sent:?} {read:?}");
    (
        answer[9..12].parse().unwrap(),
        serde_json::from_str(answer.split_once("\r\n\r\n").unwrap().1).unwrap_or_default(),
    )
}

fn request(port: u16, line: &str, body: &Value) -> (u16, Value) {
    let body = body.to_string();
    raw(
        port,
        line,
        &format!("host: localhost\r\nauthorization: Bearer {TOKEN}\r\ncontent-length: {}\r\n", body.len()),
        &body,
    )
}

/// A machine with no vault.
fn client(port: u16) -> World {
    let world = World::bare();
    world.export("TOKEN", TOKEN);
    world.configure(&format!("[api]\nurl = \"http://127.0.0.1:{port}\"\ntoken = {{ env = \"TOKEN\" }}"));
    world
}

#[test]
fn one_machine_asks_the_server_loses_its_state_and_another_machine_collects() {
    let (world, port) = world();
    let (daemon, a, b) = (serve(&world, port), client(port), client(port));
    let asked = a.json(&["ask", "Ship it?", "--option", "Yes", "--option", "No", "--key", "ship/1 & 2"]);
    assert_eq!(b.cli(&["collect", "--key", "ship/1 & 2"]).code, 3);
    for topic in ["..", "a/b?c"] {
        a.pipe(&["handoff", "--topic", topic], topic);
        assert_eq!(b.cli(&["handoff", "--show", "--topic", topic]).out.trim(), topic);
    }
    assert_has(world.read(a.pipe(&["report", "Findings"], "All good.").out.trim()), "All good.");
    world.kill(daemon);
    assert_has(a.cli(&["ask", "Anybody?"]).err, "cannot be reached");
    world.lose_state();
    let _daemon = serve(&world, port);
    world.tick(&world.only("question"), "No");
    assert_eq!(
        request(port, &format!("GET /v1/questions/{}", text(&asked["id"])), &json!({})).1["status"],
        "ready"
    );
    let collected = b.json(&["collect", "--key", "ship/1 & 2"]);
    assert_eq!(
        collected,
        json!({"id": asked["id"], "question": "Ship it?", "status": "archived", "choice": "No", "reply": null, "key": "ship/1 & 2"})
    );
    assert!(a.files("").is_empty());
}

#[test]
fn strangers_large_bodies_and_other_cards_are_refused() {
    let (world, port) = world();
    world.add_loop("l", "", "Job.");
    let (card, _daemon) = (world.propose("private"), serve(&world, port));
    let good = format!("host: localhost\r\nauthorization: Bearer {TOKEN}\r\n");
    let chunked = format!("{:x}\r\n{}\r\n0\r\n\r\n", 2 << 20, " ".repeat(2 << 20));
    for line in ["POST /v1/questions", "POST /mcp"] {
        for (headers, body, status, said) in [
            ("host: localhost\r\n".to_string(), "", 401, "token"),
            (good.replace("Bearer a", "Bearer b"), "", 401, "token"),
            (good.replace("localhost", "evil.example"), "", 403, "Host"),
            (format!("{good}origin: https://evil.example\r\n"), "", 403, "Origin"),
            (format!("{good}content-length: 999999999\r\n"), "", 413, "1 MB"),
            (format!("{good}transfer-encoding: chunked\r\n"), &chunked, 413, "1 MB"),
        ] {
            let (got, answer) = raw(port, line, &headers, body);
            assert!(got == status && answer.to_string().contains(said), "{headers}: {got} {answer}");
        }
    }
    assert_eq!(
        ["/healthz", "/openapi.json"].map(|path| raw(
            port,
            &format!("GET {path}"),
            "host: localhost\r\n",
            ""
        )
        .0),
        [200, 401]
    );
    assert_eq!(request(port, &format!("POST /v1/questions/{}/collect", id(&card)), &json!({})).0, 404);
    assert_eq!(request(port, "POST /v1/questions", &json!({"question": 7})).0, 400);
    assert_eq!(world.files("Inbox"), [card]);
}

#[test]
fn an_unknown_member_and_an_empty_report_are_refused_over_http_and_mcp() {
    let (world, port) = world();
    let _daemon = serve(&world, port);
    for (line, tool, arguments, status, said) in [
        (
            "POST /v1/reports",
            "report",
            json!({"title": "T", "body": "B", "command": "ls"}),
            400,
            "`commands`",
        ),
        ("POST /v1/reports", "report", json!({"title": "T", "body": " "}), 422, "no text"),
        ("POST /v1/questions", "ask", json!({"question": "Q?", "option": ["A"]}), 400, "`options`"),
        ("PUT /v1/handoffs/t", "handoff", json!({"text": "A", "body": "B"}), 400, "`body`"),
    ] {
        let (got, answer) = request(port, line, &arguments);
        assert!(got == status && answer.to_string().contains(said), "{got} {answer}");
        let params = json!({"name": tool, "arguments": arguments});
        let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).to_string();
        let headers = format!(
            "host: localhost\r\nauthorization: Bearer {TOKEN}\r\ncontent-type: application/json\r\n\
             accept: application/json, text/event-stream\r\ncontent-length: {}\r\n",
            call.len()
        );
        let (_, answer) = raw(port, "POST /mcp", &headers, &call);
        assert!(answer["result"]["isError"] == true && answer.to_string().contains(said), "{answer}");
    }
    assert!(["Inbox", "Reports", "Loops/_handoffs"].iter().all(|folder| world.files(folder).is_empty()));
}

#[test]
fn with_no_token_the_api_stays_closed_and_the_loops_go_on() {
    let (world, port) = (World::with_loop(&format!("schedule: every 1s\n{COUNT}"), ""), free_port());
    world.configure(&format!("[api]\nlisten = \"127.0.0.1:{port}\""));
    let _daemon = world.background(&["serve"]);
    eventually("a run", || world.times_run("l") > 0);
    assert_has(world.log(), "the API needs a token");
    assert!(TcpStream::connect(("127.0.0.1", port)).is_err() && world.cli(&["check"]).code == 1);
}

#[test]
fn endurance_fifty_clients_ask_a_thousand_questions_and_a_flood_is_refused() {
    let (world, port) = world();
    let _daemon = serve(&world, port);
    // Each question is asked by two clients.
    let ask = move |n: usize| {
        request(
            port,
            "POST /v1/questions",
            &json!({"question": "Same title?", "key": format!("k{}", n % 1000)}),
        )
    };
    let clients: Vec<_> = (0..50)
        .map(|client| std::thread::spawn(move || (0..40).map(|n| ask(client * 40 + n)).collect::<Vec<_>>()))
        .collect();
    let answers: Vec<_> = clients.into_iter().flat_map(|client| client.join().unwrap()).collect();
    let ids: HashSet<_> = answers.iter().map(|(_, answer)| text(&answer["id"])).collect();
    let cards = world.cards("question");
    assert_eq!((answers.iter().filter(|(status, _)| *status == 201).count(), ids.len()), (1000, 1000));
    assert_eq!(cards.iter().map(|card| id(card)).collect::<HashSet<_>>(), ids);
    for n in 0..1000 {
        let other = format!("c-{n:010}");
        world.write(
            &format!("Inbox/Cards/Q - {other}.md"),
            world.read(&cards[0]).replace(id(&cards[0]), &other),
        );
    }
    let (status, refusal) = request(port, "POST /v1/questions", &json!({"question": "One more?"}));
    assert!(status == 429 && refusal.to_string().contains("2000 questions") && ask(1).0 == 200, "{refusal}");
}

#[test_with::env(LOOPVAULT_TEST_PROGRAMS)]
#[test]
fn the_official_mcp_client_asks_and_collects_over_both_transports() {
    let python = real_program("python-with-sdks");
    let (world, port) = world();
    let _daemon = serve(&world, port);
    let mut command = Command::new(python);
    command
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/mcp_client.py"))
        .arg(env!("CARGO_BIN_EXE_loopvault"));
    command.arg(format!("http://127.0.0.1:{port}/mcp")).current_dir(world.path("")).env_clear();
    command.envs(world.command(&[]).get_envs().filter_map(|(name, value)| Some((name, value?))));
    let ran = finish(command);
    assert_eq!(ran.out, "stdio: pending archived Yes\nhttp: pending archived Yes\n", "{ran:?}");
}

#[test_with::env(LOOPVAULT_TEST_PROGRAMS)]
#[test]
fn endurance_schemathesis_finds_nothing_against_the_document() {
    let program = real_program("schemathesis");
    let (world, port) = world();
    let _daemon = serve(&world, port);
    // 422 is for text that has the right form and is blank, cannot be shown exactly, or reuses a key.
    world.write(
        "../schemathesis.toml",
        "[checks.positive_data_acceptance]\nexpected-statuses = [\"2xx\", \"404\", \"422\"]",
    );
    let mut command = Command::new(program);
    command.args([
        "run",
        &format!("http://127.0.0.1:{port}/openapi.json"),
        "--checks",
        "all",
        "--seed",
        "1",
        "--max-examples",
        "30",
    ]);
    command
        .args(["--header", &format!("Authorization: Bearer {TOKEN}")])
        .current_dir(world.outside(""))
        .env_clear();
    let ran = finish(command);
    assert_eq!(ran.code, 0, "{}{}", ran.out, ran.err);
}

#[test]
fn a_flood_meets_hourly_limits_and_makes_few_pushes() {
    let (world, port) = world();
    world.add_phone();
    world.at("2027-03-01T09:00:00Z");
    let daemon = serve(&world, port);
    let accepted = |times: usize, line: &dyn Fn(usize) -> String, body: &dyn Fn(usize) -> Value| {
        let statuses: Vec<_> = (0..times).map(|n| request(port, &line(n), &body(n)).0).collect();
        assert_eq!(statuses.last(), Some(&429));
        statuses.iter().filter(|status| **status != 429).count()
    };
    let reports = |_| "POST /v1/reports".to_string();

    request(port, "POST /v1/questions", &json!({"question": "Ship it?"}));
    assert_has(world.read(&world.only("question")), "# Ship it?\n*This came by the API");
    assert_eq!(accepted(33, &reports, &|n| json!({"title": format!("Run {n}"), "commands": ["ls"]})), 30);
    assert_eq!(accepted(53, &|n| format!("PUT /v1/handoffs/t{n}"), &|_| json!({"text": "Go on."})), 50);
    assert_eq!(request(port, "PUT /v1/handoffs/t1", &json!({"text": "Go further."})).0, 200);
    assert_eq!(accepted(12, &reports, &|_| json!({"title": "Large", "body": "word\n".repeat(170_000)})), 11);
    assert_has(world.read(&world.files("Inbox/Commands")[0]), "*This came by the API");
    world.kill(daemon);

    // The limits outlast a restart, bind only the API, and end with the hour.
    world.at("2027-03-01T09:05:00Z");
    let daemon = serve(&world, port);
    let more = json!({"title": "More", "commands": ["ls"]});
    assert_has(
        &request(port, "POST /v1/reports", &more).1["error"]["fix"],
        "Try again after 2027-03-01T10:0",
    );
    world.kill(daemon);
    assert_eq!(world.pipe(&["handoff", "--topic", "mine"], "Go on.").code, 0);

    world.look("01T09:30");
    let pushes = world.phone();
    let told_of = |push: &Value| text(&push["title"]).split(' ').next().unwrap().parse().unwrap_or(1);
    assert!(pushes.len() <= 8 && pushes.iter().map(told_of).sum::<usize>() >= 31, "{pushes:?}");

    world.at("2027-03-01T10:30:00Z");
    let _daemon = serve(&world, port);
    assert_eq!(request(port, "POST /v1/reports", &more).0, 201);
}
