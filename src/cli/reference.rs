//! Generates `docs/reference.md` from the command line's definition and the table of keys.

use clap::CommandFactory;

use super::Cli;
use crate::app::templates::TEMPLATES;
use crate::contract::keys::{Scope, TABLE};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/reference.md");

fn arguments(command: &clap::Command) -> String {
    let shown = command.get_arguments().filter(|it| it.get_id() != "help" && it.get_id() != "version");
    let own = shown.filter(|it| !it.is_global_set() || command.get_name() == "loopvault");
    let rows: String = own.map(|it| format!("| `{it}` | {} |\n", it.get_help().unwrap())).collect();
    if rows.is_empty() { rows } else { format!("\n| Argument | Meaning |\n|---|---|\n{rows}") }
}

fn commands(command: &clap::Command) -> String {
    let shown = command.get_subcommands().filter(|it| !it.is_hide_set() && it.get_name() != "help");
    let section = |it: &clap::Command| {
        let usage = it.clone().render_usage().to_string().replace("Usage: ", "");
        format!("\n### `{usage}`\n\n{}.\n{}{}", it.get_about().unwrap(), arguments(it), commands(it))
    };
    shown.map(section).collect()
}

fn keys(place: Scope) -> String {
    let rows = TABLE.iter().filter(|row| row.place == place).map(|row| {
        let default = if row.default.is_empty() { String::new() } else { format!("`{}`", row.default) };
        format!("| `{}` | {} | {default} | {} |\n", row.name, row.kind.wanted(), row.help)
    });
    format!("| Key | Value | Default | Meaning |\n|---|---|---|---|\n{}", rows.collect::<String>())
}

fn page() -> String {
    let mut cli = Cli::command();
    cli.build();
    let templates: String =
        TEMPLATES.iter().map(|it| format!("| `{}` | {} |\n", it.name, it.about)).collect();
    format!(
        "# Reference\n\n<!-- Generated. To rewrite it: UPDATE_REFERENCE=1 cargo test reference -->\n\n\
         ## Commands\n\nExit status: 0 fine (`ok`, `skipped`), 1 the work failed or a check found a fault, 2 wrong usage, 3 not answered yet. \
         [Formats](formats.md#json) lists what `--json` prints.\n{}{}\n\
         ## Templates\n\n| Name | What it is |\n|---|---|\n{templates}\n\
         ## Settings\n\nThese count only in `loopvault.md`.\n\n{}\n\
         ## Knobs\n\nEach of `loopvault.md`, `LOOP.md`, `prompt.md`, `prompt-NAME.md` and `--set` overrides those before it. \
         `param_NAME` is a knob of the loop's own, given to the model and to scripts. \
         `model_STAGE` is the model for [one stage](loops.md#a-model-or-tools-for-one-stage).\n\n{}\n\
         ## Contract keys\n\nThese count only in `LOOP.md`. So does `tools_STAGE`, which narrows the tools of one stage.\n\n{}",
        arguments(&cli),
        commands(&cli),
        keys(Scope::Setting),
        keys(Scope::Knob),
        keys(Scope::Contract),
    )
}

#[test]
fn the_reference_is_current() {
    if std::env::var_os("UPDATE_REFERENCE").is_some() {
        std::fs::write(PAGE, page()).unwrap();
    }
    assert!(std::fs::read_to_string(PAGE).unwrap() == page(), "run UPDATE_REFERENCE=1 cargo test reference");
}
