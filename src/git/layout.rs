//! Where Git finds the parts of a repository, given its options and the environment.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::fs::MetadataExt as _;
use std::path::{Path, PathBuf};
use std::{env, fs};

use super::{Config, ObjectId, Repository, index, refs};
use crate::repo::discover::common_dir_of;
use crate::repo::paths::RepoPaths;
use crate::{Error, ErrorKind, Result, printable, sys};

/// Absolute paths, without symlinks.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Layout {
    pub(crate) git_dir: PathBuf,
    pub(crate) common_dir: PathBuf,
    pub(crate) index: PathBuf,
    pub(crate) hooks: HooksFolder,
    /// `None` in a bare repository.
    pub(crate) top: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct HooksFolder(pub(super) PathBuf);

impl HooksFolder {
    pub(crate) fn at(folder: PathBuf) -> Self {
        Self(folder)
    }

    /// Starts Git only if `core.hooksPath` has to be expanded.
    pub(crate) fn of(repo: &RepoPaths, git: &Repository, config: &Config) -> Result<Self> {
        if config.get("core.hookspath")?.is_some()
            && let Some(layout) = git.layout()?
        {
            return Ok(layout.hooks);
        }
        Ok(Self(repo.common_dir.clone().unwrap_or_default().join("hooks")))
    }

    /// Whether Git may run something for this event. Newer Git can also name hooks in its config.
    pub(crate) fn may_run(&self, event: &str, config: &Config) -> Result<bool> {
        Ok(self.has(event) || config.has_any("hook", "event")?)
    }

    pub(crate) fn has(&self, event: &str) -> bool {
        sys::fs::is_executable_file(&self.0.join(event))
    }
}

impl Layout {
    /// Whether a bisection that leaves the working tree alone is under way.
    pub(crate) fn bisects_without_checkout(&self, git: &Repository) -> Result<bool> {
        if refs::uses_reftable(&self.git_dir) {
            return Ok(git.resolve("BISECT_HEAD")?.is_some());
        }
        Ok(self.git_dir.join("BISECT_HEAD").exists())
    }
}

pub(crate) fn config_file(common_dir: &Path) -> PathBuf {
    common_dir.join("config")
}

/// Whether `file` is the config of a repository, whose Git directory is `folder`.
pub(crate) fn is_repository_config(file: &Path, folder: &Path) -> bool {
    file.ends_with("config") && refs::head_file(folder).is_file() && folder.join("refs").is_dir()
}

impl Repository {
    /// The checkout that Git is sure to find by walking up from its folder, if it takes any. This
    /// spares a read from starting Git twice.
    pub(crate) fn plain_checkout(&self) -> Option<RepoPaths> {
        let folder =
            fs::canonicalize(self.locate(b".")).ok().filter(|_| self.is_found_by_folder())?;
        let repo = RepoPaths::find(&folder).ok()?;
        let head = fs::read(refs::head_file(repo.git_dir.as_deref()?)).ok()?;
        let mut on_the_way = folder.ancestors().take_while(|&folder| folder != repo.root());
        let is_sure = !on_the_way.any(|folder| refs::head_file(folder).exists())
            && (head.starts_with(b"ref: refs/") || ObjectId::parse(&head).is_some());
        is_sure.then_some(repo)
    }

    /// The layout of such a checkout, if it is the user's own and no setting moves a part of it.
    pub(crate) fn plain_layout(&self) -> Option<Layout> {
        let has_only_folders = self.globals().chunks(2).all(|option| option[0] == "-C");
        // Git would refuse one that is past a ceiling.
        let has_ceiling = env::var_os("GIT_CEILING_DIRECTORIES").is_some();
        let repo = self.plain_checkout().filter(|_| has_only_folders && !has_ceiling)?;
        let git_dir = fs::canonicalize(repo.git_dir.as_ref()?).ok()?;
        let (top, common_dir) =
            (repo.root().to_owned(), fs::canonicalize(repo.common_dir.as_ref()?).ok()?);
        let is_own = |path: &Path| {
            path.symlink_metadata().is_ok_and(|found| found.uid() == sys::host::user())
        };
        let index = index::path(&git_dir);
        ([&top, &top.join(".git"), &git_dir].iter().all(|path| is_own(path))
            && !index.is_symlink())
        .then_some(())?;
        let config = Config::of(repo.chain.own()).ok()?;
        let is_unset = |key| config.get(key).is_ok_and(|value| value.is_none());
        // The last is only there if Git has taken it for a repository.
        (is_unset("core.worktree")
            && is_unset("core.hookspath")
            && config.is_off("core.bare").ok()?)
        .then_some(())?;
        Some(Layout {
            hooks: HooksFolder(common_dir.join("hooks")),
            git_dir,
            common_dir,
            index,
            top: Some(top),
        })
    }

    /// `None` where Git finds no repository that it would use.
    pub(crate) fn layout(&self) -> Result<Option<Layout>> {
        // In a bare repository Git prints the earlier answers, and then fails on the last.
        let questions: [&[&str]; 4] = [
            &["--git-dir"],
            &["--git-path", "index"],
            &["--git-path", "hooks"],
            &["--show-toplevel"],
        ];
        let ask = |questions: &[&str]| -> Result<Vec<u8>> {
            let mut command = self.command("rev-parse --path-format=absolute").args(questions);
            let output = command.run()?;
            match output.status.code() {
                Some(_) => Ok(output.stdout),
                None => Err(command.failure(output.status.to_string().into_bytes()).into()),
            }
        };
        let all = ask(&questions.concat())?;
        let mut answers: Vec<Vec<u8>> =
            all.split_inclusive(|&byte| byte == b'\n').map(<[u8]>::to_vec).collect();
        if answers.len() > questions.len() || answers.iter().any(|answer| !answer.starts_with(b"/"))
        {
            // A path holds a line break.
            answers = questions.iter().map(|question| ask(question)).collect::<Result<_>>()?;
        }
        if answers.len() == 2 || answers.get(2).is_some_and(Vec::is_empty) {
            // Git cannot spell an empty `core.hooksPath`, and then looks for hooks in the root.
            answers.splice(2.., [b"/\n".to_vec(), ask(questions[3])?]);
        }
        let mut paths = answers
            .iter()
            .map(|answer| Some(PathBuf::from(OsStr::from_bytes(answer.strip_suffix(b"\n")?))));
        let mut next = || paths.next().flatten();
        let (Some(git_dir), Some(index), Some(hooks)) = (next(), next(), next()) else {
            return Ok(None);
        };
        if !git_dir.is_absolute() {
            let message = format!("{} is too old to be guarded", printable::path(self.program()));
            return Err(Error::new(ErrorKind::Usage, message, "Install Git 2.36 or newer."));
        }
        let common_dir = match env::var_os("GIT_COMMON_DIR") {
            Some(folder) => self.locate(folder.as_bytes()),
            None => common_dir_of(&git_dir),
        };
        let common_dir =
            fs::canonicalize(&common_dir).map_err(|error| Error::lookup(&common_dir, error))?;
        Ok(Some(Layout { git_dir, common_dir, index, hooks: HooksFolder(hooks), top: next() }))
    }
}
