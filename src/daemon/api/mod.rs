//! The agent API over HTTP and MCP. One thread handles connections. Another performs requests one
//! at a time, and opens the vault again for each.

mod clerk;
pub mod client;
mod guard;
mod routes;
mod server;

pub use clerk::Clerk;

use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;

use crate::agent_api::{self, Refusal, Reply, Request};
use crate::sys::config::{Config, Service};
use crate::sys::journal::Scrutiny;
use crate::sys::secret::Secret;
use crate::sys::{Error, Result, http};
use crate::workspace::{BuiltinRules, Workspace};

/// How long a scan waits for the token. A command that takes longer delays no tick, and a later scan takes its answer.
const TOKEN_WAIT: Duration = Duration::from_millis(500);

/// Listens for as long as the config says so.
#[derive(Default)]
pub struct Api {
    running: Option<(Service, server::Running)>,
    /// The token that is being read, and the config that it is for.
    awaited: Option<(Service, mpsc::Receiver<Result<Secret>>)>,
}

impl Api {
    /// Whether it will start once its token has been read.
    pub fn is_starting(&self) -> bool {
        self.awaited.is_some()
    }

    /// `None` while it is still being read.
    fn token(&mut self, config: &Config) -> Option<Result<Secret>> {
        let awaited = self.awaited.take().filter(|(service, _)| *service == config.api);
        let wait = if awaited.is_some() { Duration::ZERO } else { TOKEN_WAIT };
        let token = awaited.map(|(_, token)| token).unwrap_or_else(|| {
            let (sender, token) = mpsc::channel();
            let own = Config { api: config.api.clone(), path: config.path.clone(), ..Config::default() };
            std::thread::spawn(move || sender.send(own.api_token()));
            token
        });

        let read = token.recv_timeout(wait).ok();
        self.awaited = read.is_none().then(|| (config.api.clone(), token));
        read
    }

    /// Starts, restarts or stops the server to match the config.
    pub fn follow(&mut self, workspace: &Workspace) -> Result<()> {
        let config = &workspace.config;
        if self.running.as_ref().is_some_and(|(service, _)| *service == config.api) {
            return Ok(());
        }

        if self.running.take().is_some() {
            tracing::debug!("stopped the API: its config changed");
        }
        let Some(address) = &config.api.listen else {
            self.awaited = None;
            return Ok(());
        };
        let Some(token) = self.token(config) else {
            return Err(
                Error::new("the API waits for the command that gives its token").file(config.path.display())
            );
        };
        tracing::debug!(address, "starting the API");

        let guard = guard::Guard::new(&token?, address, &config.api.hosts);
        let listener = std::net::TcpListener::bind(address).map_err(|cause| {
            let error = Error::new(format!("the API cannot listen on {address}: {cause}"))
                .file(config.path.display());
            error.fix("Set `listen` under [api] to a free address and port, such as 127.0.0.1:7777.")
        })?;
        let root = workspace.vault.root().to_path_buf();
        let builtins = workspace.builtins;
        let clerk = Clerk::start(move |request| perform(&root, builtins, request));
        self.running = Some((config.api.clone(), server::start(http::runtime()?, listener, guard, clerk)?));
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

    Workspace::open(Some(root), builtins, Scrutiny::Never)
        .map_err(Refusal::from)
        .and_then(|workspace| request.perform(&workspace, agent_api::Via::Api))
        .map_err(hide_details)
}
