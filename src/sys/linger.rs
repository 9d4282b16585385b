//! Keeps kernel locks for a while after this process has ended.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd as _;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Hands `held` to a copy of this process, which runs `wait` and then drops it. The locks in it are
/// never let go in between. The copy has a process group of its own and no standard streams, so
/// whoever reads this process's output does not wait for it.
///
/// For a process with one thread, that ends soon.
pub(crate) fn with<T>(held: T, wait: impl FnOnce(&T)) -> io::Result<()> {
    let null = File::options().read(true).write(true).open("/dev/null")?;
    // SAFETY: no other thread runs, so the copy finds nothing locked or half done.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        0 => {
            for stream in 0..=2 {
                // SAFETY: `null` is open, and nothing owns the standard streams.
                unsafe { libc::dup2(null.as_raw_fd(), stream) };
            }
            let _ = catch_unwind(AssertUnwindSafe(move || wait(&held)));
            // SAFETY: the copy must not return into its caller's code.
            unsafe { libc::_exit(0) }
        }
        copy => {
            // From here, so that it has happened before anyone can see this process end.
            // SAFETY: it takes no pointers, and `copy` is a child that has not been waited for.
            unsafe { libc::setpgid(copy, copy) };
            std::mem::forget(held);
            Ok(())
        }
    }
}
