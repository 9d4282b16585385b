//! Lands several branches with one check, and halves a group that fails until each has its verdict.

use std::collections::VecDeque;

use super::check::{self, Failure};
use super::target::Target;
use crate::commit::advance::Outcome;
use crate::git::command::Launcher;
use crate::git::objects;
use crate::workers::record::{Record, Route, Verdict, short};
use crate::workers::{Registry, log};
use crate::{ErrorKind, Result, printable};

/// How often others may move the target under a batch.
const MOST_OVERTAKINGS: u32 = 8;

struct Leader<'a> {
    registry: &'a Registry,
    route: &'a Route,
    git: Launcher,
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

fn tip_of(record: &Record) -> &str {
    record.sealed().unwrap_or_default()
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
                Ok(Outcome::Done) => {
                    self.registry.milestone("land-verdict")?;
                    return self.judge(group.iter().zip(merges.into_iter().map(Verdict::Landed)));
                }
                Ok(Outcome::Moved | Outcome::Switched) if self.overtakings < MOST_OVERTAKINGS => {
                    self.overtakings += 1;
                    self.groups.push_front(group);
                    return Ok(());
                }
                Ok(Outcome::Moved | Outcome::Switched) => {
                    let verdict = Verdict::Refused("the target moved during every check".into());
                    return self.judge(group.iter().zip(std::iter::repeat(verdict)));
                }
                Ok(Outcome::Overlap(paths)) => (Verdict::Overlap(paths), None),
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
    fn merge_all(&mut self, base: &str, group: Vec<Record>) -> Result<(Vec<Record>, Vec<String>)> {
        let (mut merged, mut merges, mut later) = (Vec::new(), Vec::<String>::new(), Vec::new());
        for record in group {
            match self.merge(merges.last().map_or(base, String::as_str), &record)? {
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
    fn merge(&self, onto: &str, record: &Record) -> Result<Verdict> {
        let (git, tip) = (&self.git, tip_of(record));
        if objects::is_ancestor(git, tip, onto)? {
            let range = format!("{tip}..{onto}");
            let merges = objects::lines(
                &git.feed(["rev-list", "--merges", "--parents", &range, "--"], &[])?,
            );
            let its_own = merges.iter().rev().find(|line| line.split(' ').nth(2) == Some(tip));
            return Ok(Verdict::Contained(
                its_own.and_then(|line| line.split(' ').next()).map(Into::into),
            ));
        }
        let answer = git.ask([
            "merge-tree",
            "--write-tree",
            "-z",
            "--name-only",
            "--no-messages",
            onto,
            tip,
        ])?;
        let mut fields = answer.stdout.split(|&byte| byte == 0).filter(|field| !field.is_empty());
        let tree = match (answer.status.code(), fields.next()) {
            (Some(0), Some(tree)) => objects::text(tree),
            (Some(1), Some(_)) => {
                return Ok(Verdict::Conflict(fields.map(<[u8]>::to_vec).collect()));
            }
            _ => {
                return Ok(Verdict::Refused(format!(
                    "Git cannot merge it:{}",
                    log::last_words(&answer.stderr)
                )));
            }
        };
        let branch = record.tree.as_ref().map_or(&[][..], |tree| short(&tree.branch));
        let message = format!("Merge branch '{}'\n", printable::text(branch));
        let signing = self.registry.settings.0.is_on("commit.gpgsign")?.then_some("-S");
        let words =
            ["commit-tree", "-p", onto, "-p", tip].into_iter().chain(signing).chain([&tree[..]]);
        Ok(Verdict::Landed(objects::text(&git.feed(words, message.as_bytes())?)))
    }

    /// A verdict is about one commit on one route, and the first one stands.
    fn judge<'r>(&self, verdicts: impl IntoIterator<Item = (&'r Record, Verdict)>) -> Result<()> {
        self.registry.write(|table| {
            for (judged, verdict) in verdicts {
                let Some(mut record) = table.get(judged.id)? else { continue };
                let entry = record.landing.as_mut().filter(|entry| entry.verdict.is_none());
                if let Some(entry) =
                    entry.filter(|entry| entry.tip == tip_of(judged) && entry.route == *self.route)
                {
                    entry.verdict = Some(verdict);
                    table.put(&record)?;
                }
            }
            Ok(())
        })
    }
}
