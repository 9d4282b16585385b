//! Lands several branches with one check, and halves a group that fails until each has its verdict.

use std::collections::VecDeque;

use super::check::{self, Failure};
use super::target::Target;
use crate::commit::fast_forward::Forwarded;
use crate::git::{MergeResult, NewCommit, ObjectId, Repository};
use crate::workers::record::{Record, Route, Verdict};
use crate::workers::{Registry, log};
use crate::{ErrorKind, Result, printable};

/// How often others may move the target under a batch.
const MOST_OVERTAKINGS: u32 = 8;

struct Leader<'a> {
    registry: &'a Registry,
    route: &'a Route,
    git: Repository,
    target: Target<'a>,
    /// What is still to be tried, in order.
    groups: VecDeque<Vec<Record>>,
    overtakings: u32,
}

/// Every one of `batch` has its verdict afterwards, unless it has been queued again meanwhile.
pub(super) fn lead(registry: &Registry, route: &Route, batch: Vec<Record>) -> Result<()> {
    let target = Target::new(registry, route, &batch)?;
    let mut leader = Leader {
        registry,
        route,
        git: registry.git()?,
        target,
        groups: [batch].into(),
        overtakings: 0,
    };
    while let Some(group) = leader.groups.pop_front() {
        leader.attempt(group)?;
    }
    Ok(())
}

impl Leader<'_> {
    fn attempt(&mut self, group: Vec<Record>) -> Result<()> {
        let base = self.target.tip()?;
        let (mut group, merges) = self.merge_all(&base, group)?;
        let Some(tip) = merges.last() else { return Ok(()) };
        self.target.tell_what_else_is_pushed(&base, tip)?;
        let (verdict, output) = match check::run(self.registry, self.route, tip, &group)? {
            Some(Failure { why, output }) => (Verdict::CheckFailed(why), Some(output)),
            None => match self.target.advance(&base, tip, &group) {
                Ok(Forwarded::Done) => {
                    self.registry.milestone("land-verdict")?;
                    return self.judge(group.iter().zip(merges.into_iter().map(Verdict::Landed)));
                }
                Ok(Forwarded::Overtaken | Forwarded::Switched)
                    if self.overtakings < MOST_OVERTAKINGS =>
                {
                    self.overtakings += 1;
                    self.groups.push_front(group);
                    return Ok(());
                }
                Ok(Forwarded::Overtaken | Forwarded::Switched) => {
                    let verdict = Verdict::Refused("the target moved during every check".into());
                    return self.judge(group.iter().zip(std::iter::repeat(verdict)));
                }
                Ok(Forwarded::Overlap(paths)) => (Verdict::Overlap(paths), None),
                // Something in the change itself cannot be put in place, or was turned down.
                Err(error) if matches!(error.kind(), ErrorKind::Conflict | ErrorKind::Invalid) => {
                    (Verdict::Refused(error.to_string()), None)
                }
                Err(error) => return Err(error),
            },
        };
        if let [culprit] = &group[..] {
            let most = self.registry.settings.log_size()?;
            output.inspect(|output| {
                output.save(&self.registry.folder(culprit.id).join(log::CHECK), most)
            });
            return self.judge([(culprit, verdict)]);
        }
        self.groups.push_front(group.split_off(group.len() / 2));
        self.groups.push_front(group);
        Ok(())
    }

    /// Merges each onto the last. Returns those that went in, and their merge commits.
    fn merge_all(
        &mut self,
        base: &ObjectId,
        group: Vec<Record>,
    ) -> Result<(Vec<Record>, Vec<ObjectId>)> {
        let (mut merged, mut merges, mut later) = (Vec::new(), Vec::<ObjectId>::new(), Vec::new());
        for record in group {
            match self.merge(merges.last().unwrap_or(base), &record)? {
                Verdict::Landed(merge) => {
                    merges.push(merge);
                    merged.push(record);
                }
                verdict if merges.is_empty() => self.judge([(&record, verdict)])?,
                // That may be because of a mate, who may not land.
                _ => later.push(record),
            }
        }
        if !later.is_empty() {
            self.groups.push_front(later);
        }
        Ok((merged, merges))
    }

    /// What would come of it on `onto`. No working tree is touched.
    fn merge(&self, onto: &ObjectId, record: &Record) -> Result<Verdict> {
        let git = &self.git;
        let Some(tip) = record.sealed() else {
            return Ok(Verdict::Refused("it has no commit".into()));
        };
        if git.is_ancestor(tip, onto)? {
            return Ok(Verdict::Contained(git.merge_of(tip, onto)?));
        }
        let tree = match git.merge_commits(onto, tip)? {
            MergeResult::Tree(tree) => tree,
            MergeResult::Conflicts(paths) => return Ok(Verdict::Conflict(paths)),
            MergeResult::Refused(complaint) => {
                return Ok(Verdict::Refused(format!(
                    "Git cannot merge it:{}",
                    log::last_words(&complaint)
                )));
            }
        };
        let branch = record.tree.as_ref().map_or(&[][..], |tree| tree.branch.short());
        let message = format!("Merge branch '{}'\n", printable::text(branch));
        let merge =
            NewCommit { tree: &tree, parents: vec![onto, tip], message: message.as_bytes() };
        git.write_commit(&merge, &self.registry.settings.0).map(Verdict::Landed)
    }

    /// A verdict is about one commit on one route, and the first one stands.
    fn judge<'r>(&self, verdicts: impl IntoIterator<Item = (&'r Record, Verdict)>) -> Result<()> {
        self.registry.write(|table| {
            for (judged, verdict) in verdicts {
                let Some(mut record) = table.get(judged.id)? else { continue };
                let entry = record.landing.as_mut().filter(|entry| entry.verdict.is_none());
                if let Some(entry) = entry.filter(|entry| {
                    entry.tip.as_ref() == judged.sealed() && entry.route == *self.route
                }) {
                    let has_landed = matches!(verdict, Verdict::Landed(_) | Verdict::Contained(_));
                    tracing::info!(worker = %judged.id, has_landed, "judge landing");
                    entry.verdict = Some(verdict);
                    table.put(&record)?;
                }
            }
            Ok(())
        })
    }
}
