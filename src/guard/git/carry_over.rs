//! Puts others' edits back when a named actor gives up a merge or rebase of its own.
//!
//! A rollback would leave both stuck: the one could not give up, and the others could not commit.
//! Their staging is also put back after an autostash, which returns only the files.

use std::collections::{BTreeMap, BTreeSet};

use super::context::GuardContext;
use super::snapshot::Tree;
use crate::apply::merge::{Merged, merge_lines};
use crate::apply::{Filled, transact};
use crate::barrier::Level;
use crate::git::{Conversions, RepoPath, Unfinished};
use crate::ownership::authorship::{Owner, Purpose};
use crate::ownership::ledger::{Ledger, Side};
use crate::ownership::sweep::Sweep;
use crate::printable::some_of;
use crate::repo::entry::Entry;
use crate::store::operation::{Kind, Mark, Operation};
use crate::{ApplyOptions, Options, Result};

/// A file without and with other actors' changes, as it is on disk or in the index.
pub(super) struct Carried {
    pub(super) path: RepoPath,
    side: Side,
    /// `None` is the user.
    actor: Option<String>,
    without: Option<Entry>,
    with: Option<Entry>,
}

/// Before the command.
pub(super) fn carried(
    context: &GuardContext<'_>,
    ledger: &Ledger<'_>,
    tree: &Tree,
    sweep: &Sweep,
) -> Result<Vec<Carried>> {
    let (mut conversions, mut carried) = (Conversions::at(&context.repo)?, Vec::new());
    for side in [Side::Disk, Side::Index] {
        let protected = tree.protected.iter().filter(|one| one.is_staged == (side == Side::Index));
        let tracked = protected.map(|one| &one.file).filter(|file| !file.is_untracked);
        let mut tracked = Vec::from_iter(tracked);
        tracked.dedup_by_key(|file| &file.path);
        for (file, authorship) in ledger.attribute(&context.git, &tracked, side)? {
            let is_other_owner = |owner: Owner<'_>| ledger.protects(sweep, &file.path, owner);
            let owner = authorship.owners().into_iter().rfind(|&owner| is_other_owner(owner));
            let Some(actor) = owner.map(|owner| owner.name().map(str::to_owned)) else { continue };
            let without = authorship.split(Purpose::Copy, |owner| !is_other_owner(owner)).chosen;
            let (without, with) = match side {
                Side::Disk => {
                    let without = without.map(|entry| conversions.for_disk(&file.path, entry));
                    (without.transpose()?, context.repo.read(&file.path)?)
                }
                _ => (without, authorship.latest().cloned()),
            };
            carried.push(Carried { path: file.path.clone(), side, actor, without, with });
        }
    }
    Ok(carried)
}

pub(super) fn carry_over(context: &GuardContext<'_>, carried: &[Carried]) -> Result<()> {
    let caller = context.section.caller();
    let (staged, carried): (Vec<&Carried>, Vec<&Carried>) =
        carried.iter().partition(|file| file.side == Side::Index);
    restage(context, &staged)?;
    for actor in carried.iter().map(|file| &file.actor).collect::<BTreeSet<_>>() {
        let (theirs, mut overlapping) =
            (|| carried.iter().filter(|file| file.actor == *actor), BTreeSet::new());
        let (mut request, paths) = (
            context.section.nested(Level::Edit, Options::new()),
            theirs().map(|file| file.path.to_vec()).collect(),
        );
        // It is done in their name, so that it stays theirs.
        std::sync::Arc::make_mut(&mut request.caller).actor.clone_from(actor);
        transact(
            &request,
            &context.repo,
            paths,
            &ApplyOptions::new(),
            || blake3::hash(&[]),
            |draft| {
                for file in theirs() {
                    let now = draft.current(&file.path)?;
                    // Their changes were split from the file by its lines, and go back the same way.
                    match merge_lines([file.without.as_ref(), now.as_ref(), file.with.as_ref()]) {
                        Merged::Clean(merged) => draft.set(&file.path, merged.as_ref())?,
                        Merged::Overlap => _ = overlapping.insert(&file.path),
                    }
                }
                let operation = Operation::new(
                    Kind::Restore,
                    format!("carried over `{}`", context.label),
                    &context.repo,
                    &request.caller,
                );
                Ok(Filled::Commit(Operation { marks: vec![Mark::Revives], ..operation }))
            },
        )?;
        if !overlapping.is_empty() {
            caller.tell(&format!(
                "the changes of {} in {} overlap what was given up, and are only in the checkpoint",
                Owner::of(actor.as_deref()).shown(),
                some_of(overlapping)
            ));
        }
    }
    Ok(())
}

/// Where it overlaps what the index has now, their version wins, since it is nowhere else.
fn restage(context: &GuardContext<'_>, staged: &[&Carried]) -> Result<()> {
    if staged.is_empty() {
        return Ok(());
    }
    let (git, mut changes) = (&context.git, Vec::new());
    let index = git.index_of(&Vec::from_iter(staged.iter().map(|file| &file.path)))?;
    for Carried { path, without, with, .. } in staged {
        let entry = index.at(path).first();
        let now = git.blobs(entry)?.file(entry);
        let merged = match merge_lines([without.as_ref(), now.as_ref(), with.as_ref()]) {
            Merged::Clean(merged) => merged,
            Merged::Overlap => with.clone(),
        };
        changes.extend(index.restaging(path, git.store_one(merged.as_ref())?.as_slice()));
    }
    git.update_index(&changes)
}

/// Stages again what others had staged, in the files that HEAD has not changed.
pub(super) fn restage_after_autostash(context: &GuardContext<'_>, tree: &Tree) -> Result<()> {
    let files = tree.protected.iter().map(|one| &one.file);
    let staged: BTreeMap<&RepoPath, _> = files
        .filter(|file| file.is_staged() && file.index.len() < 2)
        .map(|file| (&file.path, file))
        .collect();
    if staged.is_empty()
        || tree.unfinished.is_some()
        || Unfinished::in_git_dir(tree.git_dir())?.is_some()
    {
        return Ok(());
    }
    let (git, paths) = (&context.git, Vec::from_iter(staged.keys().copied()));
    let (index, head) = (
        git.index_of(&paths)?,
        git.entries_of_head(&Vec::from_iter(paths.iter().map(|path| &path[..])))?,
    );
    let unchanged = staged.values().filter(|file| head.get(&file.path) == file.head.as_ref());
    git.update_index(&Vec::from_iter(
        unchanged.filter_map(|file| index.restaging(&file.path, &file.index)),
    ))
}
