//! Which paths a scan has to look at: the uncommitted files, and the ignored ones that are few.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt as _;
use std::path::Path;

use borsh::{BorshDeserialize, BorshSerialize};

use super::others;
use super::scan::{Files, Stamp};
use crate::Result;
use crate::git::{Config, Depth, Repository, Status};
use crate::repo::discover::is_checkout_top;
use crate::repo::paths::RepoPaths;

/// Of one ignored folder, and of all.
const MOST_ENTRIES: [usize; 2] = [1000, 5000];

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
        let mut room = MOST_ENTRIES[1];
        for path in &status.ignored {
            let is_still_large = || {
                last.get(&path[..]).is_some_and(|then| then.stamp == Stamp::at(&repo.file(path)))
            };
            let most = MOST_ENTRIES[0].min(room);
            match (path.ends_with(b"/") && !is_still_large())
                .then(|| walk(repo, path, most))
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

/// The files and the checkouts in `folder`, unless it has more than `most` entries.
fn walk(repo: &RepoPaths, folder: &[u8], mut most: usize) -> Option<Vec<Vec<u8>>> {
    let (mut files, mut unvisited) = (Vec::new(), vec![folder.to_vec()]);
    while let Some(next) = unvisited.pop() {
        if is_checkout_top(&repo.file(&next)) {
            files.push(next);
            continue;
        }
        for (path, is_folder) in others::entries(repo, &next) {
            most = most.checked_sub(1)?;
            if is_folder { unvisited.push([&path[..], b"/"].concat()) } else { files.push(path) }
        }
    }
    Some(files)
}
