//! Uncommitted lines that have been sent to a branch, and are still on disk.
//!
//! When such lines meet their own copy again, in that branch or in a pull, a merge from HEAD sees two
//! changes of one place. So the merge starts from HEAD's file *with* those lines instead.
//!
//! **Resource:** the list `sent`, which is replaced under a lock. An entry is written before its
//! landing, and counts only towards a commit that is seen to have its lines. So an entry whose landing
//! failed or was killed does no harm.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet, hash_map};
use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};
use bstr::ByteSlice as _;

use super::authorship::combine;
use crate::git::{Blobs, IndexEntry, ObjectId, RefName, RepoPath, Repository, TreeChange};
use crate::repo::entry::Entry;
use crate::repo::paths::RepoPaths;
use crate::store::frame;
use crate::store::presence::is_within;
use crate::sys::{Backoff, range_lock};
use crate::{Error, Result};

const FILE: &str = "sent";
const MOST_ENTRIES: usize = 64;

/// All of one actor's lines, as they were at one try to land them.
#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub(crate) struct Sent {
    /// Empty for the user.
    pub(crate) actor: String,
    /// The branch, or the ref that tracks it.
    pub(crate) target: RefName,
    /// The commit that has them.
    pub(crate) commit: ObjectId,
    pub(crate) has_landed: bool,
    /// HEAD's entry then, and the one with the lines.
    files: Vec<(RepoPath, [Option<IndexEntry>; 2])>,
}

/// The entries of one checkout, newest first, with their files.
pub(crate) struct SentLines {
    git: Repository,
    all: Vec<Sent>,
    blobs: Blobs,
    /// Whether the second commit has the first, which is asked for each file.
    ancestry: RefCell<HashMap<[ObjectId; 2], bool>>,
}

impl Sent {
    pub(crate) fn new(
        actor: &str,
        target: RefName,
        commit: ObjectId,
        changes: &[TreeChange],
    ) -> Self {
        let file = |one: &TreeChange| (one.path.clone(), [one.old.clone(), one.new.clone()]);
        let files = changes.iter().map(file).collect();
        Self { actor: actor.into(), target, commit, has_landed: false, files }
    }

    /// Newest first. Without any this is one `open`.
    pub(crate) fn all(repo: &RepoPaths) -> Result<Vec<Self>> {
        Ok(frame::load(&repo.own.path().join(FILE))?.unwrap_or_default())
    }

    pub(crate) fn paths(&self) -> impl Iterator<Item = &RepoPath> {
        self.files.iter().map(|(path, _)| path)
    }

    fn has_landed_for(&self, actor: Option<&str>) -> bool {
        self.has_landed && is_within(actor.unwrap_or_default(), &self.actor)
    }

    /// Such as `origin/fix`.
    fn branch(&self) -> String {
        let name = self.target.strip_prefix(b"refs/remotes/").unwrap_or(self.target.short());
        String::from_utf8_lossy(name).into_owned()
    }

    /// Puts it first. One that has landed replaces those before it.
    pub(crate) fn store(&self, repo: &RepoPaths) -> Result<()> {
        update(repo, |all| {
            all.retain(|old| {
                !(self.has_landed && (&old.actor, &old.target) == (&self.actor, &self.target))
            });
            all.insert(0, self.clone());
            // Tries that failed go first.
            if all.len() > MOST_ENTRIES {
                all.remove(
                    all[1..]
                        .iter()
                        .rposition(|one| !one.has_landed)
                        .map_or(MOST_ENTRIES, |at| at + 1),
                );
            }
            Ok(())
        })
    }
}

/// Drops the entries whose lines HEAD has.
pub(crate) fn drop_committed(repo: &RepoPaths) -> Result<()> {
    let git = Repository::at(repo.root())?;
    let Some(head) = git.resolve("HEAD")? else { return Ok(()) };
    update(repo, |all| {
        let lines = SentLines::of(&git, std::mem::take(all))?;
        let paths = Vec::from_iter(lines.all.iter().flat_map(Sent::paths).map(|path| &path[..]));
        let entries = git.entries_of(head.as_str(), &paths)?;
        let blobs = git.blobs(entries.values())?;
        for sent in &lines.all {
            let has =
                |path: &RepoPath| lines.is_in(sent, path, blobs.file(entries.get(path)).as_ref());
            if !(sent.paths().all(has) || git.is_ancestor(&sent.commit, &head)?) {
                all.push(sent.clone());
            }
        }
        Ok(())
    })
}

fn update(repo: &RepoPaths, change: impl FnOnce(&mut Vec<Sent>) -> Result<()>) -> Result<()> {
    let (file, lock) = (repo.own.path().join(FILE), repo.own.open("sending")?);
    range_lock::exclude_within(&lock, Backoff::up_to(Duration::from_secs(20)))
        .map_err(|error| Error::io("lock", &file, error))?;
    let mut all = Sent::all(repo)?;
    change(&mut all).and_then(|()| frame::save(&file, &all))
}

impl SentLines {
    /// Git may have pruned some of the files, and those count for nothing.
    pub(crate) fn of(git: &Repository, all: Vec<Sent>) -> Result<Self> {
        let entries = all.iter().flat_map(|sent| &sent.files).flat_map(|(_, both)| both).flatten();
        Ok(Self {
            blobs: git.blobs_and_any_of([], entries)?,
            git: git.clone(),
            all,
            ancestry: RefCell::default(),
        })
    }

    fn is_behind(&self, sent: &Sent, commit: &ObjectId) -> Result<bool> {
        Ok(match self.ancestry.borrow_mut().entry([sent.commit.clone(), commit.clone()]) {
            hash_map::Entry::Occupied(known) => *known.get(),
            hash_map::Entry::Vacant(new) => {
                *new.insert(self.git.is_ancestor(&sent.commit, commit)?)
            }
        })
    }

    /// The file without and with the lines.
    fn sides(&self, sent: &Sent, path: &[u8]) -> Option<[Option<Entry>; 2]> {
        let (_, entries) = sent.files.iter().find(|(known, _)| known[..] == *path)?;
        let files = entries.each_ref().map(|entry| self.blobs.file(entry.as_ref()));
        files
            .iter()
            .zip(entries)
            .all(|(file, entry)| file.is_some() == entry.is_some())
            .then_some(files)
    }

    /// `file` with the lines too.
    fn added_to(&self, sent: &Sent, path: &[u8], file: Option<&Entry>) -> Option<Option<Entry>> {
        let [old, new] = self.sides(sent, path)?;
        Some(combine([old.as_ref(), new.as_ref(), file]))
    }

    fn is_in(&self, sent: &Sent, path: &[u8], file: Option<&Entry>) -> bool {
        self.added_to(sent, path, file).is_some_and(|with| with.as_ref() == file)
    }

    /// The file of the first commit, with each actor's sent lines that the second has and it lacks.
    pub(crate) fn base(
        &self,
        path: &[u8],
        [(head, old), (other, new)]: [(&ObjectId, Option<&Entry>); 2],
    ) -> Result<Option<Entry>> {
        let mut ranked = Vec::new();
        for sent in &self.all {
            let has_path = sent.paths().any(|known| known[..] == *path);
            if self.is_behind(sent, head)? {
                continue;
            }
            // After a squash or a rebase only the lines themselves can tell.
            match self.is_behind(sent, other)? {
                true => ranked.push((0, sent)),
                false if has_path && self.is_in(sent, path, new) => {
                    ranked.push((2 - u8::from(sent.has_landed), sent))
                }
                false => {}
            }
        }
        ranked.sort_by_key(|&(rank, _)| rank);
        let (mut base, mut actors) = (old.cloned(), HashSet::new());
        for (_, sent) in ranked.into_iter().filter(|(_, sent)| actors.insert(&sent.actor)) {
            base = self.added_to(sent, path, base.as_ref()).unwrap_or(base);
        }
        Ok(base)
    }

    /// The branch that has all of an actor's changes of a file. `own` gives HEAD's with only those.
    pub(crate) fn branch_with_all(
        &self,
        actor: Option<&str>,
        (path, head): (&[u8], Option<&Entry>),
        own: impl Fn() -> Option<Entry>,
    ) -> Option<String> {
        let has_all =
            |sent: &&Sent| self.added_to(sent, path, head).is_some_and(|with| with == own());
        self.all.iter().filter(|sent| sent.has_landed_for(actor)).find(has_all).map(Sent::branch)
    }

    /// Gives the branch that has got such a line of this file from that actor.
    pub(crate) fn branches_of_lines(
        &self,
        path: &[u8],
    ) -> impl Fn(Option<&str>, &[u8]) -> Option<String> {
        let added = |sent| {
            let mut counts: HashMap<Vec<u8>, isize> = HashMap::new();
            for (file, step) in self.sides(sent, path)?.into_iter().zip([-1, 1]) {
                let lines = file.iter().flat_map(|file| file.bytes.lines_with_terminator());
                lines.for_each(|line| *counts.entry(line.to_vec()).or_default() += step);
            }
            Some((sent, counts))
        };
        let all = Vec::from_iter(self.all.iter().filter_map(added));
        move |actor, line| {
            let mut its = all.iter().filter(|(sent, _)| sent.has_landed_for(actor));
            its.find(|(_, added)| added.get(line) > Some(&0)).map(|(sent, _)| sent.branch())
        }
    }
}
