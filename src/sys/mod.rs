//! The only raw system calls and the only `unsafe`. Written for Linux: a port starts and ends here.

#![allow(unsafe_code)]

pub(crate) mod alarm;
#[cfg(feature = "cli")]
pub(crate) mod arrivals;
pub(crate) mod atomic;
pub(crate) mod backoff;
pub(crate) mod disk;
pub(crate) mod family;
#[cfg(debug_assertions)]
mod fault;
#[cfg(not(debug_assertions))]
mod fault {
    pub(super) fn before(_: &str, _: &[&std::path::Path], _: &[u8]) -> std::io::Result<()> {
        Ok(())
    }
}
pub(crate) mod fs;
pub(crate) mod host;
#[cfg(feature = "cli")]
pub(crate) mod job;
pub(crate) mod keeper;
pub(crate) mod life;
pub(crate) mod lifeline;
pub(crate) mod linger;
pub(crate) mod parallel;
pub(crate) mod process;
pub(crate) mod range_lock;
pub(crate) mod signals;
#[cfg(feature = "cli")]
pub(crate) mod subreaper;
pub(crate) mod watchdog;

pub(crate) use self::atomic::{Durability, PendingFile, atomic_write};
pub(crate) use self::backoff::Backoff;
