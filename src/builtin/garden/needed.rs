//! The files that loops use. None is pruned, because links in a loop's notes are never updated.

use std::collections::HashSet;

use super::options::Options;
use crate::contract::{Loop, settings};
use crate::sys::Error;
use crate::vault::links::{self, Index};
use crate::vault::{Entry, Note, Vault, VaultPath, names};

/// The files that loops and skills name, and the errors from notes that could not be read.
pub fn needed(vault: &Vault, options: &Options, index: &Index) -> (HashSet<usize>, Vec<Error>) {
    let mut problems = vec![];
    let mut list = |folder: &VaultPath| {
        vault.list(folder).unwrap_or_else(|problem| {
            problems.push(problem);
            vec![]
        })
    };

    let is_loop_or_skill =
        |entry: &Entry| Loop::is_in(vault, &entry.path) || vault.exists(&entry.path.join("SKILL.md"));

    let is_owners = |entry: &Entry| {
        entry.is_note() && !["ledger", "next_thread"].iter().any(|own| entry.name().starts_with(own))
    };

    let folders: Vec<_> = options.steering.iter().flat_map(&mut list).filter(is_loop_or_skill).collect();
    let notes = folders.iter().flat_map(|folder| list(&folder.path)).filter(is_owners);
    let mut paths: Vec<_> = notes.map(|entry| entry.path).collect();
    if !options.steering.is_empty() {
        paths.push(settings::path());
    }

    let mut needed = HashSet::new();
    for path in paths {
        match vault.note(&path) {
            Ok(Some(note)) => {
                let folder = names::fold(&note.path.parent());
                needed.extend(named(&note).iter().filter_map(|target| index.resolve_in(target, &folder)));
            }
            Ok(None) => {}
            Err(problem) => problems.push(problem),
        }
    }
    (needed, problems)
}

/// Whatever in a note may name a file: a link, a property's value, or a note's path in its text.
fn named(note: &Note) -> Vec<String> {
    let values = note.properties.iter().filter_map(|property| property.value.items()).flatten();
    let argument = |value: String| match value.strip_prefix("builtin:").and_then(|it| it.split_once(' ')) {
        Some((_, argument)) => argument.trim().to_string(),
        None => value.trim().to_string(),
    };

    let pieces = note.body().split(['`', '"', '“', '”']).chain(note.body().split_whitespace());
    let paths =
        pieces.map(|it| it.trim_matches(['(', ')', '.', ',', ';', ':'])).filter(|it| it.ends_with(".md"));
    let linked = links::in_note(note, &note.outline()).into_iter().map(|link| link.target);

    // Each of these may be a path from the root of the vault, which is how the runtime reads it.
    let plain = values.map(argument).chain(paths.map(str::to_string));
    linked.chain(plain.map(|path| path.trim_start_matches("./").to_string())).collect()
}
