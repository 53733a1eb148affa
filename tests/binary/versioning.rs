//! `undo`, and `git: true`.

use crate::support::*;

fn git(world: &World, arguments: &str) -> String {
    let mut command = std::process::Command::new("sh");
    command.args(["-c", &format!("git -c user.name=Owner -c user.email=o@example.com {arguments}")]);
    command.current_dir(world.path("")).env("HOME", world.outside("home"));
    let ran = finish(command);
    assert_eq!(ran.code, 0, "{ran:?}");
    ran.out
}

fn append(path: &str) -> Step {
    call("write", json!({"path": path, "content": "From the loop.", "append": true}))
}

fn writer() -> World {
    let world = World::with_loop("allow_write: [Notes]", "Job.");
    ["b", "c", "d"]
        .iter()
        .for_each(|name| world.write(&format!("Notes/{name}.md"), format!("{name}\r\nno newline")));
    world.at("2027-03-01T09:00:00Z");
    world
}

fn change_notes(world: &World) {
    let moved = call("move", json!({"from": "Notes/c.md", "to": "Notes/Old/c.md"}));
    let steps = [
        append("Notes/a.md"),
        append("Notes/b.md"),
        moved,
        append("Notes/Old/c.md"),
        append("Notes/new é.md"),
        append("Notes/d.md"),
    ];
    assert_ends(&world.run(steps.into_iter().chain([say("Done.")])), "ok", "");
}

#[test]
fn undo_restores_each_byte_and_leaves_a_note_that_has_changed_since() {
    let world = writer();
    let notes = || {
        world
            .snapshot()
            .into_iter()
            .filter(|(path, _)| path.starts_with("Notes") && path != "Notes/a.md")
            .collect::<Vec<_>>()
    };
    let before = notes();
    change_notes(&world);
    world.edit("Notes/a.md", "Monday", "Tuesday");
    let undone = world.json(&["undo", "l/2027-03-01"]);
    assert_eq!(undone["left"], json!([{"path": "Notes/a.md", "reason": "it has changed since"}]));
    assert_eq!(notes(), before);
    assert_has(world.read("Pruned/new é.md"), "From the loop.");
    world.edit("Notes/a.md", "Tuesday", "Monday");
    assert_eq!(world.cli(&["undo", "l/2027-03-01"]).out, "restored Notes/a.md\n");
    assert_has(world.cli(&["undo", "l/2027-03-01"]).out, "Nothing to undo");
    assert_eq!(["l/2027-03-09", "nonsense"].map(|run| world.cli(&["undo", run]).code), [2, 2]);
}

#[test_with::executable(git)]
#[test]
fn git_gets_one_commit_a_run_or_sweep_and_none_of_the_owners_work() {
    require(&["git"]);
    let world = writer();
    world.setting("git: true");
    assert_has(world.cli(&["check"]).out, "not a repository");
    git(&world, "init -q && git add -A && git -c user.name=O -c user.email=o@example.com commit -qm start");
    world.edit("Notes/a.md", "Monday", "Unstaged");
    world.edit("Notes/d.md", "d", "staged");
    world.write("Notes/staged.md", "staged");
    world.write("Notes/untracked.md", "untracked");
    git(&world, "add Notes/d.md Notes/staged.md");
    change_notes(&world);
    world.tick(&world.propose("it"), "Reject");
    world.sweep();
    assert_eq!(
        git(&world, "log --format=%s"),
        "loopvault: sweep\nloopvault: l/2027-03-01-2\nloopvault: l/2027-03-01\nstart\n"
    );
    let left = " M Notes/a.md\nMM Notes/d.md\nA  Notes/staged.md\n?? \"Loops/Status - here.md\"\n?? Notes/untracked.md\n";
    assert_eq!(git(&world, "status --porcelain"), left);
}

#[test_with::executable(git)]
#[test]
fn commits_wait_while_git_is_busy_and_a_long_wait_raises_one_alert() {
    require(&["git"]);
    let world = World::with_loop("script: echo Hello", "");
    world.setting("git: true");
    git(&world, "init -q");
    world.write(".git/index.lock", "");
    assert_ends(&world.at("2027-03-01T09:00:00Z").run([]), "ok", "");
    assert_has(world.look("01T09:30"), "index.lock");
    assert!(world.cards("alert").is_empty());
    world.look("01T11:00");
    world.look("01T12:00");
    assert_has(world.read(&world.only("alert")), "not reaching git");
    std::fs::remove_file(world.path(".git/index.lock")).unwrap();
    world.look("01T12:10");
    assert_has(git(&world, "ls-files"), "receipt.md");
}

fn repository() -> World {
    require(&["git"]);
    let world = writer();
    world.setting("git: true");
    git(&world, "init -q -b main && git add -A");
    git(&world, "commit -qm start");
    world
}

#[test_with::executable(git)]
#[test]
fn nothing_is_committed_until_head_is_on_a_branch() {
    for (leave, back) in [
        ("checkout -q --detach", "checkout -q main"),
        ("rebase -q --root --exec false || true", "rebase --abort"),
    ] {
        let world = repository();
        git(&world, leave);
        world.propose("It");
        assert_eq!(git(&world, "log --all --reflog --format=%an --author=loopvault"), "");
        git(&world, back);
        world.sweep();
        assert_has(git(&world, "ls-tree -r --name-only main"), "Loops/l/ledger.md");
    }
}

#[test_with::executable(git)]
#[test]
fn a_hook_that_hangs_leaves_no_lock_when_it_is_stopped() {
    for signal in ["INT", "KILL"] {
        let world = repository();
        world.write_program(".git/hooks/pre-commit", "#!/bin/sh\ntouch \"$HOME/hung\"; sleep 600\n");
        world.mock.script([say("Done.")]);
        let run = world.background(&["run", "l"]);
        eventually("the hook", || world.outside("home/hung").exists());
        assert!(world.path(".git/index.lock").exists());
        run.signal(signal);
        eventually("the end of the lock", || !world.path(".git/index.lock").exists());
    }
}
