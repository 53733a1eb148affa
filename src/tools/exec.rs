//! `exec`: a listed command with no shell, or any command line if the shell is open. Always in the sandbox.

use std::path::Path;
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;

use super::{Grants, Origin, Outcome, Tools};
use crate::agent::ToolSpec;
use crate::sys::process::{self, Finished};
use crate::sys::{Result, clock, sandbox, text};

/// Passed on with the network, since a machine that has them cannot reach it without them.
const NETWORK_VARIABLES: [&str; 9] = [
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "CURL_CA_BUNDLE",
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "NO_PROXY",
    "https_proxy",
    "http_proxy",
    "no_proxy",
];

pub fn spec(grants: &Grants) -> ToolSpec {
    let shell = grants.opens_shell().then(|| {
        format!(
            "Run a shell command and wait for it. It cannot write in the vault ($LOOPVAULT_VAULT){}.",
            if grants.network { "" } else { " or use the network" }
        )
    });
    let listed = (!grants.commands.is_empty()).then(|| {
        format!("These run with the network and no shell (no pipes): {} ….", grants.commands.join(" …, "))
    });
    let description = shell
        .into_iter()
        .chain(listed)
        .chain(["It starts in your scratch folder.".to_string()])
        .collect::<Vec<_>>()
        .join(" ");
    ToolSpec::new(
        "exec",
        &description,
        json!({"command": {"type": "string"}, "workdir": {"type": "string"}, "timeoutSeconds": {"type": "integer"}}),
        &["command"],
    )
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Arguments {
    command: String,
    #[serde(default)]
    workdir: String,
    #[serde(alias = "timeout")]
    timeout_seconds: Option<f64>,
}

pub fn exec(
    tools: &mut Tools,
    Arguments { command, workdir, timeout_seconds }: Arguments,
    time_left: Duration,
) -> Result<Outcome, String> {
    let asked = timeout_seconds
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .filter(|asked| !asked.is_zero());
    let timeout = asked.map_or(time_left, |asked| asked.min(time_left));
    let own = tools.reach.scratch.join(workdir.trim());
    let folder = tools
        .reach
        .for_reading(&if own.is_dir() { own.to_string_lossy() } else { workdir.as_str().into() })?
        .real;
    if !folder.is_dir() {
        return Err(format!("`{workdir}` is not a folder"));
    }
    let needs_shell = has_operator(&command);
    let (done, mut notice) = match listed(&tools.grants.commands, &command)
        .filter(|_| !(needs_shell && tools.grants.opens_shell()))
    {
        Some(argv) => (
            tools.confined(&argv, true, &folder, timeout),
            needs_shell
                .then(|| "There is no shell: pipes, variables and the like were passed as text.".to_string()),
        ),
        None if tools.grants.opens_shell() => (tools.shell(&command, &folder, timeout), None),
        None => {
            return Err(format!(
                "that command is not granted. It must start with one of: {}",
                tools.grants.commands.join(", ")
            ));
        }
    };
    let done = done.map_err(|error| error.summary())?;
    let text = [done.stdout.trim_end(), done.stderr.trim_end()]
        .into_iter()
        .filter(|part| !part.is_empty())
        .collect::<Vec<_>>()
        .join("\n");
    // `grep` and its kind say "nothing" with a silent 1.
    let is_error = !(done.code() == Some(0) || (done.code() == Some(1) && text.is_empty()));
    let ending = match done.code() {
        Some(0) => None,
        Some(code) => Some(format!("Exit status {code}.")),
        None if done.status.is_none() => {
            Some(format!("It was killed after {}.", clock::show_duration(timeout)))
        }
        None => Some("It was killed by a signal.".to_string()),
    };
    let cut = done.cut.then(|| "Output past 1 MB was dropped; filter it, or send it to a file.".to_string());
    notice = Some([ending, cut, notice].into_iter().flatten().collect::<Vec<_>>().join(" "))
        .filter(|notice| !notice.is_empty());
    let seen = if is_error {
        Some(done.stdout).filter(|stdout| !stdout.trim().is_empty())
    } else {
        Some(text.clone())
    };
    let origin = Origin::Other(format!("the output of {}", text::clip(&text::one_line(&command), 100)));
    Ok(Outcome {
        text,
        notice,
        seen: seen.map(|seen| (origin, seen)).into_iter().collect(),
        is_error,
        change: None,
    })
}

impl Tools {
    /// Runs a command line in the sandbox, under these grants.
    pub fn shell(&self, command: &str, folder: &Path, timeout: Duration) -> Result<Finished> {
        // Models and skills write for bash, where there is one.
        let shell = if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" };
        self.confined(&[shell, "-c", command].map(String::from), self.grants.network, folder, timeout)
    }

    fn confined(&self, argv: &[String], network: bool, folder: &Path, timeout: Duration) -> Result<Finished> {
        let (mut helper, scratch) = (sandbox::helper()?, &self.reach.scratch);
        process::clean_environment(&mut helper, &self.secrets);
        // A relative entry would let a file in the scratch folder pass for a listed command.
        helper
            .env("PATH", std::env::join_paths(process::search_path()).unwrap_or_default())
            .current_dir(folder);
        helper
            .env("LOOPVAULT_VAULT", self.reach.vault.root())
            .env("TMPDIR", scratch)
            .env("GIT_TERMINAL_PROMPT", "0");
        // The home folder is closed, so programs keep their own files here.
        for (name, place) in [
            ("XDG_CONFIG_HOME", ".config"),
            ("XDG_CACHE_HOME", ".cache"),
            ("XDG_STATE_HOME", ".state"),
            ("XDG_DATA_HOME", ".data"),
            ("GIT_CONFIG_GLOBAL", ".gitconfig"),
            ("npm_config_cache", ".npm"),
        ] {
            helper.env(name, scratch.join(place));
        }
        helper.envs(
            NETWORK_VARIABLES
                .iter()
                .filter(|_| network)
                .filter_map(|name| Some((name, std::env::var_os(name)?))),
        );
        let policy = self.reach.policy(network, !self.is_dry);
        self.make_granted_folders(&policy);
        let done = sandbox::run(helper, &policy, argv, timeout)?;
        let clean = |output: &str| match output.len() >= process::OUTPUT_LIMIT {
            true => self.redactor.clean_head(output),
            false => self.redactor.clean(output),
        };
        Ok(Finished { stdout: clean(&done.stdout), stderr: clean(&done.stderr), ..done })
    }

    /// A command could not make them, since it may not write in their parents. A name with an
    /// ending may be meant for a file.
    fn make_granted_folders(&self, policy: &sandbox::Policy) {
        let granted = self.grants.write.iter().filter_map(|grant| self.reach.granted(grant).ok());
        for place in
            granted.filter(|place| policy.write.contains(&place.real) && place.real.extension().is_none())
        {
            // If this fails, the command that needs the folder says so.
            let _ = std::fs::create_dir_all(place.real);
        }
    }

    /// Gives git in the sandbox the owner's name and address, and nothing else of their config.
    pub fn lend_git_identity(&self) {
        let git = |arguments: &[&str]| {
            let mut command = std::process::Command::new("git");
            command.arg("config").args(arguments).current_dir(&self.reach.scratch);
            process::run(command, vec![], Duration::from_secs(10)).ok().filter(|done| done.code() == Some(0))
        };
        for key in ["user.name", "user.email"] {
            git(&["--global", "--includes", key])
                .and_then(|found| git(&["--file", ".gitconfig", key, found.stdout.trim()]));
        }
    }
}

/// The command's words, if they start with those of a listed command.
fn listed(commands: &[String], command: &str) -> Option<Vec<String>> {
    let argv = shlex::split(command)?;
    commands
        .iter()
        .filter_map(|listed| shlex::split(listed))
        .any(|prefix| !prefix.is_empty() && argv.starts_with(&prefix))
        .then_some(argv)
}

/// Whether a shell would make something of this line besides its words.
fn has_operator(command: &str) -> bool {
    let (mut quote, mut chars) = (None, command.trim().chars());
    while let Some(c) = chars.next() {
        match (quote, c) {
            (Some(open), c) if c == open => quote = None,
            (None, '\'' | '"') => quote = Some(c),
            (None | Some('"'), '\\') => drop(chars.next()),
            (None, '|' | '&' | ';' | '<' | '>' | '\n') | (None | Some('"'), '$' | '`') => return true,
            _ => {}
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listed_command_matches_by_whole_words() {
        let commands = ["gh search".to_string(), String::new()];
        assert_eq!(listed(&commands, "gh  search 'a b'").unwrap(), ["gh", "search", "a b"]);
        for other in [
            "gh searchx",
            "gh",
            "./gh search",
            "X=1 gh search",
            "gh repo delete search",
            "gh search 'open",
            "",
        ] {
            assert_eq!(listed(&commands, other), None, "{other}");
        }
    }

    #[test]
    fn operators_count_only_where_a_shell_would_see_them() {
        assert!(["a | b", "a \"$B\"", "a; b", "a\nb"].into_iter().all(has_operator));
        assert!(!["a 'b|c $d'", "a \"b;c\"", "a \\$b"].into_iter().any(has_operator));
    }
}
