//! Refuses a disk whose locks do not exclude.
//!
//! **Resource:** a mount. **Invariant:** no lock on it is relied on unless a [probe] of that very
//! mount has passed since this boot.
//!
//! A pass is remembered as a symlink in the user's cache, named by the device, whose target names
//! the boot and the mount. It is only a shortcut: a lost, torn or unwritable one costs another
//! probe. A failure is never remembered. The kernel may give a new mount the numbers of an old one,
//! so a pass is not stored where a daemon or a server decides what a lock does, and a process
//! believes its own memory for a moment only.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use tempfile::{Builder, TempPath};

use super::paths::RepoPaths;
use super::state::State;
use super::{cache, discover};
use crate::sys::disk::{self, Mount};
use crate::sys::probe::{self, Lock};
use crate::sys::{self, host, range_lock};
use crate::{Error, ErrorKind, Result, printable};

const BELIEVED_FOR: Duration = Duration::from_secs(1);

/// Which locks are relied on. The second includes the first.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Scope {
    Folders,
    Files,
}

/// Fails unless sections can rest on `folder`. It writes nothing there.
pub(crate) fn require_on_folder(folder: &Path) -> Result<()> {
    if range_lock::ON_FOLDERS { require(folder, Scope::Folders) } else { Ok(()) }
}

/// Fails unless all of a checkout's locks exclude. It trusts no earlier pass.
pub(crate) fn probe_afresh(repo: &RepoPaths) -> Result<()> {
    repo.shared.in_nearest_folder(|folder| probe(folder, Scope::Files).map(drop))?;
    let mut tops = repo.chain.roots().iter().filter(|_| range_lock::ON_FOLDERS);
    tops.try_for_each(|top| probe(&top.path, Scope::Folders).map(drop))
}

impl State {
    /// Fails unless locks in this state exclude.
    pub(crate) fn require_locks(&self) -> Result<()> {
        self.in_nearest_folder(|folder| require(folder, Scope::Files))
    }

    /// A state that has not been made yet will be on the disk of the folder above it.
    fn in_nearest_folder(&self, check: impl Fn(&Path) -> Result<()>) -> Result<()> {
        let is_missing =
            |error: &Error| error.cause().is_some_and(|why| why.kind() == io::ErrorKind::NotFound);
        let mut outcomes = self.path().ancestors().take(2).map(check);
        outcomes.find(|outcome| !outcome.as_ref().is_err_and(is_missing)).unwrap_or(Ok(()))
    }
}

fn require(folder: &Path, scope: Scope) -> Result<()> {
    static PASSED: Mutex<Vec<(Mount, Scope, Instant)>> = Mutex::new(Vec::new());
    let passed = || PASSED.lock().unwrap_or_else(PoisonError::into_inner);
    let mount = disk::mount_of(folder).map_err(|error| Error::lookup(folder, error))?;
    passed().retain(|(.., when)| when.elapsed() < BELIEVED_FOR);
    if passed().iter().any(|&(known, covered, _)| known == mount && covered >= scope) {
        return Ok(());
    }
    let pass = Pass::of(folder, mount, scope);
    if !pass.as_ref().is_some_and(Pass::is_stored) {
        let is_complete = probe(folder, scope)?;
        // Without the link, the next process only has to probe again.
        let _ = pass.filter(|_| is_complete).map(|pass| pass.store());
    }
    passed().push((mount, scope, Instant::now()));
    Ok(())
}

/// Returns false if some locks were left out, because no file can be made in `folder`.
fn probe(folder: &Path, scope: Scope) -> Result<bool> {
    let failure = |error| Error::io("try out the locks on", folder, error);
    // Some disks lose only those locks that are taken through the descriptor that made the file.
    let scratch = || {
        Builder::new()
            .prefix(crate::sys::atomic::TEMP_PREFIX)
            .tempfile_in(folder)
            .map(|one| one.into_parts())
    };
    // Some systems keep both kinds of lock on a file in one list, so each has a file of its own.
    let made = match (scope == Scope::Files).then(|| Ok([scratch()?, scratch()?])).transpose() {
        Err(error) if is_unwritable(&error) => None,
        made => made.map_err(failure)?,
    };
    let is_complete = scope == Scope::Folders || made.is_some();
    let (files, names): (Vec<File>, Vec<TempPath>) = made.into_iter().flatten().unzip();
    // Without write access, a shared lock on one of Git's files shows whether locks are ignored.
    let head = folder.ancestors().take(2).filter(|_| !is_complete).find_map(discover::head_in);

    let mut locks = Vec::new();
    for path in range_lock::ON_FOLDERS.then_some(folder).into_iter().chain(head.as_deref()) {
        locks.push((Lock::Shared, path, File::open(path).map_err(failure)?));
    }
    for ((lock, name), file) in [Lock::Exclusive, Lock::Flock].into_iter().zip(&names).zip(files) {
        locks.push((lock, name, file));
    }
    tracing::debug!(folder = printable::path(folder), "probe locks");
    match probe::flaw(locks).map_err(failure)? {
        None => Ok(is_complete),
        Some(flaw) => Err(refusal(folder, &flaw)),
    }
}

fn is_unwritable(error: &io::Error) -> bool {
    disk::is_full(error)
        || matches!(
            error.kind(),
            io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem
        )
}

fn refusal(folder: &Path, flaw: &str) -> Error {
    let kind = sys::fs::remote_file_system(folder).map(|kind| format!("{kind} "));
    let (kind, folder) = (kind.unwrap_or_default(), printable::path(folder));
    Error::new(
        ErrorKind::Io,
        format!("locks do not work on the {kind}mount that has {folder}: {flaw}"),
        "Move the repository to a local disk: in a container a volume, and in WSL a folder outside /mnt. Until then, `INTERLOCK_OFF=1 git …` runs Git unguarded.",
    )
}

/// The symlink that stands for a passed probe.
struct Pass {
    link: PathBuf,
    target: PathBuf,
}

impl Pass {
    /// `None` where no pass may be stored.
    fn of(folder: &Path, (device, mount): Mount, scope: Scope) -> Option<Self> {
        let boot = host::boot_id();
        if boot.is_empty() || sys::fs::remote_file_system(folder).is_some() {
            return None;
        }
        let (boot, folders) = (blake3::hash(&boot).to_hex(), range_lock::ON_FOLDERS);
        let target = format!("{}-{mount:x}-{folders}", &boot[..24]).into();
        Some(Self { link: cache::path(&format!("disks/{device:x}-{}", scope as u8))?, target })
    }

    fn is_stored(&self) -> bool {
        fs::read_link(&self.link).is_ok_and(|target| target == self.target)
    }

    fn store(&self) -> Option<()> {
        cache::create_folder_of(&self.link)?;
        let _ = fs::remove_file(&self.link);
        std::os::unix::fs::symlink(&self.target, &self.link).ok()
    }
}
