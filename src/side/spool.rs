//! Collects what a command prints.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt as _;
use std::path::PathBuf;

use crate::{Error, Result, printable};

/// Takes a command's output. It is a file, so that a daemon which keeps it open holds up nobody.
pub(crate) struct Spool(File);

impl Spool {
    pub(crate) fn new() -> Result<Self> {
        tempfile::tempfile().map(Self).map_err(Self::failure)
    }

    pub(crate) fn stream(&self) -> Result<File> {
        self.0.try_clone().map_err(Self::failure)
    }

    /// Takes both of its streams.
    pub(crate) fn take(&self, command: &mut std::process::Command) -> Result<()> {
        command.stdout(self.stream()?).stderr(self.stream()?);
        Ok(())
    }

    pub(crate) fn tail(&self, most: u64) -> Vec<u8> {
        let length = self.0.metadata().map_or(0, |file| file.len());
        let mut bytes = vec![0; length.min(most) as usize];
        let start = length - bytes.len() as u64;
        self.0.read_exact_at(&mut bytes, start).map_or(Vec::new(), |()| bytes)
    }

    /// The last few lines, to end a message with.
    pub(crate) fn last_words(&self) -> String {
        last_words(&self.tail(4096))
    }

    /// One that can be read at each of these paths while it is written. Without them, only the details
    /// are missing.
    pub(crate) fn at_each(paths: &[PathBuf]) -> Result<Self> {
        let folder = paths.first().and_then(|path| path.parent());
        let Some(Ok(file)) = folder.map(tempfile::NamedTempFile::new_in) else {
            return Self::new();
        };
        for path in paths {
            let _ = std::fs::remove_file(path);
            let _ = std::fs::hard_link(file.path(), path);
        }
        Ok(Self(file.into_file()))
    }

    /// Leaves no more than the last `most` bytes at those paths.
    pub(crate) fn trim(&self, paths: &[PathBuf], most: u64) {
        let is_whole = |path: &&PathBuf| path.metadata().is_ok_and(|file| file.len() <= most);
        for path in paths.iter().filter(|path| !is_whole(path)) {
            let _ = crate::store::frame::replace(path, &self.tail(most));
        }
    }

    fn failure(error: io::Error) -> Error {
        Error::io("buffer a command's output in", &std::env::temp_dir(), error)
    }
}

pub(crate) fn last_words(output: &[u8]) -> String {
    const MOST_LINES: usize = 12;
    let lines: Vec<&[u8]> = output.trim_ascii().split(|&byte| byte == b'\n').collect();
    let last =
        lines[lines.len().saturating_sub(MOST_LINES)..].iter().filter(|line| !line.is_empty());
    last.map(|line| format!("\n  {}", printable::text(line.trim_ascii_end()))).collect()
}
