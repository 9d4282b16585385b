//! Fencing tokens.

use std::fmt;
use std::str::FromStr;

use crate::{Error, ErrorKind, printable};

/// Names one grant of a lock or a claim. Each is higher than all that its store gave out before.
///
/// It is written as a decimal number, so that any system can refuse a lower one than it has seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Fence(pub(crate) u64);

impl Fence {
    /// The number.
    pub fn get(self) -> u64 {
        self.0
    }
}

impl fmt::Display for Fence {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl FromStr for Fence {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let number = text.trim().parse::<i64>().ok().filter(|&number| number > 0);
        number.map(|number| Self(number as u64)).ok_or_else(|| {
            Error::new(
                ErrorKind::Invalid,
                format!("`{}` is not a fencing token", printable::text(text)),
                "Pass what `interlock claim` printed, or $INTERLOCK_FENCE inside `interlock lock`.",
            )
        })
    }
}
