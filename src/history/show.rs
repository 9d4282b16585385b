//! One operation, checkpoint, kept copy or plan, with its patch.

use super::checkpoint::CheckpointRecord;
use crate::apply::merge::render_diff;
use crate::apply::{kept, plan};
use crate::barrier::Caller;
use crate::git::{Conversions, RepoPath, Repository, worktrees};
use crate::ownership::versions::Versions;
use crate::repo::entry::Entry;
use crate::repo::paths::RepoPaths;
use crate::repo::version::Version;
use crate::store::operation::{Change, Id, Operation};
use crate::{Event, FileChange, KeptCopy, Result, printable};

/// A larger file is named, and not compared.
const LARGEST: u64 = 8 << 20;

/// Who made something, when and why, and its patch.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Shown {
    /// Its `kind` may also be `kept`, `plan` or `worker`.
    pub event: Event,
    /// In the files' own bytes. Escape it before it reaches a terminal.
    ///
    /// That of a checkpoint is what was uncommitted, and that of a kept copy what restoring it
    /// would change.
    pub diff: Vec<u8>,
}

/// A patch in the making.
struct Patch<'a> {
    repo: &'a RepoPaths,
    versions: Versions<'a>,
    /// The operation, plan or checkpoint that has the copies.
    id: Id,
    text: Vec<u8>,
    too_large: Vec<Vec<u8>>,
    gone: Vec<Vec<u8>>,
}

pub(crate) fn operation(repo: &RepoPaths, caller: &Caller, operation: Operation) -> Result<Shown> {
    let mut patch = Patch::new(repo, operation.id);
    let git = || worktrees::whole_repository(repo.common_dir.as_deref().unwrap_or(repo.root()));
    match operation.moved() {
        Some(moved) => patch.text = git()?.patch(&moved.old, Some(&moved.new))?,
        None => operation.changes.iter().for_each(|change| patch.add_change(change)),
    }
    if let Some(commit) = operation.commit() {
        match git()?.patch_of(commit)? {
            Some(committed) => patch.text.extend(committed),
            None => caller.tell(&format!("Git no longer has commit {commit:.12}")),
        }
    }
    Ok(Shown { diff: patch.finish(caller), event: Event::of(repo, operation) })
}

/// Ignored files are listed but not printed, since they may be secrets.
pub(crate) fn checkpoint(repo: &RepoPaths, caller: &Caller, id: Id) -> Result<Shown> {
    let record = CheckpointRecord::load(repo, &id.to_string())?;
    let (git, mut patch) = (Repository::at(repo.root())?, Patch::new(repo, id));
    let paths: Vec<RepoPath> =
        record.files.iter().map(|file| RepoPath::recorded(&file.0)).collect();
    let names: Vec<&[u8]> = paths.iter().map(|path| &path[..]).collect();
    let entries = record.head.as_ref().map(|head| git.entries_of(head.as_str(), &names));
    let entries = entries.transpose()?.unwrap_or_default();
    // Git does not answer for a path in a submodule, whose files are then all shown.
    let ignored = git.ignored_among(&paths).unwrap_or_default();
    let (blobs, mut conversions) = (git.blobs(entries.values())?, Conversions::at(repo)?);
    let mut changes = Vec::new();
    for (path, &(_, after)) in paths.iter().zip(&record.files) {
        let old = blobs.file(entries.get(path)).map(|file| conversions.for_disk(path, file));
        let old = old.transpose()?;
        if !ignored.contains(path)
            && let Some(new) = patch.read(path, after)
        {
            render_diff(path, old.as_ref(), new.as_ref(), &mut patch.text);
        }
        let before = old.map(|old| Version::of(0, &old.bytes));
        changes.push(Change { path: path.to_vec(), before, after });
    }
    let event = Event { files: FileChange::list(changes), ..Event::of_checkpoint(&record) };
    Ok(Shown { event, diff: patch.finish(caller) })
}

pub(crate) fn plan(repo: &RepoPaths, caller: &Caller, id: Id) -> Result<Shown> {
    let ((plan, actor), mut patch) = (plan::Stored::with_actor(repo, id)?, Patch::new(repo, id));
    plan.changes.iter().for_each(|change| patch.add_change(change));
    let event = Event::bare(id, "plan", actor, "plan".into());
    let event = Event { files: FileChange::list(plan.changes), ..event };
    Ok(Shown { event, diff: patch.finish(caller) })
}

/// `displacer` is the operation that displaced it.
pub(crate) fn kept_copy(repo: &RepoPaths, copy: KeptCopy, displacer: Operation) -> Result<Shown> {
    let label = format!("kept copy, displaced by {}", displacer.label);
    let mut files = FileChange::list(displacer.changes);
    files.retain(|file| file.path == copy.path);
    let diff = kept::diff(repo, &copy.id)?;
    let event =
        Event { id: copy.id, files, ..Event::bare(displacer.id, "kept", copy.actor, label) };
    Ok(Shown { event, diff })
}

impl<'a> Patch<'a> {
    fn new(repo: &'a RepoPaths, id: Id) -> Self {
        let (text, too_large, gone) = Default::default();
        Self { repo, versions: Versions::new(repo), id, text, too_large, gone }
    }

    fn add_change(&mut self, Change { path, before, after }: &Change) {
        if let Some(old) = self.read(path, *before)
            && let Some(new) = self.read(path, *after)
        {
            render_diff(&RepoPath::recorded(path), old.as_ref(), new.as_ref(), &mut self.text);
        }
    }

    /// `None` if it cannot be shown, and `Some(None)` for no file.
    fn read(&mut self, path: &[u8], version: Option<Version>) -> Option<Option<Entry>> {
        let Some(version) = version else { return Some(None) };
        if version.size > LARGEST {
            self.too_large.push(path.into());
            return None;
        }
        // A plan has no copy of the file that it starts from.
        let on_disk = || {
            let file = self.repo.read(path).ok().flatten();
            file.filter(|file| blake3::hash(&file.bytes) == version.hash)
        };
        let file = self.versions.read(self.id, path, &version).ok().or_else(on_disk);
        self.gone.extend(file.is_none().then(|| path.into()));
        file.map(Some)
    }

    fn finish(self, caller: &Caller) -> Vec<u8> {
        for (why, paths) in [("too large", self.too_large), ("no longer stored", self.gone)] {
            if !paths.is_empty() {
                caller.tell(&format!("not shown, since {why}: {}", printable::some_of(paths)));
            }
        }
        self.text
    }
}
