//! Scans a vault and judges what is in it.

use super::findings::{self, Garden};
use super::options::Options;
use super::{age, scan};
use crate::vault::Vault;

/// Reads the vault and writes nothing. `progress` is told how many files are read, and of how many.
pub fn survey(vault: &Vault, options: &Options, progress: &(dyn Fn(usize, usize) + Sync)) -> Garden {
    std::thread::scope(|scope| {
        let history = scope.spawn(|| age::History::read(vault, options.cutoff));
        let mut scan = scan::Scan::read(vault, options, progress);

        let history = history.join().unwrap_or_else(|cause| std::panic::resume_unwind(cause));
        let history = history.unwrap_or_else(|problem| {
            scan.skipped.push(problem);
            age::History::without_git(options.cutoff)
        });

        findings::find(scan, &history, &options.folder)
    })
}
