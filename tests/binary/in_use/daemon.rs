//! A daemon whose folders, program or helpers go away or hang.

use super::*;

fn wait_for_heartbeat(world: &World) {
    eventually("a heartbeat", || world.read(BOARD).contains("heartbeat: 2"));
}

#[test]
fn the_watch_outlasts_an_inbox_that_is_moved_away_and_back() {
    let (world, ticket) = with_ticket();
    let daemon = world.background(&["serve", "--verbose"]);
    wait_for_heartbeat(&world);
    // While it is stopped, no scan can see the inbox gone.
    daemon.signal("STOP");
    world.rename("Inbox", "Away");
    world.rename("Away", "Inbox");
    let scans = || world.log().matches("waiting for the next scan").count();
    let before = scans();
    daemon.signal("CONT");
    eventually("a scan", || scans() > before);
    std::thread::sleep(std::time::Duration::from_millis(500));

    world.tick(&ticket, "Execute");
    eventually("the action", || times_acted(&world) == 1);
    assert_eq!(world.cards("alert"), [""; 0]);
}

#[test]
fn it_exits_and_says_why_when_its_program_is_gone() {
    let (world, _) = with_ticket();
    fs::create_dir(world.outside("1.0")).unwrap();
    // By another process, since a file that this one has open for writing may be inherited, and then cannot run.
    assert!(
        std::process::Command::new("cp")
            .arg(env!("CARGO_BIN_EXE_loopvault"))
            .arg(world.outside("1.0/loopvault"))
            .status()
            .unwrap()
            .success()
    );
    let plain = world.command(&[]);
    let mut command = std::process::Command::new(world.outside("1.0/loopvault"));
    command.arg("serve").env_clear().envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let mut daemon =
        Background(command.stderr(fs::File::create(world.outside("log")).unwrap()).spawn().unwrap());
    wait_for_heartbeat(&world);

    fs::remove_dir_all(world.outside("1.0")).unwrap();
    eventually("its end", || daemon.0.try_wait().unwrap().is_some());
    assert_eq!(daemon.0.wait().unwrap().code(), Some(1));
    assert_has(world.log(), "exits to be restarted");
}

#[test]
fn a_token_command_that_hangs_delays_no_tick() {
    let (world, ticket) = with_ticket();
    let command = "echo >> \\\"$HOME/asked\\\"; sleep 600";
    world.configure(&format!("[api]\nlisten = \"127.0.0.1:0\"\ntoken = {{ command = \"{command}\" }}"));
    world.tick(&ticket, "Execute");
    let _daemon = world.background(&["serve"]);
    eventually("the action", || times_acted(&world) == 1);
    eventually("the notice", || world.log().contains("the API waits for the command that gives its token"));
    assert_lacks(world.log(), "ran out of time");
}

#[test]
fn timeout_bounds_a_secrets_command_and_the_start_of_an_mcp_server() {
    // Each would answer, and fail otherwise, if it were given its own limit.
    for (keys, config, said) in [
        ("allow_secrets: [S]", "[secrets]\nS = { command = \"sleep 20; exit 7\" }", "ran out of time"),
        ("allow_tools: [slow__*]", "[mcp.slow]\ncommand = [\"sleep\", \"20\"]", "did not answer within"),
    ] {
        let world = World::with_loop(&format!("timeout: 1s\n{keys}"), "Job.");
        world.configure(config);
        assert_ends(&world.run([]), "blocked", said);
    }
}
