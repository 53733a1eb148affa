//! A note's properties, read from YAML events so that each keeps its spelling and its place.
//!
//! Values stay text until a caller asks for a type: `06.12` is not a number, and `no` is not false,
//! unless the key says so.

use std::collections::HashMap;
use std::ops::Range;

use granit_parser::{Event, Parser, ScalarStyle, Span, StructureStyle};

use super::inert::Markdown;
use crate::sys::{Error, Result, text};

pub const SIZE_LIMIT: usize = 64 * 1024;
const DEPTH_LIMIT: usize = 24;
/// Bounds the bytes that anchors and aliases may copy.
const COPY_LIMIT: usize = 4 * SIZE_LIMIT;

#[derive(Debug, Clone, PartialEq)]
pub enum Value {
    Empty,
    Text(String),
    List(Vec<Value>),
    Map(Vec<(String, Value)>),
}

#[derive(Debug, Clone)]
pub struct Property {
    pub key: String,
    pub value: Value,
    /// In the note, from 1.
    pub line: usize,
    /// In the block: from after the colon to the end of the value.
    pub(super) span: Range<usize>,
}

impl Value {
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    /// Every text in the value, however deep.
    pub fn texts(&self) -> Vec<&str> {
        match self {
            Self::Empty => vec![],
            Self::Text(text) => vec![text],
            Self::List(items) => items.iter().flat_map(Self::texts).collect(),
            Self::Map(members) => members.iter().flat_map(|(_, value)| value.texts()).collect(),
        }
    }

    /// The value as a flat list, where one value serves as a list of one. `None` if it is nested.
    pub fn items(&self) -> Option<Vec<String>> {
        // An unquoted `[[link]]` is a list in a list to YAML, and a link to whoever typed it.
        let link = |value: &Self| match value {
            Self::List(outer) => match outer.as_slice() {
                [Self::List(inner)] if inner.len() == 1 => inner[0].text().map(|name| format!("[[{name}]]")),
                _ => None,
            },
            _ => None,
        };

        let single = |value: &Self| value.text().map(str::to_string).or_else(|| link(value));
        match (self, single(self)) {
            (_, Some(only)) => Some(vec![only]),
            (Self::Empty, _) => Some(vec![]),
            (Self::List(items), _) => items.iter().filter(|item| **item != Self::Empty).map(single).collect(),
            _ => None,
        }
    }

    fn weight(&self) -> usize {
        16 + match self {
            Self::Empty => 0,
            Self::Text(text) => text.len(),
            Self::List(items) => items.iter().map(Self::weight).sum(),
            Self::Map(entries) => entries.iter().map(|(key, value)| key.len() + value.weight()).sum(),
        }
    }
}

/// A checkbox's value, as Obsidian writes it or a person types it.
pub fn checkbox(text: &str) -> Option<bool> {
    match text.trim().to_lowercase().as_str() {
        "true" | "yes" | "on" => Some(true),
        "false" | "no" | "off" => Some(false),
        _ => None,
    }
}

/// `value` as YAML on one line, in quotes unless it is plainly safe without.
pub fn scalar(value: &str) -> String {
    let simple = value.starts_with(|c: char| c.is_ascii_alphanumeric())
        && value.chars().all(|c| c.is_ascii_alphanumeric() || " -_./+:".contains(c))
        && !value.ends_with([' ', ':'])
        && !value.contains(": ")
        && !value.eq_ignore_ascii_case("null");
    if simple { value.to_string() } else { quoted(value) }
}

/// As [`scalar`], for text that Obsidian must not take for a number, a date or a checkbox.
pub fn string(value: &str) -> String {
    let is_word = value.starts_with(|c: char| c.is_ascii_alphabetic()) && checkbox(value).is_none();
    if is_word { scalar(value) } else { quoted(value) }
}

/// `block` with a list of texts as its last property, unless there are none.
pub fn with_list(block: String, key: &str, items: &[String]) -> String {
    let lines: String = items.iter().map(|item| format!("  - {}\n", string(item))).collect();
    if items.is_empty() {
        block
    } else {
        format!("{}{key}:\n{lines}---\n", block.strip_suffix("---\n").unwrap_or(&block))
    }
}

fn quoted(value: &str) -> String {
    let mut quoted = String::from('"');
    for c in value.chars() {
        match c {
            '"' | '\\' => quoted.extend(['\\', c]),
            '%' if quoted.ends_with('<') => quoted.push_str("\\u0025"),
            c if c.is_control() || text::is_invisible(c) || matches!(c, '\u{FFFE}' | '\u{FFFF}') => {
                quoted.push_str(&format!("\\U{:08X}", u32::from(c)));
            }
            c => quoted.push(c),
        }
    }
    quoted + "\""
}

/// The whole text of a new note: a [`block`] of properties, and then the body.
pub fn with_body<'a>(properties: impl IntoIterator<Item = (&'a str, String)>, body: &Markdown) -> String {
    block(properties) + body
}

/// A properties block for a new note. An empty value is written as an empty property.
pub fn block<'a>(properties: impl IntoIterator<Item = (&'a str, String)>) -> String {
    let line = |(key, value): (&str, String)| match value.as_str() {
        "" => format!("{key}:\n"),
        value => format!("{key}: {}\n", scalar(value)),
    };
    format!("---\n{}---\n", properties.into_iter().map(line).collect::<String>())
}

/// Reads the lines between the two `---`. Errors carry a line of the note, and no file.
pub(super) fn parse(block: &str) -> Result<Vec<Property>> {
    if block.len() > SIZE_LIMIT {
        let error = Error::new(format!(
            "the properties are {} kB, and the limit is 64 kB",
            block.len().div_ceil(1024)
        ));
        return Err(error.line(1).fix("Move long text into the body of the note."));
    }

    let events =
        Parser::new_from_str(block).collect::<Result<Vec<_>, _>>().map_err(|cause| broken(block, &cause))?;
    let nodes = events.into_iter().filter(|(event, _)| {
        event.is_node() || matches!(event, Event::SequenceEnd { .. } | Event::MappingEnd { .. })
    });

    let mut reader =
        Reader { events: nodes.collect::<Vec<_>>().into_iter(), anchors: HashMap::new(), copied: 0, end: 0 };
    match reader.events.next() {
        Some((Event::MappingStart { .. }, _)) => reader.properties(block),
        Some((event, span)) if event.scalar().is_none_or(|(text, _)| !matches!(text, "" | "~")) => {
            let error = Error::new("the properties are not `name: value` lines").line(span.start.line() + 1);
            Err(error.fix("Write each as `name: value`, with a space after the colon."))
        }
        _ => Ok(vec![]),
    }
}

/// Most broken properties are a value that needed quotes, so the fix shows that line with them.
fn broken(block: &str, cause: &granit_parser::ScanError) -> Error {
    let lines: Vec<_> = block.lines().collect();
    let at = cause.marker().line().clamp(1, lines.len().max(1));
    let parses = |yaml: &str| Parser::new_from_str(yaml).all(|event| event.is_ok());
    let culprit = lines.iter().enumerate().take(at).rev().take(20).find_map(|(index, line)| {
        let (key, value) =
            line.split_once(": ").filter(|_| !line.starts_with([' ', '\t']) && !parses(line))?;
        let value = value.trim();
        let fix = match value.chars().next() {
            Some('[') if !value.contains(']') => format!("Close the list: `{key}: {value}]`"),
            Some(mark @ ('"' | '\'')) if value.matches(mark).count() == 1 => {
                format!("Close the quote: `{key}: {value}{mark}`")
            }
            _ => format!("Put the value in straight quotes: `{key}: {}`", scalar(text::unquote(value))),
        };
        Some((index + 1, text::clip(&fix, 300)))
    });

    let usual =
        "Write each property as `name: value`, indent with spaces, and quote a value that has a colon.";
    let (line, fix) = culprit.unwrap_or((at, usual.to_string()));
    Error::new(format!("the properties are not valid YAML ({})", cause.info())).line(line + 1).fix(fix)
}

struct Reader<'a> {
    events: std::vec::IntoIter<(Event<'a>, Span)>,
    anchors: HashMap<usize, Value>,
    copied: usize,
    /// Where the last thing that was read ends.
    end: usize,
}

impl Reader<'_> {
    fn properties(&mut self, block: &str) -> Result<Vec<Property>> {
        let mut properties = vec![];
        while let Some(line) = self.events.as_slice().first().map(|(_, span)| span.start.line() + 1) {
            let at_line = |error: Error| error.line(line);
            let Some(key) = self.value(0).map_err(at_line)? else { break };
            let key = key.text().unwrap_or_default().to_string();
            let colon = block.get(self.end..).and_then(|rest| rest.find(':'));
            let start = colon.map_or(self.end, |colon| self.end + colon + 1);
            let value = self.value(0).map_err(at_line)?.unwrap_or(Value::Empty);
            let length = block.get(start..self.end).map_or(0, |written| written.trim_end().len());
            properties.push(Property { key, value, line, span: start..start + length });
        }
        Ok(properties)
    }

    /// The next value, or `None` at the end of the list or map that is being read.
    fn value(&mut self, depth: usize) -> Result<Option<Value>> {
        if depth > DEPTH_LIMIT || self.copied > COPY_LIMIT {
            return Err(Error::new("the properties nest or repeat too much").fix("Keep them flat."));
        }

        let Some((event, span)) = self.events.next() else { return Ok(None) };
        let written = span.byte_range().unwrap_or_default();
        let value = match &event {
            Event::Scalar { value, style, .. } => {
                let null = matches!(style, ScalarStyle::Plain { .. })
                    && matches!(value.as_ref(), "" | "~" | "null" | "Null" | "NULL");
                if !null || !written.is_empty() {
                    self.end = written.end;
                }
                if null { Value::Empty } else { Value::Text(value.to_string()) }
            }
            Event::SequenceStart { style, .. } | Event::MappingStart { style, .. } => {
                let mut items = vec![];
                loop {
                    let closing = self.events.as_slice().first().and_then(|(_, span)| span.byte_range());
                    let Some(item) = self.value(depth + 1)? else {
                        if *style == StructureStyle::Flow {
                            self.end = closing.map_or(self.end, |closing| closing.start + 1);
                        }
                        break;
                    };
                    items.push(item);
                }
                if matches!(event, Event::SequenceStart { .. }) { Value::List(items) } else { pairs(items) }
            }
            Event::Alias { anchor_id, .. } => {
                self.end = written.end;
                let copy = self.anchors.get(anchor_id).cloned().unwrap_or(Value::Empty);
                self.copied += copy.weight();
                copy
            }
            _ => return Ok(None),
        };

        if let Some(id) = event.anchor_id() {
            self.copied += value.weight();
            self.anchors.insert(id, value.clone());
        }
        Ok(Some(value))
    }
}

fn pairs(items: Vec<Value>) -> Value {
    let mut items = items.into_iter();
    Value::Map(
        std::iter::from_fn(|| Some((items.next()?.text().unwrap_or_default().to_string(), items.next()?)))
            .collect(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unquoted_cron_line_is_shown_corrected() {
        let error = parse("a: b\nschedule: */15 * * * *\nc: d\n").unwrap_err();
        assert_eq!(error.line, Some(3));
        assert!(error.fix.unwrap().contains(r#"`schedule: "*/15 * * * *"`"#));
    }

    #[test]
    fn an_open_list_is_blamed_on_the_line_that_opens_it() {
        let error = parse("allow_read: [Notes\nmodel: a/b\n").unwrap_err();
        assert_eq!(
            (error.line, error.fix.as_deref()),
            (Some(2), Some("Close the list: `allow_read: [Notes]`"))
        );
    }

    #[test]
    fn one_value_or_a_bare_link_serves_as_a_list() {
        let items = |yaml| parse(yaml).unwrap()[0].value.items();
        assert_eq!(items("a: no"), Some(vec!["no".into()]));
        assert_eq!(items("a: [[Note]]"), Some(vec!["[[Note]]".into()]));
        assert_eq!(items("a:\n- [[Note]]\n-\n- 06.10"), Some(vec!["[[Note]]".into(), "06.10".into()]));
        assert_eq!(items("a:\n  b: c"), None);
    }

    #[test]
    fn oversized_repeated_and_exploding_properties_are_refused() {
        let bomb: String =
            (1..12).map(|n| format!("k{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9))).collect();
        for (yaml, said) in [
            (format!("a: {}", "x".repeat(SIZE_LIMIT)), "limit is 64 kB"),
            (format!("k0: &a0 x\n{bomb}"), "too much"),
            (format!("a: {}{}", "[".repeat(100), "]".repeat(100)), "too much"),
            ("model:a/b".into(), "`name: value`"),
        ] {
            assert!(parse(&yaml).unwrap_err().message.contains(said), "{said}");
        }
    }
}
