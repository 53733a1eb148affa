//! `sandbox-exec`, with a profile in which the last matching rule wins. Paths reach it as
//! parameters, so that none can be read as part of the profile.

use std::path::Path;
use std::process::Command;

use super::protocol::Request;

/// `sysctl` is open only by name, since `kern.procargs2` would give other processes' environments.
/// `mktemp` ignores `TMPDIR`. Its folder cannot be listed, so no other program's file there can be found.
const BASE: &str = r#"(version 1)
(deny default)
(allow process-exec process-fork file-read-metadata ipc-posix-sem)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read
  (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.") (sysctl-name-prefix "kern.os")
  (sysctl-name-prefix "kern.proc.pid.") (sysctl-name-prefix "kern.proc.pgrp.")
  (sysctl-name "kern.argmax") (sysctl-name "kern.hostname") (sysctl-name "kern.maxfiles")
  (sysctl-name "kern.maxfilesperproc") (sysctl-name "kern.maxproc") (sysctl-name "kern.ngroups")
  (sysctl-name "kern.secure_kernel") (sysctl-name "kern.usrstack64") (sysctl-name "kern.version")
  (sysctl-name "sysctl.proc_cputype") (sysctl-name "vm.loadavg"))
(allow file-read* (literal "/") (subpath "/dev/fd"))
(allow file-read* file-write-data (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))
(allow file-read* file-write* (regex #"^/private/var/folders/[^/]+/[^/]+/T/tmp\.[A-Za-z0-9]+(/.*)?$"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo")
  (global-name "com.apple.system.opendirectoryd.membership") (global-name "com.apple.bsd.dirhelper"))
"#;

const NETWORK: &str = r#"(allow system-socket (require-all (socket-domain AF_SYSTEM) (socket-protocol 2)))
(allow sysctl-read (sysctl-name-prefix "net.routetable."))
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip))
(allow mach-lookup (global-name "com.apple.SystemConfiguration.configd") (global-name "com.apple.SystemConfiguration.DNSConfiguration")
  (global-name "com.apple.trustd.agent") (global-name "com.apple.networkd") (global-name "com.apple.ocspd"))
"#;

pub(super) fn command(Request { policy, programs, argv }: &Request) -> Command {
    let mut command = Command::new("/usr/bin/sandbox-exec");
    let mut profile = BASE.to_string();
    let mut count = 0;
    let mut rule = |verdict: &str, path: &Path| {
        count += 1;
        command.arg(format!("-DP{count}={}", path.display()));
        profile += &format!("({verdict} (subpath (param \"P{count}\")))\n");
    };

    // A rule that names an operation beats any rule with a wildcard, so what is denied by name is allowed by name.
    let allow_read = "allow file-read* file-read-data file-read-xattr file-map-executable";
    let allow_write = "allow file-read* file-read-data file-read-xattr file-map-executable file-write*";
    let deny = "deny file-read-data file-read-xattr file-write*";
    let is_inside_closed = |path: &Path| policy.closed.iter().any(|closed| path.starts_with(closed));
    programs.iter().for_each(|path| rule(allow_read, path));
    rule(deny, &policy.vault);
    policy.read.iter().for_each(|path| rule(allow_read, path));
    policy.write.iter().for_each(|path| rule(allow_write, path));
    policy.closed.iter().for_each(|path| rule(deny, path));
    policy.write.iter().filter(|path| is_inside_closed(path)).for_each(|path| rule(allow_write, path));
    let escaped: String = policy
        .vault
        .to_string_lossy()
        .chars()
        .flat_map(|c| r"\.+*?()|[]{}^$".contains(c).then_some('\\').into_iter().chain([c]))
        .collect();
    profile += "(deny file-read-data (regex (param \"HIDDEN\")))\n";
    profile += if policy.network { NETWORK } else { "" };
    command.arg(format!(r"-DHIDDEN=^{escaped}/(.*/)?\.")).arg("-p").arg(profile).arg("--").args(argv);
    command
}

#[cfg(test)]
mod tests {
    use super::super::Policy;
    use super::*;

    #[test]
    fn paths_stay_out_of_the_profile_and_what_is_closed_comes_after_what_is_open() {
        let vault = std::path::PathBuf::from("/Users/o/My \"notes\" (1)");
        let policy = Policy {
            read: vec![vault.clone()],
            write: vec!["/state/scratch".into()],
            closed: vec!["/state".into()],
            vault,
            network: false,
        };
        let command = command(&Request { policy, programs: vec![], argv: vec!["ls".into()] });
        let arguments: Vec<_> = command.get_args().map(|argument| argument.to_str().unwrap()).collect();
        let [parameters @ .., "-p", profile, "--", "ls"] = &arguments[..] else { panic!("{arguments:?}") };
        assert_eq!(
            parameters[2..],
            [
                "-DP3=/state/scratch",
                "-DP4=/state",
                "-DP5=/state/scratch",
                r#"-DHIDDEN=^/Users/o/My "notes" \(1\)/(.*/)?\."#
            ]
        );
        assert!(
            !profile.contains("notes")
                && !profile.contains("network")
                && profile
                    .contains("(deny file-read-data file-read-xattr file-write* (subpath (param \"P4\")))")
        );
    }

    #[test]
    fn the_profile_is_as_reviewed_and_reopens_by_name_what_it_denies_by_name() {
        let policy = Policy {
            read: vec!["/vault/Notes".into()],
            write: vec!["/state/scratch".into()],
            closed: vec!["/state".into()],
            vault: "/vault".into(),
            network: true,
        };
        let command = command(&Request { policy, programs: vec!["/usr".into()], argv: vec!["ls".into()] });
        let arguments: Vec<_> = command.get_args().map(|argument| argument.to_str().unwrap()).collect();
        let whole = arguments.join("\n");
        insta::assert_snapshot!("seatbelt", whole);

        let rules =
            |verdict| whole.lines().filter(move |line| line.starts_with(verdict) && line.contains("(param"));
        let named = rules("(deny ")
            .flat_map(|rule| rule.split(' '))
            .filter(|word| word.starts_with("file-") && !word.ends_with('*'));
        for operation in named {
            assert!(rules("(allow ").all(|rule| rule.contains(operation)), "{operation}");
        }
    }

    #[test]
    fn the_vaults_dot_folders_are_closed_after_a_folder_around_it_is_opened() {
        let policy = Policy { read: vec!["/sync".into()], vault: "/sync/vault".into(), ..Policy::default() };
        let command = command(&Request { policy, programs: vec![], argv: vec![] });
        let profile = command.get_args().skip_while(|argument| *argument != "-p").nth(1).unwrap();
        assert!(profile.to_str().unwrap().ends_with("(deny file-read-data (regex (param \"HIDDEN\")))\n"));
    }
}
