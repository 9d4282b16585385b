//! Whether a write may go ahead, as far as claims and fencing tokens are concerned.
//!
//! The caller holds the paths' own locks from before it asks until it has written. So a holder that
//! is paused after a "yes" still writes before its successor can, and one that is paused before it
//! gets a "no".

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt as _;
use std::path::Path;
use std::sync::Arc;

use super::claims::{self, Area, Lease};
use super::client::Client;
use super::{Fence, lock};
use crate::barrier::Caller;
use crate::repo::paths::RepoPaths;
use crate::store::presence::is_within;
use crate::store::records::{Access, Transaction};
use crate::{Error, ErrorKind, Result, printable};

/// Fails as `fenced` or `claimed`, or else renews the caller's claims. `paths` are below the
/// checkout's top, or absolute for files elsewhere. A folder stands for all that is below it.
///
/// Where no claim was ever made on the local store, and without a `fence`, this is one `stat`.
pub(crate) fn permit<'a>(
    caller: &Arc<Caller>,
    repo: &RepoPaths,
    paths: impl IntoIterator<Item = &'a [u8]>,
    fence: Option<Fence>,
) -> Result<()> {
    let client = &Client::new(caller, repo)?;
    if fence.is_none() && !(client.root.is_git() && client.has_records()) {
        return Ok(());
    }
    let paths: Vec<&Path> =
        paths.into_iter().map(|path| OsStr::from_bytes(path).as_ref()).collect();
    let actor = client.caller.actor.as_deref();
    if fence.is_none() {
        let leases = client.transaction(Access::Shared, claims::live)?;
        if leases.iter().all(|lease| Some(lease.actor.as_str()) != actor) {
            return check_claims(client, &leases, &paths, actor);
        }
    }
    client.transaction(Access::Exclusive, |turn| admit(client, turn, &paths, actor, fence))
}

/// The exclusive transaction of a write that has a token, or whose actor has claims.
pub(super) fn admit(
    client: &Client,
    turn: &mut Transaction<'_>,
    paths: &[&Path],
    actor: Option<&str>,
    fence: Option<Fence>,
) -> Result<()> {
    let leases = claims::live(turn)?;
    // A claim's token speaks for its actor.
    let bearer = leases.iter().find(|lease| Some(Fence(lease.token)) == fence);
    let actor = actor.or(bearer.map(|lease| lease.actor.as_str()));
    if let Some(fence) = fence {
        check_lease(client, turn, &leases, paths, fence)?;
        paths.iter().try_for_each(|path| raise_fence(client, turn, path, fence))?;
    }
    check_claims(client, &leases, paths, actor)?;
    actor.map_or(Ok(()), |actor| claims::renew(turn, actor))
}

fn covering(client: &Client, path: &Path, leases: &[&Lease]) -> Option<usize> {
    if leases.is_empty() || path.is_absolute() || !client.root.is_git() {
        return None;
    }
    let is_folder =
        client.root.path.join(path).symlink_metadata().is_ok_and(|found| found.is_dir());
    let written = Area::exactly(bytes(path), is_folder);
    leases.iter().position(|lease| lease.covers(client, &written))
}

/// The claims that `actor` has to heed. An agent and its subagent do not bind each other.
fn binding<'a>(leases: &'a [Lease], actor: Option<&str>) -> Vec<&'a Lease> {
    let is_kin =
        |holder| actor.is_some_and(|actor| is_within(actor, holder) || is_within(holder, actor));
    leases.iter().filter(|lease| !is_kin(&lease.actor)).collect()
}

/// For each path that an actor has written without asking, who had claimed it.
pub(crate) fn claimants(
    caller: &Arc<Caller>,
    repo: &RepoPaths,
    writes: Vec<(&[u8], &str)>,
) -> Result<Vec<Option<String>>> {
    let client = &Client::new(caller, repo)?;
    if writes.is_empty() || !client.has_records() {
        return Ok(Vec::new());
    }
    let leases = client.transaction(Access::Shared, claims::live)?;
    let holder = |(path, actor)| {
        let others = binding(&leases, Some(actor));
        Some(others[covering(client, OsStr::from_bytes(path).as_ref(), &others)?].actor.clone())
    };
    Ok(writes.into_iter().map(holder).collect())
}

fn check_claims(
    client: &Client,
    leases: &[Lease],
    paths: &[&Path],
    actor: Option<&str>,
) -> Result<()> {
    let others = binding(leases, actor);
    let refusal =
        |path: &&Path| Some(others[covering(client, path, &others)?].refusal(bytes(path)));
    paths.iter().find_map(refusal).map_or(Ok(()), Err)
}

fn check_lease(
    client: &Client,
    turn: &mut Transaction<'_>,
    leases: &[Lease],
    paths: &[&Path],
    fence: Fence,
) -> Result<()> {
    let claim: Vec<&Lease> = leases.iter().filter(|lease| lease.token == fence.0).collect();
    if claim.is_empty() {
        return match lock::is_held(client, turn, fence)? {
            true => Ok(()),
            false => Err(fenced(format!("the lock or claim with the token {fence} is over"))),
        };
    }
    match paths.iter().find(|path| covering(client, path, &claim).is_none()) {
        Some(path) => {
            let path = printable::path(path);
            Err(fenced(format!("the claim with the token {fence} does not cover {path}")))
        }
        None => Ok(()),
    }
}

fn raise_fence(
    client: &Client,
    turn: &mut Transaction<'_>,
    path: &Path,
    fence: Fence,
) -> Result<()> {
    let path = &client.root.path.join(path);
    let raised = turn.query(
        "INSERT INTO fences VALUES ($1, $2, $3)
         ON CONFLICT (namespace, path) DO UPDATE SET token = $3 WHERE fences.token <= $3
         RETURNING token",
        [blake3::hash(&client.folding().key(bytes(path))).as_slice().into(), fence.0.into()],
    )?;
    match raised.is_empty() {
        true => Err(fenced(format!("{} has seen a token above {fence}", printable::path(path)))),
        false => Ok(()),
    }
}

fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

fn fenced(reason: String) -> Error {
    let hint = "Take the lock or claim again, read the files afresh, and write with the new token.";
    Error::new(ErrorKind::Fenced, format!("{reason}; nothing was written"), hint)
}
