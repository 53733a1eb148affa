//! The parts of text that looks like a path and is no `VaultPath`: a link's target, a folded path,
//! or a path on disk.

use super::names;

pub fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.to_string() } else { format!("{folder}/{name}") }
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

pub fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}

/// The file's name without `.md`.
pub fn stem(path: &str) -> &str {
    let name = file_name(path);
    name.strip_suffix(".md").unwrap_or(name)
}

/// Whether `path` is `folder` or is under it, in any case.
pub fn is_within(path: &str, folder: &str) -> bool {
    let path = names::fold(path);
    path.strip_prefix(&names::fold(folder)).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
