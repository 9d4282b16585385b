//! Merges the changes between two commits into a checkout's files and index, as one journaled change.
//!
//! Unlike `git checkout`, it keeps uncommitted changes in the same files if they do not overlap.

use std::collections::HashSet;

use crate::apply::journal::{Draft, Effect};
use crate::apply::merge::{Merged, merge_path};
use crate::apply::{Filled, transact};
use crate::barrier::{Level, Section};
use crate::git::{
    Blobs, Config, Conversions, IndexEntry, ObjectId, RepoPath, Repository, Restaging, TreeChange,
    is_attributes_file,
};
use crate::history::checkpoint::restore::{restage, revive_folders};
use crate::ownership::sent::{Sent, SentLines};
use crate::repo::entry::Entry;
use crate::repo::paths::RepoPaths;
use crate::store::operation::{Kind, Mark, Operation};
use crate::{ApplyOptions, Options, Receipt, Result};

/// `section` is a bulk change that holds the index.
pub(super) struct CheckoutUpdate<'a> {
    pub(super) section: &'a Section<'a>,
    pub(super) repo: &'a RepoPaths,
    pub(super) git: &'a Repository,
    /// For the history.
    pub(super) label: &'a str,
    /// The commit that it is at, and the one that it moves to.
    pub(super) commits: [&'a ObjectId; 2],
}

/// Gives the journal one more step, from the changes of the index.
type Extra<'a> = &'a dyn Fn(Vec<Restaging>) -> Result<(Effect, Vec<u8>)>;

impl CheckoutUpdate<'_> {
    /// Makes all the changes together with the step that `extra` gives. Or else makes none, and
    /// returns the paths where they overlap uncommitted ones.
    pub(super) fn merge_all(
        &self,
        changes: &[TreeChange],
        marks: &[Mark],
        extra: impl Fn(Vec<Restaging>) -> Result<(Effect, Vec<u8>)>,
    ) -> Result<Vec<RepoPath>> {
        let overlaps = self.merge(changes, marks, Some(&extra))?;
        if overlaps.is_empty() {
            // Git reads a submodule without its folder as deleted.
            let submodules = changes
                .iter()
                .filter(|change| change.new.as_ref().is_some_and(IndexEntry::is_submodule));
            revive_folders(self.repo, submodules.map(|change| &change.path[..]));
        }
        Ok(overlaps)
    }

    /// Makes those changes that overlap no uncommitted ones.
    pub(super) fn merge_what_fits(&self, changes: &[TreeChange]) -> Result<()> {
        self.merge(changes, &[], None).map(drop)
    }

    /// With an `extra` step it is all or nothing.
    fn merge(
        &self,
        changes: &[TreeChange],
        marks: &[Mark],
        extra: Option<Extra<'_>>,
    ) -> Result<Vec<RepoPath>> {
        let Self { section, repo, git, label, commits } = *self;
        let sent = SentLines::of(git, Sent::all(repo)?)?;
        let index = git.index()?;
        let blobs = git.blobs(changes.iter().flat_map(|change| {
            index.at(&change.path).iter().chain(&change.old).chain(&change.new)
        }))?;
        let hidden =
            if is_sparse(repo)? { git.hidden_files(repo.git_dir.as_deref())? } else { Vec::new() };
        let off_disk: HashSet<&RepoPath> =
            hidden.iter().filter(|path| !repo.file(path).exists()).collect();

        let mut overlaps = Vec::new();
        let fill = |draft: &mut Draft<'_>| {
            let mut merger = Merger::new(repo, git, &blobs, changes, (&sent, commits))?;
            let mut staging = Vec::new();
            overlaps.clear();
            for change in changes {
                match merger.merge_staged(change, index.at(&change.path))? {
                    Some(after)
                        if off_disk.contains(&change.path)
                            || merger.merge_file(change, draft)? =>
                    {
                        staging.extend(index.restaging(&change.path, &after));
                    }
                    _ => overlaps.push(change.path.clone()),
                }
            }
            if extra.is_some() && !overlaps.is_empty() {
                return Ok(Filled::Answer(Receipt::new(draft.id(), Vec::new())));
            }
            let marks = restage(draft, &staging).into_iter().chain(marks.to_vec()).collect();
            if let Some(extra) = extra {
                let (effect, content) = extra(staging)?;
                draft.also(effect, content);
            }
            let operation = Operation::new(Kind::Land, label, repo, section.caller());
            Ok(Filled::Commit(Operation { marks, actor: None, ..operation }))
        };
        let paths = changes.iter().map(|change| change.path.to_vec()).collect();
        let request = section.nested(Level::Edit, Options::new());
        transact(&request, repo, paths, &ApplyOptions::new(), || blake3::hash(&[]), fill)?;
        Ok(overlaps)
    }
}

pub(super) fn is_sparse(repo: &RepoPaths) -> Result<bool> {
    Config::of(repo.chain.own())?.is_on("core.sparsecheckout")
}

struct Merger<'a> {
    git: &'a Repository,
    blobs: &'a Blobs,
    /// The attributes that the files on disk were written with.
    before: Conversions,
    /// The attributes that the changes leave.
    after: Conversions,
    sent: (&'a SentLines, [&'a ObjectId; 2]),
}

impl<'a> Merger<'a> {
    fn new(
        repo: &RepoPaths,
        git: &'a Repository,
        blobs: &'a Blobs,
        changes: &[TreeChange],
        sent: (&'a SentLines, [&'a ObjectId; 2]),
    ) -> Result<Self> {
        let mut after = Conversions::at(repo)?;
        for change in changes.iter().filter(|change| is_attributes_file(&change.path)) {
            after.expect(&change.path, blobs.file(change.new.as_ref()).map(|file| file.bytes));
        }
        Ok(Self { git, blobs, before: Conversions::at(repo)?, after, sent })
    }

    /// Lines that come back to where they were sent from overlap nothing.
    fn merge(
        &mut self,
        path: &RepoPath,
        sides @ [old, ours, new]: [Option<&Entry>; 3],
    ) -> Result<Merged> {
        let (sent, [head, other]) = self.sent;
        match merge_path(&mut self.before, path, sides)? {
            Merged::Overlap => {
                let base = sent.base(path, [(head, old), (other, new)])?;
                merge_path(&mut self.before, path, [base.as_ref(), ours, new])
            }
            clean => Ok(clean),
        }
    }

    /// The index entries that have both the change and what is staged. `None` if the two overlap.
    fn merge_staged(
        &mut self,
        change: &TreeChange,
        now: &[IndexEntry],
    ) -> Result<Option<Vec<IndexEntry>>> {
        let TreeChange { path, old, new } = change;
        if now == old.as_slice() || now == new.as_slice() {
            return Ok(Some(Vec::from_iter(new.clone())));
        }
        if now.iter().chain(old).chain(new).any(|entry| entry.stage > 0 || entry.is_submodule()) {
            return Ok(None);
        }
        let sides = [old.as_ref(), now.first(), new.as_ref()].map(|entry| self.blobs.file(entry));
        match self.merge(path, sides.each_ref().map(Option::as_ref))? {
            Merged::Clean(file) => Ok(Some(Vec::from_iter(self.git.store_one(file.as_ref())?))),
            Merged::Overlap => Ok(None),
        }
    }

    /// False if the change overlaps the file's own.
    fn merge_file(&mut self, change: &TreeChange, draft: &mut Draft<'_>) -> Result<bool> {
        let TreeChange { path, old, new } = change;
        let [base, theirs] = [old, new].map(|entry| self.blobs.file(entry.as_ref()));
        let ours = match draft.current(path)? {
            // A file as Git has it is unchanged, even where newer attributes would convert it.
            Some(file) if Some(&file) != base.as_ref() => {
                Some(self.before.for_git(path, file, base.as_ref())?)
            }
            file => file,
        };
        let sides = [base.as_ref(), ours.as_ref(), theirs.as_ref()];
        let Merged::Clean(merged) = self.merge(path, sides)? else {
            return Ok(false);
        };
        if merged != ours {
            draft.set(
                path,
                merged.map(|file| self.after.for_disk(path, file)).transpose()?.as_ref(),
            )?;
        }
        Ok(true)
    }
}
