//! Chooses what goes into the caller's commit.

use super::{Job, nothing_to_commit};
use crate::git::command::Launcher;
use crate::git::objects::{self, Difference};
use crate::git::path::is_within;
use crate::git::status::{Dirty, Survey};
use crate::ownership::authorship::Owner;
use crate::ownership::ledger::{self, Holdings, Ledger, Side};
use crate::store::contention::{self, Outcome, Subject};
use crate::store::operation::IndexEntry;
use crate::{Error, ErrorKind, Result, printable};

pub(super) struct Selection {
    /// Against HEAD, in the order of the paths.
    pub(super) changes: Vec<Difference>,
    /// The paths with changes of no active actor that are left out.
    pub(super) unowned: Vec<Vec<u8>>,
}

impl Selection {
    pub(super) fn make(job: &Job<'_>, ledger: &Ledger<'_>, survey: &Survey) -> Result<Self> {
        if let Some(path) = job.given.iter().find(|&given| {
            job.site.file(given).symlink_metadata().is_err()
                && !survey.files.iter().any(|file| is_within(&file.path, given))
        }) {
            return Err(Error::new(
                ErrorKind::Invalid,
                format!("{} is neither on disk nor in Git", printable::text(path)),
                "Check the path with `git status`.",
            ));
        }
        let is_given = |path: &[u8]| job.given.iter().any(|given| is_within(path, given));
        let (known, unknown): (Vec<&Dirty>, Vec<&Dirty>) = survey
            .files
            .iter()
            .partition(|file| is_given(&file.path) || ledger.has_seen(&file.path));
        let mut unowned: Vec<Vec<u8>> = unknown.into_iter().map(|file| file.path.clone()).collect();
        let (mut chosen, mut mine, mut theirs) = (Vec::new(), Vec::new(), Holdings::new());
        let me = Owner::of(job.actor());
        for (file, authorship) in ledger.attribute(job.git, &known, Side::Disk)? {
            let (owners, takes) =
                (authorship.owners(), |owner: Owner<'_>| job.takes(ledger, &file.path, owner));
            for &owner in owners.iter().filter(|&&owner| !takes(owner) && owner != me) {
                match owner.name().filter(|_| ledger.is_rival(owner, job.actor())) {
                    Some(rival) if is_given(&file.path) => {
                        _ = theirs.entry(rival).or_default().insert(file.path.clone())
                    }
                    Some(_) => {}
                    None => unowned.push(file.path.clone()),
                }
            }
            if owners.iter().any(|&owner| takes(owner)) {
                let view = authorship.with_only(takes).map_err(|beneath| {
                    let subject = Subject::files([&file.path]);
                    contention::record(job.site, &job.request.caller, subject, Outcome::Conflict);
                    entangled(&file.path, beneath, ledger.is_rival(beneath, job.actor()))
                })?;
                mine.extend(
                    (owners.contains(&me) && job.actor().is_some()).then_some(&file.path[..]),
                );
                chosen.push((file, view));
            }
        }
        ledger.require_same_branch(job.actor(), mine)?;
        unowned.sort();
        unowned.dedup();

        let entries = objects::store(
            job.git,
            &chosen.iter().map(|(_, view)| view.as_ref()).collect::<Vec<_>>(),
        )?;
        let mut changes: Vec<Difference> = chosen
            .iter()
            .zip(entries)
            .map(|((file, _), entry)| (file.path.clone(), file.head.clone(), entry))
            .collect();
        for file in known.iter().filter(|file| file.is_submodule() && is_given(&file.path)) {
            changes.push((file.path.clone(), file.head.clone(), submodule_entry(job, file)?));
        }
        changes.retain(|(_, old, new)| old != new);
        changes.sort_by(|one, other| one.0.cmp(&other.0));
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
fn submodule_entry(job: &Job<'_>, file: &Dirty) -> Result<Option<IndexEntry>> {
    let folder = job.site.file(&file.path);
    let head = folder
        .join(".git")
        .exists()
        .then(|| objects::resolve(&Launcher::at(&folder)?, b"HEAD"))
        .transpose()?
        .flatten();
    Ok(head
        .and_then(|head| IndexEntry::parse(b"160000", head.as_bytes(), 0))
        .or_else(|| file.index.first().cloned()))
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
