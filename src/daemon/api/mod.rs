//! The desk over HTTP and MCP. Connections are async on one thread; requests are done one at a time
//! on another, each on the vault as it is then.

pub mod client;
mod guard;
mod routes;
mod server;

use std::path::Path;
use std::sync::mpsc;

use tokio::sync::oneshot;

use crate::loops::Workspace;
use crate::loops::builtins::Builtins;
use crate::loops::desk::{self, Refusal, Reply, Request};
use crate::mcp::{Handler, Incoming};
use crate::sys::config::Service;
use crate::sys::{Error, Result, http};

type Job = Box<dyn FnOnce(&dyn Fn(Request) -> Reply) + Send>;

/// The thread that does the requests. It ends when the last of these is dropped.
#[derive(Clone)]
pub struct Clerk(mpsc::Sender<Job>);

impl Clerk {
    pub fn start(perform: impl Fn(Request) -> Reply + Send + 'static) -> Self {
        let (sender, jobs) = mpsc::channel::<Job>();
        std::thread::spawn(move || jobs.into_iter().for_each(|job| job(&perform)));
        Self(sender)
    }

    async fn perform(&self, request: Request) -> Reply {
        let (sender, reply) = oneshot::channel();
        // Nothing is done for a client that has gone while it waited.
        let job = move |perform: &dyn Fn(Request) -> Reply| {
            drop((!sender.is_closed()).then(|| sender.send(perform(request))))
        };
        let _ = self.0.send(Box::new(job));
        reply.await.unwrap_or_else(|_| Err(Error::new("the server is stopping").into()))
    }

    pub fn as_tools(&self) -> Handler {
        let jobs = self.0.clone();
        Handler::new(&desk::tools(), move |call: Incoming| {
            let _ = jobs.send(Box::new(move |perform| {
                let reply = Request::of_call(&call.name, &call.arguments).and_then(perform);
                call.answer(
                    reply.map(|(value, _)| value.to_string()).map_err(|Refusal(_, error)| error.to_string()),
                );
            }));
        })
    }
}

/// Listens for as long as the config says so.
#[derive(Default)]
pub struct Api(Option<(Service, server::Running)>);

impl Api {
    /// Brings it in line with the config as it is now.
    pub fn follow(&mut self, workspace: &Workspace) -> Result<()> {
        let config = &workspace.config;
        if self.0.as_ref().is_some_and(|(service, _)| *service == config.api) {
            return Ok(());
        }
        self.0 = None;
        let Some(address) = &config.api.listen else { return Ok(()) };
        let guard = guard::Guard::new(&config.api_token()?, address, &config.api.hosts);
        let listener = std::net::TcpListener::bind(address).map_err(|cause| {
            let error = Error::new(format!("the API cannot listen on {address}: {cause}"))
                .file(config.path.display());
            error.fix("Set `listen` under [api] to a free address and port, such as 127.0.0.1:7777.")
        })?;
        let (root, builtins) = (workspace.vault.root().to_path_buf(), workspace.builtins);
        let clerk = Clerk::start(move |request| perform(&root, builtins, request));
        self.0 = Some((config.api.clone(), server::start(http::runtime()?, listener, guard, clerk)?));
        Ok(())
    }
}

fn perform(root: &Path, builtins: &'static Builtins, request: Request) -> Reply {
    // A client is told that the vault is at fault, and nothing of what is in it.
    let vague = |Refusal(fault, error)| match fault {
        desk::Fault::Unavailable => Refusal(
            fault,
            Error::new("the vault cannot be used just now")
                .fix("Try later. `loopvault check` on the server says why."),
        ),
        _ => Refusal(fault, error),
    };
    Workspace::open(Some(root), builtins)
        .map_err(Refusal::from)
        .and_then(|workspace| request.perform(&workspace))
        .map_err(vague)
}
