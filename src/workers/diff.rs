//! All that a worker has changed, committed or not.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt as _;

use super::record::{Verdict, as_path};
use super::{Registry, worktree};
use crate::git::command::Launcher;
use crate::git::objects;
use crate::git::status::{Depth, Survey};
use crate::{Error, Result};

const DIFF: &str =
    "diff --no-color --no-ext-diff --no-textconv --binary --src-prefix=a/ --dst-prefix=b/";

pub(crate) fn of(registry: &Registry, id: &str) -> Result<Vec<u8>> {
    let record = registry.find_holder(id)?;
    let diff = |git: &Launcher, ends: &[&str]| {
        git.feed(DIFF.split(' ').chain(ends.iter().copied()).chain(["--"]), &[])
    };
    match record.verdict().filter(|_| record.held().is_none()) {
        Some(Verdict::Landed(merge) | Verdict::Contained(Some(merge))) => {
            return diff(&registry.git()?, &[&format!("{merge}^"), merge]);
        }
        Some(Verdict::Contained(None)) => return Ok(Vec::new()),
        _ => {}
    }
    let tree = record.require_tree("compare")?;
    let site = worktree::at(registry, as_path(&tree.path))?
        .filter(|site| !worktree::was_never_filled(site));
    let mut git = site.as_ref().map_or_else(|| registry.git(), |site| Launcher::at(site.root()))?;
    let Some(tip) = objects::resolve(&git, if site.is_some() { b"HEAD" } else { &tree.branch })?
    else {
        return Ok(Vec::new());
    };
    let mut others = Vec::new();
    for name in tree.target.iter().chain([&tree.from]) {
        others.extend(objects::resolve(&git, name)?);
    }
    let question = ["merge-base", &tip].into_iter().chain(others.iter().map(String::as_str));
    let base = objects::text(&git.feed(question, &[])?);
    let Some(git_dir) = site.and_then(|site| site.git_dir) else {
        return diff(&git, &[&base, &tip]);
    };

    // The worker's own index stays as it is. Git trusts an entry only if it is older than the index.
    let copy = || {
        let (folder, index) = (tempfile::tempdir()?, git_dir.join("index"));
        let written = index.metadata()?.modified()?;
        fs::copy(&index, folder.path().join("index"))?;
        File::open(folder.path().join("index"))?.set_modified(written).map(|()| folder)
    };
    let folder = copy().map_err(|error| Error::io("copy the index in", &git_dir, error))?;
    git.index = Some(folder.path().join("index"));
    let survey = Survey::take(&git, Depth::Untracked)?;
    let untracked = survey.files.iter().filter(|file| file.is_untracked);
    let names: Vec<u8> = untracked.flat_map(|file| [&file.path[..], b"\0"].concat()).collect();
    if !names.is_empty() {
        let words =
            b"--literal-pathspecs add --intent-to-add --pathspec-from-file=- --pathspec-file-nul";
        git.feed(words.split(|&byte| byte == b' ').map(OsStr::from_bytes), &names)?;
    }
    diff(&git, &[&base])
}
