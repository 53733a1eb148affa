//! Landlock for files, and seccomp for the network and for the ways around Landlock.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use landlock::{
    ABI, Access, AccessFs, BitFlags, LandlockStatus, PathBeneath, RestrictionStatus, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetStatus, Scope,
};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use rustix::thread::{CapabilitySet, CapabilitySets};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

use super::protocol::{Policy, Request};
use crate::sys::error::{Context, Error, Result};

/// Older kernels enforce what they have of this, and seccomp covers truncation for them.
const ABI_WANTED: ABI = ABI::V6;

/// Confines this process, and returns the command to `exec`.
pub(super) fn confine(Request { policy, programs, argv }: &Request) -> Result<Command> {
    let status = restrict_files(policy, programs).about("sandbox", "set up Landlock")?;
    // The library does not treat this as an error.
    if status.ruleset == RulesetStatus::NotEnforced {
        return Err(Error::new("this kernel does not enforce Landlock"));
    }

    // With its capabilities, root could read the environments of other processes.
    let none = CapabilitySet::empty();
    rustix::thread::set_capabilities(
        None,
        CapabilitySets { effective: none, permitted: none, inheritable: none },
    )
    .about("sandbox", "drop capabilities")?;
    let covers_truncation = matches!(status.landlock, LandlockStatus::Available { effective_abi, .. } if effective_abi >= ABI::V3);
    restrict_calls(policy.network, covers_truncation).about("sandbox", "set up seccomp")?;
    let mut command = Command::new(&argv[0]);
    command.args(&argv[1..]);
    Ok(command)
}

fn restrict_files(
    policy: &Policy,
    programs: &[PathBuf],
) -> Result<RestrictionStatus, landlock::RulesetError> {
    let read = AccessFs::from_read(ABI_WANTED);
    let all = AccessFs::from_all(ABI_WANTED);
    let mut rules: Vec<(PathBuf, BitFlags<AccessFs>)> = vec![];
    let closed_to_programs = [&policy.closed[..], std::slice::from_ref(&policy.vault)].concat();

    for (roots, closed, access) in [
        (programs, &closed_to_programs, read),
        (&policy.read, &policy.closed, read),
        (&policy.write, &policy.closed, all),
    ] {
        for root in roots {
            let pieces = open_parts(root, closed, &policy.vault);
            // Listing cannot be granted for one level only, so names in what is closed stay visible.
            rules.extend(
                (pieces != [root.clone()] && root.starts_with(&policy.vault))
                    .then(|| (root.clone(), AccessFs::ReadDir.into())),
            );
            rules.extend(
                pieces.into_iter().map(|piece| (piece, access & !(AccessFs::MakeChar | AccessFs::MakeBlock))),
            );
        }
    }

    rules.extend(["/dev/null", "/dev/zero"].map(|device| (PathBuf::from(device), all)));
    let mut ruleset = Ruleset::default().handle_access(all)?.scope(Scope::from_all(ABI_WANTED))?.create()?;
    for (path, access) in rules {
        let access = if path.is_dir() { access } else { access & AccessFs::from_file(ABI_WANTED) };
        // These paths had their links resolved, so a link in one now was put there by a command.
        let opened =
            openat2(CWD, &path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_SYMLINKS);
        // A path that cannot be opened gets no rule, so it stays closed.
        if let Some(file) = opened.ok().filter(|_| !access.is_empty()) {
            ruleset = ruleset.add_rule(PathBeneath::new(file, access))?;
        }
    }
    ruleset.restrict_self()
}

/// Landlock cannot close part of an open folder, so such a folder is opened piece by piece.
fn open_parts(path: &Path, closed: &[PathBuf], vault: &Path) -> Vec<PathBuf> {
    let in_vault = path.starts_with(vault);
    let whole = vec![path.to_path_buf()];
    let holds_closed =
        vault.starts_with(path) || closed.iter().any(|closed| closed != path && closed.starts_with(path));
    if !path.is_dir() || !(in_vault || holds_closed) {
        return whole;
    }

    let mut pieces = vec![];
    let mut is_whole = true;
    let Ok(children) = std::fs::read_dir(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) else {
        // It may hold closed files, so it stays closed. A command that needs it is refused.
        return vec![];
    };

    for child in children {
        let path = child.path();
        let is_hidden = child.file_name().as_encoded_bytes().starts_with(b".");
        // A rule for a link would open wherever it leads.
        let own = match child.file_type() {
            _ if closed.contains(&path) || (in_vault && is_hidden) => vec![],
            Ok(kind) if kind.is_dir() => open_parts(&path, closed, vault),
            Ok(kind) if !kind.is_symlink() => vec![path.clone()],
            Ok(_) => continue,
            Err(_) => vec![],
        };
        is_whole &= own == [path];
        pieces.extend(own);
    }
    if is_whole && in_vault { whole } else { pieces }
}

fn restrict_calls(network: bool, may_truncate: bool) -> Result<(), seccompiler::Error> {
    let argument = |index, operation, value: i32| {
        SeccompCondition::new(index, SeccompCmpArgLen::Dword, operation, value as u64)
    };

    let only_if = |conditions: Vec<Result<SeccompCondition, _>>| {
        Ok::<_, seccompiler::BackendError>(vec![SeccompRule::new(
            conditions.into_iter().collect::<Result<_, _>>()?,
        )?])
    };

    // Local sockets lead to programs that are not confined: a session bus, an SSH agent, Docker.
    let other_family =
        [libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK].map(|family| argument(0, SeccompCmpOp::Ne, family));
    let truncating_read = |flags| {
        only_if(vec![argument(
            flags,
            SeccompCmpOp::MaskedEq((libc::O_ACCMODE | libc::O_TRUNC) as u64),
            libc::O_TRUNC,
        )])
    };

    let mut denied = BTreeMap::from([
        (libc::SYS_socket, if network { only_if(other_family.into())? } else { vec![] }),
        (
            libc::SYS_socketpair,
            only_if(
                [libc::SOCK_STREAM, libc::SOCK_SEQPACKET]
                    .iter()
                    .flat_map(|kind| with_flags(*kind))
                    .map(|kind| argument(1, SeccompCmpOp::Ne, kind))
                    .collect(),
            )?,
        ),
    ]);
    if !may_truncate {
        denied.extend([
            (libc::SYS_truncate, vec![]),
            (libc::SYS_openat, truncating_read(2)?),
            #[cfg(target_arch = "x86_64")]
            (libc::SYS_open, truncating_read(1)?),
        ]);
    }

    let outright = [
        libc::SYS_ptrace,
        libc::SYS_process_vm_readv,
        libc::SYS_process_vm_writev,
        libc::SYS_bpf,
        libc::SYS_keyctl,
        libc::SYS_add_key,
        libc::SYS_request_key,
        libc::SYS_perf_event_open,
        // A command is killed through its session, so it must not leave that.
        libc::SYS_setsid,
        libc::SYS_unshare,
        libc::SYS_setns,
    ];
    denied.extend(outright.map(|call| (call, vec![])));

    // These hide their arguments from a filter. Programs do without them when told that they do not exist.
    let absent = BTreeMap::from([libc::SYS_io_uring_setup, libc::SYS_openat2].map(|call| (call, vec![])));
    for (mut rules, errno) in [(denied, libc::EPERM), (absent, libc::ENOSYS)] {
        if cfg!(target_arch = "x86_64") {
            // The same calls under their x32 numbers.
            rules.extend(rules.clone().into_iter().map(|(call, rule)| (call | 0x4000_0000, rule)));
        }
        let filter = SeccompFilter::new(
            rules,
            SeccompAction::Allow,
            SeccompAction::Errno(errno as u32),
            std::env::consts::ARCH.try_into()?,
        )?;
        seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?;
    }
    Ok(())
}

fn with_flags(kind: i32) -> [i32; 4] {
    [0, libc::SOCK_CLOEXEC, libc::SOCK_NONBLOCK, libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK]
        .map(|flags| kind | flags)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_around_the_vault_is_opened_without_the_vaults_dot_folders() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path();
        let vault = folder.path().join("sync/vault");
        for path in [root.join("papers"), vault.join("Notes"), vault.join(".obsidian")] {
            std::fs::create_dir_all(path).unwrap();
        }
        let mut pieces = open_parts(root, &[], &vault);
        pieces.sort();
        assert_eq!(pieces, [root.join("papers"), vault.join("Notes")]);
    }

    #[test]
    fn a_folder_that_cannot_be_listed_stays_closed() {
        use std::os::unix::fs::PermissionsExt;
        let folder = tempfile::tempdir().unwrap();
        let vault = folder.path();
        let unlisted = vault.join("Notes");
        std::fs::create_dir_all(unlisted.join(".hidden")).unwrap();
        std::fs::set_permissions(&unlisted, PermissionsExt::from_mode(0o311)).unwrap();

        // Root can list any folder until its thread drops its capabilities.
        let as_ordinary_user = || {
            let none = CapabilitySet::empty();
            let sets = CapabilitySets { effective: none, permitted: none, inheritable: none };
            rustix::thread::set_capabilities(None, sets).unwrap();
            open_parts(vault, &[], vault)
        };
        let pieces = std::thread::scope(|scope| scope.spawn(as_ordinary_user).join().unwrap());

        std::fs::set_permissions(&unlisted, PermissionsExt::from_mode(0o755)).unwrap();
        assert_eq!(pieces, Vec::<PathBuf>::new());
    }

    #[test]
    fn where_landlock_does_not_cover_truncation_seccomp_refuses_it() {
        use rustix::fs::{Mode, OFlags, open};
        let file = tempfile::NamedTempFile::new().unwrap();
        let truncate = || {
            restrict_calls(false, false).unwrap();
            open(file.path(), OFlags::RDONLY | OFlags::TRUNC, Mode::empty()).err()
        };
        // A filter binds only the thread that sets it.
        assert_eq!(
            std::thread::scope(|scope| scope.spawn(truncate).join().unwrap()),
            Some(rustix::io::Errno::PERM)
        );
    }
}
