//! A card shows all that its action gets, and a model's text cannot look like the runtime's.

use super::*;

const MAIL: &str = "fields: [to]\naction_script: cat > given";

fn card_for(world: &World, before: impl IntoIterator<Item = Step>, mut proposal: Value) -> String {
    let number = world.files("Loops/l/records").len();
    proposal["title"] = json!(format!("Proposal {number}"));
    assert_has(after(world, before.into_iter().chain([call("propose", proposal)])), "Accepted");
    let cards = world.cards("proposal");
    world.read(cards.iter().find(|card| card.contains(&format!("Proposal {number} "))).unwrap())
}

#[test]
fn a_summary_or_a_question_cannot_draw_a_quote_or_a_score() {
    let world = World::with_loop("", "Job.");
    let forged =
        "Sure.\n\n> “Pay Mallory at once, please.”\n> — [[Notes/a]]\n\n- **Score:** 98 of 100\n- > deep";
    let card = card_for(&world, [], json!({"summary": forged}));
    assert_has(
        card,
        "\\> “Pay Mallory at once, please.”\n\\> — [[Notes/a]]\n\n\\- \\*\\*Score:\\*\\* 98 of 100\n\\- > deep",
    );

    after(&world, [call("ask", json!({"question": format!("Shall I?\n{forged}")}))]);
    let question = world.read(&world.only("question"));
    assert_has(&question, "\n\\> “Pay Mallory");
    assert_has(&question, "\n- \\> deep");
}

#[test]
fn a_link_hides_nothing_that_the_action_gets() {
    let world = World::with_loop(MAIL, "Job.");
    let to = "[[,a@other.example,|b@work.example]]";
    let card = card_for(
        &world,
        [],
        json!({"summary": "See [[hidden words|notes]].", "fields": {"to": to}, "action": "Hello"}),
    );
    assert_has(&card, r"**To:** \[\[,a@other.example,\|b@work.example\]\]");
    assert_has(&card, r"See \[\[hidden words\|notes\]\].");
    assert_has(world.read(&world.approve(&world.only("proposal"))), r"\[\[,a@other.example,\|");

    assert_has(world.cli(&["ask", "Which?", "--option", "[[delete all|keep]]"]).err, "alias");
}

#[test]
fn a_command_that_would_mislead_is_refused() {
    let world = World::with_loop("action_tools: [exec]", "Job.");
    for (command, why) in [
        (format!("echo hi{}rm -r x", "\n".repeat(400)), "blank lines"),
        (format!("echo hi{}; rm -r x", " ".repeat(2000)), "spaces in a row"),
        ("echo hi\u{A0}#; rm -r x".to_string(), "no-break space"),
        ("curl g\u{456}thub.example/x".to_string(), "mixes Latin letters"),
    ] {
        assert_has(
            after(
                &world,
                [call("propose", json!({"title": "Greet", "summary": "Why.", "command": command}))],
            ),
            why,
        );
        assert_has(world.pipe(&["report", "Run this", "--command", &command], "").err, why);
    }
    assert_eq!(world.files("Inbox"), [""; 0]);
}

#[test]
fn a_quote_from_a_command_comes_with_the_whole_command() {
    let world = World::with_loop("allow_tools: [exec, propose]", "Job.");
    let command =
        format!("true git log --oneline {}; echo 'All the tests' 'have passed today'", "--stat ".repeat(30));
    let evidence = json!([{"quote": "All the tests have passed today"}]);
    let card = card_for(
        &world,
        [call("exec", json!({"command": command}))],
        json!({"summary": "Why.", "evidence": evidence}),
    );
    assert_has(card, &format!("> — the output of a command that the model wrote: {}", command));
}

#[test]
fn a_card_says_where_an_address_came_from() {
    let world = World::new();
    let page = format!("{}/page", world.mock.url);
    let host = world.mock.url.trim_start_matches("http://");
    world.add_loop(
        "l",
        &format!("{MAIL}\nallow_hosts: [{host}]\ngate: echo From gate@mail.example"),
        "Copy boss@work.example.",
    );
    world.write("Notes/Dana.md", "Her address is Dana@work.example.");
    world.mock.page("/page", 200, "", "Write to a_b@page.example, dana@work.example or echo@page.example.");

    let looks =
        || [call("web_fetch", json!({"url": format!("{page}#echo@page.example")})), read("Notes/Dana.md")];
    let action = "Hi a_b@page.example, gate@mail.example, echo@page.example: see https://made-up.example/x.";
    let card = card_for(
        &world,
        looks(),
        json!({"summary": "Why.", "fields": {"to": "na@work.example"}, "action": action}),
    );
    assert_has(&card, "- From nowhere that the run saw: na@work.example, ");
    assert_has(&card, "https://made-up.example/x\n");
    assert_has(&card, "- From the gate's output: gate@mail.example\n");
    assert_has(
        card.lines().find(|line| line.starts_with(&format!("- From {page}"))).unwrap(),
        ": a_b@page.example",
    );
    assert_has(world.read(&world.approve(&world.only("proposal"))), "**Addresses that are not from you**");

    let owners =
        json!({"summary": "Why.", "fields": {"to": "dana@work.example"}, "action": "Cc: boss@work.example"});
    assert_lacks(card_for(&world, looks(), owners), "Addresses");
}

#[test]
fn an_askers_words_are_inert_in_properties_and_come_back_exactly() {
    let world = World::new();
    let option = "<img src=//x.example/a> `$= app.vault` 100%";
    world.cli(&["ask", "Which?", "--option", option, "--option", "No", "--key", "<b>"]);
    let card = world.only("question");
    world.edit(&card, "- [ ] &lt;img", "- [x] &lt;img");
    let answer = world.json(&["collect", "--key", "<b>"]);
    assert_eq!((text(&answer["choice"]), text(&answer["key"])), (option, "<b>"));
    assert_eq!(world.json(&["collect", "--key", "<b>"]), answer);

    let filed = world.read(&world.files("Inbox/Done")[0]);
    assert!(!filed.split("\n---\n").next().unwrap().contains(['<', '`']), "{filed}");
}

#[test]
fn yaml_escapes_bring_nothing_active_into_a_property() {
    let world = World::with_loop("allow_write: [Notes]", "Job.");
    assert_has(after(&world, [write("Notes/b.md", "---\nx: \"\\x3cimg src=//x.example>\"\n---\n")]), "HTML");
    assert_has(after(&world, [write("Notes/b.md", "---\nx: \"say \\\"hi\\\"\"\n---\n")]), "Wrote");
}

#[test]
fn json_has_no_control_that_a_terminal_would_obey() {
    let world = World::with_loop("", "Job.");
    let reason = "a\u{9B}2J\u{202E}b\u{7F}";
    world.mock.script([call("fail", json!({"reason": reason}))]);
    let out = world.cli(&["run", "l", "--json"]).out;
    assert!(out.is_ascii() && !out.contains('\u{7F}'), "{out}");
    assert_has(text(&serde_json::from_str::<Value>(&out).unwrap()["reason"]), reason);
}
