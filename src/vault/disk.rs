//! Durable writes that never leave half a file and never replace what they did not expect.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;

use crate::sys::{durable, fault, text};

/// Starts the name of a draft, which Obsidian does not show.
const DRAFT: &str = ".loopvault-";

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
    // Follow a link, so that its target is replaced and not the link itself.
    let path = &path.canonicalize()?;
    let draft = Draft::write(path, after)?;
    fs::set_permissions(&draft.0, fs::metadata(path)?.permissions())?;
    if fs::read(path)? != before.as_bytes() {
        return Ok(false);
    }

    let swap = swap_path(path, before, after);
    settle(&swap)?;
    fs::rename(&draft.0, &swap)?;
    let exchange = || renameat_with(CWD, &swap, CWD, path, RenameFlags::EXCHANGE);
    let replaced = fault::step().and_then(|()| match exchange() {
        Err(cause) if is_unsupported(cause) => fs::rename(&swap, path).map(|()| true),
        Err(cause) => Err(cause.into()),
        Ok(()) => match fs::read(&swap) {
            Ok(displaced) if displaced == before.as_bytes() => fault::step().map(|()| true),
            // It changed or cannot be read, so put it back.
            displaced => {
                exchange()?;
                displaced.map(|_| false)
            }
        },
    });

    settle(&swap)?;
    sync_parent(path).and(replaced)
}

/// False, with nothing done, if `to` exists.
pub fn rename(from: &Path, to: &Path) -> io::Result<bool> {
    to.parent().map_or(Ok(()), make_folder)?;
    fault::step()?;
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

/// Deals with the drafts that crashes left in a folder. Only for the one process that may write.
pub fn tidy(folder: &Path) -> io::Result<()> {
    for path in list(folder)?.into_iter().filter(|path| name(path).starts_with(DRAFT)) {
        match path.extension().and_then(|ending| ending.to_str()) {
            Some("part") => fs::remove_file(path)?,
            Some("tmp") => settle(&path)?,
            _ => {}
        }
    }
    Ok(())
}

/// Removes a file that took part in an exchange, if it holds one of the two texts whose digests are
/// in its name. Anything else is an edit of the owner's, and becomes a visible note.
fn settle(swap: &Path) -> io::Result<()> {
    let digest = match fs::read(swap) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(()),
        content => text::digest([content?]),
    };

    let own = name(swap);
    if own.contains(&digest) {
        return fs::remove_file(swap);
    }

    let siblings = swap.parent().map_or(Ok(vec![]), list)?;
    let target = siblings.into_iter().find(|path| own.starts_with(&draft_name(path)));
    let stem =
        target.as_deref().and_then(Path::file_stem).map_or("Note".into(), |stem| stem.to_string_lossy());
    fs::rename(
        swap,
        swap.with_file_name(format!("{} (Conflicted copy loopvault {digest}).md", text::head(&stem, 180))),
    )
}

/// The paths in a folder. A folder that does not exist has none.
fn list(folder: &Path) -> io::Result<Vec<PathBuf>> {
    match fs::read_dir(folder) {
        Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(vec![]),
        entries => entries?.map(|entry| Ok(entry?.path())).collect(),
    }
}

fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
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

/// A file beside its target that only ever holds our text, so it can always be removed. Gone when dropped.
struct Draft(PathBuf);

impl Draft {
    fn write(target: &Path, text: &str) -> io::Result<Self> {
        target.parent().map_or(Ok(()), make_folder)?;
        let draft = Self(target.with_file_name(draft_name(target) + ".part"));
        // A crash may have left one. If it cannot be removed, the next line fails.
        let _ = fs::remove_file(&draft.0);
        let mut file = File::create_new(&draft.0)?;
        fault::step()?;
        file.write_all(text.as_bytes())?;
        durable::sync(&file)?;
        Ok(draft)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        // Usually it has been renamed already. `tidy` removes one that stays.
        let _ = fs::remove_file(&self.0);
    }
}

fn draft_name(target: &Path) -> String {
    format!("{DRAFT}{}", text::digest([name(target)]))
}

pub(super) fn swap_path(target: &Path, before: &str, after: &str) -> PathBuf {
    target.with_file_name(format!(
        "{}-{}-{}.tmp",
        draft_name(target),
        text::digest([before]),
        text::digest([after])
    ))
}

/// Network and FAT file systems have only the plain rename.
fn is_unsupported(cause: Errno) -> bool {
    [Errno::INVAL, Errno::NOSYS, Errno::NOTSUP].contains(&cause)
}

fn sync_parent(path: &Path) -> io::Result<()> {
    fault::step()?;
    match path.parent().map_or(Ok(()), |folder| durable::sync(&File::open(folder)?)) {
        Err(cause) if Errno::from_io_error(&cause).is_some_and(is_unsupported) => Ok(()),
        synced => synced,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tidying_accepts_a_missing_folder_and_fails_on_an_unreadable_one() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("notes");
        assert!(tidy(&path).is_ok());

        std::os::unix::fs::symlink(&path, &path).unwrap();
        assert!(tidy(&path).is_err());
    }
}
