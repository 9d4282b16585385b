//! Which files of the working tree Git tracks, ignores or would clean away.

use std::collections::HashSet;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt as _;

use super::command::{GitCommand, fields};
use super::{RepoPath, Repository};
use crate::Result;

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

    /// What `git clean` lists when given `arguments`, which must make it a dry run. The paths are
    /// relative to Git's folder. `None` if one of them cannot be read.
    pub(crate) fn clean_dry_run(&self, arguments: &[OsString]) -> Result<Option<Vec<Vec<u8>>>> {
        // It has no output for programs, so it is asked in English.
        let clean =
            self.command("clean").unlogged().args(arguments.iter().map(|word| word.as_bytes()));
        let mut clean =
            clean.configure(|process| process.env("LC_ALL", "C").env_remove("LANGUAGE"));
        // With wrong arguments it lists nothing, and the real command deletes nothing.
        let listing = clean.run()?.stdout;
        let lines = listing.split(|&byte| byte == b'\n');
        let names = lines.filter_map(|line| line.strip_prefix(b"Would remove "));
        Ok(names.map(|name| Some(gix_quote::ansi_c::undo(name.into()).ok()?.0.to_vec())).collect())
    }
}

fn paths(question: GitCommand<'_>) -> Result<Vec<RepoPath>> {
    Ok(fields(&question.output()?).map(RepoPath::recorded).collect())
}
