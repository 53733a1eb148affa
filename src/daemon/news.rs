//! What the daemon reports to the command that runs it.

use crate::workspace::notice::Notice;

pub enum News {
    Notice(Notice),
    /// What a worker printed: its report, as JSON.
    Finished(String),
}
