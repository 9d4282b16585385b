//! Puts the working tree and the index back as a checkpoint has them. HEAD stays where it is.
//!
//! It is a bulk change around one journaled change, whose last step updates the index.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::time::Duration;

use super::capture::{self, Scope};
use super::{CheckpointRecord, Extent, commits, repository};
use crate::apply::journal::{Draft, Effect};
use crate::apply::{Filled, transact};
use crate::barrier::{Guard, Level, Request};
use crate::git::{
    Conversions, Depth, IndexEntry, ObjectId, RepoPath, Repository, Restaging, Status, StatusEntry,
    index, is_attributes_file, is_within,
};
use crate::history::way_back::{Preview, check_owners, tell_changed};
use crate::repo::paths::RepoPaths;
use crate::repo::version::Version;
use crate::store::content;
use crate::store::operation::{Kind, Mark, Operation};
use crate::{ApplyOptions, Error, ErrorKind, FileChange, Options, Result};

/// How to restore a checkpoint, or files as they were at a moment.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
#[must_use]
pub struct RestoreOptions {
    pub(crate) paths: Vec<PathBuf>,
    pub(crate) dry_run: bool,
    pub(crate) wait: Option<Duration>,
}

impl RestoreOptions {
    /// The defaults: everything, for real.
    pub fn new() -> Self {
        Self::default()
    }

    /// Restores only this file or folder, and any others so given. A relative path starts where the
    /// [`Checkout`](crate::Checkout) does.
    pub fn path(mut self, path: impl Into<PathBuf>) -> Self {
        self.paths.push(path.into());
        self
    }

    /// Reports what would change, and changes nothing.
    pub fn dry_run(mut self, dry_run: bool) -> Self {
        self.dry_run = dry_run;
        self
    }

    /// Waits this long at most, in place of the setting `interlock.wait`.
    pub fn wait(mut self, limit: Duration) -> Self {
        self.wait = Some(limit);
        self
    }
}

/// What a restore did, or would do.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RestoreReport {
    /// The restore's own id, for an undo. `None` for a dry run.
    pub id: Option<String>,
    /// The checkpoint that was saved first. `None` for a dry run.
    pub checkpoint: Option<String>,
    /// The files that changed.
    pub files: Vec<FileChange>,
    /// The refs that were made for lost commits.
    pub refs: Vec<String>,
}

enum Source {
    Saved(Version),
    Git(IndexEntry),
    Absent,
}

/// What has to become of each path that may differ.
struct Target {
    files: Vec<(RepoPath, Source)>,
    staging: Vec<Restaging>,
}

impl Target {
    fn of(
        repo: &RepoPaths,
        git: &Repository,
        record: &CheckpointRecord,
        now: &Status,
        only: &[Vec<u8>],
    ) -> Result<Self> {
        let mut paths: BTreeSet<RepoPath> =
            record.files.iter().map(|(path, _)| RepoPath::recorded(path)).collect();
        let (mut then, mut index) = Default::default();
        if record.extent >= Extent::Tracked {
            if let Some(head) = record.head.as_ref().filter(|&head| Some(head) != now.head.as_ref())
            {
                if !commits::revive_object(repo, git, head)? {
                    let message = format!(
                        "checkpoint {} was saved on commit {head}, which Git no longer has",
                        record.id
                    );
                    return Err(Error::new(
                        ErrorKind::Invalid,
                        message,
                        "Fetch that commit, then try again.",
                    ));
                }
                paths.extend(
                    git.changes(now.head.as_ref(), head)?.into_iter().map(|change| change.path),
                );
            } else if record.head != now.head {
                paths.extend(git.tree(now.head.as_ref())?.into_keys());
            }
            let is_known =
                |file: &&StatusEntry| !file.is_untracked || record.extent == Extent::Everything;
            paths.extend(now.files.iter().filter(is_known).map(|file| file.path.clone()));
            paths.extend(record.staged.iter().map(|(path, _)| path.clone()));
            (then, index) = (git.tree(record.head.as_ref())?, Some(git.index()?));
        }
        paths.retain(|path| only.is_empty() || only.iter().any(|folder| is_within(path, folder)));

        let mut target = Self { files: Vec::new(), staging: Vec::new() };
        for path in paths {
            let committed: Option<&IndexEntry> = then.get(&path);
            let staged = record
                .staged
                .binary_search_by(|(known, _)| known.cmp(&path))
                .ok()
                .map(|at| &record.staged[at].1[..]);
            let entries = staged.unwrap_or_else(|| committed.map_or(&[], std::slice::from_ref));
            target.staging.extend(index.as_ref().and_then(|index| index.restaging(&path, entries)));
            let source = match (record.version(&path), committed) {
                (Some(saved), _) => saved.map_or(Source::Absent, Source::Saved),
                (None, Some(entry)) if !entry.is_submodule() => Source::Git(entry.clone()),
                (None, None) if !record.skipped.iter().any(|skipped| is_within(&path, skipped)) => {
                    Source::Absent
                }
                (None, _) => continue,
            };
            target.files.push((path, source));
        }
        Ok(target)
    }

    fn fill(&self, repo: &RepoPaths, git: &Repository, draft: &mut Draft<'_>) -> Result<()> {
        let from_git = self.files.iter().filter_map(|(_, source)| {
            if let Source::Git(entry) = source { Some(entry) } else { None }
        });
        let blobs = git.blobs(from_git)?;
        let mut conversions = Conversions::at(repo)?;
        for (path, source) in &self.files {
            if is_attributes_file(path) {
                let file = match source {
                    Source::Saved(version) => Some(content::read(&repo.shared, &version.hash)?),
                    Source::Git(entry) => blobs.file(Some(entry)).map(|file| file.bytes),
                    Source::Absent => None,
                };
                conversions.expect(path, file);
            }
        }
        self.files.iter().try_for_each(|(path, source)| match source {
            Source::Saved(version) if draft.version(path)? == Some(*version) => Ok(()),
            Source::Saved(version) => draft.put_stored(path, version),
            Source::Git(entry) => blobs.file(Some(entry)).map_or(Ok(()), |file| {
                draft.put_entry(path, &conversions.for_disk(path, file)?, None)
            }),
            Source::Absent => draft.remove(path),
        })
    }

    /// Git takes a file for modified, without reading it, if its size is not the one in the index. That
    /// happens to a restored file whose line endings or filter have changed since it was checked out.
    fn forget_old_sizes(&self, git: &Repository) -> Result<()> {
        let status = git.status_without_submodules(Depth::Tracked)?;
        let enter_again = |(path, source): &(RepoPath, Source)| {
            let Source::Git(entry) = source else { return None };
            let file = status
                .file(path)
                .filter(|file| file.is_unstaged && file.index == [entry.clone()])?;
            Some(Restaging {
                path: path.clone(),
                before: file.index.clone(),
                after: file.index.clone(),
            })
        };
        git.update_index(&self.files.iter().filter_map(enter_again).collect::<Vec<_>>())
    }

    fn paths(&self) -> Vec<Vec<u8>> {
        self.files.iter().map(|(path, _)| path.to_vec()).collect()
    }
}

/// What restoring would change, and that as a diff. `request` is for an edit.
pub(crate) fn preview(request: &Request, id: &str, paths: &[PathBuf]) -> Result<Preview> {
    let (repo, git) = repository(&request.path)?;
    let record = CheckpointRecord::load(&repo, id)?;
    let section = Guard::enter(request.clone())?;
    let target = Target::of(
        &repo,
        &git,
        &record,
        &git.status(Depth::Untracked)?,
        &request.files_below_top(&repo, paths)?,
    )?;
    let mut preview = None;
    transact(
        &section.nested(Level::Edit, Options { wait: section.wait(), ..Options::new() }),
        &repo,
        Vec::new(),
        &ApplyOptions::new(),
        || blake3::hash(&[]),
        |draft| {
            target.fill(&repo, &git, draft)?;
            draft.preview(&mut preview)
        },
    )?;
    Ok(preview.unwrap_or_default())
}

/// `request` is for a bulk change.
pub(crate) fn run(request: &Request, id: &str, paths: &[PathBuf]) -> Result<RestoreReport> {
    let (repo, git) = repository(&request.path)?;
    let (caller, only) = (&request.caller, request.files_below_top(&repo, paths)?);
    let id = &CheckpointRecord::load(&repo, id)?.id.to_string();
    let label = format!("checkpoint restore {id}");
    let section = Guard::enter(request.clone())?;
    // Its pin also keeps the content of the checkpoint that is being restored.
    let first = capture::take(&repo, &git, caller, &label, &Scope::BY_HAND, section.wait())?;
    let record = CheckpointRecord::load(&repo, id)?;
    let mut target = Target::of(&repo, &git, &record, &first.status, &only)?;
    if let Some(path) = only.iter().find(|&only| {
        !target.files.iter().any(|(path, _)| is_within(path, only)) && !repo.file(only).exists()
    }) {
        let message =
            format!("{} is neither in checkpoint {id} nor on disk", crate::printable::text(path));
        return Err(Error::new(
            ErrorKind::Invalid,
            message,
            format!("See `interlock checkpoint diff {id}`."),
        ));
    }
    let staged = first.record.staged.iter().flat_map(|(_, entries)| entries);
    let saved: HashMap<&ObjectId, _> = staged.map(|entry| (&entry.oid, entry.saved)).collect();
    for entry in target.staging.iter_mut().flat_map(|change| &mut change.before) {
        entry.saved = saved.get(&entry.oid).copied().flatten();
    }
    revive_content(&repo, &git, &target.staging)?;

    let receipt = transact(
        &section.nested(Level::Edit, Options::new()),
        &repo,
        target.paths(),
        &ApplyOptions::new(),
        || blake3::hash(&[]),
        |draft| {
            target.fill(&repo, &git, draft)?;
            let hint = format!(
                "Revert only your own with `interlock undo --since {id}`, or name the paths to restore."
            );
            let took = check_owners(draft, &git, &first.status, &only, &hint)?;
            first.record.save(&repo)?;
            let marks = [Mark::Revives, Mark::Checkpoint(first.record.id)]
                .into_iter()
                .chain(restage(draft, &target.staging))
                .chain(took)
                .collect();
            Ok(Filled::Commit(Operation {
                marks,
                ..Operation::new(Kind::Restore, &label, &repo, caller)
            }))
        },
    )?;
    tell_changed(caller, &format!("restored checkpoint {id}"), &receipt);
    // Should this fail, Git only lists some files as modified until they are next staged.
    let _ = target.forget_old_sizes(&git);
    let is_wanted =
        |folder: &&Vec<u8>| only.is_empty() || only.iter().any(|only| is_within(folder, only));
    revive_folders(&repo, record.folders.iter().filter(is_wanted).map(Vec::as_slice));
    let refs =
        if only.is_empty() { commits::revive_refs(&repo, &git, &record)? } else { Vec::new() };
    Ok(RestoreReport {
        id: Some(receipt.id),
        checkpoint: Some(first.record.id.to_string()),
        files: receipt.files,
        refs,
    })
}

/// Makes the draft change the index too, and returns the mark that says so.
pub(crate) fn restage(draft: &mut Draft<'_>, changes: &[Restaging]) -> Option<Mark> {
    (!changes.is_empty()).then(|| {
        draft.also(Effect::Stage, index::instructions(changes));
        Mark::Restaged(changes.to_vec())
    })
}

/// Puts back into Git the saved content of the new entries, which Git may have pruned since.
pub(crate) fn revive_content(
    repo: &RepoPaths,
    git: &Repository,
    changes: &[Restaging],
) -> Result<()> {
    let saved = changes.iter().flat_map(|change| &change.after).filter_map(|entry| entry.saved);
    let extract =
        |saved: Version| Ok(content::extract(&repo.shared, &saved.hash)?.into_temp_path());
    git.store_files(&saved.map(extract).collect::<Result<Vec<_>>>()?).map(drop)
}

pub(crate) fn revive_folders<'a>(repo: &RepoPaths, folders: impl IntoIterator<Item = &'a [u8]>) {
    for folder in folders.into_iter().filter(|folder| {
        crate::repo::discover::follow_links(&repo.file(folder))
            .is_ok_and(|real| real == repo.file(folder))
    }) {
        // A file that has taken its place stays.
        let _ = std::fs::create_dir_all(repo.file(folder));
    }
}
