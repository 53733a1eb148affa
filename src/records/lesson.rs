//! A proposed change to a loop's rules: what it replaces, what it rests on, and how it did in a replay.

use serde::{Deserialize, Serialize};

use crate::sys::id::RecordId;
use crate::vault::Untrusted;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Lesson {
    /// The rule as it was replayed, before any edit. `None` if the lesson only retires a rule.
    pub tried: Option<Untrusted>,
    pub replaces: Vec<String>,
    pub grounds: Vec<Ground>,
    pub trial: Trial,
}

/// A decision that a lesson cites.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ground {
    pub record: RecordId,
    pub title: Untrusted,
    pub verdict: String,
    /// The owner's replies and edits. Empty for a tick on a spot check.
    pub words: String,
}

/// The replay, with and without a lesson, of decisions that were not used to write it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    pub without: Score,
    pub with: Score,
    /// How many decisions the loop gets right only with it, and only without it.
    pub gained: usize,
    pub spoiled: usize,
}

/// What a replay made of some decisions.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Score {
    pub cases: usize,
    /// Approved, and proposed again.
    pub kept: usize,
    pub lost: usize,
    /// Rejected, and now left out.
    pub avoided: usize,
    pub repeated: usize,
    /// Proposals that the owner never decided. They are not among the cases.
    pub unjudged: usize,
    pub unreplayable: usize,
}

impl Trial {
    /// Whether chance alone would give such a gain less than one time in twenty, by the sign test.
    pub fn is_convincing(&self) -> bool {
        let changed = self.gained + self.spoiled;
        let mut ways = 1.0;
        let mut at_least_as_good = 0.0;
        for spoiled in 0..=self.spoiled {
            at_least_as_good += ways;
            ways *= (changed - spoiled) as f64 / (spoiled + 1) as f64;
        }
        at_least_as_good / 2f64.powf(changed as f64) < 0.05
    }
}

impl Score {
    pub fn right(&self) -> usize {
        self.kept + self.avoided
    }

    pub fn replayed(&self) -> usize {
        self.cases.saturating_sub(self.unreplayable)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gain_convinces_by_the_sign_test() {
        for (gained, spoiled, is_convincing) in [
            (0, 0, false),
            (4, 0, false),
            (5, 0, true),
            (6, 1, false),
            (7, 1, true),
            (14, 6, false),
            (15, 5, true),
        ] {
            assert_eq!(
                Trial { gained, spoiled, ..Trial::default() }.is_convincing(),
                is_convincing,
                "{gained} {spoiled}"
            );
        }
    }
}
