//! Chooses what goes into the caller's commit.

use super::selection::{Obstacle, Selected, Selection};
use super::staging::OthersStaging;
use super::{Job, nothing_to_commit};
use crate::git::{IndexEntry, RepoPath, Repository, Status, StatusEntry, TreeChange, is_within};
use crate::ownership::authorship::{Owner, Purpose};
use crate::ownership::ledger::{self, Ledger, OthersChanges, Side};
use crate::ownership::sweep::{Standing, Taken};
use crate::repo::discover::is_checkout_top;
use crate::store::contention::{self, Outcome, Subject};
use crate::store::operation::How;
use crate::store::presence::parent_of;
use crate::{Error, ErrorKind, Result, printable};

pub(super) struct Choice {
    /// Against HEAD, in the order of the paths.
    pub(super) changes: Vec<TreeChange>,
    /// The paths with changes of no active actor that are left out.
    pub(super) unowned: Vec<RepoPath>,
    pub(super) theirs: OthersStaging,
    pub(super) taken: Option<Taken>,
}

impl Choice {
    pub(super) fn make(job: &Job<'_>, ledger: &Ledger<'_>, status: &Status) -> Result<Self> {
        if let Some(path) = job.given.iter().find(|&given| {
            job.repo.file(given).symlink_metadata().is_err()
                && !status.files.iter().any(|file| is_within(&file.path, given))
        }) {
            return Err(Error::new(
                ErrorKind::Invalid,
                format!("{} is neither on disk nor in Git", printable::text(path)),
                "Check the path with `git status`.",
            ));
        }
        let is_given = |path: &[u8]| job.given.iter().any(|given| is_within(path, given));
        let (known, unknown): (Vec<&StatusEntry>, Vec<&StatusEntry>) = status
            .files
            .iter()
            .partition(|file| is_given(&file.path) || ledger.has_seen(&file.path));
        let mut unowned: Vec<RepoPath> =
            unknown.into_iter().map(|file| file.path.clone()).collect();
        let takes = |path: &[u8], owner: Owner<'_>| job.takes(ledger, path, owner);
        let mut selection =
            Selection::of(ledger, job.git, &known, (Side::Disk, Purpose::Copy), &takes)?;
        if let Some(obstacle) = selection.obstacles().first() {
            let subject = Subject::files([obstacle.path]);
            contention::record(job.repo, &job.request.caller, subject, Outcome::Conflict);
            return Err(refusal(obstacle, ledger.protects(&job.sweep, obstacle.path, obstacle.by)));
        }
        let mut theirs = selection.others_changes(&job.sweep);
        theirs.values_mut().for_each(|paths| paths.retain(|path| is_given(path)));
        theirs.retain(|_, paths| !paths.is_empty());
        let has_unowned = selection.files.iter().filter(|one| {
            let is_unowned = |&owner: &Owner<'_>| {
                !owner.is_of(job.actor())
                    && !ledger.protects(&job.sweep, &one.file.path, owner)
                    && (owner.name().is_none() || owner.name() != job.actor().and_then(parent_of))
            };
            one.left.iter().any(is_unowned)
        });
        unowned.extend(has_unowned.map(|one| one.file.path.clone()));
        unowned.sort();

        selection.files.retain(|one| !one.taken.is_empty());
        let chosen = &selection.files;
        let mut foreign = OthersChanges::new();
        for Selected { file, taken, .. } in chosen {
            let stands = |owner| ledger.standing(&job.sweep, Some(&file.path), owner);
            for &owner in taken.iter().filter(|&&owner| stands(owner) == Standing::Foreign) {
                foreign.entry(job.sweep.title(owner)).or_default().insert(file.path.clone());
            }
        }
        let is_mine = |owner: &Owner<'_>| job.actor().is_some() && owner.is_of(job.actor());
        let mine = chosen.iter().filter(|one| one.taken.iter().any(is_mine));
        ledger.require_same_branch(job.actor(), mine.map(|one| &one.file.path[..]))?;
        let entries = job.git.store(chosen.iter().map(|one| one.parts.chosen.as_ref()))?;
        let change = |file: &StatusEntry, new| TreeChange {
            path: file.path.clone(),
            old: file.head.clone(),
            new,
        };
        let mut changes: Vec<TreeChange> = chosen
            .iter()
            .zip(entries)
            .map(|(Selected { file, .. }, entry)| change(file, entry))
            .collect();
        for file in known.iter().filter(|file| file.is_submodule() && is_given(&file.path)) {
            changes.push(change(file, submodule_entry(job, file)?));
        }
        changes.retain(|change| change.old != change.new);
        changes.sort_by(|one, other| one.path.cmp(&other.path));
        match (changes.is_empty(), theirs.is_empty()) {
            (true, true) => return Err(nothing_to_commit(&unowned)),
            (true, false) => {
                let message = format!(
                    "those paths hold only uncommitted changes of {}",
                    ledger::describe(&theirs)
                );
                return Err(Error::new(
                    ErrorKind::Owned,
                    message,
                    "Leave them to their authors. Without paths, `interlock commit` takes your own changes.",
                ));
            }
            (false, false) => job
                .request
                .caller
                .tell(&format!("left out the changes of {}", ledger::describe(&theirs))),
            (false, true) => {}
        }
        let files: Vec<&StatusEntry> = chosen.iter().map(|one| one.file).collect();
        let theirs = OthersStaging::among(job.git, &files, &selection)?;
        let taken = job.actor().and(Taken::of(&job.sweep, [(How::Committed, &foreign)]));
        Ok(Self { changes, unowned, theirs, taken })
    }
}

/// The commit that a submodule has checked out, or else what is staged for it.
fn submodule_entry(job: &Job<'_>, file: &StatusEntry) -> Result<Option<IndexEntry>> {
    let folder = job.repo.file(&file.path);
    let head =
        if is_checkout_top(&folder) { Repository::at(&folder)?.resolve("HEAD")? } else { None };
    Ok(head.map(IndexEntry::submodule).or_else(|| file.index.first().cloned()))
}

fn refusal(Obstacle { path, what, why, .. }: &Obstacle<'_>, is_active: bool) -> Error {
    let path = printable::pasteable_bytes(path);
    let hint = match is_active {
        true => format!(
            "Commit after they have. To commit your other changes now: `interlock git add {path}` and your other files, then `interlock git commit`."
        ),
        false => format!("Take both changes: `interlock commit -m MESSAGE {path}`."),
    };
    Error::new(ErrorKind::Conflict, format!("{what} {why}; nothing was committed"), hint)
}
