//! Lands one actor's uncommitted lines from a shared checkout.
//!
//! They become one commit on top of the target, which then queues like a worker that has been cleared
//! away. No file is written for that, and no branch is made. If the checkout has the target open, the
//! landing finds the lines on disk already, by way of [what has been sent](crate::ownership::sent).

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt as _;

use super::message::UNDESCRIBED;
use super::target::Target;
use super::{LandOptions, Landing, Strategy, Ticket, route};
use crate::apply::merge::{Merged, merge_path};
use crate::barrier::Request;
use crate::commit;
use crate::commit::hooks::Hooks;
use crate::git::{Conversions, Head, NewCommit, ObjectId, RefName, RepoPath, TreeChange};
use crate::ownership::authorship::Owner;
use crate::ownership::ledger::{self, Ledger};
use crate::ownership::sent::{self, Sent, SentLines};
use crate::ownership::sweep::{Act, Sweep};
use crate::printable::{self, some_of};
use crate::side::bounded;
use crate::state::task::Cancel;
use crate::store::operation::Id;
use crate::trial::{self, Snapshot, blame};
use crate::workers::Registry;
use crate::workers::record::{Entry, Holding, Record, Route, Tree, now};
use crate::workers::registry::Role;
use crate::{Error, ErrorKind, Result};

/// `request` is for an edit of the checkout. The empty name is the user's.
pub(crate) fn land(
    registry: &Registry,
    request: &Request,
    actor: &str,
    options: &LandOptions,
    cancel: &Cancel,
) -> Result<Landing> {
    let (repo, title) = (&registry.repo, trial::titles(&[actor]));
    // A merge commit would say nothing of a single commit that is made for its target.
    let strategy = options.strategy.or(Some(Strategy::Rebase));
    let described =
        options.message.clone().unwrap_or_else(|| format!("{UNDESCRIBED}{title}").into());
    let mut message = commit::tidy(described.as_bytes())?;
    let mut record = describe(registry, actor)?;
    let route = route::of(registry, &record, &LandOptions { strategy, ..options.clone() })?;
    let tip = Target::new(registry, &route, std::slice::from_ref(&record))?.tip_if_any()?;

    let (snapshot, part) = Snapshot::read(request, repo, |snapshot, ledger| {
        permit(ledger, request, actor)?;
        let part = snapshot.part_of(ledger, &[actor.into()], |other| {
            format!("Land or commit the changes of {} first.", trial::titles(&[other]))
        })?;
        let paths = part.changes.iter().map(|change| &change.path[..]);
        let is_here = snapshot.branch.is_on(&route.target) && options.onto.is_none();
        is_here.then(|| ledger.require_same_branch(Some(actor), paths)).transpose()?;
        Ok(part)
    })?;
    let Some(head) = snapshot.status.head.as_ref().filter(|_| !part.changes.is_empty()) else {
        let message = format!("there is no uncommitted change of {title} to land");
        return Err(Error::new(
            ErrorKind::Invalid,
            message,
            "`interlock status` shows whose each change is.",
        ));
    };
    let mut changes = part.changes;
    if let Some(hooks) = Hooks::find(request, repo, &registry.settings.0, options.no_verify)? {
        let offer = hooks.offer(
            &snapshot.status,
            snapshot.branch.clone(),
            snapshot.tree_with(&changes)?,
        )?;
        changes = snapshot.git.changes(Some(head), &offer.run_before(&mut message)?)?;
    }

    let onto = match (tip, &route) {
        (_, Route { remote: None, target, .. }) if snapshot.branch.is_on(target) => head.clone(),
        (Some(tip), _) => tip,
        (None, _) => start_of_new_branch(registry, &route, head)?,
    };
    let moved = move_onto(registry, &record, &route, [head, &onto], &changes)?;
    let commit = match moved.is_empty() {
        true => onto.clone(),
        false => {
            let tree = snapshot.git.write_tree(Some(&onto), &moved)?;
            let commit = NewCommit { tree: &tree, parents: vec![&onto], message: &message };
            snapshot.git.write_commit(&commit, &registry.settings.0)?
        }
    };
    let mut sent = Sent::new(actor, route.local_name(), commit.clone(), &changes);
    sent.store(repo)?;

    registry.milestone("land-enter")?;
    let ticket = Ticket {
        id: record.id,
        role: Some(registry.attend(record.id, Role::Lander)?),
        was_live: false,
    };
    record.landing =
        Some(Entry { route: route.clone(), tip: Some(commit), since: now(), verdict: None });
    registry.write(|table| table.put(&record))?;
    super::await_verdicts(registry, &[&ticket], options, cancel)?;
    let record = registry.get(record.id)?;
    if record.has_landed() {
        registry.milestone("land-sent")?;
        sent.commit = record.landed_range().map_or(sent.commit, |(_, new)| new.clone());
        sent.has_landed = true;
        sent.store(repo).and_then(|()| sent::drop_committed(repo))?;
    }
    super::conclude(registry, ticket, options).map_err(|error| match &route.check {
        Some(check) if error.kind() == ErrorKind::CheckFailed => {
            with_needs(request, actor, check, error)
        }
        _ => error,
    })
}

fn describe(registry: &Registry, actor: &str) -> Result<Record> {
    registry.common_dir()?;
    let name = if actor.is_empty() { "user" } else { actor };
    let branch = name.replace(|letter: char| !letter.is_alphanumeric() && letter != '_', "-");
    let head = Head::of(&registry.repo);
    let tree = Tree {
        path: Vec::new(),
        branch: RefName::branch(format!("interlock/{branch}")),
        from: head.moving_ref().to_vec(),
        target: head.branch().cloned(),
        holding: Holding::Removed,
    };
    let record = Record::external(Id::new(), actor.into(), registry.repo.root(), tree);
    Ok(Record { dismissed: true, ..record })
}

/// A landing commits, so a named caller may land only what it may commit.
fn permit(ledger: &Ledger<'_>, request: &Request, actor: &str) -> Result<()> {
    let Some(caller) = request.caller.actor.as_deref().filter(|_| !ledger::is_forced()) else {
        return Ok(());
    };
    let owner = Owner::of(Some(actor).filter(|name| !name.is_empty()));
    if !ledger.protects(&Sweep::of(ledger.repo, Some(caller), Act::Commit)?, b"", owner) {
        return Ok(());
    }
    let message = format!("the changes of {} are not yours to land", owner.shown());
    let hint = format!("Land your own: `interlock land --actor={}`.", printable::pasteable(caller));
    Err(Error::new(ErrorKind::Owned, message, hint))
}

/// The base as the remote has it, so that others' unpushed commits stay here.
fn start_of_new_branch(registry: &Registry, route: &Route, head: &ObjectId) -> Result<ObjectId> {
    let Some(base) = &route.method.base else { return Ok(head.clone()) };
    let names = [base.in_remote(registry.settings.remote_of(base)?), base.clone()];
    Ok(registry.git()?.resolve_all(&names)?.into_iter().flatten().next().unwrap_or(head.clone()))
}

/// What `changes` of `head` come to on `onto`, which may have an earlier state of them.
fn move_onto(
    registry: &Registry,
    record: &Record,
    route: &Route,
    [head, onto]: [&ObjectId; 2],
    changes: &[TreeChange],
) -> Result<Vec<TreeChange>> {
    if head == onto {
        return Ok(changes.to_vec());
    }
    let (repo, git, name) = (&registry.repo, registry.git()?, route.local_name());
    let mut earlier = Sent::all(repo)?;
    earlier.retain(|sent| sent.actor == record.name && sent.target == name);
    let paths =
        changes.iter().map(|change| &change.path).chain(earlier.iter().flat_map(Sent::paths));
    let paths: BTreeSet<RepoPath> = paths.cloned().collect();
    let listed = Vec::from_iter(paths.iter().map(|path| &path[..]));
    let (here, there) =
        (git.entries_of(head.as_str(), &listed)?, git.entries_of(onto.as_str(), &listed)?);
    let news = changes.iter().filter_map(|change| change.new.as_ref());
    let blobs = git.blobs(here.values().chain(there.values()).chain(news))?;
    let (earlier, mut conversions) = (SentLines::of(&git, earlier)?, Conversions::at(repo)?);
    let (mut merged, mut conflicts, mut dropped) = (Vec::new(), Vec::new(), Vec::new());
    for path in &paths {
        let change = changes.iter().find(|change| change.path == *path);
        let own = change.map_or(here.get(path), |change| change.new.as_ref());
        let [old, theirs, own] =
            [here.get(path), there.get(path), own].map(|entry| blobs.file(entry));
        let base = earlier.base(path, [(head, old.as_ref()), (onto, theirs.as_ref())])?;
        match merge_path(&mut conversions, path, [base.as_ref(), theirs.as_ref(), own.as_ref()])? {
            Merged::Clean(file) if file == theirs => {}
            Merged::Clean(file) => {
                dropped.extend(change.is_none().then_some(path));
                merged.push((path, file));
            }
            Merged::Overlap => conflicts.push(path),
        }
    }
    let target = printable::text(route.target.short());
    if !conflicts.is_empty() {
        let message = format!(
            "{} did not land: it conflicts with {target} in {}",
            record.shown(),
            some_of(conflicts)
        );
        let hint = format!(
            "See what the two differ in with `git diff HEAD {}`. Pull or push that first, or choose another branch with `--onto`.",
            printable::pasteable_bytes(name.short())
        );
        return Err(Error::new(ErrorKind::Conflict, message, hint));
    }
    if !dropped.is_empty() {
        let paths = some_of(dropped);
        registry.caller.tell(&format!(
            "the lines sent before are gone from {paths}, so this takes them off {target} too"
        ));
    }
    let entries = git.store(merged.iter().map(|(_, file)| file.as_ref()))?;
    let change = |((path, _), new): ((&RepoPath, _), _)| TreeChange {
        path: path.clone(),
        old: there.get(path).cloned(),
        new,
    };
    Ok(merged.into_iter().zip(entries).map(change).collect())
}

/// Says whose uncommitted changes the check passes with, if there are any such.
fn with_needs(request: &Request, actor: &str, check: &[u8], error: Error) -> Error {
    let top = crate::repo::paths::RepoPaths::find(&request.path).map(|repo| repo.root().to_owned());
    let needed = top.and_then(|top| {
        let command = bounded::shell(check, &top);
        let mut request = request.clone();
        request.path = top;
        blame::needs(&request, actor, &command)
    });
    let names = match needed {
        Ok(needed) if !needed.is_empty() => trial::titles(&needed),
        _ => return error,
    };
    let message = format!(
        "{error}\nIt passes with the uncommitted changes of {names}, so it depends on those."
    );
    Error::new(
        error.kind(),
        message,
        format!("Land or commit the changes of {names} first. {}", error.hint()),
    )
}
