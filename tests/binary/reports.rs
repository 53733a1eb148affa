//! Reports, commands for the owner, and handoffs.

use pulldown_cmark::{Event, Parser};

use crate::support::*;

#[test]
fn a_report_is_filed_inert_under_its_project_and_never_over_a_note() {
    let world = World::new();
    world.write("01 - PROJECTS/01.03 - Garden Shed/plan.md", "");
    world.write("2. Areas/Health.md", "");
    world.at("2027-03-01T09:00:00Z");
    let file = |under: &[&str]| {
        world
            .pipe(&[&["report", "Costs"], under].concat(), "## Sum\n- [ ] pay ![](https://x.example/a.png)")
            .out
    };
    assert_eq!(
        [file(&[]), file(&[])],
        ["Reports/2027-03-01 Costs.md\n", "Reports/2027-03-01 Costs (2).md\n"]
    );
    assert_eq!(file(&["--under", "garden-shed"]), "01 - PROJECTS/01.03 - Garden Shed/2027-03-01 Costs.md\n");
    assert_eq!(file(&["--under", "Notes"]), "Reports/Notes/2027-03-01 Costs.md\n");
    let note = world.read(file(&["--under", "health"]).trim());
    assert!(
        note.contains("[[2. Areas/Health|Health]]")
            && note.contains("## Sum")
            && note.contains("- [ ] pay [image](https://x.example/a.png)")
            && !note.contains("![]("),
        "{note}"
    );
    assert_eq!(
        [&b""[..], b"\xff", &[b'a'; 1_000_001]].map(|input| world.pipe(&["report", "T"], input).code),
        [2; 3]
    );
}

#[test]
fn each_command_is_one_block_byte_for_byte_or_is_refused() {
    let world = World::new();
    world.add_phone();
    let commands = [
        "cat <<'EOF' > a.md\n```sh\n\techo `date`  \n```\nEOF",
        "  ls -la | grep '%%' \\\n  && echo ✔️ $HOME",
    ];
    let path = world
        .pipe(
            &["report", "Fix", "--command", commands[0], "--command", commands[1]],
            "Why:\n```\nrm -rf\n```",
        )
        .out;
    assert!(path.starts_with("Inbox/Commands/"));
    let (note, mut blocks, mut in_code) = (world.read(path.trim()), vec![], false);
    for event in Parser::new(&note) {
        match event {
            Event::Start(pulldown_cmark::Tag::CodeBlock(_)) => {
                in_code = true;
                blocks.push(String::new());
            }
            Event::Text(text) if in_code => *blocks.last_mut().unwrap() += &text,
            _ => in_code = false,
        }
    }
    assert_eq!(blocks, commands.map(|command| format!("{command}\n")));
    for command in ["echo <% x", "echo a\u{202E}b", "echo\rx"] {
        assert_has(world.cli(&["report", "Bad", "--command", command]).err, "cannot be shown exactly");
    }
    assert_eq!((world.files("Inbox/Commands").len(), world.phone().len()), (1, 1));
}

#[test]
fn a_handoff_comes_back_as_it_was_given_and_the_one_before_is_kept() {
    let (world, second) = (World::new(), "## In flight\n- [ ] `a_b` <T> & $x\n\nDo not touch C:\\tmp\\[x].");
    assert_eq!(world.cli(&["handoff", "--show"]).code, 1);
    for text in ["First.", second, second] {
        world.pipe(&["handoff", "--topic", "My Repo"], text);
    }
    assert_eq!(world.cli(&["handoff", "--topic", "my repo", "--show"]).out.trim(), second);
    assert_has(world.read("Loops/_handoffs/my repo/next_thread.previous.md"), "First.");
    assert_eq!(
        (world.pipe(&["handoff", "--topic", "My Repo"], "\n").code, world.json(&["check"])["loops"].clone()),
        (2, json!([]))
    );
}

#[test]
fn a_loop_reports_only_if_it_names_the_tool_and_its_report_is_no_evidence() {
    let world = World::with_loop("", "Job.");
    assert_has(world.try_tool("report", json!({"title": "T"})), "no such tool");
    world.add_loop("l", "allow_read: [.]\nallow_tools: [read, report, propose]", "Job.");
    world
        .at("2027-03-01T09:00:00Z")
        .try_tool("report", json!({"title": "T", "body": "The moon is made of green cheese."}));
    let quote = call(
        "propose",
        json!({"title": "T", "summary": "", "evidence": [{"quote": "The moon is made of green cheese."}]}),
    );
    world.run([call("read", json!({"path": "Reports/2027-03-01 T.md"})), quote, say("Done.")]);
    assert_has(world.mock.last_result(), "does not count");
}

#[test]
fn a_report_goes_under_the_project_that_is_named_and_never_under_a_guess() {
    let world = World::new();
    for folder in ["2025 Taxes", "2026 Taxes", "C++", "C", "2024 Trip", "C/Notes", "C++/Notes", "01 - Shed"] {
        world.write(&format!("Projects/{folder}/plan.md"), "");
    }
    world.write("Projects/01 - Shed/Shed.md", "");
    for (name, folder) in [
        ("2026 Taxes", "Projects/2026 Taxes"),
        ("c++", "Projects/C++"),
        ("C", "Projects/C"),
        ("shed", "Projects/01 - Shed"),
        ("Taxes", "Reports/Taxes"),
        ("2025 Trip", "Reports/2025 Trip"),
        ("Notes", "Reports/Notes"),
    ] {
        let path = world.pipe(&["report", "T", "--under", name], "Body.").out;
        assert_eq!(path.rsplit_once('/').unwrap().0, folder);
    }
}

#[test]
fn a_handoff_keeps_addresses_indentation_and_code() {
    let world = World::new();
    for given in [
        "Use postgres://db/a  and obsidian://open",
        "  indented:\n    key: value\n\ttab",
        "---\na: b\n---\n```sh\nls  <% x\n```\n[a](https://e.example) &lt;",
        "= 1",
    ] {
        let path = world.pipe(&["handoff"], given).out;
        assert_eq!(world.cli(&["handoff", "--show"]).out, format!("{given}\n"));
        assert_lacks(world.read(path.trim()), "<%");
    }
}
