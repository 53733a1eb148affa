//! Which targets a loop notifies, and of what.

use crate::contract::keys::Key;
use crate::contract::{Loop, Values, credentials};
use crate::sys::Error;
use crate::sys::config::Config;
use crate::workspace::Workspace;

/// The targets that `notify` names, or else the general ones. If a name is wrong, the general ones are
/// added, so that the alert about it still arrives.
pub fn chosen<'a>(config: &'a Config, values: &Values) -> Vec<&'a String> {
    let named = values.list(Key::Notify);
    let is_usable = !named.is_empty() && named.iter().all(|name| config.notify.contains_key(name));
    let chosen =
        config.notify.iter().filter(|(name, it)| named.contains(name) || (!is_usable && it.is_general()));
    chosen.map(|(name, _)| name).collect()
}

pub(super) fn is_wanted(values: &Values, occasion: &str) -> bool {
    values.list(Key::NotifyOn).iter().any(|wanted| wanted == occasion)
}

pub fn describe(workspace: &Workspace, values: &Values) -> String {
    let targets: Vec<_> = chosen(&workspace.config, values).into_iter().map(String::as_str).collect();
    let occasions = [
        ("cards", "cards"),
        ("failed", "alerts"),
        ("result", "each result"),
        ("done", "each action that is done"),
    ];
    let occasions: Vec<_> =
        occasions.iter().filter(|(name, _)| is_wanted(values, name)).map(|(_, said)| *said).collect();
    let sent = (!targets.is_empty() && !occasions.is_empty())
        .then(|| format!("{} of {}", targets.join(", "), occasions.join(", ")));
    let pinged = values.text(Key::Ping).map(|name| format!("pings {name}"));
    sent.into_iter().chain(pinged).collect::<Vec<_>>().join("; ")
}

pub fn warning(workspace: &Workspace, definition: &Loop, values: &Values) -> Option<Error> {
    let is_deaf =
        !workspace.config.notify.is_empty() && !is_wanted(values, "failed") && !is_wanted(values, "never");
    let error = Error::new("`notify_on` leaves out `failed`, so the loop's alerts are not sent")
        .fix("Add it: [result, failed].");
    is_deaf.then(|| values.blame(Key::NotifyOn, &definition.path(Loop::FILE), error))
}

/// What keeps a loop's `notify` or `ping` from working on this machine.
pub fn problems(workspace: &Workspace, definition: &Loop, values: &Values) -> Vec<Error> {
    let config = &workspace.config;
    let unknown =
        values.list(Key::Notify).iter().filter(|name| !config.notify.contains_key(*name)).map(|name| {
            let error = Error::new(format!("the target `{name}` is not in this machine's config"));
            (
                Key::Notify,
                error.fix(format!("Add [notify.{name}] to {}, or correct the name.", config.path.display())),
            )
        });
    let ping = values.text(Key::Ping).and_then(|name| match name.contains("://") {
        true => Some(
            Error::new("`ping` holds an address, which anyone who reads the vault could use")
                .fix("Put the address under [secrets] in the config, and its name here."),
        ),
        false => credentials::secret(config, name).err(),
    });
    let all = unknown.chain(ping.map(|error| (Key::Ping, error)));
    all.map(|(key, error)| values.blame(key, &definition.path(Loop::FILE), error)).collect()
}
