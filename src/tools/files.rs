//! The tools that look at files: `read` and `ls`.

use std::fs;
use std::io::{BufRead, BufReader, ErrorKind, Read};

use serde::Deserialize;
use serde_json::json;

use super::{Origin, Outcome, Place, Tools};
use crate::agent::ToolSpec;
use crate::sys::text;

pub fn specs() -> Vec<ToolSpec> {
    let lines = json!({"path": {"type": "string"}, "offset": {"type": "integer", "description": "first line, from 1"}, "limit": {"type": "integer"}});
    vec![
        ToolSpec::new("read", "Read a text file.", lines, &["path"]),
        ToolSpec::new(
            "ls",
            "List a folder, with sizes in bytes and dates.",
            json!({"path": {"type": "string"}, "offset": {"type": "integer"}}),
            &["path"],
        ),
    ]
}

#[derive(Deserialize)]
pub struct ReadArguments {
    #[serde(alias = "file_path")]
    path: String,
    offset: Option<usize>,
    limit: Option<usize>,
}

pub fn read(
    tools: &mut Tools,
    ReadArguments { path, offset, limit }: ReadArguments,
) -> Result<Outcome, String> {
    let mut place = tools.place(&path, false)?;
    if !place.real.exists() {
        // Links name notes without their ending, and models follow suit.
        place = tools
            .reach
            .for_reading(&format!("{path}.md"))
            .ok()
            .filter(|note| note.real.exists())
            .unwrap_or(place);
    }
    let failed = |cause: std::io::Error| describe(&path, &cause);
    if !fs::metadata(&place.real).map_err(failed)?.is_file() {
        return Err(format!("`{path}` is not a file; use ls for a folder"));
    }
    // Taken first: if the file changes from here on, a later write is refused.
    let stamp = stamp(&place.real);
    let mut reader = BufReader::new(fs::File::open(&place.real).map_err(failed)?);
    let first = offset.unwrap_or(1).max(1);
    for skipped in 1..first {
        if reader.skip_until(b'\n').map_err(failed)? == 0 {
            return Err(format!("`{path}` has only {} lines", skipped - 1));
        }
    }
    let mut bytes = vec![];
    reader.take(tools.budget as u64 + 1).read_to_end(&mut bytes).map_err(failed)?;
    let is_whole = bytes.len() <= tools.budget;
    let text = match std::str::from_utf8(&bytes) {
        Err(cut) if !is_whole && cut.error_len().is_none() => {
            std::str::from_utf8(&bytes[..cut.valid_up_to()]).ok()
        }
        text => text.ok(),
    };
    let text =
        text.filter(|text| !text.contains('\0')).ok_or_else(|| format!("`{path}` is not UTF-8 text"))?;

    let mut lines: Vec<_> = text.split_inclusive('\n').collect();
    let available = lines.len();
    let one_long_line = !is_whole && available == 1 && !text.ends_with('\n');
    if !is_whole && available > 1 {
        lines.pop();
    }
    lines.truncate(limit.filter(|limit| *limit > 0).unwrap_or(usize::MAX));
    let next = first + lines.len();
    let notice = (!is_whole || lines.len() < available).then(|| match one_long_line {
        true => format!("Line {first} is too long to show whole. Continue with offset={next}."),
        false => format!("Lines {first} to {} shown. Continue with offset={next}.", next - 1),
    });
    let origin = tools.memory.spilled.get(&place.real).cloned().unwrap_or_else(|| place.origin());
    tools.memory.read.extend(stamp.map(|stamp| (place.real, stamp)));
    Ok(Outcome::seen(origin, lines.concat().trim_start_matches('\u{FEFF}').to_string()).with_notice(notice))
}

/// A digest of a file that is small enough to be edited.
pub(super) fn stamp(path: &std::path::Path) -> Option<String> {
    fs::metadata(path).ok().filter(|meta| meta.len() <= crate::vault::NOTE_LIMIT)?;
    Some(text::digest([fs::read(path).ok()?]))
}

#[derive(Deserialize)]
pub struct LsArguments {
    #[serde(default)]
    path: String,
    #[serde(default)]
    offset: usize,
}

pub fn ls(tools: &mut Tools, LsArguments { path, offset }: LsArguments) -> Result<Outcome, String> {
    let path = if path.trim().is_empty() { "." } else { &path };
    let place = tools.place(path, false)?;
    let children = fs::read_dir(&place.real).map_err(|cause| describe(path, &cause))?;
    let mut names: Vec<_> = children.flatten().map(|child| child.file_name()).collect();
    names.sort();
    let (mut text, mut notice) = (String::new(), None);
    for (shown, name) in names.iter().enumerate().skip(offset) {
        if text.len() > tools.budget {
            notice = Some(format!("{} more entries. Continue with offset={shown}.", names.len() - shown));
            break;
        }
        let child = tools.reach.for_reading(&place.real.join(name).to_string_lossy());
        text += &child.ok().and_then(|child| entry(&name.to_string_lossy(), &child)).unwrap_or_default();
    }
    Ok(Outcome::seen(Origin::Other(format!("the listing of {path}")), text).with_notice(notice))
}

fn entry(name: &str, place: &Place) -> Option<String> {
    let meta = fs::metadata(&place.real).ok()?;
    let modified = jiff::Timestamp::try_from(meta.modified().ok()?).ok()?.strftime("%Y-%m-%d");
    Some(if meta.is_dir() {
        format!("{name}/\t{modified}\n")
    } else {
        format!("{name}\t{}\t{modified}\n", meta.len())
    })
}

fn describe(path: &str, cause: &std::io::Error) -> String {
    match cause.kind() {
        ErrorKind::NotFound => format!("`{path}` does not exist"),
        ErrorKind::NotADirectory => format!("`{path}` is not a folder"),
        _ => format!("cannot read `{path}`: {cause}"),
    }
}
