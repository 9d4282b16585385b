//! Checks [the rule](crate::guard::rule) on what a named actor's Git command has done.
//!
//! Before a bulk change the others' changes are noted, since their files may not survive it. Beside
//! any other command edits go on, so only the index and HEAD are checked, against the files as they
//! are afterwards.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use borsh::{BorshDeserialize, BorshSerialize};

use super::commits::{Fate, OthersCommits};
use super::snapshot::{Observed, Snapshot, Tree};
use crate::Result;
use crate::git::{Conversions, Depth, IndexEntry, RepoPath, Repository, StatusEntry, TreeChange};
use crate::guard::rule;
use crate::history::checkpoint::CheckpointRecord;
use crate::ownership::authorship::{Owner, Purpose};
use crate::ownership::ledger::{Ledger, Side};
use crate::ownership::sweep::{Standing, Sweep, Taken, USER, is_users};
use crate::printable::{self, some_of};
use crate::repo::entry::Entry;
use crate::repo::paths::RepoPaths;
use crate::repo::version::{Version, is_alike};
use crate::store::operation::How;

/// Index entries that were made without the others' changes, and so may be committed.
pub(super) type Approved = HashMap<RepoPath, Option<IndexEntry>>;

/// A larger file that only the user has is not read, and counts as theirs while it is there.
const LARGEST_READ: u64 = 16 << 20;

/// Changes of one file that are not the caller's: the user's, or those of actors.
#[derive(BorshSerialize, BorshDeserialize)]
pub(super) struct Protected {
    pub(super) file: StatusEntry,
    pub(super) actors: Vec<String>,
    /// Whether they are in the index. Otherwise they are on disk.
    pub(super) is_staged: bool,
    version: Option<Version>,
    pub(super) change: rule::Change,
    /// The file as it was attributed, where it may be edited again at any moment.
    #[borsh(skip)]
    seen: Option<Option<Entry>>,
}

/// Actors, each with paths from the top of the command's tree.
type Files = BTreeMap<String, BTreeSet<Vec<u8>>>;

/// How a command has broken the rule.
#[derive(Default)]
pub(super) struct Breach {
    pub(super) discarded: Files,
    pub(super) committed: Files,
    pub(super) commits: OthersCommits,
    /// The actor whose unfinished merge or rebase it has ended or moved on.
    pub(super) unfinished: Option<String>,
}

impl Protected {
    /// The changes that have this `standing`. With `keeps`, each holds on to the file that it has seen.
    pub(super) fn among(
        ledger: &Ledger<'_>,
        git: &Repository,
        files: &[StatusEntry],
        (sweep, standing): (&Sweep, Standing),
        keeps: bool,
    ) -> Result<Vec<Self>> {
        let is_large = |file: &&StatusEntry| {
            let found = || ledger.repo.file(&file.path).symlink_metadata();
            file.is_untracked
                && !ledger.has_seen(&file.path)
                && found().is_ok_and(|found| found.len() > LARGEST_READ)
        };
        let suspects = files.iter().filter(|file| ledger.may_hold_in(sweep, &file.path, standing));
        let (large, on_disk): (Vec<&StatusEntry>, Vec<_>) = suspects.partition(is_large);
        let unread = |file: &StatusEntry| Self {
            file: file.clone(),
            actors: vec![USER.into()],
            is_staged: false,
            version: None,
            change: rule::Change::NEW_FILE,
            seen: None,
        };
        let mut protected: Vec<Self> = large.into_iter().map(unread).collect();
        let staged = on_disk
            .iter()
            .copied()
            .filter(|file| file.is_staged() && file.is_unstaged && file.index.len() < 2);
        for (files, is_staged) in [(staged.collect(), true), (on_disk, false)] {
            let side = if is_staged { Side::Index } else { Side::Disk };
            ledger.attribute_each(git, &files, side, |file, authorship| {
                let mut owners = authorship.owners();
                owners.retain(|&owner| ledger.standing(sweep, Some(&file.path), owner) == standing);
                // The user may change their own lines at any moment, so those are judged apart.
                let groups: (BTreeSet<_>, _) =
                    owners.into_iter().partition(|&owner| is_users(sweep.title(owner)));
                for group in [groups.0, groups.1].iter().filter(|group| !group.is_empty()) {
                    let is_rest = |owner: Owner<'_>| !group.contains(&owner);
                    let without = authorship.split(Purpose::Copy, is_rest).chosen;
                    let sides = [authorship.head(), without.as_ref(), authorship.latest()];
                    let Some(change) = rule::Change::between(sides) else { continue };
                    let titles: BTreeSet<&str> =
                        group.iter().map(|&one| sweep.title(one)).collect();
                    let version =
                        ledger.repo.open(&file.path).ok().and_then(|found| found.version().ok()?);
                    protected.push(Self {
                        file: file.clone(),
                        actors: titles.into_iter().map(str::to_owned).collect(),
                        is_staged,
                        version,
                        change,
                        seen: (keeps && !is_staged).then(|| authorship.latest().cloned()),
                    });
                }
            })?;
        }
        Ok(protected)
    }

    pub(super) fn is_users(&self) -> bool {
        self.actors.iter().all(|title| is_users(title))
    }
}

/// What a command that stands has taken of the `foreign` changes, or of those in its commit.
pub(super) fn taken(
    snapshot: &Snapshot,
    now: Option<&Observed>,
    foreign: &[Protected],
    sweep: &Sweep,
) -> Result<Option<Taken>> {
    let (tree, mut found) = (&snapshot.trees[0], Breach::default());
    match (now, tree.files()) {
        (Some(now), Some(repo)) => {
            let (files, none) = (TreeCheck { snapshot, tree, now, repo: &repo }, Approved::new());
            files.check(foreign, &none, &mut found)?;
            if !snapshot.is_bulk && !now.changes.is_empty() {
                let committed = files.protected_afterwards(&none, (sweep, Standing::Foreign))?;
                files.check(&committed, &none, &mut found)?;
            }
        }
        _ => foreign.iter().for_each(|one| found.add_discarded(tree, one)),
    }
    let [discarded, committed] = [&found.discarded, &found.committed].map(|files| {
        let paths =
            |paths: &BTreeSet<Vec<u8>>| paths.iter().map(|path| RepoPath::recorded(path)).collect();
        files.iter().map(|(title, all)| (&title[..], paths(all))).collect()
    });
    Ok(Taken::of(sweep, [(How::Discarded, &discarded), (How::Committed, &committed)]))
}

impl Breach {
    /// `observed` and `fates` go with the snapshot's trees.
    pub(super) fn find(
        snapshot: &Snapshot,
        observed: &[Option<Observed>],
        fates: &[Fate],
        (sweep, approved): (&Sweep, &Approved),
    ) -> Result<Self> {
        let mut breach = Self::default();
        for ((tree, now), fate) in snapshot.trees.iter().zip(observed).zip(fates) {
            breach.commits.extend(fate.lost.clone());
            let (Some(now), Some(repo)) = (now, tree.files()) else {
                let on_disk = tree.protected.iter().filter(|one| now.is_none() || !one.is_staged);
                on_disk.for_each(|one| note(&mut breach.discarded, tree, one));
                continue;
            };
            if tree.is_anothers
                && (now.has_moved || (tree.is_held && now.unfinished != tree.unfinished))
            {
                breach.unfinished.clone_from(&tree.began_by);
            }
            let files = TreeCheck { snapshot, tree, now, repo: &repo };
            if snapshot.is_bulk {
                files.check(&tree.protected, approved, &mut breach)?;
            } else {
                let sweep = sweep.within(&tree.prefix);
                let protected =
                    files.protected_afterwards(approved, (&sweep, Standing::Protected))?;
                files.check(&protected, approved, &mut breach)?;
            }
        }
        Ok(breach)
    }

    pub(super) fn add_discarded(&mut self, tree: &Tree, protected: &Protected) {
        note(&mut self.discarded, tree, protected);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.discarded.is_empty() && self.has_only_discarded()
    }

    pub(super) fn has_only_discarded(&self) -> bool {
        self.committed.is_empty() && self.commits.is_empty() && self.unfinished.is_none()
    }

    /// Completes "the command would …".
    pub(super) fn describe(&self) -> String {
        let of = |what: &str, lists: Vec<(&String, String)>| {
            let each =
                lists.iter().map(|(actor, list)| format!("{} ({list})", printable::text(actor)));
            (!lists.is_empty())
                .then(|| format!("{what} of {}", each.collect::<Vec<_>>().join(", ")))
        };
        let paths = |files| {
            <&Files>::into_iter(files).map(|(actor, paths)| (actor, some_of(paths))).collect()
        };
        let commits = self
            .commits
            .iter()
            .map(|(actor, ids)| (actor, some_of(ids.iter().map(|id| format!("{id:.12}")))));
        let parts = [
            of("discard uncommitted changes", paths(&self.discarded)),
            of("commit uncommitted changes", paths(&self.committed)),
            of("drop or change commits", commits.collect()),
            self.unfinished.as_ref().map(|actor| {
                format!("disturb an unfinished merge or rebase of {}", printable::text(actor))
            }),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", and ")
    }
}

fn note(files: &mut Files, tree: &Tree, protected: &Protected) {
    for actor in &protected.actors {
        files
            .entry(actor.clone())
            .or_default()
            .insert([&tree.prefix[..], &protected.file.path].concat());
    }
}

/// One working tree after the command.
struct TreeCheck<'a> {
    snapshot: &'a Snapshot,
    tree: &'a Tree,
    now: &'a Observed,
    repo: &'a RepoPaths,
}

impl TreeCheck<'_> {
    fn head_has_moved(&self) -> bool {
        self.now.has_moved && self.now.head != self.tree.head
    }

    /// The others' changes in the paths that HEAD or the index may have changed, against the old HEAD.
    fn protected_afterwards(
        &self,
        approved: &Approved,
        (sweep, standing): (&Sweep, Standing),
    ) -> Result<Vec<Protected>> {
        let Self { tree, now, repo, .. } = self;
        if now.changes.is_empty() && tree.staged.is_empty() {
            return Ok(Vec::new());
        }
        let ledger = Ledger::read_only(repo)?;
        if !ledger.may_hold(sweep, standing) {
            return Ok(Vec::new());
        }
        let mut files: BTreeMap<RepoPath, StatusEntry> = BTreeMap::new();
        for TreeChange { path, old, new } in now.changes.iter().cloned() {
            if approved.get(&path) != Some(&new) {
                files.insert(
                    path.clone(),
                    StatusEntry::staged(TreeChange { path, new: old.clone(), old }),
                );
            }
        }
        let staged =
            tree.staged.iter().filter(|file| ledger.may_hold_in(sweep, &file.path, standing));
        let staged: Vec<&StatusEntry> = staged
            .filter(|file| approved.get(&file.path) != Some(&file.index.first().cloned()))
            .collect();
        if !staged.is_empty() {
            let index = now.git.index_of(&Vec::from_iter(staged.iter().map(|file| &file.path)))?;
            for file in staged {
                if index.at(&file.path) != file.index || files.contains_key(&file.path) {
                    files.insert(
                        file.path.clone(),
                        StatusEntry { is_unstaged: true, ..file.clone() },
                    );
                }
            }
        }
        Protected::among(
            &ledger,
            &now.git,
            &Vec::from_iter(files.into_values()),
            (sweep, standing),
            true,
        )
    }

    fn check(
        &self,
        protected: &[Protected],
        approved: &Approved,
        breach: &mut Breach,
    ) -> Result<()> {
        let Self { snapshot, tree, now, repo } = self;
        if protected.is_empty() {
            return Ok(());
        }
        let paths: Vec<&RepoPath> = protected.iter().map(|one| &one.file.path).collect();
        let heads = self
            .head_has_moved()
            .then(|| now.git.entries_of_head(&Vec::from_iter(paths.iter().map(|path| &path[..]))))
            .transpose()?;
        let index = protected
            .iter()
            .any(|one| one.is_staged)
            .then(|| now.git.index_of(&paths))
            .transpose()?;
        let mut suspects = Vec::new();
        for one in protected {
            let path = &one.file.path;
            let head = heads.as_ref().map_or(one.file.head.as_ref(), |heads| heads.get(path));
            let staged = index.as_ref().filter(|_| one.is_staged).map(|index| index.at(path));
            let is_untouched = match staged {
                Some(staged) => staged == one.file.index,
                None if one.change.is_any_new_file() => repo.file(path).symlink_metadata().is_ok(),
                None => {
                    one.seen.is_some()
                        || is_alike(repo.open(path)?.version().ok().flatten(), one.version)
                }
            };
            let is_approved =
                !one.is_staged && approved.get(path).is_some_and(|entry| entry.as_ref() == head);
            if !is_untouched || (head != one.file.head.as_ref() && !is_approved) {
                suspects.push((one, head, staged.and_then(|staged| staged.first())));
            }
        }
        if suspects.is_empty() {
            return Ok(());
        }
        let heads = suspects.iter().flat_map(|(one, head, _)| [one.file.head.as_ref(), *head]);
        // The index may name an object that Git lacks, which then holds nobody's lines.
        let staged = suspects.iter().filter_map(|(.., staged)| *staged);
        let blobs = now.git.blobs_and_any_of(heads.flatten(), staged)?;
        let mut conversions = Conversions::at(repo)?;
        let paths = Vec::from_iter(suspects.iter().map(|(one, ..)| &one.file.path));
        let index = now.git.index_of(&paths)?;
        let mut arrivals = None;
        for (one, head, staged) in suspects {
            let (old_head, head) = (blobs.file(one.file.head.as_ref()), blobs.file(head));
            let in_gits_form = |file| conversions.for_git(&one.file.path, file, head.as_ref());
            let file = match &one.seen {
                Some(seen) => seen.clone(),
                None => repo.read(&one.file.path)?.map(in_gits_form).transpose()?,
            };
            let staged = blobs.file(staged);
            // Between conflict markers, their lines are no longer what they can commit.
            let is_in_conflict =
                |entries: &[IndexEntry]| entries.iter().any(|entry| entry.stage > 0);
            if snapshot.is_bulk
                && is_in_conflict(index.at(&one.file.path))
                && !is_in_conflict(&one.file.index)
            {
                note(&mut breach.discarded, tree, one);
                continue;
            }
            let is_pending = |head: &Option<Entry>| {
                let on_disk = match snapshot.runs_programs && snapshot.is_bulk {
                    true => one.change.is_pending_in_any_form(head.as_ref(), file.as_ref()),
                    false => one.change.is_pending(head.as_ref(), file.as_ref()),
                };
                on_disk || (one.is_staged && one.change.is_pending(head.as_ref(), staged.as_ref()))
            };
            if is_pending(&head) {
                continue;
            }
            if file.is_none() && arrivals.is_none() {
                arrivals = Some(self.arrivals()?);
            }
            let is_it = |(new, version): &(StatusEntry, Version)| {
                is_alike(Some(*version), one.version)
                    && (!one.is_staged || new.index == one.file.index)
            };
            if file.is_none() && arrivals.iter().flatten().any(is_it) {
                continue;
            }
            if is_pending(&old_head) {
                note(&mut breach.committed, tree, one);
                continue;
            }
            // Content that Git does not have is the user's own save, made while the command ran.
            let saved = file.as_ref().filter(|_| one.is_users() && !one.is_staged && file != head);
            if saved.map_or(Ok(true), |saved| now.git.has_blob_for(&one.file.path, &saved.bytes))? {
                note(&mut breach.discarded, tree, one);
            }
        }
        Ok(())
    }

    /// The uncommitted files that the command has brought or rewritten, as where `git mv` has put one.
    fn arrivals(&self) -> Result<Vec<(StatusEntry, Version)>> {
        let Some(host) = self.snapshot.trees[0].files().filter(|_| self.snapshot.is_bulk) else {
            return Ok(Vec::new());
        };
        let (before, mut found) =
            (CheckpointRecord::load(&host, &self.snapshot.checkpoint.to_string())?, Vec::new());
        for file in self.now.git.status_without_submodules(Depth::Untracked)?.files {
            let path = [&self.tree.prefix[..], &file.path].concat();
            let version = self.repo.open(&file.path)?.version().ok().flatten();
            let was_there = before.skipped.contains(&path)
                || is_alike(before.version(&path).flatten(), version);
            found.extend(version.filter(|_| !was_there).map(|version| (file, version)));
        }
        Ok(found)
    }
}
