//! Durations that several parts of the daemon share.

use std::time::Duration;

/// The longest time between two scans, in case no file event arrives.
pub const MAX_SCAN_INTERVAL: Duration = Duration::from_secs(600);
/// How long a loop or the settings may be broken before an alert. The owner may still be typing.
pub const BROKEN_ALERT_DELAY: Duration = Duration::from_secs(120);
/// How long a shutdown waits for work that cannot resume.
pub const SHUTDOWN_GRACE: Duration = Duration::from_secs(60);
