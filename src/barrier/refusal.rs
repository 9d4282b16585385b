//! The error with which a settler stops a bulk change.

use std::fmt;

use crate::{Error, ErrorKind, printable};

/// Why a settler will not let a bulk change run.
#[derive(Debug)]
pub struct Refusal {
    reason: String,
    hint: String,
}

impl Refusal {
    /// `reason` says what is unfinished, and `hint` how to finish it.
    pub fn new(reason: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { reason: reason.into(), hint: hint.into() }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.reason)
    }
}

impl std::error::Error for Refusal {}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::new(error.to_string(), error.hint())
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        let message =
            format!("a settler refused the bulk change: {}", printable::text(refusal.reason));
        Self::new(ErrorKind::RecoveryRequired, message, printable::text(refusal.hint))
    }
}
