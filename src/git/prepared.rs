//! Git commands that the caller runs itself, because they need a deadline, a log or a section.

use std::ffi::OsString;
use std::process::{Command, Stdio};

use super::{Config, ObjectId, RefName, Repository};
use crate::Result;

/// What to fill a working tree with.
pub(crate) enum Checkout<'a> {
    #[cfg_attr(not(feature = "cli"), expect(dead_code))]
    Head,
    Detached(&'a ObjectId),
}

impl Repository {
    /// A user's own command line, with the user's streams and traces.
    pub(crate) fn user_command(&self, words: &[OsString]) -> Command {
        let mut command = self.process();
        command.args(words);
        command
    }

    /// Runs one of the project's hooks, if it is there.
    pub(crate) fn hook_command(&self, name: &str, arguments: &[&str]) -> Command {
        let mut command = self.process();
        command.args(["hook", "run", "--ignore-missing", name, "--"]).args(arguments);
        command.stdin(Stdio::null());
        command
    }

    /// Runs the `post-checkout` hook as `git worktree add` would have.
    pub(crate) fn post_checkout_command(&self, head: &ObjectId) -> Command {
        self.hook_command("post-checkout", &[head.zero().as_str(), head.as_str(), "1"])
    }

    /// Overwrites the tracked files and runs no hook. It uses all cores unless `config` has a number.
    pub(crate) fn checkout_command(&self, what: Checkout<'_>, config: &Config) -> Result<Command> {
        let mut git = self.command("-c core.hooksPath=/dev/null");
        if config.get("checkout.workers")?.is_none() {
            git = git.args(["-c", "checkout.workers=0"]);
        }
        let quietly = ["--quiet", "--no-recurse-submodules"];
        let git = match what {
            Checkout::Head => git.args(["reset", "--hard"]).args(quietly),
            Checkout::Detached(commit) => {
                git.args(["checkout", "--force", "--detach"]).args(quietly).arg(commit).arg("--")
            }
        };
        Ok(git.into_process())
    }

    /// Deletes everything that is not tracked, but for what the patterns in `keep` match.
    pub(crate) fn clean_command(&self, keep: &[&[u8]]) -> Command {
        let keep = keep.iter().flat_map(|&pattern| [b"--exclude", pattern]);
        self.command("clean --quiet -ffdx").args(keep).into_process()
    }

    pub(crate) fn disable_sparse_checkout_command(&self) -> Command {
        self.command("sparse-checkout disable").into_process()
    }

    /// Discards every change and every untracked file in all submodules.
    pub(crate) fn reset_submodules_command(&self) -> Command {
        let script = "git reset --quiet --hard && git clean --quiet -ffdx";
        self.command("submodule --quiet foreach --recursive").arg(script).into_process()
    }

    /// Updates the ref that tracks `branch` of `remote`, and no other.
    pub(crate) fn fetch_command(&self, remote: &[u8], branch: &RefName) -> Command {
        let refspec = [b"+", &branch[..], b":", &branch.in_remote(remote)].concat();
        let fetch = self.command(
            "fetch --quiet --no-tags --no-write-fetch-head --no-recurse-submodules --no-auto-gc --",
        );
        fetch.arg(remote).arg(refspec).into_process()
    }

    /// Moves `branch` of `remote` to `new`, only if it is at `old` there.
    pub(crate) fn push_command(
        &self,
        remote: &[u8],
        branch: &RefName,
        old: &ObjectId,
        new: &ObjectId,
    ) -> Command {
        let lease = [b"--force-with-lease=", &branch[..], b":", old.as_ref()].concat();
        let refspec = [new.as_ref(), &b":"[..], branch].concat();
        let push = self.command("push --quiet --no-follow-tags").arg(lease).arg("--");
        push.arg(remote).arg(refspec).into_process()
    }
}

/// Merges `other` into the checkout at `top`. It is whichever `git` is on the command's PATH, so for
/// a worker it is the guarded one.
#[cfg(feature = "cli")]
pub(crate) fn merge_command(top: &std::path::Path, other: &RefName) -> Command {
    let git = Repository::as_typed("git".into(), Some(top.to_owned()));
    let mut merge = git.process();
    merge.args(["merge", "--quiet", "--no-edit", "--ff"]).stdin(Stdio::null());
    merge.arg(<std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(other));
    merge
}
