//! The gardener: scores a vault's hygiene, and proposes prunes. It never deletes.

mod age;
mod contradictions;
mod findings;
mod job;
mod likeness;
mod needed;
mod offers;
mod options;
mod prune;
mod queries;
mod report;
mod scan;
mod substance;
mod suggest;

pub use findings::{Finding, Garden, Kind};
pub use job::Gardener;
pub use options::{Options, enclosing};

use crate::vault::Vault;

/// Reads the vault and writes nothing. `progress` is told how many files are read, and of how many.
pub fn survey(vault: &Vault, options: &Options, progress: &(dyn Fn(usize, usize) + Sync)) -> Garden {
    std::thread::scope(|scope| {
        let history = scope.spawn(|| age::History::read(vault, options.cutoff));
        let scan = scan::Scan::read(vault, options, progress);
        findings::find(scan, &history.join().unwrap_or_default(), &options.folder)
    })
}
