//! Lets a `pull` or a `merge` bring in lines that were [sent](crate::ownership::sent) from this checkout.
//!
//! Git refuses to touch a changed file, even to bring it what it has already. So the command first runs
//! as typed in a side tree at HEAD. If the commit that comes of it changes such a file, the checkout
//! follows as after a [landing](crate::commit::fast_forward). In every other case nothing has happened
//! here, and the command runs as usual.

use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStringExt as _;
use std::process::Stdio;

use super::commits::Fate;
use super::plan::LockPlan;
use crate::barrier::{Caller, Level, Options, Section};
use crate::commit::fast_forward::{FastForward, Forwarded};
use crate::git::{
    Depth, Head, HooksFolder, Layout, MovedRef, Repository, Scratch, ScratchOptions, Unfinished,
    hooks, worktrees,
};
use crate::history::checkpoint::commits::Dropped;
use crate::ownership::ledger::Ledger;
use crate::ownership::sent::{self, Sent};
use crate::repo::paths::RepoPaths;
use crate::side::spool::Spool;
use crate::side::{self, Contents, Purpose, SideTree};
use crate::store::operation::{Mark, Move};
use crate::sys::keeper;
use crate::{Error, ErrorKind, Result};

/// A command that has run in a side tree, and what the checkout has to follow.
struct Rehearsal {
    scratch: Scratch,
    _side: SideTree,
    forward: FastForward,
    /// The other refs.
    moved: Vec<MovedRef>,
    marks: Vec<Mark>,
    printed: [Spool; 2],
}

/// What Git has printed to each of its streams, if the command has been carried out this way.
pub(super) fn pull(
    section: &Section<'_>,
    locks: &LockPlan,
    label: &str,
) -> Result<Option<[Spool; 2]>> {
    let Some((words, chain)) = words_of(locks).zip(section.found()) else { return Ok(None) };
    let (repo, caller) = (RepoPaths::of(chain.clone())?, section.caller());
    let is_its_checkout = |layout: &Layout| {
        layout.top.as_deref() == Some(repo.root())
            && repo.git_dir.as_ref().is_some_and(|own| worktrees::is_same(own, &layout.git_dir))
    };
    if !locks.layout.as_ref().is_some_and(is_its_checkout) {
        return Ok(None);
    }
    let Rehearsal { scratch, _side, forward, moved, marks, printed } =
        match rehearse(&repo, &words, label, caller) {
            Ok(Some(rehearsal)) => rehearsal,
            Err(error) if error.kind() == ErrorKind::Cancelled => return Err(error),
            // Git itself may still get through.
            Ok(None) | Err(_) => return Ok(None),
        };
    let request = section.nested(Level::Bulk, Options::new());
    if !matches!(forward.with_checkout(request, &repo, &marks)?, Forwarded::Done) {
        return Ok(None);
    }
    side::carry_refs_back(&scratch, moved, caller)?;
    Repository::at(repo.root())?.set_orig_head(&forward.old)?;
    sent::drop_committed(&repo)?;
    if let Some(mut hook) = hooks::command(&repo, "post-merge", &["0"])? {
        section.export_env(&mut hook);
        // As in Git, it cannot fail the merge.
        let _ = hook.stdout(io::stderr()).status();
    }
    Ok(Some(printed))
}

/// The command line of a `pull` or a `merge`, unless an option ties it to its folder.
fn words_of(locks: &LockPlan) -> Option<Vec<OsString>> {
    let typed = locks.invocation.as_ref().filter(|typed| typed.is("merge pull"))?;
    let options = Vec::from_iter(locks.globals.chunks(2).filter(|option| option[0] != "-C"));
    let subcommand = OsString::from_vec(typed.subcommand.clone());
    let words =
        [options.concat(), typed.globals.clone(), vec![subcommand], typed.arguments.clone()];
    (options.iter().all(|option| option[0] == "-c") && locks.level >= Some(Level::Bulk))
        .then(|| words.concat())
}

/// `None` unless it moves the branch, and changes a file that has sent lines.
fn rehearse(
    repo: &RepoPaths,
    words: &[OsString],
    label: &str,
    caller: &Caller,
) -> Result<Option<Rehearsal>> {
    let all = Sent::all(repo)?;
    if all.is_empty() || Unfinished::at(repo)?.is_some() {
        return Ok(None);
    }
    let (git, head) = (Repository::at(repo.root())?, Head::of(repo));
    let mut status = git.status_without_submodules(Depth::Untracked)?;
    status.files.retain(|file| all.iter().flat_map(Sent::paths).any(|path| *path == file.path));
    let Some((old, branch)) =
        status.head.as_ref().zip(head.branch()).filter(|_| !status.files.is_empty())
    else {
        return Ok(None);
    };

    let without_hooks =
        ScratchOptions { hooks: Some(HooksFolder::at("/dev/null".into())), is_whole: false };
    let mut side = SideTree::take(repo, Purpose::Checkout, without_hooks)?;
    let scratch =
        side.fill(Contents { head: &head, commit: Some(old), tree: old, ignored: None }, caller)?;
    scratch.copy_fetch_head();
    let (mut command, printed) = (scratch.git.user_command(words), [Spool::new()?, Spool::new()?]);
    command.stdin(Stdio::null()).stdout(printed[0].stream()?).stderr(printed[1].stream()?);
    // One that asks for an editor fails here, and so runs as usual.
    command.env("GIT_EDITOR", "false").env("GIT_SEQUENCE_EDITOR", "false");
    let ended = keeper::run(command, &[side.lock()], &[], caller.signals);
    let ended = ended.map_err(|error| Error::spawn(git.program().as_os_str(), error))?;
    if ended.signalled {
        return Err(Error::interrupted());
    }

    let mut moved = scratch.moved_refs()?;
    let own = moved.iter().position(|one| one.name == *branch).filter(|_| ended.status.success());
    let Some(new) = own.map(|place| moved.remove(place).new) else { return Ok(None) };
    let [before, tips] = [old, &new].map(|tip| vec![(branch.clone(), tip.clone())]);
    let dropped = Dropped { moved: before, tips, ..Dropped::default() };
    let Fate { lost, mut marks, .. } =
        Fate::of(&git, &dropped, &Ledger::read_only(repo)?.others_commits(None))?;
    let brings_them =
        git.changes(Some(old), &new)?.iter().any(|change| status.file(&change.path).is_some());
    let (branch, old, by) = (branch.clone(), old.clone(), caller.actor.clone());
    marks.push(Mark::Moved(Move {
        branch: branch.clone(),
        old: old.clone(),
        new: new.clone(),
        by,
    }));
    let forward = FastForward { branch, old, new, reason: label.into() };
    Ok((brings_them && lost.is_empty()).then_some(Rehearsal {
        scratch,
        _side: side,
        forward,
        moved,
        marks,
        printed,
    }))
}
