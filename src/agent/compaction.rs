//! Making room in a conversation by summarising its older laps.

use super::{Lap, schema_calls};
use crate::sys::text;

pub(super) const SYSTEM: &str = "Summarise the work below for the agent that will continue it: what was done, \
    what was found, and what remains. Keep names, paths, addresses, figures and quotes exact. Reply with the summary alone.";

/// How many of the oldest laps to summarise. The last stays whole if it is small and not the only one.
pub(super) fn laps_to_fold(laps: &[Lap], room_bytes: usize) -> usize {
    match laps {
        [_, .., last] if last.bytes() < room_bytes / 4 => laps.len() - 1,
        _ => laps.len(),
    }
}

/// The task and its laps as text of about `budget` bytes at most.
pub(super) fn transcript(task: &str, summary: &str, laps: &[Lap], budget: usize) -> String {
    let mut out =
        format!("# Task\n{}\n\n# Work\n{}\n", text::clip(task, budget / 6), text::clip(summary, budget / 4));
    let mut pieces = vec![];
    for lap in laps {
        pieces.push(lap.reply.text.clone());
        for (call, result) in lap.reply.calls.iter().zip(&lap.results) {
            pieces.push(schema_calls::write(call));
            pieces.push(result.clone().unwrap_or_else(|error| format!("Error: {error}")));
        }
    }
    let each = fair_share(pieces.iter().map(String::len).collect(), budget.saturating_sub(out.len()));
    for piece in pieces.iter().filter(|piece| !piece.is_empty()) {
        out += &(text::clip(piece, each) + "\n");
    }
    out
}

/// The largest length to which all pieces can be cut so that together they fit.
fn fair_share(mut lengths: Vec<usize>, mut budget: usize) -> usize {
    lengths.sort_unstable();
    for (index, length) in lengths.iter().enumerate() {
        let share = budget / (lengths.len() - index);
        if *length > share {
            return share;
        }
        budget -= length;
    }
    usize::MAX
}

#[cfg(test)]
mod tests {
    #[test]
    fn short_pieces_leave_their_room_to_long_ones() {
        assert_eq!(super::fair_share(vec![10, 500, 10, 900], 220), 100);
        assert_eq!(super::fair_share(vec![10, 20], 30), usize::MAX);
    }
}
