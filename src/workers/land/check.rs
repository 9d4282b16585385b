//! Runs the check on a merged commit, in a [side tree](crate::side) that holds that commit.
//!
//! The tree is held for as long as any command runs there. So a check that outlives its lander never
//! shares a tree with the next one, which takes another.

use std::process::Command;

use super::strategy::Judgement;
use crate::Result;
use crate::git::{Head, ObjectId, RepoPath, Scratch, ScratchOptions, pattern_for, worktrees};
use crate::printable::some_of;
use crate::repo::paths::RepoPaths;
use crate::side::spool::Spool;
use crate::side::{self, Contents, Purpose, SideTree, bounded, include};
use crate::workers::record::{Record, Route, Verdict, as_path};
use crate::workers::registry::FOLDER;
use crate::workers::{Registry, log, worktree};

/// They go on one command line. Further folders are copied anew.
const MOST_KEPT: usize = 1000;

/// With the commands that make it ready, and what each is called in a message.
type Filled = (SideTree, Scratch, Vec<(&'static str, Command)>);

/// The judgement, if it fails.
pub(super) fn run(
    registry: &Registry,
    route: &Route,
    commit: &ObjectId,
    group: &[Record],
) -> Result<Option<Judgement>> {
    let Some(script) = &route.check else { return Ok(None) };
    let common_dir = registry.common_dir()?;
    let source = group.iter().find_map(|record| worktrees::at(common_dir, as_path(&record.source)));
    let source = source.or_else(|| worktrees::main(common_dir));
    let shared = source.as_ref().filter(|_| group.iter().all(Record::is_actors));
    let own = source.as_ref().filter(|_| shared.is_none());
    let warmth = own.map(|source| Warmth::of(registry, source, group)).transpose()?.flatten();
    let is_cold =
        own.is_some() && warmth.is_none() && registry.settings.text("interlock.prepare")?.is_none();
    let (side, scratch, mut steps) = match shared {
        Some(source) => fill_like(registry, source, commit)?,
        None => fill(registry, own, warmth, commit)?,
    };

    let mut logs = Vec::new();
    for record in group {
        let folder = registry.repo.shared.create_folder(&format!("{FOLDER}/{}", record.id))?;
        logs.push(folder.join(log::CHECK));
    }
    let (output, limit) = (Spool::at_each(&logs)?, registry.settings.check_timeout()?);
    steps.push(("the check", bounded::shell(script, side.top())));
    let run = |(what, mut command): (&str, Command)| {
        side.enter(&mut command, "".as_ref());
        let failure = output
            .take(&mut command)
            .and_then(|()| bounded::run(command, limit, &[side.lock()], &registry.caller));
        Some(failure.transpose()?.map(|how| format!("{what} {how}{}", output.last_words())))
    };
    let failure = steps.into_iter().find_map(run).transpose();
    side.stop_leftovers();
    output.trim(&logs, registry.settings.log_size()?);
    // A check may have wrecked its repository.
    side::carry_refs_back(&scratch, scratch.moved_refs().unwrap_or_default(), &registry.caller)?;
    let Some(why) = failure? else { return Ok(None) };
    let missing =
        source.filter(|_| is_cold).map(|source| include::left_behind(&source)).transpose()?;
    let hint = missing.filter(|paths| !paths.is_empty()).map(|paths| {
        let paths = some_of(paths);
        format!(
            "It ran without the ignored {paths}; `git config interlock.warm true` copies those."
        )
    });
    Ok(Some(Judgement { hint, ..Verdict::CheckFailed(why).into() }))
}

/// Leaves only the commit's files, the included and the warm ones, and what `interlock.checkKeep` names.
fn fill(
    registry: &Registry,
    source: Option<&RepoPaths>,
    warmth: Option<Warmth>,
    commit: &ObjectId,
) -> Result<Filled> {
    let folders =
        warmth.iter().flat_map(|warmth| &warmth.paths).filter(|path| path.ends_with(b"/"));
    let listed = registry.settings.0.list("interlock.checkkeep")?.into_iter().map(<[u8]>::to_vec);
    let kept = folders.take(MOST_KEPT).map(|path| pattern_for(path)).chain(listed).collect();
    let options = ScratchOptions { is_whole: true, ..ScratchOptions::default() };
    let mut side = SideTree::take(source.unwrap_or(&registry.repo), Purpose::Commit, options)?
        .keeping_only(kept);
    let contents =
        Contents { head: &Head::detached(), commit: Some(commit), tree: commit, ignored: None };
    let scratch = side.fill(contents, &registry.caller)?;
    let tree = RepoPaths::find(side.top())?;
    source.iter().try_for_each(|source| include::copy(source, &tree, &registry.caller))?;
    if let Some(Warmth { from, paths }) = warmth {
        include::copy_these(paths, &from, &tree, &registry.caller)?;
        // A build tool would take output from other sources for fresh, if it is newer than these.
        side::touch(&scratch, commit, |_, _| true)?;
    }
    Ok((side, scratch, worktree::preparations(registry, &tree)?))
}

/// An actor's lines are checked as `try` would, with the ignored files of their checkout.
fn fill_like(registry: &Registry, source: &RepoPaths, commit: &ObjectId) -> Result<Filled> {
    let mut side = SideTree::take(source, Purpose::Checkout, ScratchOptions::default())?;
    let ignored = side.tidy_during(|| include::ignored(source))?;
    let (head, ignored) = (&Head::detached(), Some(&ignored[..]));
    let scratch = side
        .fill(Contents { head, commit: Some(commit), tree: commit, ignored }, &registry.caller)?;
    Ok((side, scratch, Vec::new()))
}

/// The ignored files for a warm check, and where they come from.
struct Warmth {
    from: RepoPaths,
    paths: Vec<RepoPath>,
}

impl Warmth {
    /// A warm worker may have installed more packages, so its copies are taken. What only it has
    /// is not, because the target would lack that too.
    fn of(registry: &Registry, source: &RepoPaths, group: &[Record]) -> Result<Option<Self>> {
        let warm = group.iter().find(|record| record.more.is_warm);
        if warm.is_none() && !registry.settings.is_warm()? {
            return Ok(None);
        }
        let own =
            warm.and_then(Record::held).map(|tree| worktree::at(registry, as_path(&tree.path)));
        let from = own.transpose()?.flatten().unwrap_or_else(|| source.clone());
        let mut paths = include::ignored(&from)?;
        paths.retain(|path| source.file(path).symlink_metadata().is_ok());
        Ok(Some(Self { from, paths }))
    }
}
