//! One error type: what is wrong, where, and what to do about it.

use std::fmt;

use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Error {
    pub file: Option<String>,
    pub line: Option<usize>,
    pub message: String,
    pub fix: Option<String>,
    /// The command line was wrong, as against the work having failed.
    #[serde(skip)]
    pub usage: bool,
}

impl Error {
    pub fn new(message: impl Into<String>) -> Self {
        Self { file: None, line: None, message: message.into(), fix: None, usage: false }
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self { usage: true, ..Self::new(message) }
    }

    pub fn file(mut self, file: impl fmt::Display) -> Self {
        self.file = Some(file.to_string());
        self
    }

    pub fn line(mut self, line: usize) -> Self {
        self.line = Some(line);
        self
    }

    pub fn fix(mut self, fix: impl Into<String>) -> Self {
        self.fix = Some(fix.into());
        self
    }

    /// The place and the message, without the fix.
    pub fn summary(&self) -> String {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => format!("{file}:{line}: {}", self.message),
            (Some(file), None) => format!("{file}: {}", self.message),
            (None, _) => self.message.clone(),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.fix {
            Some(fix) => write!(f, "{}. {fix}", self.summary().trim_end_matches('.')),
            None => f.write_str(&self.summary()),
        }
    }
}

/// Names the file that a foreign error is about.
pub trait Context<T> {
    fn about(self, file: impl fmt::Display, attempt: &str) -> Result<T>;
}

impl<T, E: fmt::Display> Context<T> for Result<T, E> {
    fn about(self, file: impl fmt::Display, attempt: &str) -> Result<T> {
        self.map_err(|cause| Error::new(format!("cannot {attempt}: {cause}")).file(file))
    }
}
