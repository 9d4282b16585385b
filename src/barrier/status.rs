//! Who holds and who waits, read from the kernel's locks.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::board::{Boards as _, Folders};
use super::flag::{Flag, Level, Scope, Table};
use super::names::{Name, NameTable};
use super::queue;
use crate::repo::discover::Chain;
use crate::{Result, printable, sys};

/// What a participant does to a checkout.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename_all = "snake_case"))]
pub enum SectionKind {
    /// A small write to some files.
    Edit,
    /// An exclusive change.
    Bulk,
    /// A Git command that writes the index or config.
    Index,
    /// Any section of a checkout nested in this one.
    Inner,
}

impl SectionKind {
    pub(super) fn of(level: Level) -> Self {
        match level {
            Level::Inner => Self::Inner,
            Level::Edit => Self::Edit,
            Level::Index => Self::Index,
            Level::Bulk | Level::Deep => Self::Bulk,
        }
    }

    /// The `kind` in the command's JSON.
    pub fn code(self) -> &'static str {
        match self {
            Self::Edit => "edit",
            Self::Bulk => "bulk",
            Self::Index => "index",
            Self::Inner => "inner",
        }
    }

    pub(super) fn phrase(self) -> &'static str {
        match self {
            Self::Edit => "an edit",
            Self::Bulk => "a bulk change",
            Self::Index => "a write to Git's index or config",
            Self::Inner => "work in a nested checkout",
        }
    }
}

/// Someone who holds a section or waits for one. `Display` gives one line that is safe to print.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Participant {
    /// The checkout: the one asked about, or one that encloses it.
    pub root: PathBuf,
    /// What it does there.
    pub kind: SectionKind,
    /// Whether it is still waiting.
    pub waiting: bool,
    /// Its process id, in its own PID namespace.
    pub pid: u32,
    /// Its actor, if it is named and could write the state.
    pub actor: Option<String>,
    /// Its label, or else its process's command line.
    pub label: Option<String>,
    /// When it arrived, if it recorded that.
    pub since: Option<SystemTime>,
}

impl Participant {
    pub(super) fn new(root: &Path, flag: Flag, names: &NameTable) -> Self {
        let Name { actor, label, since } = names.name(flag.tag).unwrap_or_default();
        let pid = flag.tag.pid();
        let command_line = || {
            Some(printable::command_line(sys::process::arguments(pid)?).chars().take(200).collect())
        };
        Self {
            root: root.to_owned(),
            kind: SectionKind::of(flag.level),
            waiting: flag.table == Table::Listed && flag.scope == Scope::ROOT,
            pid,
            actor,
            label: label.or_else(command_line),
            since,
        }
    }
}

impl fmt::Display for Participant {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.kind.phrase())?;
        if let Some(actor) = &self.actor {
            write!(formatter, " by {}", printable::text(actor))?;
        }
        write!(formatter, " (pid {}", self.pid)?;
        if let Some(label) = &self.label {
            write!(formatter, ": {}", printable::text(label))?;
        }
        let state = if self.waiting { "waiting for" } else { "in" };
        write!(formatter, ") {state} {}", printable::path(&self.root))
    }
}

/// The holders, then the waiters in their order: all of the checkout's own, and those of enclosing
/// checkouts that reach it.
pub(crate) fn participants(chain: &Chain) -> Result<Vec<Participant>> {
    let boards = Folders::open_to_look(chain.roots().iter().map(|root| root.path.as_path()))?;
    let (mut holders, mut waiters) = (Vec::new(), Vec::new());
    for (board, root) in chain.roots().iter().enumerate() {
        let concerned = if root == chain.own() { Level::Deep } else { Level::Inner };
        // The queue is read first, so that a party that leaves it meanwhile is seen as a holder.
        let line =
            queue::waiters(&boards, board, concerned).map_err(|error| boards.failure(error))?;
        let span = Table::Held.span(Scope::ROOT, concerned.conflicts());
        let held =
            boards.entries(board, Table::Held, span).map_err(|error| boards.failure(error))?;
        let still_waits = |waiter: &queue::Waiter| {
            waiter.deadline > sys::host::uptime_millis()
                && held.iter().all(|holder| holder.tag != waiter.flag.tag)
        };
        waiters.extend(line.into_iter().filter(still_waits).map(|waiter| (root, waiter)));
        holders.extend(held.into_iter().map(|flag| (root, flag)));
    }
    holders.sort_by_key(|(_, flag)| flag.tag);
    waiters.sort_by_key(|(_, waiter)| waiter.place());
    let names = NameTable::read(chain);
    let everyone =
        holders.into_iter().chain(waiters.into_iter().map(|(root, waiter)| (root, waiter.flag)));
    Ok(everyone.map(|(root, flag)| Participant::new(&root.path, flag, &names)).collect())
}
