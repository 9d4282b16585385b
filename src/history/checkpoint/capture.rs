//! Decides what goes into a checkpoint, and stores its content.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::ffi::OsStrExt as _;
use std::time::Duration;

use super::{CheckpointRecord, Extent, commits};
use crate::Result;
use crate::barrier::Caller;
use crate::git::{Config, Depth, ObjectId, Repository, Status, is_within};
use crate::history::gc;
use crate::repo::discover::is_checkout_top;
use crate::repo::paths::RepoPaths;
use crate::repo::version::{Found, REGULAR, Version};
use crate::store::content::{Batch, Pin};
use crate::store::operation::Id;

const MIB: u64 = 1 << 20;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Scope {
    /// Whether to hold all staged, unstaged and untracked files.
    pub(crate) uncommitted: bool,
    /// Whether any untracked file may go. Otherwise they are held only while that is cheap.
    pub(crate) any_untracked: bool,
    /// The most entries that a folder which is ignored as a whole may have, to be looked into just
    /// in case. Files such as `.env` always count.
    pub(crate) ignored_entries: usize,
    /// Whether untracked repositories may go.
    pub(crate) nested: bool,
    /// Files and folders that the command is known to delete or overwrite.
    pub(crate) at_risk: Vec<Vec<u8>>,
    pub(crate) refs: bool,
}

impl Scope {
    pub(crate) const BY_HAND: Self = Self {
        uncommitted: true,
        any_untracked: true,
        ignored_entries: 0,
        nested: false,
        at_risk: Vec::new(),
        refs: false,
    };
    /// For a command that could do anything.
    pub(crate) const ANYTHING: Self = Self {
        uncommitted: true,
        any_untracked: true,
        ignored_entries: usize::MAX,
        nested: true,
        at_risk: Vec::new(),
        refs: true,
    };
}

/// A record that has not been saved yet. Its content is safe from `gc` while this lives.
pub(crate) struct Captured {
    pub(crate) record: CheckpointRecord,
    pub(crate) status: Status,
    pub(crate) pin: Pin,
}

/// A file that is held only if the budget allows, and the name under which it is reported if not.
struct Optional {
    path: Vec<u8>,
    size: u64,
    group: Vec<u8>,
}

enum Ignored {
    All,
    Listed(BTreeSet<Vec<u8>>),
}

impl Ignored {
    fn of(status: &Status, prefix: &[u8]) -> Self {
        Self::Listed(status.ignored.iter().map(|path| [prefix, path].concat()).collect())
    }

    /// The ignored file or folder that `path` is or is in, which was reached from `top`.
    fn group(&self, path: &[u8], top: &[u8]) -> Option<Vec<u8>> {
        let Self::Listed(listed) = self else { return Some(top.to_vec()) };
        let as_folder = [path, b"/"].concat();
        let mut ends =
            memchr::memchr_iter(b'/', &as_folder).map(|slash| slash + 1).chain([path.len()]);
        ends.find_map(|end| listed.get(&as_folder[..end])).cloned()
    }
}

#[derive(Default)]
struct Wanted {
    required: BTreeSet<Vec<u8>>,
    untracked: Vec<Optional>,
    ignored: Vec<Optional>,
    folders: Vec<Vec<u8>>,
    skipped: BTreeSet<Vec<u8>>,
}

pub(crate) fn take(
    repo: &RepoPaths,
    git: &Repository,
    caller: &Caller,
    label: &str,
    scope: &Scope,
    wait: Option<Duration>,
) -> Result<Captured> {
    let (config, mut wanted) = (Config::of(repo.chain.own())?, Wanted::default());
    let depth = match scope.uncommitted {
        // A linked worktree is nobody's home folder, and may be about to go with all its files.
        true if scope.any_untracked && repo.git_dir != repo.common_dir => Depth::Ignored,
        true => Depth::Ignored.if_shown(&config)?,
        false => Depth::Tracked,
    };
    let mut status = Status::default();
    if scope.uncommitted {
        let (listed, hidden) = std::thread::scope(|threads| {
            let hidden = threads.spawn(|| git.hidden_files(repo.git_dir.as_deref()));
            (
                git.status(depth),
                hidden.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            )
        });
        status = listed?;
        wanted.required.extend(
            hidden?.into_iter().filter(|path| repo.file(path).is_file()).map(|path| path.to_vec()),
        );
        wanted.add_status(repo, &status, b"", scope)?;
    }
    let ignored = if scope.uncommitted { Ignored::of(&status, b"") } else { Ignored::All };
    for path in &scope.at_risk {
        wanted.add_tree(repo, path, &ignored, true, usize::MAX);
    }
    let budgets = [
        config.size("interlock.ignoredfilesize")?.unwrap_or(MIB),
        config.size("interlock.ignoredtotalsize")?.unwrap_or(50 * MIB),
    ];
    let optional = [
        wanted.choose(|wanted| &mut wanted.untracked, [32 * MIB, 256 * MIB]),
        wanted.choose(|wanted| &mut wanted.ignored, budgets),
    ];

    let pin = Pin::hold(repo, wait)?;
    let mut batch = Batch::new(&repo.shared);
    let mut files = BTreeMap::new();
    for path in &wanted.required {
        let found = repo.open(path)?;
        files.insert(path.clone(), batch.add_found(path, &found)?);
    }
    for file in optional.into_iter().flatten() {
        match Found::at(&repo.file(&file.path)) {
            Ok(found) => files.extend(
                batch.add_found(&file.path, &found)?.map(|version| (file.path, Some(version))),
            ),
            Err(_) => _ = wanted.skipped.insert(file.group),
        }
    }
    let mut staged: Vec<_> = status
        .files
        .iter()
        .filter(|file| file.is_staged())
        .map(|file| (file.path.clone(), file.index.clone()))
        .collect();
    let mut saved: BTreeMap<ObjectId, Version> = BTreeMap::new();
    let paths: BTreeMap<&ObjectId, &[u8]> = staged
        .iter()
        .flat_map(|(path, entries)| entries.iter().map(move |entry| (entry, &path[..])))
        .filter_map(|(entry, path)| (!entry.is_submodule()).then_some((&entry.oid, path)))
        .collect();
    git.stream_objects(&Vec::from_iter(paths.keys().copied()), |oid, size, content| {
        saved.insert(oid.clone(), batch.add(paths[oid], content, size, REGULAR)?);
        Ok(())
    })?;
    staged
        .iter_mut()
        .flat_map(|(_, entries)| entries)
        .for_each(|entry| entry.saved = saved.get(&entry.oid).copied());
    gc::note_growth(repo, batch.size());
    batch.commit()?;

    let record = CheckpointRecord {
        id: Id::new(),
        actor: caller.actor.clone(),
        label: label.to_owned(),
        pinned: false,
        automatic: true,
        worktree: repo.worktree(),
        extent: match (scope.uncommitted, depth) {
            (false, _) => Extent::Nothing,
            (true, Depth::Ignored) => Extent::Everything,
            (true, _) => Extent::Tracked,
        },
        head: status.head.clone(),
        files: files.into_iter().collect(),
        staged,
        folders: wanted.folders,
        skipped: wanted.skipped.into_iter().collect(),
        refs: if scope.refs { commits::tips(git)? } else { Vec::new() },
        pack: None,
    };
    Ok(Captured { record, status, pin })
}

impl Wanted {
    /// `prefix` is the submodule that the status is of, with its slash.
    fn add_status(
        &mut self,
        repo: &RepoPaths,
        status: &Status,
        prefix: &[u8],
        scope: &Scope,
    ) -> Result<()> {
        let full = |path: &[u8]| [prefix, path].concat();
        for file in status.files.iter().filter(|file| !file.is_submodule()) {
            let path = full(&file.path);
            match file.is_untracked && !scope.any_untracked {
                true => self.untracked.extend(
                    fs::symlink_metadata(repo.file(&path)).map(|found| Optional {
                        size: found.len(),
                        group: path.clone(),
                        path,
                    }),
                ),
                false => _ = self.required.insert(path),
            }
        }
        for path in status.ignored.iter().map(|path| full(path)) {
            if scope.ignored_entries > 0 || !path.ends_with(b"/") {
                self.add_tree(repo, &path, &Ignored::All, scope.nested, scope.ignored_entries);
            } else if !scope.at_risk.iter().any(|at_risk| is_within(&path, at_risk)) {
                self.skipped.insert(path);
            }
        }
        for path in status.nested.iter().map(|path| full(path)) {
            if scope.nested {
                self.add_tree(repo, &path, &Ignored::Listed(BTreeSet::new()), true, usize::MAX);
            } else if scope.any_untracked {
                self.skipped.insert(path);
            }
        }
        for submodule in status.dirty_submodules.iter().map(|path| [&full(path)[..], b"/"].concat())
        {
            self.add_status(
                repo,
                &Repository::at(&repo.file(&submodule))?.status(Depth::Ignored)?,
                &submodule,
                scope,
            )?;
        }
        Ok(())
    }

    /// Adds everything at or below `top`, or nothing if that is over `most` entries. What is ignored
    /// is subject to the budget. With `repositories`, one that is met is held whole, but for what it
    /// ignores itself.
    fn add_tree(
        &mut self,
        repo: &RepoPaths,
        top: &[u8],
        ignored: &Ignored,
        repositories: bool,
        most: usize,
    ) {
        let (mut entries_seen, ignored_before) = (0, self.ignored.len());
        let mut unvisited = vec![top.strip_suffix(b"/").unwrap_or(top).to_vec()];
        while let Some(path) = unvisited.pop() {
            let file = repo.file(&path);
            let Ok(found) = fs::symlink_metadata(&file) else { continue };
            let group = ignored.group(&path, top);
            if !found.is_dir() {
                match group {
                    _ if !found.is_file() && !found.is_symlink() => {}
                    Some(group) => self.ignored.push(Optional { path, size: found.len(), group }),
                    None => _ = self.required.insert(path),
                }
                continue;
            }
            let Ok(entries) = fs::read_dir(&file) else {
                self.skipped.insert([&path[..], b"/"].concat());
                continue;
            };
            let below: Vec<Vec<u8>> = entries
                .flatten()
                .map(|entry| [&path[..], b"/", entry.file_name().as_bytes()].concat())
                .collect();
            entries_seen += below.len();
            if entries_seen > most {
                self.ignored.truncate(ignored_before);
                self.skipped.insert(top.to_vec());
                return;
            }
            if !is_checkout_top(&file) {
                if below.is_empty() && group.is_none() {
                    self.folders.push(path);
                }
                unvisited.extend(below);
            } else if repositories {
                let inner = Repository::at(&file)
                    .and_then(|git| git.status(Depth::Ignored))
                    .unwrap_or_default();
                let ignored = Ignored::of(&inner, &[&path[..], b"/"].concat());
                below
                    .iter()
                    .for_each(|entry| self.add_tree(repo, entry, &ignored, true, usize::MAX));
            } else {
                self.skipped.insert([&path[..], b"/"].concat());
            }
        }
    }

    /// Loose files before those in folders, and small before large.
    fn choose(
        &mut self,
        which: fn(&mut Self) -> &mut Vec<Optional>,
        [each, mut left]: [u64; 2],
    ) -> Vec<Optional> {
        let mut files = std::mem::take(which(self));
        files.sort_by(|one, other| one.path.cmp(&other.path));
        files.dedup_by(|one, other| one.path == other.path);
        files.retain(|file| !self.required.contains(&file.path));
        files.sort_by_key(|file| (file.group != file.path, file.size));
        files.retain(|file| {
            let fits = file.size <= each.min(left);
            if fits {
                left -= file.size
            } else {
                _ = self.skipped.insert(file.group.clone())
            }
            fits
        });
        files
    }
}
