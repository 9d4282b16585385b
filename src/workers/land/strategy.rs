//! Makes the commits by which one branch lands on another. No working tree is touched.
//!
//! Every strategy ends in the same tree: that of merging the branch. They differ in the commits that
//! lead to it. A rebase gives each commit the tree of merging the branch as far as that commit. One that
//! conflicts there is joined with those after it, up to the one that resolves the conflict.

use std::collections::{HashMap, HashSet};

use super::{Strategy, message};
use crate::git::{Commit, Config, Fork, MergeResult, NewCommit, ObjectId, RepoPath, Repository};
use crate::side::spool;
use crate::workers::contained::{self, Part};
use crate::workers::record::{Made, Method, Record, Verdict};
use crate::{Result, printable};

pub(super) struct Builder<'a> {
    pub(super) git: &'a Repository,
    pub(super) config: &'a Config,
    pub(super) method: &'a Method,
}

pub(super) enum Built {
    New(Made),
    /// Nothing is to be added, for this reason.
    Judged(Judgement),
}

#[derive(Clone)]
pub(super) struct Judgement {
    pub(super) verdict: Verdict,
    /// How to go on, where the verdict alone does not say that.
    pub(super) hint: Option<String>,
    pub(super) made: Option<Made>,
}

impl From<Verdict> for Judgement {
    fn from(verdict: Verdict) -> Self {
        Self { verdict, hint: None, made: None }
    }
}

impl Judgement {
    pub(super) fn refusal(why: String, hint: String) -> Self {
        Self { hint: Some(hint), ..Verdict::Refused(why).into() }
    }
}

/// One branch on its way onto one commit.
struct Attempt<'a> {
    builder: &'a Builder<'a>,
    onto: &'a ObjectId,
    /// `onto`, or a stand-in that also has the part which has landed in another form.
    ours: ObjectId,
    /// The commits that have not landed, by their ids.
    own: HashMap<&'a ObjectId, &'a Commit>,
    kept_both: Vec<RepoPath>,
}

impl Builder<'_> {
    /// `fork` has `onto` on its left, and `tip` on its right.
    pub(super) fn build(
        &self,
        record: &Record,
        [onto, tip]: [&ObjectId; 2],
        fork: &Fork,
    ) -> Result<Built> {
        let git = self.git;
        let earlier = record.made_of(tip);
        let contained = |by: Option<ObjectId>| Ok(Built::Judged(Verdict::Contained(by).into()));
        if let Some(made) = earlier.filter(|made| made.old != made.new)
            && git.is_ancestor(&made.new, onto)?
        {
            return contained(Some(made.new.clone()));
        }
        let Some(last) = fork.right.last() else { return contained(git.merge_of(tip, onto)?) };
        let part = contained::landed_part(git, record, onto, fork)?;
        if let Some(Part { by, .. }) = part.as_ref().filter(|part| part.own == *tip) {
            return contained(Some(by.clone()));
        }
        let mut own: HashMap<&ObjectId, &Commit> =
            fork.right.iter().map(|one| (&one.id, one)).collect();
        let ours = match &part {
            Some(part) => {
                take_history(&mut own, &part.own);
                git.stand_in(onto, &[onto, &part.own])?
            }
            None => onto.clone(),
        };
        let mut attempt = Attempt { builder: self, onto, ours, own, kept_both: Vec::new() };
        let is_ahead = fork.left.is_empty();
        let tree = match if is_ahead { Ok(last.tree.clone()) } else { attempt.merge(tip)? } {
            Ok(tree) => tree,
            Err(verdict) => return Ok(Built::Judged(verdict.into())),
        };
        let before = match fork.left.last() {
            Some(commit) => Some(commit.tree.clone()),
            None => git.resolve(format!("{onto}^{{tree}}"))?,
        };
        // Empty commits alone are meant to be there.
        let is_empty = before.as_ref() == Some(&tree)
            && (self.method.strategy == Strategy::Squash
                || (!is_ahead && fork.right.iter().any(|one| !one.changes.is_empty())));
        let new = match self.method.strategy {
            _ if is_empty => onto.clone(),
            Strategy::Merge if is_ahead && self.method.base.is_some() => tip.clone(),
            Strategy::Merge => {
                let message =
                    format!("Merge branch '{}'\n", printable::text(record.branch_or_name()));
                let merge = NewCommit {
                    tree: &tree,
                    parents: vec![onto, tip],
                    message: message.as_bytes(),
                };
                git.write_commit(&merge, self.config)?
            }
            Strategy::Squash => {
                let own = Vec::from_iter(
                    fork.right.iter().filter(|one| attempt.own.contains_key(&one.id)),
                );
                self.join(&own, onto, &tree, record.more.message.as_deref())?
            }
            Strategy::Rebase => attempt.rebase(last, &tree, before)?,
            Strategy::FastForwardOnly if is_ahead => tip.clone(),
            Strategy::FastForwardOnly => {
                let why = "the target has commits that it lacks, so it is no fast-forward".into();
                return Ok(Built::Judged(Judgement::refusal(
                    why,
                    "Rebase it, or use `--strategy rebase`.".into(),
                )));
            }
        };
        attempt.kept_both.sort();
        attempt.kept_both.dedup();
        let made = Made { tip: tip.clone(), old: onto.clone(), new, kept_both: attempt.kept_both };
        Ok(match made.new == made.old {
            true => {
                Built::Judged(Judgement { made: Some(made), ..Verdict::Contained(None).into() })
            }
            false => Built::New(made),
        })
    }

    /// One commit in the place of these, which are not none. A single one that fits stays as it is,
    /// and so keeps its signature.
    fn join(
        &self,
        commits: &[&Commit],
        parent: &ObjectId,
        tree: &ObjectId,
        message: Option<&[u8]>,
    ) -> Result<ObjectId> {
        if let ([only], None) = (commits, message)
            && only.tree == *tree
            && only.parents.iter().eq([parent])
        {
            return Ok(only.id.clone());
        }
        let (author, message) = message::joined(commits, message);
        let commit = NewCommit { tree, parents: vec![parent], message: &message };
        self.git.write_commit_by(author, &commit, self.config)
    }
}

impl Attempt<'_> {
    fn merge(&mut self, theirs: &ObjectId) -> Result<Result<ObjectId, Verdict>> {
        let Builder { git, method, .. } = self.builder;
        Ok(match git.merge_commits(&self.ours, theirs)? {
            MergeResult::Tree(tree) => Ok(tree),
            MergeResult::Conflicts(paths) if method.keeps_both => {
                match git.merge_insertions(&self.ours, theirs)? {
                    Some(tree) => {
                        self.kept_both.extend(paths);
                        Ok(tree)
                    }
                    None => Err(Verdict::Conflict(paths)),
                }
            }
            MergeResult::Conflicts(paths) => Err(Verdict::Conflict(paths)),
            MergeResult::Refused(complaint) => Err(Verdict::Refused(format!(
                "Git cannot merge it:{}",
                spool::last_words(&complaint)
            ))),
        })
    }

    /// `merged` is the tree for `tip`, and `tree` that of `onto`.
    fn rebase(
        &mut self,
        tip: &Commit,
        merged: &ObjectId,
        mut tree: Option<ObjectId>,
    ) -> Result<ObjectId> {
        let parent = |commit: &&Commit| self.own.get(commit.parents.first()?).copied();
        let line: Vec<&Commit> =
            std::iter::successors(self.own.get(&tip.id).copied(), parent).collect();
        let (mut head, mut waiting) = (self.onto.clone(), Vec::new());
        for commit in line.into_iter().rev() {
            waiting.extend(take_history(&mut self.own, &commit.id));
            let next = match commit.id == tip.id {
                true => merged.clone(),
                false if commit.parents.iter().eq([&head]) => commit.tree.clone(),
                false => match self.merge(&commit.id)? {
                    Ok(next) => next,
                    Err(_) => continue,
                },
            };
            // As with `git rebase`, one that has become empty goes, and one that was empty stays.
            if tree.as_ref() != Some(&next) || (commit.changes.is_empty() && !commit.is_merge()) {
                head = self.builder.join(&waiting, &head, &next, None)?;
            }
            tree = Some(next);
            waiting.clear();
        }
        Ok(head)
    }
}

/// Takes a commit and its ancestors out of `own`, and returns them with parents before children.
fn take_history<'a>(
    own: &mut HashMap<&'a ObjectId, &'a Commit>,
    tip: &ObjectId,
) -> Vec<&'a Commit> {
    let (mut taken, mut opened) = (Vec::new(), HashSet::new());
    let mut stack = Vec::from_iter(own.get(tip).copied());
    while let Some(commit) = stack.pop() {
        if opened.insert(&commit.id) {
            stack.push(commit);
            stack.extend(commit.parents.iter().rev().filter_map(|parent| own.get(parent)));
        } else {
            taken.extend(own.remove(&commit.id));
        }
    }
    taken
}
