//! A repository that looks like a real one, and can be changed without harming it.
//!
//! It has the real one's config by inclusion, a copy of its refs, and links to all else in its Git
//! directory: objects, hooks, and whatever tools such as Git LFS and git-crypt keep there. Its HEAD,
//! index, stash and files are its own. A linked worktree would not do: it shares the stash, and cannot
//! have the same branch open.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use bstr::ByteSlice as _;

use super::command::GitCommand;
use super::config::conditional_files;
use super::{Config, Head, HooksFolder, ObjectId, RefName, RepoPath, Repository, index_file};
use crate::repo::paths::RepoPaths;
use crate::sys::keeper::{FileState, file_state};
use crate::{Error, Result, sys};

/// The names in a Git directory that say how one repository stands, up to their first dot.
const OWN: &str = "commondir config fsmonitor--daemon gc gitdir index info interlock locked logs \
    maintenance modules packed-refs rebase-apply rebase-merge refs reftable sequencer sharedindex \
    worktrees";

pub(crate) struct Scratch {
    pub(crate) top: PathBuf,
    pub(crate) git: Repository,
    pub(crate) source: RepoPaths,
    pub(crate) is_sparse: bool,
    /// As they were copied, without HEAD and the stash.
    refs: BTreeMap<RefName, ObjectId>,
    /// Each Git that writes files here inherits it, and so holds its locks even if the caller dies.
    lock: File,
}

/// How a [`Scratch`] differs from its source.
#[derive(Clone, Default)]
pub(crate) struct ScratchOptions {
    /// In place of what a relative `core.hooksPath` would lead to.
    pub(crate) hooks: Option<HooksFolder>,
    /// Whether it has all files, though the source is a sparse checkout.
    pub(crate) is_whole: bool,
}

/// A ref that has been made or moved in a [`Scratch`].
pub(crate) struct MovedRef {
    pub(crate) name: RefName,
    pub(crate) old: Option<ObjectId>,
    pub(crate) new: ObjectId,
}

impl Scratch {
    /// Makes one at `top`, whatever is there. The files, the index and the clones of submodules stay.
    pub(crate) fn open(
        source: &RepoPaths,
        top: &Path,
        options: &ScratchOptions,
        lock: &File,
    ) -> Result<Self> {
        let failure = |error| Error::io("make a repository in", top, error);
        let (real, config) = (Repository::at(source.root())?, Config::of(source.chain.own())?);
        let is_sparse = !options.is_whole && config.is_on("core.sparsecheckout")?;
        let mut refs = real.refs()?;
        refs.retain(|name, _| *name != RefName::head() && !name.is_stash());
        let (git, lock) = (Repository::at(top)?, lock.try_clone().map_err(failure)?);
        let scratch =
            Self { top: top.to_owned(), git, source: source.clone(), is_sparse, refs, lock };
        scratch.clear().and_then(|()| scratch.link()).map_err(failure)?;

        let format = config.get("extensions.objectformat")?;
        let configure = |included: &[(PathBuf, bool)]| {
            let text = scratch.config(format, options, included);
            fs::write(scratch.git_dir().join("config"), text).map_err(failure)
        };
        configure(&[])?;
        let mut included = conditional_files(&real)?;
        if !included.is_empty() {
            let known = conditional_files(&scratch.git)?;
            included.retain(|(file, _)| known.iter().all(|(other, _)| other != file));
            configure(&included)?;
        }
        Ok(scratch)
    }

    pub(crate) fn git_dir(&self) -> PathBuf {
        self.top.join(".git")
    }

    fn common_dir(&self) -> PathBuf {
        self.source.common_dir.clone().unwrap_or_default()
    }

    fn own_dir(&self) -> PathBuf {
        self.source.git_dir.clone().unwrap_or_default()
    }

    fn clear(&self) -> io::Result<()> {
        let git_dir = self.git_dir();
        for folder in [&self.top, &git_dir] {
            if !folder.symlink_metadata().is_ok_and(|found| found.is_dir()) {
                sys::fs::remove_any(folder).and_then(|()| fs::create_dir(folder))?;
            }
        }
        // Git would not bring a file up to date that it has been told to skip.
        let keeps_index =
            self.is_sparse || !index_file::may_hide_files(&super::index::path(&git_dir));
        for entry in fs::read_dir(&git_dir)? {
            let (name, path) = entry.map(|entry| (entry.file_name(), entry.path()))?;
            if name != "modules" && !(name == "index" && keeps_index) {
                sys::fs::remove_any(&path)?;
            }
        }
        Ok(())
    }

    fn link(&self) -> io::Result<()> {
        let (git_dir, common) = (self.git_dir(), self.common_dir());
        ["refs", "info"].iter().try_for_each(|name| fs::create_dir(git_dir.join(name)))?;
        fs::write(git_dir.join("HEAD"), "ref: refs/heads/main\n")?;
        for folder in [self.own_dir(), common.clone()] {
            for entry in fs::read_dir(folder)?.flatten().filter(|one| is_shared(&one.file_name())) {
                // A worktree's own comes first.
                let _ = symlink(entry.path(), git_dir.join(entry.file_name()));
            }
        }
        let info = [(common, "info/attributes"), (self.own_dir(), "info/sparse-checkout")];
        info.iter().for_each(|(from, name)| _ = fs::copy(from.join(name), git_dir.join(name)));
        self.exclude([])
    }

    /// `included` are files that the source's config includes because of where it is, each with
    /// whether the repository's own config does so.
    fn config(
        &self,
        format: Option<&[u8]>,
        options: &ScratchOptions,
        included: &[(PathBuf, bool)],
    ) -> Vec<u8> {
        let (common, top) = (self.common_dir(), self.source.root());
        let quoted = |path: &Path| {
            let text = escaped(path.as_os_str().as_bytes(), b"\\\"").replace("\n", "\\n");
            [b"\"", &text[..], b"\""].concat()
        };
        let setting = |start: &str, path: &Path| [start.as_bytes(), &quoted(path), b"\n"].concat();
        // The objects are the real repository's, so nothing here may prune them.
        let mut text =
            b"[core]\nrepositoryFormatVersion = 1\n[extensions]\npreciousObjects = true\n".to_vec();
        text.extend(
            format.map(|name| [b"objectFormat = ", name, b"\n"].concat()).unwrap_or_default(),
        );
        // The real repository may not have this folder yet.
        text.extend(setting("[lfs]\nstorage = ", &common.join("lfs")));
        let of = |is_local| included.iter().filter(move |one| one.1 == is_local).map(|one| &one.0);
        let own = [common.join("config"), self.own_dir().join("config.worktree")];
        for file in of(false).chain(&own).chain(of(true)) {
            text.extend(setting("[include]\npath = ", file));
        }
        // A remote's relative path starts at the real top.
        for start in
            ["./", "../"].into_iter().filter(|_| !top.as_os_str().as_bytes().contains(&b'\n'))
        {
            let rule = format!("]\ninsteadOf = {start}\n");
            text.extend([b"[url ", &quoted(&top.join(start))[..], rule.as_bytes()].concat());
        }
        text.extend(b"[gc]\nauto = 0\n[maintenance]\nauto = false\n[submodule]\nrecurse = false\n");
        text.extend(
            b"[core]\nbare = false\nfsmonitor = false\nsplitIndex = false\nignoreStat = false\n",
        );
        text.extend(format!("sparseCheckout = {}\n", self.is_sparse).bytes());
        text.extend(options.hooks.iter().flat_map(|hooks| setting("hooksPath = ", &hooks.0)));
        text
    }

    /// Makes it ignore these paths too. A pattern for a folder does not match a link in its place.
    pub(crate) fn exclude<'p>(
        &self,
        paths: impl IntoIterator<Item = &'p RepoPath>,
    ) -> io::Result<()> {
        let mut text = fs::read(super::exclude_file(&self.common_dir())).unwrap_or_default();
        for path in paths {
            text.push(b'\n');
            text.extend(pattern_for(path.strip_suffix(b"/").unwrap_or(path)));
        }
        fs::write(super::exclude_file(&self.git_dir()), text)
    }

    /// Puts HEAD on the branch of `head`, and that at `commit`, wherever the real one is by now.
    pub(crate) fn set_head(&mut self, head: &Head, commit: Option<&ObjectId>) -> Result<()> {
        let target = match (head.branch(), commit) {
            (None, Some(commit)) => commit.as_ref().to_vec(),
            (_, commit) => {
                let branch = head.moving_ref();
                self.refs.remove(&branch);
                self.refs.extend(commit.map(|commit| (branch.clone(), commit.clone())));
                [b"ref: ", &branch[..]].concat()
            }
        };
        let git_dir = self.git_dir();
        fs::write(git_dir.join("packed-refs"), self.packed_refs())
            .and_then(|()| fs::write(git_dir.join("HEAD"), [&target[..], b"\n"].concat()))
            .map_err(|error| Error::io("write the refs in", &git_dir, error))
    }

    /// Gives it what was last fetched, if anything was.
    pub(crate) fn copy_fetch_head(&self) {
        let _ = fs::copy(self.own_dir().join("FETCH_HEAD"), self.git_dir().join("FETCH_HEAD"));
    }

    fn packed_refs(&self) -> Vec<u8> {
        let line =
            |(name, id): (&RefName, &ObjectId)| [id.as_ref(), &b" "[..], name, b"\n"].concat();
        self.refs.iter().flat_map(line).collect()
    }

    /// What has been done to its refs since [`set_head`](Self::set_head), but for deletions and stashes.
    pub(crate) fn moved_refs(&self) -> Result<Vec<MovedRef>> {
        let git_dir = self.git_dir();
        if fs::read_dir(git_dir.join("refs")).is_ok_and(|mut entries| entries.next().is_none())
            && fs::read(git_dir.join("packed-refs")).is_ok_and(|text| text == self.packed_refs())
        {
            return Ok(Vec::new());
        }
        let mut now = self.pinned().refs()?;
        now.retain(|name, id| {
            *name != RefName::head() && !name.is_stash() && self.refs.get(name) != Some(id)
        });
        let moved = |(name, new)| MovedRef { old: self.refs.get(&name).cloned(), name, new };
        Ok(now.into_iter().map(moved).collect())
    }

    /// Makes the index and the tracked files those of `tree`. A file that is so already is not written.
    pub(crate) fn check_out(&self, tree: &ObjectId) -> Result<()> {
        let git = self.pinned();
        self.run(git.command("-c checkout.workers=0 read-tree -u --reset").arg(tree))
    }

    /// The same for these paths only, which takes a fraction of the time.
    pub(crate) fn check_out_paths(&self, tree: &ObjectId, paths: &[&RepoPath]) -> Result<()> {
        let git = self.pinned();
        let restore =
            git.command("--literal-pathspecs restore --quiet --staged --worktree --source");
        self.run(restore.arg(tree).arg("--").args(paths))
    }

    /// Changes whenever the index is written.
    pub(crate) fn index_state(&self) -> FileState {
        file_state(super::index::path(&self.git_dir()))
    }

    /// Deletes the untracked files. With `kept` patterns, also the ignored ones that match none.
    pub(crate) fn clean(&self, kept: Option<&[Vec<u8>]>) -> Result<()> {
        let git = self.pinned();
        let kept = kept.map(|kept| {
            let patterns = kept.iter().flat_map(|pattern| [&b"--exclude"[..], pattern]);
            patterns.chain([&b"-x"[..]])
        });
        self.run(git.command("clean --quiet -ffd").args(kept.into_iter().flatten()))
    }

    /// Discards every change and every untracked file in the submodules that were cloned here.
    pub(crate) fn reset_clones(&self) -> Result<()> {
        if !super::submodules::clones(&self.git_dir()).exists() {
            return Ok(());
        }
        let script = "git reset --quiet --hard && git clean --quiet -ffdx";
        self.run(self.git.command("submodule --quiet foreach --recursive").arg(script))
    }

    /// Whatever has become of `.git`, this Git finds no other repository.
    fn pinned(&self) -> Repository {
        let git_dir = self.git_dir();
        self.git.pinned_to(&git_dir, &super::index::path(&git_dir), &self.top).without_hooks()
    }

    fn run(&self, command: GitCommand<'_>) -> Result<()> {
        let lock = self.lock.try_clone().map_err(|error| Error::io("lock", &self.top, error))?;
        Ok(command.configure(|git| git.stdin(lock)).output().map(drop)?)
    }
}

/// Git writes the names of HEAD, its like and its messages in capitals.
fn is_shared(name: &OsStr) -> bool {
    let name = name.as_bytes();
    let stem = name.split(|&byte| byte == b'.').next().unwrap_or_default();
    !(OWN.split_whitespace().any(|own| own.as_bytes() == stem)
        || stem.iter().all(|&byte| byte.is_ascii_uppercase() || byte == b'_')
        || name.ends_with(b".lock"))
}

/// The pattern of files to ignore that matches this path and no other.
pub(crate) fn pattern_for(path: &[u8]) -> Vec<u8> {
    [&b"/"[..], &escaped(path, b"\\*?[ ").replace("\n", "?")].concat()
}

/// Puts a backslash before each byte of `text` that is in `special`.
fn escaped(text: &[u8], special: &[u8]) -> Vec<u8> {
    let mut escaped = Vec::with_capacity(text.len());
    for byte in text {
        if special.contains(byte) {
            escaped.push(b'\\');
        }
        escaped.push(*byte);
    }
    escaped
}
