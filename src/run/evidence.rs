//! What a run observed, so that a quote can be checked against it.

use serde::{Deserialize, Serialize};

use crate::records::Evidence;
use crate::sys::{Result, text};
use crate::tools::Origin;
use crate::vault::{Untrusted, inert};

const SHORTEST_QUOTE: usize = 20;
const LONGEST_QUOTE: usize = 4000;
/// How an empty result is shown to the model, and so how it is quoted.
pub const NO_OUTPUT: &str = "no output";

/// In the order in which things happened, as [`text::plain`] gives them.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Sources(Vec<Happened>);

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Happened {
    Observed(Origin, String),
    /// What the model sent into the world, which could come back looking like a finding.
    Typed(String),
}

/// Quoted words, in the one form in which they are compared with any text.
#[derive(PartialEq)]
pub struct Quote(String);

impl Quote {
    pub fn new(words: &str) -> Self {
        Self(text::plain(words))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether the words stand in `text`, whatever its white space and typography.
    pub fn is_in(&self, text: &str) -> bool {
        self.is_in_plain(&text::plain(text))
    }

    /// Whether either of the two holds the other.
    pub fn overlaps(&self, text: &str) -> bool {
        let other = Self::new(text);
        self.is_in_plain(&other.0) || other.is_in_plain(&self.0)
    }

    fn is_in_plain(&self, plain: &str) -> bool {
        !self.0.is_empty() && plain.contains(&self.0)
    }
}

impl Sources {
    pub fn observed(&mut self, origin: Origin, seen: &str) {
        let seen = text::plain(seen);
        self.0.push(Happened::Observed(origin, if seen.is_empty() { NO_OUTPUT.to_string() } else { seen }));
    }

    pub fn note_model_text(&mut self, arguments: &serde_json::Value) {
        match arguments {
            serde_json::Value::String(typed) => self.0.push(Happened::Typed(text::plain(typed))),
            serde_json::Value::Array(items) => items.iter().for_each(|item| self.note_model_text(item)),
            serde_json::Value::Object(members) => {
                members.values().for_each(|member| self.note_model_text(member))
            }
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
        let was_fetched = |item: &Happened| matches!(item, Happened::Observed(Origin::Other(page), _) if page.trim_end_matches('/') == url);
        let first = self.0.iter().find(|(Happened::Observed(_, text) | Happened::Typed(text))| names(text));
        self.0.iter().any(was_fetched) || matches!(first, Some(Happened::Observed(..)))
    }

    /// A quote with the place where this run observed it, or why it does not count.
    pub fn evidence(&self, quote: &str) -> Result<Evidence, String> {
        if quote.len() > LONGEST_QUOTE {
            return Err(format!("a quote is longer than {LONGEST_QUOTE} bytes"));
        }
        let quote = text::one_line(&inert::visible(quote));
        let quote = if self.find(&quote).is_ok() { &quote } else { text::unquote(&quote) };
        let origin = self
            .find(quote)
            .map_err(|why| format!("the quote “{}” does not count: {why}", text::clip(quote, 80)))?;

        let source = match origin {
            Origin::Note(path) => path.to_string(),
            Origin::Other(place) => place.clone(),
        };
        let in_vault = matches!(origin, Origin::Note(_));
        Ok(Evidence { quote: Untrusted::new(quote), source, in_vault, ..Evidence::default() })
    }

    fn find(&self, quote: &str) -> Result<&Origin, &'static str> {
        let quote = Quote::new(quote);
        let is_short = quote.0.chars().count() < SHORTEST_QUOTE;
        for item in &self.0 {
            match item {
                Happened::Observed(origin, seen)
                    if *seen == quote.0 || (!is_short && quote.is_in_plain(seen)) =>
                {
                    return Ok(origin);
                }
                Happened::Typed(typed) if quote.is_in_plain(typed) => {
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
        let mut sources = Sources::default();
        let note = Origin::Note("a.md".into());
        sources.observed(note.clone(), "I’ll send Dana the\r\n  budget — on Friday.");
        sources.note_model_text(&serde_json::json!({"command": ["echo the model made this sentence up; grep \"I'll send Dana the budget\""]}));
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
