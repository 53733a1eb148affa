//! Why a request was refused.

use serde::{Deserialize, Serialize};

use crate::sys::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Fault {
    /// The request is not of the right form, or is past a limit.
    Malformed,
    /// Its form is right, and it cannot be done as asked.
    Unusable,
    Missing,
    Flood,
    /// The vault cannot be used now.
    Unavailable,
}

#[derive(Debug)]
pub struct Refusal(pub Fault, pub Error);

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self(Fault::Unavailable, error)
    }
}

impl From<Refusal> for Error {
    fn from(Refusal(fault, error): Refusal) -> Self {
        Self { usage: error.usage || matches!(fault, Fault::Malformed | Fault::Unusable), ..error }
    }
}

pub fn malformed(message: &str) -> Refusal {
    Refusal(Fault::Malformed, Error::new(message))
}

pub(super) fn unusable(message: &str, fix: &str) -> Refusal {
    Refusal(Fault::Unusable, Error::new(message).fix(fix))
}

/// Refuses text that is empty, or longer than `most` characters.
pub(super) fn within(what: &str, text: &str, most: usize) -> Result<(), Refusal> {
    match text.chars().count() {
        0 => Err(malformed(&format!("{what} is empty"))),
        length if length > most => Err(malformed(&format!("{what} is longer than {most} characters"))),
        _ => Ok(()),
    }
}
