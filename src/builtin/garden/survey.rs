//! Scans a vault and judges what is in it.

use super::findings::{self, Garden};
use super::options::Options;
use super::{age, scan};
use crate::vault::Vault;

/// Reads the vault and writes nothing. `progress` is told how many files are read, and of how many.
pub fn survey(vault: &Vault, options: &Options, progress: &(dyn Fn(usize, usize) + Sync)) -> Garden {
    std::thread::scope(|scope| {
        let history = scope.spawn(|| age::History::read(vault, options.cutoff));
        let scan = scan::Scan::read(vault, options, progress);
        findings::find(scan, &history.join().unwrap_or_default(), &options.folder)
    })
}
