//! A command's session. `timeout` and a shell's jobs leave their process group, but on Linux nothing
//! in the sandbox can leave its session, so that is what is killed.

use std::collections::HashSet;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, getsid, kill_process_group};

use super::protocol::{Order, helper};
use crate::sys::process;

/// Kills the session when dropped. If this process dies first, a watcher sees its pipe close and does so.
pub(super) struct Session {
    id: Pid,
    watcher: Child,
}

impl Session {
    /// `id` is the process that is about to start the session.
    pub(super) fn watch(id: Pid) -> io::Result<Self> {
        let mut watcher = helper().map_err(|error| io::Error::other(error.summary()))?;
        process::clean_environment(&mut watcher, &[]);
        watcher.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let mut session = Self { id, watcher: watcher.spawn()? };
        if let Some(pipe) = &mut session.watcher.stdin {
            serde_json::to_writer(pipe, &Order::Kill(id.as_raw_nonzero().get()))?;
        }
        Ok(session)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        kill(self.id);
        let _ = self.watcher.kill().and_then(|()| self.watcher.wait());
    }
}

/// No call kills a session, so this goes group by group, until a search finds nothing new.
pub(super) fn kill(session: Pid) {
    let _ = kill_process_group(session, Signal::KILL);
    let mut killed = HashSet::new();
    loop {
        let fresh: Vec<_> = members(session).into_iter().filter(|member| killed.insert(*member)).collect();
        if fresh.is_empty() {
            return;
        }
        for (_, group) in fresh {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}

/// Each process of a session, with its group.
fn members(session: Pid) -> Vec<(Pid, Pid)> {
    let id = |word: &str| word.parse().ok().filter(|id| *id > 1).and_then(Pid::from_raw);
    if cfg!(target_os = "linux") {
        let member = |entry: std::fs::DirEntry| {
            let process = id(entry.file_name().to_str()?)?;
            let stat = std::fs::read(entry.path().join("stat")).ok()?;
            // After its name, which may hold any bytes: state, parent, group, session.
            let stat = String::from_utf8_lossy(&stat);
            let mut fields = stat.rsplit_once(')')?.1.split_whitespace().skip(2);
            let group = id(fields.next()?)?;
            (id(fields.next()?)? == session).then_some((process, group))
        };
        return std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(member).collect();
    }
    let listing = Command::new("/bin/ps").args(["-ax", "-o", "pid=", "-o", "pgid="]).output();
    let member = |line: &str| {
        let mut fields = line.split_whitespace();
        let (process, group) = (id(fields.next()?)?, id(fields.next()?)?);
        (getsid(Some(process)) == Ok(session)).then_some((process, group))
    };
    String::from_utf8_lossy(&listing.map(|done| done.stdout).unwrap_or_default())
        .lines()
        .filter_map(member)
        .collect()
}
