//! A log file that is rotated, so that it has a largest size.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

/// In the state folder: what launchd keeps of a service's standard error.
pub const SERVICE: &str = "service.log";
const SIZE: u64 = 1 << 20;
const KEPT: usize = 3;

/// At 1 MB, `NAME` becomes `NAME.1`, and so on to `NAME.3`.
pub fn append(path: &Path, line: &str) -> io::Result<()> {
    rotate(path)?;
    File::options().create(true).append(true).open(path)?.write_all(format!("{line}\n").as_bytes())
}

pub fn rotate(path: &Path) -> io::Result<()> {
    if fs::metadata(path).is_ok_and(|meta| meta.len() >= SIZE) {
        let older = |age: usize| path.with_added_extension(age.to_string());
        for age in (1..KEPT).rev().filter(|age| older(*age).exists()) {
            fs::rename(older(age), older(age + 1))?;
        }
        fs::rename(path, older(1))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_four_files_are_kept() {
        let folder = tempfile::tempdir().unwrap();
        for n in 0..6 {
            append(&folder.path().join("log"), &n.to_string().repeat(SIZE as usize)).unwrap();
        }
        let first = |name| fs::read(folder.path().join(name)).ok().map(|bytes| bytes[0] - b'0');
        assert_eq!(["log", "log.1", "log.3", "log.4"].map(first), [Some(5), Some(4), Some(2), None]);
    }
}
