//! Marks: short digests by which a sentence is known again, wherever it stands.

use std::ops::Range;

use crate::sys::text;
use crate::vault::prose::{STOPS, WIDE_STOPS};

/// Hex digits in a mark.
pub const DIGITS: usize = 12;
/// Shorter words could well be anybody's. It is also the length of the shortest quote.
const DISTINCTIVE: usize = 20;

pub type Mark = u64;

/// A sentence, or a line that has none.
pub struct Sentence<'a> {
    pub span: Range<usize>,
    pub written: &'a str,
    /// Its [`words`], or as it is written if it has none.
    pub key: String,
}

pub fn sentences(text: &str) -> Vec<Sentence<'_>> {
    let ends = text.char_indices().filter_map(|(at, c)| {
        let end = at + c.len_utf8();
        let is_stop = WIDE_STOPS.contains(&c) || (STOPS.contains(&c) && text[end..].starts_with(' '));
        (is_stop || c == '\n' || c == '\t').then_some(end)
    });

    let mut sentences = vec![];
    let mut from = 0;
    for end in ends.chain([text.len()]) {
        let piece = text[from..end].trim_start();
        let piece = ["- ", "* ", "+ "].iter().find_map(|bullet| piece.strip_prefix(bullet)).unwrap_or(piece);
        let start = end - piece.len();
        let written = piece.trim_end();
        if !written.is_empty() {
            let key = Some(words(written)).filter(|words| !words.is_empty()).unwrap_or(written.to_string());
            sentences.push(Sentence { span: start..start + written.len(), written, key });
        }
        from = end;
    }
    sentences
}

/// Text without what a formatter or a rename changes: case, punctuation, spacing and links to notes.
pub fn words(text: &str) -> String {
    let mut pieces = text.split("[[");
    let first = pieces.next().unwrap_or_default();
    let after_links = pieces.map(|piece| {
        piece.split_once("]]").filter(|(link, _)| !link.contains('\n')).map_or(piece, |(_, rest)| rest)
    });
    let kept =
        text::nfc(&[first].into_iter().chain(after_links).collect::<Vec<_>>().join(" ")).to_lowercase();
    text::one_line(&kept.replace(|c: char| !c.is_alphanumeric(), " "))
}

/// The key for two sentences that follow each other.
pub fn joint(first: &Sentence, second: &Sentence) -> String {
    format!("{}\n{}", first.key, second.key)
}

pub fn of(key: &str) -> Mark {
    text::digest([key])
        .chars()
        .take(DIGITS)
        .filter_map(|digit| digit.to_digit(16))
        .fold(0, |mark, digit| mark << 4 | Mark::from(digit))
}

/// Whether whoever has these words can only have them from the model. `shown` is the [`words`] of all that it was shown.
pub fn is_distinctive(key: &str, shown: &str) -> bool {
    key.len() >= DISTINCTIVE && !shown.contains(&key.replace('\n', " "))
}
