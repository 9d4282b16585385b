//! Which paths a scan has to look at: the uncommitted files, and the ignored ones that are few.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt as _;
use std::path::Path;

use borsh::{BorshDeserialize, BorshSerialize};

use super::others;
use super::scan::Files;
use crate::Result;
use crate::git::{Config, Depth, Repository, Status, StatusEntry};
use crate::repo::paths::RepoPaths;
use crate::repo::stamp::Stamp;
use crate::repo::walk::{MOST_IGNORED, files_within};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, BorshSerialize, BorshDeserialize)]
pub(super) enum Class {
    Tracked,
    Untracked,
    /// Git has not listed it, and it is looked at once more.
    Unlisted,
    Ignored,
    InIgnoredFolder,
    /// A linked worktree, as a whole.
    Worktree,
}

impl Class {
    pub(super) fn is_ignored(self) -> bool {
        self >= Self::Ignored
    }
}

pub(super) struct Listing {
    pub(super) git: Repository,
    pub(super) status: Status,
    pub(super) paths: BTreeMap<Vec<u8>, Class>,
}

impl Listing {
    pub(super) fn of(repo: &RepoPaths, config: &Config, last: &Files) -> Result<Self> {
        let (git, depth) = (Repository::at(repo.root())?, Depth::Ignored.if_shown(config)?);
        let status = match depth {
            Depth::Ignored => others::status(repo, &git, last)?,
            _ => git.status_without_submodules(depth)?,
        };
        let files = status.files.iter().filter(|file| !file.is_submodule());
        let class = |is_untracked| if is_untracked { Class::Untracked } else { Class::Tracked };
        let mut paths: BTreeMap<_, _> =
            files.map(|file| (file.path.to_vec(), class(file.is_untracked))).collect();
        paths.extend(status.nested.iter().map(|path| (path.to_vec(), Class::Untracked)));
        let mut room = MOST_IGNORED[1];
        for path in &status.ignored {
            let is_still_large = || {
                last.get(&path[..]).is_some_and(|then| then.stamp == Stamp::at(&repo.file(path)))
            };
            let most = MOST_IGNORED[0].min(room);
            match (path.ends_with(b"/") && !is_still_large())
                .then(|| files_within(repo.root(), path, most))
                .flatten()
            {
                Some(files) => {
                    room -= files.len();
                    for file in files {
                        paths.entry(file).or_insert(Class::InIgnoredFolder);
                    }
                }
                None => _ = paths.entry(path.to_vec()).or_insert(Class::Ignored),
            }
        }
        for (folder, class) in paths.iter_mut().filter(|(path, _)| path.ends_with(b"/")) {
            *class =
                if repo.file(folder).join(".git").is_file() { Class::Worktree } else { *class };
        }
        Ok(Self { git, status, paths })
    }

    /// For paths that are known to have changed, in their order. Git does not read the index for it.
    pub(super) fn of_paths<'p>(
        repo: &RepoPaths,
        paths: impl Iterator<Item = &'p Vec<u8>>,
    ) -> Result<Self> {
        let git = Repository::at(repo.root())?;
        let files = as_in_head(&git, Vec::from_iter(paths.map(Vec::as_slice)))?;
        Ok(Self { git, status: Status { files, ..Status::default() }, paths: BTreeMap::new() })
    }

    /// Adds the files that commands name inside folders which are not looked into.
    pub(super) fn add_targets<'t>(
        &mut self,
        repo: &RepoPaths,
        targets: impl Iterator<Item = &'t Path>,
    ) {
        for target in targets.filter_map(|target| target.strip_prefix(repo.root()).ok()) {
            let path = target.as_os_str().as_bytes();
            let mut folders = memchr::memchr_iter(b'/', path).map(|slash| &path[..=slash]);
            let is_hidden = folders.any(|folder| self.paths.get(folder) == Some(&Class::Ignored));
            if is_hidden && !repo.file(path).is_dir() {
                self.paths.insert(path.to_vec(), Class::InIgnoredFolder);
            }
        }
    }

    /// Adds paths that were uncommitted, and may be clean or gone by now.
    pub(super) fn add_known<'p>(&mut self, paths: impl Iterator<Item = &'p Vec<u8>>) {
        for path in paths {
            if !self.paths.contains_key(path) {
                self.paths.insert(path.clone(), Class::Unlisted);
            }
        }
    }
}

/// As if the index had for each what HEAD has.
pub(super) fn as_in_head(git: &Repository, paths: Vec<&[u8]>) -> Result<Vec<StatusEntry>> {
    let heads = git.entries_of_head(&paths)?;
    let entry = |path| {
        let head = heads.get(path).cloned();
        StatusEntry { index: Vec::from_iter(head.clone()), head, ..StatusEntry::untracked(path) }
    };
    Ok(paths.into_iter().map(entry).collect())
}
