//! The tools of MCP servers, each named `<server>__<tool>`.

use std::rc::Rc;
use std::time::Duration;

use tracing::debug;

use super::grants::Grants;
use super::tool::{Origin, Tool, ToolContext, ToolOutput};
use crate::mcp::{Arguments, Client, Content, ToolSpec};
use crate::sys::config::{Config, McpServer};
use crate::sys::secret::{Redactor, Secret};
use crate::sys::{Error, Result, text};

const SEPARATOR: &str = "__";

struct ServerTool {
    client: Rc<Client>,
    /// As the server describes it.
    own: ToolSpec,
    offered_name: String,
}

impl Tool for ServerTool {
    fn spec(&self, _: &Grants) -> ToolSpec {
        ToolSpec {
            name: self.offered_name.clone(),
            description: text::clip(&self.own.description, 2000),
            parameters: self.own.parameters.clone(),
        }
    }

    fn call(
        &self,
        _: &mut ToolContext,
        arguments: &Arguments,
        time_left: Duration,
    ) -> Result<ToolOutput, String> {
        let Content { text, images } = self.client.call(&self.own.name, arguments.clone(), time_left)?;
        let origin = Origin::Other(format!("the tool {}", self.offered_name));
        Ok(ToolOutput { images, ..ToolOutput::seen(origin, text) })
    }
}

/// Starts the servers that the grants name, and returns all of their tools. A server gets the loop's
/// `secrets` and its own, and `redactor` learns the latter.
pub fn connect(
    grants: &Grants,
    config: &Config,
    secrets: &[(String, Secret)],
    redactor: &mut Redactor,
) -> Result<Vec<Box<dyn Tool>>> {
    let mut tools: Vec<Box<dyn Tool>> = vec![];
    for name in named_servers(grants, config)? {
        let client = Rc::new(start_server(config, name, secrets, redactor)?);
        debug!(server = name, tools = client.tools.len(), "connected to an MCP server");
        for own in &client.tools {
            let offered_name = offered_name(name, &own.name);
            tools.push(Box::new(ServerTool { client: Rc::clone(&client), own: own.clone(), offered_name }));
        }
    }
    Ok(tools)
}

pub fn start_server(
    config: &Config,
    name: &str,
    secrets: &[(String, Secret)],
    redactor: &mut Redactor,
) -> Result<Client> {
    start(&config.mcp[name], secrets, redactor).map_err(|cause| {
        let error = Error::new(format!(
            "the MCP server `{name}` did not start: {}",
            redactor.clean(&cause.summary())
        ));
        error.fix(format!("Check [mcp.{name}] in {}.", config.path.display()))
    })
}

fn start(server: &McpServer, secrets: &[(String, Secret)], redactor: &mut Redactor) -> Result<Client> {
    let own = server
        .env
        .iter()
        .map(|(name, source)| Ok((name.clone(), source.read()?)))
        .collect::<Result<Vec<_>>>()?;
    let token = server.token.as_ref().map(|source| source.read()).transpose()?;
    own.iter().map(|(_, secret)| secret).chain(&token).for_each(|secret| redactor.add(secret));
    Client::connect(server, &[secrets, &own].concat(), token.as_ref())
}

/// The servers that the grants name. A bare `*` names none, so no server starts unasked.
pub fn named_servers<'a>(grants: &Grants, config: &'a Config) -> Result<Vec<&'a String>> {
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
