//! Whose work a shell command has taken, and how that is put back.
//!
//! A command is never rolled back, since its other effects are unknown. Only a file of another active
//! actor that it has named or was seen to write, and has deleted or emptied, comes back.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::compare::{Comparison, Found};
use super::evidence::Evidence;
use super::listing::{Class, as_in_head};
use super::window::Open;
use crate::apply::{Filled, transact};
use crate::barrier::{Caller, Request};
use crate::git::{Conversions, RepoPath, StatusEntry};
use crate::guard::rule;
use crate::ownership::authorship::{Authorship, Owner, Purpose};
use crate::ownership::ledger::{Ledger, Side};
use crate::ownership::moves;
use crate::ownership::sweep::{Act, Standing, Sweep};
use crate::repo::entry::Entry;
use crate::repo::paths::RepoPaths;
use crate::repo::version::Version;
use crate::store::operation::{Change, How, Kind, Mark, Operation, Taking};
use crate::store::{content, log};
use crate::{ApplyOptions, Receipt, Result};

type Harm = Vec<Taking>;

/// Finds each change's harm, and takes the credit away where the change is likelier the user's.
pub(super) fn assess(scan: &Comparison<'_>, found: &mut [Found<'_>]) -> Result<Vec<Harm>> {
    let (repo, mut harms) = (scan.repo, vec![Harm::new(); found.len()]);
    let arrived: HashSet<_> = found.iter().filter_map(|one| Some(one.change.after?.hash)).collect();
    let is_moved = |change: &Change| {
        change.before.is_some_and(|old| old.size > 0 && arrived.contains(&old.hash))
            && change.before.map(|old| old.hash) != change.after.map(|new| new.hash)
    };
    let mut uncommitted = BTreeMap::new();
    for (place, one) in found.iter_mut().enumerate() {
        let Some(then) = one.then.filter(|_| !one.credit.suspects.is_empty()) else { continue };
        let is_deletion = one.is_deletion();
        if one.class.is_ignored() {
            // A build's output is not what its agent would mean by its last step.
            one.credit.author.take_if(|_| !one.credit.is_named && !is_deletion);
            let is_lost =
                is_deletion || (one.class == Class::Ignored && one.credit.author.is_some());
            if is_lost
                && !then.is_generated
                && !is_moved(&one.change)
                && !only_adds(repo, &one.change)
            {
                harms[place].push(taking(one, None));
            }
        } else if (one.credit.is_likely && one.credit.author.is_some())
            || !(is_moved(&one.change) || only_adds(repo, &one.change))
        {
            uncommitted.insert(one.change.path.clone(), place);
        }
    }
    if !uncommitted.is_empty() {
        let (git, ledger) = (&scan.listing.git, Ledger::read_only(repo)?);
        let files = entries(scan, uncommitted.keys())?;
        let befores: Vec<Option<Version>> = found.iter().map(|one| one.change.before).collect();
        let read = |version: Version| Ok((version, content::read(&repo.shared, &version.hash)?));
        let mut judge = Judge {
            ledger: &ledger,
            conversions: Conversions::at(repo)?,
            moved: moved_to(scan, found),
        };
        let mut outcome = Ok(());
        ledger.attribute_as(
            git,
            &Vec::from_iter(&files),
            Side::Disk,
            |path| befores[uncommitted[&path[..]]].map(read).transpose(),
            |file, authorship| {
                let place = uncommitted[&file.path[..]];
                match judge.takings(&mut found[place], &file.path, &authorship) {
                    Ok(takings) => harms[place] = takings,
                    Err(error) => outcome = Err(error),
                }
            },
        )?;
        outcome?;
    }
    add_broken_claims(scan, found, &mut harms);
    Ok(harms)
}

fn taking(one: &Found<'_>, from: Option<&str>) -> Taking {
    let how = if one.is_deletion() { How::Deleted } else { How::Overwrote };
    Taking { from: from.map(str::to_owned), how, path: one.change.path.clone() }
}

/// Whether the file has only grown at its end, which spares asking whose its lines are.
fn only_adds(repo: &RepoPaths, change: &Change) -> bool {
    let (Some(before), Some(after)) = (change.before, change.after) else { return false };
    let start = content::read(&repo.shared, &after.hash).ok();
    let start = start.as_ref().and_then(|bytes| bytes.get(..before.size as usize));
    start.is_some_and(|start| Version::of(before.mode, start) == before)
}

/// Git does not list the files that are clean or gone by now.
fn entries<'p>(
    scan: &Comparison<'_>,
    paths: impl Iterator<Item = &'p Vec<u8>>,
) -> Result<Vec<StatusEntry>> {
    let status = &scan.listing.status;
    let (listed, unlisted): (Vec<&[u8]>, Vec<&[u8]>) =
        paths.map(Vec::as_slice).partition(|path| status.file(path).is_some());
    let unlisted = as_in_head(&scan.listing.git, unlisted)?;
    Ok(listed.into_iter().filter_map(|path| status.file(path).cloned()).chain(unlisted).collect())
}

/// What each file that seems to have been moved holds in its new place.
fn moved_to(scan: &Comparison<'_>, found: &[Found<'_>]) -> HashMap<Vec<u8>, Option<Version>> {
    let changes = found.iter().map(|one| one.change.clone()).collect();
    let all =
        Operation { changes, ..Operation::new(Kind::Edit, "", scan.repo, &scan.request.caller) };
    let after: HashMap<&[u8], _> =
        all.changes.iter().map(|one| (&one.path[..], one.after)).collect();
    moves::among(&all).into_iter().map(|(from, to)| (from.to_vec(), after[to])).collect()
}

struct Judge<'a> {
    ledger: &'a Ledger<'a>,
    conversions: Conversions,
    moved: HashMap<Vec<u8>, Option<Version>>,
}

impl Judge<'_> {
    /// `authorship` is that of the file before the change.
    fn takings(
        &mut self,
        one: &mut Found<'_>,
        path: &RepoPath,
        authorship: &Authorship<'_>,
    ) -> Result<Vec<Taking>> {
        let (repo, owners, head) = (self.ledger.repo, authorship.owners(), authorship.head());
        let suspect = one.credit.suspects[0];
        let mut sweep = Sweep::of(repo, Some(&suspect.call.actor), Act::Discard)?;
        let is_deletion = one.is_deletion();
        let has_users = sweep.spares_user && owners.iter().any(|owner| owner.name().is_none());
        one.credit.author.take_if(|_| one.credit.is_likely && has_users && !is_deletion);
        if suspect.window.footprint.spells_out(&repo.file(path)) {
            sweep.named = None;
        }

        let now = self.moved.get(&path[..]).copied().unwrap_or(one.change.after);
        let now =
            now.map(|version| Ok(Entry::of(&version, content::read(&repo.shared, &version.hash)?)));
        let now = now
            .map(|file| file.and_then(|file| self.conversions.for_git(path, file, head)))
            .transpose()?;
        let is_discard = is_deletion || now.as_ref() == head;
        let is_suspect = |owner: Owner<'_>| {
            one.credit.suspects.iter().any(|suspect| owner.is_of(Some(&suspect.call.actor)))
        };
        let is_victim = |owner: &Owner<'_>| match (
            owner.name(),
            self.ledger.standing(&sweep, Some(path), *owner),
        ) {
            // The user may have rewritten their own lines.
            (None, _) => sweep.spares_user && (is_discard || one.credit.author.is_some()),
            (Some(_), standing) => standing == Standing::Protected && !is_suspect(*owner),
        };
        let victims: BTreeSet<Option<&str>> =
            owners.iter().filter(|one| is_victim(one)).map(|one| one.name()).collect();
        let has_lost = |victim: &Option<&str>| {
            let without = authorship.split(Purpose::Copy, |owner| owner.name() != *victim).chosen;
            let change = rule::Change::between([head, without.as_ref(), authorship.latest()]);
            change.is_some_and(|change| !change.is_pending_in_any_form(head, now.as_ref()))
        };
        Ok(victims.into_iter().filter(has_lost).map(|victim| taking(one, victim)).collect())
    }
}

fn add_broken_claims(scan: &Comparison<'_>, found: &[Found<'_>], harms: &mut [Harm]) {
    let credited = |one: &Found<'_>| Some(one.credit.author?.call.actor.clone());
    let writes: Vec<(usize, String)> =
        found.iter().enumerate().filter_map(|(place, one)| Some((place, credited(one)?))).collect();
    let asked = writes.iter().map(|(place, actor)| (&found[*place].change.path[..], &actor[..]));
    // A store that cannot be reached must not keep a change out of the history.
    let holders = crate::state::claimants(&scan.request.caller, scan.repo, asked.collect());
    for ((place, _), holder) in writes.iter().zip(holders.unwrap_or_default()) {
        let path = found[*place].change.path.clone();
        harms[*place].extend(holder.is_some().then_some(Taking {
            from: holder,
            how: How::BrokeClaim,
            path,
        }));
    }
}

/// Brings back the files of other actors that the command has certainly taken, and that are still gone or empty.
pub(super) fn put_back(request: &Request, repo: &RepoPaths, command: &Open) -> Result<()> {
    let Open { call, window, .. } = command;
    let mut by_owner: BTreeMap<String, BTreeMap<Vec<u8>, Change>> = BTreeMap::new();
    let operations = log::read_since(&repo.shared, call.since.log)?;
    for operation in operations.iter().filter(|one| one.command() == Some(window.id)) {
        for Taking { from, path, .. } in operation.takings().filter(|one| one.how == How::Deleted) {
            let is_certain = window.is_exact()
                || window.footprint.evidence(&repo.file(path)) > Some(Evidence::Time);
            let change = operation.changes.iter().find(|change| change.path == *path);
            if let (Some(owner), Some(change), true) = (from, change, is_certain) {
                by_owner.entry(owner.clone()).or_default().insert(path.clone(), change.clone());
            }
        }
    }
    for (owner, changes) in by_owner {
        // It asks in their name, since they may have claimed the files.
        let mut request = request.edit_of([]);
        request.caller = Arc::new(Caller { actor: Some(owner), ..Caller::clone(&request.caller) });
        let (paths, options) = (changes.keys().cloned().collect(), ApplyOptions::new());
        transact(
            &request,
            repo,
            paths,
            &options,
            || blake3::hash(&[]),
            |draft| {
                for Change { path, before, after } in changes.values() {
                    if let Some(before) =
                        before.filter(|_| draft.version(path).is_ok_and(|now| now == *after))
                    {
                        draft.put_stored(path, &before)?;
                    }
                }
                if draft.changes().is_empty() {
                    return Ok(Filled::Answer(Receipt::new(draft.id(), Vec::new())));
                }
                let label = format!("put back after `{}`", call.label);
                let operation = Operation::new(Kind::Restore, label, repo, &request.caller);
                let marks = vec![Mark::Revives, Mark::PutBack(window.id)];
                Ok(Filled::Commit(Operation { actor: None, marks, ..operation }))
            },
        )?;
    }
    Ok(())
}
