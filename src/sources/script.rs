//! `script COMMAND`: each line that its last good output lacked, so a fault that returns is new again.
//! A line that is a JSON object gives the item's members, and one with an `id` is new only once.

use std::collections::HashSet;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde_json::{Map, Value, json};

use super::source::{Found, Host, Look, Source};
use crate::records::Item;
use crate::sys::stop::Stop;
use crate::sys::{Error, Result, text};
use crate::vault::{Untrusted, inert};

const MEMBERS: [&str; 5] = ["id", "title", "text", "url", "time"];
/// The memory's key for the digests of the last good output's lines.
const LINES: &str = "lines";
/// A position lists a short digest for each of up to this many lines. Past that it is [`MANY`].
const MAX_LISTED: usize = 300;
const MANY: &str = "many";
const SHORT: usize = 8;

pub struct Script;

impl Source for Script {
    fn kind(&self) -> &'static str {
        "script"
    }

    fn describe(&self, command: &str) -> Result<String> {
        if command.is_empty() {
            return Err(Error::new("the source `script` has no command").fix("Give one: `script ./new.sh`."));
        }
        Ok(format!("each new line from your script: {command}"))
    }

    fn look(&self, look: &Look, host: &mut dyn Host) -> Result<Found, Stop> {
        let output = host.output_of(look.argument)?;
        let output = one_object_a_line(inert::visible(&anstream::adapter::strip_str(&output).to_string()));
        let last: HashSet<_> = look.memory.get(LINES).iter().flat_map(|lines| lines.split(' ')).collect();
        let is_inherited = |digest: &str| {
            look.inherited.is_some_and(|position| {
                position == MANY || position.split(' ').any(|known| known == &digest[..SHORT])
            })
        };
        // Gives each return of a line an id of its own.
        let this_look = fastrand::u64(..).to_string();

        let mut found = Found::default();
        let mut digests = vec![];
        let mut seen = HashSet::new();
        for line in output.lines().map(str::trim).filter(|line| !line.is_empty()) {
            let mut item = read_line(line);
            let has_id = !item.id.is_empty();
            // An object is the same line however it is spaced.
            let known_by = if has_id {
                item.id.clone()
            } else {
                json!([item.title, item.text, item.url, item.time]).to_string()
            };
            let digest = text::digest([known_by]);
            if !seen.insert(digest.clone()) {
                continue;
            }
            if is_inherited(&digest) {
                found.used_up.extend(has_id.then_some(item.id));
            } else if has_id {
                found.items.push(item);
            } else if look.inherited.is_some() || !last.contains(digest.as_str()) {
                item.id = text::digest([line, &this_look]);
                found.items.push(item);
            }
            digests.push(digest);
        }

        if look.inherited == Some(MANY) {
            let lines = text::count(digests.len(), "line");
            found.remarks.push(format!("`{}` had printed too much to keep track of, so all its {lines} count as used up, even new ones.", look.argument));
        }
        let listed: Vec<_> = digests.iter().map(|digest| &digest[..SHORT]).collect();
        found.position = if listed.len() > MAX_LISTED { MANY.to_string() } else { listed.join(" ") };
        found.memory.push((LINES.to_string(), Some(digests.join(" "))));
        Ok(found)
    }
}

/// Output that is all JSON objects, even if they are spread over lines or stand in a list, as JSON lines.
fn one_object_a_line(output: String) -> String {
    let mut objects = vec![];
    for value in serde_json::Deserializer::from_str(&output).into_iter() {
        match value {
            Ok(Value::Array(list)) if list.iter().all(Value::is_object) => objects.extend(list),
            Ok(object @ Value::Object(_)) => objects.push(object),
            _ => return output.clone(),
        }
    }
    objects.iter().map(|object| format!("{object}\n")).collect()
}

/// The id is empty unless the line gives one.
fn read_line(line: &str) -> Item {
    // Any line that is not a JSON object is plain text.
    let Ok(members) = serde_json::from_str::<Map<String, Value>>(line) else {
        return Item { title: Untrusted::new(line), text: Untrusted::new(line), ..Item::default() };
    };
    let member = |name: &str| match members.get(name)? {
        Value::Null => None,
        Value::String(text) => Some(text.trim().to_string()).filter(|text| !text.is_empty()),
        other => Some(other.to_string()),
    };
    let time = member("time").and_then(|time| read_time(&time));

    // What fits no member stays in the text, so that nothing the script said is lost.
    let mut rest = members.clone();
    rest.retain(|name, _| !MEMBERS.contains(&name.as_str()) || (name == "time" && time.is_none()));
    let rest = (!rest.is_empty()).then(|| Value::Object(rest).to_string());
    let parts: Vec<_> = member("text").into_iter().chain(rest).collect();
    let text = if parts.is_empty() { member("title").unwrap_or(line.to_string()) } else { parts.join("\n") };
    Item {
        id: member("id").unwrap_or_default(),
        title: Untrusted::new(member("title").unwrap_or(text.clone())),
        text: Untrusted::new(text),
        url: member("url"),
        time,
        ..Item::default()
    }
}

/// RFC 3339, a date or a time in UTC, or seconds since 1970.
fn read_time(time: &str) -> Option<Timestamp> {
    let civil = || TimeZone::UTC.to_timestamp(time.parse::<DateTime>().ok()?).ok();
    let seconds =
        || Timestamp::from_second(time.parse().ok().filter(|seconds| *seconds >= 1_000_000_000)?).ok();
    time.parse().ok().or_else(seconds).or_else(civil)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_json_line_gives_the_members_and_loses_nothing() {
        let item = read_line(
            r#"{"id": 7, "title": "Disk", "url": "https://e.org", "time": "2026-01-02", "free": 3}"#,
        );
        assert_eq!((item.id.as_str(), item.words().as_str()), ("7", "Disk\n{\"free\":3}"));
        assert_eq!(item.time, Some("2026-01-02T00:00:00Z".parse().unwrap()));
        assert_eq!(item.url.as_deref(), Some("https://e.org"));

        assert_eq!(read_line(r#"{"text": "Down", "time": "noon"}"#).words(), "Down\n{\"time\":\"noon\"}");
        assert_eq!(read_line(r#"{"time": 1767312000}"#).time, item.time);
        for plain in ["[1, 2]", "{\"id\": 1", "42", "{}"] {
            assert_eq!((read_line(plain).id, read_line(plain).words()), (String::new(), plain.to_string()));
        }
    }
}
