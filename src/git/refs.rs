//! HEAD, branches and stashes, whether Git keeps them in files or in a reftable.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};

use borsh::{BorshDeserialize, BorshSerialize};

use super::{GitError, ObjectId, RefName, Repository};
use crate::Result;
use crate::repo::paths::RepoPaths;

/// The branch that a working tree has open. It is stored as that name, which is empty for none.
#[derive(Clone, Debug, PartialEq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Head(RefName);

impl Head {
    /// Reads the `HEAD` file, and starts Git only where that file does not hold the answer.
    pub(crate) fn of(repo: &RepoPaths) -> Self {
        let Some(git_dir) = &repo.git_dir else { return Self::detached() };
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

    pub(crate) fn is_on(&self, branch: &RefName) -> bool {
        self.0 == *branch
    }
}

pub(crate) fn head_file(git_dir: &Path) -> PathBuf {
    git_dir.join("HEAD")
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

    /// Every stash, newest first.
    pub(crate) fn stashes(&self) -> Result<Vec<ObjectId>> {
        let listing = self.command("rev-list --walk-reflogs refs/stash --").run()?.stdout;
        Ok(ObjectId::each_line(&listing))
    }

    /// Puts an existing stash commit on top of the list.
    pub(crate) fn store_stash(&self, stash: &ObjectId, message: &str) -> Result<()> {
        self.command("stash store -m").arg(message).arg(stash).output()?;
        Ok(())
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
