//! Acting on the owner's answers. Start reading at [`sweep()`], which runs no model and no action: it
//! lists them as work. [`execute()`] and [`run_ticket`] then do that work.

mod answer;
mod claim;
mod edits;
mod execute;
mod executors;
mod late_edits;
mod loop_sweep;
mod lost_tickets;
mod misplaced;
mod old_ledger;
mod orphans;
mod outcome;
mod pending;
mod proposals;
mod questions;
mod reopening;
mod strays;
mod sweep;
#[cfg(test)]
mod tests;
mod ticket_folder;
mod ticket_note;
mod ticket_sweep;
mod tickets;
mod unfinished;
mod verdict;

pub use answer::answer;
pub use execute::execute;
pub use late_edits::{SWEPT, sweep_records};
pub use pending::pending;
pub use reopening::reopen;
pub use sweep::sweep;
pub use ticket_folder::{ignore_ticks_from_before_init, problems as ticket_problems};
pub use tickets::run as run_ticket;
