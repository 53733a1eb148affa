//! Bad input names the file and the fix, costs no model call, and harms no other loop.

use crate::support::*;

#[test]
fn each_fault_blocks_only_its_loop_and_says_where_and_what_to_do() {
    let contract = |properties: &str| ("LOOP.md", format!("---\n{properties}\n---\nJob.\n").into_bytes());
    let cases = [
        (contract("tags: [a]\nschedule: */15 * * * *"), "LOOP.md:3", "schedule: \"*/15 * * * *\""),
        (contract("allow_read: [Notes\nmax_laps: 3"), "LOOP.md:2", "Close the list"),
        (contract("shedule: daily 4am"), "LOOP.md:2", "Did you mean `schedule`?"),
        (contract("schedule: 0 0 30 2 *"), "LOOP.md:2", "daily 4am"),
        (contract("model: nowhere/m"), "LOOP.md:2", "[providers.nowhere]"),
        (contract("model: gpt"), "LOOP.md:2", "provider/model"),
        (contract("model: anthropic/claude-haiku-4-5"), "LOOP.md:2", "Export ANTHROPIC_API_KEY"),
        (contract("allow_secrets: [TOKEN]"), "LOOP.md:2", "[secrets]"),
        (contract("fields: [a]\nfingerprint: [b]"), "LOOP.md:3", "Add it to `fields`"),
        (contract("gate: builtin:nonesuch"), "LOOP.md:2", "builtin:changed-notes"),
        (contract(&format!("param_x: {}", "x".repeat(70_000))), "LOOP.md:1", "body of the note"),
        (("LOOP.md", b"---\nmax_laps: 3\n---\ncaf\xe9".to_vec()), "LOOP.md:4", "UTF-8"),
        (("LOOP.md", b"---\nmax_laps: 3\nJob.".to_vec()), "LOOP.md:1", "---"),
        (("LOOP.md", b"\n---\nmax_laps: 3\n---\nJob.".to_vec()), "LOOP.md:1", "very first line"),
        (("LOOP.md", b"Job.\n<<<<<<< HEAD\na\n=======\nb\n>>>>>>> x".to_vec()), "LOOP.md:2", "Keep one side"),
        (
            ("LOOP (Conflicted copy phone 202612250900).md", b"Another job.".to_vec()),
            "LOOP.md",
            "delete or move the copy",
        ),
        (("prompt.md", vec![]), "prompt.md:1", "Wait for sync"),
        ((".prompt.md.icloud", vec![]), "prompt.md", "Keep Downloaded"),
        (("excluded.md", vec![]), "excluded.md:1", "Wait for sync"),
        (("ledger.md", vec![]), "ledger.md", "Wait for sync"),
        (("records/r-0123456789abcdef.md", b"x".to_vec()), "ledger.md", "restore it"),
    ];
    for ((file, content), place, fix) in cases {
        let world = World::with_loop("", "Job.");
        world.add_loop("fine", "", "Job.");
        world.write(&format!("Loops/l/{file}"), &content);
        let checked = world.cli(&["check"]);
        assert_eq!(checked.code, 1, "{checked:?}");
        assert_has(&checked.out, &format!("problem: Loops/l/{place}: "));
        assert_has(&checked.out, fix);
        for _ in 0..2 {
            let report = world.run([]);
            assert_ends(&report, "blocked", &format!("Loops/l/{place}: "));
            assert_has(text(&report["fix"]), fix);
        }
        assert_eq!(world.cards("alert").len(), 1);
        assert_eq!(std::fs::read(world.path(&format!("Loops/l/{file}"))).unwrap(), content);
        assert_eq!(world.cli(&["check", "fine"]).code, 0);
        assert_ends(&world.run_with(&["fine"], [say("Done.")]), "ok", "");
    }
}

#[test]
fn settings_that_cannot_be_trusted_stop_everything_and_fall_back_on_nothing() {
    for (settings, said) in [
        ("", "empty"),
        ("---\nformat: 2\n---\n", "format 2"),
        ("---\nformat: 1\ncards_folder: ../out\n---\n", "cards_folder"),
        ("My notes.", "no settings"),
    ] {
        let world = World::with_loop("model: mock/m", "Job.");
        world.write("loopvault.md", settings);
        let before = world.snapshot();
        assert_ends(&world.run([]), "blocked", said);
        assert_has(&world.json(&["check"])["problems"][0]["message"], said);
        assert_eq!((world.cli(&["sweep"]).code, world.cli(&["init"]).code), (1, 1));
        assert_eq!(world.snapshot(), before);
    }
}

#[test]
fn a_bad_config_is_blamed_on_its_line_without_repeating_a_pasted_key() {
    for (toml, said) in [
        ("key = \"sk-invented-123\"", "a secret is { env"),
        ("base-url = \"x\"", "unknown field"),
        ("[[", "config.toml:6"),
    ] {
        let world = World::with_loop("", "Job.");
        world.configure(toml);
        let ran = world.cli(&["check"]);
        assert!(
            ran.code == 1
                && ran.out.contains("config.toml:6")
                && ran.out.contains(said)
                && !ran.out.contains("sk-invented"),
            "{ran:?}"
        );
    }
}

#[test]
fn wrong_usage_exits_2_with_a_hint() {
    let world = World::new();
    world.add_loop("06.12 - link-finder", "", "Job.");
    assert_eq!(world.run_with(&["link-finder"], [say("Done.")])["loop"], "link-finder");
    let ran = world.cli(&["run", "link-findr"]);
    assert!(ran.code == 2 && ran.err.contains("Did you mean link-finder?"), "{ran:?}");
    assert_eq!(world.at("tomorrow").cli(&["inbox"]).code, 2);
    assert_has(&World::bare().json(&["inbox"])["error"]["fix"], "loopvault init");
}

#[test]
fn a_damaged_journal_is_set_aside() {
    let world = World::with_loop("", "Job.");
    world.run([say("Done.")]);
    let journal = files_under(&world.outside("lv/state"))
        .into_iter()
        .find(|file| file.ends_with("journal.db"))
        .unwrap();
    std::fs::write(journal, "not a database, but long enough for its header to be read").unwrap();
    assert_ends(&world.run([say("Done.")]), "ok", "");
}
