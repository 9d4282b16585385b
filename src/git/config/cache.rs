//! Keeps Git's last answer about its config, in this process and in the user's cache folder.
//!
//! **Resource:** one [`Snapshot`] for each Git program, Git directory and environment.
//! **Invariant:** it is used only while every file that Git read or looked for is as it was then.
//!
//! The files are examined after Git has answered. If one has changed since just before Git started,
//! Git may have seen either version, and the answer is not kept. Any later change gives the file
//! another stamp. Writers share no lock: an entry carries its own key and checksum, so one that is
//! torn, or is another repository's, is a miss. The cache can be deleted at any time.

use std::env;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write as _;
use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::fs::{MetadataExt as _, OpenOptionsExt as _};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use super::snapshot::{Snapshot, Sources};
use crate::Result;
use crate::git::Repository;
use crate::repo::cache;
use crate::repo::stamp::Stamp;
use crate::sys::host;

/// Part of every key, so that releases with different entries do not read each other's.
const FORMAT: &str = "1";

type Key = [u8; 32];

/// The entry that this process has used last.
static LATEST: Mutex<Option<Arc<Entry>>> = Mutex::new(None);

struct Entry {
    key: Key,
    /// Each source by its path. `None` is a file that was not there.
    stamps: Vec<(Vec<u8>, Option<Stamp>)>,
    snapshot: Arc<Snapshot>,
}

pub(super) fn snapshot(git: &Repository, git_dir: Option<&Path>) -> Result<Arc<Snapshot>> {
    let Some(key) = key(git, git_dir) else { return Snapshot::complete(git).map(Arc::new) };
    let latest = || LATEST.lock().unwrap_or_else(PoisonError::into_inner);
    let is_current = |entry: &Arc<Entry>| entry.key == key && entry.is_current();
    let in_memory = latest().clone().filter(is_current);
    if let Some(entry) = in_memory.or_else(|| Entry::load(&key).map(Arc::new).filter(is_current)) {
        return Ok(Arc::clone(&latest().insert(entry).snapshot));
    }

    let started = host::file_time();
    let (snapshot, sources) = Snapshot::with_sources(git, git_dir)?;
    let snapshot = Arc::new(snapshot);
    if let Some(stamps) = sources.and_then(|sources| stamps_before(started, sources)) {
        let entry = Entry { key, stamps, snapshot: Arc::clone(&snapshot) };
        // Without the file, the next process only has to ask Git again.
        let _ = entry.save();
        *latest() = Some(Arc::new(entry));
    }
    Ok(snapshot)
}

/// `None` where the command line sets config too.
fn key(git: &Repository, git_dir: Option<&Path>) -> Option<Key> {
    let sets_config = |word: &[u8]| word == b"-c" || word.starts_with(b"--config-env");
    if git.globals().iter().any(|word| sets_config(word.as_bytes())) {
        return None;
    }
    let matters = |name: &[u8]| {
        name.starts_with(b"GIT_CONFIG_")
            || matches!(
                name,
                b"HOME" | b"XDG_CONFIG_HOME" | b"GIT_COMMON_DIR" | b"GIT_ATTR_NOSYSTEM"
            )
    };
    let mut variables: Vec<_> =
        env::vars_os().filter(|(name, _)| matters(name.as_bytes())).collect();
    variables.sort();
    let mut hasher = blake3::Hasher::new();
    hasher.update(&host::user().to_le_bytes());
    let fixed =
        [FORMAT.as_ref(), git.program().as_os_str(), git_dir.map_or("".as_ref(), Path::as_os_str)];
    for part in fixed.into_iter().chain(variables.iter().flat_map(|(name, value)| [&**name, value]))
    {
        hasher.update(part.as_bytes()).update(&[0]);
    }
    Some(hasher.finalize().into())
}

/// `None` unless every source has been as it is now since before `started`.
fn stamps_before(started: i128, sources: Sources) -> Option<Vec<(Vec<u8>, Option<Stamp>)>> {
    const SECOND: i128 = 1_000_000_000;
    let mut files: Vec<&PathBuf> = sources.read.iter().chain(&sources.tried).collect();
    files.sort();
    files.dedup();
    let examine = |file: &PathBuf| {
        let stamp = stamp_of(file);
        let is_settled = match stamp {
            // Some disks keep only every other second.
            Some(Stamp { changed, .. }) if changed % SECOND == 0 => changed + 2 * SECOND < started,
            Some(Stamp { changed, .. }) => changed < started,
            None => !sources.read.contains(file),
        };
        is_settled.then(|| (file.as_os_str().as_bytes().to_vec(), stamp))
    };
    files.into_iter().map(examine).collect()
}

/// Of what a symlink leads to.
fn stamp_of(file: &Path) -> Option<Stamp> {
    fs::metadata(file).ok().map(|found| Stamp::of(&found))
}

impl Entry {
    fn is_current(&self) -> bool {
        self.stamps.iter().all(|(file, stamp)| stamp_of(OsStr::from_bytes(file).as_ref()) == *stamp)
    }

    fn load(key: &Key) -> Option<Self> {
        let mut file = File::open(path(key)?).ok()?;
        // Settings name commands to run, so another user's file is not believed.
        file.metadata().ok().filter(|found| found.uid() == host::user())?;
        let mut bytes = Vec::new();
        std::io::Read::read_to_end(&mut file, &mut bytes).ok()?;
        let (checksum, body) = bytes.split_first_chunk::<32>()?;
        (blake3::keyed_hash(key, body) == *checksum).then_some(())?;
        let (stamps, snapshot) = borsh::from_slice(body).ok()?;
        Some(Self { key: *key, stamps, snapshot: Arc::new(snapshot) })
    }

    fn save(&self) -> Option<()> {
        let file = path(&self.key)?;
        cache::create_folder_of(&file)?;
        let body = borsh::to_vec(&(&self.stamps, &*self.snapshot)).ok()?;
        let mut file =
            File::options().write(true).create(true).truncate(true).mode(0o600).open(file).ok()?;
        file.write_all(&[blake3::keyed_hash(&self.key, &body).as_bytes(), &body[..]].concat()).ok()
    }
}

/// There are only 256 names, so the cache needs no collecting.
fn path(key: &Key) -> Option<PathBuf> {
    cache::path(&format!("config/{:02x}", key[0]))
}
