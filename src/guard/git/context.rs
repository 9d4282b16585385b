//! What the steps around one guarded Git command share.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt as _;

use super::arguments::Arguments;
use super::need::Invocation;
use super::plan::LockPlan;
use super::subcommands::{COMMIT_VALUES, STASH_VALUES};
use crate::Result;
use crate::barrier::{Level, Section};
use crate::git::{Layout, Repository, Speller, worktrees};
use crate::ownership::sweep::{Act, Sweep};
use crate::repo::paths::RepoPaths;
use crate::store::presence::parent_of;

pub(super) struct GuardContext<'a> {
    pub(super) section: &'a Section<'a>,
    pub(super) locks: &'a LockPlan,
    /// Of the working tree that the command may change, or else of its Git directory.
    pub(super) repo: RepoPaths,
    /// Git at the top of that tree.
    pub(super) git: Repository,
    pub(super) aim: Aim,
    /// Git as the user starts it, for the user's own pathspecs.
    pub(super) users_git: Repository,
    pub(super) layout: &'a Layout,
    pub(super) label: &'a str,
    pub(super) sweep: Sweep,
}

/// How the command stands to that working tree.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Aim {
    /// It is the command's own: a checkout, or a plain folder that was given a Git directory.
    Own,
    /// The command uses a folder of it, or another Git directory, as in `--work-tree=docs`.
    Borrowed,
    /// The command removes it.
    Removal,
    /// The command can change no file.
    RefsOnly,
}

impl<'a> GuardContext<'a> {
    /// `None` outside a repository.
    pub(super) fn new(
        section: &'a Section<'a>,
        locks: &'a LockPlan,
        git: &Repository,
        label: &'a str,
    ) -> Result<Option<Self>> {
        let (Some(chain), Some(layout)) = (section.found(), &locks.layout) else { return Ok(None) };
        let around = RepoPaths::of(chain.clone())?;
        let is_its_git_dir =
            around.git_dir.as_ref().map(|own| worktrees::is_same(own, &layout.git_dir));
        let is_its_top = layout.top.as_deref() == Some(around.root());
        let removes = locks
            .invocation
            .as_ref()
            .is_some_and(|typed| typed.is("worktree") && typed.scan("").verb() == b"remove");
        let users_git = git.with_globals(&locks.globals);
        let pinned = git.pinned_to(&layout.git_dir, &layout.index, around.root());
        let (aim, repo, git) = match locks.level {
            Some(_) if removes => (Aim::Removal, around, Repository::at(&locks.checkout)?),
            Some(_)
                if layout.top.as_ref() == Some(&locks.checkout) && !locks.indexes.is_empty() =>
            {
                match is_its_top && is_its_git_dir != Some(false) {
                    true => (Aim::Own, around, pinned),
                    false => (Aim::Borrowed, around.clone(), Repository::at(around.root())?),
                }
            }
            _ => {
                let repo = match is_its_git_dir {
                    Some(true) if locks.level.is_none() => around,
                    _ => RepoPaths::of_git_dir(&layout.git_dir)?,
                };
                (Aim::RefsOnly, repo, git.without_working_tree(&layout.git_dir))
            }
        };
        let act = match &locks.invocation {
            Some(typed) if typed.is("add stage commit") => Act::Commit,
            Some(typed) if typed.is("stash") => Act::Stash,
            _ => Act::Discard,
        };
        let sweep = Sweep::of(&repo, section.caller().actor.as_deref(), act)?;
        let mut context = Self { section, locks, repo, git, aim, users_git, layout, label, sweep };
        context.sweep.named = (aim != Aim::Removal).then(|| context.named_files());
        Ok(Some(context))
    }

    /// The paths that the command spells out. A misreading can only protect too much.
    fn named_files(&self) -> HashSet<Vec<u8>> {
        let Some(typed) = &self.locks.invocation else { return HashSet::new() };
        let valued = match self.sweep.act {
            Act::Commit if typed.is("commit") => COMMIT_VALUES,
            Act::Stash => STASH_VALUES,
            _ => "-e --exclude -m --message",
        };
        let file = |operand: &[u8]| {
            let from_top = [&b":/"[..], b":(top)", b":(top,literal)"];
            let from_top = from_top.iter().find_map(|magic| operand.strip_prefix(*magic));
            let plain = operand.strip_prefix(b":(literal)").unwrap_or(operand);
            from_top.map(<[u8]>::to_vec).or_else(|| self.below_top(plain))
        };
        let is_needed = self.sweep.spares_user || self.actor().and_then(parent_of).is_some();
        typed.scan(valued).operands.into_iter().filter(|_| is_needed).filter_map(file).collect()
    }

    /// The same step, for a question that leaves the user out.
    pub(super) fn among_actors(&self) -> Sweep {
        Sweep::among_actors(self.actor(), self.sweep.act)
    }

    pub(super) fn actor(&self) -> Option<&str> {
        self.section.caller().actor.as_deref()
    }

    /// Whether all edits of the tree wait for the command.
    pub(super) fn is_bulk(&self) -> bool {
        self.aim != Aim::RefsOnly && self.locks.level >= Some(Level::Bulk)
    }

    /// The command, if it is one of these built-ins, which are separated by spaces.
    pub(super) fn typed(&self, names: &str) -> Option<&'a Invocation> {
        self.locks.invocation.as_ref().filter(|typed| typed.is(names))
    }

    /// The path below the top that a path on the command line stands for.
    pub(super) fn below_top(&self, named: &[u8]) -> Option<Vec<u8>> {
        let path = std::path::absolute(self.users_git.locate(named)).ok()?;
        let physical = crate::repo::discover::resolve(path.parent()?)
            .ok()?
            .join(path.file_name().unwrap_or(OsStr::new("..")));
        let below = physical.strip_prefix(self.repo.root()).ok()?.as_os_str().as_bytes();
        Some(Speller::new(self.repo.chain.own()).spell(below))
    }
}

impl Invocation {
    pub(super) fn is(&self, names: &str) -> bool {
        super::subcommands::is_listed(names, &self.subcommand)
    }

    pub(super) fn scan(&self, valued: &str) -> Arguments<'_> {
        Arguments::scan(&self.arguments, valued)
    }

    /// The arguments, with `option` after the user's own options so that it wins.
    pub(super) fn arguments_with(&self, valued: &str, option: &str) -> Vec<OsString> {
        let mut arguments = self.arguments.clone();
        arguments.insert(self.scan(valued).end_of_options, option.into());
        arguments
    }
}
