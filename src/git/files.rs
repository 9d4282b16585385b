//! Which files of the working tree Git tracks or ignores.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::command::{GitCommand, fields};
use super::{ObjectId, RepoPath, Repository};
use crate::Result;

/// The repository's own list of files to ignore.
pub(crate) fn exclude_file(common_dir: &Path) -> PathBuf {
    common_dir.join("info/exclude")
}

impl Repository {
    /// False also outside a repository.
    #[cfg(feature = "cli")]
    pub(crate) fn is_tracked(&self, path: &[u8]) -> Result<bool> {
        let question = self.command("--literal-pathspecs ls-files --error-unmatch --").arg(path);
        Ok(question.try_output()?.is_some())
    }

    /// The tracked and untracked files in these folders, without the ignored ones.
    pub(crate) fn files_within(&self, folders: &[Vec<u8>]) -> Result<Vec<RepoPath>> {
        let folders = folders.iter().map(|path| if path.is_empty() { b"." } else { &path[..] });
        let question = "--literal-pathspecs ls-files -z --cached --others --exclude-standard --";
        paths(self.command(question).args(folders))
    }

    /// The untracked files in `folder`, ignored or not. A nested repository is listed as a folder.
    pub(crate) fn untracked_within(&self, folder: &[u8]) -> Result<Vec<RepoPath>> {
        paths(self.command("--literal-pathspecs ls-files -z --others --").arg(folder))
    }

    /// The untracked files that the patterns in the file `list` match, in the same form.
    pub(crate) fn untracked_matching(&self, list: &str) -> Result<Vec<RepoPath>> {
        paths(self.command("ls-files -z --others --ignored --exclude-from").arg(list))
    }

    /// The topmost folders that hold only untracked files, each with a slash at its end.
    pub(crate) fn untracked_folders(&self) -> Result<Vec<RepoPath>> {
        let mut all = paths(self.command("ls-files -z --others --exclude-standard --directory"))?;
        all.retain(|path| path.ends_with(b"/"));
        Ok(all)
    }

    /// The files that may not be as `tree` has them. It does not write the index, as `git diff` would.
    pub(crate) fn files_unlike(&self, tree: &ObjectId) -> Result<Vec<RepoPath>> {
        let diff = self.command("diff-index --name-only -z --no-renames --ignore-submodules");
        paths(diff.arg(tree).arg("--"))
    }

    /// Those of `paths` that are ignored. A tracked file never is.
    pub(crate) fn ignored_among(&self, paths: &[RepoPath]) -> Result<HashSet<RepoPath>> {
        if paths.is_empty() {
            return Ok(HashSet::new());
        }
        // After `./`, a leading colon is part of the name.
        let input: Vec<u8> =
            paths.iter().flat_map(|path| [b"./", &path[..], b"\0"].concat()).collect();
        let mut question = self.command("check-ignore -z --stdin").input(&input);
        let answer = question.run()?;
        if !matches!(answer.status.code(), Some(0 | 1)) {
            return Err(question.failure(answer.stderr).into());
        }
        let listed = fields(&answer.stdout).filter_map(|path| path.strip_prefix(b"./"));
        Ok(listed.map(RepoPath::recorded).collect())
    }
}

fn paths(question: GitCommand<'_>) -> Result<Vec<RepoPath>> {
    Ok(fields(&question.output()?).map(RepoPath::recorded).collect())
}
