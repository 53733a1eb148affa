//! The links in a canvas: its files, and those in the Markdown of its cards.

use std::collections::HashMap;
use std::ops::Range;

use serde_json::Value;

use super::extract::in_note;
use super::link::{Form, Link};
use crate::vault::note::Note;

pub fn in_canvas(json: &str) -> Vec<Link> {
    let mut links = vec![];
    for (text, span) in strings(json, ["\"text\"", "\"label\""]) {
        let offsets = offsets(&text, json, span.start);
        let note = Note::without_path(text);
        links.extend(
            in_note(&note, &note.outline())
                .into_iter()
                .map(|link| Link { span: offsets[link.span.start]..offsets[link.span.end], ..link }),
        );
    }

    // Anchors have no position here, so each link to a file gets the anchors of all cards that show it.
    // In broken JSON only the anchors are lost, because the links are found in the text.
    let canvas = serde_json::from_str::<Value>(json).unwrap_or_default();
    let mut anchors = HashMap::new();
    for node in canvas["nodes"].as_array().into_iter().flatten() {
        if let Some((file, part)) = node["file"].as_str().zip(node["subpath"].as_str()) {
            anchors.entry(file).or_insert_with(String::new).push_str(part);
        }
    }

    links.extend(strings(json, ["\"file\"", "\"background\""]).map(|(target, span)| {
        let anchor = anchors.get(target.as_str()).cloned().unwrap_or_default();
        Link { target, anchor, span, form: Form::Json, counts: true }
    }));
    links
}

/// The value of each member with one of these keys, and where it is between its quotes.
fn strings<'a>(json: &'a str, keys: [&'a str; 2]) -> impl Iterator<Item = (String, Range<usize>)> {
    keys.into_iter().flat_map(|key| json.match_indices(key)).filter_map(|(at, key)| {
        let rest = json[at + key.len()..].trim_start().strip_prefix(':')?.trim_start();
        let mut strings = serde_json::Deserializer::from_str(rest).into_iter::<String>();
        let value = strings.next()?.ok()?;
        let start = json.len() - rest.len();
        Some((value, start + 1..start + strings.byte_offset() - 1))
    })
}

/// Where each byte of `text`, and its end, is in the JSON that spells it from `at` on.
fn offsets(text: &str, json: &str, mut at: usize) -> Vec<usize> {
    let mut offsets = vec![];
    for c in text.chars() {
        offsets.extend(std::iter::repeat_n(at, c.len_utf8()));
        at += match json.as_bytes()[at..] {
            [b'\\', b'u', ..] => 6 * c.len_utf16(),
            [b'\\', ..] => 2,
            _ => c.len_utf8(),
        };
    }

    offsets.push(at);
    offsets
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_are_found_through_json_escapes_with_their_places() {
        let canvas = r##"{"nodes":[{"type":"file","file": "a/\u00e9.md","subpath":"#H"},
            {"type":"text","text":"\ud83c\udf31 é\n[[B#^b]] ![](a\/c.png) <img src=\"d.png\"> `[[no]]`"}]}"##;
        let told = |link: &Link| format!("{}{} {}", link.target, link.anchor, &canvas[link.span.clone()]);
        assert_eq!(
            in_canvas(canvas).iter().map(told).collect::<Vec<_>>(),
            ["B#^b B", r"a/c.png a\/c.png", "d.png d.png", r"a/é.md#H a/\u00e9.md"]
        );
    }
}
