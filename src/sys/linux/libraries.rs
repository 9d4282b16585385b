//! Keeps the command from loading any shared library but libc. `libgcc_s` and `libm` would add a
//! twentieth to each short run. This is part of the command alone, not of the library.

#![cfg(all(target_env = "gnu", not(target_feature = "crt-static"), not(test)))]
#![allow(unsafe_code)]

// The unwinder, as Rust itself links it into a static program.
#[link(name = "gcc_eh", kind = "static", modifiers = "-bundle,+whole-archive")]
unsafe extern "C" {}

// These are the only two functions of libm that the dependencies name.

#[unsafe(no_mangle)]
extern "C" fn log(number: f64) -> f64 {
    libm::log(number)
}

#[unsafe(no_mangle)]
extern "C" fn pow(base: f64, exponent: f64) -> f64 {
    libm::pow(base, exponent)
}
