//! The failure watcher.

use crate::support::*;

const COMPLAINT: &str = "rsync: connection unexpectedly closed";

fn diagnosis(quote: &str) -> Step {
    call(
        "propose",
        json!({"title": "The backup host is down", "summary": "Why.", "fix": "Restart it.", "evidence": [{"quote": quote}]}),
    )
}

fn watching(keys: &str) -> World {
    let world = World::with_loop(&format!("builtin: failure-watcher\n{keys}"), "");
    world.add_loop(
        "backup",
        &format!("script: \"test -e fine || {{ echo '{COMPLAINT}' >&2; exit 12; }}\""),
        "",
    );
    world
}

#[test]
fn repeated_failures_get_one_diagnosis_in_place_of_the_plain_alert() {
    let world = watching("");
    let fail = || world.cli(&["run", "backup"]);
    fail();
    assert_ends(&world.run([]), "skipped", "nothing has escalated");
    fail();
    let report = world.run([diagnosis("the disk on the backup host is full"), diagnosis(COMPLAINT)]);
    assert_has(world.mock.last_result(), "does not count");
    let card = world.only("alert");
    assert_eq!(report["cards"], json!([id(&card)]));
    for part in [
        "# The backup host is down",
        "**What to do:** Restart it.",
        COMPLAINT,
        "**backup** failed twice in a row",
    ] {
        assert_has(world.read(&card), part);
    }
    fail();
    assert_ends(&world.run([]), "skipped", "");
    assert_eq!(world.only("alert"), card);

    world.write("Loops/backup/fine", "");
    fail();
    std::fs::remove_file(world.path("Loops/backup/fine")).unwrap();
    [fail(), fail()].iter().for_each(|ran| assert_eq!(ran.code, 1));
    assert_ends(&world.run([diagnosis(COMPLAINT)]), "ok", "");
}

#[test]
fn with_no_model_the_plain_alerts_stand_and_the_watcher_ignores_itself() {
    let world = watching("gate: cat cron.log");
    world.write("Loops/l/cron.log", "CRON[7]: certbot exited with status 1");
    (0..2).for_each(|_| drop(world.cli(&["run", "backup"])));
    (0..2).for_each(|_| assert_ends(&world.run([http(403, "{}")]), "failed", "403"));
    let alerts = world.cards("alert").iter().map(|card| world.read(card)).collect::<String>();
    assert!(alerts.contains("# backup failed") && alerts.contains("certbot exited"), "{alerts}");
    world.run([diagnosis("certbot exited with status 1")]);
    assert_lacks(world.mock.told(0), "403");
    assert_eq!(world.cards("alert").len(), 1, "the diagnosis, since the watcher's own failure is over");
    world.edit("Loops/l/cron.log", "CRON[7]", "CRON[7]: certbot exited with status 1\nCRON[8]");
    assert_ends(&world.run([]), "skipped", "");
}

#[test]
fn a_model_that_never_gives_a_true_quote_fails_after_three_tries() {
    let world = watching("gate: echo the nightly job has stopped");
    let report =
        world.run([say("It is the disk."), diagnosis("short"), diagnosis("something that it made up")]);
    assert_ends(&report, "failed", "refused 3 times");
}

#[test]
fn a_diagnosis_also_replaces_an_alert_that_has_no_about() {
    let world = watching("");
    (0..2).for_each(|_| drop(world.cli(&["run", "backup"])));
    world.edit(&world.only("alert"), "about: run\n", "");
    world.run([diagnosis(COMPLAINT)]);
    assert_has(world.read(&world.only("alert")), "# The backup host is down");
}
