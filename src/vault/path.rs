//! Types for paths, so that a name, an id or unchecked text cannot be passed where a path is meant.

use std::fmt;
use std::ops::Deref;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::path_text;
use crate::sys::id::text_type;

text_type! {
    /// A path from the vault's root, with `/` between its parts. The root itself is empty.
    VaultPath
}

impl VaultPath {
    pub fn root() -> Self {
        Self(String::new())
    }

    /// A path that somebody typed, tidied. `None` if it would leave the vault or enter a dot folder.
    pub fn parse(typed: &str) -> Option<Self> {
        let typed = typed.trim();
        let parts: Vec<_> = typed.split('/').filter(|part| !part.is_empty() && *part != ".").collect();

        let is_outside = typed.starts_with(['/', '~']) || parts.iter().any(|part| part.starts_with('.'));
        (!is_outside).then(|| Self(parts.join("/")))
    }

    /// The path of a real file that was kept as text. It is not tidied, because a real name can start
    /// with a space or `~`. `None` if it would leave the vault.
    pub fn verbatim(path: &str) -> Option<Self> {
        let is_outside = path.starts_with('/') || path.split('/').any(|part| part == "..");
        (!is_outside).then(|| Self(path.to_string()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    /// `name` is not checked. It must be our own, or come from a listing or from `names::legal`.
    pub fn join(&self, name: &str) -> Self {
        Self(path_text::join(self, name))
    }

    /// The root is its own parent.
    pub fn parent(&self) -> Self {
        Self(path_text::parent(self).to_string())
    }

    pub fn file_name(&self) -> &str {
        path_text::file_name(self)
    }

    /// The file's name without `.md`.
    pub fn stem(&self) -> &str {
        path_text::stem(self)
    }

    /// What follows the last dot of the file's name, in lower case. Empty if it has no dot.
    pub fn ending(&self) -> String {
        self.file_name().rsplit_once('.').map_or(String::new(), |(_, ending)| ending.to_lowercase())
    }

    /// The path with `.md` at its end, unless it has that already.
    pub fn into_note(self) -> Self {
        if self.ends_with(".md") { self } else { Self(self.0 + ".md") }
    }

    /// Whether this is `folder` or is under it, in any case. Only the root is within the root.
    pub fn is_within(&self, folder: &Self) -> bool {
        path_text::is_within(self, folder)
    }
}

/// For a path that is written in the source code.
impl From<&'static str> for VaultPath {
    fn from(path: &'static str) -> Self {
        Self(path.to_string())
    }
}

/// A file that a change or a file tool names. It reads as a `str` and is stored as a string.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize)]
#[serde(untagged)]
pub enum FilePath {
    Inside(VaultPath),
    /// The absolute path of a granted file outside the vault.
    Outside(String),
}

impl FilePath {
    /// Names a file on disk. Both paths must be absolute, with their links and `..` resolved.
    pub fn of(file: &Path, vault_root: &Path) -> Self {
        match file.strip_prefix(vault_root) {
            Ok(inside) => Self::Inside(VaultPath(inside.to_string_lossy().into_owned())),
            Err(_) => Self::Outside(file.display().to_string()),
        }
    }

    /// From the text that one was stored as.
    pub fn verbatim(path: &str) -> Self {
        if path.starts_with('/') {
            Self::Outside(path.to_string())
        } else {
            Self::Inside(VaultPath(path.to_string()))
        }
    }

    pub fn inside(&self) -> Option<&VaultPath> {
        match self {
            Self::Inside(path) => Some(path),
            Self::Outside(_) => None,
        }
    }
}

impl From<VaultPath> for FilePath {
    fn from(path: VaultPath) -> Self {
        Self::Inside(path)
    }
}

impl<'de> Deserialize<'de> for FilePath {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::verbatim(&String::deserialize(deserializer)?))
    }
}

impl Deref for FilePath {
    type Target = str;

    fn deref(&self) -> &str {
        match self {
            Self::Inside(path) => path,
            Self::Outside(path) => path,
        }
    }
}

impl fmt::Display for FilePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn typed_text_is_tidied_and_a_real_name_is_not() {
        assert_eq!(VaultPath::parse(" ./a//b/ ").as_deref(), Some("a/b"));
        assert_eq!(VaultPath::parse("."), Some(VaultPath::root()));
        for name in [" a.md", "~a.md", "a..b.md"] {
            assert_eq!(VaultPath::verbatim(name).as_deref(), Some(name));
        }
    }

    #[test]
    fn no_text_becomes_a_path_that_leaves_the_vault() {
        for outside in ["/etc/a", "../a", "a/../../b"] {
            assert_eq!([VaultPath::parse(outside), VaultPath::verbatim(outside)], [None, None], "{outside}");
        }
        assert_eq!(["~/a", ".obsidian/a"].map(VaultPath::parse), [None, None]);
    }

    #[test]
    fn a_file_inside_or_outside_the_vault_is_stored_as_a_plain_string() {
        for (on_disk, stored, is_inside) in [("/v/a/b.md", "a/b.md", true), ("/v2/b.md", "/v2/b.md", false)] {
            let file = FilePath::of(Path::new(on_disk), Path::new("/v"));

            assert_eq!(file.inside().is_some(), is_inside);
            assert_eq!(json!(file), json!(stored));
            assert_eq!(serde_json::from_value::<FilePath>(json!(stored)).unwrap(), file);
        }
    }
}
