//! Removes a worker's worktree and branch.
//!
//! **Invariant:** what goes is on another branch, has landed, is ignored, or is in a checkpoint. The check and the
//! removal are one bulk change of the worktree, under the repository's lock, so two removals cannot
//! each count on the other's branch. The folder leaves its place in one rename. A removal that is
//! killed leaves a whole worktree or none, and the next one tidies the rest.

use std::fs::{self, File};
use std::io::ErrorKind::NotFound;
use std::os::unix::ffi::OsStrExt as _;
use std::path::PathBuf;
use std::time::Duration;

use super::prepared::Prepared;
use super::record::{Entry, Holding, Record, Tree, Verdict, as_path};
use super::registry::Role;
use super::{Registry, Worker, contained, control, external, survivors, worktree};
use crate::barrier::{Guard, Level, config_lane};
use crate::git::{ObjectId, RefName, Repository, program, worktrees};
use crate::guard::git::Git;
use crate::guard::in_use::{self, Expendable};
use crate::guard::losses::Meaning;
use crate::guard::safeguard::{Effects, Safeguard};
use crate::history::checkpoint::capture::Scope;
use crate::history::checkpoint::commits::Refs;
use crate::repo::paths::RepoPaths;
use crate::state::task::Cancel;
use crate::store::operation::Kind;
use crate::sys::{disk, life};
use crate::{Error, ErrorKind, Result, printable};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Manner {
    Careful,
    /// The same, for a hook: its shell and its agent are on their way out of the worktree.
    Leaving,
    /// Cancels the worker, and saves what it would otherwise refuse for.
    Forced,
}

pub(crate) fn remove(registry: &Registry, id: &str, manner: Manner) -> Result<Worker> {
    let mut record = external::adopt(registry, registry.find_holder(id)?)?;
    if manner == Manner::Forced {
        record = control::stop(registry, record, &Cancel::default())?;
    }
    let (record, _role) = begin(registry, &record)?;
    clear_away(registry, &record, manner)?;
    Worker::of(registry, &registry.update(record.id, |record| record.dismissed = true)?)
}

/// Removes those that have ended and whose work has landed. Of the external ones, that is only those
/// which `land` has landed. One that is in use is left, with a notice.
pub(crate) fn remove_landed(registry: &Registry) -> Result<Vec<Worker>> {
    let mut removed = Vec::new();
    for record in registry.look_at_all(registry.read(|table| table.listed(0))?)? {
        let is_meant = !record.is_live() && (!record.is_external() || record.has_landed());
        let Some(tree) = record.held().filter(|_| is_meant) else { continue };
        let tips = tips(registry, tree)?;
        if landed(registry, &record, &tips)? == tips {
            match remove(registry, &record.id.to_string(), Manner::Careful) {
                Err(error) if error.kind() == ErrorKind::InUse => {
                    registry.caller.tell(&error.to_string())
                }
                worker => removed.push(worker?),
            }
        }
    }
    Ok(removed)
}

/// The commits of its branch and of its worktree's HEAD.
fn tips(registry: &Registry, tree: &Tree) -> Result<Vec<ObjectId>> {
    let repo = worktree::at(registry, as_path(&tree.path))?;
    let git = repo.as_ref().map_or_else(|| registry.git(), |repo| Repository::at(repo.root()))?;
    let names =
        Vec::from_iter(tree.own_branch().cloned().into_iter().chain(repo.map(|_| RefName::head())));
    let mut tips = Vec::from_iter(git.resolve_all(&names)?.into_iter().flatten());
    tips.dedup();
    Ok(tips)
}

/// Those of `tips` whose work the target has.
fn landed(registry: &Registry, record: &Record, tips: &[ObjectId]) -> Result<Vec<ObjectId>> {
    let one = |tip: &ObjectId| {
        contained::has_landed(registry, record, tip).map(|has| has.then(|| tip.clone()))
    };
    tips.iter().map(one).filter_map(Result::transpose).collect()
}

fn expendable(registry: &Registry, record: &Record, tree: &Tree) -> Result<Expendable> {
    let prepared = worktree::at(registry, as_path(&tree.path))?.map(|repo| Prepared::of(&repo));
    let files = prepared.transpose()?.unwrap_or_default().all;
    Ok(Expendable { commits: landed(registry, record, &tips(registry, tree)?)?, files })
}

/// Makes the caller its remover for as long as it keeps the file. Returns the record as it is then.
pub(super) fn begin(registry: &Registry, record: &Record) -> Result<(Record, Option<File>)> {
    survivors::require_none(registry, record)?;
    let mut role = None;
    let record = registry.update_among(record.id, |record, _| {
        if let Some(Holding::PassedOn(_)) = record.tree.as_ref().map(|tree| tree.holding) {
            record.require_tree("remove")?;
        }
        registry.require_unattended(record, &[Role::Lander])?;
        role = Some(registry.attend(record.id, Role::Remover)?);
        Ok(())
    })?;
    Ok((record, role))
}

/// Leaves only the record, of a worker whose removal has [begun](begin).
pub(super) fn clear_away(registry: &Registry, record: &Record, manner: Manner) -> Result<()> {
    let Some(tree) = record.held() else { return Ok(()) };
    conclude_landing(registry, record)?;
    let expendable = &expendable(registry, record, tree)?;
    let removal = Removal { registry, record, tree, manner, expendable };
    // Another removal may get there first.
    let repo = || worktree::at(registry, as_path(&tree.path));
    match repo()?.map(|repo| removal.dismantle(&repo)) {
        Some(Ok(())) => {}
        Some(Err(error)) if repo()?.is_some() => return Err(error),
        _ if tree.folder().is_none() => removal.remove_branch()?,
        _ => removal.tidy()?,
    }
    let emptied = tree.folder().map(|_| fs::remove_dir_all(removal.trash()));
    if let Some(error) = emptied.and_then(Result::err).filter(|error| error.kind() != NotFound) {
        registry.caller.tell(&Error::io("delete all of", &removal.trash(), error).to_string());
    }
    registry.milestone("remove-mark")?;
    let mark = |record: &mut Record| {
        record.tree.iter_mut().for_each(|tree| tree.holding = Holding::Removed)
    };
    registry.update(record.id, mark).map(drop)
}

/// A lander may have died between moving the target and saying so. After the removal, no `land`
/// could find that out.
fn conclude_landing(registry: &Registry, record: &Record) -> Result<()> {
    let Some(Entry { route, tip: Some(tip), verdict: None, .. }) = &record.landing else {
        return Ok(());
    };
    let (git, made) = (registry.git()?, record.made_of(tip));
    let made = made.map(|made| &made.new);
    if let Some(target) = git.resolve(&route.target)?
        && route.remote.is_none()
        && git.is_ancestor(made.unwrap_or(tip), &target)?
    {
        let judge = |entry: &mut Entry| entry.verdict = Some(Verdict::Contained(made.cloned()));
        registry.update(record.id, |record| record.landing.iter_mut().for_each(judge))?;
    }
    Ok(())
}

/// For Git's own removal of the worktree that `registry` is at.
pub(crate) fn refuse_if_needed(registry: &Registry) -> Result<()> {
    let root = registry.repo.root();
    let Some(record) = registry.read(|table| table.holder_of(root.as_os_str().as_bytes()))? else {
        return Ok(());
    };
    let record = registry.look(record)?;
    survivors::require_none(registry, &record)?;
    registry.require_unattended(&record, &[Role::Lander])?;
    let Some(tree) = record.held().filter(|_| !record.more.is_foreign) else { return Ok(()) };
    let expendable = expendable(registry, &record, tree)?;
    let work =
        in_use::work(&registry.repo, &Repository::at(root)?, tree.own_branch(), &expendable)?;
    work.map_or(Ok(()), |work| Err(refusal(&record, &work)))
}

fn refusal(record: &Record, reason: &str) -> Error {
    let id = record.id;
    let part = if record.is_external() { "" } else { "the worktree of " };
    let message = format!("{part}{} was not removed: {reason}", record.shown());
    let hint = format!(
        "Use `interlock land {id}` for its work, or save a checkpoint and remove it with `interlock worker remove --force {id}`."
    );
    Error::new(ErrorKind::InUse, message, hint)
}

struct Removal<'a> {
    registry: &'a Registry,
    record: &'a Record,
    tree: &'a Tree,
    manner: Manner,
    expendable: &'a Expendable,
}

impl Removal<'_> {
    fn trash(&self) -> PathBuf {
        as_path(&self.tree.path).with_file_name(format!(".removed-{}", self.record.id))
    }

    fn dismantle(&self, repo: &RepoPaths) -> Result<()> {
        const MOMENT: Duration = Duration::from_secs(2);
        let Self { registry, record, tree, manner, expendable } = *self;
        let label = format!("worker remove {}", record.id);
        let mut request = registry.request(repo.root(), Level::Deep, &label)?;
        let patient = request.options.clone();
        request.options.wait =
            patient.wait.map(|wait| if manner != Manner::Forced { wait.min(MOMENT) } else { wait });
        let section = Guard::enter(request).map_err(|error| match error.kind() {
            ErrorKind::Timeout | ErrorKind::Deadlock => refusal(record, &error.to_string()),
            _ => error,
        })?;
        let lane = vec![(config_lane(registry.common_dir()?), Level::Index)];
        let _lane = Guard::enter(section.nested(Level::Edit, patient).with_extras(lane))?;
        let (git, is_filled) = (Repository::at(repo.root())?, !worktree::was_never_filled(repo));
        let git_dir = repo.git_dir.as_deref().unwrap_or(repo.root());
        if manner != Manner::Forced {
            let ancestors = (manner == Manner::Leaving).then(life::ancestors);
            let leaving = ancestors.into_iter().flatten().map(|one| one.pid);
            let reason = match in_use::user_besides(repo, &Vec::from_iter(leaving)) {
                None if is_filled => in_use::work(repo, &git, tree.own_branch(), expendable)?,
                None => in_use::history(git_dir, tree.own_branch(), &expendable.commits)?,
                user => user,
            };
            reason.map_or(Ok(()), |reason| Err(refusal(record, &reason)))?;
        }
        let (scope, meaning) = match manner {
            Manner::Forced => (Scope::ANYTHING, Meaning::Discarded),
            // Only ignored files go, and only those that are too large to save are news.
            Manner::Careful | Manner::Leaving => (
                Scope { ignored_entries: 1000, refs: Refs::None, ..Scope::ANYTHING },
                Meaning::Expected,
            ),
        };
        let scope = Scope { uncommitted: is_filled, staging: is_filled, ..scope };
        let safeguard = Safeguard::take(repo, &git, &section, &label, scope, false)?;
        if manner == Manner::Forced {
            in_use::save_submodules(repo, &record.id.to_string(), section.caller())?;
        }
        let take_away = || {
            registry.milestone("remove-tree")?;
            disk::rename(repo.root(), &self.trash())
                .map_err(|error| Error::io("move", repo.root(), error))?;
            registry.milestone("remove-entry")?;
            worktrees::remove_entry(git_dir).and_then(|()| self.delete_branch())
        };
        let outcome = take_away();
        safeguard.conclude(
            &registry.git()?,
            section.caller(),
            Kind::Git,
            Effects { meaning, ..Effects::default() },
        );
        outcome
    }

    /// For a worktree that is gone. Whatever alone still leads to a commit stays.
    fn tidy(&self) -> Result<()> {
        let Self { registry, tree, .. } = *self;
        let common_dir = registry.common_dir()?;
        let mut request = registry.request(common_dir, Level::Edit, "worker remove")?;
        request.level = None;
        let _lane =
            Guard::enter(request.with_extras(vec![(config_lane(common_dir), Level::Index)]))?;
        let is_its_entry = |linked: &worktrees::Linked| {
            crate::repo::discover::resolve(&linked.top).is_ok_and(|top| top == as_path(&tree.path))
        };
        // A locked one may be on a disk that is not mounted.
        for linked in worktrees::linked(common_dir).filter(is_its_entry) {
            match in_use::history(&linked.git_dir, None, &self.expendable.commits)? {
                None if !worktrees::is_locked(&linked.git_dir) => {
                    worktrees::remove_entry(&linked.git_dir)?
                }
                _ => registry
                    .caller
                    .tell(&format!("kept Git's entry {}", printable::path(&linked.git_dir))),
            }
        }
        match self.unshared_commit()? {
            None => self.delete_branch(),
            Some(_) => {
                let name = printable::text(tree.branch.short());
                registry
                    .caller
                    .tell(&format!("kept the branch {name}, whose commits have not landed"));
                Ok(())
            }
        }
    }

    fn unshared_commit(&self) -> Result<Option<String>> {
        let Some(branch) = self.tree.own_branch() else { return Ok(None) };
        self.registry.git()?.unshared_commit(&[branch], Some(branch), &self.expendable.commits)
    }

    /// For an external branch without a worktree. Guarded Git saves the commits that only it has.
    fn remove_branch(&self) -> Result<()> {
        let Self { registry, record, tree, manner, .. } = *self;
        if tree.target.as_ref() == Some(&tree.branch) {
            let message = format!("{} is the main checkout's, and was not removed", record.shown());
            return Err(Error::new(
                ErrorKind::InUse,
                message,
                "See `interlock worker list --branches`.",
            ));
        }
        if let Some(commit) = self.unshared_commit()?.filter(|_| manner != Manner::Forced) {
            return Err(refusal(record, &format!("its commit {commit} has not landed")));
        }
        let words = [&b"branch"[..], b"--quiet", b"-D", b"--", tree.branch.short()];
        let (top, words) = (registry.repo.root(), words.map(|word| as_path(word).into()));
        let request = registry.request(top, Level::Edit, "worker remove")?;
        let git = Git::new(request, program::find(), Some(top.to_owned()), words.into());
        let output = git.ignoring_environment().output()?;
        match registry.git()?.resolve(&tree.branch)? {
            Some(_) => Err(refusal(record, &printable::text(output.stderr.trim_ascii()))),
            None => Ok(()),
        }
    }

    fn delete_branch(&self) -> Result<()> {
        let (git, Some(branch)) = (self.registry.git()?, self.tree.own_branch()) else {
            return Ok(());
        };
        // Somebody else's branch may be meant to last, as one for a release is.
        if self.record.more.is_foreign && self.manner != Manner::Forced {
            let pushed = branch.in_remote(self.registry.settings.remote_of(branch)?);
            if git.resolve(branch)?.is_some_and(|tip| !self.expendable.commits.contains(&tip))
                || (!self.record.has_landed() && git.resolve(pushed)?.is_some())
            {
                self.registry
                    .caller
                    .tell(&format!("kept the branch {}", printable::text(branch.short())));
                return Ok(());
            }
        }
        // Git keeps one that another worktree has open, and so do we.
        if let Err(error) = git.delete_branch(branch)
            && git.resolve(branch)?.is_some()
        {
            self.registry.caller.tell(&format!("kept its branch: {}", Error::from(error)));
        }
        Ok(())
    }
}
