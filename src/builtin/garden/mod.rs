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
mod survey;

pub use findings::{Finding, Garden, Other};
pub use job::Gardener;
pub use options::{Options, enclosing};
pub use survey::survey;
