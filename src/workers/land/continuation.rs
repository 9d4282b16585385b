//! Lets a worktree whose work has landed go on from the target.
//!
//! That is one more [fast-forward](crate::commit::fast_forward), of its own branch, so its uncommitted
//! changes stay and a commit that comes meanwhile is never dropped. Those that came during the check are
//! rebased. If that cannot be done nothing changes, and the next landing still takes only what is new.

use super::strategy::{Builder, Built, Judgement};
use super::{Strategy, after};
use crate::Result;
use crate::barrier::Level;
use crate::commit::fast_forward::{FastForward, Forwarded};
use crate::git::{Head, Repository};
use crate::printable::{self, some_of};
use crate::workers::record::{Method, Record, Route, Verdict, as_path};
use crate::workers::{Registry, worktree};

pub(super) fn run(registry: &Registry, record: &Record, route: &Route) {
    let why = attempt(registry, record, route).unwrap_or_else(|error| Some(error.to_string()));
    let target = printable::text(route.target.short());
    why.inspect(|why| {
        registry.caller.tell(&format!("its worktree does not go on from {target}: {why}"))
    });
}

/// What stood in the way.
fn attempt(registry: &Registry, record: &Record, route: &Route) -> Result<Option<String>> {
    let Some((tree, landed)) = record.held().zip(record.sealed()) else { return Ok(None) };
    // It would bring another branch's commits along to its own target.
    if tree.target.as_ref().is_some_and(|own| *own != route.target) {
        return Ok(None);
    }
    let Some(repo) = worktree::filled_at(registry, as_path(&tree.path))? else { return Ok(None) };
    let (git, branch) = (Repository::at(repo.root())?, Head::of(&repo).moving_ref());
    let Some((old, target)) = git.resolve(&branch)?.zip(git.resolve(route.local_name())?) else {
        return Ok(None);
    };
    if git.is_ancestor(&target, &old)? || !git.is_ancestor(landed, &old)? {
        return Ok(None);
    }
    let new = if old == *landed {
        target
    } else {
        let method = Method { strategy: Strategy::Rebase, ..Method::default() };
        let builder = Builder { git: &git, config: &registry.settings.0, method: &method };
        match builder.build(record, [&target, &old], &git.fork(&target, &old)?)? {
            Built::New(made) => made.new,
            Built::Judged(Judgement { verdict: Verdict::Contained(_), .. }) => target,
            Built::Judged(_) => return Ok(Some("its newer commits conflict with that".into())),
        }
    };
    let reason = format!("go on from {}", printable::text(route.target.short()));
    let request = registry.request(repo.root(), Level::Bulk, &reason)?;
    let forward = FastForward { branch, old, new, reason };
    registry.milestone("land-continue")?;
    Ok(match forward.with_checkout(request, &repo, &[])? {
        Forwarded::Done => {
            after::run(registry, &repo, &forward, &[]);
            None
        }
        Forwarded::Overlap(paths) => {
            Some(format!("that overlaps its uncommitted changes to {}", some_of(paths)))
        }
        Forwarded::Overtaken | Forwarded::Switched => Some("its branch has moved meanwhile".into()),
    })
}
