//! Git's index: its entries, and changing some of them.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};

use super::command::fields;
use super::{GitError, ObjectId, RepoPath, Repository, index_file, literal_pathspec};
use crate::Result;
use crate::repo::discover::identity;
use crate::repo::version::Version;
use crate::sys::{Backoff, disk};

const SUBMODULE: u32 = 0o160_000;

/// An entry of Git's index or of a tree.
#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub(crate) struct IndexEntry {
    pub(crate) mode: u32,
    pub(crate) oid: ObjectId,
    pub(crate) stage: u8,
    /// Interlock's own copy of the object's content, where Git might prune it.
    pub(crate) saved: Option<Version>,
}

impl IndexEntry {
    /// From Git's own words. A mode of zero is no entry.
    pub(super) fn parse(mode: &[u8], oid: &[u8], stage: u8) -> Option<Self> {
        let mode =
            u32::from_str_radix(str::from_utf8(mode).ok()?, 8).ok().filter(|&mode| mode != 0)?;
        Some(Self { mode, oid: ObjectId::printed(oid), stage, saved: None })
    }

    pub(crate) fn submodule(commit: ObjectId) -> Self {
        Self { mode: SUBMODULE, oid: commit, stage: 0, saved: None }
    }

    pub(crate) fn is_submodule(&self) -> bool {
        self.mode == SUBMODULE
    }

    pub(crate) fn is_regular_file(&self) -> bool {
        self.mode & 0o170_000 == 0o100_000
    }
}

/// As Git would compare them.
impl PartialEq for IndexEntry {
    fn eq(&self, other: &Self) -> bool {
        (self.mode, &self.oid, self.stage) == (other.mode, &other.oid, other.stage)
    }
}

/// A change of one path's entries. A path in conflict has several.
#[derive(Clone, Debug, PartialEq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Restaging {
    pub(crate) path: RepoPath,
    pub(crate) before: Vec<IndexEntry>,
    pub(crate) after: Vec<IndexEntry>,
}

impl Restaging {
    pub(crate) fn reversed(&self) -> Self {
        Self { path: self.path.clone(), before: self.after.clone(), after: self.before.clone() }
    }
}

#[derive(Default)]
pub(crate) struct Index(pub(crate) HashMap<RepoPath, Vec<IndexEntry>>);

impl Index {
    pub(crate) fn at(&self, path: &[u8]) -> &[IndexEntry] {
        self.0.get(path).map_or(&[], Vec::as_slice)
    }

    /// The change that gives `path` these entries, unless it has them.
    pub(crate) fn restaging(&self, path: &RepoPath, after: &[IndexEntry]) -> Option<Restaging> {
        (self.at(path) != after).then(|| Restaging {
            path: path.clone(),
            before: self.at(path).to_vec(),
            after: after.to_vec(),
        })
    }
}

/// The index file of a working tree.
pub(crate) fn path(git_dir: &Path) -> PathBuf {
    git_dir.join("index")
}

/// The file that Git creates while it rewrites `index`.
pub(crate) fn lock_of(index: &Path) -> PathBuf {
    let mut lock = OsString::from(index);
    lock.push(".lock");
    lock.into()
}

/// Gives `copy` the entries of `index`, and its time: Git trusts only entries older than the file.
pub(crate) fn copy(index: &Path, copy: &Path) -> io::Result<()> {
    // Git only ever replaces an index, so a link is as good as a copy.
    fs::hard_link(index, copy).or_else(|_| {
        let mut source = File::open(index)?;
        let mut target = File::create_new(copy)?;
        io::copy(&mut source, &mut target)?;
        target.set_modified(source.metadata()?.modified()?)
    })
}

/// Makes `source` the `index`, under Git's lock, if `expected` holds for the index then. Returns
/// whether it did. The caller excludes all guarded writers of that index.
///
/// The lock is a link to a marker beside it, by which [`clear_lock`] knows it after a kill.
pub(crate) fn replace(
    index: &Path,
    source: &Path,
    expected: impl FnOnce() -> bool,
) -> io::Result<bool> {
    clear_lock(index);
    if is_same_file(source, index) {
        return Ok(true);
    }
    let (lock, marker) = (lock_of(index), marker_of(index));
    copy(source, &marker)?;
    let replaced = copy(&marker, &lock).and_then(|()| {
        if expected() {
            disk::rename(&lock, index).map(|()| true)
        } else {
            fs::remove_file(&lock).map(|()| false)
        }
    });
    clear_lock(index);
    replaced
}

/// The same without a condition. It waits up to two seconds for another Git's lock.
pub(crate) fn restore(index: &Path, source: &Path) -> Result<()> {
    let backoff = Backoff::up_to(Duration::from_secs(2));
    loop {
        match replace(index, source, || true) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
                return Err(crate::Error::io("replace", index, error));
            }
            Err(_) if backoff.pause() => {}
            Err(_) => return Err(GitError::Locked { lock: lock_of(index) }.into()),
            Ok(_) => return Ok(()),
        }
    }
}

/// Removes what an interrupted [`replace`] has left.
pub(crate) fn clear_lock(index: &Path) {
    let marker = marker_of(index);
    if is_same_file(&marker, &lock_of(index)) {
        let _ = fs::remove_file(lock_of(index));
    }
    let _ = fs::remove_file(marker);
}

fn marker_of(index: &Path) -> PathBuf {
    index.with_added_extension("interlock")
}

/// Whether both are there, and are links to one file.
pub(crate) fn is_same_file(one: &Path, other: &Path) -> bool {
    let identity = |path: &Path| path.symlink_metadata().ok().map(|found| identity(&found));
    identity(one).is_some_and(|one| Some(one) == identity(other))
}

/// The input of `git update-index -z --index-info` that makes these changes.
pub(crate) fn instructions(changes: &[Restaging]) -> Vec<u8> {
    let mut removals = Vec::new();
    let mut additions = Vec::new();
    for Restaging { path, before, after } in changes {
        // An entry replaces one of its own stage, but not the stages of a conflict.
        let replaces_all = matches!(
            (&before[..], &after[..]),
            ([] | [IndexEntry { stage: 0, .. }], [IndexEntry { stage: 0, .. }])
        );
        if let Some(entry) = before.iter().chain(after).next().filter(|_| !replaces_all) {
            removals.extend([format!("0 {}\t", entry.oid.zero()).as_bytes(), path, b"\0"].concat());
        }
        for IndexEntry { mode, oid, stage, .. } in after {
            additions
                .extend([format!("{mode:o} {oid} {stage}\t").as_bytes(), path, b"\0"].concat());
        }
    }
    [removals, additions].concat()
}

/// Each of these needs Git to be at the top of its tree.
impl Repository {
    pub(crate) fn index(&self) -> Result<Index> {
        self.index_of(&[])
    }

    /// The entries of these paths, and maybe more.
    pub(crate) fn index_of(&self, paths: &[&RepoPath]) -> Result<Index> {
        // Git matches each pathspec against each entry.
        const MOST_PATHSPECS: usize = 50;
        let named = paths.iter().filter(|_| paths.len() <= MOST_PATHSPECS);
        self.index_matching(&Vec::from_iter(named.map(|path| literal_pathspec(path))))
    }

    pub(super) fn index_matching(&self, pathspecs: &[impl AsRef<[u8]>]) -> Result<Index> {
        let listing = self.command("ls-files --stage -z --").args(pathspecs).output()?;
        let parse = |line: &[u8]| {
            let (facts, path) = line.split_at(memchr::memchr(b'\t', line)?);
            let mut facts = facts.split(|&byte| byte == b' ');
            let entry =
                IndexEntry::parse(facts.next()?, facts.next()?, facts.next()?.first()? - b'0')?;
            Some((RepoPath::recorded(&path[1..]), entry))
        };
        let mut index = Index::default();
        for (path, entry) in fields(&listing).filter_map(parse) {
            index.0.entry(path).or_default().push(entry);
        }
        Ok(index)
    }

    /// The files that Git has been told not to look at. It may overwrite them all the same.
    pub(crate) fn hidden_files(&self, git_dir: Option<&Path>) -> Result<Vec<RepoPath>> {
        if git_dir.is_some_and(|git_dir| !index_file::may_hide_files(&path(git_dir))) {
            return Ok(Vec::new());
        }
        let listing = self.command("ls-files -v -z").output()?;
        let hidden = fields(&listing).filter_map(|line| match line {
            [tag, b' ', path @ ..] if tag.is_ascii_lowercase() || *tag == b'S' => Some(path),
            _ => None,
        });
        Ok(hidden.map(RepoPath::recorded).collect())
    }

    pub(crate) fn has_staged_changes(&self) -> Result<bool> {
        Ok(self.command("diff-index --cached --quiet HEAD --").try_output()?.is_none())
    }

    pub(crate) fn update_index(&self, changes: &[Restaging]) -> Result<()> {
        if changes.is_empty() {
            Ok(())
        } else {
            self.run_index_instructions(&instructions(changes))
        }
    }

    /// Runs [`instructions`], and waits up to two seconds for another Git's lock on the index.
    pub(crate) fn run_index_instructions(&self, instructions: &[u8]) -> Result<()> {
        /// A lock can be gone again before we look for it, so a failure without one is retried too.
        const MOST_UNEXPLAINED: u32 = 3;
        let backoff = Backoff::up_to(Duration::from_secs(2));
        let mut unexplained = 0;
        loop {
            let update = self.command("update-index -z --index-info").input(instructions);
            let Err(error) = update.in_own_group().output() else { return Ok(()) };
            let lock = self.layout()?.map(|layout| lock_of(&layout.index));
            match lock.filter(|lock| lock.exists()) {
                Some(lock) if !backoff.wait_until(|| !lock.exists()) => {
                    return Err(GitError::Locked { lock }.into());
                }
                Some(_) => {}
                None => unexplained += 1,
            }
            if unexplained == MOST_UNEXPLAINED || !backoff.pause() {
                return Err(error.into());
            }
        }
    }

    /// Notes the files' times in entries that lack them, which spares later commands reading them.
    pub(crate) fn refresh_index(&self) -> Result<(), GitError> {
        self.command("update-index -q --refresh").in_own_group().output().map(drop)
    }

    /// Marks again the entries that a sparse checkout leaves off the disk.
    pub(crate) fn reapply_sparse_checkout(&self) -> Result<(), GitError> {
        self.command("sparse-checkout reapply").in_own_group().output().map(drop)
    }

    /// Stages the changes of these files, which the index has. It looks at no other file.
    pub(crate) fn stage_tracked(&self, paths: &[&RepoPath]) -> Result<(), GitError> {
        let names: Vec<u8> = paths.iter().flat_map(|path| [path, &b"\0"[..]].concat()).collect();
        if names.is_empty() {
            return Ok(());
        }
        // The first refuses a path behind a symlink. The second matches each path against each entry.
        let add = "--literal-pathspecs add --update --pathspec-from-file=- --pathspec-file-nul";
        let stage = |words| self.command(words).input(&names).output().map(drop);
        stage("update-index --remove --replace -z --stdin").or_else(|_| stage(add))
    }

    /// Makes these untracked files show in diffs, without staging their content.
    pub(crate) fn intend_to_add(&self, paths: &[&RepoPath]) -> Result<(), GitError> {
        let names: Vec<u8> = paths.iter().flat_map(|path| [path, &b"\0"[..]].concat()).collect();
        if names.is_empty() {
            return Ok(());
        }
        let add =
            "--literal-pathspecs add --intent-to-add --pathspec-from-file=- --pathspec-file-nul";
        self.command(add).input(&names).output().map(drop)
    }

    /// Stages these files as they are, or as gone, and stores the index as a tree. No hook runs.
    pub(crate) fn tree_with_files(&self, paths: &[&RepoPath]) -> Result<ObjectId> {
        let git = self.without_hooks().with_globals(&["-c".into(), "core.splitIndex=false".into()]);
        let input: Vec<u8> = paths.iter().flat_map(|path| [&path[..], b"\0"].concat()).collect();
        git.command("update-index --add --remove --replace -z --stdin").input(&input).output()?;
        git.index_tree()
    }

    /// Stores the index as a tree.
    pub(crate) fn index_tree(&self) -> Result<ObjectId> {
        Ok(ObjectId::printed(&self.command("write-tree").output()?))
    }
}
