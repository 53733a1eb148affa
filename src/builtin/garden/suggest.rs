//! The note that a broken link most likely means.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::scan::Scan;
use crate::vault::{names, path_text};

/// Shorter names get no suggestion, because too many others differ from them by one letter.
const SHORTEST_TYPO: usize = 5;

fn letters(name: &str) -> Vec<char> {
    names::fold(path_text::stem(name)).chars().filter(|c| c.is_alphanumeric()).take(100).collect()
}

/// A name, and the name less each letter. Two names that are one typo apart share one of these.
/// Digits are never left out, because names with different numbers mean different notes.
fn variants(name: &[char]) -> impl Iterator<Item = u64> {
    let gaps = (0..name.len()).filter(|at| name.len() >= SHORTEST_TYPO && !name[*at].is_numeric());
    [name.len()].into_iter().chain(gaps).map(|gap| {
        let mut hasher = DefaultHasher::new();
        name.iter().enumerate().filter(|(at, _)| *at != gap).for_each(|(_, letter)| letter.hash(&mut hasher));
        hasher.finish()
    })
}

/// For each target that is near a file's name or one of its aliases, that file.
pub fn likely<'a>(scan: &Scan, targets: impl Iterator<Item = &'a str>) -> HashMap<&'a str, usize> {
    let (mut wanted, mut best) =
        (HashMap::<u64, Vec<(&str, bool)>>::new(), HashMap::<&str, (bool, usize, usize)>::new());
    for target in targets.collect::<std::collections::HashSet<_>>() {
        let name = letters(target);
        variants(&name)
            .enumerate()
            .filter(|_| !name.is_empty())
            .for_each(|(nth, key)| wanted.entry(key).or_default().push((target, nth > 0)));
    }

    for (place, file) in
        scan.files.iter().enumerate().filter(|(_, file)| file.role.is_owners() && !wanted.is_empty())
    {
        let aliases = file.facts.aliases.iter().map(String::as_str);
        for name in [file.entry.path.as_str()].into_iter().chain(aliases).map(letters) {
            for (nth, key) in variants(&name).enumerate() {
                // Thousands of broken links to one name are looked at once each, not once for each such file.
                for (target, is_cut) in wanted.get(&key).into_iter().flatten().take(50) {
                    let rank = (nth > 0 || *is_cut, file.entry.path.len(), place);
                    best.entry(target).and_modify(|known| *known = rank.min(*known)).or_insert(rank);
                }
            }
        }
    }
    best.into_iter().map(|(target, (.., place))| (target, place)).collect()
}
