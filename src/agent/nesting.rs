//! Refuses a reply whose tool arguments nest too deeply, before the provider library sees them.
//!
//! The library tries to repair arguments that do not parse, at a cost that grows with the square of their depth.

use std::fmt;

use crate::sys::Result;

/// The JSON parser takes no more.
const MAX_DEPTH: usize = 128;
/// The members in which the providers stream a call's arguments as text.
const MEMBERS: [&[u8]; 3] = [b"arguments", b"partial_json", b"delta"];

#[derive(Debug)]
pub(super) struct TooDeep;

impl fmt::Display for TooDeep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the arguments of its tool call nest more than {MAX_DEPTH} deep")
    }
}

impl std::error::Error for TooDeep {}

/// Tells the bytes of JSON's strings from those between them.
#[derive(Default)]
struct Strings {
    is_inside: bool,
    is_escaped: bool,
}

enum Place {
    Between,
    Opening,
    Closing,
    /// A backslash that escapes the next byte.
    Escape,
    Inside,
}

impl Strings {
    fn read(&mut self, byte: u8) -> Place {
        let is_escaped = std::mem::take(&mut self.is_escaped);
        match (self.is_inside, byte) {
            (true, _) if is_escaped => Place::Inside,
            (_, b'"') => {
                self.is_inside = !self.is_inside;
                if self.is_inside { Place::Opening } else { Place::Closing }
            }
            (true, b'\\') => {
                self.is_escaped = true;
                Place::Escape
            }
            (true, _) => Place::Inside,
            (false, _) => Place::Between,
        }
    }
}

/// The arguments are JSON in pieces, each of which is a string in the stream's own JSON.
#[derive(Default)]
pub(super) struct Nesting {
    stream: Strings,
    /// The start of the stream's latest string, which may be a member's name.
    latest: Vec<u8>,
    is_in_arguments: bool,
    arguments: Strings,
    depth: usize,
}

impl Nesting {
    pub fn read(&mut self, byte: u8) -> Result<(), TooDeep> {
        match self.stream.read(byte) {
            Place::Opening => self.is_in_arguments = MEMBERS.contains(&&std::mem::take(&mut self.latest)[..]),
            Place::Between if !matches!(byte, b':' | b' ') => self.latest.clear(),
            Place::Inside if self.is_in_arguments => match (self.arguments.read(byte), byte) {
                (Place::Between, b'[' | b'{') => self.depth += 1,
                (Place::Between, b']' | b'}') => self.depth = self.depth.saturating_sub(1),
                _ => {}
            },
            Place::Inside if self.latest.len() < 16 => self.latest.push(byte),
            _ => {}
        }
        if self.depth > MAX_DEPTH { Err(TooDeep) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn passes(member: &str, text: &str) -> bool {
        let frames = text
            .as_bytes()
            .chunks(7)
            .map(|piece| format!("data: {}\n\n", json!({member: String::from_utf8_lossy(piece)})));
        let mut nesting = Nesting::default();
        frames.collect::<String>().bytes().all(|byte| nesting.read(byte).is_ok())
    }

    #[test]
    fn only_the_depth_of_the_arguments_themselves_counts() {
        assert!(!passes("arguments", &"[".repeat(200)));
        assert!(!passes("partial_json", &r#"["]\"]","#.repeat(200)));
        assert!(passes("content", &"[".repeat(200)));
        assert!(passes("arguments", &json!({"content": "[{\"\\".repeat(200)}).to_string()));
        assert!(passes("arguments", &json!({"all": vec![json!({"a": [1]}); 200]}).to_string()));
    }
}
