//! `service`, against a `systemctl` that only writes down what it is told.
#![cfg(target_os = "linux")]

use std::process::Command;

use crate::support::*;

const UNITS: &str = "../home/.config/systemd/user";

fn world() -> World {
    let world = World::with_loop("model: anthropic/claude-sonnet-5-5", "Job.");
    world.install("systemctl", "#!/bin/sh\necho \"$@\" >> \"$HOME/told\"\n");
    world.install("loginctl", "#!/bin/sh\necho Linger=no\n");
    world.export("ANTHROPIC_API_KEY", "sk-only-in-this-shell");
    world
}

/// Installs the service from awkward paths, and checks all that needs no systemd.
fn installed_awkwardly() -> World {
    let world = world();
    let (vault, program) = (world.outside("100% $HOME \"x\""), world.outside("my programs"));
    std::fs::rename(world.path(""), &vault).and_then(|()| std::fs::create_dir(world.path(""))).unwrap();
    std::fs::copy(env!("CARGO_BIN_EXE_loopvault"), &program).unwrap();
    let mut install = Command::new("sh");
    install
        .args(["-c", "sleep 0.2; exec \"$0\" service install --vault \"$1\""])
        .args([&program, &vault])
        .env_clear();
    install.envs(world.command(&[]).get_envs().filter_map(|(name, value)| Some((name, value?))));
    let ran = finish(install);
    for warning in
        ["ANTHROPIC_API_KEY is read from the environment", "enable-linger", "no notification target"]
    {
        assert_has(&ran.out, warning);
    }
    let unit = world.read(&format!("{UNITS}/loopvault.service"));
    assert_has(
        &unit,
        &format!(
            "my programs\" \"--vault\" \"{}100%% $$HOME \\\"x\\\"\" \"serve\"",
            world.outside("").display()
        ),
    );
    assert_lacks(unit, "sk-only");
    assert_has(world.read("../home/told"), "--user enable loopvault-monitor.timer");
    world
}

#[test]
fn the_units_quote_awkward_paths_and_hold_no_key() {
    installed_awkwardly();
}

#[test_with::env(LOOPVAULT_TEST_PROGRAMS)]
#[test]
fn the_units_are_valid_with_awkward_paths_and_hold_no_key() {
    let world = installed_awkwardly();
    let analyze = real_program("systemd-analyze");
    let mut verify = Command::new(analyze);
    verify.args(["verify", "--recursive-errors=no"]).args(files_under(&world.path(UNITS)));
    let verified = finish(verify);
    assert_eq!((verified.code, verified.err.as_str()), (0, ""));
}

#[test]
fn each_part_is_installed_and_removed_by_itself() {
    let world = world();
    assert_eq!(world.cli(&["service", "status"]).code, 1);
    world.cli(&["service", "install"]);
    assert_eq!((world.cli(&["service", "status"]).code, world.files(UNITS).len()), (0, 3));
    world.cli(&["service", "uninstall", "--only", "daemon"]);
    let services = &world.json(&["service", "status"])["services"];
    assert_eq!((&services[0]["installed"], &services[1]["active"]), (&json!(false), &json!(true)));
    assert_has(world.read("../home/told"), "--user disable --now loopvault.service");
    world.install("systemctl", "#!/bin/sh\necho Failed to connect to bus >&2; exit 1\n");
    let failed = world.cli(&["service", "install"]);
    assert!(failed.code == 1 && failed.out.contains("Failed to connect to bus"), "{failed:?}");
    assert_eq!((world.cli(&["service", "uninstall"]).code, world.files(UNITS).len()), (0, 0));
}

#[test]
fn an_unreadable_unit_is_an_error_and_not_a_missing_service() {
    let world = world();
    std::fs::create_dir_all(world.path(UNITS)).unwrap();
    std::os::unix::fs::symlink("loopvault.service", world.path(UNITS).join("loopvault.service")).unwrap();

    assert_has(world.cli(&["service", "status"]).err, "loopvault.service: cannot read it");
}

#[test]
fn installing_warns_of_a_loop_whose_keys_cannot_be_checked() {
    let world = world();
    world.add_loop("other", "allow_secrets: [ABSENT_TOKEN]", "Job.");

    assert_has(&world.json(&["service", "install"])["warnings"], "ABSENT_TOKEN");
}
