//! Tickets beyond scripts: a command as shown, and an agent under the `action_*` grants.

use std::process::Command;

use crate::support::*;

const AGENT: &str = "Job.\n## Action\nSubmit it.";

fn execute(world: &World, ticket: &str, steps: impl IntoIterator<Item = Step>) -> String {
    world.mock.script(steps);
    world.tick(ticket, "Execute");
    let said = world.sweep();
    world.mock.assert_played(&json!(said));
    world.events().pop().unwrap()
}

fn exec(command: &str) -> Step {
    call("exec", json!({"command": command}))
}

#[test]
fn a_command_runs_exactly_as_shown_with_no_model_and_only_the_actions_grants() {
    let world = World::with_loop("action_tools: [exec]\naction_write: [~/out]", "Job.");
    world.write("../home/out/keep", "");
    let command = "cat > ~/out/made <<'END'\n`a` $b ```\nEND\ncat \"$LOOPVAULT_VAULT/Notes/a.md\" >> ~/out/made; echo made it";
    world.try_tool("propose", json!({"title": "T", "command": command}));
    assert!(!world.mock.tools(0).contains(&"exec".into()));
    let ticket = world.approve(&world.only("proposal"));
    for part in
        [&format!("````text\n{command}\n````"), "exactly as shown", "- May write: ~/out", "no network"]
    {
        assert_has(world.read(&ticket), part);
    }
    assert_eq!(execute(&world, &ticket, []), "done");
    assert_eq!(world.read("../home/out/made"), "`a` $b ```\n");
    assert_has(world.read("Loops/l/ledger.md"), "| made it |");
}

#[test]
fn a_proposal_has_an_action_or_a_command_and_only_where_the_contract_allows() {
    let both = json!({"title": "T", "action": "a", "command": "c"});
    assert_has(World::with_loop("action_tools: [exec]", AGENT).try_tool("propose", both.clone()), "not both");
    let world = World::with_loop("", "Job.");
    world.try_tool("propose", both);
    assert_has(world.read(&world.only("proposal")), "Nothing runs.");
}

#[test]
fn an_agent_has_the_actions_grants_and_ends_with_an_address_that_it_saw() {
    let world = World::with_loop("action_commands: [pr, echo]\nallow_hosts: [a.example]", AGENT);
    world.install("pr", "#!/bin/sh\necho Created https://forge.example/pull/143.\n");
    let ticket = world.approve(&world.propose("it"));
    assert_has(world.read(&ticket), "> Submit it.");
    let done = |url| call("done", json!({"outcome": "submitted", "url": url}));
    let steps = [
        call("read", json!({"path": "Notes/a.md"})),
        exec("echo https://forge.example/pull/9"),
        done("https://forge.example/pull/9"),
        exec("pr"),
        done("https://forge.example/pull/14"),
        done("https://forge.example/pull/143"),
    ];
    assert_eq!(execute(&world, &ticket, steps), "done");
    assert_eq!(world.mock.tools(0), ["read", "ls", "exec", "done", "fail"]);
    let told = world.mock.told(5);
    assert!(
        told.contains("# The exact text\nDo it")
            && told.contains("is not granted")
            && told.matches("no tool showed you").count() == 2,
        "{told}"
    );
    assert_has(world.read("Loops/l/ledger.md"), "| done | it | submitted https://forge.example/pull/143 |");
}

#[test]
fn an_agent_that_does_not_say_done_is_failed_or_unknown_and_never_run_again() {
    for (steps, event) in [
        (vec![exec("true"), call("fail", json!({"reason": "no access"}))], "failed"),
        (vec![http(403, "{}")], "failed"),
        (vec![exec("true"), say("I submitted it.")], "unknown"),
        (vec![exec("true"), http(403, "{}")], "unknown"),
    ] {
        let world = World::with_loop("action_tools: [exec]", AGENT);
        assert_eq!(execute(&world, &world.approve(&world.propose("it")), steps), event);
        world.sweep();
        world.mock.assert_played(&json!(event));
        assert_has(world.read(&world.only("alert")), "Nothing is tried again by itself");
    }
}

#[test_with::executable(git, curl)]
#[test]
fn link_finder_goes_from_discovery_to_a_pushed_branch() {
    require(&["git", "curl"]);
    let world = World::new();
    let git = |arguments: &str| {
        let ran = finish({
            let mut command = Command::new("sh");
            command
                .args(["-c", arguments])
                .current_dir(world.outside("home"))
                .env("HOME", world.outside("home"))
                .env_remove("XDG_CONFIG_HOME");
            command
        });
        assert_eq!(ran.code, 0, "{ran:?}");
        ran.out
    };
    git(
        "git config --global user.name 'The Owner' && git config --global user.email owner@e.example && git init -q -b main seed && cd seed && \
        echo '# Agents' > README.md && git add . && git commit -qm first && git clone -q --bare . ../list.git",
    );
    let port = free_port();
    let daemon = format!("{}/git-daemon", git("git --exec-path").trim());
    let arguments = [
        "--listen=127.0.0.1",
        &format!("--port={port}"),
        "--export-all",
        "--enable=receive-pack",
        &format!("--base-path={}", world.outside("home").display()),
    ];
    let _remote =
        Background(Command::new(daemon).args(arguments).stderr(std::process::Stdio::null()).spawn().unwrap());
    eventually("the git remote", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());

    let (site, policy) = (&world.mock.url, "Additions are welcome, your own included.");
    world.mock.page("/search", 200, "", format!("{site}/list"));
    world.mock.page("/list", 200, "content-type: text/html\r\n", format!("<h1>Agents</h1><p>{policy}</p>"));
    world.mock.page("/pulls", 201, "", format!("{site}/list/pull/143"));
    world.install("gh", &format!("#!/bin/sh\ncase $1 in search) to=search ;; *) to=pulls ;; esac\nexec curl -sS --noproxy '*' -H \"token: $GITHUB_TOKEN\" {site}/$to\n"));
    world.configure("[secrets]\nGITHUB_TOKEN = { command = \"echo invented-token-42\" }");
    world.write("Blog/Published/Costs.md", "What agents cost.");
    world.cli(&["new", "l", "--template", "link-finder"]);
    world.edit("Loops/l/LOOP.md", "[github.com,", "[127.0.0.1,");

    let line = "- [Costs](https://blog.example/costs)";
    let evidence = ["Accepts PRs", "Fits", "No duplicate", "Active"]
        .map(|criterion| json!({"criterion": criterion, "score": 8, "quote": policy}));
    let fields = json!({"target": format!("{site}/list"), "article": "https://blog.example/costs", "proposal": "Under Agents"});
    world.at("2027-03-01T03:00:00Z").cli(&["serve", "--once"]);
    world.mock.script([
        exec("gh search repos awesome agents"),
        say("One candidate."),
        call("web_fetch", json!({"url": format!("{site}/list")})),
        say(policy),
        call("propose", json!({"title": "Costs in Agents", "summary": "It fits.", "fields": fields, "evidence": evidence, "action": line})),
        say("Proposed one."),
    ]);
    assert_has(world.at("2027-03-01T04:01:00Z").cli(&["serve", "--once"]).out, "ok l/2027-03-01 (1 card");
    assert_eq!(world.files("Loops/l/runs").len(), 4);
    let ticket = world.approve(&world.only("proposal"));
    assert_eq!(git("git -C list.git branch --format='%(refname:short)'"), "main\n");

    let steps = [
        exec(&format!(
            "git clone -q git://127.0.0.1:{port}/list.git && cd list && git checkout -qb costs && echo '{line}' >> README.md && git commit -qam 'Add Costs'"
        )),
        call("exec", json!({"command": "git push -q origin costs && gh pr create", "workdir": "list"})),
        call("done", json!({"outcome": "submitted", "url": format!("{site}/list/pull/143")})),
    ];
    assert_eq!(execute(&world, &ticket, steps), "done", "{}", world.mock.told(2));
    assert_eq!(
        git("git -C list.git log -1 --format=%an costs; git -C list.git show costs:README.md"),
        format!("The Owner\n# Agents\n{line}\n")
    );
    assert_has(world.read("Loops/l/ledger.md"), "| done | Costs in Agents | submitted ");
    assert_eq!(world.mock.visits().pop().unwrap().headers["token"], "invented-token-42");
}
