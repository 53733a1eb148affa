//! What changed between two texts, in forms that read well on a phone.

use std::time::Duration;

use similar::{ChangeTag, TextDiff};

use crate::sys::text;
use crate::vault::{Markdown, inert, md};

/// After this long, a coarser diff will do.
const TIMEOUT: Duration = Duration::from_secs(1);
/// How many unchanged words stand on each side of a change.
const CONTEXT: usize = 3;
const MAX_CHANGES: usize = 8;
const MAX_PIECE: usize = 200;

/// One place where words changed.
struct Rewording {
    before: String,
    old: String,
    new: String,
    after: String,
}

fn rewordings(old: &str, new: &str) -> Vec<Rewording> {
    let [old, new] = [old, new].map(|text| text.split_whitespace().collect::<Vec<_>>());
    let diff = TextDiff::configure().timeout(TIMEOUT).diff_slices(&old, &new);
    let join = |words: &[&str]| text::clip(&words.join(" "), MAX_PIECE);
    // Changes that are a word or two apart read better as one.
    let groups = diff.grouped_ops(1);
    let each = groups.iter().filter_map(|group| {
        let mut changed = group.iter().filter(|op| op.tag() != similar::DiffTag::Equal);
        let first = changed.next()?;
        let last = changed.next_back().unwrap_or(first);
        let gone = first.old_range().start..last.old_range().end;
        Some(Rewording {
            before: join(&old[gone.start.saturating_sub(CONTEXT)..gone.start]),
            after: join(&old[gone.end..old.len().min(gone.end + CONTEXT)]),
            old: join(&old[gone]),
            new: join(&new[first.new_range().start..last.new_range().end]),
        })
    });
    each.collect()
}

/// For a ledger and a prompt: `“Friday” became “Monday”`.
pub fn in_words(old: &str, new: &str) -> String {
    let each = rewordings(old, new).into_iter().take(MAX_CHANGES).map(|Rewording { old, new, .. }| {
        match (&*old, &*new) {
            ("", new) => format!("added “{new}”"),
            (old, "") => format!("removed “{old}”"),
            (old, new) => format!("“{old}” became “{new}”"),
        }
    });
    Some(each.collect::<Vec<_>>().join("; "))
        .filter(|said| !said.is_empty())
        .unwrap_or("only the spacing changed".into())
}

/// For a card: each change among its neighbours, with what is gone struck out.
pub fn marked(old: &str, new: &str) -> Vec<Markdown> {
    let all = rewordings(old, new);
    let more = (all.len() > MAX_CHANGES).then(|| md!("and {} more", all.len() - MAX_CHANGES));
    let each = all.iter().take(MAX_CHANGES).map(|it| {
        let mark = |mark: &'static str, words: &str| {
            (!words.is_empty()).then(|| md!("{}{}{}", mark, inert::literal(words), mark))
        };
        let pieces = [mark("", &it.before), mark("~~", &it.old), mark("==", &it.new), mark("", &it.after)];
        Markdown::join(pieces.into_iter().flatten(), " ")
    });
    each.chain(more).collect()
}

/// Every line of both texts, exactly, each after `-`, `+` or a space.
pub fn lines(old: &str, new: &str) -> Markdown {
    let [old, new] = [old, new].map(|text| text.lines().collect::<Vec<_>>());
    let diff = TextDiff::configure().timeout(TIMEOUT).diff_slices(&old, &new);
    let each = diff.iter_all_changes().map(|change| {
        let sign = match change.tag() {
            ChangeTag::Delete => '-',
            ChangeTag::Insert => '+',
            ChangeTag::Equal => ' ',
        };
        format!("{sign} {}", change.value())
    });
    inert::diff_fence(&each.collect::<Vec<_>>().join("\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_is_shown_among_its_neighbours_and_said_without_them() {
        let old = "Dear Dana, as we agreed, the budget comes on Friday at noon. Best wishes";
        let new = "Dear Dana, as we agreed, the budget comes on *Monday* at noon. Best wishes Sam";
        assert_eq!(in_words(old, new), "“Friday” became “*Monday*”; added “Sam”");
        assert_eq!(&*marked(old, new)[0], "budget comes on ~~Friday~~ ==\\*Monday\\*== at noon. Best");
        assert_eq!(&*lines("a\nb\n", "a\nc"), "```diff\n  a\n- b\n+ c\n```\n");
    }
}
