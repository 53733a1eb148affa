//! How things stand: the board, the data behind `status`, and the monitor that speaks up when nothing else does.

pub mod board;
pub mod health;
pub mod machine;
pub mod monitor;
mod overdue;
pub mod overview;
