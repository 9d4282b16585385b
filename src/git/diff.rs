//! Differences as text, for people and for searches.

use std::collections::HashMap;

use bstr::ByteSlice as _;

use super::command::fields;
use super::{ObjectId, RefName, RepoPath, Repository};
use crate::Result;

/// How one file differs. A binary file has no lines.
pub(crate) struct FileStat {
    pub(crate) path: RepoPath,
    /// Git's letter: `A`, `D`, `M` or `T`.
    pub(crate) status: u8,
    pub(crate) added_and_removed: [usize; 2],
}

impl Repository {
    /// What a commit has changed against its first parent. `None` if Git no longer has it.
    pub(crate) fn patch_of(&self, commit: &ObjectId) -> Result<Option<Vec<u8>>> {
        let diff = self.command("diff-tree -p --root --no-commit-id --diff-merges=first-parent");
        Ok(diff.arg(commit).arg("--").try_output()?)
    }

    /// The files of [`patch`](Self::patch).
    pub(crate) fn stat(
        &self,
        old: impl AsRef<[u8]>,
        new: Option<&ObjectId>,
    ) -> Result<Vec<FileStat>> {
        let diff = self.command("diff --raw --numstat -z --no-renames --no-ext-diff --no-textconv");
        let listing = diff.arg(old).args(new).arg("--").output()?;
        let (mut fields, mut statuses, mut stats) = (fields(&listing), HashMap::new(), Vec::new());
        while let Some(field) = fields.next() {
            if let [b':', .., status] = field {
                statuses.extend(fields.next().map(|path| (path, *status)));
            } else if let [added, removed, path] = field.splitn_str(3, "\t").collect::<Vec<_>>()[..]
            {
                let number = |text: &[u8]| text.to_str_lossy().parse().unwrap_or(0);
                stats.push(FileStat {
                    path: RepoPath::recorded(path),
                    status: statuses.get(path).copied().unwrap_or(b'M'),
                    added_and_removed: [added, removed].map(number),
                });
            }
        }
        Ok(stats)
    }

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
