//! Which runs are due: scheduled slots, back-off, and interrupted runs that can resume. It starts none itself.

mod backoff;
mod resumption;
pub mod slots;
