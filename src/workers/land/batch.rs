//! Lands several branches with one check, and halves a group that fails until each has its verdict.

use std::collections::VecDeque;

use super::strategy::{Builder, Built, Judgement};
use super::target::Target;
use super::{check, reverts};
use crate::commit::fast_forward::Forwarded;
use crate::git::{ObjectId, Repository};
use crate::workers::Registry;
use crate::workers::record::{Made, Record, Route, Verdict};
use crate::{ErrorKind, Result};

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
        let old = self.target.tip_if_any()?;
        let (mut group, made) = self.build_all(old.as_ref(), group)?;
        let Some(Made { new, .. }) = made.last() else { return Ok(()) };
        self.target.tell_what_else_is_pushed(old.as_ref(), &group)?;
        let judgement = match check::run(self.registry, self.route, new, &group)? {
            Some(failure) => failure,
            None => {
                // A squash or a rebase leaves no sign of its branch in the target's history.
                self.write(group.iter().zip(&made), |record, made| {
                    record.more.made = Some(made.clone())
                })?;
                match self.target.advance(old.as_ref(), &made, &group) {
                    Ok(Forwarded::Done) => {
                        self.registry.milestone("land-verdict")?;
                        let verdicts =
                            made.iter().map(|made| Verdict::Landed(made.new.clone()).into());
                        return self.judge(group.iter().zip(verdicts));
                    }
                    Ok(Forwarded::Overtaken | Forwarded::Switched)
                        if self.overtakings < MOST_OVERTAKINGS =>
                    {
                        self.overtakings += 1;
                        self.groups.push_front(group);
                        return Ok(());
                    }
                    Ok(Forwarded::Overtaken | Forwarded::Switched) => {
                        let verdict =
                            Verdict::Refused("the target moved during every check".into());
                        return self.judge(group.iter().zip(std::iter::repeat(verdict.into())));
                    }
                    Ok(Forwarded::Overlap(paths)) => Verdict::Overlap(paths).into(),
                    // Something in the change itself cannot be put in place, or was turned down.
                    Err(error)
                        if matches!(error.kind(), ErrorKind::Conflict | ErrorKind::Invalid) =>
                    {
                        Judgement::refusal(error.to_string(), error.hint().into())
                    }
                    Err(error) => return Err(error),
                }
            }
        };
        if let [culprit] = &group[..] {
            return self.judge([(culprit, judgement)]);
        }
        self.groups.push_front(group.split_off(group.len() / 2));
        self.groups.push_front(group);
        Ok(())
    }

    /// Builds each on the last. Returns those that went in, and their commits.
    fn build_all(
        &mut self,
        old: Option<&ObjectId>,
        group: Vec<Record>,
    ) -> Result<(Vec<Record>, Vec<Made>)> {
        let (mut members, mut all, mut later) = (Vec::new(), Vec::<Made>::new(), Vec::new());
        for record in group {
            match self.build(old, all.last(), &record)? {
                Built::New(made) => {
                    all.push(made);
                    members.push(record);
                }
                Built::Judged(judgement) if all.is_empty() => self.judge([(&record, judgement)])?,
                // That may be because of a mate, who may not land.
                Built::Judged(_) => later.push(record),
            }
        }
        if !later.is_empty() {
            self.groups.push_front(later);
        }
        Ok((members, all))
    }

    fn build(&self, old: Option<&ObjectId>, last: Option<&Made>, record: &Record) -> Result<Built> {
        let refused = |why: &str| Ok(Built::Judged(Verdict::Refused(why.into()).into()));
        let Some(tip) = record.sealed() else { return refused("it has no commit") };
        let onto = last.map_or_else(
            || self.target.start(old, record, tip),
            |last| Ok(Some(last.new.clone())),
        )?;
        let Some(onto) = &onto else { return refused("it has no commit in common with its base") };
        let (git, method) = (&self.git, &self.route.method);
        let fork = git.fork(onto, tip)?;
        let built = Builder { git, config: &self.registry.settings.0, method }.build(
            record,
            [onto, tip],
            &fork,
        )?;
        Ok(match built {
            Built::New(_) if !method.may_revert => {
                reverts::refusal(git, record, [onto, tip], &fork)?.map_or(built, Built::Judged)
            }
            Built::Judged(Judgement { verdict: Verdict::Contained(_), .. }) if old.is_none() => {
                return refused("it has no work to make a branch of");
            }
            _ => built,
        })
    }

    /// The first verdict stands.
    fn judge<'r>(&self, verdicts: impl IntoIterator<Item = (&'r Record, Judgement)>) -> Result<()> {
        self.write(verdicts, |record, Judgement { verdict, hint, made }| {
            record.landing.iter_mut().for_each(|entry| entry.verdict = Some(verdict.clone()));
            tracing::info!(worker = %record.id, has_landed = record.has_landed(), "judge landing");
            record.more.hint = hint;
            record.more.made = made.or(record.more.made.take());
        })
    }

    /// Changes those that still wait with the same commit on this route, as one step.
    fn write<'r, T>(
        &self,
        members: impl IntoIterator<Item = (&'r Record, T)>,
        change: impl Fn(&mut Record, T),
    ) -> Result<()> {
        self.registry.write(|table| {
            for (member, value) in members {
                let Some(mut record) = table.get(member.id)? else { continue };
                if record.landing.as_ref().is_some_and(|entry| {
                    entry.verdict.is_none()
                        && entry.tip.as_ref() == member.sealed()
                        && entry.route == *self.route
                }) {
                    change(&mut record, value);
                    table.put(&record)?;
                }
            }
            Ok(())
        })
    }
}
