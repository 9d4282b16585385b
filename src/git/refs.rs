//! HEAD, branches and stashes, whether Git keeps them in files or in a reftable.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::io::{self, BufRead as _, BufReader, Write as _};
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};

use borsh::{BorshDeserialize, BorshSerialize};

use super::{GitError, ObjectId, RefName, Repository, worktrees};
use crate::repo::discover::common_dir_of;
use crate::repo::paths::RepoPaths;
use crate::{Result, printable};

/// Names with the objects that they lead to. All stashes go by `refs/stash`, newest first.
pub(crate) type Tips = Vec<(RefName, ObjectId)>;

/// The branch that a working tree has open. It is stored as that name, which is empty for none.
#[derive(Clone, Debug, PartialEq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Head(RefName);

impl Head {
    pub(crate) fn of(repo: &RepoPaths) -> Self {
        repo.git_dir.as_deref().map_or_else(Self::detached, Self::in_git_dir)
    }

    /// Reads the `HEAD` file, and starts Git only where that file does not hold the answer.
    pub(crate) fn in_git_dir(git_dir: &Path) -> Self {
        let file = head_file(git_dir);
        let text = fs::read(&file).unwrap_or_default();
        match text.trim_ascii().strip_prefix(b"ref: ") {
            // Git writes this placeholder when the refs are in a reftable.
            Some(b"refs/heads/.invalid") => Self::ask(git_dir),
            Some(branch) => Self(RefName::printed(branch)),
            // With `core.preferSymlinkRefs`, HEAD is a link to the branch's file.
            None if file.is_symlink() => Self::ask(git_dir),
            None => Self::detached(),
        }
    }

    fn ask(git_dir: &Path) -> Self {
        let git = Repository::at_git_dir(git_dir).ok();
        let answer = git.and_then(|git| git.command("symbolic-ref -q HEAD").output().ok());
        Self(RefName::printed(answer.unwrap_or_default().trim_ascii()))
    }

    pub(crate) fn detached() -> Self {
        Self(RefName::printed(b""))
    }

    /// `None` for a detached HEAD, and outside Git.
    pub(crate) fn branch(&self) -> Option<&RefName> {
        Some(&self.0).filter(|name| !name.is_empty())
    }

    /// The ref that a commit would move: its branch, or else `HEAD` itself.
    pub(crate) fn moving_ref(&self) -> RefName {
        self.branch().cloned().unwrap_or_else(RefName::head)
    }

    pub(crate) fn is_on(&self, branch: &RefName) -> bool {
        self.moving_ref() == *branch
    }
}

pub(crate) fn head_file(git_dir: &Path) -> PathBuf {
    git_dir.join("HEAD")
}

/// The file that changes whenever HEAD moves, if Git keeps a reflog.
pub(crate) fn head_log(git_dir: &Path) -> PathBuf {
    git_dir.join(if uses_reftable(git_dir) { "reftable/tables.list" } else { "logs/HEAD" })
}

/// The file that changes when another branch is checked out.
pub(super) fn file_naming_branch(git_dir: &Path) -> PathBuf {
    if uses_reftable(git_dir) { git_dir.join("reftable/tables.list") } else { head_file(git_dir) }
}

pub(super) fn uses_reftable(git_dir: &Path) -> bool {
    git_dir.join("reftable").is_dir()
}

/// Whether the branch has a file of its own. If not, it may still exist: only Git can tell.
pub(crate) fn is_loose_branch(common_dir: &Path, name: &[u8]) -> bool {
    common_dir.join(OsStr::from_bytes(&RefName::branch(name))).is_file()
}

impl Repository {
    /// The object that a revision names, if any.
    pub(crate) fn resolve(&self, revision: impl AsRef<[u8]>) -> Result<Option<ObjectId>> {
        let answer = self.command("rev-parse -q --verify --end-of-options").arg(revision);
        Ok(answer.try_output()?.map(|id| ObjectId::printed(&id)))
    }

    /// The ref that a revision names, if it names one.
    #[cfg(feature = "cli")]
    pub(crate) fn full_name(&self, revision: &[u8]) -> Result<Option<RefName>> {
        let question = self.command("rev-parse -q --verify --symbolic-full-name --end-of-options");
        let answer = question.arg(revision).try_output()?.unwrap_or_default();
        Ok(Some(RefName::printed(answer.trim_ascii())).filter(|name| !name.is_empty()))
    }

    /// The same for many revisions, none of which holds a line break. It fetches nothing.
    pub(crate) fn resolve_all(
        &self,
        revisions: &[impl AsRef<[u8]>],
    ) -> Result<Vec<Option<ObjectId>>> {
        if revisions.is_empty() {
            return Ok(Vec::new());
        }
        let input: Vec<u8> =
            revisions.iter().flat_map(|one| [one.as_ref(), b"\n"].concat()).collect();
        let question = self.command("cat-file --batch-check").input(&input);
        let answer = question.configure(|git| git.env("GIT_NO_LAZY_FETCH", "1")).output()?;
        let found = |line: &[u8]| {
            let id = line.split(|&byte| byte == b' ').next()?;
            line.trim_ascii_end().last()?.is_ascii_digit().then(|| ObjectId::printed(id))
        };
        Ok(answer.split_inclusive(|&byte| byte == b'\n').map(found).collect())
    }

    /// HEAD's commit in `git_dir`, which is this Git's. Git is asked unless a file holds the id.
    pub(crate) fn head_commit(&self, git_dir: &Path) -> Result<Option<ObjectId>> {
        let text = fs::read(head_file(git_dir)).unwrap_or_default();
        let text = match text.trim_ascii().strip_prefix(b"ref: ") {
            Some(branch) => {
                fs::read(common_dir_of(git_dir).join(OsStr::from_bytes(branch))).unwrap_or_default()
            }
            None => text,
        };
        ObjectId::parse(&text).map_or_else(|| self.resolve("HEAD"), |id| Ok(Some(id)))
    }

    /// HEAD and every ref.
    pub(crate) fn refs(&self) -> Result<BTreeMap<RefName, ObjectId>> {
        // It fails where there are none.
        let listing = self.command("show-ref --head").run()?.stdout;
        let parse = |line: &[u8]| {
            let (id, name) = line.split_at(memchr::memchr(b' ', line)?);
            Some((RefName::printed(&name[1..]), ObjectId::printed(id)))
        };
        Ok(listing.split(|&byte| byte == b'\n').filter_map(parse).collect())
    }

    /// Those, with every stash and the detached HEADs of the other worktrees.
    pub(crate) fn tips(&self, git_dir: &Path) -> Result<Tips> {
        let mut refs = self.refs()?;
        let stashes = refs.remove(&RefName::stash()).map(|_| self.stashes()).transpose()?;
        let stashes = stashes.into_iter().flatten().map(|id| (RefName::stash(), id));
        let mut tips: Tips = refs.into_iter().chain(stashes).collect();
        let mut others = worktrees::git_dirs(&common_dir_of(git_dir));
        others.retain(|(_, other)| !worktrees::is_same(other, git_dir));
        if !uses_reftable(git_dir) {
            let detached = |(name, other): (RefName, PathBuf)| {
                Some((name, ObjectId::parse(&fs::read(head_file(&other)).ok()?)?))
            };
            tips.extend(others.into_iter().filter_map(detached));
            return Ok(tips);
        }
        let names: Vec<RefName> = others.into_iter().map(|(name, _)| name).collect();
        let ids = self.resolve_all(&names)?;
        tips.extend(names.into_iter().zip(ids).filter_map(|(name, id)| Some((name, id?))));
        Ok(tips)
    }

    /// Where the newest entry of a reflog has put the ref, and its message.
    pub(crate) fn last_move(&self, name: &RefName) -> Result<Option<(ObjectId, Vec<u8>)>> {
        let log = self.command("log --walk-reflogs -1 --no-show-signature --format=%H%x20%gs");
        let line = log.arg(name).arg("--").try_output()?.unwrap_or_default();
        let parts = memchr::memchr(b' ', &line).map(|space| line.split_at(space));
        Ok(parts.map(|(id, message)| (ObjectId::printed(id), message.trim_ascii().to_vec())))
    }

    /// When HEAD moved and where to, newest first, in seconds since 1970. Empty without a reflog.
    pub(crate) fn moves_of_head(&self) -> Result<Vec<(u64, ObjectId)>> {
        let log = self.command("log --walk-reflogs --no-show-signature --date=unix");
        let listing = log.args(["--format=%H %gd", "HEAD", "--"]).try_output()?.unwrap_or_default();
        let parse = |line: &str| {
            let (id, selector) = line.split_once(' ')?;
            let seconds = selector.strip_suffix('}')?.rsplit_once('{')?.1.parse().ok()?;
            Some((seconds, ObjectId::printed(id.as_bytes())))
        };
        Ok(String::from_utf8_lossy(&listing).lines().filter_map(parse).collect())
    }

    /// Each branch, with the time of its last commit in seconds since 1970.
    pub(crate) fn branches(&self) -> Result<Vec<(RefName, u64)>> {
        let question =
            self.command("for-each-ref --format=%(committerdate:unix)%20%(refname) refs/heads");
        let parse = |line: &[u8]| {
            let (time, name) = line.split_at(memchr::memchr(b' ', line)?);
            Some((RefName::printed(&name[1..]), str::from_utf8(time).ok()?.parse().ok()?))
        };
        Ok(question.output()?.split(|&byte| byte == b'\n').filter_map(parse).collect())
    }

    /// The refs that lead to `commit`.
    pub(crate) fn refs_containing(&self, commit: &ObjectId) -> Result<Vec<RefName>> {
        let question = self.command("for-each-ref --format=%(refname) --contains").arg(commit);
        let listing = question.output()?;
        let names = listing.split(|&byte| byte == b'\n').filter(|name| !name.is_empty());
        Ok(names.map(RefName::printed).collect())
    }

    /// Every stash, newest first.
    pub(crate) fn stashes(&self) -> Result<Vec<ObjectId>> {
        let listing = self.command("rev-list --walk-reflogs refs/stash --").run()?.stdout;
        Ok(ObjectId::each_line(&listing))
    }

    /// Puts an existing stash commit on top of the list.
    pub(crate) fn store_stash(&self, stash: &ObjectId, message: impl AsRef<[u8]>) -> Result<()> {
        // A ref that has outlived its reflog is no stash, and would keep this one from being logged.
        self.delete_stash_ref_if_empty()?;
        // Unlike `git stash store`, this needs no working tree.
        let store = self.command("update-ref --no-deref --create-reflog refs/stash").arg(stash);
        store.in_own_group().unlogged().arg("-m").arg(message).output()?;
        Ok(())
    }

    /// Takes the stash at this position out of the list.
    pub(crate) fn drop_stash(&self, position: usize) -> Result<()> {
        let deletion = self.command("reflog delete --updateref --rewrite").in_own_group();
        deletion.arg(format!("refs/stash@{{{position}}}")).output()?;
        self.delete_stash_ref_if_empty()
    }

    fn delete_stash_ref_if_empty(&self) -> Result<()> {
        if self.stashes()?.is_empty() {
            self.command("update-ref --no-deref -d refs/stash").in_own_group().output()?;
        }
        Ok(())
    }

    /// Makes `name` itself `new` if it leads to `old` now, as one step, and returns whether it did.
    /// `None` is no ref, or one that leads nowhere.
    pub(crate) fn swap_ref(
        &self,
        name: &RefName,
        old: Option<&ObjectId>,
        new: Option<&ObjectId>,
        reason: &str,
    ) -> Result<bool> {
        let instruction = match new {
            Some(new) => [b"update ", &name[..], b" ", new.as_ref()].concat(),
            None => [b"delete ", &name[..]].concat(),
        };
        let reason = if reason.is_empty() { &[][..] } else { &["-m", reason] };
        let update = self.waiting_for_refs().command("update-ref --no-deref --stdin");
        // Git cannot compare a broken symbolic ref, so that is done here while Git holds its lock.
        update.in_own_group().unlogged().args(reason).converse(|input, output| {
            let (mut input, mut answers) = (input.expect("a pipe"), BufReader::new(output).lines());
            let mut ask = |request: &[&[u8]], last: &str| {
                input.write_all(&request.concat()).is_ok()
                    && answers.by_ref().map_while(io::Result::ok).any(|answer| answer == last)
            };
            Ok(ask(&[b"start\n", &instruction, b"\nprepare\n"], "prepare: ok")
                && self.resolve(name)?.as_ref() == old
                && ask(&[b"commit\n"], "commit: ok"))
        })
    }

    /// The same, where nobody else may move it.
    pub(crate) fn reset_ref(
        &self,
        name: &RefName,
        new: Option<&ObjectId>,
        reason: &str,
    ) -> Result<()> {
        let now = self.resolve(name)?;
        if self.swap_ref(name, now.as_ref(), new, reason)? {
            return Ok(());
        }
        let command = format!("update-ref {}", printable::text(name));
        Err(GitError::Failed { command, stderr: b"it is locked, or has just moved".into() }.into())
    }

    /// Puts HEAD on `branch`, and changes no file.
    pub(crate) fn attach_head(&self, branch: &RefName, reason: &str) -> Result<(), GitError> {
        let update = self.waiting_for_refs().command("symbolic-ref HEAD").in_own_group();
        update.arg(branch).unlogged().args(["-m", reason]).output().map(drop)
    }

    /// Points `name` at `new` if it is at `old` now, as one step. With no `old` it must not exist.
    pub(crate) fn update_ref(
        &self,
        name: &RefName,
        old: Option<&ObjectId>,
        new: &ObjectId,
        reason: &str,
    ) -> Result<(), GitError> {
        let update =
            self.waiting_for_refs().command("update-ref").in_own_group().arg(name).arg(new);
        update
            .arg(old.map_or("", ObjectId::as_str))
            .unlogged()
            .args(["-m", reason])
            .output()
            .map(drop)
    }

    pub(crate) fn set_orig_head(&self, commit: &ObjectId) -> Result<(), GitError> {
        self.command("update-ref ORIG_HEAD").arg(commit).output().map(drop)
    }

    /// Git refuses if a worktree has the branch open.
    pub(crate) fn delete_branch(&self, branch: &RefName) -> Result<(), GitError> {
        let deletion = self.waiting_for_refs().command("branch --quiet -D --").in_own_group();
        deletion.arg(branch.short()).output().map(drop)
    }

    /// The same Git, which waits up to two seconds for a ref that another Git has locked.
    fn waiting_for_refs(&self) -> Self {
        let settings = [
            "core.filesRefLockTimeout=2000",
            "core.packedRefsTimeout=2000",
            "reftable.lockTimeout=2000",
        ];
        self.with_globals(settings.map(|setting| ["-c".into(), setting.into()]).as_flattened())
    }
}
