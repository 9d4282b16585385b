//! Facts about this machine.

use std::hash::{BuildHasher as _, RandomState};

/// A path by which this program can be started again.
#[cfg(feature = "cli")]
pub(crate) use super::backend::own_program;
use super::kernel;
/// Differs after every reboot. Empty where the kernel does not tell.
pub(crate) use super::kernel::boot_id;

/// This program's file, without symlinks. macOS would name the one that it was started by, such as `git`.
#[expect(clippy::disallowed_methods, reason = "this is the shared helper")]
pub(crate) fn program() -> std::io::Result<std::path::PathBuf> {
    std::env::current_exe().map(|own| own.canonicalize().unwrap_or(own))
}

/// Milliseconds on a clock that all processes share and that nobody can set.
pub(crate) fn uptime_millis() -> u64 {
    kernel::time_awake().as_millis() as u64
}

/// Nanoseconds since 1970, on the clock that stamps files. No later change has an earlier stamp.
pub(crate) fn file_time() -> i128 {
    kernel::file_time().as_nanos() as i128
}

/// When the file last changed in any way, as [`file_time`] counts.
pub(crate) fn change_time(file: &std::fs::Metadata) -> i128 {
    use std::os::unix::fs::MetadataExt as _;
    i128::from(file.ctime()) * 1_000_000_000 + i128::from(file.ctime_nsec())
}

/// This machine's name.
#[cfg(feature = "postgres")]
pub(crate) fn name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// Asks the kernel each time, so that a forked child does not repeat its parent's numbers.
pub(crate) fn random() -> u64 {
    getrandom::u64().unwrap_or_else(|_| RandomState::new().hash_one(std::time::SystemTime::now()))
}

pub(crate) fn user() -> u32 {
    rustix::process::geteuid().as_raw()
}

pub(crate) fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}
