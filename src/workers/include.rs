//! Copies into a new worktree the ignored files that it needs: those that `.worktreeinclude` lists,
//! and the hooks folder. A file is copied only if both trees ignore it, so that none gets committed.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::{Component, Path};

use super::record::as_path;
use crate::barrier::Caller;
use crate::git::command::{self, Launcher};
use crate::git::config::Config;
use crate::printable::some_of;
use crate::repo::place;
use crate::repo::site::Site;
use crate::{Error, Result};

const LIST: &str = ".worktreeinclude";

/// It can be repeated, and then overwrites its own copies.
pub(super) fn copy(source: &Site, tree: &Site, caller: &Caller) -> Result<()> {
    let mut paths = wanted(source)?;
    let mut checked_folder = None;
    // A link that the tree has in place of a folder could lead anywhere.
    paths.retain(|path| {
        let folder = tree.file(path).parent().map(Path::to_owned).unwrap_or_default();
        let is_real = checked_folder.as_ref() == Some(&folder)
            || place::resolve(&folder).is_ok_and(|real| real == folder);
        checked_folder = is_real.then_some(folder);
        is_real
    });
    let copy = |path: &[u8]| {
        copy_file(&source.file(path), &tree.file(path))
            .map_err(|error| Error::io("copy", &source.file(path), error))
    };
    // Such as husky's, which is what ignores its folder.
    let is_new_rule =
        |path: &&Vec<u8>| as_path(path).ends_with(".gitignore") && !tree.file(path).exists();
    let rules: Vec<&Vec<u8>> = paths.iter().filter(is_new_rule).collect();
    rules.iter().try_for_each(|path| copy(path))?;
    let ignored = ignored(tree, &paths)?;
    for path in rules.into_iter().filter(|&path| !ignored.contains(path)) {
        fs::remove_file(tree.file(path))
            .map_err(|error| Error::io("remove", &tree.file(path), error))?;
    }
    let (copied, left): (Vec<_>, Vec<_>) = paths.iter().partition(|&path| ignored.contains(path));
    copied.into_iter().try_for_each(|path| copy(path))?;
    if !left.is_empty() {
        caller.tell(&format!(
            "did not copy {}, which the new worktree does not ignore",
            some_of(left)
        ));
    }
    Ok(())
}

fn wanted(source: &Site) -> Result<Vec<Vec<u8>>> {
    let mut questions: Vec<Vec<OsString>> = Vec::new();
    if source.root().join(LIST).is_file() {
        questions.push(vec!["--ignored".into(), format!("--exclude-from={LIST}").into()]);
    }
    let config = Config::of(source.chain.own())?;
    let is_inside = |folder: &&Path| {
        folder.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
            && folder.file_name().is_some()
    };
    if let Some(hooks) = config.get("core.hookspath")?.map(as_path).filter(is_inside) {
        questions.push(vec![
            "--".into(),
            [":(literal)".as_ref(), hooks.as_os_str()].into_iter().collect(),
        ]);
    }
    let mut paths = Vec::new();
    for question in questions {
        let words = ["ls-files", "-z", "--others"].map(OsString::from).into_iter().chain(question);
        let listing = Launcher::at(source.root())?.feed(words, &[])?;
        // A nested repository is listed as its folder.
        let files = listing
            .split(|&byte| byte == 0)
            .filter(|path| path.last().is_some_and(|&last| last != b'/'));
        paths.extend(files.map(<[u8]>::to_vec));
    }
    paths.sort();
    paths.dedup();
    let ignored = ignored(source, &paths)?;
    paths.retain(|path| ignored.contains(path));
    Ok(paths)
}

/// A tracked file is never among them.
fn ignored(site: &Site, paths: &[Vec<u8>]) -> Result<HashSet<Vec<u8>>> {
    if paths.is_empty() {
        return Ok(HashSet::new());
    }
    // With `./`, a leading colon is part of the name.
    let input: Vec<u8> = paths.iter().flat_map(|path| [b"./", &path[..], b"\0"].concat()).collect();
    let mut command = Launcher::at(site.root())?.quiet(["check-ignore", "-z", "--stdin"]);
    command::give_input(&mut command, &input)?;
    let answer = command.output().map_err(|error| Error::spawn(command.get_program(), error))?;
    if !matches!(answer.status.code(), Some(0 | 1)) {
        return Err(super::worktree::failure("git check-ignore", &answer.stderr));
    }
    let listed = answer.stdout.split(|&byte| byte == 0).filter_map(|path| path.strip_prefix(b"./"));
    Ok(listed.map(<[u8]>::to_vec).collect())
}

fn copy_file(from: &Path, to: &Path) -> io::Result<()> {
    let copy = || {
        let found = from.symlink_metadata()?;
        to.parent().map_or(Ok(()), fs::create_dir_all)?;
        let _ = fs::remove_file(to);
        if found.is_symlink() {
            return std::os::unix::fs::symlink(fs::read_link(from)?, to);
        }
        reflink_copy::reflink_or_copy(from, to)?;
        // Build tools go by the time.
        let copy = File::open(to)?;
        copy.set_permissions(found.permissions())?;
        copy.set_modified(found.modified()?)
    };
    // A build in the source may have removed it since it was listed.
    copy().or_else(|error| if from.symlink_metadata().is_err() { Ok(()) } else { Err(error) })
}
