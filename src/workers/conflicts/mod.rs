//! Which worktrees would conflict if they landed now, with what they have not committed too.
//!
//! Each is merged with its target, and with the others that have that target. A checkout that has the
//! target open stands for it, with its own uncommitted changes. Only pairs that have changed the same
//! paths are merged. That takes no lock, and writes only to a temporary index and object store.

#[cfg(feature = "cli")]
pub(crate) mod notice;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::prepared::Prepared;
use super::record::{Record, as_path};
use super::{Registry, external, retention, worktree};
use crate::git::{
    Depth, Head, ObjectId, RefName, RepoPath, Repository, StatusEntry, TreeChange, Unfinished,
    index, literal_pathspec, worktrees,
};
use crate::repo::paths::RepoPaths;
use crate::sys::parallel;
use crate::{Error, Result};

/// Two worktrees whose changes cannot be merged.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Conflict {
    /// Each is a worker's name, or else a branch, or else a folder. A target comes second.
    pub between: [String; 2],
    /// Relative to their tops.
    pub paths: Vec<PathBuf>,
}

/// A worktree, or a target that none has open.
struct Party {
    name: String,
    repo: Option<RepoPaths>,
    branch: RefName,
    /// Its place in the list.
    target: Option<usize>,
    /// Its commit that has landed last, maybe in another form.
    landed: Option<ObjectId>,
}

/// How a party stands. Without a commit it takes no part.
struct State {
    head: ObjectId,
    uncommitted: Vec<StatusEntry>,
}

/// The paths that one side of a merge has changed.
struct Changed {
    paths: BTreeSet<RepoPath>,
    /// Then it may have renamed a file or a folder, and conflict anywhere.
    has_deleted: bool,
}

/// Two parties by their places, and what each has changed.
type Pair<'a> = ([usize; 2], [&'a Changed; 2]);

/// The result of one merge. The tree has the markers.
struct Clash {
    parties: [usize; 2],
    paths: Vec<RepoPath>,
    #[cfg_attr(not(feature = "cli"), expect(dead_code))]
    tree: ObjectId,
}

struct Comparison {
    /// It stores objects in `folder`.
    git: Repository,
    folder: tempfile::TempDir,
    parties: Vec<Party>,
}

pub(crate) fn all(registry: &Registry) -> Result<Vec<Conflict>> {
    let comparison = Comparison::of(registry)?;
    let describe = |Clash { parties, paths, .. }| Conflict {
        between: parties.map(|place| comparison.parties[place].name.clone()),
        paths: paths.iter().map(|path| path.as_path().to_owned()).collect(),
    };
    Ok(comparison.clashes(None, &[])?.into_iter().map(describe).collect())
}

impl Comparison {
    fn of(registry: &Registry) -> Result<Self> {
        let common_dir = registry.common_dir()?;
        let failure = |error| Error::io("make a folder in", &std::env::temp_dir(), error);
        let folder = tempfile::tempdir().map_err(failure)?;
        let git = registry.git()?.storing_in(folder.path(), common_dir).map_err(failure)?;
        let (records, mut parties) = (registry.read(|table| table.listed(0))?, Vec::new());
        let mut targets = Vec::new();
        let all = worktrees::all(common_dir, &[]);
        // Codex gives each of its worktrees the project's name.
        let folder_name = |top: &Path| {
            let namesakes =
                all.iter().filter(|other| other.root().file_name() == top.file_name()).count();
            top.file_name()
                .filter(|_| namesakes == 1)
                .unwrap_or(top.as_os_str())
                .to_string_lossy()
                .into()
        };
        for repo in all.iter().cloned() {
            if retention::is_old_check(repo.root()) || worktree::was_never_filled(&repo) {
                continue;
            }
            let holds = |record: &&Record| {
                record.held().is_some_and(|tree| as_path(&tree.path) == repo.root())
            };
            let (record, branch) = (records.iter().find(holds), Head::of(&repo).moving_ref());
            let worker = record.filter(|record| !record.is_external());
            let name = match worker {
                Some(record) => record.name.clone(),
                None if branch.is_branch() => String::from_utf8_lossy(branch.short()).into(),
                None => folder_name(repo.root()),
            };
            let own = worker.and_then(Record::held);
            targets.push(
                own.map_or_else(
                    || external::default_target(common_dir),
                    |tree| tree.target.clone(),
                ),
            );
            let landed = record.and_then(Record::merged_tip).cloned();
            parties.push(Party { name, repo: Some(repo), branch, target: None, landed });
        }
        for (place, target) in targets.into_iter().enumerate() {
            let Some(branch) = target.filter(|target| *target != parties[place].branch) else {
                continue;
            };
            let found = parties.iter().position(|party| party.branch == branch);
            parties[place].target = found.or(Some(parties.len()));
            let name = String::from_utf8_lossy(branch.short()).into();
            parties.extend(found.is_none().then_some(Party {
                name,
                repo: None,
                branch,
                target: None,
                landed: None,
            }));
        }
        Ok(Self { git, folder, parties })
    }

    /// With `only`, of that party's merges. With `paths`, no other uncommitted change counts.
    fn clashes(&self, only: Option<usize>, paths: &[RepoPath]) -> Result<Vec<Clash>> {
        let states = self.for_each(|place, party| {
            let is_target = || self.parties.iter().any(|other| other.target == Some(place));
            if party.target.is_some() || is_target() {
                self.state_of(party, paths)
            } else {
                Ok(None)
            }
        })?;
        let forks = self.for_each(|place, party| {
            let theirs = party.target.and_then(|target| states[target].as_ref());
            let both = states[place].as_ref().zip(theirs);
            both.map_or(Ok(None), |(ours, theirs)| self.changed(party, [ours, theirs]))
        })?;
        let mut pairs = self.pairs(&forks);
        pairs.retain(|(both, [one, other])| {
            only.is_none_or(|only| both.contains(&only)) && one.may_meet(other)
        });
        let commits = self.for_each(|place, _| {
            let sides = pairs
                .iter()
                .flat_map(|&([one, other], [own, theirs])| [(one, theirs), (other, own)]);
            let others = Vec::from_iter(sides.filter(|side| side.0 == place).map(|side| side.1));
            let state = states[place].as_ref().filter(|_| !others.is_empty());
            state.map(|state| self.commit(place, state, &others)).transpose()
        })?;
        let merge = |&(parties @ [one, other], [own, theirs]): &Pair<'_>| {
            let Some((ours, others)) = commits[one].as_ref().zip(commits[other].as_ref()) else {
                return Ok(None);
            };
            let Some((tree, mut paths)) = self.git.conflicts(ours, others)? else {
                return Ok(None);
            };
            // One of the two may only have a newer target, which the other conflicts with.
            let is_with_target = |place: usize, mates: &Changed, path: &RepoPath| {
                forks[place].iter().any(|[_, targets]| targets.paths.contains(path))
                    && !mates.paths.contains(path)
            };
            if self.parties[one].target != Some(other) {
                paths.retain(|path| {
                    !is_with_target(one, theirs, path) && !is_with_target(other, own, path)
                });
            }
            Ok((!paths.is_empty()).then_some(Clash { parties, paths, tree }))
        };
        parallel::map(&pairs, merge).into_iter().filter_map(Result::transpose).collect()
    }

    /// Each party with its target, and with the later ones that have that target.
    fn pairs<'a>(&self, forks: &'a [Option<[Changed; 2]>]) -> Vec<Pair<'a>> {
        let (mut pairs, target) = (Vec::new(), |place: usize| self.parties[place].target);
        let each =
            || forks.iter().enumerate().filter_map(|(place, fork)| Some((place, fork.as_ref()?)));
        for (one, [own, targets]) in each() {
            pairs.extend(target(one).map(|target| ([one, target], [own, targets])));
            let mates = each().filter(|&(other, _)| other > one && target(other) == target(one));
            pairs.extend(mates.map(|(other, [theirs, _])| ([one, other], [own, theirs])));
        }
        pairs
    }

    /// Asks of all parties side by side. A worktree may be removed at any moment, and then has no answer.
    fn for_each<T: Send>(
        &self,
        ask: impl Fn(usize, &Party) -> Result<Option<T>> + Sync,
    ) -> Result<Vec<Option<T>>> {
        let one = |&(place, party): &(usize, &Party)| {
            let is_gone = || party.repo.as_ref().is_some_and(|repo| !repo.root().exists());
            ask(place, party).or_else(|error| if is_gone() { Ok(None) } else { Err(error) })
        };
        parallel::map(&Vec::from_iter(self.parties.iter().enumerate()), one).into_iter().collect()
    }

    fn state_of(&self, party: &Party, paths: &[RepoPath]) -> Result<Option<State>> {
        let Some(repo) = &party.repo else {
            return Ok(self
                .git
                .resolve(&party.branch)?
                .map(|head| State { head, uncommitted: Vec::new() }));
        };
        let specs = Vec::from_iter(paths.iter().map(|path| literal_pathspec(path)));
        let status = Repository::at(repo.root())?.status_of_files(Depth::Untracked, &specs)?;
        let (mut uncommitted, prepared) = (status.files, Prepared::of(repo)?.all);
        // The files of an unfinished merge or rebase hold its other side, and its markers.
        let is_unfinished = Unfinished::at(repo)?.is_some();
        uncommitted.retain(|file| !is_unfinished && !prepared.contains(&file.path));
        Ok(status.head.map(|head| State { head, uncommitted }))
    }

    /// What a party and its target have each changed since they forked. `None` if it has nothing to land.
    fn changed(&self, party: &Party, [ours, theirs]: [&State; 2]) -> Result<Option<[Changed; 2]>> {
        let base = match ours.head == theirs.head {
            _ if ours.uncommitted.is_empty() && party.landed.as_ref() == Some(&ours.head) => None,
            true => Some(ours.head.clone()),
            false => self.git.merge_base(&ours.head, std::slice::from_ref(&theirs.head))?,
        };
        let Some(base) = base else { return Ok(None) };
        let target = party.target.and_then(|target| self.parties[target].repo.as_ref());
        let since = |state: &State, repo: Option<&RepoPaths>| {
            let committed =
                (state.head != base).then(|| self.git.changes(Some(&base), &state.head));
            committed
                .transpose()
                .map(|committed| Changed::of(&committed.unwrap_or_default(), state, repo))
        };
        Ok(Some([since(ours, party.repo.as_ref())?, since(theirs, target)?]))
    }

    /// A commit with its files, but for untracked ones that none of the `others` can meet.
    fn commit(&self, place: usize, state: &State, others: &[&Changed]) -> Result<ObjectId> {
        let Some(repo) =
            self.parties[place].repo.as_ref().filter(|_| !state.uncommitted.is_empty())
        else {
            return Ok(state.head.clone());
        };
        let has_deleted = Changed::of(&[], state, Some(repo)).has_deleted;
        let is_needed = |file: &&StatusEntry| {
            !file.is_untracked
                || has_deleted
                || others.iter().any(|other| other.has_deleted || other.meets(&file.path))
        };
        let paths =
            Vec::from_iter(state.uncommitted.iter().filter(is_needed).map(|file| &file.path));
        let (real, copy) = (
            index::path(repo.git_dir.as_deref().unwrap_or(Path::new(""))),
            self.folder.path().join(format!("index-{place}")),
        );
        index::copy(&real, &copy).map_err(|error| Error::io("copy", &real, error))?;
        let git = Repository::at(repo.root())?.storing_like(&self.git).with_index(&copy);
        git.stand_in(&git.tree_with_files(&paths)?, &[&state.head])
    }
}

impl Changed {
    fn of(committed: &[TreeChange], state: &State, repo: Option<&RepoPaths>) -> Self {
        let is_gone = |file: &StatusEntry| {
            repo.is_some_and(|repo| repo.file(&file.path).symlink_metadata().is_err())
        };
        let uncommitted = state.uncommitted.iter().map(|file| &file.path);
        Self {
            paths: committed
                .iter()
                .map(|change| &change.path)
                .chain(uncommitted)
                .cloned()
                .collect(),
            has_deleted: committed.iter().any(|change| change.new.is_none())
                || state.uncommitted.iter().filter(|file| file.head.is_some()).any(is_gone),
        }
    }

    /// Whether it has changed this path, a folder of that name, or a file in the place of its folder.
    fn meets(&self, path: &RepoPath) -> bool {
        let folder = RepoPath::recorded(&[&path[..], b"/"].concat());
        let mut ends = memchr::memchr_iter(b'/', path).chain([path.len()]);
        ends.any(|end| self.paths.contains(&path[..end]))
            || self
                .paths
                .range::<RepoPath, _>(&folder..)
                .next()
                .is_some_and(|next| next.starts_with(&folder))
    }

    fn may_meet(&self, other: &Self) -> bool {
        !(self.paths.is_empty() || other.paths.is_empty())
            && (self.has_deleted
                || other.has_deleted
                || self.paths.iter().any(|path| other.meets(path)))
    }
}
