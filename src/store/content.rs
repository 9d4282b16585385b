//! Content by hash: each distinct file's bytes once, in `content/`.
//!
//! A file gets its name only once it is durable, so a name always stands for whole content. A
//! [`Pin`] covers the time between storing bytes and saving the record that names them.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::PathBuf;
use std::time::Duration;

use crate::repo::state::State;
use crate::repo::version::{Found, Hash, Version, pour};
use crate::sys::{self, Backoff, disk};
use crate::{Error, ErrorKind, Result};

pub(crate) const FOLDER: &str = "content";

pub(crate) fn path(state: &State, hash: &Hash) -> PathBuf {
    state.path().join(FOLDER).join(blake3::Hash::from(*hash).to_hex().as_str())
}

pub(crate) fn open(state: &State, hash: &Hash) -> Result<File> {
    let path = path(state, hash);
    File::open(&path).map_err(|error| Error::io("read the saved content", &path, error))
}

pub(crate) fn read(state: &State, hash: &Hash) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let checked = open(state, hash)?.read_to_end(&mut bytes).and_then(|_| {
        match blake3::hash(&bytes) == *hash {
            true => Ok(bytes),
            false => Err(io::Error::other("it is damaged")),
        }
    });
    checked.map_err(|error| Error::io("read the saved content", &path(state, hash), error))
}

/// While this is held, no content is collected. It is a `flock` on the store's folder.
#[derive(Debug)]
pub(crate) struct Pin(File);

impl Pin {
    pub(crate) fn hold(state: &State) -> Result<Self> {
        Self::take(
            state,
            Duration::from_secs(60),
            File::try_lock_shared,
            "`interlock gc` has not finished",
        )
    }

    /// For the collector.
    pub(crate) fn exclude(state: &State, patience: Duration) -> Result<Self> {
        Self::take(state, patience, File::try_lock, "a change that saves content is still running")
    }

    fn take(
        state: &State,
        patience: Duration,
        lock: fn(&File) -> Result<(), fs::TryLockError>,
        why_not: &str,
    ) -> Result<Self> {
        let folder = state.path().join(FOLDER);
        let backoff = Backoff::up_to(patience);
        let open = || sys::fs::open_folder(&folder).map_err(|error| Error::state(&folder, error));
        let file = open().or_else(|_| state.create_folder(FOLDER).and_then(|_| open()))?;
        loop {
            match lock(&file) {
                Ok(()) => return Ok(Self(file)),
                Err(fs::TryLockError::Error(error)) => return Err(Error::state(&folder, error)),
                Err(fs::TryLockError::WouldBlock) if backoff.pause() => {}
                Err(fs::TryLockError::WouldBlock) => {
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

/// Content that becomes part of the store together, with one flush.
pub(crate) struct Batch<'a> {
    state: &'a State,
    drafts: std::collections::HashMap<Hash, PathBuf>,
}

impl<'a> Batch<'a> {
    pub(crate) fn new(state: &'a State) -> Self {
        Self { state, drafts: std::collections::HashMap::new() }
    }

    /// `None` for what is neither a file nor a symlink.
    pub(crate) fn add_found(&mut self, found: &Found) -> Result<Option<Version>> {
        // Hashed first, because most content is already there.
        let failure = |error| Error::state(self.state.path(), error);
        let Some(version) = found.version().map_err(failure)? else { return Ok(None) };
        match found {
            _ if self.has(&version.hash) => Ok(Some(version)),
            Found::Symlink(target) => self.add(&target[..], version.size, version.mode).map(Some),
            Found::File(file, _) => {
                io::Seek::rewind(&mut &*file).map_err(failure)?;
                self.add(file, version.size, version.mode).map(Some)
            }
            _ => Ok(None),
        }
    }

    pub(crate) fn add_bytes(&mut self, bytes: &[u8], mode: u32) -> Result<Version> {
        let version = Version::of(mode, bytes);
        if self.has(&version.hash) { Ok(version) } else { self.add(bytes, version.size, mode) }
    }

    pub(crate) fn add(
        &mut self,
        source: impl Read,
        likely_size: u64,
        mode: u32,
    ) -> Result<Version> {
        let name = format!("{}{:x}", sys::atomic::TEMP_PREFIX, sys::host::random());
        let draft = self.state.create_folder(FOLDER)?.join(name);
        let written = disk::create(&draft, 0o600).and_then(|file| {
            pour(source, likely_size, mode, |piece| disk::write(&file, &draft, piece))
        });
        match written {
            Ok(version) if !self.has(&version.hash) => {
                sys::fs::give_to_folder_owner(&draft);
                self.drafts.insert(version.hash, draft);
                Ok(version)
            }
            _ => {
                let _ = fs::remove_file(&draft);
                written.map_err(|error| Error::state(self.state.path(), error))
            }
        }
    }

    pub(crate) fn commit(mut self) -> Result<()> {
        if self.drafts.is_empty() {
            return Ok(());
        }
        let publish = || {
            disk::sync(&self.drafts.values().cloned().collect::<Vec<_>>())?;
            self.drafts
                .iter()
                .try_for_each(|(hash, draft)| disk::rename(draft, &path(self.state, hash)))?;
            disk::sync(&[self.state.path().join(FOLDER)])
        };
        publish().map_err(|error| Error::state(self.state.path(), error))?;
        self.drafts.clear();
        Ok(())
    }

    /// The bytes that are new to the store.
    pub(crate) fn size(&self) -> u64 {
        self.drafts
            .values()
            .filter_map(|draft| draft.metadata().ok())
            .map(|draft| draft.len())
            .sum()
    }

    fn has(&self, hash: &Hash) -> bool {
        self.drafts.contains_key(hash) || path(self.state, hash).exists()
    }
}

impl Drop for Batch<'_> {
    fn drop(&mut self) {
        for draft in self.drafts.values() {
            let _ = fs::remove_file(draft);
        }
    }
}
