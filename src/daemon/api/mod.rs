//! The agent API over HTTP and MCP. One thread handles connections. Another performs requests one
//! at a time, and opens the vault again for each.

mod clerk;
pub mod client;
mod guard;
mod routes;
mod server;

pub use clerk::Clerk;

use std::path::Path;

use crate::agent_api::{self, Refusal, Reply, Request};
use crate::sys::config::Service;
use crate::sys::{Error, Result, http};
use crate::workspace::BuiltinRules;
use crate::workspace::Workspace;

/// Listens for as long as the config says so.
#[derive(Default)]
pub struct Api(Option<(Service, server::Running)>);

impl Api {
    /// Starts, restarts or stops the server to match the config.
    pub fn follow(&mut self, workspace: &Workspace) -> Result<()> {
        let config = &workspace.config;
        if self.0.as_ref().is_some_and(|(service, _)| *service == config.api) {
            return Ok(());
        }

        if self.0.take().is_some() {
            tracing::debug!("stopped the API: its config changed");
        }

        let Some(address) = &config.api.listen else { return Ok(()) };

        tracing::debug!(address, "starting the API");
        let guard = guard::Guard::new(&config.api_token()?, address, &config.api.hosts);
        let listener = std::net::TcpListener::bind(address).map_err(|cause| {
            let error = Error::new(format!("the API cannot listen on {address}: {cause}"))
                .file(config.path.display());
            error.fix("Set `listen` under [api] to a free address and port, such as 127.0.0.1:7777.")
        })?;
        let root = workspace.vault.root().to_path_buf();
        let builtins = workspace.builtins;
        let clerk = Clerk::start(move |request| perform(&root, builtins, request));
        self.0 = Some((config.api.clone(), server::start(http::runtime()?, listener, guard, clerk)?));
        Ok(())
    }
}

fn perform(root: &Path, builtins: &'static dyn BuiltinRules, request: Request) -> Reply {
    // The real error may quote the vault, so a client only learns that the vault is unavailable.
    let hide_details = |Refusal(fault, error)| match fault {
        agent_api::Fault::Unavailable => Refusal(
            fault,
            Error::new("the vault cannot be used just now")
                .fix("Try later. `loopvault check` on the server says why."),
        ),
        _ => Refusal(fault, error),
    };

    Workspace::open(Some(root), builtins)
        .map_err(Refusal::from)
        .and_then(|workspace| request.perform(&workspace, agent_api::Via::Api))
        .map_err(hide_details)
}
