//! Which Git to start, and how to point it at one repository.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::process::CommandExt as _;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::program;
use crate::Result;

/// Git sets these for a hook. They would point the Git of another repository at the wrong place.
const REPOSITORY_VARIABLES: [&str; 8] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_CONFIG",
];

/// A repository as one Git program sees it, from one folder and with some global options.
#[derive(Clone, Debug)]
pub(crate) struct Repository {
    program: PathBuf,
    /// `None` keeps the caller's folder, which may be one that no longer has a path.
    folder: Option<PathBuf>,
    globals: Vec<OsString>,
    /// Whether `GIT_DIR` and its like count.
    obeys_environment: bool,
    /// An index to use in place of the repository's.
    index: Option<PathBuf>,
    /// A folder for new objects, in place of the repository's.
    objects: Option<PathBuf>,
}

impl Repository {
    /// The repository that `folder` is in, whatever the environment says.
    pub(crate) fn at(folder: &Path) -> Result<Self> {
        Ok(Self::as_typed(program::find()?, Some(folder.to_owned())).ignoring_environment())
    }

    /// The repository in `git_dir`, for questions about objects and refs only.
    pub(crate) fn at_git_dir(git_dir: &Path) -> Result<Self> {
        Ok(Self::at(git_dir)?.without_working_tree(git_dir))
    }

    /// The repository that `program` would find if a user typed it in `folder`, or else here.
    pub(crate) fn as_typed(program: PathBuf, folder: Option<PathBuf>) -> Self {
        Self {
            program,
            folder,
            globals: Vec::new(),
            obeys_environment: true,
            index: None,
            objects: None,
        }
    }

    /// The same Git at `top`, held to this directory and this index.
    pub(crate) fn pinned_to(&self, git_dir: &Path, index: &Path, top: &Path) -> Self {
        Self {
            program: self.program.clone(),
            folder: Some(top.to_owned()),
            globals: vec![option("--git-dir=", git_dir), option("--work-tree=", top)],
            obeys_environment: false,
            index: (index != super::index::path(git_dir)).then(|| index.to_owned()),
            objects: None,
        }
    }

    /// The same Git for the objects and refs in `git_dir` only.
    pub(crate) fn without_working_tree(&self, git_dir: &Path) -> Self {
        let git = Self::as_typed(self.program.clone(), Some(git_dir.to_owned()));
        git.ignoring_environment().with_globals(&[option("--git-dir=", git_dir)])
    }

    pub(crate) fn ignoring_environment(self) -> Self {
        Self { obeys_environment: false, ..self }
    }

    /// Adds options that go before the subcommand.
    pub(crate) fn with_globals(&self, globals: &[OsString]) -> Self {
        Self { globals: [&self.globals, globals].concat(), ..self.clone() }
    }

    /// The same Git, which runs none of the project's hooks.
    pub(crate) fn without_hooks(&self) -> Self {
        self.with_globals(
            &["-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"].map(OsString::from),
        )
    }

    pub(crate) fn with_index(&self, index: &Path) -> Self {
        Self { index: Some(index.to_owned()), ..self.clone() }
    }

    /// The same Git, which reads the objects in `common_dir` and writes new ones to `folder`.
    pub(crate) fn storing_in(&self, folder: &Path, common_dir: &Path) -> std::io::Result<Self> {
        std::fs::create_dir(folder.join("info"))?;
        // By way of a link, since that list cannot hold every path.
        std::os::unix::fs::symlink(common_dir.join("objects"), folder.join("real"))?;
        std::fs::write(folder.join("info/alternates"), "real\n")?;
        Ok(Self { objects: Some(folder.to_owned()), ..self.clone() })
    }

    pub(crate) fn storing_like(&self, other: &Self) -> Self {
        Self { objects: other.objects.clone(), ..self.clone() }
    }

    pub(crate) fn program(&self) -> &Path {
        &self.program
    }

    pub(crate) fn folder(&self) -> Option<&Path> {
        self.folder.as_deref()
    }

    pub(crate) fn globals(&self) -> &[OsString] {
        &self.globals
    }

    /// Whether it uses an index other than its Git directory's.
    pub(crate) fn has_own_index(&self) -> bool {
        self.index.is_some()
    }

    /// Whether Git can only find its repository by walking up from its folder.
    pub(super) fn is_found_by_folder(&self) -> bool {
        let steers = |word: &OsString| {
            ["--git-dir", "--work-tree", "--bare"]
                .iter()
                .any(|option| word.as_bytes().starts_with(option.as_bytes()))
        };
        let mut variables = REPOSITORY_VARIABLES[..4].iter();
        !self.globals.iter().any(steers) && variables.all(|name| std::env::var_os(name).is_none())
    }

    /// Where a path on the command line leads, after every `-C`.
    pub(crate) fn locate(&self, argument: &[u8]) -> PathBuf {
        let mut folder = self.folder.clone().unwrap_or_default();
        folder.extend(self.globals.windows(2).filter(|pair| pair[0] == "-C").map(|pair| &pair[1]));
        folder.join(OsStr::from_bytes(argument))
    }

    /// Git with the caller's streams and no subcommand yet.
    pub(super) fn process(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.arg0("git").args(&self.globals);
        if let Some(folder) = &self.folder {
            command.current_dir(folder);
        }
        if !self.obeys_environment {
            clear_repository_variables(&mut command);
        }
        if let Some(index) = &self.index {
            command.env("GIT_INDEX_FILE", index);
        }
        command.envs(self.objects.iter().map(|folder| ("GIT_OBJECT_DIRECTORY", folder)));
        command
    }
}

fn option(name: &str, path: &Path) -> OsString {
    [OsStr::new(name), path.as_os_str()].into_iter().collect()
}

/// Makes any Git that `command` starts find its repository from its own folder.
pub(crate) fn clear_repository_variables(command: &mut Command) {
    for variable in REPOSITORY_VARIABLES {
        command.env_remove(variable);
    }
}
