//! The only raw system calls and the only `unsafe`.
//!
//! The files in this folder are the interface, and are the same on every system. What differs is
//! behind two private names:
//!
//! | Name | Answers | On Linux | On macOS |
//! |---|---|---|---|
//! | `backend` | How to sleep, take signals, time a lease, and lock or sync files | `linux/` | `posix/` |
//! | `kernel` | What POSIX cannot ask: other processes, clocks, the boot, kinds of disk, access lists | `linux/` | `macos/` |
//!
//! Built with `INTERLOCK_BACKEND=posix`, Linux uses `posix/` too. That is for tests: such a build
//! locks other files, so it does not exclude an ordinary one.
//!
//! Of `kernel`, `stat`, `for_each_pid`, `descriptor_bound`, `set_name`, `end_descriptor`,
//! `signal_through` and the clocks must not allocate, since a forked keeper calls them.

#![allow(unsafe_code)]

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
compile_error!("Interlock runs on Linux and macOS. On Windows, use WSL 2.");

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
#[cfg(posix_backend)]
mod posix;
#[cfg(all(test, target_os = "linux"))]
#[path = "macos/procargs.rs"]
mod procargs;

#[cfg(not(posix_backend))]
use self::linux::backend;
#[cfg(target_os = "linux")]
use self::linux::kernel;
#[cfg(target_os = "macos")]
use self::macos as kernel;
#[cfg(posix_backend)]
use self::posix as backend;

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
#[cfg(feature = "cli")]
pub(crate) mod ports;
pub(crate) mod probe;
pub(crate) mod process;
pub(crate) mod range_lock;
pub(crate) mod signals;
#[cfg(feature = "cli")]
pub(crate) mod subreaper;
pub(crate) mod watchdog;

pub(crate) use self::atomic::{Durability, PendingFile, atomic_write};
pub(crate) use self::backoff::Backoff;
#[cfg(all(feature = "cli", not(posix_backend)))]
pub(crate) use self::linux::{seccomp, stand_in};
