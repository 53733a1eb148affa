//! Reading a control file. One that sync left empty, cut short or in two versions is an error,
//! never an occasion for defaults.

use crate::sys::{Error, Result};
use crate::vault::{Entry, Note, Vault, VaultPath, names};

const SIZE_LIMIT: usize = 1 << 20;

/// `None` if there is no such file. `siblings` is the listing of its folder.
pub fn read(vault: &Vault, path: &VaultPath, siblings: &[Entry]) -> Result<Option<Note>> {
    let note = vault.note(path)?;
    for copy in siblings.iter().filter(|entry| names::is_conflict_copy(entry.name(), path.stem())) {
        if vault.text(&copy.path)?.as_ref() != note.as_ref().map(|note| &note.text) {
            let error =
                Error::new(format!("sync left a second version of this file, “{}”", copy.name())).file(path);
            return Err(error
                .fix(format!("Keep the right text in {}, and delete or move the copy.", path.file_name())));
        }
    }
    let Some(note) = note else { return Ok(None) };
    let text = note.text.trim_start_matches('\u{FEFF}').trim();
    let wrong =
        |message: &str, line: usize, fix: &str| Err(Error::new(message).file(path).line(line).fix(fix));
    if text.is_empty() {
        return wrong("the file is empty", 1, "Wait for sync, restore it, or write something in it.");
    }
    if text.len() > SIZE_LIMIT {
        return wrong("the file is larger than 1 MB", 1, "Move long text into notes that the loop may read.");
    }
    if let Some(line) = note.text.lines().position(|line| line.starts_with("<<<<<<< ")) {
        return wrong(
            "a merge left conflict markers here",
            line + 1,
            "Keep one side, and remove the markers.",
        );
    }
    if text.starts_with("---\r") && !text.contains('\n') {
        return wrong(
            "its lines end in CR alone, so its properties cannot be read",
            1,
            "Save it with LF or CRLF line endings.",
        );
    }
    if !note.has_properties()
        && text.starts_with(['-', '–', '—'])
        && is_dashes(text.lines().next().unwrap_or_default())
    {
        return wrong(
            "the properties are not between two lines of `---`",
            1,
            "Make the very first line `---`, and put another after the last property.",
        );
    }
    note.problem.clone().map_or(Ok(Some(note)), Err)
}

/// A phone turns `---` into a dash and a hyphen.
fn is_dashes(line: &str) -> bool {
    line.trim().chars().all(|c| matches!(c, '-' | '–' | '—')) && line.trim() != "-"
}
