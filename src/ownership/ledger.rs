//! The log, read for what it says about owners.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use super::authorship::{Authorship, Owner};
use super::underway::{self, Underway};
use super::versions::Versions;
use crate::git::{Config, Conversions, Head, RepoPath, Repository, StatusEntry, Unfinished};
use crate::repo::entry::Entry;
use crate::repo::paths::RepoPaths;
use crate::repo::version::Version;
use crate::store::log;
use crate::store::operation::{Change, Kind, Mark, Operation};
use crate::{Error, ErrorKind, Result, printable};

pub(crate) struct Ledger<'a> {
    pub(crate) repo: &'a RepoPaths,
    /// Of every worktree, oldest first.
    pub(crate) all: Vec<Operation>,
    /// For each path of this working tree: the operations that changed it, and which change that is.
    by_path: HashMap<Vec<u8>, Vec<(usize, usize)>>,
    /// The files and folders that are being changed now, and by whom.
    underway: HashMap<Vec<u8>, String>,
    active: BTreeSet<String>,
}

/// Which version of a dirty file is asked about.
#[derive(Clone, Copy)]
pub(crate) enum Side {
    Disk,
    Index,
}

/// Other active actors, each with the paths in which it has uncommitted changes.
pub(crate) type OthersChanges<'a> = BTreeMap<&'a str, BTreeSet<RepoPath>>;

/// A state that a file has been in, and the operation that knows its bytes.
#[derive(Clone, Copy)]
struct State<'a> {
    owner: Owner<'a>,
    operation: &'a Operation,
    version: Option<Version>,
}

impl<'a> Ledger<'a> {
    /// To know the author of what a file or the index holds, read this after it.
    pub(crate) fn read(repo: &'a RepoPaths) -> Result<Self> {
        let by_path =
            |Underway { actor, paths }| paths.into_iter().map(move |path| (path, actor.clone()));
        let underway: HashMap<Vec<u8>, String> =
            underway::all(repo).into_iter().flat_map(by_path).collect();
        let (all, config, worktree) =
            (log::read(&repo.shared)?, Config::of(repo.chain.own())?, repo.worktree());
        let mut active = super::activity::active(repo, &config, &all)?;
        active.extend(underway.values().cloned());
        let mut by_path: HashMap<Vec<u8>, Vec<_>> = HashMap::new();
        for (position, operation) in
            all.iter().enumerate().filter(|(_, operation)| operation.worktree == worktree)
        {
            for (index, change) in operation.changes.iter().enumerate() {
                by_path.entry(change.path.clone()).or_default().push((position, index));
            }
        }
        Ok(Self { repo, all, by_path, underway, active })
    }

    /// Whether `owner` is an active actor other than `caller`.
    pub(crate) fn is_other_owner(&self, owner: Owner<'_>, caller: Option<&str>) -> bool {
        owner.name().is_some_and(|name| Some(name) != caller && self.active.contains(name))
    }

    /// Whether an active actor other than `caller` has ever changed a file of this working tree.
    pub(crate) fn has_other_owners(&self, caller: Option<&str>) -> bool {
        self.underway
            .keys()
            .chain(self.by_path.keys())
            .any(|path| self.may_have_other_owner(path, caller))
    }

    /// Whether such an actor has ever changed this file. Only then can it hold their changes now.
    pub(crate) fn may_have_other_owner(&self, path: &[u8], caller: Option<&str>) -> bool {
        let recorded =
            self.changes_of(path).map(|(operation, _)| Owner::of(operation.actor.as_deref()));
        recorded.chain([self.writer_of(path)]).any(|owner| self.is_other_owner(owner, caller))
    }

    /// The paths that `owner` has ever changed.
    pub(crate) fn paths_of(&self, owner: Owner<'_>) -> BTreeSet<&[u8]> {
        let touched = |path: &[u8]| {
            self.changes_of(path)
                .any(|(operation, _)| Owner::of(operation.actor.as_deref()) == owner)
        };
        self.by_path.keys().map(Vec::as_slice).filter(|path| touched(path)).collect()
    }

    pub(crate) fn has_seen(&self, path: &[u8]) -> bool {
        self.by_path.contains_key(path) || self.writer_of(path) != Owner::Nobody
    }

    /// The authorship of each of these files. Submodules have none, and are left out.
    pub(crate) fn attribute<'d>(
        &self,
        git: &Repository,
        files: &[&'d StatusEntry],
        side: Side,
    ) -> Result<Vec<(&'d StatusEntry, Authorship<'_>)>> {
        let files: Vec<&StatusEntry> =
            files.iter().copied().filter(|file| !file.is_submodule()).collect();
        let staged = |file: &'d StatusEntry| match side {
            Side::Disk => None,
            Side::Index => file.index.iter().find(|entry| matches!(entry.stage, 0 | 2)),
        };
        let blobs =
            git.blobs(files.iter().flat_map(|file| file.head.iter().chain(staged(file))))?;
        let mut conversions = Conversions::at(self.repo)?;
        let mut versions = Versions::new(self.repo);
        let mut attributed = Vec::new();
        for file in files {
            let head = blobs.file(file.head.as_ref());
            let latest = match side {
                Side::Index => blobs.file(staged(file)),
                Side::Disk => self
                    .repo
                    .read(&file.path)?
                    .map(|found| conversions.for_git(&file.path, found, head.as_ref()))
                    .transpose()?,
            };
            let authorship =
                self.authorship(&file.path, head, latest, &mut conversions, &mut versions)?;
            attributed.push((file, authorship));
        }
        Ok(attributed)
    }

    /// Whose changes `file` had when it held `version`, which need not be on disk any more.
    pub(super) fn owners_of(
        &self,
        git: &Repository,
        file: &StatusEntry,
        version: Entry,
    ) -> Result<BTreeSet<Owner<'_>>> {
        let head = git.blobs(&file.head)?.file(file.head.as_ref());
        let mut conversions = Conversions::at(self.repo)?;
        let mut versions = Versions::new(self.repo);
        let then = Some(conversions.for_git(&file.path, version, head.as_ref())?);
        Ok(self.authorship(&file.path, head, then, &mut conversions, &mut versions)?.owners())
    }

    /// Which active actors other than `caller` have changes among `files`, on disk or staged.
    pub(crate) fn others_changes(
        &self,
        git: &Repository,
        files: &[&StatusEntry],
        caller: Option<&str>,
    ) -> Result<OthersChanges<'_>> {
        let on_disk: Vec<&StatusEntry> = files
            .iter()
            .copied()
            .filter(|file| self.may_have_other_owner(&file.path, caller))
            .collect();
        let staged_apart: Vec<&StatusEntry> =
            on_disk.iter().copied().filter(|file| file.is_staged() && file.is_unstaged).collect();
        let mut others_changes = OthersChanges::new();
        for (file, authorship) in self
            .attribute(git, &on_disk, Side::Disk)?
            .into_iter()
            .chain(self.attribute(git, &staged_apart, Side::Index)?)
        {
            for name in authorship
                .owners()
                .into_iter()
                .filter(|&owner| self.is_other_owner(owner, caller))
                .filter_map(Owner::name)
            {
                others_changes.entry(name).or_default().insert(file.path.clone());
            }
        }
        Ok(others_changes)
    }

    /// Fails if `actor` changed one of these paths on another branch, and has not itself come here.
    pub(crate) fn require_same_branch<'p>(
        &self,
        actor: Option<&str>,
        paths: impl IntoIterator<Item = &'p [u8]>,
    ) -> Result<()> {
        let (branch, worktree) = (Head::of(self.repo), self.repo.worktree());
        let is_mine = |operation: &Operation| {
            operation.actor.as_deref() == actor && operation.worktree == worktree
        };
        let switched = self
            .all
            .iter()
            .rposition(|operation| is_mine(operation) && operation.marks.contains(&Mark::Switched));
        for path in paths {
            let changed = self
                .by_path
                .get(path)
                .into_iter()
                .flatten()
                .map(|&(position, _)| position)
                .rfind(|&position| is_mine(&self.all[position]));
            let Some(then) = changed
                .and(changed.max(switched))
                .map(|position| &self.all[position].branch)
                .filter(|&then| *then != branch)
            else {
                continue;
            };
            let short = |head: &Head| match head.branch() {
                Some(branch) => printable::pasteable_bytes(branch.short()),
                None => "--detach".into(),
            };
            let (path, then, now) = (printable::text(path), short(then), short(&branch));
            let message = format!(
                "the checkout has been switched from {then} to {now} since you changed {path}; nothing was committed"
            );
            let hint = format!(
                "Go back with `interlock git switch {then}`, or confirm that you mean to commit here with `interlock git switch {now}`."
            );
            return Err(Error::new(ErrorKind::Stale, message, hint));
        }
        Ok(())
    }

    /// Fails if another active actor has begun a merge, rebase or the like in `git_dir`.
    pub(crate) fn refuse_others_unfinished(
        &self,
        git_dir: &Path,
        actor: Option<&str>,
    ) -> Result<()> {
        let Some(Unfinished { sequence: what, identity, .. }) = Unfinished::in_git_dir(git_dir)?
        else {
            return Ok(());
        };
        let Some(owner) = self.other_author_of(&Mark::Began(identity), actor) else {
            return Ok(());
        };
        let message = format!(
            "{} has an unfinished {what} in this checkout; nothing was done",
            printable::text(owner)
        );
        let hint = format!(
            "Your changes stay where they are. Try again when the {what} has ended, or work in a worktree of your own: `interlock run -- CMD`."
        );
        Err(Error::new(ErrorKind::Owned, message, hint))
    }

    /// The actor whose operation left this mark, if it is active and is not `caller`.
    pub(crate) fn other_author_of(&self, mark: &Mark, caller: Option<&str>) -> Option<&str> {
        self.author_of(mark).filter(|&name| self.is_other_owner(Owner::Named(name), caller))
    }

    pub(crate) fn author_of(&self, mark: &Mark) -> Option<&str> {
        self.all.iter().rev().find(|operation| operation.marks.contains(mark))?.actor.as_deref()
    }

    /// Who is changing the file now.
    fn writer_of(&self, path: &[u8]) -> Owner<'_> {
        let mut ends = [0, path.len()].into_iter().chain(memchr::memchr_iter(b'/', path));
        ends.find_map(|end| self.underway.get(&path[..end]))
            .map_or(Owner::Nobody, |actor| Owner::Named(actor))
    }

    fn changes_of(&self, path: &[u8]) -> impl Iterator<Item = (&Operation, &Change)> {
        let places = self.by_path.get(path).into_iter().flatten();
        places.map(|&(position, index)| (&self.all[position], &self.all[position].changes[index]))
    }

    /// Every state that led to the last recorded one, oldest first.
    fn states<'s>(&'s self, path: &[u8]) -> Vec<State<'s>> {
        let mut states: Vec<State<'_>> = Vec::new();
        let mut abandoned: Vec<Vec<State<'_>>> = Vec::new();
        let alike = |one: Option<Version>, other: Option<Version>| {
            one.map(|one| (one.hash, one.is_executable()))
                == other.map(|other| (other.hash, other.is_executable()))
        };
        for (operation, change) in self.changes_of(path) {
            if states.last().is_none_or(|last| !alike(last.version, change.before)) {
                states.push(State { owner: Owner::Nobody, operation, version: change.before });
            }
            // What is brought back is whose it was, also when bringing back is itself undone.
            let revive = |states: &Vec<State<'s>>| {
                let end = states.iter().rposition(|state| alike(state.version, change.after))?;
                // But to take back what has been committed is a change of one's own.
                let is_final = |state: &State<'_>| self.is_committed(state, operation);
                (!states[end + 1..].iter().any(is_final)).then(|| states[..=end].to_vec())
            };
            let mut earlier = std::iter::once(&states)
                .chain(abandoned.iter().rev())
                .filter(|_| operation.marks.contains(&Mark::Revives));
            match earlier.find_map(revive) {
                Some(revived) => abandoned.push(std::mem::replace(&mut states, revived)),
                None => states.push(State {
                    owner: Owner::of(operation.actor.as_deref()),
                    operation,
                    version: change.after,
                }),
            }
        }
        states
    }

    /// Whether the actor who wrote this state has committed between then and `now`.
    fn is_committed(&self, state: &State<'_>, now: &Operation) -> bool {
        let (write, place) = (state.operation, |operation| self.all.element_offset(operation));
        let discards = matches!(write.kind, Kind::Git | Kind::Bulk | Kind::Restore);
        let commits = |later: &Operation| {
            (&later.actor, &later.worktree) == (&write.actor, &write.worktree)
                && later.marks.iter().any(|mark| matches!(mark, Mark::Committed(_)))
        };
        let between =
            place(write).zip(place(now)).map_or(&[][..], |(from, to)| &self.all[from..to]);
        !discards && state.owner != Owner::Nobody && between.iter().any(commits)
    }

    fn authorship(
        &self,
        path: &RepoPath,
        head: Option<Entry>,
        latest: Option<Entry>,
        conversions: &mut Conversions,
        versions: &mut Versions<'_>,
    ) -> Result<Authorship<'_>> {
        // Newest first, back to where the file was as in HEAD.
        let mut steps = vec![(self.writer_of(path), latest.clone())];
        let mut has_met_latest = false;
        for State { owner, operation, version } in self.states(path).into_iter().rev() {
            let on_disk = match version.map(|version| versions.read(operation.id, path, &version)) {
                Some(None) => continue,
                file => file.flatten(),
            };
            // A file as HEAD has it is nobody's change, even where new attributes would convert it.
            if on_disk == head {
                break;
            }
            let file =
                on_disk.map(|file| conversions.for_git(path, file, head.as_ref())).transpose()?;
            if file == head {
                break;
            }
            if file == latest && !has_met_latest {
                (steps, has_met_latest) = (Vec::new(), true);
            }
            steps.push((owner, file));
        }
        steps.reverse();
        steps.dedup_by(|later, earlier| later.1 == earlier.1);
        Ok(Authorship { head, steps })
    }
}

/// Actors and their paths, for one line of a message.
pub(crate) fn describe(others_changes: &OthersChanges<'_>) -> String {
    let one = |(actor, paths): (&&str, &BTreeSet<RepoPath>)| {
        format!("{} ({})", printable::text(actor), printable::some_of(paths))
    };
    others_changes.iter().map(one).collect::<Vec<_>>().join(", ")
}

/// Whether the user has switched the refusals off.
pub(crate) fn is_forced() -> bool {
    std::env::var_os("INTERLOCK_FORCE").is_some_and(|value| value == "1")
}
