//! Finding quoted words in a text, as it is written or as it reads.

use std::cell::OnceCell;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::sys::text;
use crate::vault::markdown;
use crate::vault::reader::{Reading, Style};

/// Quoted words, in the one form in which they are compared with any text.
#[derive(PartialEq)]
pub struct Quote(String);

/// A text that may be quoted. Each of its forms is worked out when it is first needed.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Quotable {
    source: String,
    #[serde(skip)]
    forms: Box<[OnceCell<Form>; 4]>,
}

/// One reading, as [`text::plain`] gives it.
#[derive(Debug)]
struct Form {
    reading: Reading,
    plain: String,
    /// Where each word starts in `plain`, and its span in the reading.
    words: Vec<(usize, Range<usize>)>,
}

/// Where a quote stands.
pub struct Found<'a> {
    text: &'a Quotable,
    span: Range<usize>,
    /// `None` if the source was quoted as it is written.
    style: Option<Style>,
}

const STYLES: [Option<Style>; 4] = [None, Some(Style::Output), Some(Style::Markdown), Some(Style::Brief)];

impl Quote {
    pub fn new(words: &str) -> Self {
        Self(text::plain(words))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether the words stand in `text`, whatever its markup, white space and typography.
    pub fn is_in(&self, text: &str) -> bool {
        Quotable::new(text).find(self).is_some()
    }

    /// Whether either of the two holds the other.
    pub fn overlaps(&self, text: &str) -> bool {
        let holds = |other: &str| !other.is_empty() && self.0.contains(other);
        self.is_in(text) || holds(&text::plain(text)) || holds(&text::plain(&markdown::as_read(text)))
    }
}

impl Quotable {
    pub fn new(source: &str) -> Self {
        Self { source: source.to_string(), ..Self::default() }
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    pub fn find(&self, quote: &Quote) -> Option<Found<'_>> {
        self.search(quote, |plain| plain.find(&quote.0))
    }

    /// Finds the quote only if it is all of the text.
    pub fn find_whole(&self, quote: &Quote) -> Option<Found<'_>> {
        self.search(quote, |plain| (plain == quote.0).then_some(0))
    }

    /// Finds the quote only where it is no piece of a longer word or number.
    pub fn find_word(&self, quote: &Quote) -> Option<Found<'_>> {
        self.search(quote, |plain| {
            let mut starts = plain.match_indices(&quote.0).map(|(at, _)| at);
            starts.find(|at| stands_alone(&plain[..*at], &plain[at + quote.0.len()..]))
        })
    }

    fn search(&self, quote: &Quote, start_in: impl Fn(&str) -> Option<usize>) -> Option<Found<'_>> {
        STYLES.into_iter().filter(|_| !quote.0.is_empty()).find_map(|style| {
            let form = self.form(style);
            let start = start_in(&form.plain)?;
            let read = form.place(start)..form.place(start + quote.0.len());
            Some(Found { text: self, span: form.reading.source_of(&read), style })
        })
    }

    fn form(&self, style: Option<Style>) -> &Form {
        self.forms[style.map_or(0, |style| style as usize + 1)].get_or_init(|| match style {
            Some(style) => Form::new(Reading::new(&self.source, style)),
            None => Form::new(Reading::verbatim(&self.source)),
        })
    }
}

impl Form {
    fn new(reading: Reading) -> Self {
        let mut plain = String::new();
        let mut words = vec![];
        let mut at = 0;
        for piece in reading.text.split_inclusive(char::is_whitespace) {
            let word = text::plain(piece);
            if !word.is_empty() {
                plain += if plain.is_empty() { "" } else { " " };
                words.push((plain.len(), at..at + piece.trim_end().len()));
                plain += &word;
            }
            at += piece.len();
        }
        Self { reading, plain, words }
    }

    /// The place in the reading of a place in `plain`.
    fn place(&self, at: usize) -> usize {
        let earlier = &self.words[..self.words.partition_point(|(start, _)| *start <= at)];
        let Some((start, span)) = earlier.last() else { return 0 };
        let word = &self.reading.text[span.clone()];
        let ends: Vec<_> = word.char_indices().map(|(end, _)| end).collect();
        let index = ends.partition_point(|end| text::plain(&word[..*end]).len() < at - start);
        span.start + ends.get(index).copied().unwrap_or(word.len())
    }
}

impl Found<'_> {
    /// The words as the source has them.
    pub fn as_written(&self) -> &str {
        self.text.source.get(self.span.clone()).unwrap_or_default()
    }

    /// The words in this style, or in the one that was quoted if that has less markup.
    pub fn as_read(&self, style: Style) -> &str {
        let quoted = self.style.filter(|quoted| *quoted != Style::Output);
        self.text.form(quoted.or(Some(style))).reading.of(&self.span)
    }

    /// Each way to quote these words: in each style, and as written, with the markup around them.
    pub fn spellings(&self) -> Vec<String> {
        let read = STYLES.into_iter().map(|style| self.text.form(style).reading.of(&self.span));
        let spans = self.text.form(Some(Style::Markdown)).reading.widenings(&self.span);
        let written = spans.into_iter().filter_map(|span| self.text.source.get(span));
        read.chain(written).map(str::to_string).collect()
    }
}

/// Whether what stands between these two is a word of its own: not the `0` of `100`, `0.5` or `-0`.
fn stands_alone(before: &str, after: &str) -> bool {
    const JOINERS: [char; 6] = ['.', ',', '-', '_', '/', ':'];

    let follows_escape = ["\\n", "\\t"].iter().any(|escape| before.ends_with(escape));
    let ends_word = before.strip_suffix(JOINERS).unwrap_or(before).ends_with(char::is_alphanumeric);
    let starts_word = after.strip_prefix(JOINERS).unwrap_or(after).starts_with(char::is_alphanumeric);
    let is_shell_syntax = before.ends_with(" -") || before.ends_with(">&") || after.starts_with(">&");
    (follows_escape || !ends_word) && !starts_word && !is_shell_syntax
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_piece_of_a_word_or_number_is_not_that_word() {
        let has_zero = |typed: &str| Quotable::new(typed).find_word(&Quote::new("0")).is_some();
        assert!(
            ["echo 0", "echo '0'", "0", "printf '\\n0\\n'", "head -100; echo 0."].into_iter().all(has_zero)
        );
        assert!(!["head -n 100", "sleep 0.5", "v1.0", "a_0", "xargs -0"].into_iter().any(has_zero));
    }

    #[test]
    fn either_form_leads_to_the_other() {
        let text = Quotable::new("So — “I told [[P/Lee|him]]\nof the **budget**”.");
        for quote in ["I told him of the budget", "I told [[P/Lee|him]] of the **budget**"] {
            let found = text.find(&Quote::new(quote)).unwrap();
            assert_eq!(found.as_read(Style::Markdown), "I told him\nof the budget");
            assert!(found.spellings().contains(&"I told [[P/Lee|him]]\nof the **budget**".to_string()));
        }
    }
}
