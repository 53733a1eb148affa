//! What ticks change with no lesson: the order of items, the precedents in a prompt, and the board's figures.

use super::*;

#[test]
fn items_like_the_approved_come_first_even_after_the_state_is_lost() {
    let world = birds("max_cards: 2", "Job.");
    run_on(&world, &["owl hunts mice at night", "crow steals bread in town"]);
    decide(&world, "");
    world.lose_state();

    run_on(&world, &["crow steals keys in town", "a bridge gets paint", "barn owl hunts voles"]);
    let titles: Vec<_> = world
        .mock
        .requests()
        .iter()
        .step_by(2)
        .map(|it| message(&it.body, 1).rsplit("> ").next().unwrap().to_string())
        .collect();
    assert_eq!(titles, ["barn owl hunts voles", "a bridge gets paint"]);
}

#[test]
fn fifty_reasons_reach_the_next_run_and_an_older_one_does_if_it_is_like_the_item() {
    let world = birds("", "Job.");
    world.at("2027-03-01T09:00:00Z");
    run_on(&world, &["crow of Zanzibar"]);
    decide(&world, "I never go to Africa");
    world.at("2027-03-02T09:00:00Z");
    run_on(&world, &Vec::from_iter((0..50).map(|number| format!("crow {number}"))));
    for (card, number) in world.cards("proposal").iter().zip(0..) {
        world.edit(card, "Reply: ", &format!("Reply: This is my reason number {number}."));
        world.tick(card, "Reject");
    }
    world.sweep();

    run_on(&world, &["owl"]);
    (0..50).for_each(|number| assert_has(world.mock.told(0), &format!("reason number {number}.")));
    assert_lacks(world.mock.told(0), "Africa");
    run_on(&world, &["a trip to Zanzibar"]);
    assert_has(world.mock.told(0), "rejected “crow of Zanzibar”. Owner: I never go to Africa");
}

#[test]
fn a_request_is_no_larger_after_a_thousand_decisions_than_after_a_hundred() {
    let size_after = |decisions: usize| {
        let world = birds("", "Job.");
        let rows = (1000..1000 + decisions).map(|it| {
            let start = format!("| 2026-01-01T00:00:00Z | r-{it:016}");
            format!("{start} | proposed | crow {it} | | card:c-{it:010} |\n{start} | rejected | crow {it} | Not number {it} | answers:c-{it:010} |\n")
        });
        world.write(
            "Loops/l/ledger.md",
            format!(
                "| Time | Id | Event | Subject | Note | Key |\n|-|-|-|-|-|-|\n{}",
                String::from_iter(rows)
            ),
        );
        run_on(&world, &["crow"]);
        assert_has(world.mock.told(0), "Owner: Not number");
        world.mock.told(0).len()
    };
    assert_eq!(size_after(1000), size_after(100));
}

#[test]
fn a_precedent_has_its_target_and_its_outcome() {
    let world = World::with_loop("fields: [site]\ntarget_field: site", "Job.");
    world.run([
        call("propose", json!({"title": "Submit", "summary": "Why.", "fields": {"site": "awesome-birds"}})),
        say("Done."),
    ]);
    decide(&world, "");
    world.edit(&world.files("Loops/l/records")[0], "outcome:", "outcome: merged\nold:");
    world.run([say("Nothing.")]);
    assert_has(world.mock.told(0), "approved “Submit”, for “awesome-birds” (merged)");
}

#[test]
fn the_board_counts_approval_since_the_contract_changed_and_tokens_for_each_approval() {
    let world = birds("", "Job.");
    teach(&world, 2, "");
    let status = || world.json(&["status"])["loops"][0].clone();
    world.cli(&["pause", "l"]);
    world.cli(&["unpause", "l"]);
    assert_eq!(status()["since_change"], json!({"approved": 2, "decided": 4}));
    assert_eq!(status()["tokens_per_approval"], status()["tokens"].as_u64().unwrap() / 2);

    world.edit("Loops/l/LOOP.md", "Job.", "Leave out crows.");
    assert_has(world.cli(&["status"]).out, "no card decided since it last changed");
    teach(&world, 1, "");
    world.cli(&["serve", "--once"]);
    assert_has(world.read(BOARD), "100% approved (1 of 1) since it last changed");
    assert_has(world.read(BOARD), "tokens for each approved card");
    assert_eq!((&status()["approved"], &status()["decided"]), (&json!(3), &json!(5)));
}
