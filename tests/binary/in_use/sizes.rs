//! Input that is far too large, under a cap on memory and on processor time.

use super::*;

/// A process that passes either cap is killed, and then has no exit code.
fn capped(world: &World, arguments: &[&str]) -> Value {
    let plain = world.command(arguments);
    let mut command = std::process::Command::new("/bin/sh");
    command
        .args(["-c", "ulimit -d 400000; ulimit -t 20; exec \"$@\" --json", "sh"])
        .arg(plain.get_program())
        .args(arguments);
    command.env_clear().envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let ran = finish(command);
    serde_json::from_str(&ran.out).unwrap_or_else(|_| panic!("{ran:?}"))
}

#[test]
fn tool_arguments_that_only_open_brackets_are_refused() {
    for opening in ["[", "{\"a\":", "{\"path\":["] {
        let world = World::with_loop("", "Job.");
        world.mock.script([calls(&[("read", &opening.repeat(128_000 / opening.len()))]), say("Done.")]);
        let report = capped(&world, &["run", "l"]);
        assert_ends(&report, "failed", "nest more than 128 deep");
    }
}

#[test]
fn a_tag_with_very_many_attributes_gives_the_bare_text() {
    for attribute in [" a#", " a#=\">\"", "/a#"] {
        let world = World::new();
        world.add_loop(
            "l",
            &format!("allow_hosts: [\"{}\"]", world.mock.url.trim_start_matches("http://")),
            "Job.",
        );
        let attributes: String = (0..140_000).map(|n| attribute.replace('#', &n.to_string())).collect();
        world.mock.page(
            "/page",
            200,
            "content-type: text/html\r\n",
            format!("<html><body>The words.<p{attributes}>More.</p>"),
        );
        world
            .mock
            .script([call("web_fetch", json!({"url": format!("{}/page", world.mock.url)})), say("Done.")]);
        assert_ends(&capped(&world, &["run", "l"]), "ok", "");
        assert_has(world.mock.last_result(), "The words.");
    }
}

#[test]
fn a_table_of_very_many_rows_is_one_problem() {
    for section in ["Rubric\n| Criterion | Weight | Asks |", "Triage\n| Label | Keep | Means |"] {
        for row in ["| a# | 1 | b |\n", "| a | 1 | b |\n", "| | x | |\n", "|x|\n"] {
            let rows: String =
                (0..900_000 / (row.len() + 4)).map(|n| row.replace('#', &n.to_string())).collect();
            let world = World::with_loop("sources: [notes]", &format!("Job.\n## {section}\n|-|-|-|\n{rows}"));
            let problems = capped(&world, &["check"])["problems"].clone();
            assert_eq!(problems.as_array().unwrap().len(), 1, "{section} {row}");
            assert_has(problems, "there are more than 20");
        }
    }
}
