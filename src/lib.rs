//! Lets many coding agents, editors and scripts work on one Git repository at once without losing
//! each other's work.

mod error;
mod printable;

pub use error::{Error, ErrorKind, Result};
