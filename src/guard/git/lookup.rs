//! Answers the classifier's questions about the repository that a command line addresses.
//!
//! Nothing is looked up until it is needed, so a plain read starts no process but its own.

use std::cell::OnceCell;
use std::ffi::OsString;

use super::classify::{Context, Meaning};
use super::subcommands::Facts;
use crate::git::{Config, Layout, Repository, refs};
use crate::{Error, ErrorKind, Result};

pub(super) struct Lookup {
    pub(super) git: Repository,
    layout: OnceCell<Option<Layout>>,
    config: OnceCell<Config>,
    /// The first question that could not be put to Git. A decision that followed it is void.
    failure: OnceCell<Error>,
}

impl Lookup {
    pub(super) fn new(git: Repository) -> Self {
        Self { git, layout: OnceCell::new(), config: OnceCell::new(), failure: OnceCell::new() }
    }

    /// `None` where Git finds no repository that it would use.
    pub(super) fn layout(&self) -> Option<&Layout> {
        self.layout
            .get_or_init(|| self.git.plain_layout().or_else(|| self.note(self.git.layout())?))
            .as_ref()
    }

    /// Fails if a question went unanswered.
    pub(super) fn finish(self) -> Result<()> {
        self.failure.into_inner().map_or(Ok(()), Err)
    }

    fn note<T>(&self, answer: Result<T>) -> Option<T> {
        answer.map_err(|error| self.failure.set(error)).ok()
    }

    /// A config that Git cannot read is Git's to report, when it refuses the command itself.
    fn setting<'a, T: Default>(&'a self, read: impl FnOnce(&'a Config) -> Result<T>) -> T {
        let git_dir = || self.layout().map(|layout| layout.git_dir.as_path());
        match read(self.config.get_or_init(|| Config::seen_by(&self.git, git_dir()))) {
            Err(error) if error.kind() == ErrorKind::Invalid => T::default(),
            answer => self.note(answer).unwrap_or_default(),
        }
    }

    fn resolves(&self, revision: &[u8]) -> bool {
        self.note(self.git.resolve(revision)).flatten().is_some()
    }
}

impl Facts for Lookup {
    fn has_hook(&self, name: &str) -> bool {
        self.layout()
            .is_some_and(|layout| self.setting(|config| layout.hooks.may_run(name, config)))
    }

    fn is_branch_or_path(&self, name: &[u8]) -> bool {
        name == b"-"
            || self.layout().is_some_and(|layout| refs::is_loose_branch(&layout.common_dir, name))
            || self.git.locate(name).symlink_metadata().is_ok()
            || self.resolves(name)
    }

    fn is_file(&self, path: &[u8]) -> bool {
        let path = self.git.locate(path).canonicalize().ok().filter(|path| path.is_file());
        path.is_some_and(|path| {
            self.layout()
                .and_then(|layout| layout.top.as_ref())
                .is_some_and(|top| path.starts_with(top))
        })
    }

    fn is_on(&self, key: &str) -> bool {
        // Some keys that are otherwise true or false also take the word `never`.
        self.setting(|config| Ok(config.is_on(key)? && config.get(key)? != Some(b"never")))
    }

    fn bisects_without_checkout(&self) -> bool {
        let answer = self.layout().map(|layout| layout.bisects_without_checkout(&self.git));
        answer.and_then(|answer| self.note(answer)).unwrap_or_default()
    }

    fn current_branch_has_upstream(&self) -> bool {
        self.resolves(b"@{upstream}")
    }
}

impl Context for Lookup {
    fn meaning(&self, name: &[u8]) -> Meaning {
        if self.setting(|config| config.list("interlock.unguarded")).contains(&name) {
            return Meaning::Unguarded;
        }
        if self.note(self.git.has_subcommand(name)).unwrap_or_default() {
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
        Self::new(self.git.with_globals(globals))
    }
}
