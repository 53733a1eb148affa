//! Finding and reading files in the vault.

use std::fs;
use std::io::{ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::note::Note;
use super::path::{FilePath, VaultPath};
use super::unreadable::{KEEP_DOWNLOADED, explain};
use super::{names, path_text};
use crate::sys::{Error, Result, text};

/// The largest note that is read whole. Obsidian Sync stops at the same size.
pub const NOTE_LIMIT: u64 = 5 << 20;

#[derive(Debug, Clone)]
pub struct Vault {
    root: PathBuf,
    /// The device and the inode of the root when it was opened.
    identity: (u64, u64),
}

#[derive(Debug, Clone)]
pub struct Entry {
    pub path: VaultPath,
    pub is_folder: bool,
    /// Reached through a symbolic link.
    pub is_link: bool,
    pub size: u64,
    pub modified: Timestamp,
    /// When the file last changed on this machine. Sync tools copy `modified`, but cannot set this.
    pub arrived: Timestamp,
}

impl Entry {
    pub fn name(&self) -> &str {
        self.path.file_name()
    }

    pub fn is_note(&self) -> bool {
        !self.is_folder && self.path.ends_with(".md")
    }
}

impl Vault {
    pub fn at(root: &Path) -> Result<Self> {
        let root = root.canonicalize().map_err(|cause| explain(&cause, root.display(), "open the vault"))?;
        let meta = root.metadata().map_err(|cause| explain(&cause, root.display(), "open the vault"))?;
        Ok(Self { root, identity: (meta.dev(), meta.ino()) })
    }

    /// An error if its path no longer leads to the folder that was opened.
    pub fn check_in_place(&self) -> Result<()> {
        let is_same = self.root.metadata().is_ok_and(|meta| (meta.dev(), meta.ino()) == self.identity);
        if is_same { Ok(()) } else { Err(self.gone()) }
    }

    pub fn gone(&self) -> Error {
        let error = Error::new("the vault has been moved or unmounted, so nothing is written here");
        error.file(self.root.display()).fix("Bring it back, or run `loopvault init` with its new path.")
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Where `path` is on disk, however its accents are composed there.
    pub fn locate(&self, path: &VaultPath) -> PathBuf {
        self.locate_unchecked(path.as_str())
    }

    /// Like [`Self::locate`], for any path, even an absolute one. The caller must check where it leads.
    pub fn locate_unchecked(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        if path.as_os_str().is_ascii() { self.root.join(path) } else { self.locate_alike(path, text::nfc) }
    }

    /// The same for a path that was typed, with straight quotes where a phone made curly ones, or the reverse.
    pub fn locate_as_typed(&self, path: &Path) -> PathBuf {
        let straight = |name: &str| text::nfc(name).replace(['‘', '’', 'ʼ'], "'").replace(['“', '”'], "\"");
        let has_quote = straight(&path.to_string_lossy()).contains(['\'', '"']);
        if has_quote { self.locate_alike(path, straight) } else { self.locate_unchecked(path) }
    }

    /// Each part that does not exist is taken for a sibling whose name has the same `form`.
    fn locate_alike(&self, path: &Path, form: impl Fn(&str) -> String) -> PathBuf {
        let direct = self.root.join(path);
        if direct.exists() {
            return direct;
        }
        path.iter().fold(self.root.clone(), |folder, part| {
            let wanted = form(&part.to_string_lossy());
            let siblings =
                fs::read_dir(&folder).into_iter().filter(|_| !folder.join(part).exists()).flatten().flatten();
            let twin =
                siblings.map(|entry| entry.file_name()).find(|name| form(&name.to_string_lossy()) == wanted);
            folder.join(twin.as_deref().unwrap_or(part))
        })
    }

    /// Also true of a file that iCloud has yet to download.
    pub fn exists(&self, path: &VaultPath) -> bool {
        self.exists_at(path)
    }

    /// Like [`Self::exists`], for a file that may be outside the vault.
    pub fn file_exists(&self, path: &FilePath) -> bool {
        self.exists_at(path)
    }

    fn exists_at(&self, path: &str) -> bool {
        self.locate_unchecked(path).symlink_metadata().is_ok() || self.is_placeholder(path)
    }

    fn is_placeholder(&self, path: &str) -> bool {
        let placeholder = format!(".{}.icloud", path_text::file_name(path));
        self.locate_unchecked(path_text::join(path_text::parent(path), &placeholder)).exists()
    }

    /// `None` only if there is no such file. Anything else that keeps it from being read is an error.
    pub fn text(&self, path: &VaultPath) -> Result<Option<String>> {
        self.text_at(path)
    }

    /// Like [`Self::text`], for a file that may be outside the vault.
    pub fn file_text(&self, path: &FilePath) -> Result<Option<String>> {
        self.text_at(path)
    }

    fn text_at(&self, path: &str) -> Result<Option<String>> {
        let file = self.locate_unchecked(path);
        let size = match fs::metadata(&file) {
            Err(_) if self.is_placeholder(path) => {
                let error = Error::new("iCloud has not downloaded this file").file(path);
                return Err(error.fix(KEEP_DOWNLOADED));
            }
            Err(cause) if cause.kind() == ErrorKind::NotFound && !file.is_symlink() => return Ok(None),
            Ok(meta) if !meta.is_file() => {
                return Err(Error::new("this is not a file").file(path).fix("Rename it or move it away."));
            }
            meta => meta.map_err(|cause| explain(&cause, path, "read it"))?.len(),
        };
        if size > NOTE_LIMIT {
            return Err(Error::new("the note is larger than 5 MB").file(path).fix("Split it."));
        }
        let mut bytes = Vec::with_capacity(size as usize);
        fs::File::open(&file)
            .and_then(|mut file| file.read_to_end(&mut bytes))
            .map_err(|cause| explain(&cause, path, "read it"))?;
        let not_text = |bytes: &[u8], at: usize| {
            let line = bytes[..at].iter().filter(|byte| **byte == b'\n').count() + 1;
            Error::new("the note is not UTF-8 text").file(path).line(line).fix("Save it again as UTF-8.")
        };
        match bytes.iter().position(|byte| *byte == 0) {
            Some(at) => Err(not_text(&bytes, at)),
            None => String::from_utf8(bytes)
                .map(Some)
                .map_err(|bad| not_text(bad.as_bytes(), bad.utf8_error().valid_up_to())),
        }
    }

    pub fn note(&self, path: &VaultPath) -> Result<Option<Note>> {
        Ok(self.text(path)?.map(|text| Note::parse(path, text)))
    }

    /// A folder's entries by name, without dot files. A missing folder has none. A file that iCloud
    /// has yet to download is listed under its own name, so that reading it says what is wrong.
    pub fn list(&self, folder: &VaultPath) -> Result<Vec<Entry>> {
        self.list_named(folder, |_| true)
    }

    /// Only those whose names are wanted, which is much quicker in a large folder.
    pub fn list_named(&self, folder: &VaultPath, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<Entry>> {
        self.list_where(folder, is_wanted, Timestamp::MIN)
    }

    /// Only those that changed on this machine after a time.
    pub fn list_since(&self, folder: &VaultPath, since: Timestamp) -> Result<Vec<Entry>> {
        self.list_where(folder, |_| true, since)
    }

    fn list_where(
        &self,
        folder: &VaultPath,
        is_wanted: impl Fn(&str) -> bool,
        since: Timestamp,
    ) -> Result<Vec<Entry>> {
        let children = match fs::read_dir(self.locate(folder)) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(vec![]),
            children => children.map_err(|cause| explain(&cause, folder, "list it"))?,
        };
        let mut entries = vec![];
        for child in children {
            let child = child.map_err(|cause| explain(&cause, folder, "list it"))?;
            let name = child.file_name().to_string_lossy().into_owned();
            let name = names::placeholder_for(&name).unwrap_or(&name);
            if name.starts_with('.') || !is_wanted(name) {
                continue;
            }
            let own = match child.metadata() {
                // Gone since it was listed, which sync tools and editors cause all the time.
                Err(cause) if cause.kind() == ErrorKind::NotFound => continue,
                own => own.map_err(|cause| explain(&cause, folder, "list it"))?,
            };
            let is_link = own.is_symlink();
            let meta = if is_link { fs::metadata(child.path()).unwrap_or(own) } else { own };
            let time = |second, nanosecond| Timestamp::new(second, nanosecond as i32).unwrap_or_default();
            let arrived = time(meta.ctime(), meta.ctime_nsec());
            entries.extend((arrived > since).then(|| Entry {
                path: folder.join(name),
                is_folder: meta.is_dir(),
                is_link,
                size: meta.len(),
                modified: time(meta.mtime(), meta.mtime_nsec()),
                arrived,
            }));
        }
        entries.sort_by(|a, b| a.path.cmp(&b.path));
        entries.dedup_by(|a, b| a.path == b.path);
        Ok(entries)
    }

    /// Only the names in a folder, in no order, which is quicker than [`Self::list`]. A missing folder has none.
    pub fn names(&self, folder: &VaultPath) -> Result<Vec<String>> {
        let children = match fs::read_dir(self.locate(folder)) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(vec![]),
            children => children.map_err(|cause| explain(&cause, folder, "list it"))?,
        };
        children
            .map(|child| {
                Ok(child
                    .map_err(|cause| explain(&cause, folder, "list it"))?
                    .file_name()
                    .to_string_lossy()
                    .into_owned())
            })
            .collect()
    }

    /// Every note in the folders that `enter` accepts, and the folders that could not be listed.
    /// Links to folders are not followed, so there is no cycle.
    pub fn walk(&self, enter: impl Fn(&VaultPath) -> bool) -> (Vec<Entry>, Vec<Error>) {
        self.walk_for(enter, Entry::is_note)
    }

    /// As [`Self::walk`], for any entries that are wanted.
    pub fn walk_for(
        &self,
        enter: impl Fn(&VaultPath) -> bool,
        is_wanted: impl Fn(&Entry) -> bool,
    ) -> (Vec<Entry>, Vec<Error>) {
        self.walk_under(VaultPath::root(), enter, is_wanted)
    }

    /// As [`Self::walk_for`], from the folder `top` down.
    pub fn walk_under(
        &self,
        top: VaultPath,
        enter: impl Fn(&VaultPath) -> bool,
        is_wanted: impl Fn(&Entry) -> bool,
    ) -> (Vec<Entry>, Vec<Error>) {
        let mut notes = vec![];
        let mut problems = vec![];
        let mut folders = vec![top];
        while let Some(folder) = folders.pop() {
            for entry in self.list(&folder).map_err(|problem| problems.push(problem)).unwrap_or_default() {
                if is_wanted(&entry) {
                    notes.push(entry);
                } else if entry.is_folder && !entry.is_link && enter(&entry.path) {
                    folders.push(entry.path);
                }
            }
        }
        (notes, problems)
    }

    /// `wanted`, with a number before its ending if it exists or is `taken`.
    pub fn free_place(&self, wanted: &VaultPath, taken: impl Fn(&VaultPath) -> bool) -> VaultPath {
        let folder = wanted.parent();
        let name = wanted.file_name();
        let (stem, ending) = name.split_at(name.rfind('.').unwrap_or(name.len()));

        let mut path = wanted.clone();
        let mut number = 1;
        while self.exists(&path) || taken(&path) {
            number += 1;
            path = folder.join(&format!("{stem} ({number}){ending}"));
        }
        path
    }
}
