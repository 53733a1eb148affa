//! A call that was refused only because a grant is missing.

use url::{Host, Url};

use super::grants::Grants;
use crate::agent::Call;

#[derive(Debug, Clone, PartialEq)]
pub enum Denial {
    /// `entry` is the program, with its subcommand if it seems to have one.
    Command {
        program: String,
        entry: String,
    },
    Host(String),
    Read(String),
    Write(String),
}

impl Denial {
    pub(super) fn of_command(command: &str) -> Option<Self> {
        let words =
            shlex::split(command).unwrap_or_else(|| command.split_whitespace().map(String::from).collect());
        let mut words = words.iter().skip_while(|word| word.contains('='));
        let path = words.next()?;
        let is_subcommand = |word: &&String| {
            word.starts_with(|c: char| c.is_ascii_lowercase())
                && word.chars().all(|c| c.is_ascii_lowercase() || c == '-')
        };
        let entry =
            words.next().filter(is_subcommand).map_or(path.clone(), |second| format!("{path} {second}"));
        Some(Self::Command { program: path.rsplit('/').next()?.to_string(), entry })
    }

    /// `None` for an address that the owner should not be advised to grant.
    pub(super) fn of_address(url: &Url) -> Option<Self> {
        let host = url.host().filter(|_| matches!(url.scheme(), "http" | "https"))?;
        let is_link_local = matches!(host, Host::Ipv4(address) if address.is_link_local());
        (!is_link_local)
            .then(|| Self::Host(url.port().map_or(host.to_string(), |port| format!("{host}:{port}"))))
    }

    /// For a tool that is not offered, if a first command or host would bring it.
    pub fn of_unoffered(call: &Call, grants: &Grants) -> Option<Self> {
        let any = || vec!["*".to_string()];
        let wider = Grants { commands: any(), hosts: any(), ..grants.clone() };
        let argument = |name| call.arguments.get(name)?.as_str().filter(|_| wider.offers(&call.name));
        match call.name.as_str() {
            "exec" => Self::of_command(argument("command")?),
            "web_fetch" => Self::of_address(&Url::parse(argument("url")?).ok()?),
            _ => None,
        }
    }

    /// The same for each rewording of a call.
    pub fn subject(&self) -> &str {
        match self {
            Self::Command { program: subject, .. }
            | Self::Host(subject)
            | Self::Read(subject)
            | Self::Write(subject) => subject,
        }
    }

    /// What to add to the grant.
    pub fn entry(&self) -> &str {
        if let Self::Command { entry, .. } = self { entry } else { self.subject() }
    }
}
