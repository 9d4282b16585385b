//! Takes a landing back, or takes that back again.
//!
//! If the branch is still where the landing put it and no other ref has the landed commits, it
//! moves back. Otherwise it gets a commit that reverts them. Either is one more
//! [fast-forward](crate::commit::fast_forward): a compare-and-swap, with the checkout that has the
//! branch open. If the branch moves meanwhile, the choice is made anew. Nothing is pushed.

use super::target::Target;
use crate::commit::fast_forward::{FastForward, Forwarded};
use crate::git::{MergeResult, NewCommit, ObjectId, RefName, Repository};
use crate::history::way_back::{Undone, tell_changed};
use crate::printable::{self, some_of};
use crate::side::spool;
use crate::store::log::{Log, Moment, Query};
use crate::store::operation::{Id, Mark, Move, Operation};
use crate::workers::Registry;
use crate::workers::record::{Method, Route};
use crate::{Error, ErrorKind, FileChange, Preview, Receipt, Result};

/// How often others may move the branch meanwhile.
const MOST_TRIES: usize = 8;

/// A move of a branch that is to be taken back.
pub(crate) struct Landed {
    /// Its row in the history, or its worker.
    id: Id,
    label: String,
    moved: Move,
}

/// What the branch is to become.
enum Way {
    Back,
    /// A commit with this tree on top.
    Revert(ObjectId),
}

impl Landed {
    pub(crate) fn of_operation(operation: &Operation) -> Option<Self> {
        let moved = operation.moved()?.clone();
        Some(Self { id: operation.id, label: operation.label.clone(), moved })
    }

    /// That worker's commits alone, also if others landed together with it.
    pub(crate) fn of_worker(registry: &Registry, id: Id) -> Result<Self> {
        let record = registry.find_holder(&id.to_string())?;
        if let Some((old, new)) = record.landed_range()
            && let Some(entry) =
                record.landing.as_ref().filter(|entry| entry.route.method.base.is_none())
            && let Some(old) = registry.git()?.resolve(old)?
        {
            let moved =
                Move { branch: entry.route.target.clone(), old, new: new.clone(), by: None };
            return Ok(Self { id: record.id, label: format!("land {}", record.name), moved });
        }
        let hint = match record.tree {
            Some(_) => format!("Drop its work with `interlock worker remove --force {id}`."),
            None => format!("Use `interlock undo --actor={}`.", printable::pasteable(&record.name)),
        };
        Err(Error::new(
            ErrorKind::Invalid,
            format!("{} has no landing to undo", record.shown()),
            hint,
        ))
    }

    pub(crate) fn undo(&self, registry: &Registry, is_dry_run: bool) -> Result<Undone> {
        let Move { branch, old, new, .. } = &self.moved;
        let route =
            Route { target: branch.clone(), remote: None, check: None, method: Method::default() };
        let (git, target) = (registry.git()?, Target::new(registry, &route, &[])?);
        for _ in 0..MOST_TRIES {
            let tip = target.tip()?;
            let way = self.way(&git, &tip)?;
            let outcome = if let Way::Revert(tree) = &way { tree } else { old };
            let files: Vec<FileChange> =
                git.stat(&tip, Some(outcome))?.into_iter().map(FileChange::in_git).collect();
            if files.is_empty() && matches!(way, Way::Revert(_)) {
                return Err(self.refusal(ErrorKind::Invalid, "its changes are already gone", ""));
            }
            if is_dry_run {
                let how = if let Way::Back = way { "move back" } else { "get a revert commit" };
                registry.caller.tell(&format!("{} would {how}", self.branch_name()));
                return Ok(Undone::Preview(Preview {
                    files,
                    diff: git.patch(&tip, Some(outcome))?,
                }));
            }
            let to = match &way {
                Way::Back => self.keep_commits(&git).map(|()| old.clone())?,
                Way::Revert(tree) => {
                    let message =
                        format!("Revert \"{}\"\n\nThis reverts {old}..{new}.\n", self.label);
                    let commit =
                        NewCommit { tree, parents: vec![&tip], message: message.as_bytes() };
                    git.write_commit(&commit, &registry.settings.0)?
                }
            };
            let started = Moment::Before(Id::first_at(std::time::SystemTime::now()));
            let reason = format!("undo {}", self.id);
            let forward = FastForward { branch: branch.clone(), old: tip, new: to, reason };
            let marks = [target.mark(&forward), Mark::Undid(self.id)];
            let forwarded = target.advance_here(&forward, &marks)?;
            // The branch itself has those commits after all, or has them again.
            let kept = if matches!(forwarded, Forwarded::Done) { old } else { new };
            if let Way::Back = way {
                git.swap_ref(&keeper_of(kept), Some(kept), None, "")?;
            }
            match forwarded {
                Forwarded::Done => {
                    let receipt = receipt(registry, started, &marks, files)?;
                    return self.conclude(registry, &way, &forward.new, receipt);
                }
                Forwarded::Overlap(paths) => {
                    let why = format!("that overlaps uncommitted changes to {}", some_of(paths));
                    return Err(self.refusal(
                        ErrorKind::Conflict,
                        &why,
                        "Commit or stash those first.",
                    ));
                }
                Forwarded::Overtaken | Forwarded::Switched => {}
            }
        }
        Err(self.refusal(ErrorKind::Stale, "the branch keeps moving", "Try again."))
    }

    fn way(&self, git: &Repository, tip: &ObjectId) -> Result<Way> {
        let Move { branch, old, new, .. } = &self.moved;
        if !git.is_ancestor(new, tip)? {
            let hint = "If it was pushed, `git pull` first. If it has been undone, undo that.";
            return Err(self.refusal(ErrorKind::Invalid, "the branch does not have it", hint));
        }
        let is_ours = |name: &RefName| name == branch || *name == keeper_of(new);
        let is_shared = match git.first_parents(old, new)?.last() {
            Some(first) => !git.refs_containing(first)?.iter().all(is_ours),
            None => false,
        };
        if tip == new && !is_shared {
            return Ok(Way::Back);
        }
        if !git.has_identity()? {
            let hint =
                "Set it with `git config user.name NAME` and `git config user.email ADDRESS`.";
            return Err(self.refusal(ErrorKind::Invalid, "Git has no identity to commit as", hint));
        }
        let why = match git.merge_change(tip, [new, old])? {
            MergeResult::Tree(tree) => return Ok(Way::Revert(tree)),
            MergeResult::Conflicts(paths) => {
                format!("later commits overlap it in {}", some_of(paths))
            }
            MergeResult::Refused(complaint) => {
                format!("Git cannot merge:{}", spool::last_words(&complaint))
            }
        };
        let hint = format!(
            "Revert it on that branch with `git diff --binary {new:.12} {old:.12} | git apply --3way`, resolve the conflicts and commit."
        );
        Err(self.refusal(ErrorKind::Conflict, &why, &hint))
    }

    /// A worker's branch goes when it lands, so the commits would be left without a ref.
    fn keep_commits(&self, git: &Repository) -> Result<()> {
        let Move { old, new, .. } = &self.moved;
        if git.is_ancestor(new, old)? {
            return Ok(());
        }
        git.reset_ref(&keeper_of(new), Some(new), &format!("undo {}", self.id))
    }

    fn conclude(
        &self,
        registry: &Registry,
        way: &Way,
        to: &ObjectId,
        receipt: Receipt,
    ) -> Result<Undone> {
        let (git, Move { new, .. }) = (registry.git()?, &self.moved);
        let (name, id) = (self.branch_name(), self.id);
        let what = match way {
            Way::Back => format!("undid {id} by moving {name} to {to:.12}"),
            Way::Revert(_) => format!("undid {id} by commit {to:.12} on {name}"),
        };
        tell_changed(&registry.caller, &what, &receipt);
        if let Way::Back = way {
            if git.resolve(keeper_of(new))?.is_some() {
                let keeper = printable::text(keeper_of(new).short());
                registry.caller.tell(&format!("its commits are kept as the branch {keeper}"));
            }
        } else if git.refs_containing(new)?.iter().any(RefName::is_remote) {
            registry.caller.tell("the remote has the landing until you `git push`");
        }
        Ok(Undone::Receipt(receipt))
    }

    fn branch_name(&self) -> String {
        printable::text(self.moved.branch.short())
    }

    fn refusal(&self, kind: ErrorKind, why: &str, hint: &str) -> Error {
        let message = format!("{} cannot be undone on {}: {why}", self.id, self.branch_name());
        Error::new(kind, message, format!("{hint} See `interlock history`.").trim_start())
    }
}

fn keeper_of(commit: &ObjectId) -> RefName {
    RefName::branch(format!("interlock/undone-{commit:.12}").as_bytes())
}

/// That of the row with these marks. Where no checkout has the branch, `files` are what changed.
fn receipt(
    registry: &Registry,
    since: Moment,
    marks: &[Mark],
    files: Vec<FileChange>,
) -> Result<Receipt> {
    let (log, query) =
        (Log::open(&registry.repo.shared)?, Query { since: Some(since), ..Query::default() });
    let row = log.newest_first(&query)?.flatten().find(|row| row.marks.ends_with(marks));
    let row = row.ok_or_else(|| {
        let message = "the landing has been undone, but the history has no row for that";
        Error::new(ErrorKind::RecoveryRequired, message, "Run `interlock recover`.")
    })?;
    let receipt = Receipt::new(row.id, row.changes);
    Ok(if receipt.files.is_empty() { Receipt { files, ..receipt } } else { receipt })
}
