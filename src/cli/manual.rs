//! Shell completions and man pages, from the command line's definition.

use std::path::Path;

use super::output;
use super::session::CommandResult;
use crate::sys::Context;

/// Without the hidden commands, which a completion script would offer.
fn public(all: &clap::Command) -> clap::Command {
    clap::Command::new("loopvault")
        .about(all.get_about().cloned().unwrap_or_default())
        .version(env!("CARGO_PKG_VERSION"))
        .args(all.get_arguments().cloned())
        .subcommands(all.get_subcommands().filter(|command| !command.is_hide_set()).cloned())
}

pub fn completions(cli: &clap::Command, shell: clap_complete::Shell) -> CommandResult {
    let mut script = vec![];
    clap_complete::generate(shell, &mut public(cli), "loopvault", &mut script);
    output::line(String::from_utf8_lossy(&script).trim_end());
    Ok(true)
}

/// One for each command.
pub fn pages(cli: &clap::Command, folder: &Path) -> CommandResult {
    clap_mangen::generate_to(public(cli), folder).about(folder.display(), "write the man pages")?;
    Ok(true)
}
