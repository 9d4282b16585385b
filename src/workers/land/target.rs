//! The branch that is landed on, in this repository or in a remote.

use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::LandOptions;
use crate::barrier::Level;
use crate::commit::fast_forward::{self, FastForward, Forwarded};
use crate::git::{Head, ObjectId, RefName, Repository, worktrees};
use crate::printable::{self, some_of};
use crate::repo::paths::RepoPaths;
use crate::store::operation::{Kind, Mark, Move, Operation};
use crate::workers::record::{Record, Route, as_path};
use crate::workers::{Registry, bounded, log};
use crate::{Error, ErrorKind, Result};

pub(super) fn route(registry: &Registry, record: &Record, options: &LandOptions) -> Result<Route> {
    let settings = &registry.settings;
    let invalid = |message: String, hint: &str| Error::new(ErrorKind::Invalid, message, hint);
    let chosen = options.onto.as_ref().map(|name| RefName::branch(name.as_bytes()));
    let target =
        chosen.or(record.tree.as_ref().and_then(|tree| tree.target.clone())).ok_or_else(|| {
            invalid(
                format!("{} did not start from a branch", record.shown()),
                "Name the target with `--onto BRANCH`.",
            )
        })?;
    let name = String::from_utf8_lossy(target.short());
    let remote = match &options.remote {
        Some(remote) => Some(remote.as_bytes()),
        None if options.push => {
            Some(settings.text(&format!("branch.{name}.remote"))?.unwrap_or(b"origin"))
        }
        None => None,
    };
    if let Some(remote) = remote.map(String::from_utf8_lossy)
        && settings.text(&format!("remote.{remote}.url"))?.is_none()
    {
        let message = format!("there is no remote `{}`", printable::text(&*remote));
        return Err(invalid(message, "See `git remote -v`, and name one with `--remote NAME`."));
    }
    if !target.is_valid() || (remote.is_none() && registry.git()?.resolve(&target)?.is_none()) {
        return Err(no_such_branch(&target));
    }
    if !registry.git()?.has_identity()? {
        let hint = "Set it with `git config user.name NAME` and `git config user.email ADDRESS`.";
        return Err(invalid("Git has no identity to commit as".into(), hint));
    }
    let check = match &options.check {
        Some(check) => Some(check.as_bytes()).filter(|check| !check.is_empty()),
        None => settings.text("interlock.check")?,
    };
    Ok(Route { target, remote: remote.map(<[u8]>::to_vec), check: check.map(<[u8]>::to_vec) })
}

fn no_such_branch(target: &RefName) -> Error {
    let message = format!("there is no branch `{}`", printable::text(target.short()));
    Error::new(ErrorKind::Invalid, message, "Name the target with `--onto BRANCH`.")
}

impl Route {
    /// The ref of this repository that has the target's latest known commit.
    pub(crate) fn local_name(&self) -> RefName {
        match &self.remote {
            Some(remote) => self.target.in_remote(remote),
            None => self.target.clone(),
        }
    }
}

pub(super) struct Target<'a> {
    registry: &'a Registry,
    route: &'a Route,
    git: Repository,
    /// Folders where a checkout may be.
    hints: Vec<PathBuf>,
}

impl<'a> Target<'a> {
    pub(super) fn new(registry: &'a Registry, route: &'a Route, batch: &[Record]) -> Result<Self> {
        let sources = batch.iter().map(|record| as_path(&record.source));
        let hints = sources.chain([registry.repo.root()]).map(Path::to_owned).collect();
        Ok(Self { registry, route, git: registry.git()?, hints })
    }

    pub(super) fn tip(&self) -> Result<ObjectId> {
        let name = self.route.local_name();
        if let Some(remote) = &self.route.remote {
            if let Some(why) =
                self.over_network(self.git.fetch_command(remote, &self.route.target))?
            {
                let [remote, branch] =
                    [remote, self.route.target.short()].map(printable::pasteable_bytes);
                let hint = format!(
                    "Check it with `git ls-remote {remote} {branch}`. If the branch is missing, push it first."
                );
                return Err(Error::new(ErrorKind::Unavailable, format!("`git fetch` {why}"), hint));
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
        self.git.resolve(&name)?.ok_or_else(|| no_such_branch(&self.route.target))
    }

    /// A worker that started from the local branch brings that branch's commits along.
    pub(super) fn tell_what_else_is_pushed(&self, old: &ObjectId, new: &ObjectId) -> Result<()> {
        let local = self.route.remote.as_ref().map(|_| self.git.resolve(&self.route.target));
        if let Some(local) = local.transpose()?.flatten()
            && let Some(shared) = self.git.merge_base(new, &[local])?
            && !self.git.is_ancestor(&shared, old)?
        {
            let name = printable::text(self.route.target.short());
            self.registry.caller.tell(&format!(
                "this also pushes the commits of the local {name} up to {shared:.12}"
            ));
        }
        Ok(())
    }

    pub(super) fn advance(
        &self,
        old: &ObjectId,
        new: &ObjectId,
        group: &[Record],
    ) -> Result<Forwarded> {
        let reason = format!("land {}", some_of(group.iter().map(|record| &record.name)));
        let advance = FastForward {
            branch: self.route.target.clone(),
            old: old.clone(),
            new: new.clone(),
            reason,
        };
        self.registry.milestone("land-advance")?;
        let marks = [self.mark(&advance)];
        let Some(remote) = &self.route.remote else { return self.advance_here(&advance, &marks) };
        if let Some(why) =
            self.over_network(self.git.push_command(remote, &advance.branch, old, new))?
        {
            // It may have gone through all the same.
            match self.tip()? {
                tip if tip == *old => {
                    return Err(Error::new(ErrorKind::Conflict, format!("`git push` {why}"), ""));
                }
                tip if !self.git.is_ancestor(new, &tip)? => return Ok(Forwarded::Overtaken),
                _ => {}
            }
        }
        self.follow(advance, &marks);
        Ok(Forwarded::Done)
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
                [repo] => advance.with_checkout(
                    registry.request(repo.root(), Level::Bulk, &advance.reason)?,
                    repo,
                    marks,
                )?,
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

    /// How it failed, if it did.
    fn over_network(&self, mut command: Command) -> Result<Option<String>> {
        let output = log::Spool::new()?;
        command.stdout(output.stream()?).stderr(output.stream()?);
        let failure = bounded::run(
            command,
            self.registry.settings.check_timeout()?,
            &[],
            &self.registry.caller,
        )?;
        Ok(failure.map(|how| format!("{how}:{}", output.last_words())))
    }
}
