//! A loop that keeps failing skips slots for a while, so that it does not spend tokens on each of them.

use std::time::Duration;

use jiff::Timestamp;

use crate::run::Streak;
use crate::sys::backoff::Backoff;
use crate::sys::clock;

/// Failures in a row that cost no slot.
const FREE_FAILURES: u32 = 2;
const WAIT: Backoff = Backoff { first: Duration::from_secs(15 * 60), longest: Duration::from_secs(6 * 3600) };

/// Slots before this time are skipped.
pub fn until(streak: &Streak) -> Option<Timestamp> {
    let earlier_waits = streak.failures.checked_sub(FREE_FAILURES + 1)?;
    Some(clock::after(streak.last, WAIT.delay(earlier_waits)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_starts_at_the_third_failure_and_doubles_up_to_six_hours() {
        let minutes =
            |failures| until(&Streak { failures, ..Streak::default() }).map(|time| time.as_second() / 60);
        assert_eq!(
            [2, 3, 4, 7, 8, u32::MAX].map(minutes),
            [None, Some(15), Some(30), Some(240), Some(360), Some(360)]
        );
    }
}
