//! Durable writes that never leave half a file and never replace what they did not expect.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;

use crate::sys::text;

/// False, with nothing done, if `path` exists.
pub fn create(path: &Path, text: &str) -> io::Result<bool> {
    let draft = Draft::write(path, text)?;
    rename(&draft.0, path)
}

/// False, with nothing changed, if `path` does not hold `before`.
///
/// The two files are exchanged and what was displaced is then inspected, so an edit that lands
/// between our read and our write is put back instead of being lost.
pub fn replace(path: &Path, before: &str, after: &str) -> io::Result<bool> {
    // Through a link, or the link itself would be replaced.
    let path = &path.canonicalize()?;
    let draft = Draft::write(path, after)?;
    fs::set_permissions(&draft.0, fs::metadata(path)?.permissions())?;
    if fs::read(path)? != before.as_bytes() {
        return Ok(false);
    }
    match renameat_with(CWD, &draft.0, CWD, path, RenameFlags::EXCHANGE) {
        Err(cause) if is_unsupported(cause) => fs::rename(&draft.0, path)?,
        Err(cause) => return Err(cause.into()),
        Ok(()) if fs::read(&draft.0).is_ok_and(|displaced| displaced == before.as_bytes()) => {}
        Ok(()) => {
            // The draft's name now holds the owner's text, so it must outlive any failure here.
            let displaced = std::mem::ManuallyDrop::new(draft);
            renameat_with(CWD, &displaced.0, CWD, path, RenameFlags::EXCHANGE)?;
            tidy(path, &[after])?;
            return Ok(false);
        }
    }
    sync_parent(path).map(|()| true)
}

/// False, with nothing done, if `to` exists.
pub fn rename(from: &Path, to: &Path) -> io::Result<bool> {
    to.parent().map_or(Ok(()), make_folder)?;
    match renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
        Err(Errno::EXIST) => return Ok(false),
        Err(cause) if is_unsupported(cause) && to.symlink_metadata().is_ok() => return Ok(false),
        Err(cause) if is_unsupported(cause) => fs::rename(from, to)?,
        renamed => renamed?,
    }
    if from.parent() != to.parent() {
        sync_parent(from)?;
    }
    sync_parent(to).map(|()| true)
}

/// Deals with a draft that a crash left beside `path`. It is removed if it is the start of a text
/// that is `known` to exist elsewhere; anything else may be the owner's, and becomes a visible note.
pub fn tidy(path: &Path, known: &[&str]) -> io::Result<()> {
    let path = &path.canonicalize().unwrap_or_else(|_| path.to_path_buf());
    let draft = draft_path(path);
    let left = match fs::read(&draft) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(()),
        left => left?,
    };
    if known.iter().any(|text| text.as_bytes().starts_with(&left)) {
        return fs::remove_file(draft);
    }
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let name = format!("{} (Conflicted copy loopvault {}).md", text::head(&stem, 180), text::digest([&left]));
    fs::rename(draft, path.with_file_name(name))
}

/// Whether a file could be put at `path`, as far as can be told without trying.
pub fn check_writable(path: &Path) -> io::Result<()> {
    match path.ancestors().skip(1).find(|folder| folder.exists()) {
        Some(folder) if folder.is_dir() => Ok(rustix::fs::access(folder, rustix::fs::Access::WRITE_OK)?),
        _ => Err(ErrorKind::NotADirectory.into()),
    }
}

pub fn make_folder(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    path.parent().map_or(Ok(()), make_folder)?;
    match fs::create_dir(path) {
        Err(_) if path.is_dir() => Ok(()),
        made => made.and_then(|()| sync_parent(path)),
    }
}

/// A hidden file beside its target, which Obsidian does not show. Gone when dropped.
struct Draft(PathBuf);

impl Draft {
    fn write(target: &Path, text: &str) -> io::Result<Self> {
        target.parent().map_or(Ok(()), make_folder)?;
        tidy(target, &[text])?;
        let path = draft_path(target);
        let mut file = File::create_new(&path)?;
        let draft = Self(path);
        file.write_all(text.as_bytes())?;
        file.sync_all()?;
        Ok(draft)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

pub(super) fn draft_path(target: &Path) -> PathBuf {
    let name = target.file_name().unwrap_or_default().as_encoded_bytes();
    target.with_file_name(format!(".loopvault-{}.tmp", text::digest([name])))
}

/// Network and FAT file systems have only the plain rename.
fn is_unsupported(cause: Errno) -> bool {
    [Errno::INVAL, Errno::NOSYS, Errno::NOTSUP].contains(&cause)
}

fn sync_parent(path: &Path) -> io::Result<()> {
    match path.parent().map_or(Ok(()), |folder| File::open(folder)?.sync_all()) {
        Err(cause) if Errno::from_io_error(&cause).is_some_and(is_unsupported) => Ok(()),
        synced => synced,
    }
}
