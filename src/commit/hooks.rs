//! Runs a commit's hooks where they can see and harm only the caller's changes.
//!
//! The private tree is a temporary repository with HEAD's files and the caller's changes, staged. It
//! has the real one's objects, config, hooks and ignored files by link, and a copy of its refs. It is
//! made while nothing is held, so its HEAD is the one that the changes were chosen on, not read again.
//! So a hook sees the right branch, and may stash and reset as lint-staged does, while HEAD moves on
//! and others keep editing.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use tempfile::TempDir;

use super::{Job, tidy, tree};
use crate::apply::patching::with_conversions;
use crate::apply::{Filled, transact};
use crate::git::command::Launcher;
use crate::git::config::Config;
use crate::git::objects::{self, Blobs, Difference, Forms};
use crate::git::status::{Depth, Survey};
use crate::history::merge;
use crate::printable::some_of;
use crate::repo::site::Site;
use crate::store::operation::{Kind, Operation};
use crate::{ApplyOptions, Error, ErrorKind, Receipt, Result, sys};

const MESSAGE: &str = ".git/COMMIT_EDITMSG";

pub(super) struct Hooks {
    folder: PathBuf,
    names: Vec<&'static str>,
}

pub(super) struct PrivateTree<'a> {
    hooks: &'a Hooks,
    top: PathBuf,
    git: Launcher,
    head: Option<String>,
    /// The tree that the hooks were given.
    offered: String,
    _folder: TempDir,
}

impl Hooks {
    /// `None` if no hook would run.
    pub(super) fn find(
        site: &Site,
        git: &Launcher,
        config: &Config,
        no_verify: bool,
    ) -> Result<Option<Self>> {
        let folder = match config.surely_lacks("hookspath") {
            true => site.common_dir.clone().unwrap_or_default().join("hooks"),
            // As in Gemini CLI's shells. Git then looks in the root.
            false if config.get("core.hookspath")? == Some(b"") => "/".into(),
            false => {
                let answer =
                    git.feed(["rev-parse", "--path-format=absolute", "--git-path", "hooks"], &[])?;
                OsStr::from_bytes(answer.strip_suffix(b"\n").unwrap_or(&answer)).into()
            }
        };
        let in_config = config.has_any("hook", "event")?;
        let mut names = vec!["pre-commit", "prepare-commit-msg", "commit-msg", "post-commit"];
        names.retain(|&name| {
            !(no_verify && matches!(name, "pre-commit" | "commit-msg"))
                && (in_config || sys::fs::is_executable_file(&folder.join(name)))
        });
        Ok((!names.is_empty()).then_some(Self { folder, names }))
    }

    pub(super) fn prepare(
        &self,
        job: &Job<'_>,
        survey: &Survey,
        branch: &[u8],
        changes: &[Difference],
    ) -> Result<PrivateTree<'_>> {
        let offered = tree::write(job.git, survey.head.as_deref(), changes)?;
        let failure =
            |error| Error::io("make a private tree for the hooks in", &std::env::temp_dir(), error);
        let folder = tempfile::Builder::new()
            .prefix("interlock-commit-")
            .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
            .tempdir()
            .map_err(failure)?;
        // Some tools go by the name of the project's folder.
        let top = folder
            .path()
            .canonicalize()
            .map_err(failure)?
            .join(job.site.root().file_name().unwrap_or("tree".as_ref()));
        let refs = job.git.ask(["show-ref"])?.stdout;
        let private = top.join(".git");
        self.make_repository(job.site, &private, survey, offered.len())
            .and_then(|()| write_refs(&private, &refs, branch, survey.head.as_deref()))
            .map_err(failure)?;
        let git = Launcher { folder: Some(top.clone()), ..job.git.clone() };
        git.feed(["read-tree", "-u", "--reset", &offered], &[])?;
        for path in survey
            .ignored
            .iter()
            .map(|path| Path::new(OsStr::from_bytes(path.strip_suffix(b"/").unwrap_or(path))))
        {
            // Where the commit has a file of its own, that one counts.
            let _ = fs::create_dir_all(top.join(path.parent().unwrap_or(path)))
                .and_then(|()| symlink(job.site.root().join(path), top.join(path)));
        }
        Ok(PrivateTree {
            hooks: self,
            top,
            git,
            head: survey.head.clone(),
            offered,
            _folder: folder,
        })
    }

    fn make_repository(
        &self,
        site: &Site,
        private: &Path,
        survey: &Survey,
        oid_length: usize,
    ) -> io::Result<()> {
        let (own, common) =
            (site.git_dir.clone().unwrap_or_default(), site.common_dir.clone().unwrap_or_default());
        ["refs", "info"].iter().try_for_each(|folder| fs::create_dir_all(private.join(folder)))?;
        for shared in ["objects", "lfs", "shallow", "info/attributes"]
            .iter()
            .filter(|shared| common.join(shared).exists())
        {
            symlink(common.join(shared), private.join(shared))?;
        }
        let _ = fs::copy(own.join("info/sparse-checkout"), private.join("info/sparse-checkout"));

        // A pattern for a folder does not match the link that stands for it.
        let escaped = |text: &[u8], special: &[u8]| {
            text.iter()
                .flat_map(|&byte| {
                    special.contains(&byte).then_some(b'\\').into_iter().chain([byte])
                })
                .collect::<Vec<u8>>()
        };
        let links = survey.ignored.iter().map(|path| {
            [b"\n/", &escaped(path.strip_suffix(b"/").unwrap_or(path), b"\\*?[ ")[..]].concat()
        });
        fs::write(
            private.join("info/exclude"),
            [fs::read(common.join("info/exclude")).unwrap_or_default()]
                .into_iter()
                .chain(links)
                .collect::<Vec<_>>()
                .concat(),
        )?;

        let quoted = |path: &Path| {
            [
                &b"\""[..],
                &bstr::ByteSlice::replace(
                    &escaped(path.as_os_str().as_bytes(), b"\\\"")[..],
                    "\n",
                    "\\n",
                ),
                b"\"\n",
            ]
            .concat()
        };
        let format = if oid_length == 64 { "objectFormat = sha256\n" } else { "" };
        // The objects are the real repository's, so nothing here may prune them.
        let config: [&[u8]; 9] = [
            b"[core]\nrepositoryFormatVersion = 1\n[extensions]\npreciousObjects = true\n",
            format.as_bytes(),
            b"[include]\npath = ",
            &quoted(&common.join("config")),
            b"path = ",
            &quoted(&own.join("config.worktree")),
            b"[gc]\nauto = 0\n[maintenance]\nauto = false\n[submodule]\nrecurse = false\n",
            b"[core]\nbare = false\nfsmonitor = false\nsplitIndex = false\nhooksPath = ",
            &quoted(&self.folder),
        ];
        fs::write(private.join("config"), config.concat())
    }
}

/// Writes what `git show-ref` has listed, without the stash, and with HEAD on `branch` at `head`.
fn write_refs(private: &Path, listed: &[u8], branch: &[u8], head: Option<&str>) -> io::Result<()> {
    let ending = [b" ", branch, b"\n"].concat();
    let mut refs: Vec<u8> = listed
        .split_inclusive(|&byte| byte == b'\n')
        .filter(|line| !line.ends_with(b" refs/stash\n") && !line.ends_with(&ending))
        .flatten()
        .copied()
        .collect();
    let target = match head {
        Some(head) if branch.is_empty() => [head.as_bytes(), b"\n"].concat(),
        _ => {
            refs.extend(head.into_iter().flat_map(|head| [head.as_bytes(), &ending].concat()));
            [b"ref:", &ending[..]].concat()
        }
    };
    fs::write(private.join("packed-refs"), refs)?;
    fs::write(private.join("HEAD"), target)
}

impl PrivateTree<'_> {
    /// Runs the hooks that come before a commit, and returns what they left staged.
    pub(super) fn run_before(
        &self,
        job: &Job<'_>,
        message: &mut Vec<u8>,
    ) -> Result<Vec<Difference>> {
        let file = self.top.join(MESSAGE);
        let failure = |error| Error::io("pass the message through", &file, error);
        fs::write(&file, &message).map_err(failure)?;
        let hooks: [(&str, &[&str]); 3] = [
            ("pre-commit", &[]),
            ("prepare-commit-msg", &[MESSAGE, "message"]),
            ("commit-msg", &[MESSAGE]),
        ];
        let verdict =
            hooks.into_iter().try_for_each(|(name, arguments)| self.run(job, name, arguments));
        let staged = objects::text(&self.git.feed(["write-tree"], &[])?);
        // Also after a refusal: some formatters refuse so that their work gets looked at.
        self.merge_back(job, &staged)?;
        verdict?;
        *message = tidy(&fs::read(&file).map_err(failure)?)?;
        objects::differences(job.git, self.head.as_deref(), &staged)
    }

    /// The changes on top of `head`, which may have moved since the hooks started.
    pub(super) fn rebase(
        &self,
        git: &Launcher,
        changes: Vec<Difference>,
        head: Option<&str>,
    ) -> Result<Vec<Difference>> {
        match head.filter(|&head| Some(head) != self.head.as_deref()) {
            Some(head) => {
                super::rebase(git, changes, &objects::differences(git, self.head.as_deref(), head)?)
            }
            None => Ok(changes),
        }
    }

    /// As in Git, this hook cannot fail the commit.
    pub(super) fn run_after(&self, job: &Job<'_>, commit: &str) {
        if self.hooks.names.contains(&"post-commit") {
            let steps: [&[&str]; 2] =
                [&["update-ref", "HEAD", commit], &["read-tree", "-u", "--reset", commit]];
            let quietly = |step: &[&str]| {
                self.git.feed(["-c", "core.hooksPath=/dev/null"].iter().chain(step), &[]).map(drop)
            };
            let _ = steps
                .into_iter()
                .try_for_each(quietly)
                .and_then(|()| self.run(job, "post-commit", &[]));
        }
    }

    fn run(&self, job: &Job<'_>, name: &str, arguments: &[&str]) -> Result<()> {
        if !self.hooks.names.contains(&name) {
            return Ok(());
        }
        let mut command = self.git.command();
        command
            .args(["hook", "run", "--ignore-missing", name, "--"])
            .args(arguments)
            .stdin(std::process::Stdio::null())
            .stdout(io::stderr());
        command
            .env("GIT_EDITOR", ":")
            .env("PWD", &self.top)
            .env("INTERLOCK_ROOT", job.site.root())
            .env_remove("INTERLOCK_ACTOR");
        match command.status().map_err(|error| Error::spawn(command.get_program(), error))? {
            status if status.success() => Ok(()),
            status => Err(Error::new(
                ErrorKind::HookFailed,
                format!("the {name} hook ended with {status}; nothing was committed"),
                "Mend what it reports, then commit again.",
            )),
        }
    }

    /// Makes to the real files the changes that the hooks made to the private ones.
    fn merge_back(&self, job: &Job<'_>, staged: &str) -> Result<()> {
        let private = Site::find(&self.top)?;
        let mut changed: Vec<_> = objects::differences(job.git, Some(&self.offered), staged)?
            .into_iter()
            .map(|(path, old, _)| (path, old))
            .collect();
        for file in Survey::take(&self.git, Depth::Tracked)?
            .files
            .into_iter()
            .filter(|file| file.is_unstaged && !file.is_submodule())
        {
            if changed.iter().all(|(path, _)| *path != file.path) {
                changed.push((file.path, file.index.first().cloned()));
            }
        }
        if changed.is_empty() {
            return Ok(());
        }
        let (blobs, mut overlapping) =
            (Blobs::read(job.git, changed.iter().filter_map(|(_, old)| old.as_ref()))?, Vec::new());
        let paths = changed.iter().map(|(path, _)| path.clone()).collect();
        transact(
            job.request,
            job.site,
            paths,
            &ApplyOptions::new(),
            || blake3::hash(&[]),
            |draft| {
                overlapping.clear();
                with_conversions(job.site, |conversions| {
                    let mut forms = Forms(conversions);
                    changed.iter().try_for_each(|(path, old)| {
                        let offered = blobs
                            .file(old.as_ref())
                            .map(|old| forms.for_disk(path, old))
                            .transpose()?;
                        match merge(
                            offered.as_ref(),
                            draft.current(path)?.as_ref(),
                            objects::read(&private, path)?.as_ref(),
                        ) {
                            Some(merged) => draft.set(path, merged.as_ref())?,
                            None => overlapping.push(path),
                        }
                        Ok(())
                    })
                })?;
                Ok(match draft.changes().is_empty() {
                    true => Filled::Answer(Receipt::new(draft.id(), Vec::new())),
                    false => Filled::Commit(Operation::new(
                        Kind::Edit,
                        "changes by the commit's hooks",
                        job.site,
                        &job.request.caller,
                    )),
                })
            },
        )?;
        if !overlapping.is_empty() {
            job.request.caller.tell(&format!("the hooks' changes of {} overlap newer changes, so those files were left as they are", some_of(overlapping)));
        }
        Ok(())
    }
}
