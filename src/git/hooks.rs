//! Runs a linked worktree's hooks as those of the main one run: without `GIT_DIR`.
//!
//! Git exports that variable only in a linked worktree. A hook whose tests run `git init` in a scratch
//! folder then turns the real repository bare. No option prevents that, so Git is pointed at a folder of
//! scripts, each of which drops the variable and runs the real hook. The same scripts can hand a hook
//! to another program.

use std::ffi::{OsStr, OsString};
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::fs::PermissionsExt as _;
use std::path::Path;
use std::process::{Command, Stdio};

use super::{Config, HooksFolder, ObjectId, Repository};
use crate::repo::paths::RepoPaths;
use crate::repo::state::State;
use crate::sys::{self, Durability, PendingFile};
use crate::{Error, Result, printable};

const FOLDER: &str = "hooks";
const PREAMBLE: &str = r#"#!/bin/sh
if [ -z "${GIT_WORK_TREE-}" ] && [ -f .git ]; then
    [ "${GIT_INDEX_FILE-}" != "${GIT_DIR-}/index" ] || unset GIT_INDEX_FILE
    unset GIT_DIR
fi
GIT_CONFIG_PARAMETERS=${GIT_CONFIG_PARAMETERS%\'core.hooksPath\'=*}
[ -n "$GIT_CONFIG_PARAMETERS" ] || unset GIT_CONFIG_PARAMETERS
exec "#;

impl HooksFolder {
    /// The global options that do so in the linked worktree with `git_dir`. They must come last.
    pub(crate) fn without_git_dir(&self, git_dir: &Path) -> Result<Vec<OsString>> {
        self.wrapped(git_dir, FOLDER, |name| vec![self.0.join(name).into()])
    }

    /// The same, and the hooks with these `names` are run as `PROGRAM… FOLDER NAME ARGUMENTS…`.
    pub(crate) fn handed_to(
        &self,
        git_dir: &Path,
        program: &[OsString],
        names: &[&str],
    ) -> Result<Vec<OsString>> {
        self.wrapped(git_dir, "handed-hooks", |name| match names.iter().any(|one| name == *one) {
            true => [program, &[self.0.clone().into(), name.to_owned()]].concat(),
            false => vec![self.0.join(name).into()],
        })
    }

    fn wrapped(
        &self,
        git_dir: &Path,
        folder: &str,
        command: impl Fn(&OsStr) -> Vec<OsString>,
    ) -> Result<Vec<OsString>> {
        let names = |folder: &Path| -> Vec<OsString> {
            let entries = fs::read_dir(folder).into_iter().flatten().flatten();
            let names = entries.map(|entry| entry.file_name());
            let is_hook = |name: &OsString| {
                !name.as_bytes().contains(&b'.') && sys::fs::is_executable_file(&folder.join(name))
            };
            names.filter(is_hook).collect()
        };
        let hooks = names(&self.0);
        if hooks.is_empty() {
            return Ok(Vec::new());
        }
        let folder = State::in_git_dir(git_dir).create_folder(folder)?;
        for gone in names(&folder).iter().filter(|name| !hooks.contains(name)) {
            let _ = fs::remove_file(folder.join(gone));
        }
        for name in &hooks {
            let real = bstr::join(
                " ",
                command(name).iter().map(|word| printable::shell_word(word.as_bytes())),
            );
            let (path, script) =
                (folder.join(name), [PREAMBLE.as_bytes(), &real, b" \"$@\"\n"].concat());
            if !fs::read(&path).is_ok_and(|found| found == script) {
                let set_mode =
                    |file: &fs::File| file.set_permissions(Permissions::from_mode(0o755));
                PendingFile::write_in(&folder, &[&script], Durability::Unsynced, set_mode)
                    .and_then(|file| file.replace(&path))
                    .map_err(|error| Error::state(&path, error))?;
            }
        }
        // On a disk that runs no programs, Git would skip them all.
        let option =
            ["-c".into(), OsString::from_iter(["core.hooksPath=".as_ref(), folder.as_os_str()])];
        Ok(if names(&folder).is_empty() { Vec::new() } else { option.into() })
    }
}

impl Repository {
    /// Runs one of the project's hooks, if it is there.
    pub(crate) fn hook_command(&self, name: &str, arguments: &[impl AsRef<OsStr>]) -> Command {
        let mut command = self.process();
        command.args(["hook", "run", "--ignore-missing", name, "--"]).args(arguments);
        command.stdin(Stdio::null());
        command
    }
}

/// Runs a hook in `repo`. `None` if there is no such hook.
pub(crate) fn command(repo: &RepoPaths, name: &str, arguments: &[&str]) -> Result<Option<Command>> {
    let (git, config) = (Repository::at(repo.root())?, Config::of(repo.chain.own())?);
    let hooks = HooksFolder::of(repo, &git, &config)?;
    if !hooks.may_run(name, &config)? {
        return Ok(None);
    }
    let linked = repo.git_dir.as_deref().filter(|_| repo.git_dir != repo.common_dir);
    let options = linked.map(|git_dir| hooks.without_git_dir(git_dir)).transpose()?;
    Ok(Some(git.with_globals(&options.unwrap_or_default()).hook_command(name, arguments)))
}

/// Runs the `post-checkout` hook as `git worktree add` would have.
pub(crate) fn post_checkout(repo: &RepoPaths, head: &ObjectId) -> Result<Option<Command>> {
    command(repo, "post-checkout", &[head.zero().as_str(), head.as_str(), "1"])
}
