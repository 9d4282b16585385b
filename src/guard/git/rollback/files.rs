//! The files' part of a rollback, once the index and HEAD are back.
//!
//! A file is only overwritten if Git has its content, or it is missing or in conflict. Any other may
//! be a person's: what Git did to it is merged out, or it is left alone.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;

use bstr::ByteSlice as _;

use super::{Left, Rollback, Verdict};
use crate::apply::journal::Draft;
use crate::apply::merge::{Merged, changes, merge_lines};
use crate::apply::{Filled, transact};
use crate::barrier::Level;
use crate::git::{Conversions, Depth, IndexEntry, RepoPath, Restaging, is_within};
use crate::guard::git::snapshot::{Tree, as_path};
use crate::history::checkpoint::restore::revive_folders;
use crate::history::checkpoint::{CheckpointRecord, Extent};
use crate::ownership::authorship;
use crate::printable::some_of;
use crate::repo::entry::{Entry, is_binary};
use crate::repo::version::Version;
use crate::store::content;
use crate::store::operation::{Kind, Operation};
use crate::{ApplyOptions, Options, Receipt, Result};

impl Rollback<'_> {
    /// Returns whether every file is as it was, but for what a person has saved in it.
    pub(super) fn restore_files(
        &self,
        verdict: &Verdict,
        keeps_heads: &[bool],
        is_later: impl Fn(&Path) -> bool,
    ) -> Result<bool> {
        let (snapshot, caller) = (self.snapshot, self.section.caller());
        let Some(host) = snapshot.trees.first().and_then(Tree::files) else { return Ok(true) };
        let checkpoint = CheckpointRecord::load(&host, &snapshot.checkpoint.to_string())?;
        let trees = snapshot.trees.iter().zip(&verdict.trees).zip(keeps_heads);
        let trees: Vec<_> = trees
            .filter(|((tree, _), _)| {
                tree.files()
                    .is_some_and(|repo| Some(repo.root()) == tree.top.as_deref().map(as_path))
            })
            .collect();
        let mut files = Vec::new();
        for &((tree, left), &keeps_head) in &trees {
            let inner = trees
                .iter()
                .map(|((inner, _), _)| &inner.prefix)
                .filter(|inner| inner.len() > tree.prefix.len());
            let inner: Vec<&Vec<u8>> = inner.collect();
            let is_its_own = |path: &[u8]| {
                path.strip_prefix(&tree.prefix[..]).is_some_and(|path| !is_within(path, b".git"))
                    && !inner.iter().any(|inner| path.starts_with(inner))
            };
            files.extend(files_of(tree, left, keeps_head, &checkpoint, is_its_own)?);
        }
        let (mut kept, mut replaced) = (BTreeSet::new(), BTreeSet::new());
        let paths = files.iter().map(|file| file.path.clone()).collect();
        let request = self.section.nested(Level::Edit, Options::new());
        let receipt = transact(
            &request,
            &host,
            paths,
            &ApplyOptions::new(),
            || blake3::hash(&[]),
            |draft| {
                (kept, replaced) = Default::default();
                for file in &files {
                    match file.restore(draft, is_later(&host.file(&file.path)))? {
                        Restored::Yes => {}
                        Restored::OverASave => _ = replaced.insert(&file.path),
                        Restored::No => _ = kept.insert(&file.path),
                    }
                }
                if draft.changes().is_empty() {
                    return Ok(Filled::Answer(Receipt::new(draft.id(), Vec::new())));
                }
                let operation = Operation::new(Kind::Rollback, self.reason(), &host, caller);
                Ok(Filled::Commit(Operation { actor: snapshot.actor.clone(), ..operation }))
            },
        )?;
        revive_folders(&host, checkpoint.folders.iter().map(Vec::as_slice));
        if !replaced.is_empty() {
            let (paths, id) = (some_of(replaced), receipt.id);
            caller.tell(&format!("what had been written to {paths} meanwhile is kept with the rollback {id}, in `interlock kept list`"));
        }
        if !kept.is_empty() {
            let (paths, id) = (some_of(&kept), checkpoint.id);
            caller.tell(&format!("left {paths} as it is now, since someone may have saved that meanwhile; checkpoint {id} has what was there"));
        }
        Ok(kept.is_empty())
    }
}

/// A file that is not as it was.
struct File {
    /// From the top of the command's tree.
    path: Vec<u8>,
    before: Source,
    /// The version that Git has written, if it has.
    by_git: Option<Option<Version>>,
    /// What to merge from, if Git has changed the file and somebody may have saved it since.
    base: Option<Option<Entry>>,
    /// Whether it lacks changes of another actor.
    has_lost: bool,
}

enum Source {
    Saved(Version),
    Committed(Entry),
    Absent,
}

enum Restored {
    Yes,
    OverASave,
    No,
}

/// `is_its_own` takes a path from the top of the command's tree.
fn files_of(
    tree: &Tree,
    left: &Left,
    keeps_head: bool,
    checkpoint: &CheckpointRecord,
    is_its_own: impl Fn(&[u8]) -> bool,
) -> Result<Vec<File>> {
    let (Some(repo), git) = (tree.files(), tree.git()?) else { return Ok(Vec::new()) };
    let full = |path: &[u8]| [&tree.prefix[..], path].concat();
    let restaged: BTreeMap<&[u8], &Restaging> =
        left.index.iter().map(|change| (&change.path[..], change)).collect();
    let status = git.status_without_submodules(if checkpoint.extent == Extent::Everything {
        Depth::Untracked
    } else {
        Depth::Tracked
    })?;

    // What each file was: a saved version, or else an entry of HEAD or none.
    let mut before: BTreeMap<RepoPath, Result<Option<Version>, Option<&IndexEntry>>> =
        BTreeMap::new();
    if !keeps_head {
        let brought = left
            .index
            .iter()
            .filter(|change| change.before.is_empty())
            .map(|change| (&change.path, None));
        let was_there =
            |path: &[u8]| checkpoint.skipped.iter().any(|skipped| is_within(&full(path), skipped));
        let listed = status
            .files
            .iter()
            .filter(|file| !file.is_submodule())
            .map(|file| (&file.path, file.head.as_ref()));
        let known = brought.chain(listed).filter(|(path, head)| head.is_some() || !was_there(path));
        before.extend(known.map(|(path, head)| (path.clone(), Err(head))));
    }
    for (path, version) in checkpoint.files.iter().filter(|(path, _)| is_its_own(path)) {
        before.insert(RepoPath::recorded(&path[tree.prefix.len()..]), Ok(*version));
    }
    let mut changed = Vec::new();
    for (path, before) in before {
        let now = repo.open(&path)?.version().ok().flatten();
        if before.map_or_else(|head| head.is_some() || now.is_some(), |version| version != now) {
            changed.push((path, before, now));
        }
    }

    let regular = changed.iter().filter(|(.., now)| now.is_some_and(|now| !now.is_symlink()));
    let regular: Vec<RepoPath> = regular.map(|(path, ..)| path.clone()).collect();
    let in_git = git.resolve_all(&git.hash_files(&regular)?)?;
    let unknown: HashSet<&RepoPath> =
        regular.iter().zip(in_git).filter(|(_, id)| id.is_none()).map(|(path, _)| path).collect();
    let moved: HashSet<_> = changed
        .iter()
        .filter(|(.., now)| now.is_none())
        .filter_map(|(_, before, _)| Some(before.ok()??.hash))
        .collect();
    let on_disk = tree.protected.iter().filter(|one| !one.is_staged);
    let mut by_path: BTreeMap<&RepoPath, Vec<_>> = BTreeMap::new();
    on_disk.for_each(|one| by_path.entry(&one.file.path).or_default().push(one));
    let protected = |path: &RepoPath| by_path.get(path).map(|all| all[0]);
    let base_of = |path: &RepoPath| match (restaged.get(&path[..]), protected(path)) {
        (Some(change), _) if !keeps_head => Some(change.after.first()),
        (_, Some(one)) if keeps_head => Some(one.file.head.as_ref()),
        (_, one) => one.map(|one| one.file.index.first()),
    };
    let entries = changed.iter().flat_map(|(path, before, _)| {
        [
            before.err().flatten(),
            base_of(path).flatten(),
            protected(path).and_then(|one| one.file.head.as_ref()),
        ]
    });
    let (blobs, mut conversions) = (git.blobs(entries.flatten())?, Conversions::at(&repo)?);

    let mut files = Vec::new();
    for (path, before, now) in &changed {
        let has_lost = match protected(path) {
            Some(one) => {
                let head = blobs.file(one.file.head.as_ref());
                let file =
                    repo.read(path)?.map(|file| conversions.for_git(path, file, head.as_ref()));
                let file = file.transpose()?;
                // The user may have saved over their own lines, and is never rolled back.
                let is_gits = file.is_none() || !unknown.contains(path);
                let mut all = by_path[path].iter().filter(|one| is_gits || !one.is_users());
                all.any(|one| !one.change.is_pending(head.as_ref(), file.as_ref()))
            }
            None => false,
        };
        if keeps_head && !has_lost {
            continue;
        }
        let mut on_disk =
            |entry| blobs.file(entry).map(|file| conversions.for_disk(path, file)).transpose();
        let before = match *before {
            Ok(version) => version.map_or(Source::Absent, Source::Saved),
            Err(head) => on_disk(head)?.map_or(Source::Absent, Source::Committed),
        };
        let change = restaged.get(&path[..]);
        let is_gits = now.is_none_or(|now| {
            // Git has the empty blob, whoever has made the file.
            let is_known =
                !unknown.contains(path) && (now.size > 0 || change.is_some() || has_lost);
            is_known
                || moved.contains(&now.hash)
                || change.is_some_and(|change| change.after.iter().any(|entry| entry.stage > 0))
        });
        let base =
            base_of(path).filter(|_| has_lost || change.is_some()).map(on_disk).transpose()?;
        files.push(File {
            path: full(path),
            before,
            by_git: (is_gits && !keeps_head).then_some(*now),
            base,
            has_lost,
        });
    }
    Ok(files)
}

impl File {
    /// `is_later` says that it has been written since Git ended.
    fn restore(&self, draft: &mut Draft<'_>, is_later: bool) -> Result<Restored> {
        let path = &self.path;
        let as_before = |draft: &mut Draft<'_>| match &self.before {
            Source::Saved(version) => draft.put_stored(path, version),
            Source::Committed(file) => draft.put_entry(path, file, None),
            Source::Absent => draft.remove(path),
        };
        let now = draft.version(path)?;
        if self.by_git == Some(now) && (now.is_none() || !is_later) {
            return as_before(draft).map(|()| Restored::Yes);
        }
        let Some(base) = &self.base else { return Ok(Restored::No) };
        let before = match &self.before {
            Source::Saved(version) => {
                Some(Entry::of(version, content::read(&draft.repo().shared, &version.hash)?))
            }
            Source::Committed(file) => Some(file.clone()),
            Source::Absent => None,
        };
        let sides = [base.clone(), draft.current(path)?, before];
        let [base, now, before] = sides.each_ref().map(Option::as_ref);
        match merge_lines([base, now, before]) {
            Merged::Clean(merged) => draft.set(path, merged.as_ref()).map(|()| Restored::Yes),
            Merged::Overlap if !self.has_lost => Ok(Restored::No),
            // Both keep their lines, where the new ones are surely a person's or replace nothing.
            Merged::Overlap
                if [now, before]
                    .iter()
                    .all(|file| file.is_some_and(|file| !is_binary(&file.bytes)))
                    && (is_later || only_adds(base, now)) =>
            {
                draft
                    .set(path, authorship::combine([base, before, now]).as_ref())
                    .map(|()| Restored::Yes)
            }
            Merged::Overlap => as_before(draft).map(|()| Restored::OverASave),
        }
    }
}

fn only_adds(old: Option<&Entry>, new: Option<&Entry>) -> bool {
    let (Some(old), Some(new)) = (old, new) else { return false };
    let [old, new] = [old, new].map(|file| file.bytes.lines().collect::<Vec<_>>());
    changes(&old, &new).iter().all(|hunk| hunk.old.is_empty())
}
