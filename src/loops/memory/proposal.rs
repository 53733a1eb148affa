//! A proposal, and what makes two of them the same.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::loops::define::Values;
use crate::loops::define::keys::Key;
use crate::sys::text;
use crate::vault::Untrusted;

/// Stored in its record as JSON, and given to `action_script` as it stands there.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Proposal {
    /// The record's.
    pub id: String,
    #[serde(rename = "loop")]
    pub owner: String,
    /// The run that made it: `link-finder/2026-11-03`.
    pub run: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub prompt: String,
    pub title: Untrusted,
    pub summary: Untrusted,
    /// Each value is a string, in the contract's order.
    pub fields: serde_json::Map<String, serde_json::Value>,
    pub evidence: Vec<Evidence>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub score: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub action: Option<Untrusted>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<Untrusted>,
    /// The run's, which the action gets too, whatever the notes say by then.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub parameters: BTreeMap<String, String>,
    /// A batch's, each with a box of its own.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub items: Vec<Item>,
    /// The fingerprint, where a builtin job gives one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identity: Option<String>,
}

/// A file that is proposed for pruning.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Item {
    pub path: String,
    /// A digest of the file as it was proposed.
    pub stamp: String,
    /// The file that links to it are to lead to, with its stamp.
    pub heir: Option<(String, String)>,
    /// How many files linked to it.
    #[serde(default)]
    pub users: usize,
    /// As Markdown.
    pub reason: String,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Evidence {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub criterion: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub score: Option<u8>,
    pub quote: Untrusted,
    /// Where the runtime found the quote.
    pub source: String,
    /// Whether `source` is a path in the vault.
    pub in_vault: bool,
}

impl Proposal {
    pub fn new_id() -> String {
        format!("r-{:016x}", fastrand::u64(..))
    }

    pub fn is_id(text: &str) -> bool {
        text.strip_prefix("r-")
            .is_some_and(|hex| hex.len() == 16 && hex.bytes().all(|digit| digit.is_ascii_hexdigit()))
    }

    pub fn field(&self, name: &str) -> Option<&str> {
        self.fields.get(name)?.as_str()
    }

    /// Does not depend on the order in which the contract lists its fields.
    pub fn fingerprint(&self, values: &Values) -> String {
        if let Some(identity) = &self.identity {
            return identity.clone();
        }
        let listed = [values.list(Key::Fingerprint), values.list(Key::Fields)]
            .into_iter()
            .find(|names| !names.is_empty());
        let mut names: Vec<_> =
            listed.map_or(vec!["title"], |names| names.iter().map(String::as_str).collect());
        names.sort_unstable();
        let quote = self.evidence.first().map_or("", |evidence| evidence.quote.raw());
        text::digest(names.into_iter().map(|name| {
            fold(self.field(name).unwrap_or(if name == "quote" { quote } else { self.title.raw() }))
        }))
    }

    pub fn target(&self, values: &Values) -> Option<&str> {
        self.field(values.text(Key::TargetField)?)
    }

    /// What the ledger keeps of the target.
    pub fn target_key(&self, values: &Values) -> Option<String> {
        self.target(values).map(|target| text::digest([fold(target)]))
    }
}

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
    use crate::loops::define::keys::Place;
    use crate::vault::Note;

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

    /// Stored in every ledger: if this changes, rejected proposals come back.
    #[test]
    fn a_fingerprint_is_what_it_has_always_been() {
        let fields =
            serde_json::json!({"repo": "Owner/Repo/", "post": "https://www.e.example/a/?ref=x&id=1"});
        let proposal = Proposal {
            title: Untrusted::new("Call  Dana."),
            fields: fields.as_object().unwrap().clone(),
            evidence: vec![Evidence {
                quote: Untrusted::new("It’s due on Friday."), ..Evidence::default()
            }],
            ..Proposal::default()
        };
        for (contract, digest) in [
            ("", "17bbfa6ee90139e9"),
            ("fields: [repo, post]", "fc203cd94af0b916"),
            ("fields: [repo, post]\nfingerprint: [quote]", "9329ead9d96a91f4"),
        ] {
            let mut values = Values::defaults();
            values.read(&Note::parse("LOOP.md", format!("---\n{contract}\n---\n")), Place::Contract);
            assert_eq!(proposal.fingerprint(&values), digest);
        }
    }
}
