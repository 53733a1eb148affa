//! Where a loop's items come from, and the account of what became of each. Knows nothing of models.
//!
//! | Files | Job |
//! |---|---|
//! | `source`, `kinds` | The seam for a kind of source, and the list of kinds |
//! | `notes`, `sentences`, `script` | The kinds |
//! | `account`, `counts`, `collect` | Each item's state, how many are in each, and taking in new ones |
//! | `ranking`, `likeness` | The order in which items are taken, from the owner's decisions |
//! | `bookmark` | What a receipt keeps of the account, for when the state folder is lost |
//! | `set_aside` | The alert for items that are set aside, and its `Try again` |

mod account;
mod bookmark;
mod collect;
mod counts;
pub mod kinds;
pub mod likeness;
mod notes;
pub mod ranking;
mod script;
mod sentences;
pub mod set_aside;
mod source;

pub use account::{Account, Entry, State};
pub use bookmark::Bookmark;
pub use collect::{Collected, Collector};
pub use counts::Counts;
pub use source::Host;
