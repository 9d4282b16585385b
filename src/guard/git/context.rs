//! What the steps around one guarded Git command share.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt as _;

use super::need::Invocation;
use super::plan::LockPlan;
use crate::Result;
use crate::barrier::Section;
use crate::git::{Layout, Repository};
use crate::repo::paths::RepoPaths;

pub(super) struct GuardContext<'a> {
    pub(super) section: &'a Section<'a>,
    /// Of the working tree that the command changes.
    pub(super) repo: RepoPaths,
    /// Git at the top of that tree.
    pub(super) git: Repository,
    /// Git as the user starts it, for the user's own pathspecs.
    pub(super) users_git: Repository,
    pub(super) layout: &'a Layout,
    pub(super) label: &'a str,
}

impl<'a> GuardContext<'a> {
    /// `None` where the command has no working tree whose work could be lost.
    pub(super) fn new(
        section: &'a Section<'a>,
        locks: &'a LockPlan,
        git: &Repository,
        label: &'a str,
    ) -> Result<Option<Self>> {
        let (Some(chain), Some(layout)) = (section.found(), &locks.layout) else { return Ok(None) };
        let repo = RepoPaths::of(chain.clone())?;
        let users_git = git.with_globals(&locks.globals);
        let git = if layout.top.as_ref() == Some(&locks.checkout) {
            git.pinned_to(layout, &locks.checkout)
        } else if locks.level.is_some() {
            Repository::at(&locks.checkout)?
        } else {
            return Ok(None);
        };
        // A tree that is given its Git directory by option may be any folder of another checkout.
        Ok((repo.root() == locks.checkout).then_some(Self {
            section,
            repo,
            git,
            users_git,
            layout,
            label,
        }))
    }

    pub(super) fn actor(&self) -> Option<&str> {
        self.section.caller().actor.as_deref()
    }

    /// Git for after the command, which may have removed the tree.
    pub(super) fn git_afterwards(&self) -> Repository {
        if self.repo.root().exists() {
            return self.git.clone();
        }
        self.git.without_working_tree(&self.layout.common_dir)
    }

    /// The path below the top that a path on the command line stands for.
    pub(super) fn below_top(&self, named: &[u8]) -> Option<Vec<u8>> {
        let path = std::path::absolute(self.users_git.locate(named)).ok()?;
        let physical = crate::repo::discover::resolve(path.parent()?)
            .ok()?
            .join(path.file_name().unwrap_or(OsStr::new("..")));
        let physical = if physical.ends_with("..") {
            crate::repo::discover::resolve(&physical).ok()?
        } else {
            physical
        };
        let below = physical.strip_prefix(self.repo.root()).ok()?.as_os_str().as_bytes();
        Some([below, if named.ends_with(b"/") && !below.is_empty() { b"/" } else { b"" }].concat())
    }
}

impl Invocation {
    /// The arguments, with `options` after the user's own options so that they win.
    pub(super) fn arguments_with(&self, options: &[&str]) -> Vec<OsString> {
        let end =
            self.arguments.iter().position(|word| word == "--").unwrap_or(self.arguments.len());
        let (before, after) = self.arguments.split_at(end);
        before
            .iter()
            .cloned()
            .chain(options.iter().map(OsString::from))
            .chain(after.iter().cloned())
            .collect()
    }
}
