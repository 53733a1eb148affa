//! The tools of MCP servers, each named `<server>__<tool>`.

use std::time::Duration;

use super::{Grants, Origin, Outcome};
use crate::agent::{Call, ToolSpec};
use crate::mcp::Client;
use crate::sys::config::Config;
use crate::sys::secret::{Redactor, Secret};
use crate::sys::{Error, Result, text};

const SEPARATOR: &str = "__";

#[derive(Default)]
pub struct Servers(Vec<(String, Client)>);

impl Servers {
    /// The servers that the grants name. A bare `*` names none, so no server starts unasked.
    pub fn named<'a>(grants: &Grants, config: &'a Config) -> Result<Vec<&'a String>> {
        let mut named = vec![];
        for (pattern, _) in grants.tools.iter().flatten().filter_map(|tool| tool.split_once(SEPARATOR)) {
            let matching: Vec<_> = config.mcp.keys().filter(|name| Grants::matches(pattern, name)).collect();
            if matching.is_empty() {
                let error = Error::new(format!("there is no MCP server `{pattern}` on this machine"));
                return Err(error.fix(format!("Add [mcp.{pattern}] to {}.", config.path.display())));
            }
            named.extend(matching);
        }
        named.sort();
        named.dedup();
        Ok(named)
    }

    /// A server gets the loop's secrets and its own, and `redactor` learns the latter.
    pub fn connect(
        grants: &Grants,
        config: &Config,
        secrets: &[(String, Secret)],
        redactor: &mut Redactor,
    ) -> Result<Self> {
        let connect = |name: &String| {
            let server = &config.mcp[name];
            let attempt = |redactor: &mut Redactor| {
                let own = server
                    .env
                    .iter()
                    .map(|(name, source)| Ok((name.clone(), source.read()?)))
                    .collect::<Result<Vec<_>>>()?;
                let token = server.token.as_ref().map(|source| source.read()).transpose()?;
                own.iter().map(|(_, secret)| secret).chain(&token).for_each(|secret| redactor.add(secret));
                Client::connect(server, &[secrets, &own].concat(), token.as_ref())
            };
            let client = attempt(redactor).map_err(|cause| {
                let error = Error::new(format!(
                    "the MCP server `{name}` did not start: {}",
                    redactor.clean(&cause.summary())
                ));
                error.fix(format!("Check [mcp.{name}] in {}.", config.path.display()))
            })?;
            Ok((name.clone(), client))
        };
        Self::named(grants, config)?.into_iter().map(connect).collect::<Result<_>>().map(Self)
    }

    fn tools(&self) -> impl Iterator<Item = (String, &Client, &ToolSpec)> {
        self.0.iter().flat_map(|(server, client)| {
            client.tools.iter().map(move |tool| (offered_name(server, &tool.name), client, tool))
        })
    }

    pub(super) fn specs(&self) -> impl Iterator<Item = ToolSpec> {
        self.tools().map(|(name, _, tool)| ToolSpec {
            name,
            description: text::clip(&tool.description, 2000),
            parameters: tool.parameters.clone(),
        })
    }

    pub(super) fn call(&self, call: &Call, time_left: Duration) -> Result<Outcome, String> {
        let (name, client, tool) =
            self.tools().find(|(name, ..)| *name == call.name).ok_or("there is no such tool")?;
        client
            .call(&tool.name, call.arguments.clone(), time_left)
            .map(|text| Outcome::seen(Origin::Other(format!("the tool {name}")), text))
    }
}

/// Providers take 64 letters, digits, `_` and `-`. A name that had to change gets a digest, to stay unique.
fn offered_name(server: &str, tool: &str) -> String {
    let whole = format!("{server}{SEPARATOR}{tool}");
    let safe = whole.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '-', "_");
    if safe == whole && safe.len() <= 64 {
        safe
    } else {
        format!("{}_{}", text::head(&safe, 58), &text::digest([&whole])[..5])
    }
}
