//! An owner with a phone, two machines and a slow sync, all acting at random.
//!
//! `LOOPVAULT_SEEDS=0..300 cargo test simulation` runs other seeds than the usual few.

mod owner;
mod sync;
mod verdict;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicUsize, Ordering};

use jiff::{SignedDuration, Timestamp};

use self::sync::{Device, Files, Hub};
use crate::support::*;

const STEPS: usize = 70;
const MACHINES: [&str; 2] = ["here", "server"];
/// The phone's place among the devices.
const PHONE: usize = 2;
/// Each has this word in its contract wherever it goes, and adds it to `$HOME/ran` when it runs.
const SCHEDULED: [&str; 2] = ["hourly-job", "daily-job"];

struct Simulation {
    random: fastrand::Rng,
    machines: [World; 2],
    devices: [Device; 3],
    hub: Hub,
    now: Timestamp,
    /// The machine that `runs_on` in the settings names.
    usual: usize,
    /// The one that sleeps, and neither scans nor syncs.
    asleep: Option<usize>,
    backup: Option<Files>,
    /// The titles whose Execute the owner has ticked, and the messages.
    ticked: BTreeSet<String>,
    /// The titles that the owner has also rejected or put off, on some device.
    turned_down: BTreeSet<String>,
    /// The messages that the owner has edited.
    mended: BTreeSet<String>,
    /// How many words of their own the owner has written.
    words: usize,
    /// The vault's record of an action may be gone, and so may the journal's.
    has_lost_ledger: bool,
    has_lost_journal: bool,
    story: Vec<String>,
}

impl Simulation {
    fn new(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let machines = [World::new(), World::new()];
        machines[1].edit("../lv/config.toml", "\"here\"", "\"server\"");
        let first = &machines[0];
        first.add_loop(
            "sender",
            "max_pending: 50\naction_script: tee -a \"$HOME/given\" | grep -o 'Item[0-9]*x' | head -1 >> \"$HOME/acted\"",
            "Proposes.",
        );
        first.add_loop("desk", "script: grep -o 'Message[0-9]*x' >> \"$HOME/acted\"", "");
        first.add_loop("hourly", "schedule: hourly\nscript: echo hourly-job >> \"$HOME/ran\"", "");
        first.add_loop(
            "daily",
            "schedule: daily 9am\nruns_on: server\nscript: echo daily-job >> \"$HOME/ran\"",
            "",
        );
        for (place, machine) in machines.iter().enumerate() {
            let items = AtomicUsize::new(100 * place);
            machine.mock.always(move |request| match request["messages"].as_array().unwrap().len() {
                2 => {
                    let title = format!("Item{}x", items.fetch_add(1, Ordering::Relaxed));
                    call("propose", json!({"title": title, "summary": "Why.", "action": "Do it"}))
                }
                _ => say("Done."),
            });
        }

        let devices = [machines[0].path(""), machines[1].path(""), first.outside("phone")].map(Device::new);
        let hub = Hub::new(random.bool());
        let now = "2027-03-01T07:10:00Z".parse().unwrap();
        Self {
            random,
            machines,
            devices,
            hub,
            now,
            usual: 0,
            asleep: None,
            backup: None,
            ticked: BTreeSet::new(),
            mended: BTreeSet::new(),
            turned_down: BTreeSet::new(),
            words: 0,
            has_lost_ledger: false,
            has_lost_journal: false,
            story: vec![],
        }
    }

    fn note(&mut self, what: String) {
        self.story.push(format!("{:.0} {what}", self.now));
    }

    fn wait(&mut self, minutes: i64) {
        self.now += SignedDuration::from_mins(minutes);
    }

    fn awake(&self) -> Vec<usize> {
        (0..2).filter(|machine| Some(*machine) != self.asleep).collect()
    }

    fn sync_fully(&mut self) {
        let mut devices = self.awake();
        devices.push(PHONE);
        while devices.iter().filter(|device| self.hub.exchange(&mut self.devices[**device], || true)).count()
            > 0
        {}
    }

    fn sync_partly(&mut self, device: usize) {
        let share = self.random.f64();
        self.hub.exchange(&mut self.devices[device], || self.random.f64() < share);
        self.note(format!("device {device} syncs in part"));
    }

    /// Runs a command, and checks that it takes nothing of the owner's, and no run, out of the vault.
    fn command(&mut self, machine: usize, arguments: &[&str], time: Timestamp, fault: Option<String>) {
        let before = verdict::kept_things(&self.devices[machine].files());
        let mut command = self.machines[machine].at(&time.to_string()).command(arguments);
        let output = command.envs(fault.iter().map(|fault| ("LOOPVAULT_FAULT", fault))).output().unwrap();
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).replace('\n', "\n    ");
        self.note(format!(
            "{} runs {arguments:?} at {time:.0}, fault {fault:?}:\n    {said}",
            MACHINES[machine]
        ));
        self.machines[machine].wait_for_locks();

        let after = verdict::kept_things(&self.devices[machine].files());
        self.require(!said.contains("panicked"), "a panic");
        self.require_edits_were_issued(machine);
        self.require(before.is_subset(&after), &format!("these are gone: {:?}", before.difference(&after)));
    }

    fn scan(&mut self, machine: usize) {
        self.command(machine, &["serve", "--once"], self.now, None);
    }

    #[track_caller]
    fn require(&self, holds: bool, otherwise: &str) {
        assert!(holds, "{}\n{:#?}\n{otherwise}", self.story.join("\n"), self.devices[PHONE].files().keys());
    }

    fn propose(&mut self, fault: Option<String>) {
        let files = self.devices[self.usual].files();
        let names = files.iter().filter(|(_, text)| text.contains("Proposes."));
        let names: Vec<_> =
            names.filter_map(|(path, _)| path.strip_prefix("Loops/")?.strip_suffix("/LOOP.md")).collect();
        if let Some(name) = self.random.choice(names) {
            self.command(self.usual, &["run", name], self.now, fault);
        }
    }

    /// The usual machine goes to sleep, and the owner gives its loops to the other.
    fn hand_over(&mut self) {
        self.sync_fully();
        self.asleep = Some(self.usual);
        self.usual = 1 - self.usual;
        let settings = self.devices[PHONE].files()["loopvault.md"]
            .replace(MACHINES[1 - self.usual], MACHINES[self.usual]);
        self.devices[PHONE].put("loopvault.md", Some(&settings));
        self.has_lost_journal = true;
        self.note(format!("{} takes over", MACHINES[self.usual]));
    }

    /// It scans once before sync has caught up, and sync then does so within the wait.
    fn wake(&mut self) {
        let Some(machine) = self.asleep.take() else { return };
        self.wait(12 * 60);
        self.sync_partly(machine);
        self.scan(machine);
        self.sync_fully();
        self.wait(4);
    }

    fn step(&mut self) {
        let minutes = self.random.i64(1..12);
        self.wait(minutes);
        let machine = self.random.choice(self.awake()).unwrap();
        let fault = Some(format!("kill:{}", self.random.usize(..40)));

        match self.random.usize(..100) {
            0..8 => self.propose(None),
            8..28 => self.scan(machine),
            28..38 => self.sync_partly(machine),
            38..45 => self.sync_partly(PHONE),
            45..55 => self.sync_fully(),
            55..59 => self.command(machine, &["serve", "--once"], self.now, fault),
            59 => self.propose(fault),
            60..62 => {
                let hours = self.random.choice([-10 * 8760, -2, 2, 8760]).unwrap();
                self.command(
                    machine,
                    &["serve", "--once"],
                    self.now + SignedDuration::from_hours(hours),
                    None,
                );
            }
            62 if self.asleep.is_none() => self.hand_over(),
            62..65 => self.wake(),
            65 if self.random.bool() => {
                self.machines[machine].lose_state();
                self.has_lost_journal = true;
                self.note(format!("{} loses its state", MACHINES[machine]));
                self.scan(machine);
            }
            _ => {
                let device = if self.random.bool() { PHONE } else { machine };
                self.act_as_owner(device);
            }
        }
    }

    /// Sync and both machines take turns until nothing more happens.
    fn settle(&mut self) {
        for minutes in [4, 61, 4] {
            self.wait(minutes);
            for machine in 0..2 {
                self.sync_fully();
                self.scan(machine);
            }
        }
        self.sync_fully();
    }
}

fn simulate(seed: u64) -> BTreeMap<&'static str, usize> {
    let mut it = Simulation::new(seed);
    it.sync_fully();
    for machine in [0, 1] {
        it.scan(machine);
        it.sync_fully();
    }
    (0..3).for_each(|_| it.propose(None));
    it.approve_all();

    (0..STEPS).for_each(|_| it.step());
    it.wake();
    it.settle();
    it.judge()
}

#[test]
fn whatever_happens_nothing_is_lost_or_doubled_and_green_means_well() {
    let seeds = std::env::var("LOOPVAULT_SEEDS").unwrap_or("0..12".into());
    let (first, end) = seeds.split_once("..").unwrap();
    let seeds = std::sync::Mutex::new(first.parse::<u64>().unwrap()..end.parse().unwrap());

    let results = std::sync::Mutex::new(vec![]);
    let next = || seeds.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                while let Some(seed) = next() {
                    let thread = std::thread::Builder::new().name(format!("seed {seed}"));
                    let result = thread.spawn(move || simulate(seed)).unwrap().join();
                    results.lock().unwrap().push((seed, result.ok()));
                }
            });
        }
    });

    let mut totals = BTreeMap::<_, usize>::new();
    let mut failed = vec![];
    for (seed, counts) in results.into_inner().unwrap() {
        failed.extend(counts.is_none().then_some(seed));
        counts.into_iter().flatten().for_each(|(name, count)| *totals.entry(name).or_default() += count);
    }
    println!("{totals:?}");
    assert_eq!(failed, [0; 0], "these seeds failed");
    assert!(totals["ticks that acted"] > 0, "{totals:?}");
}
