//! Turns one mutant on, or records which are reached. Only the scratch copy has this module.
//!
//! Tests clear the environment but pass PATH on, so the order is an entry there:
//! `/mutant/NUMBER`, or `/reach/FILE` for a file with one byte for each probe.

use std::os::fd::AsRawFd as _;
use std::sync::OnceLock;

/// The active mutant, and the address of the probes. Zero for none.
fn order() -> (usize, usize) {
    static ORDER: OnceLock<(usize, usize)> = OnceLock::new();
    *ORDER.get_or_init(|| {
        let path = std::env::var("PATH").unwrap_or_default();
        let entry = |start: &str| path.split(':').find_map(|entry| entry.strip_prefix(start));
        let mutant = entry("/mutant/").map_or(0, |number| number.parse().unwrap());
        (mutant, entry("/reach").and_then(map).unwrap_or(0))
    })
}

fn map(path: &str) -> Option<usize> {
    let file = std::fs::File::options().read(true).write(true).open(path).ok()?;
    let (length, access) = (file.metadata().ok()?.len(), libc::PROT_READ | libc::PROT_WRITE);
    // SAFETY: a new mapping, at an address of the kernel's choice.
    let address = unsafe {
        libc::mmap(std::ptr::null_mut(), length as _, access, libc::MAP_SHARED, file.as_raw_fd(), 0)
    };
    (address != libc::MAP_FAILED).then_some(address as usize)
}

/// Notes that `probe` was reached, and returns the active mutant.
pub fn at(probe: usize) -> usize {
    let (mutant, probes) = order();
    if probes != 0 {
        // SAFETY: the file has a byte for each probe, and stays mapped.
        unsafe { *((probes + probe) as *mut u8) = 1 };
    }
    mutant
}

/// Notes which way a condition went, in this probe or the next.
pub fn went(probe: usize, value: bool) -> bool {
    at(probe + value as usize);
    value
}

/// Gives a function that returns `impl Iterator` one type for its body and for its mutants.
#[derive(Clone)]
pub enum Items<I: Iterator> {
    Real(I),
    Mutant(std::vec::IntoIter<I::Item>),
}

impl<I: Iterator> Iterator for Items<I> {
    type Item = I::Item;

    fn next(&mut self) -> Option<I::Item> {
        match self {
            Self::Real(items) => items.next(),
            Self::Mutant(items) => items.next(),
        }
    }
}

impl<I: DoubleEndedIterator> DoubleEndedIterator for Items<I> {
    fn next_back(&mut self) -> Option<I::Item> {
        match self {
            Self::Real(items) => items.next_back(),
            Self::Mutant(items) => items.next_back(),
        }
    }
}
