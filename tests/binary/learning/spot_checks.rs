//! The card that lists what a loop left out.

use super::*;

/// A loop that has skipped twelve crows on the first of March.
fn silent(properties: &str) -> World {
    let world = birds(properties, "Tell me of ravens. Leave out crows.");
    world.at("2027-03-01T09:00:00Z");
    let lines = (0..11).map(|number| format!("crow in town {number}")).chain(["crow among ravens".into()]);
    assert_eq!(run_on(&world, &Vec::from_iter(lines))["cards"], json!([]));
    world
}

fn run_at(world: &World, day: &str) -> usize {
    world.at(&format!("2027-03-{day}T10:00:00Z")).run([])["cards"].as_array().unwrap().len()
}

#[test]
fn a_spot_check_comes_weekly_lists_ten_with_the_likeliest_first_and_repeats_none() {
    let world = silent("");
    assert_eq!([run_at(&world, "07"), run_at(&world, "08"), run_at(&world, "20")], [0, 1, 0]);
    let card = world.only("proposal");
    assert_has(world.read(&card), "- [ ] 1: crow among ravens");
    assert!(world.read(&card).contains("- [ ] 10:") && !world.read(&card).contains("- [ ] 11:"));

    world.tick(&card, "Done");
    world.sweep();
    assert_eq!(run_at(&world, "21"), 1);
    let next = world.read(&world.only("proposal"));
    assert!(next.contains("- [ ] 2:") && !next.contains("- [ ] 3:") && !next.contains("ravens"), "{next}");
    assert_eq!(world.json(&["status"])["loops"][0]["decided"], 0);
    assert_eq!(world.json(&["replay", "l"])["cases"], 0);
}

#[test]
fn a_ticked_item_is_worked_on_once_and_is_one_decision() {
    let world = silent("");
    run_at(&world, "08");
    assert_eq!(world.cli(&["answer", id(&world.only("proposal")), "1"]).code, 0);

    let proposal = call("propose", json!({"title": "Ravens", "summary": "Why."}));
    assert_eq!(world.run([proposal, say("Done.")])["items"]["handled"], 1);
    assert_has(world.mock.told(0), "The owner has asked for this item");
    assert_has(world.mock.told(0), "left out, but wanted “crow among ravens”");
    assert_eq!(world.run([])["status"], "skipped");

    decide(&world, "");
    let replayed = world.json(&["replay", "l"]);
    assert_eq!((&replayed["cases"], &replayed["lost"]), (&json!(1), &json!(1)), "{replayed}");
    assert_lacks(world.mock.told(0), "wanted");
}

#[test]
fn a_ticked_item_passes_triage_and_the_card_holds_up_no_run() {
    let triage = "Job.\n## Triage\n| Label | Keep |\n|-|-|\n| mine | yes |\n| other | no |";
    let world =
        World::with_loop("sources: [script echo crow]\neach: true\nmax_pending: 1\nspot_check: 0s", triage);
    world.run([call("label", json!({"labels": [{"item": 1, "label": "other"}]}))]);
    let card = world.only("proposal");
    assert_has(world.read(&card), "1: crow *(dropped)*");
    world.edit("Loops/l/LOOP.md", "echo crow", "echo crow, script echo owl");
    world.edit("Loops/l/LOOP.md", "0s", "never");
    world.run([call("label", json!({"labels": [{"item": 1, "label": "other"}]}))]);

    world.cli(&["answer", id(&card), "all"]);
    world.mock.always(proposer);
    assert_eq!(world.run([])["cards"].as_array().unwrap().len(), 1);
    assert!(offers(&world.mock.requests()[0].body, "propose"));
}

#[test]
fn never_and_a_dry_run_make_no_spot_check() {
    assert_eq!(run_at(&silent("spot_check: never"), "20"), 0);
    let world = silent("");
    world.at("2027-03-20T09:00:00Z").run_with(&["l", "--dry-run"], []);
    assert_eq!(world.cards("proposal"), [""; 0]);
}

#[test]
fn without_each_the_items_of_a_silent_run_are_listed_and_those_of_a_digest_are_not() {
    let world = World::with_loop("sources: [script cat feed]\nspot_check: 0s", "Job.");
    world.write("Loops/l/feed", "owl");
    assert_eq!(world.run([say("There was an owl.")])["cards"], json!([]));
    world.write("Loops/l/feed", "crow");
    world.run([say("NO_REPLY")]);
    let card = world.only("proposal");
    assert!(world.read(&card).contains("1: crow") && !world.read(&card).contains("owl"));
    world.cli(&["answer", id(&card), "1"]);
    assert_eq!(world.json(&["replay", "l"])["unreplayable"], 1);
}
