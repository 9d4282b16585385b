//! Where a fold gets its versions from: Git, the content store and the copies that applies keep.

use std::collections::HashMap;
use std::rc::Rc;

use super::Fold;
use crate::Result;
use crate::git::{Blobs, Conversions, IndexEntry, RepoPath, Repository, StatusEntry};
use crate::ownership::difference::{Difference, File, LARGEST_TEXT};
use crate::ownership::record::{Record, Saved, Snapshot};
use crate::ownership::versions::Versions;
use crate::ownership::weave::OwnerId;
use crate::repo::entry::Entry;
use crate::repo::paths::RepoPaths;
use crate::repo::version::is_alike;
use crate::store::operation::Id;

/// What the folds of several files share.
pub(in crate::ownership) struct Sources<'a> {
    git: &'a Repository,
    blobs: Blobs,
    /// HEAD's entries for the paths that files have been moved from.
    pub(super) moved_from: HashMap<RepoPath, IndexEntry>,
    pub(in crate::ownership) conversions: Conversions,
    versions: Versions<'a>,
    pub(super) last_committer: Option<OwnerId>,
}

/// One file as Git has it.
pub(in crate::ownership) struct Subject<'a> {
    pub(in crate::ownership) path: &'a RepoPath,
    pub(in crate::ownership) head: Option<&'a IndexEntry>,
    /// `None` where nothing is staged.
    pub(in crate::ownership) staged: Option<Option<&'a IndexEntry>>,
    /// Whether that is only what a command would stage.
    pub(in crate::ownership) is_proposal: bool,
    pub(in crate::ownership) record: &'a Record,
}

impl<'a> Subject<'a> {
    /// A file whose staging is not known, or of no interest.
    pub(in crate::ownership) fn unstaged(
        path: &'a RepoPath,
        head: Option<&'a IndexEntry>,
        record: &'a Record,
    ) -> Self {
        Self { path, head, staged: None, is_proposal: false, record }
    }

    pub(in crate::ownership) fn of(
        file: &'a StatusEntry,
        record: &'a Record,
        is_proposal: bool,
    ) -> Self {
        let ours = || file.index.iter().find(|entry| matches!(entry.stage, 0 | 2));
        Self {
            path: &file.path,
            head: file.head.as_ref(),
            staged: file.is_staged().then(ours),
            is_proposal,
            record,
        }
    }
}

impl<'a> Sources<'a> {
    /// Asks Git for all that the subjects usually need, at once.
    pub(in crate::ownership) fn new(
        repo: &'a RepoPaths,
        git: &'a Repository,
        subjects: &[Subject<'_>],
        last_committer: Option<OwnerId>,
    ) -> Result<Self> {
        let records = || subjects.iter().map(|subject| subject.record.with_sources(subject.path));
        let old_paths = records().flat_map(|records| records.into_iter().skip(1));
        let moved_from = git.entries_of_head(&Vec::from_iter(old_paths.map(|(path, _)| path)))?;
        let bases = records()
            .flatten()
            .filter_map(|(_, record)| record.folded.as_ref()?.origin.base.as_ref());
        let current =
            subjects.iter().flat_map(|subject| [subject.head, subject.staged.flatten()]).flatten();
        let blobs = git.blobs_and_any_of(current.chain(moved_from.values()), bases)?;
        let (conversions, versions) = (Conversions::at(repo)?, Versions::new(repo));
        Ok(Self { git, blobs, moved_from, conversions, versions, last_committer })
    }

    pub(in crate::ownership) fn blob(&self, entry: Option<&IndexEntry>) -> File {
        self.blobs.file(entry).map(Rc::new)
    }
}

impl Fold<'_, '_> {
    /// `None` where its tip is gone. `tip` is that, if the caller has it.
    pub(super) fn load(
        &mut self,
        snapshot: &Snapshot,
        tip: Option<File>,
    ) -> Result<Option<Difference>> {
        let Some(tip) = self.read_tip(snapshot, tip)? else { return Ok(None) };
        let entry = snapshot.origin.base.as_ref();
        let base = match self.sources.blob(entry) {
            None if entry.is_some() => {
                self.sources.git.blobs_and_any_of([], entry)?.file(entry).map(Rc::new)
            }
            base => base,
        };
        // A base that Git has pruned must not look like no file, nor like any other.
        let pruned = || entry.map(|entry| Rc::new(Entry::plain(entry.oid.as_str())));
        let has_base = base.is_some() || entry.is_none();
        Ok(snapshot.load(base.or_else(pruned), has_base, tip))
    }

    pub(super) fn read_tip(
        &mut self,
        snapshot: &Snapshot,
        known: Option<File>,
    ) -> Result<Option<File>> {
        match (known, snapshot.origin.tip) {
            (None, Some(saved)) => self.read(saved),
            (known, _) => Ok(known),
        }
    }

    /// In Git's form. `None` where it has expired or is damaged.
    pub(super) fn read(&mut self, Saved { operation, version }: Saved) -> Result<Option<File>> {
        if let Some((_, file)) = self.on_disk.as_ref().filter(|(now, _)| is_alike(*now, version)) {
            return Ok(Some(file.clone()));
        }
        let Some(version) = version else { return Ok(Some(None)) };
        if version.size > LARGEST_TEXT {
            // It is owned as a whole anyway, so a short binary file can stand for it.
            return Ok(Some(Some(Rc::new(Entry::of(
                &version,
                [&[0], &version.hash[..]].concat(),
            )))));
        }
        let operation = operation.unwrap_or_else(Id::new);
        let Ok(file) = self.sources.versions.read(operation, &self.path, &version) else {
            return Ok(None);
        };
        in_gits_form(&mut self.sources.conversions, &self.path, file, &self.head).map(Some)
    }
}

pub(in crate::ownership) fn in_gits_form(
    conversions: &mut Conversions,
    path: &RepoPath,
    file: Entry,
    head: &File,
) -> Result<File> {
    // A file as HEAD has it is nobody's change, even where new attributes would convert it.
    if head.as_deref() == Some(&file) {
        return Ok(head.clone());
    }
    Ok(Some(Rc::new(conversions.for_git(path, file, head.as_deref())?)))
}
