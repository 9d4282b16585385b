//! What a model is told once, unasked: of a new conflict with another worktree, and of `try --blame`.

use std::collections::BTreeSet;

use crate::Result;
use crate::git::{Depth, RepoPath, Repository};
use crate::guard::tools::call::Tool;
use crate::guard::tools::news::{self, News};
use crate::ownership::ledger::Ledger;
use crate::ownership::sweep::{Act, Sweep};
use crate::printable::{self, some_of};
use crate::workers::conflicts::notice::{self, Found};

/// Of a larger change, only so many files are compared.
const MOST_PATHS: usize = 500;
const MOST_QUOTED: usize = 3;

/// Of the files that anyone has written since the actor's last hook, in any worktree.
pub(super) fn of_conflicts(tool: &Tool<'_>, news: &mut News) -> Result<()> {
    let written = std::mem::take(&mut news.written);
    let paths =
        Vec::from_iter(written.iter().take(MOST_PATHS).map(|path| RepoPath::recorded(path)));
    if paths.is_empty() || !tool.may_run_git {
        return Ok(());
    }
    let repo = &tool.repo;
    let mut found = notice::find(repo, &tool.request.caller, &paths)?;
    let topic = |path: &RepoPath| [&repo.worktree()[..], b"\0", path].concat();
    let fact = |one: &Found| (topic(&one.path), one.other.clone());
    let topics = BTreeSet::from_iter(paths.iter().map(topic));
    let new = news::untold(repo, tool.actor, &topics, found.iter().map(fact).collect())?;
    found.retain(|one| new.contains(&fact(one)));
    let (quoted, rest) = found.split_at(found.len().min(MOST_QUOTED));
    news.for_model.extend(quoted.iter().map(Found::notice));
    if !rest.is_empty() {
        let rest = some_of(
            rest.iter().map(|one| format!("{} ({})", one.path, printable::text(&one.other))),
        );
        news.for_model
            .push(format!("Also in conflict: {rest}. `interlock conflicts` lists them all."));
    }
    Ok(())
}

/// After a command that has failed.
pub(super) fn of_blame(tool: &Tool<'_>, news: &mut News) -> Result<()> {
    let (repo, fact) = (&tool.repo, (b"blame".to_vec(), String::new()));
    if !tool.may_run_git || repo.git_dir.is_none() || news::told(repo, tool.actor).contains(&fact) {
        return Ok(());
    }
    let (git, sweep) =
        (Repository::at(repo.root())?, Sweep::of(repo, Some(tool.actor), Act::Commit)?);
    let status = git.status(Depth::Untracked)?;
    if Ledger::read_only(repo)?.holds_others(&git, &status, &sweep)?
        && !news::untold(repo, tool.actor, &BTreeSet::new(), [fact].into())?.is_empty()
    {
        news.for_model.push(
            "Others have uncommitted changes in this checkout. If a failure may not be yours: `interlock try -- CMD` runs a command on HEAD with only your changes, and `interlock try --blame -- CMD` finds whose changes make it fail.".into(),
        );
    }
    Ok(())
}
