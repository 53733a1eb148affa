//! The sandbox for a model's commands. This binary is its own helper: it reads a policy from its
//! input, confines itself, and becomes the program. If it cannot confine itself, nothing runs.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(any(target_os = "macos", test))]
mod macos;
mod protocol;
mod session;

pub use self::protocol::{HELPER_COMMAND, Policy, helper};

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use rustix::process::{Pid, setsid};

use super::env;
use super::error::{Context, Error, Result};
use super::process::{self, Finished};
use protocol::{Order, Request};
use session::Session;

/// What ordinary programs need to start, and nothing of the owner's.
const SYSTEM: &[&str] = &[
    "/bin",
    "/sbin",
    "/usr",
    "/lib",
    "/lib32",
    "/lib64",
    "/etc",
    "/opt",
    "/nix",
    "/snap",
    "/home/linuxbrew",
    "/proc",
    "/sys/devices/system/cpu",
    "/sys/fs/cgroup",
    "/run/systemd/resolve",
    "/run/resolvconf",
    "/run/NetworkManager/resolv.conf",
    "/run/current-system",
    "/dev/urandom",
    "/dev/random",
    "/System/Library",
    "/System/Cryptexes",
    "/Library/Apple",
    "/Library/Developer",
    "/Library/Frameworks",
    "/Applications/Xcode.app",
    "/private/var/db/timezone",
    "/private/var/db/dyld",
    "/private/var/select",
    "/private/var/run/resolv.conf",
];
/// Closed even to root.
const SYSTEM_SECRETS: &[&str] =
    &["/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssh", "/etc/ssl/private"];
/// What a folder of programs has beside it under pyenv, nvm, asdf, conda or a virtual environment.
const BESIDE_PROGRAMS: &[&str] = &[
    "lib",
    "lib64",
    "libexec",
    "versions",
    "version",
    "installs",
    "plugins",
    "pyenv.d",
    "pyvenv.cfg",
    "ssl",
];

pub fn run(helper: Command, policy: &Policy, argv: &[String], timeout: Duration) -> Result<Finished> {
    // Most of these paths exist only on some systems. A command cannot reach one that does not resolve.
    let resolved = |paths: Vec<PathBuf>| paths.into_iter().filter_map(|path| path.canonicalize().ok());
    let mut policy = policy.clone();
    policy.closed.extend(resolved(SYSTEM_SECRETS.iter().map(PathBuf::from).collect()));
    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
    let is_open = |path: &PathBuf| {
        !home.as_ref().is_some_and(|home| home.starts_with(path))
            && !policy.closed.iter().chain([&policy.vault]).any(|closed| path.starts_with(closed))
    };

    let programs = resolved(program_folders()).filter(is_open).collect();
    let request = serde_json::to_vec(&Order::Run(Request { policy, programs, argv: argv.to_vec() }))
        .about("sandbox", "describe the policy")?;
    process::run_guarded(helper, request, timeout, Session::watch).about("sandbox", "start the helper")
}

fn program_folders() -> Vec<PathBuf> {
    let mut folders: Vec<_> = SYSTEM.iter().map(PathBuf::from).collect();
    for folder in process::search_path() {
        let prefix = folder.parent().filter(|prefix| Some(*prefix) != std::env::home_dir().as_deref());
        folders.extend(prefix.iter().flat_map(|prefix| BESIDE_PROGRAMS.iter().map(|name| prefix.join(name))));
        folders.push(folder);
    }
    folders.extend(env::CERTIFICATES.into_iter().filter_map(std::env::var_os).map(PathBuf::from));
    folders
}

/// Runs in the helper process. Returns only if it could not start the program in the sandbox.
pub fn enter() -> Error {
    let confined = serde_json::from_reader(std::io::stdin().lock())
        .about("sandbox", "read the policy")
        .and_then(|order| {
            let request = match order {
                Order::Run(request) => request,
                Order::Kill(id) => {
                    Some(id).filter(|id| *id > 1).and_then(Pid::from_raw).into_iter().for_each(session::kill);
                    std::process::exit(0)
                }
            };
            setsid().about("sandbox", "start a session")?;
            let name = request.argv.first().cloned().ok_or_else(|| Error::new("there is no command"))?;
            #[cfg(target_os = "linux")]
            let command = linux::confine(&request)?;
            #[cfg(target_os = "macos")]
            let command = macos::command(&request);
            Ok((name, command))
        });

    match confined {
        Ok((name, mut command)) => Error::new(format!("cannot run {name}: {}", command.exec())),
        Err(error) => error,
    }
}

/// Tries the sandbox, laid out as for a run: a grant inside a closed vault, and a scratch folder inside the closed state.
pub fn self_test(state: &Path) -> Result<()> {
    let folder = tempfile::tempdir_in(state).about(state.display(), "make a folder")?;
    let root = folder.path().canonicalize().about(state.display(), "find it")?;
    let prepare = || {
        for folder in ["vault/granted", "state/scratch"] {
            std::fs::create_dir_all(root.join(folder))?;
        }
        let files =
            [("vault/granted/note", "granted\n"), ("vault/note", "closed\n"), ("state/journal", "closed\n")];
        files.iter().try_for_each(|(path, text)| std::fs::write(root.join(path), text))
    };

    prepare().about(root.display(), "write in it")?;
    let policy = Policy {
        read: vec![root.join("vault/granted")],
        write: vec![root.join("state/scratch")],
        closed: vec![root.join("state")],
        vault: root.join("vault"),
        network: false,
    };

    let mut command = helper()?;
    process::clean_environment(&mut command, &[]);
    command.current_dir(root.join("state/scratch"));
    let script = "show() { (read line < \"$1\" && echo \"$line\"); }; echo written > made; \
        show ../../vault/granted/note; show made; show ../../vault/note; show ../journal; (echo > ../escaped)";
    let done = run(command, &policy, &["/bin/sh", "-c", script].map(String::from), Duration::from_secs(20))?;
    let why = match done.stdout.as_str() {
        said if said.contains("closed") || root.join("state/escaped").exists() => {
            "a program could reach files outside it".to_string()
        }
        "granted\nwritten\n" => return Ok(()),
        _ => format!("a program could not use its grants, and {}", done.complaint()),
    };

    let fix = "It needs Linux 5.13 or later with Landlock on, or macOS. Until then, remove `exec` and `allow_commands` from the loop.";
    Err(Error::new(format!("the sandbox does not work on this machine, so no command may run: {why}"))
        .fix(fix))
}
