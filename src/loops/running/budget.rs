//! The daily budget, which all of a vault's loops on this machine share.

use jiff::Timestamp;

use crate::agent::Stop;
use crate::loops::Workspace;
use crate::loops::define::keys::Key;
use crate::sys::journal::Spent;
use crate::sys::{Error, clock};

pub(super) fn over(limit: Key, message: &str) -> Stop {
    Stop::failed(
        limit.name(),
        Error::new(message).fix(format!("Raise `{}`, or give the loop less to do.", limit.name())),
    )
}

/// Counts all use since midnight, that of runs which are going on now included.
pub fn check_daily(workspace: &Workspace) -> Result<(), Stop> {
    let settings = &workspace.settings.values;
    let midnight = clock::now()
        .to_zoned_datetime(settings.zone())
        .start_of_day()
        .map_or(Timestamp::MIN, |start| start.timestamp());
    let Spent { tokens, cost, .. } = workspace.journal.spent_between(midnight, Timestamp::MAX)?;
    for (limit, used, shown) in [
        (Key::MaxDailyTokens, tokens as f64, format!("{tokens} tokens")),
        (Key::MaxDailyCost, cost, format!("${cost:.2}")),
    ] {
        if settings.number(limit).is_some_and(|most| used >= most) {
            return Err(over(
                limit,
                &format!("the loops have used {shown} today, which reaches {}", limit.name()),
            ));
        }
    }
    Ok(())
}
