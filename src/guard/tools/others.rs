//! The untracked and the ignored files, without having Git search the whole tree for each scan.
//!
//! Git's untracked cache does not know ignored files, and is not used when those are asked for. So
//! Git's last answer is kept in `scanned-folders`, with the folders that it searched.
//!
//! **Invariant:** whatever has appeared since Git was asked is in a folder that has changed since, and
//! has changed since itself. Git is asked about those entries alone, and about everything if what is
//! tracked or ignored may be different, or if its last full answer is old.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt as _;

use borsh::{BorshDeserialize, BorshSerialize};

use super::scan::{Files, SETTLES_IN_NANOS};
use crate::Result;
use crate::git::{
    Depth, ObjectId, RepoPath, Repository, Speller, Status, StatusEntry, exclude_file, is_within,
    literal_pathspec,
};
use crate::repo::paths::RepoPaths;
use crate::repo::stamp::Stamp;
use crate::repo::walk::entries;
use crate::store::frame;
use crate::sys::{host, parallel};

pub(super) const FILE: &str = "scanned-folders";
/// After this a change of the user's own list of ignored files is noticed too.
const OLDEST_IN_NANOS: i128 = 300_000_000_000;
/// Git matches each pathspec against each file.
const MOST_PATHSPECS: usize = 50;

#[derive(Clone, Default, PartialEq, BorshSerialize, BorshDeserialize)]
struct Answer {
    rules: Rules,
    /// When Git was last asked about everything, and about all that was new.
    searched: i128,
    asked: i128,
    /// With their inodes. Each ends in a slash, but for the top.
    folders: BTreeMap<Vec<u8>, u64>,
    untracked: Vec<RepoPath>,
    nested: Vec<RepoPath>,
    ignored: Vec<RepoPath>,
}

/// What says whether a file is tracked or ignored.
#[derive(Clone, Default, PartialEq, BorshSerialize, BorshDeserialize)]
struct Rules {
    head: Option<ObjectId>,
    /// The paths that only one of HEAD and the index has.
    restaged: Vec<RepoPath>,
    lists: Vec<Option<Stamp>>,
}

/// The status at [`Depth::Ignored`], without submodules. `last` is the last scan.
pub(super) fn status(repo: &RepoPaths, git: &Repository, last: &Files) -> Result<Status> {
    let (file, now) = (repo.own.path().join(FILE), host::file_time());
    let known: Option<Answer> = frame::load(&file).ok().flatten();
    let known = known.filter(|known| (0..OLDEST_IN_NANOS).contains(&(now - known.searched)));
    if let Some(known) = known {
        let tracked = || git.status_without_submodules(Depth::Tracked);
        let mut answer = known.clone();
        let (status, mut new) = parallel::join(tracked, || answer.new_entries(repo, last));
        let status = status?;
        new.retain(|path| status.file(path).is_none_or(|file| file.index.is_empty()));
        if new.len() <= MOST_PATHSPECS && Rules::of(repo, &status, &known.untracked) == known.rules
        {
            answer.update(repo, git, &new, now)?;
            if Rules::of(repo, &status, &answer.untracked) == known.rules {
                (answer != known).then(|| super::replace(&repo.own, &file, &answer)).transpose()?;
                return Ok(answer.complete(status));
            }
        }
    }
    let status = git.status_without_submodules(Depth::Ignored)?;
    let mut answer = Answer { searched: now, asked: now, ..Answer::default() };
    answer.add(repo, &status, vec![Vec::new()]);
    answer.rules = Rules::of(repo, &status, &answer.untracked);
    super::replace(&repo.own, &file, &answer).map(|()| status)
}

impl Rules {
    fn of(repo: &RepoPaths, status: &Status, untracked: &[RepoPath]) -> Self {
        let tracked = || status.files.iter().filter(|file| !file.is_untracked);
        let restaged = tracked().filter(|file| file.head.is_none() || file.index.is_empty());
        let uncommitted = tracked().map(|file| &file.path).chain(untracked);
        let lists =
            uncommitted.filter(|path| path.ends_with(b".gitignore")).map(|path| repo.file(path));
        let lists = lists.chain(repo.common_dir.as_deref().map(exclude_file));
        Self {
            head: status.head.clone(),
            restaged: restaged.map(|file| file.path.clone()).collect(),
            lists: lists.map(|list| Stamp::at(&list)).collect(),
        }
    }
}

impl Answer {
    /// Forgets the folders that are gone, and returns the entries that may have appeared.
    fn new_entries(&mut self, repo: &RepoPaths, last: &Files) -> Vec<Vec<u8>> {
        let (since, mut changed) = (self.asked - SETTLES_IN_NANOS, Vec::new());
        self.folders.retain(|folder, inode| {
            // One that has been moved into its place holds old files that Git was never asked about.
            let stamp = Stamp::at(&repo.file(folder)).filter(|stamp| stamp.inode == *inode);
            changed.extend(stamp.filter(|stamp| stamp.changed >= since).map(|_| folder.clone()));
            stamp.is_some()
        });
        let is_new = |(path, is_folder): &(Vec<u8>, bool)| {
            let as_folder = [&path[..], b"/"].concat();
            let is_unscanned = |now| last.get(path).is_none_or(|then| then.stamp != Some(now));
            !(*is_folder && (self.folders.contains_key(&as_folder) || self.is_closed(&as_folder)))
                && Stamp::at(&repo.file(path))
                    .is_some_and(|now| now.changed >= since && is_unscanned(now))
        };
        let entries = changed.iter().flat_map(|folder| entries(repo.root(), folder));
        entries.filter(is_new).map(|(path, _)| path).collect()
    }

    /// Whether Git does not look into the folder.
    fn is_closed(&self, folder: &[u8]) -> bool {
        let lists = [&self.ignored, &self.nested];
        lists.iter().any(|list| list.binary_search_by(|known| known[..].cmp(folder)).is_ok())
    }

    fn update(
        &mut self,
        repo: &RepoPaths,
        git: &Repository,
        new: &[Vec<u8>],
        now: i128,
    ) -> Result<()> {
        let mut speller = Speller::new(repo.chain.own());
        let mut stays = |path: &RepoPath| {
            let is_as_it_was = |found: fs::Metadata| found.is_dir() == path.ends_with(b"/");
            !new.iter().any(|new| is_within(path, new))
                && repo.file(path).symlink_metadata().is_ok_and(is_as_it_was)
                && speller.other_name(path).is_none()
        };
        for list in [&mut self.untracked, &mut self.nested, &mut self.ignored] {
            list.retain(&mut stays);
        }
        if !new.is_empty() {
            let literal = Vec::from_iter(new.iter().map(|path| literal_pathspec(path)));
            let folders = new.iter().map(|path| [&path[..], b"/"].concat()).collect();
            self.add(repo, &git.status_of_files(Depth::Ignored, &literal)?, folders);
            self.asked = now;
        }
        Ok(())
    }

    /// Takes in Git's answer about these entries, of which some are folders.
    fn add(&mut self, repo: &RepoPaths, status: &Status, mut unvisited: Vec<Vec<u8>>) {
        let untracked = status.files.iter().filter(|file| file.is_untracked);
        self.untracked.extend(untracked.map(|file| file.path.clone()));
        self.nested.extend_from_slice(&status.nested);
        self.ignored.extend_from_slice(&status.ignored);
        for list in [&mut self.untracked, &mut self.nested, &mut self.ignored] {
            list.sort();
            list.dedup();
        }
        while let Some(folder) = unvisited.pop() {
            let found = repo.file(folder.strip_suffix(b"/").unwrap_or_default()).symlink_metadata();
            let is_submodule = || !folder.is_empty() && repo.file(&folder).join(".git").exists();
            if let Some(found) = found.ok().filter(fs::Metadata::is_dir)
                && !self.is_closed(&folder)
                && !is_submodule()
            {
                let inner = entries(repo.root(), &folder).filter(|(_, is_folder)| *is_folder);
                unvisited.extend(inner.map(|(path, _)| [&path[..], b"/"].concat()));
                self.folders.insert(folder, found.ino());
            }
        }
    }

    fn complete(self, mut status: Status) -> Status {
        let mut untracked = self.untracked;
        untracked.retain(|path| status.file(path).is_none());
        status.files.extend(untracked.iter().map(|path| StatusEntry::untracked(path)));
        status.files.sort_by(|one, other| one.path.cmp(&other.path));
        Status { nested: self.nested, ignored: self.ignored, ..status }
    }
}
