//! Locks that die with their process.
//!
//! A lock is `flock` on a folder. That leaves no file for sync to carry, and still holds when the
//! state folder is deleted or two processes use different ones.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::{Duration, Instant};

use super::error::{Context, Result};

pub struct Lock(File);

impl Lock {
    /// `None` if another process still holds the folder after `timeout`.
    pub fn take(folder: &Path, timeout: Duration) -> Result<Option<Self>> {
        let file = File::open(folder).about(folder.display(), "open it")?;
        let start = Instant::now();
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Some(Self(file))),
                Err(TryLockError::WouldBlock) if start.elapsed() >= timeout => return Ok(None),
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(5)),
                Err(TryLockError::Error(cause)) => return Err(cause).about(folder.display(), "lock it"),
            }
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while a forked child that has yet to exec shares the descriptor.
        let _ = self.0.unlock();
    }
}
