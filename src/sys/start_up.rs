//! A quicker start with glibc. This is part of the command alone, and decides nothing for the
//! library's users.

#![allow(unsafe_code)]

use std::ffi::{c_char, c_int};

/// Stands in for Rust's own entry, which reads `/proc/self/maps` and maps a signal stack only to word
/// its message for a stack overflow. That is still a fatal signal. All else is as Rust does it.
#[unsafe(no_mangle)]
extern "C" fn main(_count: c_int, _words: *const *const c_char) -> c_int {
    fill_closed_streams();
    // SAFETY: ignoring a signal runs none of our code. `Command` resets it for each child.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
    // Unlike a return, this flushes the standard output.
    std::process::exit(
        std::panic::catch_unwind(interlock::cli::run_to_exit_code).map_or(101, c_int::from),
    )
}

/// Else a user's file could be opened in the place of one, and get what is printed.
fn fill_closed_streams() {
    for stream in 0..3 {
        // SAFETY: the path ends in a NUL, and nothing owns the lowest free descriptor, which it gets.
        let is_open = unsafe {
            libc::fcntl(stream, libc::F_GETFD) != -1
                || libc::open(c"/dev/null".as_ptr(), libc::O_RDWR) == stream
        };
        if !is_open {
            std::process::abort();
        }
    }
}

// For these two, dependencies would load libm, which adds a twentieth to every run.

#[unsafe(no_mangle)]
extern "C" fn log(number: f64) -> f64 {
    libm::log(number)
}

#[unsafe(no_mangle)]
extern "C" fn pow(base: f64, exponent: f64) -> f64 {
    libm::pow(base, exponent)
}
