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
        // This fails only if the watcher has already ended.
        let _ = self.watcher.kill().and_then(|()| self.watcher.wait());
    }
}

/// No system call kills a session, so this kills its groups until it finds no new one.
/// Errors from a kill are ignored, because a group may end by itself at any time.
pub(super) fn kill(session: Pid) {
    let _ = kill_process_group(session, Signal::KILL);
    let mut killed = HashSet::new();
    loop {
        let members = match members(session) {
            Ok(members) => members,
            Err(cause) => return tracing::warn!(%cause, "cannot list a command's processes to kill them"),
        };

        let fresh: Vec<_> = members.into_iter().filter(|member| killed.insert(*member)).collect();
        if fresh.is_empty() {
            return;
        }
        for (_, group) in fresh {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}

/// Each process of a session, with its group.
fn members(session: Pid) -> io::Result<Vec<(Pid, Pid)>> {
    if cfg!(target_os = "linux") { members_from_proc(session) } else { members_from_ps(session) }
}

fn members_from_proc(session: Pid) -> io::Result<Vec<(Pid, Pid)>> {
    let member = |entry: std::fs::DirEntry| {
        let process = parse_pid(entry.file_name().to_str()?)?;
        // The process may have ended since it was listed.
        let stat = std::fs::read(entry.path().join("stat")).ok()?;

        // After its name, which may hold any bytes: state, parent, group, session.
        let stat = String::from_utf8_lossy(&stat);
        let mut fields = stat.rsplit_once(')')?.1.split_whitespace().skip(2);
        let group = parse_pid(fields.next()?)?;
        (parse_pid(fields.next()?)? == session).then_some((process, group))
    };

    // One unreadable entry must not keep the other processes from being killed.
    Ok(std::fs::read_dir("/proc")?.flatten().filter_map(member).collect())
}

fn members_from_ps(session: Pid) -> io::Result<Vec<(Pid, Pid)>> {
    let member = |line: &str| {
        let mut fields = line.split_whitespace();
        let process = parse_pid(fields.next()?)?;
        let group = parse_pid(fields.next()?)?;
        (getsid(Some(process)) == Ok(session)).then_some((process, group))
    };

    let listing = Command::new("/bin/ps").args(["-ax", "-o", "pid=", "-o", "pgid="]).output()?;
    Ok(String::from_utf8_lossy(&listing.stdout).lines().filter_map(member).collect())
}

fn parse_pid(word: &str) -> Option<Pid> {
    word.parse().ok().filter(|id| *id > 1).and_then(Pid::from_raw)
}
