//! Says why a file or a folder of the vault cannot be read, where the system's own words would mislead.

use std::io;

use rustix::io::Errno;

use crate::sys::{Error, process};

pub(super) const KEEP_DOWNLOADED: &str = "In Finder, choose Keep Downloaded for the vault.";

/// `attempt` is such as "read it".
pub(super) fn explain(cause: &io::Error, path: impl ToString, attempt: &str) -> Error {
    let path = Some(path.to_string()).filter(|path| !path.is_empty()).unwrap_or("the vault's folder".into());
    let error = match Errno::from_io_error(cause) {
        Some(Errno::DEADLK) => Error::new(format!("cannot {attempt}: iCloud has not downloaded it"))
            .fix(format!("{KEEP_DOWNLOADED} Or run `loopvault service install` again, so that the service may download it.")),
        // A file's own permissions give another error.
        Some(Errno::PERM) => {
            let program = process::own_program().map_or("loopvault".into(), |path| path.display().to_string());
            Error::new(format!("cannot {attempt}: the system does not let loopvault in")).fix(format!(
                "On macOS, open System Settings, Privacy & Security, Full Disk Access, and add {program}, or the terminal \
                 that runs it. Or keep the vault outside Documents, Desktop, Downloads, iCloud Drive and other volumes."
            ))
        }
        _ => Error::new(format!("cannot {attempt}: {cause}")),
    };
    error.file(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_evicted_note_and_a_privacy_refusal_each_say_what_to_do() {
        let said = |errno: Errno, path| explain(&errno.into(), path, "list it").to_string();
        assert!(
            said(Errno::DEADLK, "a.md")
                .starts_with("a.md: cannot list it: iCloud has not downloaded it. In Finder")
        );
        assert!(
            said(Errno::PERM, "").starts_with("the vault's folder: ")
                && said(Errno::PERM, "").contains("Full Disk Access")
        );
        assert!(!said(Errno::ACCESS, "a.md").contains("macOS"));
    }
}
