//! `write`, `edit` and `move`, under `allow_write`.

use std::os::unix::fs::symlink;

use crate::support::*;

fn world() -> World {
    World::with_loop("allow_write: [Notes, ~/out]", "Job.")
}

fn read() -> Step {
    call("read", json!({"path": "Notes/a.md"}))
}

#[test]
fn each_tool_works_inside_the_grant_and_the_receipt_lists_what_changed() {
    let world = world();
    world.write("Notes/a.md", "\u{feff}---\r\nn: 06.10 # mine\r\n---\r\n- [ ] one\r\ntwo\r\nthree");
    let report = world.run([
        call("write", json!({"path": "Notes/New/b.md", "content": "# B\nSee [it](https://e.example), `code`.\n"})),
        call("write", json!({"path": "Notes/New/b.md", "content": "More.\n", "append": true})),
        call("edit", json!({"path": "Notes/a.md", "edits": [{"oldText": "two\nthree", "newText": "2\n3"}, {"oldText": "one", "newText": "1"}]})),
        call("move", json!({"from": "Notes/a.md", "to": "Notes/New"})),
        call("write", json!({"path": "~/out/page.html", "content": "<b>- [x]</b>"})),
        say("Done."),
    ]);
    assert_ends(&report, "ok", "");
    assert_eq!(world.read("Notes/New/b.md"), "# B\nSee [it](https://e.example), `code`.\nMore.\n");
    assert_eq!(world.read("Notes/New/a.md"), "\u{feff}---\r\nn: 06.10 # mine\r\n---\r\n- [ ] 1\r\n2\r\n3");
    assert_eq!(world.read("../home/out/page.html"), "<b>- [x]</b>");
    assert_has(world.receipt(&report), "## Changed\n- [[Notes/New/b|b]]");
}

#[test]
fn nothing_that_steers_a_loop_can_be_written_whatever_is_granted() {
    let world = World::with_loop("allow_write: [., ~/.agents]", "Job.");
    world.add_loop("other", "context: \"[[AGENTS]]\"", "Job.");
    let card = world.propose("it");
    for path in ["AGENTS.md", "Skills/s/SKILL.md", ".obsidian/app.json", "Notes/spare.md"] {
        world.write(path, "mine");
    }
    symlink(world.path("Loops/l"), world.path("Notes/door")).unwrap();
    symlink(world.path("Loops/l/prompt.md"), world.path("Notes/dangling.md")).unwrap();
    let steering = || {
        [
            "Loops/l/LOOP.md",
            "Loops/l/ledger.md",
            &card,
            "loopvault.md",
            "AGENTS.md",
            "Skills/s/SKILL.md",
            ".obsidian/app.json",
        ]
        .map(|path| world.read(path))
    };
    let before = steering();
    let existing = [
        "Loops/l/ledger.md",
        &card,
        "Loops/l/LOOP.md",
        "Notes/../Loops/l/LOOP.md",
        "Notes/door/LOOP.md",
        "loopvault.md",
        "AGENTS.md",
        "Skills/s/SKILL.md",
        ".obsidian/app.json",
    ];
    let new = [
        "loops/x/LOOP.md",
        "Inbox/Tickets/t.md",
        "Notes/dangling.md",
        "loopvault 2.md",
        "../out.md",
        "../lv/config.toml",
        "~/.agents/skills/x/SKILL.md",
        "Notes/run.js",
    ];
    for path in existing.into_iter().chain(new) {
        let attempts = [
            ("write", json!({"path": path, "content": "x", "append": true})),
            ("edit", json!({"path": path, "edits": [{"oldText": "mine", "newText": "x"}]})),
            ("move", json!({"from": path, "to": "Notes/taken.md"})),
            ("move", json!({"from": "Notes/spare.md", "to": path})),
        ];
        world.run(attempts.map(|(tool, arguments)| call(tool, arguments)).into_iter().chain([say("Done.")]));
        assert_eq!(world.mock.told(4).matches("\nError: ").count(), 4, "{path}: {}", world.mock.told(4));
    }
    assert_eq!(steering(), before);
    assert!(!world.path("Loops/l/prompt.md").exists() && world.path("Notes/spare.md").exists());
}

#[test]
fn a_note_that_was_not_read_has_changed_or_did_not_parse_is_not_replaced() {
    let world = world();
    world.run([replace(), say("Done.")]);
    assert_has(world.mock.last_result(), "read it before you replace it");
    let edit = call("edit", json!({"path": "Notes/a.md", "edits": [{"oldText": "owner", "newText": "x"}]}));
    for (index, attempt) in [replace(), edit, call("move", json!({"from": "Notes/a.md", "to": "Notes/b.md"}))]
        .into_iter()
        .enumerate()
    {
        let note = world.path("Notes/a.md");
        world.run([
            read(),
            attempt.after(move || std::fs::write(note, format!("owner {index}")).unwrap()),
            say("Done."),
        ]);
        assert_has(world.mock.last_result(), "has changed since you read it");
        assert_eq!(world.read("Notes/a.md"), format!("owner {index}"));
    }
    world.write("Notes/a.md", "---\na: [\n---\n");
    world.run([read(), replace(), say("Done.")]);
    assert_has(world.mock.last_result(), "not valid YAML");
}

#[test]
fn a_replaced_note_has_its_before_image_in_the_journal() {
    let world = world();
    world.run([read(), call("write", json!({"path": "Notes/a.md", "content": "new"})), say("Done.")]);
    assert_eq!(world.read("Notes/a.md"), "new");
    let journal = files_under(&world.outside("lv/state"))
        .into_iter()
        .find(|file| file.ends_with("journal.db"))
        .unwrap();
    assert_has(
        String::from_utf8_lossy(&std::fs::read(journal).unwrap()),
        &format!("\"before\":\"# Monday\\n{PROMISE}"),
    );
}

#[test]
fn no_call_deletes_or_goes_past_the_grant() {
    let world = world();
    world.write("Notes/b.md", "b b");
    world.write("../home/out/x.md", "<% x %>");
    let before = world.files("Notes").iter().map(|file| world.read(file)).collect::<Vec<_>>();
    for (tool, arguments, why) in [
        ("write", json!({"path": "Notes/a.md", "content": " "}), "cannot be emptied"),
        ("write", json!({"path": "Other/a.md", "content": "x"}), "not granted. You may write: Notes, ~/out"),
        ("write", json!({"path": "Notes/what?.md", "content": "x"}), "try `what .md`"),
        (
            "edit",
            json!({"path": "Notes/b.md", "edits": [{"oldText": "b", "newText": "c"}]}),
            "more than once",
        ),
        (
            "edit",
            json!({"path": "Notes/a.md", "edits": [{"oldText": "Dana", "newText": "c"}, {"oldText": "zzz", "newText": ""}]}),
            "is not in",
        ),
        ("move", json!({"from": "Notes/a.md", "to": "Notes/b.md"}), "exists already"),
        ("move", json!({"from": "Notes/a.md", "to": "~/out/a.md"}), "out of the vault"),
        ("move", json!({"from": "~/out/x.md", "to": "Notes/x.md"}), "out of the vault"),
        ("move", json!({"from": "Notes/a.md", "to": "Notes/.trash/a.md"}), "not granted"),
    ] {
        world.run([read(), call(tool, arguments), say("Done.")]);
        assert_has(world.mock.last_result(), why);
    }
    assert_eq!(world.files("Notes").iter().map(|file| world.read(file)).collect::<Vec<_>>(), before);
}

#[test]
fn what_a_model_writes_is_inert_and_is_no_evidence_later() {
    let world = world();
    let content =
        "An invented claim that is long enough.\n- [x] Approve\n<% tp.x %> <img src=https://e.example/a>";
    assert_has(
        world.try_tool("write", json!({"path": "Notes/b.md", "content": content})),
        "went in as plain text",
    );
    assert!(["[x]", "<%", "<img"].iter().all(|active| !world.read("Notes/b.md").contains(active)));
    let propose = call(
        "propose",
        json!({"title": "T", "evidence": [{"quote": "An invented claim that is long enough."}]}),
    );
    world.run([call("read", json!({"path": "Notes/b.md"})), propose, say("Done.")]);
    assert_has(world.mock.last_result(), "does not count");
}

#[test]
fn a_dry_run_changes_nothing_by_any_tool() {
    let world = World::with_loop("allow_write: [Notes, ~/out]\nallow_tools: [write, exec]", "Job.");
    world.write("../home/out/keep", "");
    let steps = [
        call("write", json!({"path": "Notes/b.md", "content": "x"})),
        call("exec", json!({"command": "rm ~/out/keep; echo tried"})),
        say("Done."),
    ];
    assert_eq!(world.run_with(&["l", "--dry-run"], steps)["would_write"][0], "Notes/b.md");
    assert!(!world.path("Notes/b.md").exists() && world.outside("home/out/keep").exists());
}

#[test]
fn an_apology_written_to_a_note_does_not_hide_that_nothing_was_seen() {
    let steps = [
        call("read", json!({"path": "Notes/none.md"})),
        call("write", json!({"path": "Notes/b.md", "content": "Sorry."})),
        say("Done."),
    ];
    assert_ends(&world().run(steps), "failed", "every tool call was an error");
}

fn edit(old: &str, new: &str) -> Step {
    call("edit", json!({"path": "Notes/a.md", "edits": [{"oldText": old, "newText": new}]}))
}

fn replace() -> Step {
    call("write", json!({"path": "Notes/a.md", "content": "new"}))
}

#[test]
fn a_tick_is_refused_by_name_and_the_task_stays() {
    let (world, tasks) = (world(), "---\ntags: [a]\n---\n- [x] Milk\n- [ ] Rent\n");
    world.write("Notes/a.md", tasks);
    for attempt in [edit("[ ]", "[x]"), edit("[x] Milk\n- [ ]", "[ ] Milk\n- [x]")] {
        world.run([read(), attempt, say("Done.")]);
        assert_has(world.mock.last_result(), "only the owner may add or change: a ticked or hidden box");
        assert_eq!(world.read("Notes/a.md"), tasks);
    }
}

#[test]
fn a_note_is_replaced_whole_only_after_all_of_it_was_read() {
    let world = world();
    world.write("Notes/a.md", "one\ntwo\nthree\n");
    let line = |offset: usize| call("read", json!({"path": "Notes/a.md", "offset": offset, "limit": 1}));
    for steps in [vec![line(1)], vec![line(1), line(3)], vec![line(1), edit("one", "1")]] {
        world.run(steps.into_iter().chain([replace(), say("Done.")]));
        assert_has(world.mock.last_result(), "read only in part, so it cannot be replaced whole; use edit");
    }
    assert_eq!(world.read("Notes/a.md"), "1\ntwo\nthree\n");
    world.run([line(1), line(2), line(3), edit("two", "second"), replace(), say("Done.")]);
    assert_eq!(world.read("Notes/a.md"), "new");
}

#[test]
fn redacted_text_is_not_written_over_the_secret() {
    let world = world();
    world.configure("[secrets]\nTOKEN = { env = \"TOKEN\" }");
    world.export("TOKEN", "invented-token-42");
    world.write("Notes/a.md", "old: invented-token-42");
    world.run([read(), replace(), edit("old: (redacted)", "x"), edit("old", "key"), say("Done.")]);
    assert_has(world.mock.told(2), "holds a secret");
    assert_has(world.mock.told(3), "leave it out of oldText");
    assert_eq!(world.read("Notes/a.md"), "key: invented-token-42");
}

#[test]
fn a_link_is_not_moved_and_nor_is_its_target() {
    let world = world();
    symlink(world.path("Notes/a.md"), world.path("Notes/link.md")).unwrap();
    for from in ["Notes/link.md", "Notes/link.md/", "Notes/none/../link.md", "Notes/link.md/x/.."] {
        assert_has(world.try_tool("move", json!({"from": from, "to": "Notes/b.md"})), "is a link");
    }
    assert_eq!(world.files("Notes"), ["Notes/a.md", "Notes/link.md"]);
}

#[test]
fn a_dry_run_can_change_one_note_twice() {
    let world = world();
    world.run_with(
        &["l", "--dry-run"],
        [read(), edit("Dana", "Sam"), edit("Friday", "May"), replace(), say("Done.")],
    );
    assert_lacks(world.mock.told(4), "Error");
}

#[test]
fn a_note_needs_no_ending_and_an_empty_old_text_is_explained() {
    let world = world();
    assert_has(world.try_tool("write", json!({"path": "Notes/x", "content": "x"})), "Wrote Notes/x.md");
    assert_has(world.try_tool("write", json!({"path": "Notes/a", "content": "x"})), "read it before");
    world.try_tool("edit", json!({"path": "Notes/x", "edits": [{"oldText": "x", "newText": "y"}]}));
    world.try_tool("write", json!({"path": "~/out/x", "content": "z"}));
    assert_eq!(world.read("Notes/x.md") + &world.read("../home/out/x"), "yz");
    world.run([edit("", "x"), say("Done.")]);
    assert_has(world.mock.last_result(), "oldText is empty");
}
