//! How many items came to each end, and how many wait.

use serde::{Deserialize, Serialize};

/// `run --json` gives it as `items`. `waiting` counts all that wait, and the rest count what happened in one run.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    pub new: usize,
    pub dropped: usize,
    pub handled: usize,
    pub waiting: usize,
    pub set_aside: usize,
    pub lapsed: usize,
}

impl Counts {
    /// The property of a receipt that says how many items waited when its run ended.
    pub const WAITING_PROPERTY: &str = "items_waiting";

    /// For a receipt.
    pub fn properties(&self) -> [(&'static str, String); 6] {
        let all = [
            ("items_new", self.new),
            ("items_dropped", self.dropped),
            ("items_handled", self.handled),
            (Self::WAITING_PROPERTY, self.waiting),
            ("items_set_aside", self.set_aside),
            ("items_lapsed", self.lapsed),
        ];
        all.map(|(name, count)| (name, count.to_string()))
    }

    /// Such as `5 new, 3 dropped, 2 waiting`. `None` if all are zero.
    pub fn words(&self) -> Option<String> {
        let all = [
            (self.new, "new"),
            (self.dropped, "dropped"),
            (self.handled, "handled"),
            (self.waiting, "waiting"),
            (self.set_aside, "set aside"),
            (self.lapsed, "lapsed"),
        ];
        let some: Vec<_> = all
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, state)| format!("{count} {state}"))
            .collect();
        (!some.is_empty()).then(|| some.join(", "))
    }
}
