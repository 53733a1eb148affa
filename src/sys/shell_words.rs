//! Cutting a line of shell into commands and words, as far as that can be done without running it.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

/// The variable that stands for the folder of the script that is being read, however the script asks for that.
pub const OWN_FOLDER: &str = "0%/*";

/// Each usual way for a script to name its own folder, and what to put in its place.
static OWN_FOLDER_FORMS: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
    let own = r#""?\$\{?(?:0|BASH_SOURCE(?:\[0\])?)\}?"?"#;
    let forms = [
        (format!(r#"\$\((?:realpath|readlink -f) {own}\)"#), "$$0"),
        (format!(r#"(?:\$\(|`)dirname (?:-- )?{own}[)`]"#), "$${0%/*}"),
        (r#"\$\(cd (?:-\S+ )*"?\$\{0%/\*\}"?([^" ]*)"?[^)]*pwd[^)]*\)"#.to_string(), "$${0%/*}$1"),
    ];
    forms.into_iter().flat_map(|(form, stand_in)| Regex::new(&form).map(|form| (form, stand_in))).collect()
});
static VARIABLE: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"\$(\w+)|\$\{(\w+|0%/\*)(?::?[-=]([^{}]*))?\}").ok());

#[derive(Debug, PartialEq)]
pub enum Piece {
    /// A command's words, without their quotes and without the files that take its output.
    Command {
        words: Vec<String>,
        is_piped_into: bool,
    },
    SubshellStart,
    SubshellEnd,
}

pub fn split(line: &str) -> Vec<Piece> {
    let line = OWN_FOLDER_FORMS
        .iter()
        .fold(line.to_string(), |line, (form, stand_in)| form.replace_all(&line, *stand_in).into_owned());
    let mut pieces = vec![];
    let mut words = vec![];
    let mut word = String::new();
    let mut quote = None;
    // The next word names an output, or the end of a here-document.
    let mut skips_word = false;
    let mut is_piped_into = false;
    let mut last = ' ';
    let mut chars = line.chars().chain(['\n']);
    while let Some(c) = chars.next() {
        match (quote, c) {
            (Some(open), c) if c == open => quote = None,
            (None | Some('"'), '\\') => word.extend(chars.next()),
            (None, '\'' | '"') => quote = Some(c),
            (None, '#') if word.is_empty() => break,
            (None, ' ' | '\t' | '\r' | '<' | '>' | ';' | '&' | '|' | '(' | ')' | '`') | (_, '\n') => {
                let ended = std::mem::take(&mut word);
                if !ended.is_empty() && !std::mem::take(&mut skips_word) {
                    words.push(ended);
                }
                skips_word |= c == '>' || (c == '<' && last == '<');
                if ";|()`".contains(c) || (c == '&' && !skips_word) {
                    pieces.push(Piece::Command { words: std::mem::take(&mut words), is_piped_into });
                    pieces.extend((c == '(').then_some(Piece::SubshellStart));
                    pieces.extend((c == ')').then_some(Piece::SubshellEnd));
                    is_piped_into = c == '|' && last != '|';
                    skips_word = false;
                }
            }
            (_, c) => word.push(c),
        }
        last = c;
    }
    pieces.push(Piece::Command { words, is_piped_into });
    pieces
}

/// The word with each known variable filled in. An unknown one gives its default, or else stays.
pub fn expand(word: &str, variables: &HashMap<String, String>) -> String {
    let Some(pattern) = VARIABLE.as_ref().filter(|_| word.contains('$')) else { return word.to_string() };
    let fill = |found: &Captures| {
        let name = found.get(1).or(found.get(2)).map_or("", |name| name.as_str());
        // A script that adds to a variable on every line would otherwise grow it without end.
        match (variables.get(name).filter(|value| value.len() < 1000), found.get(3)) {
            (Some(value), _) => value.clone(),
            (None, Some(default)) => expand(default.as_str(), variables),
            (None, None) => found[0].to_string(),
        }
    };
    pattern.replace_all(word, fill).into_owned()
}
