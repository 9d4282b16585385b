//! Kept copies: the files that changes displaced.
//!
//! A copy is the displaced file itself, in its transaction's folder under `kept/`. A program that
//! had it open can still write there, so it is looked at again whenever it is listed or dropped.
//! Once that can no longer happen, `gc` may move it to the content store.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt as _;
use std::os::unix::fs::MetadataExt as _;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::journal::{
    ATTENTION, Draft, KEPT, Permissions, SEEN, Transaction, entries, slot_number,
};
use super::merge::render_diff;
use super::{ApplyOptions, Filled, Receipt, transact};
use crate::barrier::Request;
use crate::git::RepoPath;
use crate::repo::entry::Entry;
use crate::repo::paths::RepoPaths;
use crate::repo::version::{Found, Version};
use crate::store::operation::{self, Id, Kind, Mark, Operation};
use crate::store::{content, prefix};
use crate::sys::disk;
use crate::{Error, Result};

/// A file as it was before a change displaced it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KeptCopy {
    /// The change's id, a hyphen and a number.
    pub id: String,
    /// Where the file was, relative to the checkout's top.
    pub path: PathBuf,
    /// When it was displaced.
    pub time: SystemTime,
    /// Whose change displaced it.
    pub actor: Option<String>,
    /// Whether it holds work that the change did not know of. Such a copy never expires.
    pub needs_attention: bool,
}

/// One copy, and where its bytes are.
pub(crate) struct Copy {
    name: String,
    pub(crate) path: Vec<u8>,
    pub(crate) file: PathBuf,
    /// For one that is in the content store, where the file's own mode means nothing.
    pub(crate) stored: Option<Version>,
    pub(crate) needs_attention: bool,
}

impl Copy {
    fn summary(self, operation: &Operation) -> KeptCopy {
        KeptCopy {
            id: format!("{}-{}", operation.id, self.name),
            path: OsString::from_vec(self.path).into(),
            time: operation.id.time(),
            actor: operation.actor.clone(),
            needs_attention: self.needs_attention,
        }
    }

    fn read(&self, repo: &RepoPaths) -> Result<(Version, Vec<u8>)> {
        if let Some(version) = self.stored {
            return Ok((version, content::read(&repo.shared, &version.hash)?));
        }
        let found = Found::at(&self.file).and_then(|found| {
            found.read()?.ok_or_else(|| std::io::Error::other("it is not a file"))
        });
        found.map_err(|error| Error::io("read the kept copy", &self.file, error))
    }

    fn restore(&self, repo: &RepoPaths, draft: &mut Draft<'_>) -> Result<()> {
        if let Some(version) = &self.stored {
            return draft.put_stored(&self.path, version);
        }
        if let Ok(Found::File(file, found)) = Found::at(&self.file) {
            return draft
                .put(&self.path, file, found.len(), Permissions::Exactly(found.mode()))
                .map(drop);
        }
        let (version, target) = self.read(repo)?;
        draft
            .put(&self.path, &target[..], version.size, Permissions::Exactly(version.mode))
            .map(drop)
    }
}

/// The transactions in `kept/`, oldest first. An unreadable one is left out, and never dropped.
pub(crate) fn transactions(repo: &RepoPaths) -> Result<impl Iterator<Item = Transaction<'_>>> {
    let kept = repo.shared.path().join(KEPT);
    let mut folders = entries(&kept).map_err(|error| Error::io("read", &kept, error))?;
    folders.sort();
    Ok(folders.into_iter().filter_map(|folder| Transaction::load(repo, folder).ok()))
}

pub(crate) fn transaction(repo: &RepoPaths, id: Id) -> Option<Transaction<'_>> {
    Transaction::load(repo, repo.shared.path().join(KEPT).join(id.to_string())).ok()
}

pub(crate) fn copies(repo: &RepoPaths, transaction: &Transaction<'_>) -> Result<Vec<Copy>> {
    let folder = &transaction.folder;
    let files = entries(folder).map_err(|error| Error::io("read", folder, error))?;
    let mut copies: Vec<(usize, Copy)> =
        files.into_iter().filter_map(|file| in_slot(transaction, file)).collect();
    if transaction.is_done() {
        let has_file: HashSet<usize> = copies.iter().map(|&(index, _)| index).collect();
        let moved = (0..transaction.changes().len()).filter(|index| !has_file.contains(index));
        copies.extend(moved.filter_map(|index| Some((index, in_store(repo, transaction, index)?))));
    }
    copies.sort_by(|one, other| (one.0, &one.1.name).cmp(&(other.0, &other.1.name)));
    Ok(copies.into_iter().map(|(_, copy)| copy).collect())
}

fn in_slot(transaction: &Transaction<'_>, file: PathBuf) -> Option<(usize, Copy)> {
    let (index, changes) = (slot_number(&file)?, transaction.changes());
    let path = match changes.get(index) {
        Some(change) => change.path.clone(),
        None => transaction.record.offers.get(index - changes.len())?.0.clone(),
    };
    let needs_attention = match (file.extension(), changes.get(index)) {
        (None, Some(change)) => {
            was_written_since(&file, transaction.record.operation.id, [change.before, change.after])
        }
        (ending, _) => ending.is_none_or(|ending| ending == ATTENTION),
    };
    let name = file.file_stem()?.to_str()?.to_owned();
    Some((index, Copy { name, path, file, stored: None, needs_attention }))
}

fn in_store(repo: &RepoPaths, transaction: &Transaction<'_>, index: usize) -> Option<Copy> {
    let change = &transaction.changes()[index];
    let file = content::find(&repo.shared, &change.before?.hash)?;
    let name = format!("{index}{}", if change.after.is_none() { "a" } else { "" });
    Some(Copy {
        name,
        path: change.path.clone(),
        file,
        stored: change.before,
        needs_attention: false,
    })
}

/// Decided by content. The time only spares reading a copy that nobody can have written.
fn was_written_since(file: &Path, id: Id, known: [Option<Version>; 2]) -> bool {
    const CLOCK_SLACK: Duration = Duration::from_secs(2);
    let Ok(found) = fs::symlink_metadata(file) else { return false };
    let is_old = found.modified().is_ok_and(|modified| modified + CLOCK_SLACK < id.time());
    if is_old && known.iter().flatten().any(|version| version.size == found.len()) {
        return false;
    }
    let now = Found::at(file).and_then(|found| found.version()).ok().flatten();
    !now.is_some_and(|now| known.iter().flatten().any(|version| version.has_content_of(&now)))
}

/// This working tree's copies, and any other's that need attention. Oldest first.
pub(crate) fn list(repo: &RepoPaths) -> Result<Vec<KeptCopy>> {
    let (mut listed, worktree) = (Vec::new(), repo.worktree());
    for transaction in transactions(repo)? {
        let operation = &transaction.record.operation;
        let shown = copies(repo, &transaction)?
            .into_iter()
            .filter(|copy| copy.needs_attention || operation.worktree == worktree);
        listed.extend(shown.map(|copy| copy.summary(operation)));
    }
    Ok(listed)
}

/// The part before the hyphen may be a prefix.
fn find(repo: &RepoPaths, id: &str) -> Result<Copy> {
    lookup(repo, id)?.map(|(_, copy)| copy).ok_or_else(|| unknown(id))
}

fn lookup<'a>(repo: &'a RepoPaths, id: &str) -> Result<Option<(Transaction<'a>, Copy)>> {
    let Some((operation, name)) = id.split_once('-') else { return Ok(None) };
    let found = prefix::in_folder(&repo.shared.path().join(KEPT), operation)?;
    let Some(transaction) = found.and_then(|id| transaction(repo, id)) else { return Ok(None) };
    let copy = copies(repo, &transaction)?.into_iter().find(|copy| copy.name == name);
    Ok(copy.map(|copy| (transaction, copy)))
}

fn unknown(id: &str) -> Error {
    operation::unknown("kept copy", id, "kept list")
}

/// The copy with this id, and the operation that displaced it.
pub(crate) fn describe(repo: &RepoPaths, id: &str) -> Result<Option<(KeptCopy, Operation)>> {
    let described = |(transaction, copy): (Transaction<'_>, Copy)| {
        let operation = &transaction.record.operation;
        (copy.summary(operation), operation.clone())
    };
    Ok(lookup(repo, id)?.map(described))
}

/// Those among the copies of the `newest` changes that need attention, newest first.
#[cfg(feature = "cli")]
pub(crate) fn needing_attention(repo: &RepoPaths, newest: usize) -> Result<Vec<KeptCopy>> {
    let (mut listed, ids) = (Vec::new(), prefix::ids_in(&repo.shared.path().join(KEPT)));
    for transaction in ids.into_iter().take(newest).filter_map(|id| transaction(repo, id)) {
        let urgent = copies(repo, &transaction)?.into_iter().filter(|copy| copy.needs_attention);
        listed.extend(urgent.map(|copy| copy.summary(&transaction.record.operation)));
    }
    Ok(listed)
}

/// From the file as it is now to the copy: what restoring would do.
pub(crate) fn diff(repo: &RepoPaths, id: &str) -> Result<Vec<u8>> {
    let copy = find(repo, id)?;
    let (kept, file) = (copy.read(repo)?, repo.file(&copy.path));
    let now = Found::at(&file)
        .and_then(|found| found.read())
        .map_err(|error| Error::io("read", &file, error))?;
    let [now, kept] =
        [now, Some(kept)].map(|side| side.map(|(version, bytes)| Entry::of(&version, bytes)));
    let mut diff = Vec::new();
    render_diff(&RepoPath::recorded(&copy.path), now.as_ref(), kept.as_ref(), &mut diff);
    Ok(diff)
}

pub(crate) fn restore(request: &Request, id: &str, options: &ApplyOptions) -> Result<Receipt> {
    let repo = RepoPaths::find(&request.path)?;
    // The whole id, which stays unique when this restore has kept a copy of its own.
    let (KeptCopy { id: whole, path, .. }, _) = describe(&repo, id)?.ok_or_else(|| unknown(id))?;
    let (id, path) = (whole.as_str(), path.into_os_string().into_vec());
    let fill = |draft: &mut Draft<'_>| {
        find(&repo, id)?.restore(&repo, draft)?;
        let operation =
            Operation::new(Kind::Restore, format!("kept restore {id}"), &repo, &request.caller);
        Ok(Filled::Commit(Operation { marks: vec![Mark::Revives], ..operation }))
    };
    let payload = || blake3::hash(id.as_bytes());
    let receipt = transact(request, &repo, vec![path.clone()], options, payload, fill)?;
    // The restore has happened. A copy that stays marked is only shown again.
    let _ = dismiss(&repo, id);
    Ok(receipt)
}

/// Lets a copy that needed attention expire like any other.
pub(crate) fn dismiss(repo: &RepoPaths, id: &str) -> Result<()> {
    let copy = find(repo, id)?;
    if !copy.needs_attention {
        return Ok(());
    }
    disk::rename(&copy.file, &copy.file.with_extension(SEEN))
        .map_err(|error| Error::state(&copy.file, error))
}
