//! What the checks for things that are out of place share: the wait before an alert, and how an alert names cards.

use std::time::Duration;

use jiff::Timestamp;

use crate::inbox::CardCopies;
use crate::sys::{clock, text};
use crate::workspace::notice::ScanResult;

/// How many cards an alert names.
const NAMED: usize = 5;

/// Whether something has been out of place since `since` for `delay`. If not, a scan is set for then.
pub(super) fn has_lasted(since: Timestamp, delay: Duration, found: &mut ScanResult) -> bool {
    let due = clock::after(since, delay);
    let has_lasted = clock::has_come(due, delay);
    if !has_lasted {
        found.scan_again_at(due);
    }
    has_lasted
}

pub(super) fn titles(cards: &[&CardCopies]) -> String {
    let titles: Vec<_> = cards
        .iter()
        .take(NAMED)
        .map(|copies| format!("“{}”", text::clip(&copies.card().title(), 80)))
        .collect();
    let more = (cards.len() > NAMED).then(|| format!(" and {} more", cards.len() - NAMED));
    titles.join(", ") + &more.unwrap_or_default()
}

/// Equal for the same cards, so that they raise one alert.
pub(super) fn ids(cards: &[&CardCopies]) -> String {
    text::digest(cards.iter().map(|copies| copies.card().id.as_bytes()))
}
