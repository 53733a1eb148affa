//! launchd agents: one that is kept alive for the daemon, and one on an interval for the monitor.

use std::path::{Path, PathBuf};

use super::manager::{MONITOR_INTERVAL_SECS, Manager, Part, Plan, control, home};
use crate::daemon::timing::SHUTDOWN_GRACE;
use crate::sys::Result;

pub struct Launchd;

fn label(part: Part) -> String {
    format!("loopvault.{}", part.name())
}

fn domain() -> String {
    format!("gui/{}", rustix::process::getuid().as_raw())
}

fn target(part: Part) -> String {
    format!("{}/{}", domain(), label(part))
}

fn string(text: &str) -> String {
    format!("<string>{}</string>", text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"))
}

impl Manager for Launchd {
    fn paths(&self, part: Part) -> Result<Vec<PathBuf>> {
        Ok(vec![home()?.join(format!("Library/LaunchAgents/{}.plist", label(part)))])
    }

    fn texts(&self, part: Part, plan: &Plan) -> Vec<String> {
        let integer = |number: u64| format!("<integer>{number}</integer>");
        let arguments: String = plan.arguments.iter().map(|argument| string(argument)).collect();
        let variables: String = plan
            .environment
            .iter()
            .map(|(name, value)| format!("<key>{name}</key>{}", string(value)))
            .collect();
        let mut members = vec![
            ("Label", string(&label(part))),
            ("ProgramArguments", format!("<array>{arguments}</array>")),
            ("EnvironmentVariables", format!("<dict>{variables}</dict>")),
            ("StandardErrorPath", string(&plan.log)),
            // Without it, a note that iCloud has evicted cannot be read.
            ("MaterializeDatalessFiles", "<true/>".to_string()),
        ];
        members.extend(match part {
            Part::Daemon => vec![
                ("KeepAlive", "<true/>".to_string()),
                ("ThrottleInterval", integer(30)),
                ("ExitTimeOut", integer(SHUTDOWN_GRACE.as_secs() + 30)),
            ],
            Part::Monitor => vec![("StartInterval", integer(MONITOR_INTERVAL_SECS))],
        });

        let members: String =
            members.iter().map(|(key, value)| format!("  <key>{key}</key>{value}\n")).collect();
        vec![format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<plist version=\"1.0\">\n<dict>\n{members}</dict>\n</plist>\n"
        )]
    }

    fn start(&self, part: Part) -> Result<()> {
        // This fails if the agent is not loaded yet. If it is still loaded, `bootstrap` reports that.
        let _ = self.stop(part);
        let file = self.paths(part)?.iter().map(|path| path.display().to_string()).collect::<String>();
        control("launchctl", &["enable", &target(part)])?;
        control("launchctl", &["bootstrap", &domain(), &file])?;
        // The monitor's first run would otherwise be an interval away. A daemon that runs is left alone.
        control("launchctl", &["kickstart", &target(part)]).map(drop)
    }

    fn stop(&self, part: Part) -> Result<()> {
        control("launchctl", &["bootout", &target(part)])?;
        let start = std::time::Instant::now();
        while control("launchctl", &["print", &target(part)]).is_ok() && start.elapsed() < SHUTDOWN_GRACE * 2
        {
            std::thread::sleep(std::time::Duration::from_millis(200));
        }
        Ok(())
    }

    fn is_active(&self, part: Part) -> bool {
        control("launchctl", &["print", &target(part)])
            .is_ok_and(|printed| part == Part::Monitor || printed.contains("state = running"))
    }

    fn where_to_look(&self, _: Part, log: &Path) -> String {
        format!(
            "If macOS is asking whether loopvault may use a folder, allow it. In System Settings, see that loopvault is on \
             under Login Items, and give it Full Disk Access under Privacy & Security. Its errors are in {}.",
            log.display()
        )
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::sys::process;

    #[test_with::executable(python3)]
    #[test]
    fn the_plists_parse_and_keep_awkward_paths() {
        let arguments = ["/My Apps/loopvault", "--vault", "/R&D <notes>/é \"x\"", "serve"].map(String::from);
        let plan = Plan {
            arguments: arguments.to_vec(),
            environment: vec![("PATH", "/a b".into())],
            log: "/l".into(),
        };
        for (part, key, value) in
            [(Part::Daemon, "KeepAlive", json!(true)), (Part::Monitor, "StartInterval", json!(600))]
        {
            let parse = process::shell(
                "python3 -c 'import json, plistlib, sys; print(json.dumps(plistlib.loads(sys.stdin.buffer.read())))'",
            );
            let done =
                process::run(parse, Launchd.texts(part, &plan).concat().into(), SHUTDOWN_GRACE).unwrap();
            let plist: Value = serde_json::from_str(&done.stdout).expect(&done.stderr);
            assert_eq!((&plist["ProgramArguments"], &plist[key]), (&json!(arguments), &value));
            assert_eq!(plist["MaterializeDatalessFiles"], true);
            assert_eq!(plist["EnvironmentVariables"], json!({"PATH": "/a b"}));
        }
    }
}
