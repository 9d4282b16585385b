//! A temporary repository that looks like a real one, and can be changed without harming it.
//!
//! It has the real one's objects, config, hooks and ignored files by link, and a copy of its refs.
//! Its HEAD, index, stash and tracked files are its own.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::fs::{PermissionsExt as _, symlink};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use bstr::ByteSlice as _;
use tempfile::TempDir;

use super::{Head, HooksFolder, ObjectId, RefName, RepoPath, Repository, Status};
use crate::repo::paths::RepoPaths;
use crate::{Error, Result};

pub(crate) struct Scratch {
    pub(crate) top: PathBuf,
    pub(crate) git: Repository,
    _folder: TempDir,
}

impl Scratch {
    /// Makes one with HEAD as in `head` and `status`, and with `tree` checked out and staged.
    pub(crate) fn create(
        repo: &RepoPaths,
        hooks: &HooksFolder,
        head: &Head,
        status: &Status,
        tree: &ObjectId,
    ) -> Result<Self> {
        let failure =
            |error| Error::io("make a private tree for the hooks in", &env::temp_dir(), error);
        let mut builder = tempfile::Builder::new();
        builder.prefix("interlock-commit-").permissions(fs::Permissions::from_mode(0o700));
        let folder = builder.tempdir().map_err(failure)?;
        // Some tools go by the name of the project's folder.
        let name = repo.root().file_name().unwrap_or("tree".as_ref());
        let top = folder.path().canonicalize().map_err(failure)?.join(name);
        let git_dir = top.join(".git");
        let refs = Repository::at(repo.root())?.refs()?;

        link_shared_files(repo, &git_dir, &status.ignored).map_err(failure)?;
        fs::write(git_dir.join("config"), config(repo, hooks, tree)).map_err(failure)?;
        write_refs(&git_dir, refs, head, status.head.as_ref()).map_err(failure)?;
        let git = Repository::at(&top)?;
        git.command("read-tree -u --reset").arg(tree).output()?;
        for path in status.ignored.iter().map(|path| path.as_path().components().as_path()) {
            // Where the tree has a file of its own, that one counts.
            let _ = fs::create_dir_all(top.join(path.parent().unwrap_or(path)))
                .and_then(|()| symlink(repo.root().join(path), top.join(path)));
        }
        Ok(Self { top, git, _folder: folder })
    }

    /// Moves HEAD, the index and the files to `commit`. No hook runs.
    pub(crate) fn reset_to(&self, commit: &ObjectId) -> Result<()> {
        self.git.without_hooks().command("update-ref HEAD").arg(commit).output()?;
        self.git
            .command("-c core.hooksPath=/dev/null read-tree -u --reset")
            .arg(commit)
            .output()?;
        Ok(())
    }
}

fn link_shared_files(repo: &RepoPaths, git_dir: &Path, ignored: &[RepoPath]) -> io::Result<()> {
    let own = repo.git_dir.clone().unwrap_or_default();
    let common = repo.common_dir.clone().unwrap_or_default();
    fs::create_dir_all(git_dir.join("refs"))?;
    fs::create_dir_all(git_dir.join("info"))?;
    for shared in ["objects", "lfs", "shallow", "info/attributes"] {
        if common.join(shared).exists() {
            symlink(common.join(shared), git_dir.join(shared))?;
        }
    }
    let _ = fs::copy(own.join("info/sparse-checkout"), git_dir.join("info/sparse-checkout"));

    // A pattern for a folder does not match the link that stands for it, so each link gets its own.
    let mut exclude = fs::read(common.join("info/exclude")).unwrap_or_default();
    for path in ignored {
        exclude.extend(b"\n/");
        exclude.extend(escaped(path.strip_suffix(b"/").unwrap_or(path), b"\\*?[ "));
    }
    fs::write(git_dir.join("info/exclude"), exclude)
}

fn config(repo: &RepoPaths, hooks: &HooksFolder, any_id: &ObjectId) -> Vec<u8> {
    let own = repo.git_dir.clone().unwrap_or_default();
    let common = repo.common_dir.clone().unwrap_or_default();
    let quoted = |path: &Path| {
        let text = escaped(path.as_os_str().as_bytes(), b"\\\"").replace("\n", "\\n");
        [b"\"", &text[..], b"\"\n"].concat()
    };
    let format = if any_id.is_sha256() { "objectFormat = sha256\n" } else { "" };
    // The objects are the real repository's, so nothing here may prune them.
    let parts: [&[u8]; 9] = [
        b"[core]\nrepositoryFormatVersion = 1\n[extensions]\npreciousObjects = true\n",
        format.as_bytes(),
        b"[include]\npath = ",
        &quoted(&common.join("config")),
        b"path = ",
        &quoted(&own.join("config.worktree")),
        b"[gc]\nauto = 0\n[maintenance]\nauto = false\n[submodule]\nrecurse = false\n",
        b"[core]\nbare = false\nfsmonitor = false\nsplitIndex = false\nhooksPath = ",
        &quoted(&hooks.0),
    ];
    parts.concat()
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

/// Writes `refs` without the stash. HEAD's branch is put at `commit`, wherever it has moved since.
fn write_refs(
    git_dir: &Path,
    mut refs: BTreeMap<RefName, ObjectId>,
    head: &Head,
    commit: Option<&ObjectId>,
) -> io::Result<()> {
    let branch = head.moving_ref();
    refs.remove(&RefName::head());
    refs.remove(&RefName::stash());
    refs.remove(&branch);
    let target = match commit {
        Some(commit) if head.branch().is_none() => commit.as_ref().to_vec(),
        _ => {
            refs.extend(commit.map(|commit| (branch.clone(), commit.clone())));
            [b"ref: ", &branch[..]].concat()
        }
    };
    let line = |(name, id): (&RefName, &ObjectId)| [id.as_ref(), &b" "[..], name, b"\n"].concat();
    fs::write(git_dir.join("packed-refs"), refs.iter().flat_map(line).collect::<Vec<u8>>())?;
    fs::write(git_dir.join("HEAD"), [&target[..], b"\n"].concat())
}
