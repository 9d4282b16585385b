//! Which paths a scan has to look at: the uncommitted files, and the ignored ones that are few.
//!
//! Git's untracked cache does not know ignored files, and is not used when those are asked for. So
//! where it is set up they are only asked for if some folder has an entry that nothing accounts for.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStrExt as _;
use std::path::Path;

use borsh::{BorshDeserialize, BorshSerialize};

use super::scan::{Files, Scanned, Stamp};
use crate::Result;
use crate::git::{Config, Depth, ObjectId, RepoPath, Repository, Status};
use crate::repo::discover::is_checkout_top;
use crate::repo::paths::RepoPaths;
use crate::store::frame;
use crate::sys::{host, parallel};

pub(super) const FOLDERS: &str = "scanned-folders";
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
        let has_cache = config.is_on("core.untrackedcache").unwrap_or(false)
            || (config.is_on("feature.manyfiles")? && config.get("core.untrackedcache")?.is_none());
        let status = match has_cache && depth == Depth::Ignored {
            true => through_cache(repo, &git, config, last)?,
            false => git.status_without_submodules(depth)?,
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
        let entries = fs::read_dir(repo.file(&next)).ok()?.flatten();
        let entries: Vec<fs::DirEntry> = entries.take(most + 1).collect();
        most = most.checked_sub(entries.len())?;
        if entries.iter().any(|entry| entry.file_name() == ".git")
            && is_checkout_top(&repo.file(&next))
        {
            files.push(next);
            continue;
        }
        for entry in entries {
            let path = [&next[..], entry.file_name().as_bytes()].concat();
            match entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                true => unvisited.push([&path[..], b"/"].concat()),
                false => files.push(path),
            }
        }
    }
    Some(files)
}

/// HEAD's folders, and what Git ignored when it was last asked.
#[derive(BorshSerialize, BorshDeserialize)]
struct Folders {
    head: Option<ObjectId>,
    folders: Vec<RepoPath>,
    ignored: Vec<RepoPath>,
    /// A folder that has changed since then may have more.
    asked: i128,
}

/// The whole status.
fn through_cache(
    repo: &RepoPaths,
    git: &Repository,
    config: &Config,
    last: &Files,
) -> Result<Status> {
    let file = repo.own.path().join(FOLDERS);
    let known: Option<Folders> = frame::load(&file).ok().flatten();
    let new_entries = || Some(known.as_ref()?.new_entries(repo, last));
    let (status, new_entries) = parallel::join(|| git.status_through_cache(config), new_entries);
    let mut status = status?;
    let is_listed = |path: &Vec<u8>| status.file(path).is_some();
    // A file that was untracked, and is neither that nor gone, has come to be ignored.
    let is_hidden = |(path, then): (&Vec<u8>, &Scanned)| {
        then.class == Class::Untracked
            && !path.ends_with(b"/")
            && !is_listed(path)
            && repo.file(path).exists()
    };
    let is_complete =
        new_entries.is_some_and(|new| new.iter().all(is_listed)) && !last.iter().any(is_hidden);
    let folders = match known.filter(|known| known.head == status.head) {
        Some(known) if is_complete => {
            status
                .ignored
                .extend(known.ignored.into_iter().filter(|path| repo.file(path).exists()));
            status.ignored.sort();
            status.ignored.dedup();
            return Ok(status);
        }
        Some(known) => known.folders,
        None => git.folders(status.head.as_ref())?,
    };
    let asked = host::file_time();
    let status = git.status_without_submodules(Depth::Ignored)?;
    let known =
        Folders { head: status.head.clone(), folders, ignored: status.ignored.clone(), asked };
    super::replace(&repo.own, &file, &known).map(|()| status)
}

impl Folders {
    /// What has appeared in any of them, or beside an uncommitted file, and is not known to be ignored.
    fn new_entries(&self, repo: &RepoPaths, last: &Files) -> Vec<Vec<u8>> {
        let is_new =
            |path: &[u8]| Stamp::at(&repo.file(path)).is_some_and(|now| now.changed >= self.asked);
        let uncommitted = last.iter().filter(|(_, then)| !then.class.is_ignored());
        let parents =
            uncommitted.filter_map(|(path, _)| Some(&path[..memchr::memrchr(b'/', path)?]));
        let mut folders: Vec<&[u8]> = self
            .folders
            .iter()
            .map(|folder| &folder[..])
            .chain(parents)
            .chain([&b""[..]])
            .collect();
        folders.sort_unstable();
        folders.dedup();
        let mut entries = Vec::new();
        for folder in folders.iter().filter(|folder| is_new(folder)) {
            let start = if folder.is_empty() { Vec::new() } else { [folder, &b"/"[..]].concat() };
            let names = fs::read_dir(repo.file(folder)).into_iter().flatten().flatten();
            let names = names.map(|entry| entry.file_name()).filter(|name| name != ".git");
            entries.extend(names.map(|name| [&start[..], name.as_bytes()].concat()));
        }
        let is_ignored = |path: &[u8]| {
            self.ignored.iter().any(|known| known.strip_suffix(b"/").unwrap_or(known) == path)
        };
        entries.retain(|path| {
            folders.binary_search(&&path[..]).is_err() && is_new(path) && !is_ignored(path)
        });
        entries
    }
}
