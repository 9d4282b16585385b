//! The repository that a command line addresses, as the real Git resolves it.
//!
//! Nothing is looked up until it is needed, so a plain read starts no process but its own.

use std::cell::OnceCell;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};
use std::{env, fs};

use super::classify::{Context, Meaning};
use super::subcommands::Facts;
use crate::git::command::Launcher;
use crate::git::config::Config;
use crate::repo::place::common_dir_of;
use crate::{Error, ErrorKind, Result, printable, sys};

pub(super) struct Repository {
    pub(super) launcher: Launcher,
    layout: OnceCell<Option<Layout>>,
    config: OnceCell<Config>,
    /// The first question that could not be put to Git. A decision that followed it is void.
    failure: OnceCell<Error>,
}

/// Absolute paths, without symlinks.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Layout {
    pub(super) git_dir: PathBuf,
    pub(super) common_dir: PathBuf,
    pub(super) index: PathBuf,
    hooks: PathBuf,
    pub(super) top: Option<PathBuf>,
}

impl Repository {
    pub(super) fn new(launcher: Launcher) -> Self {
        Self {
            launcher,
            layout: OnceCell::new(),
            config: OnceCell::new(),
            failure: OnceCell::new(),
        }
    }

    /// `None` where Git finds no repository that it would use.
    pub(super) fn layout(&self) -> Option<&Layout> {
        self.layout.get_or_init(|| self.note(self.ask_for_layout())?).as_ref()
    }

    pub(super) fn config(&self) -> &Config {
        self.config.get_or_init(|| {
            Config::seen_by(&self.launcher, self.layout().map(|layout| layout.git_dir.as_path()))
        })
    }

    /// Fails if a question went unanswered.
    pub(super) fn vouch(self) -> Result<()> {
        self.failure.into_inner().map_or(Ok(()), Err)
    }

    fn note<T>(&self, answer: Result<T>) -> Option<T> {
        answer.map_err(|error| self.failure.set(error)).ok()
    }

    /// A config that Git cannot read is Git's to report, when it refuses the command itself.
    fn setting<'a, T: Default>(&'a self, read: impl FnOnce(&'a Config) -> Result<T>) -> T {
        match read(self.config()) {
            Err(error) if error.kind() == ErrorKind::Invalid => T::default(),
            answer => self.note(answer).unwrap_or_default(),
        }
    }

    fn ask_for_layout(&self) -> Result<Option<Layout>> {
        // Git prints the earlier answers before it fails on the last, in a bare repository.
        let questions: [&[&str]; 4] = [
            &["--git-dir"],
            &["--git-path", "index"],
            &["--git-path", "hooks"],
            &["--show-toplevel"],
        ];
        let ask = |questions: &[&str]| {
            let output = self
                .launcher
                .ask(["rev-parse", "--path-format=absolute"].iter().chain(questions))?;
            match output.status.code() {
                Some(_) => Ok(output.stdout),
                None => Err(Error::new(
                    ErrorKind::Io,
                    format!("`git rev-parse` ended with {}", output.status),
                    "Run the command again.",
                )),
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
            let message =
                format!("{} is too old to be guarded", printable::path(&self.launcher.program));
            return Err(Error::new(ErrorKind::Usage, message, "Install Git 2.36 or newer."));
        }
        let common_dir = match env::var_os("GIT_COMMON_DIR") {
            Some(folder) => self.launcher.locate(folder.as_bytes()),
            None => common_dir_of(&git_dir),
        };
        let common_dir =
            fs::canonicalize(&common_dir).map_err(|error| Error::lookup(&common_dir, error))?;
        Ok(Some(Layout { git_dir, common_dir, index, hooks, top: next() }))
    }

    fn in_git_dir(&self, name: &str) -> Option<PathBuf> {
        Some(self.layout()?.git_dir.join(name))
    }

    fn is_installed(&self, name: &[u8]) -> bool {
        let listing = self.note(self.launcher.ask(["--list-cmds=main,others"]));
        listing.is_some_and(|listing| {
            listing.stdout.split(|&byte| byte == b'\n').any(|command| command == name)
        })
    }
}

impl Facts for Repository {
    fn has_hook(&self, name: &str) -> bool {
        // Newer Git can also name hooks in its config.
        self.layout().is_some_and(|layout| sys::fs::is_executable_file(&layout.hooks.join(name)))
            || self.setting(|config| config.has_any("hook", "event"))
    }

    fn is_branch_or_path(&self, name: &[u8]) -> bool {
        let reference = [b"refs/heads/", name].concat();
        let reference = Path::new(OsStr::from_bytes(&reference));
        let is_known = || {
            self.launcher.ask([
                OsStr::new("rev-parse"),
                "--verify".as_ref(),
                "--end-of-options".as_ref(),
                OsStr::from_bytes(name),
            ])
        };
        name == b"-"
            || self.layout().is_some_and(|layout| layout.common_dir.join(reference).is_file())
            || self.launcher.locate(name).symlink_metadata().is_ok()
            || self.note(is_known()).is_some_and(|output| output.status.success())
    }

    fn is_on(&self, key: &str) -> bool {
        self.setting(|config| config.is_on(key))
    }

    fn bisects_without_checkout(&self) -> bool {
        self.in_git_dir("BISECT_HEAD").is_some_and(|file| file.exists())
    }

    fn current_branch_has_upstream(&self) -> bool {
        self.note(self.launcher.ask(["rev-parse", "@{upstream}"]))
            .is_some_and(|output| output.status.success())
    }
}

impl Context for Repository {
    fn meaning(&self, name: &[u8]) -> Meaning {
        if self.setting(|config| config.list("interlock.unguarded")).contains(&name) {
            return Meaning::Unguarded;
        }
        if self.is_installed(name) {
            return Meaning::Program;
        }
        let name = String::from_utf8_lossy(name);
        let spellings =
            [format!("alias.{}", name.to_ascii_lowercase()), format!("alias.{name}.command")];
        match spellings.iter().find_map(|key| self.setting(|config| config.get(key))) {
            Some(alias) => Meaning::Alias(alias.to_vec()),
            None if self.is_on("help.autocorrect") => Meaning::Guess,
            None => Meaning::Nothing,
        }
    }

    fn with_globals(&self, globals: &[OsString]) -> Self {
        Self::new(Launcher {
            globals: [&self.launcher.globals, globals].concat(),
            ..self.launcher.clone()
        })
    }
}
