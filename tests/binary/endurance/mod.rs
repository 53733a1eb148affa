//! The slow tests: crashes, real sync and a year of schedules. `cargo test -- --skip endurance` leaves them out.

mod crashes;
mod syncthing;
mod year;
