//! Parts the caller's changes from everyone else's, for `interlock commit` and for a guarded `add`,
//! `commit` or `stash` alike.

use std::collections::BTreeSet;

use crate::Result;
use crate::git::{RepoPath, Repository, StatusEntry};
use crate::ownership::authorship::{Authorship, Blocked, Owner, Parts, Purpose};
use crate::ownership::ledger::{Ledger, OthersChanges, Side};
use crate::ownership::sweep::Sweep;
use crate::printable::some_of;

/// Says whether an owner's changes of a path are wanted.
pub(crate) type Takes<'a> = &'a dyn Fn(&[u8], Owner<'_>) -> bool;

pub(crate) struct Selection<'a> {
    pub(crate) files: Vec<Selected<'a>>,
    pub(super) takes: Takes<'a>,
    pub(super) ledger: &'a Ledger<'a>,
}

pub(crate) struct Selected<'a> {
    pub(crate) file: &'a StatusEntry,
    pub(crate) authorship: Authorship<'a>,
    pub(crate) parts: Parts<'a>,
    /// The owners whose changes are wanted, and the others.
    pub(crate) taken: BTreeSet<Owner<'a>>,
    pub(crate) left: BTreeSet<Owner<'a>>,
}

/// Why wanted changes of one file cannot be taken.
pub(crate) struct Obstacle<'a> {
    pub(crate) path: &'a RepoPath,
    pub(crate) by: Owner<'a>,
    /// As in "your change of f (line 3)".
    pub(crate) what: String,
    /// Completes that to a sentence.
    pub(crate) why: String,
}

impl<'a> Selection<'a> {
    pub(crate) fn of(
        ledger: &'a Ledger<'a>,
        git: &Repository,
        files: &[&'a StatusEntry],
        (side, purpose): (Side, Purpose),
        takes: Takes<'a>,
    ) -> Result<Self> {
        let select = |(file, authorship): (&'a StatusEntry, Authorship<'a>)| {
            let is_taken = |owner: Owner<'_>| takes(&file.path, owner);
            let (taken, left) = authorship.owners().into_iter().partition(|&owner| is_taken(owner));
            Selected { file, parts: authorship.split(purpose, is_taken), authorship, taken, left }
        };
        let files = ledger.attribute(git, files, side)?.into_iter().map(select).collect();
        Ok(Self { files, takes, ledger })
    }

    /// Whose changes are left out because the step has to leave them.
    pub(crate) fn others_changes(&self, sweep: &Sweep) -> OthersChanges<'a> {
        let mut others_changes = OthersChanges::new();
        for Selected { file, left, .. } in &self.files {
            self.ledger.add_others(&mut others_changes, &file.path, left.iter().copied(), sweep);
        }
        others_changes
    }

    /// One for each file and each owner in the way.
    pub(crate) fn obstacles(&self) -> Vec<Obstacle<'a>> {
        let mut obstacles = Vec::new();
        for Selected { file, parts, .. } in &self.files {
            let mut blocked = parts.blocked.clone();
            blocked.sort_by_key(|one| (one.by, one.is_above));
            let groups =
                blocked.chunk_by(|one, other| (one.by, one.is_above) == (other.by, other.is_above));
            obstacles.extend(groups.map(|group| describe(&file.path, group)));
        }
        obstacles
    }
}

fn describe<'a>(path: &'a RepoPath, group: &[Blocked<'a>]) -> Obstacle<'a> {
    let (Blocked { by, is_above, .. }, name) = (group[0], group[0].by.shown());
    let mut lines: Vec<String> =
        group.iter().filter_map(|one| Some(one.line?.to_string())).collect();
    lines.dedup();
    let place = match lines.len() {
        0 => String::new(),
        1 => format!(" (line {})", lines[0]),
        _ => format!(" (lines {})", some_of(&lines)),
    };
    let why = match (lines.is_empty(), is_above) {
        (false, false) => format!("rewrites lines that {name} has changed and not committed"),
        (false, true) => format!("has been rewritten by {name}"),
        (true, false) => format!("is in a file that {name} has moved and not committed"),
        (true, true) => format!("is in a new file that {name} has changed too"),
    };
    Obstacle { path, by, what: format!("your change of {path}{place}"), why }
}
