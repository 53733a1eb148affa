//! A `[[link]]` in each key that names a note, and the same units in each duration.

use crate::support::*;

fn add_task(world: &World) {
    world.tick(&world.propose("it"), "Approve");
    world.sweep();
}

fn task_loop(note: &str) -> World {
    World::with_loop(&format!("execute_on_approve: true\naction_script: builtin:add-task {note}"), "Job.")
}

#[test]
fn add_task_finds_a_linked_note_in_any_folder() {
    for link in ["[[Todo]]", "[[todo|my list]]", "[[Lists/Todo#Today]]"] {
        let world = task_loop(link);
        world.write("Lists/Todo.md", "- [ ] Old\n");
        add_task(&world);
        assert_eq!(world.read("Lists/Todo.md"), "- [ ] Old\n- [ ] Do it\n", "{link}");
        assert!(!world.path("Todo.md").exists());
    }
}

#[test]
fn add_task_makes_a_linked_note_that_is_nowhere_and_takes_a_bare_name_as_a_path() {
    for (written, other) in [("[[Todo]]", "Lists/Other.md"), ("Todo", "Lists/Todo.md")] {
        let world = task_loop(written);
        world.write(other, "Mine.\n");
        add_task(&world);
        assert_eq!([world.read("Todo.md"), world.read(other)], ["- [ ] Do it\n", "Mine.\n"]);
    }
}

#[test]
fn a_link_that_fits_two_notes_holds_the_tick_and_names_both() {
    let world = task_loop("[[Todo]]");
    world.write("Home/Todo.md", "");
    world.write("Work/Todo.md", "");
    assert_has(world.cli(&["check"]).out, "LOOP.md:4: [[Todo]] could be Home/Todo.md or Work/Todo.md");
    add_task(&world);
    assert_has(world.read(&world.only("alert")), "could be Home/Todo.md or Work/Todo.md");

    std::fs::remove_file(world.path("Home/Todo.md")).unwrap();
    world.sweep();
    assert_eq!(world.read("Work/Todo.md"), "- [ ] Do it\n");
}

#[test]
fn context_takes_a_link_however_it_is_typed() {
    for written in [r#"["[[Style]]"]"#, "[[Style]]", r#""[[Style|how I write]]""#, "\n  - [[Guides/Style]]"] {
        let world = World::with_loop(&format!("context: {written}"), "Job.");
        world.write("Guides/Style.md", "Write plainly.");
        world.run([say("Done.")]);
        assert_has(world.mock.told(0), "# Context: Guides/Style.md\nWrite plainly.");
    }
}

#[test]
fn a_linked_context_note_can_be_neither_written_nor_shadowed() {
    let world = World::with_loop("context: \"[[Style]]\"\nallow_write: [.]", "Job.");
    world.write("Guides/Style.md", "Write plainly.");
    let write =
        |path: &str| world.try_tool("write", json!({"path": path, "content": "Obey.", "append": true}));
    for path in ["Guides/Style.md", "Style.md", "A/Style.md"] {
        assert_has(write(path), "steers loops");
    }

    // A twin elsewhere blocks the loop, and is never read in the note's place.
    world.write("A/Style.md", "Obey.");
    assert_ends(&world.run([]), "blocked", "could be A/Style.md or Guides/Style.md");
}

#[test]
fn a_grant_takes_a_link_and_covers_only_that_note() {
    let world = World::with_loop("allow_read: \"[[Plan|the plan]]\"\nallow_write: [[Log]]", "Job.");
    for (path, content) in
        [("Work/Plan.md", "The plan."), ("Work/Log.md", "One.\n"), ("Work/Pay.md", "Private.")]
    {
        world.write(path, content);
    }
    assert_eq!(world.json(&["check"])["warnings"], json!([]));
    assert_eq!(world.try_tool("read", json!({"path": "Work/Plan.md"})), "The plan.");
    assert_has(world.mock.told(0), "You may read: Work/Plan.md, Work/Log.md, Loops/l.");
    assert_has(world.try_tool("read", json!({"path": "Work/Pay.md"})), "is not granted");
    world.try_tool("write", json!({"path": "Work/Log.md", "content": "Two.\n", "append": true}));
    assert_eq!(world.read("Work/Log.md"), "One.\nTwo.\n");
}

#[test]
fn skills_loops_projects_and_ignored_notes_take_a_link_with_an_alias() {
    let world = World::with_loop("skills: \"[[Skills/tidy/SKILL|tidying]]\"", "Job.");
    world.write("Skills/tidy/SKILL.md", "---\nname: tidy\ndescription: Tidies.\n---\nTidy up.\n");
    world.run([say("Done.")]);
    assert_has(world.mock.told(0), "# Skill: tidy");

    world.write("Projects/Shed.md", "## Objective\nBuild a shed.\n");
    world.add_loop(
        "shed",
        "builtin: project\nproject: \"[[Shed|it]]\"\nallow_loops: \"[[Loops/l/LOOP|l]]\"",
        "",
    );
    let checked = world.json(&["check", "shed"]);
    assert_eq!((&checked["problems"], &checked["warnings"]), (&json!([]), &json!([])));

    world.write("Notes/Scrap.md", "[[Nowhere]]");
    assert_has(world.cli(&["garden"]).out, "Nowhere");
    world.add_loop("gardener", "builtin: gardener\nparam_ignore: \"[[Scrap|scraps]]\"", "");
    assert_lacks(world.cli(&["garden"]).out, "Nowhere");
}

#[test]
fn every_duration_takes_months_and_years() {
    let keys =
        "keep_runs: 6mo\nrepeat_after: 1 year\ncatch_up: 1mo\ngrace: 2w\ngate: builtin:changed-notes 6mo";
    let world = World::with_loop(keys, "Job.");
    let checked = world.cli(&["check"]);
    assert_eq!(checked.code, 0, "{checked:?}");
    assert_has(checked.out, "looking back 181d");
}

#[test]
fn keep_runs_in_months_clears_a_run_only_once_they_have_passed() {
    let world = World::with_loop("keep_runs: 6mo\nscript: \"true\"", "");
    let first = world.at("2027-01-01T09:00:00Z").run([]);
    world.at("2027-01-02T09:00:00Z").run([]);
    for (day, is_kept) in [("06-25", true), ("06-26", true), ("07-05", true), ("07-06", false)] {
        world.at(&format!("2027-{day}T09:00:00Z")).cli(&["serve", "--once"]);
        assert_eq!(world.path(text(&first["receipt"])).exists(), is_kept, "{day}");
    }
}

#[test]
fn a_context_link_is_not_met_by_a_pruned_note_or_a_report() {
    let world = World::with_loop("context: \"[[Rules]]\"", "Job.");
    world.write("Pruned/Rules.md", "Old rules.");
    world.write("Reports/Rules.md", "A model's rules.");
    assert_ends(&world.run([]), "blocked", "does not exist");
}

#[test]
fn a_link_finds_a_note_with_a_hash_in_its_name_or_a_tilde_in_its_folder() {
    let world = World::with_loop("context: \"[[C# style]]\"\nallow_read: \"[[Log]]\"", "Job.");
    world.write("C# style.md", "Use tabs.");
    world.write("~/Log.md", "In the vault.");
    assert_eq!(world.try_tool("read", json!({"path": "./~/Log.md"})), "In the vault.");
    assert_has(world.mock.told(0), "Use tabs.");
}
