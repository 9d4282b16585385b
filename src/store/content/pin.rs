//! Keeps `gc` away between storing or choosing content and saving the record that names it.

use std::fs::{File, TryLockError};
use std::time::Duration;

use super::FOLDER;
use crate::barrier::default_wait;
use crate::git::Config;
use crate::repo::paths::RepoPaths;
use crate::sys::Backoff;
use crate::{Error, ErrorKind, Result};

/// While this is held, no content is collected. It is a `flock` on the store's folder.
#[derive(Debug)]
pub(crate) struct Pin(File);

impl Pin {
    /// Waits for a collection for `wait` at most, or else as the setting `interlock.wait` says.
    pub(crate) fn hold(repo: &RepoPaths, wait: Option<Duration>) -> Result<Self> {
        Self::take(repo, wait, File::try_lock_shared, "`interlock gc` has not finished")
    }

    /// For the collector.
    pub(crate) fn exclude(repo: &RepoPaths, wait: Option<Duration>) -> Result<Self> {
        Self::take(repo, wait, File::try_lock, "a change that saves content is still running")
    }

    fn take(
        repo: &RepoPaths,
        wait: Option<Duration>,
        lock: fn(&File) -> Result<(), TryLockError>,
        why_not: &str,
    ) -> Result<Self> {
        let folder = repo.shared.path().join(FOLDER);
        let open = || {
            repo.shared.open_folder_to_lock(FOLDER).map_err(|error| Error::state(&folder, error))
        };
        let file = open().or_else(|_| repo.shared.create_folder(FOLDER).and_then(|_| open()))?;
        repo.shared.require_locks()?;
        let mut backoff = wait.map(Backoff::up_to);
        loop {
            match lock(&file) {
                Ok(()) => return Ok(Self(file)),
                Err(TryLockError::Error(error)) => return Err(Error::state(&folder, error)),
                Err(TryLockError::WouldBlock) if backoff.is_none() => {
                    backoff = Some(Backoff::up_to(default_wait(&Config::of(repo.chain.own())?)?));
                }
                Err(TryLockError::WouldBlock) if backoff.is_some_and(|wait| wait.pause()) => {}
                Err(TryLockError::WouldBlock) => {
                    return Err(Error::new(
                        ErrorKind::Timeout,
                        format!("gave up waiting: {why_not}"),
                        "Try again later. `interlock status` shows who is at work.",
                    ));
                }
            }
        }
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        // Not left to closing, which another thread's fork could put off.
        let _ = self.0.unlock();
    }
}
