//! Questions about the graph of commits, and making commits without a working tree.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt as _;

use super::command::fields;
use super::{Author, Config, ObjectId, RefName, Repository};
use crate::{Result, printable};

/// A commit that is to be written. No hook runs for it.
pub(crate) struct NewCommit<'a> {
    pub(crate) tree: &'a ObjectId,
    pub(crate) parents: Vec<&'a ObjectId>,
    pub(crate) message: &'a [u8],
}

impl Repository {
    /// A commit counts as its own ancestor. One that Git lacks is nobody's.
    pub(crate) fn is_ancestor(&self, ancestor: &ObjectId, commit: &ObjectId) -> Result<bool> {
        Ok(self
            .command("merge-base --is-ancestor")
            .args([ancestor, commit])
            .try_output()?
            .is_some())
    }

    /// The best common ancestor of `commit` and a merge of all the `others`.
    pub(crate) fn merge_base(
        &self,
        commit: &ObjectId,
        others: &[ObjectId],
    ) -> Result<Option<ObjectId>> {
        let answer = self.command("merge-base").arg(commit).args(others).try_output()?;
        Ok(answer.map(|id| ObjectId::printed(&id)))
    }

    /// The oldest merge commit in the history of `target` whose second parent is `tip`.
    pub(crate) fn merge_of(&self, tip: &ObjectId, target: &ObjectId) -> Result<Option<ObjectId>> {
        let range = format!("{tip}..{target}");
        let listing = self.command("rev-list --merges --parents").args([&range, "--"]).output()?;
        Ok(listing.rsplit(|&byte| byte == b'\n').find_map(|line| {
            let mut ids = line.split(|&byte| byte == b' ').map(ObjectId::printed);
            ids.next().filter(|_| ids.nth(1).as_ref() == Some(tip))
        }))
    }

    /// The newest of HEAD's first parents that was committed by then, in seconds since 1970.
    pub(crate) fn last_commit_by(&self, seconds: u64) -> Result<Option<ObjectId>> {
        let question = self.command("rev-list -1 --first-parent");
        let answer = question.args([&format!("--min-age={seconds}"), "HEAD", "--"]).try_output()?;
        Ok(ObjectId::each_line(&answer.unwrap_or_default()).pop())
    }

    /// The first parents from `new` back to `old`, newest first and without `old`.
    pub(crate) fn first_parents(&self, old: &ObjectId, new: &ObjectId) -> Result<Vec<ObjectId>> {
        let question = self.command("rev-list --first-parent");
        Ok(ObjectId::each_line(&question.args([&format!("{old}..{new}"), "--"]).output()?))
    }

    /// The short id of a commit of `tips` that no tag, remote or branch has, `except` that branch.
    /// The history of those that have `landed` does not count.
    pub(crate) fn unshared_commit(
        &self,
        tips: &[&RefName],
        except: Option<&RefName>,
        landed: &[ObjectId],
    ) -> Result<Option<String>> {
        let except = except.map(|branch| [b"--exclude=", branch.short()].concat());
        let question = self.command("rev-list -n1 --abbrev-commit --ignore-missing").args(tips);
        let others = ["--branches", "--tags", "--remotes", "--"];
        let answer = question.arg("--not").args(landed).args(except).args(others).output()?;
        Ok((!answer.is_empty()).then(|| printable::text(answer.trim_ascii())))
    }

    /// The commits that `tips` lead to and `others` do not.
    pub(crate) fn commits_only_in(
        &self,
        tips: &[&ObjectId],
        others: &[&ObjectId],
    ) -> Result<Vec<ObjectId>> {
        let range = range(tips, others);
        let listing = self.command("rev-list --ignore-missing --stdin").input(&range).output()?;
        Ok(ObjectId::each_line(&listing))
    }

    /// The same commits, each with its author and its message.
    pub(crate) fn messages_only_in(
        &self,
        tips: &[&ObjectId],
        others: &[&ObjectId],
    ) -> Result<Vec<(ObjectId, Vec<u8>)>> {
        let range = range(tips, others);
        let walk =
            "rev-list --ignore-missing --stdin --no-commit-header --format=%x00%H%n%an%n%ae%n%B";
        let listing = self.command(walk).input(&range).output()?;
        let parse = |commit: &[u8]| {
            let (id, text) = commit.split_at(memchr::memchr(b'\n', commit)?);
            Some((ObjectId::printed(id), text.trim_ascii().to_vec()))
        };
        Ok(fields(&listing).filter_map(parse).collect())
    }

    /// What `git patch-id` says of each commit that has a patch. Lines of context do not count.
    pub(crate) fn patch_ids(&self, commits: &[&ObjectId]) -> Result<HashMap<ObjectId, ObjectId>> {
        let commits = range(commits, &[]);
        let diff = self.command("diff-tree --stdin --root --patch --binary --unified=0");
        let patches = diff.input(&commits).output()?;
        let listing = self.command("patch-id --stable").input(&patches).output()?;
        let parse = |line: &[u8]| {
            let (patch, commit) = line.split_at(memchr::memchr(b' ', line)?);
            Some((ObjectId::printed(commit), ObjectId::printed(patch)))
        };
        Ok(listing.split(|&byte| byte == b'\n').filter_map(parse).collect())
    }

    /// Writes to `file` a pack of the objects that `tips` lead to and `others` do not.
    pub(crate) fn pack(&self, tips: &[&ObjectId], others: &[&ObjectId], file: File) -> Result<()> {
        let range = range(tips, others);
        let packing = self.command("pack-objects --revs --stdout -q").input(&range);
        packing.configure(|process| process.stdout(file)).output()?;
        Ok(())
    }

    pub(crate) fn unpack(&self, pack: File) -> Result<()> {
        self.command("unpack-objects -q").configure(|process| process.stdin(pack)).output()?;
        Ok(())
    }

    /// Whether Git has this object and everything that it leads to.
    pub(crate) fn is_connected(&self, id: &ObjectId) -> Result<bool> {
        let walk = self.command("rev-list --objects --quiet").arg(id).args(["--not", "--all"]);
        Ok(walk.try_output()?.is_some())
    }

    /// The commit's short id and its subject.
    pub(crate) fn summary(&self, commit: &ObjectId) -> Result<Vec<u8>> {
        let line = self.command("rev-list -1 --oneline").arg(commit).arg("--").output()?;
        Ok(line.trim_ascii_end().to_vec())
    }

    pub(crate) fn subject(&self, commit: &ObjectId) -> Result<Vec<u8>> {
        let question = self.command("rev-list -1 --no-commit-header --format=%s");
        Ok(question.arg(commit).arg("--").output()?.trim_ascii_end().to_vec())
    }

    /// Whether Git knows a name and an address to commit as.
    pub(crate) fn has_identity(&self) -> Result<bool> {
        Ok(self.command("var GIT_COMMITTER_IDENT").try_output()?.is_some())
    }

    /// Signs it if `commit.gpgSign` says so, which `git commit-tree` does not look at.
    pub(crate) fn write_commit(&self, commit: &NewCommit<'_>, config: &Config) -> Result<ObjectId> {
        self.write_commit_by(None, commit, config)
    }

    /// The same, with another author than the committer.
    pub(crate) fn write_commit_by(
        &self,
        author: Option<&Author>,
        commit: &NewCommit<'_>,
        config: &Config,
    ) -> Result<ObjectId> {
        // An author and its message have been read as UTF-8.
        let start = if author.is_some() {
            "-c i18n.commitEncoding=UTF-8 commit-tree"
        } else {
            "commit-tree"
        };
        let mut command = self.command(start).arg(commit.tree).input(commit.message);
        if let Some(Author { name, email, date }) = author {
            let date = [b"@", &date[..]].concat();
            let all = [
                ("GIT_AUTHOR_NAME", name),
                ("GIT_AUTHOR_EMAIL", email),
                ("GIT_AUTHOR_DATE", &date),
            ];
            command = command
                .configure(|git| git.envs(all.map(|(key, value)| (key, OsStr::from_bytes(value)))));
        }
        for parent in &commit.parents {
            command = command.arg("-p").arg(parent);
        }
        if config.is_on("commit.gpgsign")? {
            command = command.arg("-S");
        }
        Ok(ObjectId::printed(&command.output()?))
    }
}

/// The input of `--stdin` or `--revs` that selects what `tips` lead to and `others` do not.
fn range(tips: &[&ObjectId], others: &[&ObjectId]) -> Vec<u8> {
    let wanted = tips.iter().map(|id| format!("{id}\n"));
    wanted.chain(others.iter().map(|id| format!("^{id}\n"))).collect::<String>().into_bytes()
}
