//! What must hold once sync has settled.

use std::collections::{BTreeMap, BTreeSet};

use super::sync::Files;
use super::{MACHINES, PHONE, SCHEDULED, Simulation};
use crate::support::*;

/// Each word in `text` that is `kind`, a number and `x`.
pub fn names(text: &str, kind: &str) -> Vec<String> {
    let name = |rest: &str| rest.split_once('x').and_then(|(number, _)| number.parse::<usize>().ok());
    text.split(kind).skip(1).filter_map(name).map(|number| format!("{kind}{number}x")).collect()
}

/// The owner's words, and the paths of the receipts.
pub fn kept_things(files: &Files) -> BTreeSet<String> {
    let own = files.iter().filter(|(path, _)| !path.contains("Status - "));
    let words = own.flat_map(|(_, text)| [names(text, "Mine"), names(text, "Message")].concat());
    // A run that was made by a clock ten years behind is old by its date, and may be cleared.
    let receipts = files.keys().filter(|path| path.ends_with("receipt.md") && !path.contains("/runs/2017"));
    words.chain(receipts.cloned()).collect()
}

/// Whether the board says that the loop with the cards is blocked, or that the loops folder is gone.
fn is_sender_out(status: &Value) -> bool {
    let is_blocked = |it: &Value| {
        text(&it["name"]).starts_with("sender") && it["blocked"] == true && !text(&it["name"]).ends_with(" 2")
    };
    let loops = status["loops"].as_array().unwrap();
    loops.iter().any(is_blocked)
        || (!loops.iter().any(|it| text(&it["name"]).starts_with("sender"))
            && status["troubles"].to_string().contains("hourly"))
}

impl Simulation {
    /// How many lines of both machines' file of this name are `word`.
    fn count(&self, file: &str, word: &str) -> usize {
        let read =
            |machine: &World| std::fs::read_to_string(machine.outside("home").join(file)).unwrap_or_default();
        self.machines.iter().map(|machine| read(machine).lines().filter(|line| *line == word).count()).sum()
    }

    /// An edit has run only if the runtime had written it on a ticket, which an `edited` row shows.
    pub(super) fn require_edits_were_issued(&self, machine: usize) {
        let given = self.machines[machine].outside("home/given");
        let edits = names(&std::fs::read_to_string(&given).unwrap_or_default(), "Edit");
        let files = self.devices[machine].files();
        for edit in edits {
            let is_logged = |(path, text): (&String, &String)| {
                path.contains("ledger")
                    && text.lines().any(|row| row.contains("| edited |") && row.contains(&edit))
            };
            self.require(
                files.iter().any(is_logged) || self.has_lost_ledger,
                &format!("{edit} has run, and was never issued"),
            );
        }
        let _ = std::fs::remove_file(given);
    }

    /// Returns what became of the ticks and the loops.
    pub(super) fn judge(&mut self) -> BTreeMap<&'static str, usize> {
        let mut counts = BTreeMap::new();
        let before = SCHEDULED.map(|job| self.count("ran", job));
        self.now = format!(
            "{}T09:00:00Z",
            self.now.to_zoned_datetime(jiff::tz::TimeZone::UTC).date().tomorrow().unwrap()
        )
        .parse()
        .unwrap();
        self.settle();

        let files = self.devices[PHONE].files();
        let statuses = [0, 1].map(|machine| self.machines[machine].json(&["status"]));
        let troubles = statuses.iter().map(|status| status["troubles"].to_string()).collect::<String>();
        self.note(format!("troubles: {troubles}"));
        // An alert that is ticked was seen. One that loopvault filed was withdrawn.
        let is_told = |(path, text): &(&String, &String)| {
            text.contains("kind: alert") && (!path.contains("/Done/") || text.contains("- [x]"))
        };
        let alerts: String = files.iter().filter(is_told).map(|(_, text)| text.as_str()).collect();

        for tick in self.ticked.clone() {
            let (label, name) = tick.split_once(' ').unwrap();
            *counts
                .entry(self.judge_tick(label, name, &files, &statuses, &(alerts.clone() + &troubles)))
                .or_default() += 1;
        }

        for (job, before) in SCHEDULED.into_iter().zip(before) {
            let name = job.trim_end_matches("-job");
            let has_run = self.count("ran", job) > before;
            let is_retired = files.values().any(|text| {
                text.contains("- [x] Close") && text.contains("does not run") && text.contains(name)
            });
            self.require(
                has_run || is_retired || troubles.contains(name),
                &format!("{name} has stopped in silence"),
            );
            *counts
                .entry(if has_run { "loops that ran" } else { "loops that were reported" })
                .or_default() += 1;
        }

        for (machine, status) in statuses.iter().enumerate() {
            *counts.entry(self.judge_board(machine, status)).or_default() += 1;
        }
        counts
    }

    fn judge_tick(
        &self,
        label: &str,
        name: &str,
        files: &Files,
        statuses: &[Value],
        said: &str,
    ) -> &'static str {
        let times = self.count("acted", name);
        if times > 1 {
            // The limits in the docs: the ledger has gone back, and no journal at hand knows these very words.
            self.require(
                self.has_lost_ledger && (self.has_lost_journal || self.mended.contains(name)),
                &format!("{name} has run {times} times"),
            );
            return "ticks that acted twice, within the limit";
        }
        if times == 1 {
            return "ticks that acted";
        }

        let cards = statuses[self.usual]["cards"].as_array().unwrap();
        // It waits for a tick, or the board says why its tick has not counted.
        let is_shown =
            |card: &Value| !card["remark"].is_null() || !files[text(&card["path"])].contains("- [x]");
        let is_waiting = cards.iter().any(|card| card["title"] == name && is_shown(card));
        let is_answered = files.values().any(|text| text.contains(name) && text.contains("] loopvault"));
        let is_approved = label == "Approve"
            && files.iter().any(|(path, text)| path.contains(name) && text.contains("kind: ticket"));
        let is_in_lost_folder = files.keys().any(|path| path.starts_with("Old Inbox") && path.contains(name))
            && said.contains("left the inbox");
        // Sync, a restore or the owner has taken the tick back before any machine saw it.
        let is_unticked =
            !files.iter().any(|(path, text)| path.contains(name) && text.contains(&format!("- [x] {label}")));
        let is_loop_out = name.starts_with("Item") && statuses.iter().any(is_sender_out);
        // Two answers to one card: the first stands.
        let is_overruled = self.turned_down.contains(name);
        let is_reported = is_overruled
            || is_loop_out
            || is_waiting
            || is_answered
            || is_in_lost_folder
            || said.contains(name);
        self.require(
            is_reported || is_approved || is_unticked,
            &format!("{label} on {name} came to nothing, in silence"),
        );
        match (is_approved, is_reported) {
            (true, _) => "ticks that acted",
            (_, true) => "ticks that were reported",
            _ => "ticks that were overwritten",
        }
    }

    /// The board is green only if `status`, `check` and `monitor` find nothing, and red if any of them does.
    fn judge_board(&mut self, machine: usize, status: &Value) -> &'static str {
        self.scan(machine);
        let world = &self.machines[machine];
        let name = format!("Status - {}.md", MACHINES[machine]);
        let files = self.devices[machine].files();
        let boards = files.iter().filter(|(path, _)| path.ends_with(&name));
        let board = boards.max_by_key(|(path, _)| path.starts_with("Loops/")).unwrap().1;

        let is_red = board.contains("# 🔴");
        let has_troubles = status["troubles"] != json!([]);
        let finds_nothing = ["check", "monitor"].iter().all(|command| world.cli(&[command]).code == 0);
        self.require(
            is_red == has_troubles && (is_red || finds_nothing),
            &format!("they disagree:\n{board}\n{status}"),
        );
        self.require(
            !board.contains("All is well") || status["cards"] == json!([]),
            "green with cards waiting",
        );
        if is_red { "red boards" } else { "other boards" }
    }
}
