//! Telling the owner: the board, notifications, and the monitor that speaks up when nothing else does.

pub mod board;
pub mod monitor;
pub mod notify;
mod overdue;
pub mod overview;
