//! Keeps the command from loading any shared library but libc: each one would add a twentieth to
//! every run. This is part of the command alone, and decides nothing for the library's users.

#![allow(unsafe_code)]

#[link(name = "gcc_eh", kind = "static", modifiers = "+whole-archive,-bundle")]
unsafe extern "C" {}

// The two functions for which dependencies would load libm.

#[unsafe(no_mangle)]
extern "C" fn log(number: f64) -> f64 {
    libm::log(number)
}

#[unsafe(no_mangle)]
extern "C" fn pow(base: f64, exponent: f64) -> f64 {
    libm::pow(base, exponent)
}
