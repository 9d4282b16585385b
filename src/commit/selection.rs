//! Chooses what goes into the caller's commit.

use super::{Job, nothing_to_commit};
use crate::git::{IndexEntry, RepoPath, Repository, Status, StatusEntry, TreeChange, is_within};
use crate::ownership::authorship::Owner;
use crate::ownership::ledger::{self, Ledger, OthersChanges, Side};
use crate::repo::discover::is_checkout_top;
use crate::store::contention::{self, Outcome, Subject};
use crate::{Error, ErrorKind, Result, printable};

pub(super) struct Selection {
    /// Against HEAD, in the order of the paths.
    pub(super) changes: Vec<TreeChange>,
    /// The paths with changes of no active actor that are left out.
    pub(super) unowned: Vec<RepoPath>,
}

impl Selection {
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
        let (mut chosen, mut mine, mut theirs) = (Vec::new(), Vec::new(), OthersChanges::new());
        let me = Owner::of(job.actor());
        for (file, authorship) in ledger.attribute(job.git, &known, Side::Disk)? {
            let (owners, takes) =
                (authorship.owners(), |owner: Owner<'_>| job.takes(ledger, &file.path, owner));
            for &owner in owners.iter().filter(|&&owner| !takes(owner) && owner != me) {
                match owner.name().filter(|_| ledger.is_other_owner(owner, job.actor())) {
                    Some(other) if is_given(&file.path) => {
                        _ = theirs.entry(other).or_default().insert(file.path.clone())
                    }
                    Some(_) => {}
                    None => unowned.push(file.path.clone()),
                }
            }
            if owners.iter().any(|&owner| takes(owner)) {
                let view = authorship.with_only(takes).map_err(|beneath| {
                    let subject = Subject::files([&file.path]);
                    contention::record(job.repo, &job.request.caller, subject, Outcome::Conflict);
                    entangled(&file.path, beneath, ledger.is_other_owner(beneath, job.actor()))
                })?;
                if owners.contains(&me) && job.actor().is_some() {
                    mine.push(&file.path[..]);
                }
                chosen.push((file, view));
            }
        }
        ledger.require_same_branch(job.actor(), mine)?;
        unowned.sort();
        unowned.dedup();

        let entries = job.git.store(chosen.iter().map(|(_, view)| view.as_ref()))?;
        let change = |file: &StatusEntry, new| TreeChange {
            path: file.path.clone(),
            old: file.head.clone(),
            new,
        };
        let mut changes: Vec<TreeChange> =
            chosen.iter().zip(entries).map(|((file, _), entry)| change(file, entry)).collect();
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
        Ok(Self { changes, unowned })
    }
}

/// The commit that a submodule has checked out, or else what is staged for it.
fn submodule_entry(job: &Job<'_>, file: &StatusEntry) -> Result<Option<IndexEntry>> {
    let folder = job.repo.file(&file.path);
    let head =
        if is_checkout_top(&folder) { Repository::at(&folder)?.resolve("HEAD")? } else { None };
    Ok(head.map(IndexEntry::submodule).or_else(|| file.index.first().cloned()))
}

fn entangled(path: &[u8], beneath: Owner<'_>, is_active: bool) -> Error {
    let message = format!(
        "your change of {} rewrites lines that {} has changed and not committed; nothing was committed",
        printable::text(path),
        beneath.shown()
    );
    let hint = match is_active {
        true => {
            "Commit after they have, or name your other files: `interlock commit -m MESSAGE PATH`."
                .into()
        }
        false => format!(
            "Take both changes: `interlock commit -m MESSAGE {}`.",
            printable::pasteable_bytes(path)
        ),
    };
    Error::new(ErrorKind::Conflict, message, hint)
}
