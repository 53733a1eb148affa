//! The slow tests: crashes, real sync and a year of schedules. `cargo test -- --skip endurance` leaves them out.

mod crashes;
mod simulation;
mod syncthing;
mod year;
