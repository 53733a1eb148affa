//! `service`, against a `systemctl` that starts a unit's command with only the unit's variables.
#![cfg(target_os = "linux")]

use std::process::Command;

use crate::support::*;

const UNITS: &str = "../home/.config/systemd/user";

/// A daemon ends when its pid file goes, which is at the latest with the test's folder.
const SYSTEMCTL: &str = r#"#!/usr/bin/env python3
import os, shlex, subprocess, sys
home, words = os.environ["HOME"], sys.argv[1:]
print(*words, file=open(home + "/told", "a"))
verb, unit = words[1], words[-1]
running = f"{home}/{unit}.running"
if verb == "is-active":
    sys.exit(not os.path.exists(running))
if verb in ("disable", "restart") and os.path.exists(running):
    pid = open(running).read()
    os.remove(running)
    subprocess.run(["sh", "-c", "while ps -o stat= -p $0 | grep -qv Z; do sleep 0.05; done", pid])
if verb in ("start", "restart") and not os.path.exists(home + "/dies"):
    variables, command = {"HOME": home}, ["sleep", "300"]
    for line in open(f"{home}/.config/systemd/user/{unit}").read().replace("%%", "%").splitlines():
        name, _, value = line.partition("=")
        if name == "Environment":
            variables.update([shlex.split(value)[0].split("=", 1)])
        if name == "ExecStart":
            command = shlex.split(value.replace("$$", "$"))
    open(running, "w").close()
    keep = '"$@" & while [ -e "$0" ]; do sleep 0.1; done; kill $!; wait'
    quiet = dict(stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    child = subprocess.Popen(["sh", "-c", keep, running, *command], env=variables, start_new_session=True, **quiet)
    print(child.pid, file=open(running, "w"))
"#;

fn world() -> World {
    require(&["python3", "ps"]);
    let world = World::with_loop("model: lab/m", "Job.");
    world.install("systemctl", SYSTEMCTL);
    world.install("loginctl", "#!/bin/sh\necho Linger=no\n");
    world.export("LAB_KEY", "sk-only-in-this-shell");
    world.write("../key", "sk-in-a-file");
    world.configure(&format!(
        "[providers.lab]\nbase_url = \"{}\"\nkey = {{ file = {:?} }}",
        world.mock.url,
        world.outside("key")
    ));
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
    for warning in ["wrote a heartbeat", "enable-linger", "no notification target"] {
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
    assert_lacks(unit, "sk-");
    assert_eq!(ran.code, 0, "{ran:?}");
    assert_has(world.read("../home/told"), "--user enable loopvault-monitor.timer");
    world
}

#[test_with::executable(python3, ps)]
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

#[test_with::executable(python3, ps)]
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

#[test_with::executable(python3, ps)]
#[test]
fn an_unreadable_unit_is_an_error_and_not_a_missing_service() {
    let world = world();
    std::fs::create_dir_all(world.path(UNITS)).unwrap();
    std::os::unix::fs::symlink("loopvault.service", world.path(UNITS).join("loopvault.service")).unwrap();

    assert_has(world.cli(&["service", "status"]).err, "loopvault.service: cannot read it");
}

#[test_with::executable(python3, ps)]
#[test]
fn installing_fails_until_the_service_itself_finds_every_key_and_status_repeats_that() {
    let world = world();
    world.edit("../lv/config.toml", &format!("file = {:?}", world.outside("key")), "env = \"LAB_KEY\"");
    world.add_loop("other", "allow_secrets: [TOKEN]\nmodel: mock/m", "Job.");
    world.configure("[secrets]\nTOKEN = { env = \"LAB_KEY\" }\n[notify.phone]\nwebhook = { env = \"HOOK\" }");
    world.export("HOOK", &world.mock.url);
    assert_eq!(world.cli(&["check"]).code, 0);

    for verb in ["install", "status"] {
        let ran = world.cli(&["service", verb]);
        assert_eq!(ran.code, 1);
        for words in [
            "the key for `lab` is missing",
            "the secret TOKEN",
            "[notify.phone]",
            "does not get your shell's",
        ] {
            assert_has(&ran.out, words);
        }
    }

    world.write("../key", &world.mock.url);
    for name in ["LAB_KEY", "HOOK"] {
        world.edit(
            "../lv/config.toml",
            &format!("env = \"{name}\""),
            &format!("file = {:?}", world.outside("key")),
        );
    }
    assert_eq!(world.cli(&["service", "install"]).code, 0);
    let status = world.json(&["service", "status"]);
    assert!(status["services"].as_array().unwrap().iter().all(|it| it["proven"].is_string()), "{status}");
}

#[test_with::executable(python3, ps)]
#[test]
fn a_service_that_never_starts_is_no_success() {
    let world = world();
    world.write("../home/dies", "");
    let ran = world.cli(&["service", "install", "--only", "daemon"]);
    assert!(
        ran.code == 1 && ran.out.contains("has not been heard from") && ran.out.contains("journalctl"),
        "{ran:?}"
    );
}

#[test_with::executable(python3, ps)]
#[test]
fn the_service_gets_claude_codes_folder_and_a_proxy_but_no_token_or_password() {
    let world = world();
    world.add_loop("l", "model: claude-code/sonnet", "Job.");
    world.install("claude", "#!/bin/sh\ntest -n \"$CLAUDE_CONFIG_DIR$CLAUDE_CODE_OAUTH_TOKEN\"\n");
    world.export("CLAUDE_CODE_OAUTH_TOKEN", "sk-ant-oat01-invented");
    assert_has(world.cli(&["service", "install"]).out, "claude setup-token");

    world.export("CLAUDE_CONFIG_DIR", "/elsewhere");
    world.export("http_proxy", &world.mock.url);
    world.export("https_proxy", &world.mock.url.replace("//", "//me:sk-password@"));
    let ran = world.cli(&["service", "install"]);
    assert!(ran.code == 0 && ran.out.contains("https_proxy has a password"), "{ran:?}");
    let unit = world.read(&format!("{UNITS}/loopvault.service"));
    assert!(unit.contains("http_proxy=") && !unit.contains("sk-"), "{unit}");
}
