//! A property of the account: over any sequence of arrivals, replies, failures and kills, each item
//! is in exactly one state, and none is used up without a verdict.
//!
//! An item's number decides its verdict. The model and the process fail at random on the way to it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use super::*;

const ROUNDS: usize = 14;

struct Model {
    random: fastrand::Rng,
    is_reliable: bool,
    /// The items that it has dropped, proposed or skipped.
    judged: BTreeSet<usize>,
}

fn number_in(text: &str) -> usize {
    let digits = text.rsplit_once("item-").unwrap().1;
    digits.split(|c: char| !c.is_ascii_digit()).next().unwrap().parse().unwrap()
}

fn is_dropped(item: usize) -> bool {
    item.is_multiple_of(3)
}

fn gets_card(item: usize) -> bool {
    item % 3 == 1
}

impl Model {
    fn reply(&mut self, request: &Value) -> Step {
        match if self.is_reliable { u8::MAX } else { self.random.u8(..12) } {
            0 => return http(401, "no"),
            1..=3 => return give_up(),
            4 => return say("Some prose."),
            5 => return say("Cut").cut(),
            _ => {}
        }
        if request["tools"][0]["function"]["name"] == "label" {
            let mut pairs = vec![];
            for (place, item) in asked(request).into_iter().map(|(place, text)| (place, number_in(text))) {
                if self.is_reliable || self.random.u8(..5) > 0 {
                    self.judged.extend(is_dropped(item).then_some(item));
                    pairs.push(
                        json!({"item": place, "label": if is_dropped(item) { "other" } else { "mine" }}),
                    );
                }
            }
            return call("label", json!({"labels": pairs}));
        }
        if last_message(request).starts_with("Accepted") {
            return say("Proposed.");
        }
        let item = number_in(text(&request["messages"][1]["content"]));
        self.judged.insert(item);
        // A new title each time, so that only the account can keep a card from coming twice.
        if gets_card(item) { propose(&format!("Task {}", self.random.u32(..))) } else { skip() }
    }
}

/// The state of each item that the journal has. It fails if an item has two rows.
fn states(world: &World) -> BTreeMap<usize, String> {
    let journals = files_under(&world.outside("")).into_iter();
    let Some(journal) = journals.into_iter().find(|path| path.ends_with("journal.db")) else {
        return BTreeMap::new();
    };
    let journal = rusqlite::Connection::open(journal).unwrap();
    let mut query = journal.prepare("SELECT json_extract(entry, '$.item.text'), state FROM items").unwrap();
    let rows = query.query_map([], |row| Ok((number_in(&row.get::<_, String>(0)?), row.get(1)?))).unwrap();
    let rows: Vec<(usize, String)> = rows.map(Result::unwrap).collect();
    let states: BTreeMap<_, _> = rows.iter().cloned().collect();
    assert_eq!(states.len(), rows.len(), "{rows:?}");
    states
}

fn try_again(world: &World) {
    for alert in world.cards("alert").iter().filter(|alert| world.read(alert).contains("- [ ] Try again")) {
        world.tick(alert, "Try again");
    }
}

/// One run, which a kill or an error may hit at any write.
fn risky_run(world: &World, random: &mut fastrand::Rng) {
    let mut command = world.command(&["run", "l"]);
    if let Some(kind) = ["kill", "kill", "error"].get(random.usize(..5)) {
        command.env("LOOPVAULT_FAULT", format!("{kind}:{}", random.u32(..70)));
    }
    assert_lacks(String::from_utf8_lossy(&command.output().unwrap().stderr), "panicked");
    // It finishes a commit that was cut short.
    world.cli(&["serve", "--once"]);
}

fn arrive(world: &World, random: &mut fastrand::Rng, arrived: &mut usize) {
    *arrived += random.usize(..4);
    let line = |n: usize| {
        if n % 2 == 1 {
            format!("item-{n}\n")
        } else {
            json!({"id": n, "text": format!("item-{n}")}).to_string() + "\n"
        }
    };
    feed(world, &(0..*arrived).map(line).collect::<String>());
}

fn play_with_model(seed: u64) -> BTreeSet<String> {
    let world = with_feed("each: true\nmax_pending: 100\nmax_cards: 2\nmax_items: 4", TRIAGE, "");
    let mut random = fastrand::Rng::with_seed(seed);
    let model =
        Arc::new(Mutex::new(Model { random: random.fork(), is_reliable: false, judged: BTreeSet::new() }));
    let shared = Arc::clone(&model);
    world.mock.always(move |request| shared.lock().unwrap().reply(request));

    let mut arrived = 0;
    let mut before = BTreeMap::<usize, String>::new();
    let mut seen_states = BTreeSet::new();
    let mut check = |round: &str| {
        let states = states(&world);
        let case = format!("seed {seed}, round {round}: {states:?}");
        let is_used_up = |state: &str| ["dropped", "handled"].contains(&state);
        for (item, state) in &states {
            assert!(is_used_up(state) || ["waiting", "set aside"].contains(&state.as_str()), "{case}");
            assert!(
                !is_used_up(state) || model.lock().unwrap().judged.contains(item),
                "{item} had no verdict; {case}"
            );
            assert!(!is_used_up(state) || (state == "dropped") == is_dropped(*item), "{case}");
        }
        for (item, state) in &before {
            assert!(
                states.get(item).is_some_and(|now| now == state || !is_used_up(state)),
                "{item} was {state}; {case}"
            );
        }

        let mut with_cards: Vec<_> =
            records(&world).iter().map(|record| number_in(text(&record["item"]["text"]))).collect();
        with_cards.sort_unstable();
        let handled = states.iter().filter(|(item, state)| *state == "handled" && gets_card(**item));
        assert_eq!(with_cards, handled.map(|(item, _)| *item).collect::<Vec<_>>(), "{case}");
        assert_eq!(world.cards("proposal").len(), with_cards.len(), "{case}");
        seen_states.extend(states.values().cloned());
        before = states.clone();
        states.values().filter(|state| is_used_up(state)).count()
    };

    for round in 0..ROUNDS {
        arrive(&world, &mut random, &mut arrived);
        if random.u8(..5) == 0 {
            try_again(&world);
        }
        risky_run(&world, &mut random);
        check(&round.to_string());
    }

    model.lock().unwrap().is_reliable = true;
    let has_ended = (0..30).any(|_| {
        try_again(&world);
        world.cli(&["run", "l"]);
        check("after") == arrived
    });
    assert!(has_ended, "seed {seed}: {:?}", states(&world));
    seen_states
}

/// The script fails for some items, after it has acted.
fn play_with_script(seed: u64) -> BTreeSet<String> {
    let world = with_feed("each: true\nscript: tee -a acted | grep -qvE 'item-[0-9]*[37]\"'", "", "");
    world.write("Loops/l/acted", "");
    let mut random = fastrand::Rng::with_seed(seed);
    let mut arrived = 0;
    for _ in 0..ROUNDS {
        arrive(&world, &mut random, &mut arrived);
        risky_run(&world, &mut random);
    }
    world.cli(&["run", "l"]);
    world.cli(&["run", "l"]);

    let states = states(&world);
    let acted: Vec<_> = world.read("Loops/l/acted").lines().map(number_in).collect();
    assert_eq!(states.len(), arrived, "seed {seed}");
    for (item, state) in &states {
        let times = acted.iter().filter(|other| *other == item).count();
        assert!(
            matches!((state.as_str(), times), ("handled", 1) | ("set aside", 0 | 1)),
            "seed {seed}: {item} {state} {times}"
        );
    }
    let alerts = world.cards("alert").into_iter().filter(|alert| world.read(alert).contains("Try again"));
    assert_eq!(alerts.count(), usize::from(states.values().any(|state| state == "set aside")), "seed {seed}");
    states.into_values().collect()
}

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("SEEDS").map_or(4, |seeds| seeds.parse().unwrap())
}

#[test]
#[cfg_attr(not(debug_assertions), ignore = "a release build injects no faults")]
fn each_item_is_in_one_state_and_only_a_verdict_uses_it_up() {
    let seen: BTreeSet<_> = seeds().flat_map(play_with_model).collect();
    assert_eq!(Vec::from_iter(seen), ["dropped", "handled", "set aside", "waiting"]);
}

#[test]
#[cfg_attr(not(debug_assertions), ignore = "a release build injects no faults")]
fn a_script_gets_each_item_at_most_once_and_the_owner_hears_of_the_rest() {
    let seen: BTreeSet<_> = seeds().flat_map(play_with_script).collect();
    assert_eq!(Vec::from_iter(seen), ["handled", "set aside"]);
}
