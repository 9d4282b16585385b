//! The branch that is landed on, in this repository or in a remote.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};

use super::route::no_such_branch;
use super::{Strategy, after, remote};
use crate::barrier::Level;
use crate::commit::fast_forward::{self, FastForward, Forwarded};
use crate::git::{Head, ObjectId, Repository, worktrees};
use crate::printable::{self, some_of};
use crate::repo::paths::RepoPaths;
use crate::store::operation::{How, Kind, Mark, Move, Operation, Taking};
use crate::workers::Registry;
use crate::workers::record::{Made, Record, Route, as_path};
use crate::{Error, ErrorKind, Result};

pub(super) struct Target<'a> {
    registry: &'a Registry,
    route: &'a Route,
    git: Repository,
    /// Folders where a checkout may be.
    hints: Vec<PathBuf>,
    /// The worktrees of those who land.
    worktrees: Vec<PathBuf>,
}

impl<'a> Target<'a> {
    pub(super) fn new(registry: &'a Registry, route: &'a Route, batch: &[Record]) -> Result<Self> {
        let sources = batch.iter().map(|record| as_path(&record.source));
        let hints = sources.chain([registry.repo.root()]).map(Path::to_owned).collect();
        let worktrees =
            batch.iter().filter_map(|record| Some(record.held()?.folder()?.to_owned())).collect();
        Ok(Self { registry, route, git: registry.git()?, hints, worktrees })
    }

    pub(super) fn tip(&self) -> Result<ObjectId> {
        self.tip_if_any()?.ok_or_else(|| no_such_branch(&self.route.target))
    }

    /// `None` for a branch that is yet to be made in the remote.
    pub(super) fn tip_if_any(&self) -> Result<Option<ObjectId>> {
        if let Some(remote) = &self.route.remote {
            if !remote::fetch(self.registry, remote, self.route)? {
                return Ok(None);
            }
        } else {
            for repo in
                self.checkouts()?.iter().filter(|repo| Head::of(repo).is_on(&self.route.target))
            {
                fast_forward::settle_at(
                    self.registry.request(repo.root(), Level::Bulk, "land")?,
                    repo,
                )?;
            }
        }
        self.git
            .resolve(self.route.local_name())?
            .ok_or_else(|| no_such_branch(&self.route.target))
            .map(Some)
    }

    /// The commit to build on, for the first of a batch. A new branch starts where the work does.
    pub(super) fn start(
        &self,
        old: Option<&ObjectId>,
        record: &Record,
        tip: &ObjectId,
    ) -> Result<Option<ObjectId>> {
        let Route { remote: Some(remote), method, .. } = self.route else {
            return Ok(old.cloned());
        };
        let Some(old) = old else {
            let bases = method
                .base
                .iter()
                .flat_map(|base| [base.to_vec(), base.in_remote(remote).to_vec()]);
            let names =
                Vec::from_iter(bases.chain(record.tree.iter().map(|tree| tree.from.clone())));
            let bases = Vec::from_iter(self.git.resolve_all(&names)?.into_iter().flatten());
            return self.git.merge_base(tip, &bases);
        };
        // Commits of the local branch are not the worker's to rewrite.
        let is_linear = method.strategy != Strategy::Merge && method.base.is_none();
        match is_linear.then(|| self.unpushed(Some(old), tip)).transpose()?.flatten() {
            Some(shared) if shared != *tip && self.git.is_ancestor(old, &shared)? => {
                Ok(Some(shared))
            }
            _ => Ok(Some(old.clone())),
        }
    }

    /// The newest commit of the local branch that `tip` has, if the remote lacks it.
    fn unpushed(&self, old: Option<&ObjectId>, tip: &ObjectId) -> Result<Option<ObjectId>> {
        let Route { remote: Some(remote), target, method, .. } = self.route else {
            return Ok(None);
        };
        let branch = method.base.as_ref().unwrap_or(target);
        let [local, tracked] =
            [self.git.resolve(branch)?, self.git.resolve(branch.in_remote(remote))?];
        let Some(shared) = self.git.merge_base(tip, local.as_slice())? else { return Ok(None) };
        for known in old.into_iter().chain(&tracked) {
            if self.git.is_ancestor(&shared, known)? {
                return Ok(None);
            }
        }
        Ok(Some(shared).filter(|_| old.is_some() || tracked.is_some()))
    }

    /// A worker that started from the local branch brings that branch's commits along.
    pub(super) fn tell_what_else_is_pushed(
        &self,
        old: Option<&ObjectId>,
        group: &[Record],
    ) -> Result<()> {
        let mut all = group.iter().filter_map(Record::sealed).map(|tip| self.unpushed(old, tip));
        if let Some(shared) = all.find_map(Result::transpose).transpose()? {
            let name = printable::text(
                self.route.method.base.as_ref().unwrap_or(&self.route.target).short(),
            );
            self.registry.caller.tell(&format!(
                "this also pushes the commits of the local {name} up to {shared:.12}"
            ));
        }
        Ok(())
    }

    /// Moves the target from `old` to the last of `made`.
    pub(super) fn advance(
        &self,
        old: Option<&ObjectId>,
        made: &[Made],
        group: &[Record],
    ) -> Result<Forwarded> {
        let (first, last) = (&made[0], &made[made.len() - 1]);
        let advance = FastForward {
            branch: self.route.target.clone(),
            old: old.unwrap_or(&first.old).clone(),
            new: last.new.clone(),
            reason: format!("land {}", some_of(group.iter().map(|record| &record.name))),
        };
        self.registry.milestone("land-advance")?;
        if let Some(remote) = &self.route.remote
            && let Some(refusal) =
                remote::push(self.registry, remote, self.route, old, &advance.new)?
        {
            // It may have gone through all the same.
            match self.tip_if_any()? {
                tip if tip.as_ref() == old => return Err(refusal),
                Some(tip) if self.git.is_ancestor(&advance.new, &tip)? => {}
                _ => return Ok(Forwarded::Overtaken),
            }
        }
        // Nobody works on a branch that is only proposed.
        if self.route.method.base.is_some() {
            return Ok(Forwarded::Done);
        }
        let claimed = self.claimed(&advance, group);
        let took = (!claimed.is_empty()).then(|| Mark::Took(claimed.clone()));
        let marks = Vec::from_iter(took.into_iter().chain([self.mark(&advance)]));
        let outcome = match self.route.remote {
            Some(_) => {
                self.follow(advance, &marks);
                Forwarded::Done
            }
            None => self.advance_here(&advance, &marks)?,
        };
        matches!(outcome, Forwarded::Done).then(|| self.tell_of_claims(&claimed));
        Ok(outcome)
    }

    /// The changed paths that others than the landers have claimed. A claim stops no landing, so
    /// neither does a store that cannot be reached.
    fn claimed(&self, forward: &FastForward, group: &[Record]) -> Vec<Taking> {
        let Registry { repo, caller, .. } = self.registry;
        let changes = self.git.changes(Some(&forward.old), &forward.new).unwrap_or_default();
        let lander = caller.actor.as_deref().unwrap_or(&group[0].name);
        let writes = changes.iter().map(|change| (&change.path[..], lander)).collect();
        let holders = crate::state::claimants(caller, repo, writes).unwrap_or_default();
        let taking = |(change, holder): (&crate::git::TreeChange, Option<String>)| {
            let holder =
                holder.filter(|holder| group.iter().all(|record| record.name != *holder))?;
            Some(Taking { from: Some(holder), how: How::BrokeClaim, path: change.path.to_vec() })
        };
        changes.iter().zip(holders).filter_map(taking).collect()
    }

    fn tell_of_claims(&self, claimed: &[Taking]) {
        let mut by_holder: BTreeMap<_, Vec<_>> = BTreeMap::new();
        claimed
            .iter()
            .for_each(|one| by_holder.entry(one.from.as_deref()).or_default().push(&one.path));
        for (holder, paths) in by_holder {
            let (holder, paths) = (printable::text(holder.unwrap_or_default()), some_of(paths));
            self.registry
                .caller
                .tell(&format!("the landing changed {paths}, which {holder} has claimed"));
        }
    }

    /// What an undo of this move needs to know.
    pub(super) fn mark(&self, forward: &FastForward) -> Mark {
        let FastForward { branch, old, new, .. } = forward.clone();
        Mark::Moved(Move { branch, old, new, by: self.registry.caller.actor.clone() })
    }

    /// Gives a move its row in the history, where no checkout's journal has done so. The move
    /// stands without it.
    fn log(&self, forward: &FastForward, marks: &[Mark]) {
        let Registry { repo, caller, .. } = self.registry;
        let row = Operation::new(Kind::Land, &forward.reason, repo, caller);
        let row = Operation { actor: None, marks: marks.to_vec(), ..row };
        if let Err(error) = crate::store::log::append(&repo.shared, &row) {
            caller.tell(&format!("the landing is not in the history: {error}"));
        }
    }

    /// Fast-forwards the local branch after a push. The landing stands whatever happens here.
    fn follow(&self, pushed: FastForward, marks: &[Mark]) {
        let local = self.git.resolve(&pushed.branch).ok().flatten();
        let follows = |old: &ObjectId| -> Result<bool> {
            let forward = FastForward { old: old.clone(), ..pushed.clone() };
            Ok(self.git.is_ancestor(old, &pushed.new)?
                && matches!(self.advance_here(&forward, marks)?, Forwarded::Done))
        };
        if local.as_ref().is_some_and(|old| follows(old).unwrap_or(false)) {
            return;
        }
        self.log(&pushed, marks);
        if local.is_some() {
            let name = printable::text(pushed.branch.short());
            self.registry
                .caller
                .tell(&format!("the local {name} could not follow; `git pull` updates it"));
        }
    }

    /// `marks` are for its row in the history.
    pub(super) fn advance_here(&self, advance: &FastForward, marks: &[Mark]) -> Result<Forwarded> {
        const MOST_LOOKS: usize = 4;
        let registry = self.registry;
        for _ in 0..MOST_LOOKS {
            let checkouts = self.checkouts()?;
            let open: Vec<&RepoPaths> =
                checkouts.iter().filter(|repo| Head::of(repo).is_on(&advance.branch)).collect();
            let outcome = match open[..] {
                [repo] => {
                    let request = registry.request(repo.root(), Level::Bulk, &advance.reason)?;
                    advance.with_checkout(request, repo, marks).inspect(|outcome| {
                        matches!(outcome, Forwarded::Done)
                            .then(|| after::run(registry, repo, advance, &self.worktrees));
                    })?
                }
                [] => self.advance_alone(advance, &checkouts).inspect(|outcome| {
                    matches!(outcome, Forwarded::Done).then(|| self.log(advance, marks));
                })?,
                _ => {
                    let tops = some_of(open.iter().map(|repo| repo.root().as_os_str().as_bytes()));
                    return Err(Error::new(
                        ErrorKind::Conflict,
                        format!("the target is open in both {tops}"),
                        "",
                    ));
                }
            };
            if !matches!(outcome, Forwarded::Switched) {
                return Ok(outcome);
            }
        }
        Ok(Forwarded::Switched)
    }

    fn advance_alone(&self, advance: &FastForward, checkouts: &[RepoPaths]) -> Result<Forwarded> {
        let (registry, common_dir) = (self.registry, self.registry.common_dir()?);
        // A worker stays on its branch, and its long rebase should hold up no landing.
        let home = crate::workers::worktree::home(registry)?;
        let held: Vec<&Path> = checkouts
            .iter()
            .map(RepoPaths::root)
            .filter(|top| top.parent() != Some(&home))
            .collect();
        let mut request = registry.request(common_dir, Level::Edit, &advance.reason)?;
        request.level = None;
        advance
            .without_checkout(request, common_dir, &held, || self.checkouts().unwrap_or_default())
    }

    fn checkouts(&self) -> Result<Vec<RepoPaths>> {
        let hints: Vec<&Path> = self.hints.iter().map(PathBuf::as_path).collect();
        Ok(worktrees::all(self.registry.common_dir()?, &hints))
    }
}
