//! Settles the transactions of writers that died.
//!
//! One that was swapping is finished, with two exceptions in which it is put back instead: nothing
//! had been swapped yet; or someone has since saved a file that was still to be swapped, and none
//! that had been. So where either direction can leave every save in its file, that one is taken.

use std::fs;
use std::os::unix::fs::MetadataExt as _;
use std::path::{Path, PathBuf};

use super::folder::{discard, entries, folders_inside_tree, slot_number};
use super::nested;
use super::record::{APPLYING, Missing, Phase, Transaction, version_at};
use super::swap::{Forward, Stop};
use crate::apply::Progress;
use crate::barrier::{self, Caller, Guard, Request, Section};
use crate::repo::paths::RepoPaths;
use crate::repo::state::State;
use crate::sys::disk;
use crate::{Error, ErrorKind, Result, printable};

/// An unfinished apply that has been settled.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Recovered {
    /// The apply's id.
    pub id: String,
    /// Whether all of it is now in place. Otherwise none of it is.
    pub applied: bool,
    /// How many files it changes.
    pub files: usize,
}

/// The folders of dead writers' transactions. Usually this is one `stat`.
pub(crate) fn abandoned(state: &State) -> Vec<PathBuf> {
    let applying = state.path().join(APPLYING);
    // Most disks count a folder's subfolders in its links, after two of its own.
    if !fs::metadata(&applying).is_ok_and(|folder| folder.nlink() != 2) {
        return Vec::new();
    }
    let is_owned = |folder: &Path| {
        let key = folder
            .file_name()
            .and_then(|name| u64::from_str_radix(name.to_str()?.split_once('-')?.1, 16).ok());
        key.is_some_and(|key| barrier::holds_paths(state, key))
    };
    let mut folders = entries(&applying).unwrap_or_default();
    // An owner removes its folder before it lets go, so one that is still there afterwards is dead.
    folders.retain(|folder| {
        !is_owned(folder) && fs::symlink_metadata(folder).is_ok_and(|found| found.is_dir())
    });
    folders.sort();
    folders
}

/// Settles every abandoned transaction under its own path locks, as an edit of `request`'s caller.
pub(crate) fn all(request: &Request) -> Result<Vec<Recovered>> {
    let repo = RepoPaths::find(&request.path)?;
    let mut recovered = Vec::new();
    for folder in abandoned(&repo.own) {
        let mut paths = vec![b"\0recovery".to_vec()];
        if let Ok(transaction) = Transaction::load(&repo, folder.clone()) {
            paths.extend(transaction.changes().iter().map(|change| change.path.clone()));
        }
        let mut request = request.edit_of(paths);
        (request.recovering, request.options.epoch) = (true, None);
        let section = Guard::enter(request)?;
        recovered.extend(settle(&repo, folder, section.caller())?);
        barrier::sweep_path_lists(&repo.own);
    }
    Ok(recovered)
}

/// Settles the transactions of every checkout that this bulk change holds.
pub(crate) fn before_bulk(section: &Section<'_>) -> Result<()> {
    let Some(chain) = section.found() else { return Ok(()) };
    for entry in entries(&State::of(chain.own())?.path().join(APPLYING)).unwrap_or_default() {
        match fs::read_link(&entry) {
            Ok(inner) => settle_inner(section, &section.root().join(inner), &entry)?,
            Err(_) if entry.is_dir() => {
                settle(&RepoPaths::of(chain.clone())?, entry, section.caller())?;
            }
            Err(_) => {}
        }
    }
    Ok(())
}

fn settle_inner(section: &Section<'_>, inner: &Path, link: &Path) -> Result<()> {
    if !section.reaches(inner) {
        return Ok(());
    }
    let is_inner = |repo: &RepoPaths| repo.root() == inner && inner.starts_with(section.root());
    if let Some(repo) = RepoPaths::find(inner).ok().filter(is_inner) {
        for folder in abandoned(&repo.own) {
            settle(&repo, folder, section.caller())?;
        }
    }
    let _ = fs::remove_file(link);
    Ok(())
}

/// Gives up on the transactions that cannot be settled, and returns where their files now are.
pub(crate) fn set_aside(request: &Request) -> Result<Vec<PathBuf>> {
    let repo = RepoPaths::find(&request.path)?;
    let mut request = request.edit_of([Vec::new()]);
    request.recovering = true;
    let section = Guard::enter(request)?;
    abandoned(&repo.own)
        .into_iter()
        .filter(|folder| settle(&repo, folder.clone(), section.caller()).is_err())
        .map(|folder| give_up(&repo, &folder))
        .collect()
}

fn give_up(repo: &RepoPaths, folder: &Path) -> Result<PathBuf> {
    let destination =
        repo.shared.create_folder("abandoned")?.join(folder.file_name().unwrap_or_default());
    disk::rename(folder, &destination).map_err(|error| Error::state(folder, error))?;
    nested::unlink_from_outer_checkouts(repo, folder);
    Ok(destination)
}

/// `None` if there was nothing to settle. The caller excludes every other writer of its files.
fn settle(repo: &RepoPaths, folder: PathBuf, caller: &Caller) -> Result<Option<Recovered>> {
    let mut transaction = match Transaction::load(repo, folder.clone()) {
        Ok(transaction) => transaction,
        Err(Missing::Unreadable(why)) => {
            return Err(stuck(repo, &folder, &format!("its journal cannot be read: {why}")));
        }
        Err(Missing::NoRecord) if !folder.is_dir() => return Ok(None),
        // After a power cut these are new files. If someone removed the journal, they are old ones.
        Err(Missing::NoRecord) if has_slots(repo, &folder) => {
            let place = printable::path(give_up(repo, &folder)?);
            caller.tell(&format!("an interrupted apply has no journal; its files are in {place}"));
            return Ok(None);
        }
        Err(Missing::NoRecord | Missing::NeverBegun) => {
            let discarded = discard(repo, &folder);
            return discarded.map(|()| None).map_err(|error| Error::state(&folder, error));
        }
    };
    transaction.settle(caller).map_err(|error| stuck(repo, &folder, &error.to_string()))?;
    let (id, files) = (transaction.record.operation.id.to_string(), transaction.changes().len());
    let outcome =
        if transaction.is_done() { "all of it is in place" } else { "none of it is in place" };
    caller.tell(&format!("settled the interrupted apply {id}: {outcome}"));
    Ok(Some(Recovered { id, applied: transaction.is_done(), files }))
}

fn has_slots(repo: &RepoPaths, folder: &Path) -> bool {
    let inside = folders_inside_tree(repo, folder).unwrap_or_default();
    let mut folders = inside.iter().map(|(_, inside)| inside.as_path()).chain([folder]);
    folders.any(|folder| {
        !entries(folder).is_ok_and(|files| files.iter().all(|file| slot_number(file).is_none()))
    })
}

#[derive(PartialEq)]
enum Direction {
    Back,
    /// Finish the swaps, and go back if that fails.
    Forward,
    /// Every file has been swapped, so success may have been reported.
    OnlyForward,
}

impl Transaction<'_> {
    fn settle(&mut self, caller: &Caller) -> Result<()> {
        if self.phase == Phase::Journal && self.finish_swapping()? {
            self.sync_tree()?;
            self.mark_done()?;
        }
        match self.phase {
            Phase::Done | Phase::Undone => self.retire(true, caller).map(drop),
            Phase::Draft | Phase::Journal | Phase::Undoing => self.abort(caller).map(drop),
        }
    }

    /// Makes the remaining swaps. Returns false if the change has to be put back instead.
    fn finish_swapping(&self) -> Result<bool> {
        let direction = self
            .direction()
            .map_err(|error| Error::io("read the files of", &self.folder, error))?;
        if direction == Direction::Back {
            return Ok(false);
        }
        match self.forward(Forward::Recovering, &Progress::default()) {
            Err(Stop::Failed(error)) if direction == Direction::OnlyForward => Err(error),
            outcome => Ok(outcome.is_ok() || direction == Direction::OnlyForward),
        }
    }

    fn direction(&self) -> std::io::Result<Direction> {
        let (mut waiting, mut saved_ahead, mut saved_behind) = (0, false, false);
        for (index, change) in self.changes().iter().enumerate() {
            // A folder is there only until this change's own deletions have emptied it.
            let found = version_at(&self.target(index))?.filter(|found| found.mode != 0);
            if self.is_waiting(index)? {
                waiting += 1;
                saved_ahead |= found != change.before;
            } else {
                saved_behind |= found.is_some() && !self.is_new(index, found);
            }
        }
        Ok(match waiting {
            0 => Direction::OnlyForward,
            _ if waiting == self.changes().len() || (saved_ahead && !saved_behind) => {
                Direction::Back
            }
            _ => Direction::Forward,
        })
    }
}

pub(super) fn stuck(repo: &RepoPaths, folder: &Path, why: &str) -> Error {
    let message = format!(
        "the apply in {} is unfinished, and cannot be settled: {why}",
        printable::path(folder)
    );
    let recover = format!("interlock -C {} recover", printable::pasteable(repo.root()));
    let hint = format!(
        "Mend the cause and run `{recover}`. To go on with the files as they are, run `{recover} --abandon`."
    );
    Error::new(ErrorKind::RecoveryRequired, message, hint)
}
