//! `garden`, and the gardener.

use crate::support::*;

fn prose(seed: u64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..120).map(|_| format!("word{} ", random.u16(..5000))).collect()
}

fn found(world: &World) -> Vec<String> {
    let line = |it: &Value| {
        [&it["kind"], &it["path"], &it["other"], &it["likely"]]
            .iter()
            .filter_map(|part| part.as_str())
            .collect::<Vec<_>>()
            .join(" | ")
    };
    world.json(&["garden", "."])["findings"].as_array().unwrap().iter().map(line).collect()
}

fn overgrown(world: &World) {
    for (path, text) in [
        ("Home.md", "[[Plan]] [[Plan copy|the copy]] [[Budgte]] [[Budget#No such heading]] [[Money]] [[Offer]] ![[used.png]] [x](./Blank.md)".to_string()),
        ("Hub.md", "[[Plan]] and [[Home]]".into()),
        ("Plan.md", prose(1)),
        ("Old/Plan copy.md", prose(1) + "and a few words more"),
        ("Budget.md", format!("---\naliases: [Money]\n---\n{}", prose(2))),
        ("Budget.sync-conflict-20270101-120000-ABC.md", prose(2) + "edit"),
        ("Blank.md", "# Blank\n".into()),
        ("Lonely.md", prose(3)),
        ("Ancient.md", format!("---\nupdated: 2019-05-01\n---\n[[Home]] {}", prose(4))),
        ("Offer.md", "---\nexpires: 2020-01-01\n---\nHalf price.".into()),
        ("used.png", "u".into()),
        ("unused.png", "\0".into()),
    ] {
        world.write(path, text);
    }
}

#[test]
fn garden_finds_each_kind_once_and_writes_nothing() {
    let world = World::bare();
    overgrown(&world);
    let before = world.snapshot();
    assert_eq!(
        found(&world),
        [
            "conflict-copy | Budget.sync-conflict-20270101-120000-ABC.md | Budget.md",
            "empty | Blank.md",
            "duplicate | Old/Plan copy.md | Plan.md",
            "stale | Ancient.md",
            "stale | Offer.md",
            "orphan | Lonely.md",
            "orphan | unused.png",
            "broken-link | Home.md | Budgte | Budget.md",
            "broken-link | Home.md | Money | Budget.md",
        ]
    );
    assert_has(world.cli(&["garden"]).out, "48 of 100 for 10 notes");
    assert!(world.snapshot() == before && !world.outside("lv").exists());
}

#[test]
fn what_is_used_kept_excluded_or_only_boilerplate_is_in_no_finding() {
    let world = World::bare();
    world.write(
        ".obsidian/app.json",
        r#"{"userIgnoreFilters": ["Private/", "/\\.draft\\.md$/", "/(broken/"]}"#,
    );
    world.write("Map.canvas", r#"{"nodes": [{"type": "file", "file": "a/On canvas.md"}]}"#);
    world.write("Books.base", "filters:\n  or:\n    - file.inFolder(\"Books\")\n    - file.hasTag(\"film\")");
    for (n, path) in
        ["a/On canvas.md", "Books/One.md", "Private/x.md", "x.draft.md", "Archive/y.md", "README.md"]
            .iter()
            .enumerate()
    {
        world.write(path, prose(n as u64));
    }
    world.write("Film.md", "---\ntags: [film/old]\nyear: 1950\n---\n");
    world.write("Kept.md", "---\nkeep: true\ncreated: 2001-01-01\n---\n");
    world.write("Templates/Meeting.md", format!("[[{{{{date}}}}]] [[Nowhere]] {}", prose(50)));
    for day in 1..=3 {
        world.write(&format!("2019-01-0{day}.md"), format!("{} [[Meeting {day}]]", prose(60)));
        world.write(&format!("Meeting {day}.md"), format!("{} Decided on point {day}.", prose(50)));
    }
    assert_eq!((found(&world), &world.json(&["garden", "."])["score"]), (vec![], &json!(100)));
}

#[test]
fn unreadable_notes_and_cycles_are_skipped_and_counted() {
    let world = World::bare();
    world.write("latin.md", b"caf\xe9");
    world.write("binary.md", b"\0\0");
    world.write("huge.md", vec![b'a'; 6 << 20]);
    world.write("a/.cloud.md.icloud", "");
    std::os::unix::fs::symlink("..", world.path("a/cycle")).unwrap();
    std::os::unix::fs::symlink("self.md", world.path("self.md")).unwrap();
    let garden = world.json(&["garden", "."]);
    assert_eq!((garden["skipped"].as_array().unwrap().len(), &garden["findings"]), (6, &json!([])));
    assert_eq!(world.cli(&["garden", "nowhere"]).code, 2);
}

#[test]
fn git_history_tells_age_where_file_times_cannot() {
    let world = World::bare();
    ["old", "edited", "uncommitted"]
        .iter()
        .zip(0..)
        .for_each(|(name, n)| world.write(&format!("{name}.md"), prose(n) + "[[Home]]"));
    world.write("Home.md", "Home.");
    let script = "c() { git add -A; GIT_COMMITTER_DATE=$1 git -c user.name=O -c user.email=o@example.com commit -qm c; }; \
                  git init -q; c 2020-01-01T00:00:00Z; echo more >> edited.md; git mv old.md moved.md; c; echo more >> uncommitted.md";
    let mut command = std::process::Command::new("sh");
    assert!(command.args(["-c", script]).current_dir(world.path("")).status().unwrap().success());
    assert_eq!(found(&world), ["stale | moved.md"]);
}

fn gardened() -> World {
    let world = World::new();
    world.cli(&["new", "l", "--template", "gardener"]);
    world.edit("Loops/l/LOOP.md", "param_ignore:", "param_ignore: [Notes]");
    overgrown(&world);
    world
}

fn tick_item(world: &World, card: &str, name: &str) {
    let text = world.read(card);
    let line = text
        .lines()
        .find(|line| line.starts_with("- [ ] ") && line.split("]]").next().unwrap().contains(name))
        .unwrap();
    world.edit(card, line, &format!("{} ✅ 2027-03-01", line.replacen("[ ]", "[x]", 1)));
}

#[test]
fn done_moves_the_ticked_notes_mends_their_links_and_undo_puts_all_back() {
    let world = gardened();
    let notes = || {
        world
            .snapshot()
            .into_iter()
            .filter(|(path, _)| !["Loops", "Inbox", "Reports"].iter().any(|own| path.starts_with(own)))
            .collect::<Vec<_>>()
    };
    assert_ends(&world.at("2027-03-01T09:00:00Z").run([]), "ok", "");
    let card = world.only("proposal");
    assert_has(
        world.read(&card),
        "3: [[Old/Plan copy|Old › Plan copy]]: nearly the same as [[Plan]]. Links to it in 1 note will lead there\n",
    );
    ["Plan copy", "Blank", "Lonely", "unused.png"].iter().for_each(|name| tick_item(&world, &card, name));
    world.edit("Lonely.md", "word", "Word");
    let before = notes();
    assert_has(world.sweep(), "Done is not ticked");
    world.tick(&card, "Done");
    let ticked = world.read(&card);
    assert_has(world.sweep(), "moved 3 files to Pruned and mended 2 links; Lonely.md stays");
    assert_eq!(world.files("Pruned"), ["Pruned/Blank.md", "Pruned/Old/Plan copy.md", "Pruned/unused.png"]);
    assert!(
        world.read("Home.md").starts_with("[[Plan]] [[Plan|the copy]]")
            && world.read("Home.md").ends_with("[x](Pruned/Blank.md)")
    );

    world.at("2027-03-08T09:00:00Z").run([]);
    let second = world.read(&world.only("proposal"));
    assert!(second.contains("1: [[Lonely]]") && !second.contains("2: "), "{second}");
    assert_has(world.read("Reports/2027-03-08 Garden report.md"), "x-axis [\"1 Mar\", \"8 Mar\"]");
    assert_eq!(world.cli(&["undo", "l/2027-03-01-2"]).code, 0);
    world.lose_state();
    world.write(&card, ticked);
    world.sweep();
    assert_eq!((notes(), world.cards("alert").len()), (before, 0));
}

#[test]
fn batches_hold_twenty_five_and_a_card_whose_lines_were_swapped_is_void() {
    let world = gardened();
    (0..100).for_each(|n| world.write(&format!("Junk/{n}.md"), ""));
    world.run([]);
    let cards = world.cards("proposal");
    assert!(cards.len() == 3 && cards.iter().all(|card| world.read(card).matches("- [ ] ").count() == 26));
    world.write(
        &cards[0],
        world.read(&cards[0]).replace("[ ] 1:", "[x] 0:").replace("] 2:", "] 1:").replace("] 0:", "] 2:"),
    );
    world.tick(&cards[0], "Done");
    assert_has(world.sweep(), "the tick is void");
    world.cli(&["answer", id(&cards[1]), "done"]);
    assert!(world.files("Pruned").is_empty() && world.events().last().unwrap() == "rejected");
    world.cli(&["answer", id(&cards[2]), "1,25"]);
    assert_eq!(world.files("Pruned").len(), 2);
}

#[test]
fn only_a_gardener_that_names_a_model_looks_for_contradictions_and_judges_a_pair_once() {
    let world = gardened();
    let (old, new) = ("The boiler service is due every March.", "The boiler service is due every October.");
    world.write("Boiler.md", format!("---\ndate: 2027-01-01\n---\n{old} [[Home]]"));
    world.write("Boiler service.md", format!("---\ndate: 2027-02-01\n---\n{new} [[Home]]"));
    world.at("2027-03-01T09:00:00Z").run([]);
    world.edit(
        "Loops/l/LOOP.md",
        "param_ignore: [Notes]",
        "model: mock/m\nparam_ignore: [Notes, Old, '*conflict*']",
    );
    let verdict = |a: &str, b: &str| {
        call("verdict", json!({"contradict": true, "quote_a": a, "quote_b": b, "summary": "The month."}))
    };
    let report = world.run([verdict(old, old.replace("March", "May").as_str()), verdict(new, old)]);
    assert_has(world.mock.last_result(), "not a sentence of that note");
    let card = world.json(&["show", text(&report["cards"][0])])["body"].to_string();
    assert!(
        [old, new, "[[Boiler service]] is newer: 2027-02-01"].iter().all(|part| card.contains(part)),
        "{card}"
    );
    world.lose_state();
    world.run([]);
    world.edit("Boiler.md", "March", "October and April");
    world.run([call("verdict", json!({"contradict": false}))]);
    assert_eq!(world.run([])["cards"], json!([]));
}

#[test]
fn init_installs_a_weekly_gardener_that_the_monitor_misses_when_it_stops() {
    let world = World::bare();
    world.cli(&["init"]);
    world.look("01T09:00");
    assert_has(world.look("07T06:00"), "ok gardener/2027-03-07");
    assert_has(world.at("2027-03-14T08:00:00Z").cli(&["monitor"]).out, "Overdue: gardener");
}
