//! Decides what goes into a checkpoint, and stores its content.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::ffi::OsStrExt as _;
use std::time::Duration;

use super::commits::Refs;
use super::links::{Candidate, Links};
use super::{CheckpointRecord, Extent};
use crate::Result;
use crate::barrier::Caller;
use crate::git::{
    Config, Depth, IndexEntry, ObjectId, RepoPath, Repository, Speller, Status, is_within,
};
use crate::history::gc;
use crate::repo::discover::is_checkout_top;
use crate::repo::paths::RepoPaths;
use crate::repo::version::{Found, REGULAR, Version};
use crate::store::content::{Batch, Pin};
use crate::store::operation::Id;
use crate::sys::parallel;

const MIB: u64 = 1 << 20;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Scope {
    /// Whether to hold all staged, unstaged and untracked files.
    pub(crate) uncommitted: bool,
    /// Whether to copy untracked files of any size. Otherwise they are copied while that is cheap.
    pub(crate) any_untracked: bool,
    /// Whether untracked files count where `status.showUntrackedFiles` is off.
    pub(crate) unshown: bool,
    /// The most entries that a folder which is ignored as a whole may have, to be looked into.
    /// Files such as `.env` always count.
    pub(crate) ignored_entries: usize,
    /// The same, for its files to be copied.
    pub(crate) copied_entries: usize,
    /// Whether what is looked at and not copied gets a [link](Links).
    pub(crate) links: bool,
    /// Whether submodules without changes may lose ignored files.
    pub(crate) submodules: bool,
    /// Whether untracked repositories may go.
    pub(crate) nested: bool,
    /// Files and folders that the command is likely to overwrite.
    pub(crate) at_risk: Vec<Vec<u8>>,
    /// Whether to note the index, where it differs from HEAD.
    pub(crate) staging: bool,
    /// Whether the status that comes with that must also list unstaged changes.
    pub(crate) unstaged: bool,
    pub(crate) refs: Refs,
}

impl Scope {
    pub(crate) const BY_HAND: Self = Self {
        uncommitted: true,
        any_untracked: true,
        unshown: false,
        ignored_entries: 0,
        copied_entries: 0,
        links: false,
        submodules: false,
        nested: false,
        at_risk: Vec::new(),
        staging: true,
        unstaged: true,
        refs: Refs::None,
    };
    /// For a command that could do anything.
    pub(crate) const ANYTHING: Self = Self {
        uncommitted: true,
        any_untracked: true,
        unshown: false,
        ignored_entries: usize::MAX,
        copied_entries: usize::MAX,
        links: false,
        submodules: true,
        nested: true,
        at_risk: Vec::new(),
        staging: true,
        unstaged: true,
        refs: Refs::All,
    };
}

/// A record that has not been saved yet. Its content is safe from `gc` while this lives.
pub(crate) struct Captured {
    pub(crate) record: CheckpointRecord,
    pub(crate) status: Status,
    /// Whether Git could not say what is uncommitted, so that all files were taken as untracked.
    pub(crate) is_blind: bool,
    /// The checkouts inside this one that were looked into, each after its path with a slash.
    pub(crate) inner: Vec<(Vec<u8>, Status)>,
    pub(crate) links: Option<Links>,
    /// Without one, the record names no content.
    pub(crate) pin: Option<Pin>,
}

/// How much may be saved of files that are optional.
#[derive(Clone, borsh::BorshSerialize, borsh::BorshDeserialize)]
pub(crate) struct Budget {
    each: u64,
    left: u64,
}

impl Budget {
    const FOR_UNTRACKED: Self = Self { each: 32 * MIB, left: 256 * MIB };
    /// For the uncommitted files around an agent's shell command, whose hooks wait for it.
    pub(crate) const FOR_SCANS: Self = Self { each: 16 * MIB, left: 256 * MIB };

    pub(crate) fn left(&self) -> u64 {
        self.left
    }

    pub(crate) fn for_ignored(config: &Config) -> Result<Self> {
        Ok(Self {
            each: config.size("interlock.ignoredfilesize")?.unwrap_or(MIB),
            left: config.size("interlock.ignoredtotalsize")?.unwrap_or(50 * MIB),
        })
    }

    /// Whether a file of this size fits. It then counts.
    pub(crate) fn take(&mut self, size: u64) -> bool {
        let fits = size <= self.each.min(self.left);
        if fits {
            self.left -= size;
        }
        fits
    }

    pub(super) fn spend<'a>(&mut self, files: impl Iterator<Item = &'a Candidate>) {
        self.left = self.left.saturating_sub(files.map(|file| file.size).sum());
    }

    /// Parts what fits from what does not. Loose files come before those in folders, and small
    /// before large.
    fn split(&mut self, mut files: Vec<Candidate>) -> (Vec<Candidate>, Vec<Candidate>) {
        files.sort_by_key(|file| (file.group != file.path, file.size));
        files.into_iter().partition(|file| self.take(file.size))
    }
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

struct Wanted<'a> {
    repo: &'a RepoPaths,
    scope: &'a Scope,
    required: BTreeSet<Vec<u8>>,
    /// What is copied if the budget allows, by path.
    optional: BTreeMap<Vec<u8>, Candidate>,
    /// What is at most linked.
    uncopied: Vec<Candidate>,
    folders: Vec<Vec<u8>>,
    skipped: BTreeSet<Vec<u8>>,
    inner: Vec<(Vec<u8>, Status)>,
}

pub(crate) fn take(
    repo: &RepoPaths,
    git: &Repository,
    caller: &Caller,
    label: &str,
    scope: &Scope,
    wait: Option<Duration>,
) -> Result<Captured> {
    let mut record = CheckpointRecord {
        id: Id::new(),
        actor: caller.actor.clone(),
        label: label.to_owned(),
        pinned: false,
        automatic: true,
        worktree: repo.worktree(),
        extent: Extent::Nothing,
        head: None,
        files: Vec::new(),
        staged: Vec::new(),
        folders: Vec::new(),
        skipped: Vec::new(),
        refs: Vec::new(),
        pack: None,
    };
    let read_refs =
        || repo.git_dir.as_deref().map_or(Ok(Vec::new()), |git_dir| scope.refs.read(git, git_dir));
    let mut wanted = Wanted::new(repo, scope);
    let (status, is_blind) = if scope.uncommitted {
        let config = match repo.git_dir {
            Some(_) => Config::of(repo.chain.own())?,
            None => Config::seen_by(git, None),
        };
        // A linked worktree is nobody's home folder, and may be about to go with all its files.
        let lists_all = scope.unshown || (scope.any_untracked && repo.git_dir != repo.common_dir);
        let depth = if lists_all { Depth::Ignored } else { Depth::Ignored.if_shown(&config)? };
        let the_rest = || (git.hidden_files(repo.git_dir.as_deref()), read_refs());
        let (status, (hidden, refs)) = parallel::join(|| git.status(depth), the_rest);
        record.refs = refs?;
        match status {
            Ok(status) => {
                record.extent =
                    if depth == Depth::Ignored { Extent::Everything } else { Extent::Tracked };
                let hidden = hidden?.into_iter().filter(|path| repo.file(path).is_file());
                wanted.required.extend(hidden.map(|path| path.to_vec()));
                wanted.add_status(git, &status, b"")?;
                (status, false)
            }
            // The command may be the one that repairs HEAD or the index.
            Err(_) if scope.links => {
                wanted.add_entries(b"");
                (Status::default(), true)
            }
            Err(error) => return Err(error),
        }
    } else {
        record.refs = read_refs()?;
        // What Git cannot read, the command cannot lose.
        let list = || if scope.unstaged { git.status(Depth::Tracked) } else { git.staged() };
        (scope.staging.then(|| list().ok()).flatten().unwrap_or_default(), false)
    };
    let ignored = if scope.uncommitted { Ignored::of(&status, b"") } else { Ignored::All };
    scope.at_risk.iter().for_each(|path| wanted.add_tree(path, &ignored, Walk::WHOLE));

    record.head.clone_from(&status.head);
    let staged = status.files.iter().filter(|file| scope.staging && file.is_staged());
    record.staged = staged.map(|file| (file.path.clone(), file.index.clone())).collect();
    let (mut links, mut pin) = (None, None);
    if scope.uncommitted || !scope.at_risk.is_empty() {
        pin = Some(Pin::hold(repo, wait)?);
        let mut batch = Batch::new(&repo.shared);
        links = wanted.store(&mut batch, &mut record)?;
        let staged = record.staged.iter_mut().map(|(path, entries)| (&*path, entries));
        store_staged(git, &mut batch, staged.collect())?;
        gc::note_growth(repo, batch.size());
        batch.commit()?;
    }
    Ok(Captured { record, status, is_blind, inner: wanted.inner, links, pin })
}

/// Gives each of these index entries a copy of its content.
pub(crate) fn store_staged(
    git: &Repository,
    batch: &mut Batch<'_>,
    staged: Vec<(&RepoPath, &mut Vec<IndexEntry>)>,
) -> Result<()> {
    let mut paths: BTreeMap<ObjectId, &RepoPath> = BTreeMap::new();
    for (path, entries) in &staged {
        let unsaved = entries.iter().filter(|entry| entry.saved.is_none() && !entry.is_submodule());
        paths.extend(unsaved.map(|entry| (entry.oid.clone(), *path)));
    }
    let mut saved: BTreeMap<ObjectId, Version> = BTreeMap::new();
    git.stream_objects(&Vec::from_iter(paths.keys()), |oid, size, content| {
        saved.insert(oid.clone(), batch.add(paths[oid], content, size, REGULAR)?);
        Ok(())
    })?;
    for entry in staged.into_iter().flat_map(|(_, entries)| entries) {
        entry.saved = entry.saved.or(saved.get(&entry.oid).copied());
    }
    Ok(())
}

/// How far to go into a folder.
#[derive(Clone, Copy)]
struct Walk {
    /// With more entries than this it is skipped.
    most: usize,
    /// With more entries than this its optional files are not copied.
    most_copied: usize,
    /// Whether a repository that is met is held whole, but for what it ignores itself.
    repositories: bool,
}

impl Walk {
    const WHOLE: Self = Self { most: usize::MAX, most_copied: usize::MAX, repositories: true };
}

impl<'a> Wanted<'a> {
    fn new(repo: &'a RepoPaths, scope: &'a Scope) -> Self {
        let (required, optional, uncopied, folders, skipped, inner) = Default::default();
        Self { repo, scope, required, optional, uncopied, folders, skipped, inner }
    }

    /// `prefix` is the submodule that the status is of, with its slash.
    fn add_status(&mut self, git: &Repository, status: &Status, prefix: &[u8]) -> Result<()> {
        let (repo, scope) = (self.repo, self.scope);
        let full = |path: &[u8]| [prefix, path].concat();
        for file in status.files.iter().filter(|file| !file.is_submodule()) {
            let path = full(&file.path);
            if !file.is_untracked || scope.any_untracked {
                self.required.insert(path);
            } else if let Ok(found) = fs::symlink_metadata(repo.file(&path)) {
                self.optional.insert(path.clone(), Candidate::new(path, None, &found));
            }
        }
        let walk = Walk {
            most: scope.ignored_entries,
            most_copied: scope.copied_entries,
            repositories: scope.nested,
        };
        for path in status.ignored.iter().map(|path| full(path)) {
            if scope.ignored_entries > 0 || !path.ends_with(b"/") {
                self.add_tree(&path, &Ignored::All, walk);
            } else if !scope.at_risk.iter().any(|at_risk| is_within(&path, at_risk)) {
                self.skipped.insert(path);
            }
        }
        for path in status.nested.iter().map(|path| full(path)) {
            if scope.nested {
                self.add_tree(&path, &Ignored::Listed(BTreeSet::new()), Walk::WHOLE);
            } else if scope.any_untracked {
                self.skipped.insert(path);
            }
        }
        let mut submodules = BTreeSet::from_iter(status.dirty_submodules.clone());
        if scope.submodules {
            let listed = git.submodule_paths(&repo.file(prefix))?.into_iter();
            submodules.extend(listed.filter_map(|path| RepoPath::new(path).ok()));
        }
        for submodule in submodules.iter().map(|path| [&full(path)[..], b"/"].concat()) {
            let top = repo.file(&submodule[..submodule.len() - 1]);
            if !is_checkout_top(&top) || top.is_symlink() {
                continue;
            }
            let git = Repository::at(&top)?;
            // One that is broken may be about to be repaired or removed.
            match git.status(Depth::Ignored) {
                Ok(status) => {
                    let place = self.inner.len();
                    self.add_status(&git, &status, &submodule)?;
                    self.inner.insert(place, (submodule, status));
                }
                Err(_) => self.add_entries(&submodule),
            }
        }
        Ok(())
    }

    /// Takes all that is in the checkout at `prefix` for untracked.
    fn add_entries(&mut self, prefix: &[u8]) {
        let entries = fs::read_dir(self.repo.file(prefix)).into_iter().flatten().flatten();
        for name in entries.map(|entry| entry.file_name()).filter(|name| name != ".git") {
            let walk = Walk { most_copied: 0, repositories: false, ..Walk::WHOLE };
            self.add_tree(
                &[prefix, name.as_bytes()].concat(),
                &Ignored::Listed(BTreeSet::new()),
                walk,
            );
        }
    }

    /// Adds everything at or below `top`, or nothing if that is too much.
    fn add_tree(&mut self, top: &[u8], ignored: &Ignored, walk: Walk) {
        let (mut entries_seen, mut files) = (0, Vec::new());
        let mut unvisited = vec![top.strip_suffix(b"/").unwrap_or(top).to_vec()];
        while let Some(path) = unvisited.pop() {
            let file = self.repo.file(&path);
            let Ok(found) = fs::symlink_metadata(&file) else { continue };
            let group = ignored.group(&path, top);
            if !found.is_dir() {
                if found.is_file() || found.is_symlink() {
                    files.push(Candidate::new(path, group, &found));
                }
                continue;
            }
            let Ok(entries) = fs::read_dir(&file) else {
                self.skipped.insert([&path[..], b"/"].concat());
                continue;
            };
            let below: Vec<Vec<u8>> = entries
                .flatten()
                .take((walk.most - entries_seen).saturating_add(1))
                .map(|entry| [&path[..], b"/", entry.file_name().as_bytes()].concat())
                .collect();
            entries_seen += below.len();
            if entries_seen > walk.most {
                self.skipped.insert(top.to_vec());
                return;
            }
            if !is_checkout_top(&file) {
                if below.is_empty() && group.is_none() {
                    self.folders.push(path);
                }
                unvisited.extend(below);
            } else if walk.repositories {
                let prefix = [&path[..], b"/"].concat();
                let status = Repository::at(&file).and_then(|git| git.status(Depth::Ignored)).ok();
                let ignored = Ignored::of(status.as_ref().unwrap_or(&Status::default()), &prefix);
                self.inner.extend(status.map(|status| (prefix, status)));
                below.iter().for_each(|entry| {
                    self.add_tree(entry, &ignored, Walk { most: usize::MAX, ..walk })
                });
            } else {
                self.skipped.insert([&path[..], b"/"].concat());
            }
        }
        for file in files {
            if !file.is_ignored && self.scope.any_untracked {
                self.required.insert(file.path);
            } else if entries_seen > walk.most_copied {
                self.uncopied.push(file);
            } else {
                self.optional.insert(file.path.clone(), file);
            }
        }
    }

    /// Copies and links the files, and lists them in `record`.
    fn store(
        &mut self,
        batch: &mut Batch<'_>,
        record: &mut CheckpointRecord,
    ) -> Result<Option<Links>> {
        let (repo, mut files) = (self.repo, BTreeMap::new());
        let mut speller = Speller::new(repo.chain.own());
        for path in &self.required {
            // After a rename of only the case, the file is saved under its new name alone.
            let found = match speller.other_name(path) {
                Some(other) if self.required.contains(&other) => Found::Nothing,
                _ => repo.open(path)?,
            };
            files.insert(path.clone(), batch.add_found(path, &found)?);
        }
        let mut uncopied = std::mem::take(&mut self.uncopied);
        uncopied.retain(|file| {
            !files.contains_key(&file.path) && !self.optional.contains_key(&file.path)
        });
        let optional = std::mem::take(&mut self.optional).into_values();
        let (ignored, untracked) = optional
            .filter(|file| !files.contains_key(&file.path))
            .partition(|file| file.is_ignored);
        let mut budgets =
            [Budget::FOR_UNTRACKED, Budget::for_ignored(&Config::of(repo.chain.own())?)?];
        let ((mut copied, large), (ignored, over)) =
            (budgets[0].split(untracked), budgets[1].split(ignored));
        uncopied.extend(large.into_iter().chain(over));
        self.skipped.extend(uncopied.iter().map(|file| file.group.clone()));
        let mut links = None;
        if self.scope.links && !uncopied.is_empty() {
            let (made, refused) = Links::make(repo, record.id, uncopied, ignored.clone())?;
            let (ignored, untracked): (Vec<_>, Vec<_>) =
                refused.into_iter().partition(|file| file.is_ignored);
            // Without a link, only a copy keeps an untracked file from a command that may delete it.
            let untracked =
                if self.scope.unshown { untracked } else { budgets[0].split(untracked).0 };
            copied.extend(untracked.into_iter().chain(budgets[1].split(ignored).0));
            links = Some(made);
        }
        for file in copied.into_iter().chain(ignored) {
            match Found::at(&repo.file(&file.path)) {
                Ok(found) => files.extend(
                    batch.add_found(&file.path, &found)?.map(|version| (file.path, Some(version))),
                ),
                Err(_) => _ = self.skipped.insert(file.group),
            }
        }
        record.files = files.into_iter().collect();
        record.folders = std::mem::take(&mut self.folders);
        record.skipped = std::mem::take(&mut self.skipped).into_iter().collect();
        Ok(links)
    }
}
