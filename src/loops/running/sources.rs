//! What a run observed, so that a quote can be checked against it.

use serde::{Deserialize, Serialize};

use crate::sys::text;
use crate::tools::Origin;

const SHORTEST_QUOTE: usize = 20;
/// How an empty result is shown to the model, and so how it is quoted.
pub const NO_OUTPUT: &str = "no output";

/// In the order in which things happened, as [`text::plain`] gives them.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Sources(Vec<Item>);

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Item {
    Observed(Origin, String),
    /// What the model sent into the world, which could come back looking like a finding.
    Typed(String),
}

impl Sources {
    pub fn observed(&mut self, origin: Origin, seen: &str) {
        let seen = text::plain(seen);
        self.0.push(Item::Observed(origin, if seen.is_empty() { NO_OUTPUT.to_string() } else { seen }));
    }

    pub fn typed(&mut self, arguments: &serde_json::Value) {
        match arguments {
            serde_json::Value::String(typed) => self.0.push(Item::Typed(text::plain(typed))),
            serde_json::Value::Array(items) => items.iter().for_each(|item| self.typed(item)),
            serde_json::Value::Object(members) => members.values().for_each(|member| self.typed(member)),
            _ => {}
        }
    }

    /// Whether this very address was fetched, or came back from the world before the model typed it.
    pub fn has_address(&self, url: &str) -> bool {
        let url = url.trim_end_matches('/');
        let ends_there = |rest: &str| {
            !rest
                .trim_start_matches(['/', '.', ',', ';', ':', '!', '?'])
                .starts_with(|c: char| c.is_alphanumeric() || "-_%=&#".contains(c))
        };
        let names = |text: &str| text.match_indices(url).any(|(at, _)| ends_there(&text[at + url.len()..]));
        let was_fetched = |item: &Item| matches!(item, Item::Observed(Origin::Other(page), _) if page.trim_end_matches('/') == url);
        let first = self.0.iter().find(|(Item::Observed(_, text) | Item::Typed(text))| names(text));
        self.0.iter().any(was_fetched) || matches!(first, Some(Item::Observed(..)))
    }

    /// Where `quote` was observed, or why it does not count.
    pub fn find(&self, quote: &str) -> Result<&Origin, &'static str> {
        let quote = text::plain(quote);
        let is_short = quote.chars().count() < SHORTEST_QUOTE;
        for item in &self.0 {
            match item {
                Item::Observed(origin, seen) if *seen == quote || (!is_short && seen.contains(&quote)) => {
                    return Ok(origin);
                }
                Item::Typed(typed) if !quote.is_empty() && typed.contains(&quote) => {
                    return Err("you typed it before you saw it");
                }
                _ => {}
            }
        }
        Err(if is_short {
            "it is shorter than 20 characters; quote more"
        } else {
            "it is not in the input or in anything that you read; copy the words exactly"
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quote_counts_only_if_it_was_seen_first_and_is_long_or_whole() {
        let (mut sources, note) = (Sources::default(), Origin::Note("a.md".into()));
        sources.observed(note.clone(), "I’ll send Dana the\r\n  budget — on Friday.");
        sources.typed(&serde_json::json!({"command": ["echo the model made this sentence up; grep \"I'll send Dana the budget\""]}));
        for seen in ["the model made this sentence up", "", "42\n"] {
            sources.observed(Origin::Other("exec".into()), seen);
        }
        assert_eq!(sources.find("I'll send Dana the budget"), Ok(&note));
        assert!(sources.find("no output").is_ok() && sources.find("42").is_ok());
        for refused in
            ["the model made this sentence up", "send Dana", "I'll send Dana the budget on Monday", ""]
        {
            assert!(sources.find(refused).is_err(), "{refused}");
        }
    }
}
