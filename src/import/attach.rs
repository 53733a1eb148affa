//! Whether a job's message points at a loop that the vault has already.

use crate::contract::Loop;
use crate::vault::{names, path_text};

/// Prepares text for comparison: folds case, and unescapes spaces.
fn fold(text: &str) -> String {
    names::fold(&text.replace("\\ ", " ").replace("%20", " "))
}

/// Whether `text` has `path` as whole parts of a path, followed by something that `fits`.
fn names(text: &str, path: &str, fits: impl Fn(&str) -> bool) -> bool {
    let is_in_name = |c: char| c.is_alphanumeric() || "-_".contains(c);
    text.match_indices(path).any(|(at, _)| {
        let rest = &text[at + path.len()..];
        !text[..at].ends_with(is_in_name) && !rest.starts_with(is_in_name) && fits(rest)
    })
}

/// The loops whose `LOOP.md` or prompt notes the message names. The vault may have had another
/// path where OpenClaw ran, so only the path inside it counts.
pub fn pointed_at<'a>(message: &str, loops: &'a [Loop]) -> Vec<&'a Loop> {
    pointed(message, loops, |definition| &definition.folder)
}

fn pointed<'a, T>(message: &str, loops: &'a [T], folder: impl Fn(&T) -> &str) -> Vec<&'a T> {
    let message = fold(message);
    let is_own_note = |rest: &str| {
        let rest = rest.strip_prefix('/').unwrap_or_default();
        rest.starts_with("loop.md")
            || ["loop]]", "loop|", "prompt.md", "prompt-"].iter().any(|it| rest.starts_with(it))
    };

    let whole = |it: &&T| names(&message, &fold(folder(it)), is_own_note);
    let named = |it: &&T| {
        names(&message, &fold(path_text::file_name(folder(it))), |rest| rest.starts_with("/loop.md"))
    };
    let apart =
        |it: &&T| names(&message, "loop.md", |_| true) && names(&message, &fold(folder(it)), |_| true);
    let ways: [&dyn Fn(&&T) -> bool; 3] = [&whole, &named, &apart];
    ways.iter()
        .map(|way| loops.iter().filter(way).collect::<Vec<_>>())
        .find(|it| !it.is_empty())
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_points_at_a_loop_only_by_naming_its_contract_or_prompt() {
        let loops = ["06 - LOOPS/refs", "06 - LOOPS/refs-2", "06 - LOOPS/news"];
        for (message, wanted) in [
            ("Follow /vault/06 - LOOPS/refs/LOOP.md and prompt.md.", &[0][..]),
            (r"cat ~/v/06\ -\ LOOPS/refs-2/prompt-tier2.md", &[1]),
            ("Run [[06 - loops/news/LOOP]].", &[2]),
            ("Read LOOP.md in \"06 - LOOPS/refs\".", &[0]),
            ("Follow refs/LOOP.md, then log in 06 - LOOPS/news/ledger.md", &[0]),
            ("Compare 06 - LOOPS/refs/LOOP.md with 06 - LOOPS/news/LOOP.md", &[0, 2]),
            ("Check that 06 - LOOPS/refs ran.", &[]),
            ("Follow /elsewhere/prefs/LOOP.md", &[]),
        ] {
            let wanted: Vec<_> = wanted.iter().map(|at| &loops[*at]).collect();
            assert_eq!(pointed(message, &loops, |folder| folder), wanted, "{message}");
        }
    }
}
