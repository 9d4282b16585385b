//! Talks to the remote that a landing goes to.

use std::process::Command;

use bstr::ByteSlice as _;

use super::Strategy;
use crate::git::{ObjectId, RefName};
use crate::side::bounded;
use crate::side::spool::Spool;
use crate::workers::Registry;
use crate::workers::record::Route;
use crate::{Error, ErrorKind, Result, printable};

/// What a command has printed, and how it failed if it did.
pub(super) struct Ended {
    pub(super) output: Spool,
    pub(super) failure: Option<String>,
}

/// It may take as long as a check.
pub(super) fn run(registry: &Registry, mut command: Command) -> Result<Ended> {
    let output = Spool::new()?;
    output.take(&mut command)?;
    let failure = bounded::run(command, registry.settings.check_timeout()?, &[], &registry.caller)?;
    Ok(Ended { failure: failure.map(|how| format!("{how}:{}", output.last_words())), output })
}

fn unavailable(what: &str, why: &str, remote: &[u8], branch: &RefName) -> Error {
    let [remote, branch] = [remote, branch.short()].map(printable::pasteable_bytes);
    let hint = format!(
        "Check it with `git ls-remote {remote} {branch}`. If the branch is missing, push it first."
    );
    Error::new(ErrorKind::Unavailable, format!("`git {what}` {why}"), hint)
}

pub(super) fn has_branch(registry: &Registry, remote: &[u8], branch: &RefName) -> Result<bool> {
    match run(registry, registry.git()?.ls_remote_command(remote, branch))? {
        Ended { failure: Some(why), .. } => Err(unavailable("ls-remote", &why, remote, branch)),
        Ended { output, .. } => {
            Ok(output.tail(1 << 16).contains_str([b"\t", &branch[..], b"\n"].concat()))
        }
    }
}

/// False if the remote lacks a branch that the route may make.
pub(super) fn fetch(registry: &Registry, remote: &[u8], route: &Route) -> Result<bool> {
    match run(registry, registry.git()?.fetch_command(remote, &route.target))?.failure {
        None => Ok(true),
        Some(_) if route.method.base.is_some() && !has_branch(registry, remote, &route.target)? => {
            Ok(false)
        }
        Some(why) => Err(unavailable("fetch", &why, remote, &route.target)),
    }
}

/// The error for the case that the branch has not moved, if Git has failed.
pub(super) fn push(
    registry: &Registry,
    remote: &[u8],
    route: &Route,
    old: Option<&ObjectId>,
    new: &ObjectId,
) -> Result<Option<Error>> {
    let Ended { output, failure } =
        run(registry, registry.git()?.push_command(remote, &route.target, old, new))?;
    let said = output.tail(1 << 16).to_ascii_lowercase();
    Ok(failure.map(|why| {
        Error::new(ErrorKind::Conflict, format!("`git push` {why}"), remedy(route, &said))
    }))
}

/// Servers give their rules only as prose. Where it names none that is known, all ways are named.
fn remedy(route: &Route, said: &[u8]) -> String {
    let mentions = |words: &[&str]| words.iter().any(|word| said.contains_str(word));
    let ways = [
        (
            route.method.strategy == Strategy::Merge,
            mentions(&["linear", "merge commit"]),
            "For a history without merge commits, use `--strategy squash` or `--strategy rebase`.",
        ),
        (
            route.method.base.is_none(),
            mentions(&["pull request", "merge request", "not allowed to push", "status check"]),
            "For a protected branch, open a pull request with `--pr`, or make a branch with `--push --onto NEW`.",
        ),
        (
            mentions(&["signature", "signed"]),
            true,
            "For signed commits, set `commit.gpgSign` and use `--strategy squash`.",
        ),
    ];
    let is_known = ways.iter().any(|(applies, is_named, _)| *applies && *is_named);
    let chosen =
        ways.into_iter().filter(|(applies, is_named, _)| *applies && (*is_named || !is_known));
    Vec::from_iter(chosen.map(|(_, _, way)| way)).join(" ")
}
