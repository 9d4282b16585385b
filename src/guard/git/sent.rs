//! Lets a `pull` or a `merge` bring in lines that were [sent](crate::ownership::sent) from this checkout.
//!
//! Git refuses to touch a changed file, even to bring it what it has already. So the command first runs
//! as typed in a side tree at HEAD. If the commit that comes of it changes such a file, the checkout
//! follows as after a [landing](crate::commit::fast_forward). In every other case nothing has happened
//! here, and the command runs as usual.

use std::ffi::OsString;
use std::io;
use std::process::Stdio;

use super::commits::Fate;
use super::plan::LockPlan;
use crate::barrier::{Level, Options, Section};
use crate::commit::fast_forward::{FastForward, Forwarded};
use crate::git::{Depth, Head, HooksFolder, Repository, ScratchOptions, Unfinished, hooks};
use crate::history::checkpoint::commits::Dropped;
use crate::ownership::ledger::Ledger;
use crate::ownership::sent::{self, Sent};
use crate::repo::paths::RepoPaths;
use crate::side::spool::Spool;
use crate::side::{self, Contents, Purpose, SideTree};
use crate::store::operation::{Mark, Move};
use crate::sys::keeper;
use crate::{Error, ErrorKind, Result};

/// What Git has printed to each of its streams, if the command has been carried out this way.
pub(super) fn pull(
    section: &Section<'_>,
    locks: &LockPlan,
    label: &str,
) -> Result<Option<[Spool; 2]>> {
    let typed = locks.invocation.as_ref().filter(|typed| typed.is("merge pull"));
    let Some((typed, chain)) = typed.zip(section.found()) else { return Ok(None) };
    let (repo, caller) = (RepoPaths::of(chain.clone())?, section.caller());
    // A list that cannot be read stops no pull.
    let all = Sent::all(&repo).unwrap_or_default();
    let options = Vec::from_iter(locks.globals.chunks(2).filter(|option| option[0] != "-C"));
    if all.is_empty()
        || options.iter().any(|option| option[0] != "-c")
        || locks.level < Some(Level::Bulk)
    {
        return Ok(None);
    }
    let (git, branch) = (Repository::at(repo.root())?, Head::of(&repo));
    let mut status = git.status_without_submodules(Depth::Untracked)?;
    status.files.retain(|file| all.iter().flat_map(Sent::paths).any(|path| *path == file.path));
    let Some((old, name)) = status.head.as_ref().zip(branch.branch()) else { return Ok(None) };
    if status.files.is_empty() || Unfinished::at(&repo)?.is_some() {
        return Ok(None);
    }

    let without_hooks =
        ScratchOptions { hooks: Some(HooksFolder::at("/dev/null".into())), is_whole: false };
    let mut side = SideTree::take(&repo, Purpose::Checkout, without_hooks)?;
    let scratch =
        side.fill(Contents { head: &branch, commit: Some(old), tree: old, ignored: None }, caller)?;
    scratch.copy_fetch_head();
    let subcommand = OsString::from(String::from_utf8_lossy(&typed.subcommand).into_owned());
    let words =
        [options.concat(), typed.globals.clone(), vec![subcommand], typed.arguments.clone()]
            .concat();
    let (mut command, printed) = (scratch.git.user_command(&words), [Spool::new()?, Spool::new()?]);
    command.stdin(Stdio::null()).stdout(printed[0].stream()?).stderr(printed[1].stream()?);
    // One that asks for an editor fails here, and so runs as usual.
    command.env("GIT_EDITOR", "false").env("GIT_SEQUENCE_EDITOR", "false");
    let ended = keeper::run(command, &[side.lock()], &[], caller.signals);
    let ended = ended.map_err(|error| Error::spawn(git.program().as_os_str(), error))?;
    if ended.signalled {
        return Err(Error::new(ErrorKind::Cancelled, "interrupted", "Run the command again."));
    }
    let mut moved = scratch.moved_refs()?;
    let own = moved.iter().position(|one| one.name == *name).filter(|_| ended.status.success());
    let Some(new) = own.map(|place| moved.remove(place).new) else { return Ok(None) };
    if !git.changes(Some(old), &new)?.iter().any(|change| status.file(&change.path).is_some()) {
        return Ok(None);
    }
    let [moved_tips, tips] = [old, &new].map(|tip| vec![(name.clone(), tip.clone())]);
    let dropped = Dropped { moved: moved_tips, tips, ..Dropped::default() };
    let fate = Fate::of(&git, &dropped, &Ledger::read_only(&repo)?.others_commits(None))?;
    if !fate.lost.is_empty() {
        return Ok(None);
    }

    let forward = FastForward {
        branch: name.clone(),
        old: old.clone(),
        new: new.clone(),
        reason: label.into(),
    };
    let by = caller.actor.clone();
    let marks =
        [fate.marks, vec![Mark::Moved(Move { branch: name.clone(), old: old.clone(), new, by })]]
            .concat();
    if !matches!(
        forward.with_checkout(section.nested(Level::Bulk, Options::new()), &repo, &marks)?,
        Forwarded::Done
    ) {
        return Ok(None);
    }
    side::carry_refs_back(&scratch, moved, caller)?;
    git.set_orig_head(old)?;
    sent::drop_committed(&repo)?;
    if let Some(mut hook) = hooks::command(&repo, "post-merge", &["0"])? {
        section.export_env(&mut hook);
        // As in Git, it cannot fail the merge.
        let _ = hook.stdout(io::stderr()).status();
    }
    Ok(Some(printed))
}
