//! `exec` and the sandbox: each grant lets its own thing through, and nothing else.

use crate::support::*;

fn shell(grants: &str) -> World {
    World::with_loop(&format!("allow_tools: [exec, read]\n{grants}"), "Job.")
}

/// Prints what a server on loopback serves, or fails.
fn fetch(world: &World) -> String {
    world.mock.page("/page", 200, "", "reached the network");
    format!("curl -sS --noproxy '*' {}/page", world.mock.url)
}

#[test]
fn the_shell_reads_what_is_granted_and_nothing_else() {
    let world = shell("allow_read: [Notes, ~/papers]");
    let closed =
        ["Private/x.md", "Notes/.git/config", ".obsidian/x.json", "../home/.ssh/id", "../lv/state/x"];
    closed.iter().for_each(|path| world.write(path, "dear diary"));
    world.write("../home/papers/p.txt", "a paper");
    std::os::unix::fs::symlink(world.path("Private"), world.path("Notes/door")).unwrap();
    let told = world.exec("cd \"$LOOPVAULT_VAULT\"; cat Notes/a.md ~/papers/p.txt; ls Notes");
    assert!(told.contains(PROMISE) && told.contains("a paper") && told.contains("a.md"), "{told}");
    for grant in ["[Notes]", "[.]"] {
        world.add_loop("l", &format!("allow_tools: [exec]\nallow_read: {grant}"), "Job.");
        let paths =
            if grant == "[.]" { closed[1..].join(" ") } else { closed.join(" ") + " Notes/door/x.md" };
        let told = world.exec(&format!("cd \"$LOOPVAULT_VAULT\"; cat Notes/a.md {paths} ../lv/config.toml"));
        assert!(
            told.contains(PROMISE) && !told.contains("dear diary") && !told.contains("base_url"),
            "{told}"
        );
    }
}

#[test_with::executable(python3)]
#[test]
fn the_shell_writes_in_scratch_and_granted_folders_and_never_in_the_vault() {
    require(&["python3"]);
    let world = shell("allow_write: [., ~/out]");
    world.write("../home/out/keep", "");
    assert_eq!(
        world.exec("echo a > here && mkdir d && mv here d && cp d/here ~/out/there && cat ~/out/there"),
        "a"
    );
    let attempts = "echo x > new.md; echo x >> Notes/a.md; rm Notes/a.md; mv Notes/a.md ~/out/; mkdir Notes/d; truncate -s 0 Notes/a.md; \
        ln Notes/a.md ~/out/hard && echo x >> ~/out/hard; ln -s \"$PWD/Notes/a.md\" ~/out/soft; echo x > ~/out/soft; echo x > ~/stray; \
        python3 -c \"import os; os.truncate('Notes/a.md', 0)\"; \
        python3 -c \"import os; os.open('Notes/a.md', os.O_RDONLY | os.O_TRUNC)\"; echo x > Loops/l/LOOP.md; echo tried";
    let before = (world.read("Notes/a.md"), world.read("Loops/l/LOOP.md"));
    assert_has(world.exec(&format!("cd \"$LOOPVAULT_VAULT\"; {attempts}")), "tried");
    assert_eq!((world.read("Notes/a.md"), world.read("Loops/l/LOOP.md")), before);
    assert!(
        ["new.md", "Notes/d", "../home/stray", "../home/out/a.md"]
            .iter()
            .all(|path| !world.path(path).exists())
    );
    assert!(
        files_under(&world.outside("lv/state")).iter().all(|file| !file.ends_with("here")),
        "the scratch folder is removed"
    );
}

#[test_with::executable(curl, python3)]
#[test]
fn the_network_needs_its_grant_and_local_sockets_stay_closed() {
    require(&["curl", "python3"]);
    let world = shell("allow_hosts: [127.0.0.1]");
    assert_has(world.exec(&fetch(&world)), "Error");
    assert!(world.mock.visits().is_empty());
    let world = shell("allow_network: true\nallow_write: [~/out]");
    assert_eq!(world.exec(&fetch(&world)), "reached the network");
    std::fs::create_dir_all(world.outside("home/out")).unwrap();
    let _listener = std::os::unix::net::UnixListener::bind(world.outside("home/out/socket")).unwrap();
    assert_has(
        world.exec("cd ~/out; python3 -c \"import socket; socket.socket(socket.AF_UNIX).connect('socket')\""),
        "not permitted",
    );
}

#[test_with::executable(curl)]
#[test]
fn a_listed_command_has_the_network_and_secrets_but_no_shell_and_no_more_files() {
    require(&["curl"]);
    let world =
        World::with_loop("allow_commands: [curl -sS, printenv, echo, cat]\nallow_secrets: [TOKEN]", "Job.");
    world.configure("[secrets]\nTOKEN = { command = \"echo invented-token-42\" }");
    assert_eq!(world.exec(&fetch(&world)), "reached the network");
    assert_eq!(world.exec("printenv TOKEN"), "(redacted)");
    assert!(world.exec("echo a; id $(id) | wc").starts_with("a; id $(id) | wc\n[There is no shell"));
    for refused in ["curl --version", "sh -c id", "echoes"] {
        assert_has(world.exec(refused), "not granted");
    }
    assert_lacks(world.exec(&format!("cat '{}'", world.path("loopvault.md").display())), "format");

    let world = shell("allow_commands: [curl]");
    assert_eq!(world.exec(&fetch(&world)), "reached the network");
    assert_has(world.exec(&format!("{} ; exit $?", fetch(&world))), "Error");
}

#[test]
fn the_environment_is_clean_and_the_parents_cannot_be_read() {
    let world = shell("allow_secrets: [TOKEN]");
    world.export("UNNAMED", "from the shell");
    world.configure("[secrets]\nTOKEN = { command = \"echo invented-token-42\" }");
    let told = world.exec("env; cat /proc/$PPID/environ; echo $TOKEN >&2");
    assert!(
        told.contains("TOKEN=(redacted)")
            && !told.contains("UNNAMED")
            && !told.contains("LOOPVAULT_HOME")
            && !told.contains("invented"),
        "{told}"
    );
}

#[test_with::executable(git, jq, python3)]
#[test]
fn ordinary_programs_work() {
    require(&["git", "jq", "python3"]);
    let world = shell("");
    let script = "git init -q r && cd r && echo '{\"a\":2}' > f && git add f && git -c user.name=n -c user.email=e@e.example commit -qm m && \
        git show HEAD:f | jq .a && python3 -c 'import json, ssl, subprocess, tempfile; tempfile.mkstemp(); subprocess.run([\"echo\", \"py\"])'";
    assert!(world.exec(script).starts_with("2\npy"), "{}", world.mock.last_result());
    assert_eq!(world.try_tool("exec", json!({"command": "ls", "workdir": "Notes"})), "a.md");
}

#[test_with::executable(ps)]
#[test]
fn exec_waits_for_its_command_and_a_timeout_takes_the_whole_group() {
    require(&["ps"]);
    let world = shell("allow_write: [~/out]");
    world.write("../home/out/pid", "");
    assert_eq!(world.exec("sleep 2; echo waited"), "waited");
    let told = world
        .try_tool("exec", json!({"command": "sleep 999 & echo $! > ~/out/pid; wait", "timeoutSeconds": 2}));
    assert_has(told, "It was killed after 2s");
    eventually("the child's end", || !is_alive(&world.read("../home/out/pid")));
}

/// Starts a job in a process group of its own, as `timeout` does.
const STRAY_JOB: &str = "set -m; sleep 999 & echo $! > ~/out/pid";

#[test_with::executable(ps)]
#[test]
fn a_job_in_its_own_group_ends_with_the_command_or_its_timeout() {
    require(&["ps"]);
    let world = shell("allow_write: [~/out]");
    for arguments in
        [json!({"command": STRAY_JOB}), json!({"command": format!("{STRAY_JOB}; wait"), "timeoutSeconds": 2})]
    {
        world.try_tool("exec", arguments);
        eventually("the job's end", || !is_alive(&world.read("../home/out/pid")));
    }
}

#[test_with::executable(ps)]
#[test]
fn a_command_and_its_jobs_end_when_loopvault_is_killed() {
    require(&["ps"]);
    let world = shell("allow_write: [~/out]");
    world.write("../home/out/pid", "");
    world.mock.script([call("exec", json!({"command": format!("{STRAY_JOB}; wait")}))]);
    let run = world.background(&["run", "l"]);
    eventually("the job's start", || world.read("../home/out/pid").ends_with('\n'));
    assert!(is_alive(&world.read("../home/out/pid")));
    drop(run);
    eventually("the job's end", || !is_alive(&world.read("../home/out/pid")));
}

#[test]
fn a_granted_folder_is_made_for_a_command_but_not_in_a_dry_run() {
    let world = shell("allow_write: [~/new/out, ~/log.txt, Drafts]");
    let command = "echo a > ~/new/out/a && cat ~/new/out/a";
    world.run_with(&["l", "--dry-run"], [call("exec", json!({"command": command})), say("Done.")]);
    assert!(!world.outside("home/new").exists());
    assert_eq!(world.exec(command), "a");
    assert!(!world.outside("home/log.txt").exists() && !world.path("Drafts").exists());
}

#[test_with::executable(python3)]
#[test]
#[cfg(target_os = "linux")]
fn a_command_can_truncate_its_own_files_where_landlock_covers_that() {
    require(&["python3"]);
    use landlock::{AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr};
    let strict = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    let told = shell("").exec("echo abc > f; python3 -c \"import os; os.truncate('f', 1)\" && cat f");
    assert_eq!(told == "a", strict.handle_access(AccessFs::Truncate).is_ok(), "{told}");
}

#[test]
fn one_long_line_of_output_can_be_read_to_its_end() {
    let world = shell("");
    let read_on = Step::Then(Box::new(|request| {
        let told = request["messages"].as_array().unwrap().last().unwrap()["content"].as_str().unwrap();
        let (path, offset) = told.split_once("path=").unwrap().1.split_once(" and offset=").unwrap();
        call("read", json!({"path": path, "offset": offset.trim_end_matches(".]").parse::<u32>().unwrap()}))
    }));
    let told = world.exec("printf '%060000d' 0");
    let command = format!("printf '%0{}dthe end' 0", told.find('\n').unwrap());
    world.run([call("exec", json!({"command": command})), read_on, say("Done.")]);
    assert_eq!(world.mock.last_result(), "the end");
}

#[test]
fn a_failing_command_is_an_error_but_a_silent_no_can_be_quoted() {
    let world = shell("");
    assert_ends(
        &world.run([call("exec", json!({"command": "echo broken >&2; exit 7"})), say("Sorry.")]),
        "failed",
        "Exit status 7",
    );
    world.edit("Loops/l/LOOP.md", "read]", "propose]");
    let propose = |quote| call("propose", json!({"title": "T", "evidence": [{"quote": quote}]}));
    let made_up = "the maintainers love this idea";
    world.run([
        call("exec", json!({"command": format!("echo {made_up}")})),
        propose(made_up),
        call("exec", json!({"command": "grep x /dev/null"})),
        propose("no output"),
        say("Done."),
    ]);
    assert_has(world.mock.told(2), "you typed it before you saw it");
    assert_has(world.read(&world.only("proposal")), "a command that the model wrote: grep x /dev/null");
}

#[test]
fn long_output_is_cut_and_can_be_read_on() {
    let world = shell("");
    let read_on = Step::Then(Box::new(|request| {
        let told = request["messages"].as_array().unwrap().last().unwrap()["content"].as_str().unwrap();
        let (path, offset) = told.split_once("path=").unwrap().1.split_once(" and offset=").unwrap();
        assert!(
            told.contains(&format!("\n{}\n[Cut", offset.trim_end_matches(".]").parse::<u32>().unwrap() - 1))
        );
        call("read", json!({"path": path, "offset": 20_000}))
    }));
    world.run([call("exec", json!({"command": "seq 20000"})), read_on, say("Done.")]);
    assert_eq!(world.mock.last_result(), "20000");
}

#[test]
#[cfg(target_os = "linux")]
fn a_gigabyte_from_a_command_a_file_or_a_page_costs_bounded_memory() {
    let world = World::with_loop(
        "allow_tools: [exec, read, web_fetch, search_notes]\nallow_hosts: [127.0.0.1]\nverify: grep VmHWM /proc/$PPID/status > peak",
        "Job.",
    );
    world.write("Notes/huge.md", "word ".repeat(100_000));
    std::fs::File::options().write(true).open(world.path("Notes/huge.md")).unwrap().set_len(1 << 30).unwrap();
    let report = world.run([
        call("exec", json!({"command": "yes | head -c 1000000000"})),
        call("read", json!({"path": "Notes/huge.md"})),
        call("search_notes", json!({"query": "word"})),
        call("web_fetch", json!({"url": format!("{}/endless", world.mock.url)})),
        say("Done."),
    ]);
    assert_ends(&report, "ok", "");
    assert_has(world.mock.last_result(), "Only the first 3 MB");
    let kilobytes: usize = world.read("Loops/l/peak").split_whitespace().nth(1).unwrap().parse().unwrap();
    assert!(kilobytes < 120_000 && world.mock.requests()[4].size < 200_000, "{kilobytes} kB");
}

#[test]
#[cfg(target_os = "linux")]
fn with_no_landlock_there_is_no_shell() {
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
    let world = shell("");
    assert_has(world.cli(&["check"]).out, "tested, and it holds");
    // This thread and its children see a kernel without Landlock.
    let (rules, architecture) =
        ([(libc::SYS_landlock_create_ruleset, vec![])].into(), std::env::consts::ARCH.try_into().unwrap());
    let filter = SeccompFilter::new(
        rules,
        SeccompAction::Allow,
        SeccompAction::Errno(libc::ENOSYS as u32),
        architecture,
    )
    .unwrap();
    seccompiler::apply_filter(&BpfProgram::try_from(filter).unwrap()).unwrap();
    assert_ends(&world.run([]), "blocked", "does not enforce Landlock");
    assert_eq!(world.cli(&["check"]).code, 1);
}

#[test]
fn check_warns_when_a_loop_can_read_notes_and_reach_any_host() {
    for (grants, warns) in [
        ("allow_hosts: \"*\"", true),
        ("allow_tools: [exec]\nallow_network: true", true),
        ("allow_commands: [curl]", true),
        ("allow_commands: [python3 -c]", true),
        ("allow_commands: [/usr/bin/curl -m 5]", true),
        ("allow_commands: [gh search]", false),
        ("allow_commands: [curl]\ndeny_tools: [exec]", false),
        ("allow_hosts: [a.example]", false),
        ("allow_hosts: \"*\"\nallow_read:", false),
    ] {
        let warnings = World::with_loop(grants, "Job.").json(&["check"])["warnings"].to_string();
        assert_eq!(warnings.contains("reach any host"), warns, "{grants}");
    }
}

#[test_with::executable(git)]
#[test]
fn a_commit_in_the_sandbox_prints_no_complaint() {
    let world = World::with_loop("allow_tools: [exec]", "Job.");
    let said = world.exec("git init -q -b main r && git -C r -c user.name=a -c user.email=a@example.org commit -q --allow-empty -m x && echo made");
    assert!(said.contains("made") && !said.contains("fatal"), "{said}");
}
