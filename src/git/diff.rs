//! Differences as text, for people and for searches.

use super::command::fields;
use super::{ObjectId, RefName, RepoPath, Repository};
use crate::Result;

impl Repository {
    /// A patch that `git apply` takes, from the revision `old` to `new`, or else to the working tree.
    pub(crate) fn patch(&self, old: impl AsRef<[u8]>, new: Option<&ObjectId>) -> Result<Vec<u8>> {
        let diff = self.command(
            "diff --no-color --no-ext-diff --no-textconv --binary --src-prefix=a/ --dst-prefix=b/",
        );
        Ok(diff.arg(old).args(new).arg("--").output()?)
    }

    /// The files in which HEAD has added or removed a line that matches `regex`, since it forked
    /// from `base`. None if the two have no common commit.
    pub(crate) fn files_changing_line(&self, base: &RefName, regex: &str) -> Result<Vec<RepoPath>> {
        let search = self.command("diff --name-only -z --no-renames --no-textconv -G").arg(regex);
        let listing = search.arg([base, &b"...HEAD"[..]].concat()).arg("--").try_output()?;
        Ok(fields(&listing.unwrap_or_default()).map(RepoPath::recorded).collect())
    }
}
