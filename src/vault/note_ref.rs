//! A note as the owner names it in a property: by a path, or by a `[[link]]`.

use super::files::{Entry, Vault};
use super::links::Index;
use super::path::VaultPath;
use super::{names, path_text};
use crate::sys::{Error, Result};

pub struct NoteRef<'a> {
    written: &'a str,
    /// All that is between a link's brackets.
    inside: Option<&'a str>,
    /// The path or name alone, with no brackets, alias or heading.
    pub target: &'a str,
    pub is_link: bool,
}

impl<'a> NoteRef<'a> {
    pub fn parse(written: &'a str) -> Self {
        let written = written.trim();
        let link =
            written.trim_start_matches('!').strip_prefix("[[").and_then(|rest| rest.strip_suffix("]]"));
        let target = link.and_then(|inside| inside.split(['|', '#']).next()).unwrap_or(written);
        Self { written, inside: link, target: target.trim(), is_link: link.is_some() }
    }

    /// The name of the loop or skill that is meant, where a link may lead to `main_note` in its folder.
    pub fn folder_name(&self, main_note: &str) -> &'a str {
        let is_main_note = path_text::stem(self.target).eq_ignore_ascii_case(path_text::stem(main_note));
        match path_text::parent(self.target) {
            folder if is_main_note && !folder.is_empty() => path_text::file_name(folder),
            _ => path_text::stem(self.target),
        }
    }

    /// The target as a note's path from the root. `None` if it is empty, or is outside the vault.
    pub fn path(&self) -> Option<VaultPath> {
        VaultPath::parse(self.target).filter(|path| !path.is_root()).map(VaultPath::into_note)
    }

    /// Whether the target would lead to `path`, if the vault had no other file.
    pub fn may_mean(&self, path: &VaultPath) -> bool {
        Index::new([path.as_str()]).resolve_in(self.target, "").is_some()
    }

    /// The wanted files that the target may mean, with Obsidian's choice first. A file at that exact
    /// path is the only candidate. Without one, the whole vault is searched.
    pub fn candidates(
        &self,
        vault: &Vault,
        is_wanted: impl Fn(&VaultPath) -> bool,
    ) -> Result<Vec<VaultPath>> {
        let Some(path) = self.path() else { return Ok(vec![]) };
        // In `[[C# style]]`, the `#` may be part of a file's name.
        let uncut = self.inside.and_then(VaultPath::parse).map(VaultPath::into_note);
        if let Some(exact) =
            uncut.into_iter().chain([path.clone()]).find(|it| vault.exists(it) && is_wanted(it))
        {
            return Ok(vec![exact]);
        }

        let file_names = [path.file_name(), path_text::file_name(self.target)].map(names::fold);
        let is_named = |entry: &Entry| !entry.is_folder && file_names.contains(&names::fold(entry.name()));
        let (entries, problems) = vault.walk_for(|_| true, |entry| is_named(entry) && is_wanted(&entry.path));

        let mut paths: Vec<_> =
            entries.into_iter().map(|entry| entry.path).filter(|path| self.may_mean(path)).collect();
        paths.sort_by_key(|path| (path.len(), path.clone()));
        match problems.into_iter().next() {
            // The note may be in the folder that could not be listed.
            Some(problem) if paths.is_empty() => Err(problem),
            _ => Ok(paths),
        }
    }

    /// The path that is meant, whether or not a file is there. A link leads to the one file of its
    /// name, and is an error if several have that name.
    pub fn resolve(
        &self,
        vault: &Vault,
        is_wanted: impl Fn(&VaultPath) -> bool,
    ) -> Result<Option<VaultPath>> {
        if !self.is_link {
            return Ok(self.path());
        }
        match self.candidates(vault, is_wanted)?.as_slice() {
            [] => Ok(self.path()),
            [only] => Ok(Some(only.clone())),
            [first, second, ..] => {
                let error = Error::new(format!("{} could be {first} or {second}", self.written));
                Err(error.fix(format!("Give its folder too, such as [[{}]].", first.trim_end_matches(".md"))))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_leads_to_its_note_in_any_folder_and_a_path_stays_a_path() {
        let folder = tempfile::tempdir().unwrap();
        for path in
            ["Lists/Todo.md", "A/Twin.md", "B/Twin.md", "Root.md", "A/Root.md", "Data/v1.2.md", "Data/t.csv"]
        {
            std::fs::create_dir_all(folder.path().join(path_text::parent(path))).unwrap();
            std::fs::write(folder.path().join(path), "").unwrap();
        }
        let vault = Vault::at(folder.path()).unwrap();
        let resolve = |written| NoteRef::parse(written).resolve(&vault, |_| true);

        for (written, path) in [
            ("[[Todo]]", "Lists/Todo.md"),
            (" [[todo#Today|my list]] ", "Lists/Todo.md"),
            ("![[Todo.md]]", "Lists/Todo.md"),
            ("[[B/Twin]]", "B/Twin.md"),
            ("[[Root]]", "Root.md"),
            ("[[v1.2]]", "Data/v1.2.md"),
            ("[[t.csv]]", "Data/t.csv"),
            ("[[New]]", "New.md"),
            ("[[Other/Todo]]", "Other/Todo.md"),
            ("Todo", "Todo.md"),
            ("C# notes", "C# notes.md"),
        ] {
            assert_eq!(resolve(written).unwrap().as_deref(), Some(path), "{written}");
        }
        assert_eq!(resolve("[[Twin]]").unwrap_err().message, "[[Twin]] could be A/Twin.md or B/Twin.md");
        for outside in ["[[]]", "[[../x]]", "/etc/x", ".obsidian/x"] {
            assert_eq!(resolve(outside), Ok(None), "{outside}");
        }
    }

    #[test]
    fn a_link_to_a_folders_main_note_names_the_folder() {
        for written in ["news", "[[news]]", "[[Loops/news/LOOP|the news]]", "Loops/news/LOOP.md"] {
            assert_eq!(NoteRef::parse(written).folder_name("LOOP.md"), "news", "{written}");
        }
    }
}
