//! The only raw system calls and the only `unsafe`. Written for Linux: a port starts and ends here.

#![allow(unsafe_code)]

pub(crate) mod alarm;
#[cfg(feature = "cli")]
pub(crate) mod arrivals;
pub(crate) mod disk;
pub(crate) mod family;
#[cfg(debug_assertions)]
mod fault;
pub(crate) mod fs;
pub(crate) mod host;
#[cfg(feature = "cli")]
pub(crate) mod job;
pub(crate) mod keeper;
pub(crate) mod life;
pub(crate) mod lifeline;
pub(crate) mod linger;
pub(crate) mod process;
pub(crate) mod range_lock;
pub(crate) mod signals;
#[cfg(feature = "cli")]
pub(crate) mod subreaper;
pub(crate) mod watchdog;
