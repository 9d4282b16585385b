//! Changes to a file that is too large to hold in memory.

use std::io::{self, BufReader, Read};

use crate::repo::entry::Entry;

/// A file, as it is handed to a change.
pub(crate) enum Opened<F> {
    Whole(Option<Entry>),
    /// A regular file, at its start.
    Large(F),
}

/// Puts `bytes` in place of a range of a file.
pub(crate) struct Splice {
    pub(crate) at: u64,
    pub(crate) removed: u64,
    pub(crate) bytes: Vec<u8>,
}

/// Reads a file as it is with splices, which are in order and apart.
pub(crate) struct Spliced<'a, R> {
    /// Buffered, because splices may be a few bytes apart.
    old: BufReader<R>,
    passed: u64,
    inserting: &'a [u8],
    splices: &'a [Splice],
}

impl<'a, R: Read> Spliced<'a, R> {
    pub(crate) fn new(old: R, splices: &'a [Splice]) -> Self {
        Self { old: BufReader::with_capacity(1 << 16, old), passed: 0, inserting: &[], splices }
    }
}

impl<R: Read> Read for Spliced<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.inserting.is_empty() {
            let Some((next, later)) = self.splices.split_first() else {
                return self.old.read(buffer);
            };
            if self.passed < next.at {
                let length = self.old.by_ref().take(next.at - self.passed).read(buffer)?;
                self.passed += length as u64;
                return Ok(length);
            }
            io::copy(&mut self.old.by_ref().take(next.removed), &mut io::sink())?;
            (self.passed, self.inserting, self.splices) =
                (next.at + next.removed, &next.bytes, later);
        }
        self.inserting.read(buffer)
    }
}
