//! The tools that look at files: `read` and `ls`.

use std::fs;
use std::io::{BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::ops::Range;

use serde::Deserialize;
use serde_json::json;

use super::{Origin, Outcome, Place, Seen, Tools};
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
    let (mut start, longest) = (0, tools.budget);
    for skipped in 1..first {
        match next_line(&mut reader, longest).map_err(failed)?.len() {
            0 => return Err(format!("`{path}` has only {} lines", skipped - 1)),
            length => start += length as u64,
        }
    }
    let (mut bytes, mut next) = (vec![], first);
    let has_more = loop {
        let line = next_line(&mut reader, longest).map_err(failed)?;
        let is_full = bytes.len() + line.len() > longest || limit == Some(next - first);
        if line.is_empty() || (is_full && next > first) {
            break !line.is_empty();
        }
        bytes.extend(line);
        next += 1;
    };
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or_else(|| format!("`{path}` is not UTF-8 text"))?;
    let notice = has_more.then(|| match text.ends_with('\n') {
        true => format!("Lines {first} to {} shown. Continue with offset={next}.", next - 1),
        false => format!("This line goes on, and its parts count as lines. Continue with offset={next}."),
    });

    let (end, margin) = (start + text.len() as u64, tools.redactor.margin() as u64);
    let before = piece(&mut reader, start.saturating_sub(margin)..start).map_err(failed)?;
    let after = piece(&mut reader, end..end + margin).map_err(failed)?;
    let text = tools.redactor.clean_part(&before, &text, &after);
    let origin = tools.memory.spilled.get(&place.real).cloned().unwrap_or_else(|| place.origin());
    if let Some(stamp) = stamp {
        let earlier = tools.memory.read.get(&place.real).filter(|seen| seen.stamp == stamp);
        let known = earlier.map_or(0, |seen| seen.known);
        tools
            .memory
            .read
            .insert(place.real, Seen { stamp, known: if start <= known { known.max(end) } else { known } });
    }
    Ok(Outcome::seen(origin, text.trim_start_matches('\u{FEFF}').to_string()).with_notice(notice))
}

/// The next line, or as many whole characters of it as fit in `longest` bytes. Empty at the end.
fn next_line(reader: &mut BufReader<fs::File>, longest: usize) -> std::io::Result<Vec<u8>> {
    let (mut line, longest) = (vec![], longest.max(4));
    reader.by_ref().take(longest as u64 + 1).read_until(b'\n', &mut line)?;
    if line.len() > longest {
        let end = (longest - 3..=longest).rfind(|at| line[*at] & 0xC0 != 0x80).unwrap_or(longest);
        reader.seek_relative(end as i64 - line.len() as i64)?;
        line.truncate(end);
    }
    Ok(line)
}

fn piece(reader: &mut BufReader<fs::File>, span: Range<u64>) -> std::io::Result<String> {
    let mut bytes = vec![];
    reader.seek(SeekFrom::Start(span.start))?;
    reader.take(span.end - span.start).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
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
