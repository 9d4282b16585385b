//! Notices a guarded Git that was killed, and clears the `index.lock` that it left.
//!
//! **Invariant:** a lock is removed only if it was born while that Git ran, is unchanged since, and
//! no living process can be holding it.
//!
//! A run leaves a record in `running/` before Git starts and locks it. The keeper writes there
//! which `index.lock` it last saw while Git lived. An orderly end removes the record, so one that is
//! there and unlocked is of a killed run. Records are only settled by a party that excludes every
//! other guarded writer of that index, and settling twice changes nothing.
//!
//! The record for a submodule's index is in `running-inner/` of the checkout that the command was
//! run in, so that a submodule gets no state of its own.
//!
//! A record is: the lock's state at the end (32 bytes), the one at the start (32), a version byte, 1 if
//! the command rewrites the tree, the lock's path, a NUL, and the command line as text.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read as _;
use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::fs::FileExt as _;
use std::path::{Path, PathBuf};

use super::ref_locks;
use crate::barrier::{Caller, Section};
use crate::git::index::{self, lock_of};
use crate::git::worktrees;
use crate::repo::discover::Chain;
use crate::repo::state::State;
use crate::sys::keeper::{FileMonitor, FileState, file_state};
use crate::sys::process::{self, Process};
use crate::sys::{self, range_lock};
use crate::{Error, Result, printable};

const FOLDER: &str = "running";
const INNER: &str = "running-inner";
const VERSION: u8 = 1;

/// The record of a Git that is about to run.
pub(crate) struct Run {
    record: PathBuf,
    pub(crate) monitor: FileMonitor,
}

impl Run {
    pub(crate) fn begin(
        git_dir: &Path,
        index: &Path,
        rewrites_tree: bool,
        command: &str,
    ) -> Result<Self> {
        Self::begin_in(git_dir, FOLDER, index, rewrites_tree, command)
    }

    /// For the index of a checkout inside the one with this `git_dir`.
    pub(crate) fn begin_inner(git_dir: &Path, index: &Path, command: &str) -> Result<Self> {
        Self::begin_in(git_dir, INNER, index, false, command)
    }

    fn begin_in(
        git_dir: &Path,
        folder: &str,
        index: &Path,
        rewrites_tree: bool,
        command: &str,
    ) -> Result<Self> {
        let (state, lock) = (State::in_git_dir(git_dir), lock_of(index));
        let record = state.create_folder(folder)?.join(format!("{:016x}", sys::host::random()));
        let before = file_state(&lock);
        let content = [
            &before[..],
            &before,
            &[VERSION, u8::from(rewrites_tree)],
            lock.as_os_str().as_bytes(),
            &[0],
            command.as_bytes(),
        ];
        let write = || {
            let file = File::create_new(&record)?;
            range_lock::try_exclude(&file, range_lock::ALL)?;
            file.write_all_at(&content.concat(), 0)?;
            FileMonitor::new(&lock, file)
        };
        let monitor = write().map_err(|error| Error::state(state.path(), error))?;
        Ok(Self { record, monitor })
    }

    pub(crate) fn end(self) {
        // A record that stays only causes a needless notice.
        let _ = fs::remove_file(self.record);
    }
}

/// A guarded Git that did not reach its end.
pub(crate) struct Killed {
    record: PathBuf,
    pub(crate) command: String,
    pub(crate) rewrote_tree: bool,
    lock: PathBuf,
    /// The lock that appeared while it ran and outlasted it.
    left: Option<FileState>,
}

impl Killed {
    pub(crate) fn in_checkout(chain: &Chain) -> Result<Vec<Self>> {
        Ok(chain.own().git_dir()?.map(|git_dir| Self::all(&git_dir)).unwrap_or_default())
    }

    pub(crate) fn all(git_dir: &Path) -> Vec<Self> {
        Self::all_in(git_dir, FOLDER)
    }

    /// Those that ran in a checkout of `chain`, and may have locked the index in `git_dir`.
    fn outside(git_dir: &Path, chain: Option<&Chain>) -> Vec<Self> {
        let outer =
            chain.into_iter().flat_map(Chain::roots).filter_map(|root| root.git_dir().ok()?);
        let is_ours = |killed: &Self| {
            killed.lock.parent().is_some_and(|folder| worktrees::is_same(folder, git_dir))
        };
        outer.flat_map(|outer| Self::all_in(&outer, INNER)).filter(is_ours).collect()
    }

    fn all_in(git_dir: &Path, folder: &str) -> Vec<Self> {
        let records = fs::read_dir(State::in_git_dir(git_dir).path().join(folder))
            .into_iter()
            .flatten()
            .flatten();
        records.filter_map(|entry| Self::read(entry.path())).collect()
    }

    fn read(record: PathBuf) -> Option<Self> {
        let mut file = File::open(&record).ok()?;
        range_lock::find(&file, range_lock::ALL).ok()?.is_none().then_some(())?;
        let mut content = Vec::new();
        file.read_to_end(&mut content).ok()?;
        let (last, rest) = content.split_first_chunk::<32>()?;
        let (first, rest) = rest.split_first_chunk::<32>()?;
        let [VERSION, rewrote_tree, rest @ ..] = rest else { return None };
        let mut texts = rest.splitn(2, |&byte| byte == 0);
        let lock = OsStr::from_bytes(texts.next()?).into();
        let left = Some(*last).filter(|last| last != first && *last != FileState::default());
        // An orderly end between opening the record and testing its lock has removed it by now.
        record.exists().then_some(Self {
            record,
            command: printable::text(texts.next()?),
            rewrote_tree: *rewrote_tree == 1,
            lock,
            left,
        })
    }

    pub(crate) fn notice(&self) -> String {
        format!("`{}` was interrupted, so the working tree may be half changed", self.command)
    }

    fn is_left(&self) -> bool {
        self.left.is_some_and(|left| left == file_state(&self.lock))
    }

    /// The record is made before Git starts, and last written when it has ended.
    fn clear_ref_locks(&self, git_dir: &Path, caller: &Caller) {
        let run = fs::metadata(&self.record).and_then(|it| Ok(it.created()?..=it.modified()?));
        let [removed, kept] = run.map(|run| ref_locks::clear(git_dir, &run)).unwrap_or_default();
        for lock in removed.iter().map(printable::path) {
            caller.tell(&format!(
                "`{}` was interrupted; removed the {lock} that it left",
                self.command
            ));
        }
        for lock in kept.iter().map(printable::path) {
            caller.tell(&format!(
                "`{}` was interrupted and may have left {lock}; remove that when no Git is running",
                self.command
            ));
        }
    }

    /// Git keeps its lock open, except while a commit waits for a hook or an editor.
    fn may_be_in_use(&self, checkout: &Path) -> bool {
        let lock = fs::canonicalize(&self.lock).unwrap_or_else(|_| self.lock.clone());
        let commits_here = |process: &Process| {
            process.is_git()
                && process.working_folder().is_some_and(|folder| folder == checkout)
                && process::arguments(process.pid)
                    .is_some_and(|words| words.iter().any(|word| word == "commit"))
        };
        Process::all().map_or(true, |mut all| {
            all.any(|process| commits_here(&process) || process.has_open(&lock))
        })
    }
}

/// Tells of the killed runs in `git_dir` and clears their locks. `section` holds its index.
pub(crate) fn settle(git_dir: &Path, section: &Section<'_>) {
    let (checkout, caller) = (section.root(), section.caller());
    index::clear_lock(&index::path(git_dir));
    for killed in Killed::all(git_dir).into_iter().chain(Killed::outside(git_dir, section.found()))
    {
        killed.clear_ref_locks(git_dir, caller);
        if killed.is_left() {
            if killed.may_be_in_use(checkout) {
                continue;
            }
            // Looked at again, because the search above is slow.
            if killed.is_left() && fs::remove_file(&killed.lock).is_ok() {
                caller.tell(&format!(
                    "{}; removed the {} that it left",
                    killed.notice(),
                    printable::path(&killed.lock)
                ));
            }
        } else if killed.rewrote_tree {
            caller.tell(&killed.notice());
        }
        let _ = fs::remove_file(&killed.record);
    }
}

/// The same, before any bulk change.
pub(crate) fn settle_before(section: &Section<'_>) -> Result<()> {
    if let Some(git_dir) = section.found().map(|chain| chain.own().git_dir()).transpose()?.flatten()
    {
        settle(&git_dir, section);
    }
    Ok(())
}
