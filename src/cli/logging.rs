//! `--verbose` and `RUST_LOG`: the reasons for loopvault's decisions, on standard error.

use std::fmt;

use tracing::{Level, warn};
use tracing_subscriber::filter::{Targets, filter_fn};
use tracing_subscriber::fmt::time::FormatTime;
use tracing_subscriber::prelude::*;

use crate::sys::{clock, env};

const CRATE: &str = env!("CARGO_CRATE_NAME");

struct Clock;

impl FormatTime for Clock {
    fn format_time(&self, writer: &mut tracing_subscriber::fmt::format::Writer<'_>) -> fmt::Result {
        write!(writer, "{:.3}", clock::now())
    }
}

/// With neither, only warnings are shown.
pub fn start(is_verbose: bool) {
    let written = env::variable("RUST_LOG").filter(|_| !is_verbose);
    let parsed = written.as_deref().map(str::parse::<Targets>);
    let usual = Targets::new().with_default(if is_verbose { Level::DEBUG } else { Level::WARN });
    let wanted = match &parsed {
        // `RUST_LOG` is often set for another program, and must not hide our warnings then.
        Some(Ok(targets)) if targets.default_level().is_none() => targets.clone().with_default(Level::WARN),
        Some(Ok(targets)) => targets.clone(),
        Some(Err(_)) | None => usual,
    };

    // Never the libraries' events, which hold whole requests and addresses with keys in them.
    let is_ours = filter_fn(|metadata| metadata.target().split("::").next() == Some(CRATE));
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_timer(Clock)
        .log_internal_errors(false);
    tracing_subscriber::registry().with(wanted).with(is_ours).with(lines).init();

    if let Some(Err(cause)) = parsed {
        warn!("RUST_LOG is ignored: {cause}. Write it like `debug` or `loopvault::run=debug`.");
    }
}
