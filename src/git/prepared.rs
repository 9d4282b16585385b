//! Git commands that the caller runs itself, because they need a deadline, a log or a section.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use super::{ObjectId, RefName, Repository};

impl Repository {
    /// A user's own command line, with the user's streams and traces.
    pub(crate) fn user_command(&self, words: &[OsString]) -> Command {
        let mut command = self.process();
        command.args(words);
        command
    }

    /// Writes HEAD's files and runs no hook. It uses all cores unless `config` has a number.
    #[cfg(feature = "cli")]
    pub(crate) fn checkout_command(&self, config: &super::Config) -> crate::Result<Command> {
        let mut git = self.command("-c core.hooksPath=/dev/null");
        if config.get("checkout.workers")?.is_none() {
            git = git.args(["-c", "checkout.workers=0"]);
        }
        Ok(git.args(["reset", "--hard", "--quiet", "--no-recurse-submodules"]).into_process())
    }

    /// Checks out the commit that the index has for a submodule, and clones it if it is new.
    pub(crate) fn update_submodule_command(&self, path: &[u8]) -> Command {
        let update =
            self.command("--literal-pathspecs submodule --quiet update --init --recursive --");
        update.arg(path).into_process()
    }

    /// Gets one commit from the repository at `source`.
    pub(crate) fn fetch_commit_command(&self, source: &Path, commit: &ObjectId) -> Command {
        let fetch = self.command("fetch --quiet --no-tags --no-recurse-submodules --no-auto-gc --");
        fetch.arg(source.as_os_str().as_encoded_bytes()).arg(commit).into_process()
    }

    /// Lists the branch if `remote` has it.
    pub(crate) fn ls_remote_command(&self, remote: &[u8], branch: &RefName) -> Command {
        self.command("ls-remote --").arg(remote).arg(branch).into_process()
    }

    /// Updates the ref that tracks `branch` of `remote`, and no other.
    pub(crate) fn fetch_command(&self, remote: &[u8], branch: &RefName) -> Command {
        let refspec = [b"+", &branch[..], b":", &branch.in_remote(remote)].concat();
        let fetch = self.command(
            "fetch --quiet --no-tags --no-write-fetch-head --no-recurse-submodules --no-auto-gc --",
        );
        fetch.arg(remote).arg(refspec).into_process()
    }

    /// Moves `branch` of `remote` to `new`, only if it is at `old` there, or is missing for none.
    pub(crate) fn push_command(
        &self,
        remote: &[u8],
        branch: &RefName,
        old: Option<&ObjectId>,
        new: &ObjectId,
    ) -> Command {
        let old = old.map_or("", ObjectId::as_str);
        let lease = [b"--force-with-lease=", &branch[..], b":", old.as_ref()].concat();
        let refspec = [new.as_ref(), &b":"[..], branch].concat();
        let push = self.command("push --quiet --no-follow-tags").arg(lease).arg("--");
        push.arg(remote).arg(refspec).into_process()
    }
}

/// Merges `other` into the checkout at `top`. It is whichever `git` is on the command's PATH, so for
/// a worker it is the guarded one.
#[cfg(feature = "cli")]
pub(crate) fn merge_command(top: &Path, other: &RefName) -> Command {
    let git = Repository::as_typed("git".into(), Some(top.to_owned()));
    let mut merge = git.process();
    merge.args(["merge", "--quiet", "--no-edit", "--ff"]).stdin(std::process::Stdio::null());
    merge.arg(<std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(other));
    merge
}
