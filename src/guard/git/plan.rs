//! Turns a command line into the folders to hold while it runs.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

use super::classify::classify;
use super::command_line::CommandLine;
use super::lookup::Lookup;
use super::need::{ConfigFile, Invocation, Need, Reach, Work};
use super::reach;
use crate::barrier::{Level, config_lane};
use crate::git::{Layout, Repository, index, is_repository_config};
use crate::repo::discover::Chain;
use crate::{Result, printable};

#[derive(Debug, PartialEq)]
pub(super) enum Plan {
    AsItIs,
    /// A read that must leave the index alone. Some need a stand-in for that of this Git directory.
    Read {
        shielded: Option<PathBuf>,
    },
    /// `git status`, in this folder: where someone looks after an interrupted change.
    Status {
        folder: PathBuf,
        may_refresh: bool,
    },
    Guarded(Box<LockPlan>),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct LockPlan {
    pub(super) checkout: PathBuf,
    pub(super) level: Option<Level>,
    pub(super) extras: Vec<(PathBuf, Level)>,
    /// Each index that the command may lock, after its Git directory.
    pub(super) indexes: Vec<(PathBuf, PathBuf)>,
    pub(super) reads_input: bool,
    pub(super) layout: Option<Layout>,
    /// The user's global options.
    pub(super) globals: Vec<OsString>,
    /// As in [`Need`].
    pub(super) invocation: Option<Invocation>,
    /// One for each other worktree that a script may remove. Those are among the `extras`.
    pub(super) removals: Vec<LockPlan>,
}

impl Plan {
    pub(super) fn of(git: &Repository, words: &[OsString]) -> Result<Self> {
        let Some(line) = CommandLine::parse(words) else {
            return Ok(Self::AsItIs);
        };
        let lookup = Lookup::new(git.with_globals(line.globals));
        let need = classify(&line, &lookup);
        let is_status = |typed: &Invocation| typed.is("status") && typed.globals.is_empty();
        let plan = match need.work {
            _ if need.drops_refs || !need.takes_no_lock() => {
                lock_plan(&need, &lookup)?.map_or(Self::AsItIs, |locks| Self::Guarded(locks.into()))
            }
            Work::Neither => Self::AsItIs,
            Work::Status if need.invocation.as_ref().is_some_and(is_status) => Self::Status {
                folder: lookup.git.locate(b"."),
                may_refresh: lookup.git.plain_checkout().is_some(),
            },
            Work::Diff if env::var_os("GIT_INDEX_FILE").is_none() => {
                let git_dir = || Some(lookup.layout()?.git_dir.clone());
                Self::Read {
                    shielded: lookup.git.plain_checkout().map_or_else(git_dir, |repo| repo.git_dir),
                }
            }
            _ => Self::Read { shielded: None },
        };
        tracing::info!(
            subcommand = printable::text(line.subcommand),
            guard = plan.describe(),
            "plan git"
        );
        lookup.finish().map(|()| plan)
    }

    /// For the log, which must not get the arguments.
    fn describe(&self) -> String {
        match self {
            Self::AsItIs => "none".into(),
            Self::Read { .. } | Self::Status { .. } => "read".into(),
            Self::Guarded(locks) => locks.level.map_or("refs".into(), |level| format!("{level:?}")),
        }
    }
}

/// `None` where there is nothing to hold, as outside a repository.
fn lock_plan(need: &Need, lookup: &Lookup) -> Result<Option<LockPlan>> {
    let lane = need.config.as_ref().and_then(|file| lane_of(file, lookup));
    let layout = lookup.layout();
    let Some(checkout) =
        layout.map(|layout| layout.top.as_ref().unwrap_or(&layout.git_dir)).or(lane.as_ref())
    else {
        return Ok(None);
    };
    let mut locks = LockPlan {
        checkout: checkout.clone(),
        level: None,
        extras: Vec::from_iter(lane.map(|lane| (lane, Level::Index))),
        indexes: Vec::new(),
        reads_input: need.reads_input,
        layout: layout.cloned(),
        globals: lookup.git.globals().to_vec(),
        invocation: need.invocation.clone(),
        removals: Vec::new(),
    };
    match (&need.work, layout) {
        (Work::Index, Some(layout)) => locks.take_index(layout, Level::Index),
        (Work::Tree(Reach::All), Some(layout)) => locks.take_index(layout, Level::Deep),
        (Work::Tree(reach), Some(layout)) => {
            locks.take_index(layout, Level::Bulk);
            if let Some(top) = layout.top.as_deref().filter(|_| *reach != Reach::None) {
                locks.take_nested(lookup, top, reach)?;
            }
        }
        (Work::OtherTree(name), Some(layout)) => {
            if let Some(target) = reach::worktree(lookup, layout, name) {
                (locks.checkout, locks.level) = (target, Some(Level::Deep));
            }
        }
        _ => {}
    }
    if let Some(layout) = layout.filter(|_| locks.level.is_some()) {
        locks.take_removed(lookup, layout, &need.removes);
    }
    Ok(Some(locks))
}

impl LockPlan {
    fn take_removed(&mut self, lookup: &Lookup, layout: &Layout, names: &[Vec<u8>]) {
        // An alias runs in the top folder, and a program where it was typed.
        let from_top =
            |name: &[u8]| [self.checkout.as_os_str().as_encoded_bytes(), b"/", name].concat();
        let names = names.iter().flat_map(|name| [name.clone(), from_top(name)]);
        let targets: BTreeSet<PathBuf> =
            names.filter_map(|name| reach::worktree(lookup, layout, &name)).collect();
        let arguments = vec!["remove".into(), "--force".into()];
        let invocation =
            Some(Invocation { globals: Vec::new(), subcommand: b"worktree".into(), arguments });
        let removal = Self {
            level: Some(Level::Deep),
            extras: Vec::new(),
            indexes: Vec::new(),
            invocation,
            ..self.clone()
        };
        for checkout in targets.into_iter().filter(|target| *target != removal.checkout) {
            self.extras.push((checkout.clone(), Level::Deep));
            self.removals.push(Self { checkout, ..removal.clone() });
        }
    }

    /// The Git directory is held too, because several working trees can be given the same one.
    fn take_index(&mut self, layout: &Layout, level: Level) {
        self.level = layout.top.as_ref().map(|_| level);
        self.extras.push((layout.git_dir.clone(), Level::Index));
        self.indexes.push((layout.git_dir.clone(), layout.index.clone()));
    }

    fn take_nested(&mut self, lookup: &Lookup, top: &Path, reach: &Reach) -> Result<()> {
        let mut nested = reach::submodules(lookup, top)?;
        if let Reach::Within(paths) = reach {
            nested.extend(
                paths
                    .iter()
                    .flat_map(|path| reach::checkouts_within(&lookup.git.locate(path), top)),
            );
        }
        nested.sort();
        // One that is inside another is held through it.
        nested.dedup_by(|inner, outer| inner.starts_with(outer));
        for checkout in nested {
            let git_dir = Chain::find(&checkout)?
                .own()
                .git_dir()
                .ok()
                .flatten()
                .filter(|git_dir| git_dir.is_dir());
            self.indexes.extend(git_dir.map(|git_dir| (git_dir.clone(), index::path(&git_dir))));
            self.extras.push((checkout, Level::Deep));
        }
        Ok(())
    }
}

/// The folder that stands for a config file.
fn lane_of(file: &ConfigFile, lookup: &Lookup) -> Option<PathBuf> {
    let file = match file {
        ConfigFile::Repository => return Some(config_lane(&lookup.layout()?.common_dir)),
        ConfigFile::Named(name) => lookup.git.locate(name),
        ConfigFile::User => env::var_os("GIT_CONFIG_GLOBAL")
            .map(PathBuf::from)
            .or_else(|| Some(env::home_dir()?.join(".gitconfig")))?,
    };
    let folder = fs::canonicalize(std::path::absolute(&file).ok()?.parent()?).ok()?;
    Some(if is_repository_config(&file, &folder) { config_lane(&folder) } else { folder })
}
