//! Makes the nth write of a process fail, for the crash tests. A release build has none of it.

use std::io;

/// Called before each step that writes. `LOOPVAULT_FAULT` is `kill:N`, `error:N`, or `full:N`,
/// which fails every step from there on. A step that fails is named on standard error.
#[cfg(debug_assertions)]
pub fn step() -> io::Result<()> {
    use std::io::Write;
    use std::sync::atomic::{AtomicUsize, Ordering};

    use rustix::io::Errno;
    use rustix::process::{Signal, getpid, kill_process};

    static STEPS: AtomicUsize = AtomicUsize::new(0);
    let Some(fault) = super::env::variable("LOOPVAULT_FAULT") else { return Ok(()) };
    let (kind, at) = fault.split_once(':').unwrap_or_default();
    let step = STEPS.fetch_add(1, Ordering::Relaxed);
    let at = at.parse().unwrap_or(usize::MAX);
    if step < at || (step > at && kind != "full") {
        return Ok(());
    }
    writeln!(io::stderr(), "injected {fault}")?;
    match kind {
        "kill" => Ok(kill_process(getpid(), Signal::KILL)?),
        "full" => Err(Errno::NOSPC.into()),
        _ => Err(Errno::IO.into()),
    }
}

#[cfg(not(debug_assertions))]
pub fn step() -> io::Result<()> {
    Ok(())
}
