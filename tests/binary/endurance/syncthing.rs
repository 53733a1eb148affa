//! Two real Syncthings on loopback, with everything that would reach further turned off.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::support::*;

struct Side {
    program: PathBuf,
    home: PathBuf,
    id: String,
    port: u16,
}

impl Side {
    fn new(program: &Path, home: PathBuf) -> Self {
        let mut side = Self { program: program.into(), home, id: String::new(), port: free_port() };
        assert_eq!(finish(side.command(&["generate", "--skip-port-probing"])).code, 0);
        side.id = finish(side.command(&["serve", "--device-id"])).out.trim().to_string();
        side
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        command.args(arguments).arg("--home").arg(&self.home).env_clear().env("HOME", &self.home);
        // As the inner process, so that killing it leaves nothing behind.
        command.envs(["STNODEFAULTFOLDER", "STNOUPGRADE", "STMONITORED"].map(|name| (name, "1")));
        command
    }

    fn share(&self, folder: &Path, other: &Self) {
        let file = self.home.join("config.xml");
        let opening = std::fs::read_to_string(&file).unwrap().lines().next().unwrap().to_string();
        let off = [
            "globalAnnounceEnabled",
            "localAnnounceEnabled",
            "relaysEnabled",
            "natEnabled",
            "crashReportingEnabled",
            "startBrowser",
            "announceLANAddresses",
            "setLowPriority",
        ];
        let off: String = off.iter().map(|name| format!("<{name}>false</{name}>")).collect();
        let (own, theirs) = (&self.id, &other.id);
        let config = format!(
            r#"{opening}<folder id="v" path="{}" rescanIntervalS="1" fsWatcherEnabled="false">
            <device id="{own}"/><device id="{theirs}"/><maxConflicts>10</maxConflicts><minDiskFree unit="%">0</minDiskFree></folder>
            <device id="{own}"/><device id="{theirs}"><address>tcp://127.0.0.1:{}</address></device><gui enabled="false"/>
            <options><listenAddress>tcp://127.0.0.1:{}</listenAddress>{off}<urAccepted>-1</urAccepted>
            <autoUpgradeIntervalH>0</autoUpgradeIntervalH><stunKeepaliveStartS>0</stunKeepaliveStartS>
            <reconnectionIntervalS>5</reconnectionIntervalS><minHomeDiskFree unit="%">0</minHomeDiskFree></options></configuration>"#,
            folder.display(),
            other.port,
            self.port
        );
        std::fs::write(file, config).unwrap();
    }

    fn start(&self) -> Background {
        Background(
            self.command(&["serve", "--no-browser", "--no-restart"]).stdout(Stdio::null()).spawn().unwrap(),
        )
    }
}

#[test_with::env(LOOPVAULT_TEST_PROGRAMS)]
#[test]
fn a_tick_on_the_phone_gives_one_action_also_offline_and_in_conflict() {
    let program = real_program("syncthing");
    let world = World::with_loop(
        "action_script: cat >> ../../../given; echo >> ../../../acted\nexecute_on_approve: true",
        "Job.",
    );
    world.setting("settle: 1s");
    let [online, offline, ours_newer, theirs_newer] =
        ["one", "two", "three", "four"].map(|title| world.propose(title));
    let (server, phone) =
        (Side::new(&program, world.outside("st-server")), Side::new(&program, world.outside("st-phone")));
    server.share(&world.path(""), &phone);
    phone.share(&world.outside("phone"), &server);
    let (_server, awake, _daemon) = (server.start(), phone.start(), world.background(&["serve"]));
    let there = |card: &str| format!("../phone/{card}");
    let acted = || std::fs::read(world.outside("acted")).unwrap_or_default().len();
    let cards = |side: &str| {
        world.files(&format!("{side}Inbox/Cards")).into_iter().filter(|path| path.ends_with(".md")).count()
    };
    eventually("the cards on the phone", || cards("../phone/") == 4);
    world.tick(&there(&online), "Approve");
    eventually("the first action, and its card filed on the phone", || {
        acted() == 1 && cards("../phone/") == 3
    });

    drop(awake);
    // A formatter on the server touches two cards, one before the tick and one after.
    let reformat = |card: &str| world.write(card, world.read(card) + "\n");
    reformat(&theirs_newer);
    std::thread::sleep(std::time::Duration::from_millis(1100));
    [&offline, &ours_newer, &theirs_newer].iter().for_each(|card| world.tick(&there(card), "Approve"));
    std::thread::sleep(std::time::Duration::from_millis(1100));
    reformat(&ours_newer);
    let awake = phone.start();
    eventually("the other actions", || acted() >= 4 && cards("") == 0 && cards("../phone/") == 0);
    eventually("the ledger on the phone", || {
        // It may arrive after the cards, or be in the midst of being replaced.
        std::fs::read_to_string(world.outside("phone/Loops/l/ledger.md"))
            .is_ok_and(|ledger| ledger.matches("| done |").count() == 4)
    });
    assert_has(format!("{:?}", world.files("Inbox/Done")), "sync-conflict");
    assert_eq!(
        (acted(), world.events().iter().filter(|event| *event == "started").count()),
        (4, 4),
        "{}",
        world.log()
    );

    // Both sides edit one card's action while the phone is away, and the phone ticks it. Another card is put off.
    let [edited, put_off] = ["five", "six"].map(|title| world.propose(title));
    eventually("two more cards on the phone", || {
        [&edited, &put_off].iter().all(|card| world.path(&there(card)).exists())
    });
    drop(awake);
    world.edit(&edited, "Do five", "Do it my way");
    world.edit(&there(&edited), "Do five", "Do it on Monday");
    world.tick(&there(&edited), "Approve");
    world.tick(&there(&put_off), "Later");
    let _awake = phone.start();
    eventually("the postponement", || world.events().contains(&"postponed".to_string()));
    eventually("a word on the edits", || {
        world.log().contains("different edits") || world.log().contains("edited; tick again")
    });
    assert_eq!(acted(), 4);
    assert_lacks(world.read("../given"), "five");

    // Taken back from the phone, by a tick on its record.
    let is_six = |path: &String| path.ends_with(".md") && world.read(path).contains("# six");
    let record = there(&world.files("Loops/l/records").into_iter().find(is_six).unwrap());
    eventually("its record on the phone", || {
        std::fs::read_to_string(world.path(&record)).is_ok_and(|text| text.contains("status: postponed"))
    });
    world.edit(&record, "reopen: false", "reopen: true");
    eventually("its card on the phone again", || {
        world
            .files("../phone/Inbox/Cards")
            .iter()
            .any(|path| path.contains("/six - ") && !path.ends_with(put_off.rsplit('/').next().unwrap()))
    });
}
