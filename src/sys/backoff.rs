//! Waiting longer after each failure.

use std::time::Duration;

/// A delay that doubles after each attempt, up to a limit.
pub struct Backoff {
    pub first: Duration,
    pub longest: Duration,
}

impl Backoff {
    /// The delay after this many `earlier_failures`. With none, it is `first`.
    pub fn delay(&self, earlier_failures: u32) -> Duration {
        self.first.saturating_mul(2u32.saturating_pow(earlier_failures)).min(self.longest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_delay_doubles_up_to_its_limit_and_never_overflows() {
        let backoff = Backoff { first: Duration::from_secs(3), longest: Duration::from_secs(20) };
        assert_eq!([0, 1, 2, 3, u32::MAX].map(|n| backoff.delay(n).as_secs()), [3, 6, 12, 20, 20]);
    }
}
