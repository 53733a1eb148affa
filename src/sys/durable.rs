//! Getting a file's bytes onto the disk.

use std::fs::File;
use std::io;

use rustix::io::Errno;

/// On macOS the full sync also empties the drive's cache. A network share cannot do that, and gets a plain one.
pub fn sync(file: &File) -> io::Result<()> {
    or_plain(file.sync_all(), || Ok(rustix::fs::fsync(file)?))
}

fn or_plain(full: io::Result<()>, plain: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    match full.as_ref().err().and_then(Errno::from_io_error) {
        Some(Errno::NOTSUP | Errno::NOTTY | Errno::INVAL) => plain(),
        _ => full,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_sync_that_is_not_offered_is_replaced_by_a_plain_one() {
        assert!(or_plain(Err(Errno::NOTSUP.into()), || Ok(())).is_ok());
        assert!(or_plain(Err(Errno::NOTSUP.into()), || Err(Errno::IO.into())).is_err());
        assert!(or_plain(Err(Errno::IO.into()), || Ok(())).is_err());
    }
}
