//! Deciding whether two values name the same thing, for fingerprints, targets and exclusions.

use crate::sys::text;

/// Text without what does not make it a different thing: case, white space, typography, link
/// brackets, closing punctuation, and the noise in an address. Ledgers depend on it staying so.
pub fn fold(value: &str) -> String {
    let lower = text::plain(value).to_lowercase();
    let bare = text::unquote(&lower).trim_start_matches('<').trim_end_matches(['>', '.', '!', ' ']);
    let linked = bare
        .strip_prefix("[[")
        .and_then(|link| link.strip_suffix("]]"))
        .and_then(|link| link.split('|').next());
    linked.unwrap_or(bare).split_whitespace().map(fold_word).collect::<Vec<_>>().join(" ")
}

fn fold_word(word: &str) -> String {
    let address = word.strip_prefix("https://").or(word.strip_prefix("http://"));
    let has_host = word.split_once('/').is_some_and(|(host, _)| host.contains('.'));
    let Some(address) = address.or((has_host || word.starts_with("www.")).then_some(word)) else {
        return word.trim_end_matches('/').trim_end_matches(".md").to_string();
    };
    // A fragment that starts like a path is one: single-page sites route by it.
    let address = address
        .split_once('#')
        .filter(|(_, part)| !part.starts_with(['/', '!']))
        .map_or(address, |(page, _)| page);
    let (page, query) = address.split_once('?').unwrap_or((address, ""));
    let is_noise = |pair: &&str| {
        pair.is_empty()
            || ["utm_", "fbclid=", "gclid=", "ref=", "ref_src="].iter().any(|name| pair.starts_with(name))
    };
    let mut pairs: Vec<_> = query.split('&').filter(|pair| !is_noise(pair)).collect();
    pairs.sort_unstable();
    let page = page.trim_start_matches("www.").trim_end_matches('/').trim_end_matches(".git");
    if pairs.is_empty() { page.to_string() } else { format!("{page}?{}", pairs.join("&")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn noise_folds_away_and_differences_stay() {
        for (a, b) in [
            ("https://www.E.example/a/?utm_source=x#top", "e.example/a"),
            ("http://e.example/a.git", "https://e.example/a"),
            ("https://e.example/?b=2&a=1", "https://e.example?a=1&b=2"),
            (" Owner/Repo/ ", "owner/repo"),
            ("[[Blog/My  Post|it]]", "blog/my post.md"),
            ("It’s done.", "it's done"),
        ] {
            assert_eq!(fold(a), fold(b));
        }
        for (a, b) in [
            ("https://e.example/?id=1", "https://e.example/?id=2"),
            ("e.example/#/a", "e.example/#/b"),
            ("repo#1", "repo#2"),
        ] {
            assert_ne!(fold(a), fold(b));
        }
    }
}
