//! Performs API requests one at a time, on a thread of their own.

use std::sync::mpsc;

use tokio::sync::oneshot;

use crate::agent_api::{self, Refusal, Reply, Request};
use crate::mcp::{Handler, Incoming};
use crate::sys::Error;

type Job = Box<dyn FnOnce(&dyn Fn(Request) -> Reply) + Send>;

/// A handle to the thread that performs requests. The thread ends when the last handle is dropped.
#[derive(Clone)]
pub struct Clerk(mpsc::Sender<Job>);

impl Clerk {
    pub fn start(perform: impl Fn(Request) -> Reply + Send + 'static) -> Self {
        let (sender, jobs) = mpsc::channel::<Job>();
        std::thread::spawn(move || jobs.into_iter().for_each(|job| job(&perform)));
        Self(sender)
    }

    pub(super) async fn perform(&self, request: Request) -> Reply {
        let (sender, reply) = oneshot::channel();
        let job = move |perform: &dyn Fn(Request) -> Reply| {
            if sender.is_closed() {
                return tracing::debug!("skipping an API request: its client has gone");
            }
            // If the client leaves during the work, nobody needs the reply.
            let _ = sender.send(perform(request));
        };

        // If the thread has ended, the job is dropped and the next line reports that.
        let _ = self.0.send(Box::new(job));
        reply.await.unwrap_or_else(|_| Err(Error::new("the server is stopping").into()))
    }

    pub fn as_tools(&self) -> Handler {
        let jobs = self.0.clone();
        Handler::new(&agent_api::tools(), move |call: Incoming| {
            // If the thread has ended, the call is dropped, which fails it.
            let _ = jobs.send(Box::new(move |perform| {
                let reply = Request::of_call(&call.name, &call.arguments).and_then(perform);
                call.answer(
                    reply.map(|(value, _)| value.to_string()).map_err(|Refusal(_, error)| error.to_string()),
                );
            }));
        })
    }
}
