//! A note's own text, without the structure that it may share with unrelated notes.

use crate::sys::text;
use crate::vault::Note;
use crate::vault::links::QUERIES;
use crate::vault::markdown::Outline;

/// A line with fewer words, such as "To do", is in many notes without being copied.
const FEWEST_WORDS: usize = 4;

/// The body without its headings, comments and queries, and the lines that only label or ask.
pub fn written(note: &Note, outline: &Outline) -> String {
    let queries = outline.code.iter().filter(|code| QUERIES.contains(&code.language.as_str()));
    let headings = outline.headings.iter().map(|heading| &heading.span);
    let mut frame: Vec<_> = queries.map(|code| &code.span).chain(headings).chain(&outline.comments).collect();
    frame.sort_by_key(|span| span.start);
    let end = note.text.len();
    let mut written = String::new();
    let mut from = end - note.body().len();
    for span in frame.into_iter().chain([&(end..end)]) {
        let lines = note.text.get(from..span.start).unwrap_or_default().split_inclusive('\n');
        let is_prompt =
            |line: &str| line.trim_end().trim_end_matches(['*', '_']).ends_with([':', '?', '：', '？']);
        written.extend(lines.filter(|line| !is_prompt(line)));
        from = from.max(span.end);
    }
    written
}

/// Whether there is a sentence in what was written. A checklist or a table can be a form too.
pub fn has_prose(written: &str) -> bool {
    written.lines().map(|line| line.trim_start_matches([' ', '\t', '>', '-', '*', '+'])).any(|line| {
        let mut words = 0;
        text::words(line, |_| words += 1);
        words >= FEWEST_WORDS && !line.starts_with("[ ]") && !line.starts_with('|')
    })
}
