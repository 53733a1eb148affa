//! The source `script`, and a `script` that does the work.

use super::*;

const COLLECT: &str = "script: cat >> given";

/// The text of each item that the script has been given.
fn given(world: &World) -> String {
    let lines = world.read("Loops/l/given");
    let items = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    items.map(|item| text(&item["text"]).to_string()).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_line_that_returns_is_new_again_and_one_with_an_id_is_new_once() {
    let world = with_feed(COLLECT, "", "");
    let with_id = r#"{"id": "x", "text": "once"}"#;
    for lines in [
        format!("down\r\ndown\r\n{with_id}\r\n"),
        "\u{FEFF}down \nslow".into(),
        String::new(),
        format!("down\n{with_id}"),
    ] {
        feed(&world, &lines);
        world.run([]);
    }
    assert_eq!(given(&world), "down once slow down");
    assert_eq!(world.statuses(), "ok ok skipped ok");
}

#[test]
fn newer_items_come_first_and_old_ones_lapse_or_never_count() {
    let world = with_feed(&format!("{COLLECT}\nmax_items: 1\nlook_back: 10d"), "", "");
    let line = |day: &str| json!({"id": day, "text": day, "time": format!("2027-{day}")}).to_string() + "\n";
    feed(&world, &["02-25", "02-01", "02-27", "02-26"].map(line).concat());
    assert_eq!(counts(&world.at("2027-03-01T09:00:00Z").run([])), "3 new, 1 handled, 2 waiting");
    assert_eq!(given(&world), "02-27");

    let report = world.at("2027-03-12T09:00:00Z").run([]);
    assert_ends(&report, "skipped", "no item");
    assert_has(world.receipt(&report), "**Items:** 2 lapsed");
    world.sweep();
    assert_has(world.read(BOARD), "2 lapsed");
}

#[test]
fn a_failing_source_is_a_remark_and_after_a_day_one_alert() {
    let world = World::with_loop(&format!("sources: [script cat a, script cat b]\n{COLLECT}"), "");
    assert_ends(&world.at("2027-03-01T09:00:00Z").run([]), "failed", "a source's script exited with 1");
    world.tick(&world.only("alert"), "Close");

    world.write("Loops/l/a", "one\n");
    let report = world.run([]);
    assert_eq!(counts(&report), "1 new, 1 handled");
    assert_has(&report["remarks"], "The source `script cat b` failed");
    world.sweep();
    assert_eq!(world.cards("alert").len(), 0);

    world.at("2027-03-02T09:30:00Z").run([]);
    assert_has(world.read(&world.only("alert")), "has failed for a day");
    world.tick(&world.only("alert"), "Close");
    world.sweep();
    world.at("2027-03-03T09:30:00Z").run([]);
    assert_eq!(world.cards("alert").len(), 0);
}

#[test]
fn a_failed_look_does_not_make_old_lines_new() {
    let world = with_feed(COLLECT, "", "down\n");
    world.run([]);
    std::fs::remove_file(world.path("Loops/l/feed")).unwrap();
    world.run([]);
    feed(&world, "down\n");
    assert_ends(&world.run([]), "skipped", "no item");
}

#[test]
fn what_a_failed_script_was_given_is_set_aside_at_once_with_one_alert() {
    let world = with_feed("each: true\nscript: tee -a given | grep -qv bad", "", "bad-1\ngood\n");
    assert_eq!(counts(&world.run([])), "2 new, 1 handled, 1 set_aside");
    feed(&world, "bad-2\n");
    assert_ends(&world.run([]), "failed", "exited with 1");
    assert_ends(&world.run([]), "skipped", "no item");

    world.edit("Loops/l/LOOP.md", " | grep -qv bad", "");
    world.tick(&world.only("alert"), "Try again");
    assert_eq!(counts(&world.run([])), "2 handled");
    assert_eq!(given(&world).matches("bad").count(), 4);
}

#[test]
fn closing_the_alert_gives_its_items_up() {
    let world = with_feed("script: exit 3", "", "a\n");
    world.run([]);
    world.tick(&world.only("alert"), "Close");
    assert_ends(&world.run([]), "skipped", "no item");
    assert_eq!(world.json(&["status"])["loops"][0]["items"]["set_aside"], 0);
}

#[test]
fn what_a_killed_script_was_given_is_never_given_again_unasked() {
    let world = with_feed("schedule: daily 9am\nscript: cat >> given; touch has; sleep 60", "", "a\n");
    world.look("01T08:00");
    let process = world.at("2027-03-01T09:01:00Z").background(&["serve"]);
    eventually("the script", || world.path("Loops/l/has").exists());
    world.kill(process);

    world.look("01T09:05");
    assert_has(world.read(&world.only("alert")), "- [ ] Try again");
    world.look("02T09:05");
    assert_eq!((given(&world).as_str(), world.cards("alert").len()), ("a", 1));
}

#[test]
fn after_a_loss_of_state_earlier_items_count_as_used_up_with_one_remark() {
    let world =
        with_feed(&format!("{COLLECT}\nmax_items: 2"), "", "old\n{\"id\": 1, \"text\": \"one\"}\nleft\n");
    world.run([]);
    world.lose_state();
    feed(&world, "old\n{\"id\": 1, \"text\": \"one\"}\nleft\nfresh\n");
    let report = world.run([]);
    assert_eq!(counts(&report), "1 new, 1 handled");
    assert_has(&report["remarks"], "count as used up, the 1 that waited included");

    let report = world.run([]);
    assert_eq!((text(&report["status"]), &report["remarks"]), ("skipped", &json!([])));
    assert_eq!(given(&world), "old one fresh");
}

#[test]
fn a_secret_in_an_item_is_redacted_before_it_is_kept() {
    let world = World::with_loop(
        "sources: [script echo key $TOKEN]\nallow_secrets: [TOKEN]\nscript: cat > given",
        "",
    );
    world.configure("[secrets]\nTOKEN = { env = \"T\" }");
    world.export("T", "hunter2-hunter2");
    assert_eq!(counts(&world.run([])), "1 new, 1 handled");
    assert_lacks(given(&world), "hunter2");
}

#[test]
fn an_entry_that_is_no_source_blocks_the_loop_at_its_line() {
    for (sources, said) in [
        ("[notes, Daily]", "`Daily` is no source"),
        ("[script]", "has no command"),
        ("[notes ../out]", "not a folder of notes"),
        ("[notes .obsidian]", "not a folder of notes"),
    ] {
        let world = World::with_loop(&format!("sources: {sources}"), "Job.");
        let report = world.run([]);
        assert_ends(&report, "blocked", said);
        assert_has(&report["reason"], "LOOP.md:");
    }
}

#[test]
fn output_is_read_as_programs_print_it() {
    let world = with_feed(COLLECT, "", "[\n  {\n    \"text\": \"one\"\n  },\n  {\"text\": \"two\"}\n]\n");
    world.run([]);
    feed(&world, "{\"text\":  \"two\"}\n\x1b[31mthree\x1b[0m\n");
    world.run([]);
    feed(&world, "[]");
    assert_ends(&world.run([]), "skipped", "no item");
    assert_eq!(given(&world), "one two three");
}
