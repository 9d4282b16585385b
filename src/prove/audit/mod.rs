//! Finds what actors or commands share, and what to do about each such thing.

mod advice;
pub(crate) mod recorded;
mod strace;
pub(crate) mod traced;
mod usage;

pub(crate) use advice::Advice;
