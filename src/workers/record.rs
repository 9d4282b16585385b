//! What is stored of a worker. Variants are only ever added at the end. Times are milliseconds
//! since 1970.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt as _;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use borsh::{BorshDeserialize, BorshSerialize};

use super::Strategy;
use super::lifecycle::{Event, Life};
use crate::git::{ObjectId, RefName, RepoPath};
use crate::store::operation::Id;
use crate::store::records::millis;
use crate::sys::life;
use crate::{Error, ErrorKind, Result, printable};

#[derive(Clone, Debug, PartialEq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Record {
    pub(super) id: Id,
    /// Also its actor.
    pub(super) name: String,
    pub(super) command: Vec<Vec<u8>>,
    /// The top of the checkout that it was started from.
    pub(super) source: Vec<u8>,
    /// `None` if it works in place.
    pub(super) tree: Option<Tree>,
    /// The workers that it was started from within.
    pub(super) ancestors: Vec<Id>,
    pub(super) coalesce: Option<String>,
    /// How many may run at once, as its supervisor read it.
    pub(super) cap: u32,
    pub(super) grace: u64,
    pub(super) notify: Option<Notify>,
    /// Whether its supervisor lands it after a success.
    pub(super) lands: bool,
    pub(super) temp: Vec<u8>,
    pub(super) supervisor: life::Life,
    pub(super) life: Life,
    pub(super) started: Option<u64>,
    pub(super) ended: Option<u64>,
    /// The wait status of the last attempt's command.
    pub(super) status: Option<i32>,
    /// What went wrong, other than the command.
    pub(super) reason: Option<String>,
    pub(super) landing: Option<Entry>,
    /// Whether `worker remove` has been through.
    pub(super) dismissed: bool,
    /// Whether its folder in the state is still there.
    pub(super) has_files: bool,
    #[borsh(skip)]
    pub(super) more: More,
}

/// What format 1 has no place for. The [table](super::table) stores it after the record.
#[derive(Clone, Debug, Default, PartialEq, BorshSerialize, BorshDeserialize)]
pub(super) struct More {
    /// Whether someone else has made its worktree or its branch.
    pub(super) is_foreign: bool,
    /// Whether its worktree got all ignored files.
    pub(super) is_warm: bool,
    /// Whether it has no command, and lasts as long as an agent that works in its worktree.
    pub(super) is_hosted: bool,
    /// For the commit of a squash.
    pub(super) message: Option<Vec<u8>>,
    /// Goes with the verdict.
    pub(super) hint: Option<String>,
    pub(super) made: Option<Made>,
}

/// The commits that were last made to land it. They have landed if the target has them.
#[derive(Clone, Debug, PartialEq, BorshSerialize, BorshDeserialize)]
pub(super) struct Made {
    /// The worker's own commit.
    pub(super) tip: ObjectId,
    pub(super) old: ObjectId,
    pub(super) new: ObjectId,
    /// Where two insertions at one place were both kept.
    pub(super) kept_both: Vec<RepoPath>,
}

#[derive(Clone, Debug, PartialEq, BorshSerialize, BorshDeserialize)]
pub(super) struct Tree {
    pub(super) path: Vec<u8>,
    /// `HEAD` for an [external](super::external) worktree that is detached.
    pub(super) branch: RefName,
    /// A ref's full name, or a commit's id.
    pub(super) from: Vec<u8>,
    pub(super) target: Option<RefName>,
    pub(super) holding: Holding,
}

#[derive(Clone, Copy, Debug, PartialEq, BorshSerialize, BorshDeserialize)]
pub(super) enum Holding {
    Held,
    /// To the worker that resumed it.
    PassedOn(Id),
    Removed,
}

#[derive(Clone, Debug, PartialEq, BorshSerialize, BorshDeserialize)]
pub(super) struct Notify {
    pub(super) command: Vec<u8>,
    /// How long one delivery is the notifier's alone.
    pub(super) visibility: u64,
    pub(super) failure: Option<String>,
}

/// A worker's latest place in the land queue.
#[derive(Clone, Debug, PartialEq, BorshSerialize, BorshDeserialize)]
pub(super) struct Entry {
    pub(super) route: Route,
    /// `None` if the worker's files were still in conflict.
    #[borsh(
        serialize_with = "ObjectId::write_or_empty",
        deserialize_with = "ObjectId::read_or_empty"
    )]
    pub(super) tip: Option<ObjectId>,
    pub(super) since: u64,
    pub(super) verdict: Option<Verdict>,
}

/// Branches with the same route can be tested together.
#[derive(Clone, Debug, PartialEq, BorshSerialize, BorshDeserialize)]
pub(super) struct Route {
    pub(super) target: RefName,
    pub(super) remote: Option<Vec<u8>>,
    pub(super) check: Option<Vec<u8>>,
    /// It is stored with [`More`].
    #[borsh(skip)]
    pub(super) method: Method,
}

#[derive(Clone, Debug, Default, PartialEq, BorshSerialize, BorshDeserialize)]
pub(super) struct Method {
    #[borsh(serialize_with = "Strategy::write", deserialize_with = "Strategy::read")]
    pub(super) strategy: Strategy,
    pub(super) keeps_both: bool,
    pub(super) may_revert: bool,
    /// If the target is only a proposal in a remote, the branch that it is for.
    pub(super) base: Option<RefName>,
}

#[derive(Clone, Debug, PartialEq, BorshSerialize, BorshDeserialize)]
pub(super) enum Verdict {
    /// By this commit, or by those that end in it.
    Landed(ObjectId),
    /// The target had it all before, by this commit if that is known.
    Contained(Option<ObjectId>),
    /// With the target.
    Conflict(Vec<RepoPath>),
    /// With the uncommitted changes of the checkout that has the target open.
    Overlap(Vec<RepoPath>),
    /// The text completes "it did not land: ".
    CheckFailed(String),
    Refused(String),
}

pub(super) fn now() -> u64 {
    millis(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default())
}

pub(super) fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

impl Tree {
    /// `None` for an external branch that has no worktree.
    pub(super) fn folder(&self) -> Option<&Path> {
        Some(as_path(&self.path)).filter(|path| path.is_absolute())
    }

    pub(super) fn own_branch(&self) -> Option<&RefName> {
        Some(&self.branch).filter(|branch| branch.is_branch())
    }
}

impl Record {
    /// Whether it only stands for a worktree or a branch, and has never run.
    pub(super) fn is_external(&self) -> bool {
        self.more.is_foreign && self.command.is_empty()
    }

    /// Whether it only stands for [an actor's lines](super::land::actor) in its source.
    pub(super) fn is_actors(&self) -> bool {
        self.is_external() && self.tree.as_ref().is_some_and(|tree| tree.path.is_empty())
    }

    pub(super) fn branch_or_name(&self) -> &[u8] {
        self.tree.as_ref().and_then(Tree::own_branch).map_or(self.name.as_bytes(), RefName::short)
    }

    /// The tip that has landed, unless it has only been proposed in a pull request.
    pub(super) fn merged_tip(&self) -> Option<&ObjectId> {
        let is_proposed =
            self.landing.as_ref().is_some_and(|entry| entry.route.method.base.is_some());
        self.sealed().filter(|_| self.has_landed() && !is_proposed)
    }

    /// What a landing has made of `tip`, and not of an earlier one.
    pub(super) fn made_of(&self, tip: &ObjectId) -> Option<&Made> {
        self.more.made.as_ref().filter(|made| made.tip == *tip)
    }

    /// The target before and after this worker's own part of a landing, as revisions.
    pub(super) fn landed_range(&self) -> Option<(String, &ObjectId)> {
        let (Verdict::Landed(new) | Verdict::Contained(Some(new))) = self.verdict()? else {
            return None;
        };
        let made = self.more.made.as_ref().filter(|made| made.new == *new);
        Some((made.map_or_else(|| format!("{new}^"), |made| made.old.to_string()), new))
    }

    /// As [`Life::hear`], with the times.
    pub(super) fn hear(&mut self, event: Event, attempt: Option<u32>) -> bool {
        let now = now();
        let reserved_until = self.notify.as_ref().map_or(0, |notify| now + notify.visibility);
        let counted = self.life.hear(event, attempt, reserved_until);
        if counted && event == Event::Start {
            self.started.get_or_insert(now);
        }
        if counted && !self.is_live() {
            self.ended = Some(now);
        }
        counted
    }

    pub(super) fn is_live(&self) -> bool {
        !self.life.phase.is_final()
    }

    /// Its worktree, while that is its own.
    pub(super) fn held(&self) -> Option<&Tree> {
        self.tree.as_ref().filter(|tree| tree.holding == Holding::Held)
    }

    /// The same, for what cannot be done without one. `action` completes "nothing to …".
    pub(super) fn require_tree(&self, action: &str) -> Result<&Tree> {
        self.held().ok_or_else(|| {
            let why = match self.tree.as_ref().map(|tree| tree.holding) {
                None => "it works in place".into(),
                Some(Holding::PassedOn(next)) => format!("worker {next} has resumed it"),
                Some(_) => "its worktree has been removed".into(),
            };
            let message = format!("{} has nothing to {action}: {why}", self.shown());
            Error::new(ErrorKind::Invalid, message, "See `interlock worker list`.")
        })
    }

    /// The commit of its latest try to land.
    pub(super) fn sealed(&self) -> Option<&ObjectId> {
        self.landing.as_ref()?.tip.as_ref()
    }

    pub(super) fn has_landed(&self) -> bool {
        matches!(self.verdict(), Some(Verdict::Landed(_) | Verdict::Contained(_)))
    }

    pub(super) fn verdict(&self) -> Option<&Verdict> {
        self.landing.as_ref()?.verdict.as_ref()
    }

    /// For a message.
    pub(super) fn shown(&self) -> String {
        if self.is_actors() {
            return format!("the work of {}", crate::trial::titles(&[&self.name]));
        }
        let kind = match self.tree.as_ref().filter(|_| self.is_external()).map(Tree::folder) {
            None => "worker",
            Some(Some(_)) => "worktree",
            Some(None) => "branch",
        };
        format!("{kind} {} ({})", self.id, printable::text(&self.name))
    }
}
