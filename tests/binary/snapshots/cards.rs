//! Each kind of card, and the records, ledgers and receipts behind them.

use super::*;

const SCRIPT: &str = "action_script: cat > /dev/null; echo sent";

fn only_file(world: &World, folder: &str) -> String {
    let mut files = world.files(folder);
    assert_eq!(files.len(), 1, "{files:?}");
    files.remove(0)
}

fn filed(world: &World, card: &str) -> String {
    world.files("Inbox/Done").into_iter().find(|path| id(path) == id(card)).unwrap()
}

/// The receipt of a run, and the files beside it.
fn pin_run(world: &World, name: &str, run: &str) {
    let files = world.files(&format!("Loops/l/runs/{run}"));
    assert!(!files.is_empty(), "{:?}", world.files("Loops"));
    pin_notes(world, name, &files.iter().map(String::as_str).collect::<Vec<_>>());
}

#[test]
fn a_proposal_from_its_card_to_its_action() {
    let world = proposer(SCRIPT);
    let (card, record) = (propose_to(&world, "Dana"), only_file(&world, "Loops/l/records"));
    pin_notes(&world, "card_proposal", &[&card]);
    pin_notes(&world, "record_proposed", &[&record]);
    let ticket = on(&world, "01T10:00").approve(&card);
    pin_notes(&world, "card_ticket", &[&ticket]);
    world.tick(&ticket, "Execute");
    sweep(on(&world, "02T11:00"), []);
    pin_notes(&world, "card_proposal_and_ticket_done", &[&filed(&world, &card), &filed(&world, &ticket)]);
    pin_notes(&world, "record_and_ledger_done", &[&record, "Loops/l/ledger.md"]);
    pin_run(&world, "receipt_action_script", "2027-03-02");
}

#[test]
fn a_revised_proposal() {
    let world = proposer(SCRIPT);
    reply(&world, &propose_to(&world, "Dana"), "Something else", "Make it shorter.");
    sweep(on(&world, "02T10:00"), [proposal("Dana", "Budget attached."), say("Shortened it.")]);
    let record = only_file(&world, "Loops/l/records");
    pin_notes(&world, "card_proposal_revised", &[&world.only("proposal"), &record, "Loops/l/ledger.md"]);
    pin_run(&world, "receipt_revision", "2027-03-02");
}

#[test]
fn a_ticket_for_an_agent_that_fails() {
    let world = proposer("action_tools: [web_fetch]\naction_hosts: [mail.example]");
    let card = propose_to(&world, "Dana");
    let ticket = on(&world, "01T10:00").approve(&card);
    pin_notes(&world, "card_ticket_agent", &[&ticket]);
    world.tick(&ticket, "Execute");
    sweep(on(&world, "02T11:00"), [call("fail", json!({"reason": "Dana has no address."}))]);
    // The cause of this alert, unlike that of a run's, covers a random id.
    insta::with_settings!({filters => vec![(r"cause: a-[0-9a-f]{16}", "cause: a-[cause]")]}, {
        pin_notes(&world, "card_alert_action_failed", &[&world.only("alert")]);
    });
    pin_run(&world, "receipt_action_failed", "2027-03-02");
}

#[test]
fn questions() {
    let world = plain("");
    world.cli(&["ask", "What name?\nIt is for the release.", "--key", "name"]);
    pin_notes(&world, "card_question_free", &[&world.only("question")]);
    let world = plain("");
    world.run([call("ask", json!({"question": "Which colour?", "options": ["Red", "Blue"]})), say("Asked.")]);
    pin_notes(&world, "card_question_options", &[&world.only("question")]);
}

#[test]
fn a_failed_run() {
    let world = plain("");
    world
        .run([call("ls", json!({"path": "Notes"})), http(402, r#"{"error":{"message":"No credit left."}}"#)]);
    pin_notes(&world, "card_alert_failed", &[&world.only("alert")]);
    pin_run(&world, "receipt_failed", "2027-03-01");
}

#[test]
fn a_blocked_loop() {
    let world = plain("shedule: daily 9am");
    world.run([]);
    pin_notes(&world, "card_alert_blocked", &[&world.only("alert")]);
    pin_run(&world, "receipt_blocked", "2027-03-01");
}

#[test]
fn reports() {
    let world = plain("allow_tools: [report]");
    world.run([call("report", json!({"title": "Promises", "body": "## Open\nThe budget."})), say("Filed.")]);
    pin_notes(&world, "report", &[&only_file(&world, "Reports")]);
    let filed =
        world.pipe(&["report", "Free some space", "--command", "du -sh ~/Downloads"], "The disk is full.");
    pin_notes(&world, "report_commands", &[filed.out.trim()]);
}

#[test]
fn the_gardeners_batch_and_report() {
    let world = crate::gardening::gardener();
    let note = |path: &str, updated: &str, text: &str| {
        world.write(path, format!("---\nupdated: {updated}\n---\n{text}\n"));
    };
    let plan: String = (0..120).map(|n| format!("step{n} ")).collect();
    note("Home.md", "2027-02-01", "See [[Plan]] and [[Budgte]], and start from [[Budget]].");
    note("Plan.md", "2027-02-01", &plan);
    note("Old/Plan copy.md", "2027-01-01", &format!("{plan}and a few words more"));
    note("Budget.md", "2027-02-01", "Rent, food and the train to work. Back to [[Home]].");
    note("Blank.md", "2027-02-01", "# Blank");
    note("Ancient.md", "2019-05-01", "The code of the old office's door. Back to [[Home]].");
    age_files(&world);
    on(&world, "01T09:00").run([]);
    pin_notes(&world, "card_batch", &[&world.only("proposal")]);
    pin_run(&world, "receipt_gardener", "2027-03-01");
    pin_notes(&world, "report_gardener", &[&only_file(&world, "Reports")]);
}

#[test]
fn the_replies_in_an_owners_ticket() {
    const NOTE: &str = "Inbox/Tickets/New ticket.md";
    let world = World::bare();
    world.configure(&format!("machine = \"here\"\n[providers.mock]\nbase_url = \"{}/v1\"", world.mock.url));
    on(&world, "01T08:00").cli(&["init", "--model", "mock/m"]);
    world.setting("settle: 0s");
    pin_notes(&world, "own_ticket_blank", &[NOTE]);
    for (time, message, step) in [
        ("01T09:00", "What did I promise?", say("The budget.\n\nIt is due on Friday.")),
        ("01T10:00", "To whom?", http(402, r#"{"error":{"message":"No credit left."}}"#)),
    ] {
        world.edit(NOTE, "- [ ] Execute", &format!("{message}\n- [x] Execute"));
        sweep(on(&world, time), [step]);
    }
    pin_notes(&world, "own_ticket_replies", &[NOTE, "Loops/assistant/ledger.md"]);
    super::prompts::pin_request(&world, "prompt_own_ticket", 0);
}

#[test]
fn the_receipt_of_a_run_with_tools_and_stages() {
    pin_run(&staged().0, "receipt_ok", "2027-03-01");
}

#[test]
fn the_receipt_of_a_scheduled_script() {
    let world = plain("schedule: daily 9am\nscript: echo Backed up 3 files.");
    world.look("01T08:00");
    world.look("01T09:01");
    pin_run(&world, "receipt_script", "2027-03-01");
}
