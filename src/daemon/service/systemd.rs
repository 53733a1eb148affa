//! systemd user units: a service for the daemon, and a service with a timer for the monitor.

use std::path::{Path, PathBuf};

use super::manager::{MONITOR_INTERVAL_SECS, Manager, Part, Plan, control, home};
use crate::daemon::timing::SHUTDOWN_GRACE;
use crate::sys::{Error, Result, env};

pub struct Systemd;

fn units(part: Part) -> &'static [&'static str] {
    match part {
        Part::Daemon => &["loopvault.service"],
        Part::Monitor => &["loopvault-monitor.service", "loopvault-monitor.timer"],
    }
}

fn systemctl(verb: &[&str], part: Part) -> Result<()> {
    control("systemctl", &[&["--user"], verb, &units(part)[units(part).len() - 1..]].concat()).map(drop)
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%"))
}

impl Manager for Systemd {
    fn paths(&self, part: Part) -> Result<Vec<PathBuf>> {
        let base = env::variable("XDG_CONFIG_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        let folder = base.map_or_else(|| home().map(|home| home.join(".config")), Ok)?.join("systemd/user");
        Ok(units(part).iter().map(|unit| folder.join(unit)).collect())
    }

    fn texts(&self, part: Part, plan: &Plan) -> Vec<String> {
        // systemd expands `$` in arguments, and not in the program's path.
        let word =
            |(index, word): (usize, &String)| quoted(&word.replace('$', if index == 0 { "$" } else { "$$" }));
        let command: Vec<_> = plan.arguments.iter().enumerate().map(word).collect();
        let variables = plan
            .environment
            .iter()
            .map(|(name, value)| format!("Environment={}\n", quoted(&format!("{name}={value}"))));
        let runs = format!("ExecStart={}\n{}", command.join(" "), variables.collect::<String>());

        match part {
            Part::Daemon => vec![format!(
                "[Unit]\nDescription=loopvault\nStartLimitIntervalSec=0\n\n[Service]\n{runs}Restart=always\nRestartSec=30\n\
                 KillMode=mixed\nOOMPolicy=continue\nTimeoutStopSec={}\n\n[Install]\nWantedBy=default.target\n",
                SHUTDOWN_GRACE.as_secs() + 30
            )],
            Part::Monitor => vec![
                format!(
                    "[Unit]\nDescription=loopvault monitor\n\n[Service]\nType=oneshot\n{runs}SuccessExitStatus=1\nTimeoutStartSec={MONITOR_INTERVAL_SECS}\n"
                ),
                format!(
                    "[Unit]\nDescription=loopvault monitor\n\n[Timer]\nOnActiveSec={MONITOR_INTERVAL_SECS}\nOnUnitActiveSec={MONITOR_INTERVAL_SECS}\n\n\
                     [Install]\nWantedBy=timers.target\n"
                ),
            ],
        }
    }

    fn start(&self, part: Part) -> Result<()> {
        control("systemctl", &["--user", "daemon-reload"])?;
        systemctl(&["enable"], part).and_then(|()| systemctl(&["restart"], part))?;
        match part {
            Part::Daemon => Ok(()),
            // Its first run would otherwise be an interval away.
            Part::Monitor => {
                control("systemctl", &["--user", "start", "--no-block", units(part)[0]]).map(drop)
            }
        }
    }

    fn stop(&self, part: Part) -> Result<()> {
        systemctl(&["disable", "--now"], part)
    }

    fn is_active(&self, part: Part) -> bool {
        systemctl(&["is-active"], part).is_ok()
    }

    fn where_to_look(&self, part: Part, _: &Path) -> String {
        format!("See `journalctl --user -u {}`.", units(part)[0])
    }

    fn warning(&self) -> Option<Error> {
        let user = rustix::process::getuid().as_raw().to_string();
        // Not every system has logind, and this is only a hint.
        let lingers = control("loginctl", &["show-user", &user, "--property=Linger"]).ok()?;
        lingers
            .contains("=no")
            .then(|| Error::new("your services stop when you log out").fix("Run `loginctl enable-linger`."))
    }
}
