//! The files that change while an agent's shell command runs.
//!
//! A command may run for an hour, so it holds nothing. The uncommitted files are scanned before and
//! after it, and the time between is its *window*.
//!
//! **Invariant:** a change is logged as the actor's only if no other actor is known to have been
//! able to make it. What is in the log already is its author's. A change is *contested*, and stays
//! nobody's, if it falls into another actor's window or pending write.
//!
//! A window is published before its command runs, and the others' are read after the scan. So
//! whoever sees a command's change also sees its window. One that closes with contested paths stays
//! as a note of them until no window is open, so that the last to close does not take them. So does
//! one that is abandoned, which contests all that changed in its time.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};

use super::call::{Call, Since, Tool, Work};
use super::scan::{FileState, FileStates, Scan};
use super::seen::{Seen, hash_of};
use crate::Result;
use crate::barrier::{Guard, Request};
use crate::git::{StatusEntry, is_within};
use crate::history::committed;
use crate::ownership::underway;
use crate::repo::paths::RepoPaths;
use crate::repo::version::Hash;
use crate::store::content::{Batch, Pin};
use crate::store::operation::Change;
use crate::sys::host;

/// A window that has been open for longer is taken to have lost its second hook.
const LONGEST: Duration = Duration::from_secs(3600);

#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub(super) struct Window {
    opened: i128,
    closed: Option<i128>,
    was_abandoned: bool,
    /// Whether the command itself may make bulk changes and commits.
    uses_git: bool,
    files: FileStates,
    contested: BTreeSet<Vec<u8>>,
}

impl Window {
    pub(super) fn content(&self) -> Vec<Hash> {
        let saved = |state: &FileState| match *state {
            FileState::Saved(version) => hash_of(version),
            FileState::Unsaved => None,
        };
        self.files.values().filter_map(saved).collect()
    }

    fn is_open(&self) -> bool {
        self.closed.is_none() && host::file_time() - self.opened < nanos(LONGEST)
    }
}

/// Opens the command's window. It waits for nobody.
pub(crate) fn begin(tool: &Tool<'_>, uses_git: bool) -> Result<()> {
    let (since, _pin) =
        (Since::now(&tool.repo)?, Pin::hold(&tool.repo, tool.request.options.wait)?);
    let (own_name, mut contested) = (tool.name(), BTreeSet::new());
    for (name, call) in Call::all(&tool.repo.own) {
        match call.work {
            // A command that is run again may take the place of its own note.
            Work::Command(earlier) if name == own_name => contested = earlier.contested,
            // Its agent ended before this window, and must not contest it.
            Work::Command(_) if !call.has_agent() => abandon(&tool.repo, &name, &call),
            _ => {}
        }
    }
    let files = Scan::take(&tool.repo, &FileStates::new())?.files;
    let opened = host::file_time();
    let window = Window { opened, closed: None, was_abandoned: false, uses_git, files, contested };
    tool.save(since, Work::Command(window))
}

/// Logs what the command changed. Where the agent says how long it `ran`, the time that it waited
/// for the user's permission does not count.
pub(crate) fn end(tool: &Tool<'_>, ran: Option<Duration>) -> Result<()> {
    // For the agent to start this hook.
    const MARGIN: Duration = Duration::from_secs(2);
    let not_before = ran.map_or(0, |ran| host::file_time() - nanos(ran) - nanos(MARGIN));
    let (repo, name) = (&tool.repo, tool.name());
    let outcome = record(&tool.request, repo, &name, not_before, true);
    if let (Err(_), Some(call)) = (&outcome, Call::load(&repo.own, &name)) {
        abandon(repo, &name, &call);
    }
    outcome
}

/// Closes the window of a call that has turned out to be no shell command.
pub(crate) fn cancel(tool: &Tool<'_>) {
    Call::remove(&tool.repo.own, &tool.name());
}

/// Logs what the caller's running commands have changed so far, as in `fmt && interlock commit` or
/// `fmt && git stash`.
pub(crate) fn catch_up(request: &Request) {
    let Some(actor) = &request.caller.actor else { return };
    let Ok(repo) = RepoPaths::find(&request.path) else { return };
    for (name, call) in Call::all(&repo.own).into_iter().filter(|(_, call)| call.actor == *actor) {
        if matches!(&call.work, Work::Command(window) if window.uses_git && window.is_open())
            && call.has_agent()
            && let Err(error) = record(request, &repo, &name, 0, false)
        {
            request.caller.tell(&format!("this command's changes could not be recorded: {error}"));
        }
    }
}

/// Closes a window whose command may not have run. What changed in it is nobody's.
pub(super) fn abandon(repo: &RepoPaths, name: &str, call: &Call) {
    let mut others = Call::all(&repo.own);
    others.retain(|(other, _)| other != name);
    match &call.work {
        _ if !has_open_window(&others) => Call::remove(&repo.own, name),
        Work::Command(window @ Window { closed: None, .. }) => {
            let (closed, files) = (Some(host::file_time()), FileStates::new());
            let note = Window { closed, was_abandoned: true, files, ..window.clone() };
            // Should this fail, the window stays open, and contests no less.
            let _ = call.replace(&repo.own, name, call.since.clone(), Work::Command(note));
        }
        _ => {}
    }
}

fn record(
    request: &Request,
    repo: &RepoPaths,
    name: &str,
    not_before: i128,
    closes: bool,
) -> Result<()> {
    if !Call::file(&repo.own, name).exists() {
        return Ok(());
    }
    // No bulk change is halfway, and the actor's own windows take turns, so each change is logged once.
    let turn = [b"\0command", request.caller.actor.as_deref().unwrap_or_default().as_bytes()];
    let _section = Guard::enter(request.edit_of([turn.concat()]))?;
    let Some(call) = Call::load(&repo.own, name) else { return Ok(()) };
    let Work::Command(window @ Window { closed: None, .. }) = &call.work else { return Ok(()) };

    let (since, _pin) = (Since::now(repo)?, Pin::hold(repo, request.options.wait)?);
    let now = Scan::take(repo, &window.files)?;
    let mut others = Call::all(&repo.own);
    others.retain(|(other, _)| other != name);
    let mut contested = window.contested.clone();
    let mut changed: BTreeMap<&[u8], i128> = BTreeMap::new();
    for (path, _) in now.files.iter().filter(|&(path, now)| window.files.get(path) != Some(now)) {
        // A file may also be listed anew because HEAD or the ignore rules have changed.
        let time = last_change(repo, path);
        if time >= window.opened.max(not_before) {
            changed.insert(&path[..], time);
        }
    }
    if !changed.is_empty() {
        let is_anyones = !window.uses_git && call.since.saw_bulk_change(repo)?;
        let underway = underway::all(repo);
        let others = others.iter().map(|(_, other)| other);
        let others: Vec<&Call> = others.filter(|other| other.actor != call.actor).collect();
        changed.retain(|path, time| {
            let mut being_written = underway.iter().flat_map(|underway| &underway.paths);
            let is_contested = is_anyones
                || being_written.any(|folder| is_within(path, folder))
                || others.iter().any(|other| may_have_changed(other, path, *time, window));
            if is_contested {
                contested.insert(path.to_vec());
            }
            !is_contested
        });
        log(request, repo, &call, window, &now, changed.into_keys())?;
    }

    if closes && (contested.is_empty() || !has_open_window(&others)) {
        Call::remove(&repo.own, name);
        return Ok(());
    }
    let (files, closed) =
        if closes { (FileStates::new(), Some(host::file_time())) } else { (now.files, None) };
    call.replace(
        &repo.own,
        name,
        since,
        Work::Command(Window { closed, files, contested, ..*window }),
    )
}

fn may_have_changed(other: &Call, path: &[u8], time: i128, ours: &Window) -> bool {
    match &other.work {
        Work::Write(pending) => {
            pending.paths().iter().any(|written| written == path) && other.has_agent()
        }
        Work::Command(Window { closed: Some(closed), .. }) if *closed < ours.opened => false,
        Work::Command(theirs) if theirs.contested.contains(path) => true,
        Work::Command(Window { opened, closed: Some(closed), was_abandoned, .. }) => {
            *was_abandoned && (*opened..=*closed).contains(&time)
        }
        Work::Command(theirs) => theirs.is_open() && theirs.opened <= time,
    }
}

/// Logs each path's way from its last known version to the scan's.
fn log<'p>(
    request: &Request,
    repo: &RepoPaths,
    call: &Call,
    window: &Window,
    now: &Scan,
    paths: impl Iterator<Item = &'p [u8]>,
) -> Result<()> {
    let steps = super::steps_since(repo, call.since.log)?;
    let logged: BTreeMap<&[u8], &Change> =
        steps.iter().map(|(_, change)| (&change.path[..], change)).collect();
    let (mut changes, mut were_clean): (Vec<Change>, Vec<(&StatusEntry, _)>) = Default::default();
    for path in paths {
        let Some(&FileState::Saved(after)) = now.files.get(path) else { continue };
        match (logged.get(path), window.files.get(path)) {
            // A step may have been logged after the scan, which then is out of date.
            (Some(step), _) if repo.open(path)?.version().ok() == Some(after) => {
                changes.push(Change { path: path.into(), before: step.after, after });
            }
            (Some(_), _) | (None, Some(FileState::Unsaved)) => {}
            (None, Some(&FileState::Saved(before))) => {
                changes.push(Change { path: path.into(), before, after });
            }
            (None, None) => were_clean.extend(now.status.file(path).map(|file| (file, after))),
        }
    }
    if !were_clean.is_empty() {
        let (files, afters): (Vec<&StatusEntry>, Vec<_>) = were_clean.into_iter().unzip();
        let mut batch = Batch::new(&repo.shared);
        let befores = committed::save(repo, &now.git, &files, &mut batch)?;
        batch.commit()?;
        for ((file, before), after) in files.into_iter().zip(befores).zip(afters) {
            changes.push(Change { path: file.path.to_vec(), before, after });
        }
    }
    changes.retain(|change| change.before != change.after);
    changes.sort_by(|one, other| one.path.cmp(&other.path));
    for Change { path, before, after } in
        call.log(request, repo, changes)?.iter().flat_map(|operation| &operation.changes)
    {
        if Seen::load(repo, &call.actor, path).is_some_and(|seen| seen.is(*before)) {
            Seen::note(repo, &call.actor, path, *after)?;
        }
    }
    Ok(())
}

/// For a file that is gone, that of the nearest folder.
fn last_change(repo: &RepoPaths, path: &[u8]) -> i128 {
    let found = repo.file(path).ancestors().find_map(|path| path.symlink_metadata().ok());
    found.map_or(0, |found| host::change_time(&found))
}

fn has_open_window(calls: &[(String, Call)]) -> bool {
    calls.iter().any(|(_, call)| {
        matches!(&call.work, Work::Command(window) if window.is_open()) && call.has_agent()
    })
}

fn nanos(duration: Duration) -> i128 {
    duration.as_nanos() as i128
}
