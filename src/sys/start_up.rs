//! The two functions for which dependencies would load libm, which adds a twentieth to every run.
//! This is part of the command alone, and decides nothing for the library's users.

#![allow(unsafe_code)]

#[unsafe(no_mangle)]
extern "C" fn log(number: f64) -> f64 {
    libm::log(number)
}

#[unsafe(no_mangle)]
extern "C" fn pow(base: f64, exponent: f64) -> f64 {
    libm::pow(base, exponent)
}
