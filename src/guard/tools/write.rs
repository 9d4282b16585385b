//! A write by an agent's own tool, which runs between two hooks and outside any of our processes.
//!
//! **Resource:** the files that the tool names. **Invariant:** while the lease stands, no bulk change
//! and no other writer of those files runs; and whatever a write replaces has been saved, if anyone
//! recorded it.
//!
//! The lease is an ordinary edit of those paths. [`begin`] enters it, judges the write, saves the old
//! bytes and the [`Call`], and hands the section to a process that only waits. That one leaves when
//! the record is gone, the agent has ended or the term is over, so it needs nobody to clean up.
//!
//! | State | Next |
//! |---|---|
//! | held | [`end`] joins the section, logs the change and removes the record; or the term ends |
//! | lapsed | [`end`] enters as a stranger, and logs the change on top of what came between; or [`abandon`] |
//!
//! Both read the record only once they hold the paths, and remove it before they let go. So of any
//! two, one logs and the other finds nothing. Which state it was is the kernel's answer, not a clock's.
//!
//! Some agents call the first hooks of all the tools in one reply before they run any. So a call joins the
//! leases that its own thread has on its files, and leaves what those calls have written for them to log.
//!
//! Shell commands and editors heed no lease. So in either state [`end`] logs only the way from what
//! the tool found to what it made of that, and reports the rest, which stays nobody's.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use borsh::{BorshDeserialize, BorshSerialize};
use bstr::ByteSlice as _;

use super::call::{Call, Since, Tool, Work};
use super::intent::Intent;
use super::seen::{Authors, Seen, hash_of};
use super::{Step, news, steps_since};
use crate::barrier::{Guard, Request, Section};
use crate::git::{Depth, Repository, Speller, literal_pathspec};
use crate::history::{committed, gc};
use crate::ownership::authorship::Owner;
use crate::ownership::underway::Announcement;
use crate::repo::paths::RepoPaths;
use crate::repo::version::{Hash, Version};
use crate::state::permit;
use crate::store::content::{self, Batch, Pin};
use crate::store::operation::{Change, Mark};
use crate::sys::alarm::{self, Alarm};
use crate::sys::life::Life;
use crate::sys::linger;
use crate::{Error, ErrorKind, Result, printable};

#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub(super) struct Pending {
    /// The lease's section, by its id and by its key.
    lease: (String, u64),
    files: Vec<Target>,
}

#[derive(Clone, BorshSerialize, BorshDeserialize)]
struct Target {
    path: Vec<u8>,
    before: Option<Version>,
    is_whole: bool,
    expected: Option<Hash>,
}

impl Pending {
    pub(super) fn paths(&self) -> Vec<Vec<u8>> {
        self.files.iter().map(|file| file.path.clone()).collect()
    }

    pub(super) fn paths_with_content(&self) -> impl Iterator<Item = Vec<u8>> {
        self.files.iter().filter(|file| file.expected.is_some()).map(|file| file.path.clone())
    }

    pub(super) fn content(&self) -> Vec<Hash> {
        self.files.iter().filter_map(|file| hash_of(file.before)).collect()
    }
}

/// A write that may go ahead.
#[must_use = "dropping this ends the lease before the tool has run"]
pub(crate) struct Lease {
    _announcement: Option<Announcement>,
    section: Section<'static>,
    record: PathBuf,
    agent: Option<Life>,
}

impl Lease {
    /// Keeps the lease after this process has ended, for `term` at most.
    pub(crate) fn leave_standing(self, term: Duration) -> Result<()> {
        let (started, record) = (Instant::now(), self.record.clone());
        let wait = |lease: &Self| {
            // The bell is up before the record is looked at, and is rung after that is removed.
            let mut alarm = Alarm::new(bell(lease.section.key()));
            lease.agent.iter().for_each(|agent| alarm.watch(agent.pid));
            while started.elapsed() < term
                && lease.record.exists()
                && lease.agent.as_ref().is_none_or(|agent| agent.is_running() != Some(false))
            {
                alarm.sleep(term.saturating_sub(started.elapsed()).min(Duration::from_millis(250)));
                alarm.reset();
            }
        };
        linger::with(self, wait).map_err(|error| Error::io("hold the lease of", &record, error))
    }
}

fn bell(section: u64) -> u64 {
    !section
}

/// Waits for bulk changes and the files' other writers. Fails as `claimed`, as `stale` for a whole
/// file that the actor has not seen, and as `conflict` for an edit that overlaps a change.
pub(crate) fn begin(tool: &Tool<'_>, intents: &[(Vec<u8>, Intent)]) -> Result<Lease> {
    let repo = &tool.repo;
    let paths: Vec<Vec<u8>> = intents.iter().map(|(path, _)| path.clone()).collect();
    if tool.may_run_git {
        super::command::catch_up_on(&tool.request, repo, &paths)?;
    }
    let siblings = siblings(repo, tool.actor, tool.thread, &paths);
    let section = Guard::enter(edit_beside(&tool.request, &paths, &siblings))?.detach();
    // The writer before this one may have made a file, in another spelling.
    let mut speller = Speller::new(repo.chain.own());
    let paths = Vec::from_iter(paths.iter().map(|path| speller.spell(path)));
    permit(section.caller(), repo, paths.iter().map(Vec::as_slice), None)?;

    let (_pin, mut batch) = (Pin::hold(repo, section.wait())?, Batch::new(&repo.shared));
    let mut files: Vec<Target> = Vec::new();
    for (path, (_, intent)) in paths.iter().zip(intents) {
        // A second change of one file builds on the first, which only the tool knows how to make.
        if let Some(first) = files.iter_mut().find(|file| file.path == *path) {
            first.expected = None;
            continue;
        }
        let found = repo.open(path)?.read();
        let (before, bytes) =
            found.map_err(|error| Error::io("read", &repo.file(path), error))?.unzip();
        let bytes = bytes.unwrap_or_default();
        judge(tool, path, intent, before, &bytes).inspect_err(|_| news::note_told(tool, path))?;
        before.map(|before| batch.add_bytes(path, &bytes, before.mode)).transpose()?;
        let (is_whole, expected) = (intent.is_whole(), intent.outcome(&bytes));
        files.push(Target { path: path.clone(), before, is_whole, expected });
    }
    gc::note_growth(repo, batch.size());
    batch.commit()?;

    let announcement = Announcement::make(repo, &section, &paths)?;
    let pending = Pending { lease: (section.id(), section.key()), files };
    tool.save(Since::now(repo)?, Work::Write(pending))?;
    let record = Call::file(&repo.own, &tool.name());
    Ok(Lease { _announcement: announcement, section, record, agent: tool.process.cloned() })
}

/// The open writes of one thread that name any of these files, each with the name of its record.
fn siblings(
    repo: &RepoPaths,
    actor: &str,
    thread: &str,
    paths: &[Vec<u8>],
) -> Vec<(String, Pending)> {
    let sibling = |(name, call): (String, Call)| match call.work {
        Work::Write(pending) if call.actor == actor && call.thread == thread => {
            pending.files.iter().any(|file| paths.contains(&file.path)).then_some((name, pending))
        }
        _ => None,
    };
    Call::all(&repo.own).into_iter().filter_map(sibling).collect()
}

fn edit_beside(request: &Request, paths: &[Vec<u8>], siblings: &[(String, Pending)]) -> Request {
    let mut leases = Vec::from_iter(siblings.iter().map(|(_, pending)| &*pending.lease.0));
    // A lease that has joined another has the longer id, and the outer one comes first.
    leases.sort_by_key(|id| id.len());
    let edit = request.edit_of(paths);
    if leases.is_empty() { edit } else { edit.joining(&leases.join(".")) }
}

fn judge(
    tool: &Tool<'_>,
    path: &[u8],
    intent: &Intent,
    now: Option<Version>,
    bytes: &[u8],
) -> Result<()> {
    let seen = Seen::load(&tool.repo, tool.actor, path);
    let is_harmless = seen.as_ref().is_some_and(|seen| seen.is(now))
        || (now.is_some() && intent.finds_its_text(bytes))
        || (intent.is_whole() && now.is_some() && intent.outcome(bytes) == hash_of(now));
    let authors = match &seen {
        _ if is_harmless => return Ok(()),
        Some(seen) => seen.changers(&tool.repo, tool.actor, path, hash_of(now))?,
        None if now.is_some() => Authors::of_uncommitted(tool, path)?,
        None => return Ok(()),
    };
    // Old text that nobody else has touched is the model's own mistake, which its tool reports.
    if authors.is_empty() {
        return Ok(());
    }

    let name = printable::text(path);
    if now.is_none() {
        // There is nothing to read, so this refusal is how the actor sees it.
        Seen::note(&tool.repo, tool.actor, path, None)?;
        let message = format!("{name} has been deleted by {authors} since you read it");
        let hint = "Find out why before you bring it back. If you still need it, write it whole.";
        return Err(Error::new(ErrorKind::Stale, message, hint));
    }
    let news = match &seen {
        Some(seen) => {
            let lines = seen.changed_lines(&tool.repo, bytes);
            let lines = lines.map(|lines| format!(" ({lines})")).unwrap_or_default();
            format!("{name} has been changed by {authors} since you read it{lines}")
        }
        None => format!("{name} has uncommitted content by {authors} that you have not read"),
    };
    let (kind, harm) = match intent.is_whole() {
        true => (ErrorKind::Stale, "this would replace the whole file"),
        false => (ErrorKind::Conflict, "the text that this edit replaces is not there"),
    };
    let hint = format!(
        "Read {} (with your read tool, or `cat`), then make your change on top of what is there.",
        printable::pasteable(tool.repo.file(path))
    );
    Err(Error::new(kind, format!("{news}, and {harm}"), hint))
}

/// What the agent says of a write that has run.
#[derive(Clone, Copy, Default)]
pub(crate) struct WriteOutcome<'a> {
    pub(crate) has_failed: bool,
    /// The text that the tool found in its one file.
    pub(crate) replaced: Option<&'a [u8]>,
    /// Whether a formatter has run too, so that nobody can tell what the tool has made.
    pub(crate) is_formatted: bool,
}

/// Logs the write as the actor's. Returns what the model must be told, if it crossed a change.
pub(crate) fn end(
    tool: &Tool<'_>,
    intents: &[(Vec<u8>, Intent)],
    outcome: WriteOutcome<'_>,
) -> Result<Vec<String>> {
    let repo = &tool.repo;
    if outcome.has_failed {
        return abandon(&tool.request, repo, &tool.name()).map(|()| Vec::new());
    }
    finish(&tool.request, repo, &tool.name(), |call, pending, is_late, shared| {
        let steps = steps_since(repo, call.since.log)?;
        let crossed_bulk = is_late && call.since.saw_bulk_change(repo)?;
        let (mut batch, mut landings) = (Batch::new(&repo.shared), Vec::new());
        for target in &pending.files {
            let after = batch.add_found(&target.path, &repo.open(&target.path)?)?;
            let mut landing = Landing::of(target, after, &steps, tool.actor);
            // A write that leaves the file as it was at first may still have replaced something.
            if landing.is_unlogged() || !landing.is_logged_since {
                landing.find_what_it_replaced(tool, outcome, crossed_bulk, &mut batch)?;
                if !outcome.is_formatted && landing.leave_out_the_rest(repo, intents, &mut batch)? {
                    landing.crossed.has_unknown |= !shared.contains(&target.path);
                }
            }
            landings.push(landing);
        }
        gc::note_growth(repo, batch.size());
        batch.commit()?;

        let changes = landings.iter().filter(|landing| landing.is_unlogged());
        let changes: Vec<Change> = changes.map(|landing| landing.change.clone()).collect();
        let logged = (!changes.is_empty())
            .then(|| call.log(&tool.request, repo, changes, vec![Mark::Deliberate]));
        let id = logged.transpose()?.map(|operation| operation.id.to_string());
        for Landing { target, change: Change { path, before, after }, .. } in &landings {
            // An edit beside a change that the actor has not seen does not show it that change.
            let knew_it = |seen: Seen| seen.is(*before);
            if hash_of(*before) == hash_of(target.before)
                && (target.is_whole || Seen::load(repo, tool.actor, path).is_some_and(knew_it))
            {
                Seen::note(repo, tool.actor, path, *after)?;
            }
        }
        let report = |landing: &Landing<'_>| {
            let report = landing.report(crossed_bulk, id.as_deref());
            report.inspect(|_| news::note_told(tool, &landing.change.path))
        };
        Ok(landings.iter().filter_map(report).collect())
    })
}

/// Ends a write that may not have run. A file that is exactly as the tool would have left it is the
/// actor's work. Any other change may be someone else's.
pub(super) fn abandon(request: &Request, repo: &RepoPaths, name: &str) -> Result<()> {
    finish(request, repo, name, |call, pending, _, _| {
        let steps = steps_since(repo, call.since.log)?;
        let (mut batch, mut changes) = (Batch::new(&repo.shared), Vec::new());
        for target in pending.files.iter().filter(|target| target.expected.is_some()) {
            let after = batch.add_found(&target.path, &repo.open(&target.path)?)?;
            let landing = Landing::of(target, after, &steps, &call.actor);
            if hash_of(after) == target.expected && landing.is_unlogged() {
                changes.push(landing.change);
            }
        }
        if !changes.is_empty() {
            batch.commit()?;
        }
        (!changes.is_empty())
            .then(|| call.log(request, repo, changes, Vec::new()))
            .transpose()
            .map(drop)
    })
}

/// Runs `record` once for the call, with its paths held, and tells it whether the lease has lapsed, and
/// which files its siblings write.
fn finish<T: Default>(
    request: &Request,
    repo: &RepoPaths,
    name: &str,
    record: impl FnOnce(&Call, &Pending, bool, &[Vec<u8>]) -> Result<T>,
) -> Result<T> {
    let Some(Call { work: Work::Write(pending), actor, thread, .. }) = Call::load(&repo.own, name)
    else {
        return Ok(T::default());
    };
    let ((_, key), paths) = (&pending.lease, pending.paths());
    let siblings = siblings(repo, &actor, &thread, &paths);
    let section = Guard::enter(edit_beside(request, &paths, &siblings))?;
    let is_same =
        |call: &Call| matches!(&call.work, Work::Write(now) if now.lease == pending.lease);
    let Some(call) = Call::load(&repo.own, name).filter(is_same) else { return Ok(T::default()) };
    let _pin = Pin::hold(repo, section.wait())?;
    let others = siblings.iter().filter(|(other, _)| other != name);
    let shared = Vec::from_iter(others.flat_map(|(_, other)| other.paths()));
    let recorded = record(&call, &pending, !section.descends_from(*key), &shared);
    Call::remove(&repo.own, name);
    alarm::ring(bell(*key));
    recorded
}

/// One file after the tool has run.
struct Landing<'a> {
    target: &'a Target,
    /// From the last version that is known to have come before the write.
    change: Change,
    /// Who else has changed the file since the first hook.
    crossed: Authors,
    is_logged_since: bool,
}

impl<'a> Landing<'a> {
    fn of(target: &'a Target, after: Option<Version>, steps: &[Step], actor: &str) -> Self {
        let change = Change { path: target.path.clone(), before: target.before, after };
        let mut landing =
            Self { target, change, crossed: Authors::default(), is_logged_since: false };
        for (author, step) in steps.iter().filter(|(_, step)| step.path == target.path) {
            landing.crossed.add(Owner::of(author.as_deref()), actor);
            (landing.change.before, landing.is_logged_since) = (step.after, true);
        }
        landing
    }

    fn is_unlogged(&self) -> bool {
        self.change.before != self.change.after
    }

    /// An editor, a contested command and a switch of branch change a file without a word in the log.
    fn find_what_it_replaced(
        &mut self,
        tool: &Tool<'_>,
        outcome: WriteOutcome<'_>,
        crossed_bulk: bool,
        batch: &mut Batch<'_>,
    ) -> Result<()> {
        let Change { path, before, after } = &mut self.change;
        if outcome.replaced.is_none() && !crossed_bulk {
            return Ok(());
        }
        let known = before.map(|known| content::read(&tool.repo.shared, &known.hash).ok());
        // The agents pass on text, without carriage returns and without a byte order mark.
        let as_text = |bytes: &[u8]| bytes.replace("\r", "").replace("\u{feff}", "");
        match (outcome.replaced, known, before.or(*after)) {
            (Some(_), Some(None), _) => {}
            (Some(text), Some(Some(known)), _)
                if !known.is_utf8() || as_text(text) == as_text(&known) => {}
            (Some(text), known, Some(like)) => {
                let had_crlf = known.flatten().is_some_and(|known| known.contains_str("\r\n"));
                let bytes =
                    if had_crlf { as_text(text).replace("\n", "\r\n") } else { text.into() };
                *before = Some(batch.add_bytes(path, &bytes, like.mode)?);
                self.crossed.has_unknown |= !crossed_bulk;
            }
            (None, known, _) if crossed_bulk && !self.is_logged_since && tool.may_run_git => {
                if let Some(head) = followed_head(&tool.repo, path, known.flatten(), batch)? {
                    *before = head;
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Ends an edit's change at what its tool made, and returns whether the file holds more than that.
    fn leave_out_the_rest<'s>(
        &mut self,
        repo: &'s RepoPaths,
        intents: &[(Vec<u8>, Intent)],
        batch: &mut Batch<'s>,
    ) -> Result<bool> {
        let Change { path, before: Some(before), after: Some(after) } = &mut self.change else {
            return Ok(false);
        };
        let is_as_expected = hash_of(self.target.before) == Some(before.hash)
            && self.target.expected == Some(after.hash);
        if self.target.is_whole || is_as_expected || before.hash == after.hash {
            return Ok(false);
        }
        // Only what is in the store can be read.
        gc::note_growth(repo, batch.size());
        std::mem::replace(batch, Batch::new(&repo.shared)).commit()?;
        let [found, now] = [&before, &after].map(|file| content::read(&repo.shared, &file.hash));
        let mut edits = intents.iter().filter(|(file, _)| file == path);
        let made = found
            .ok()
            .and_then(|found| edits.try_fold(found, |file, (_, edit)| edit.applied_to(&file)));
        // The tools have their own ways with line endings, indentation and emptied lines.
        let is_ink = |byte: &&u8| !byte.is_ascii_whitespace();
        if let (Some(made), Ok(now)) = (made, now)
            && made.iter().filter(is_ink).ne(now.iter().filter(is_ink))
        {
            *after = batch.add_bytes(path, &made, after.mode)?;
            return Ok(true);
        }
        Ok(false)
    }

    fn report(&self, crossed_bulk: bool, operation: Option<&str>) -> Option<String> {
        let crossed = match (crossed_bulk, self.crossed.is_empty()) {
            (false, true) => return None,
            (true, true) => "a bulk change of the checkout, such as a switch or a reset".into(),
            (_, false) => format!("a change by {}", self.crossed),
        };
        let has_replaced = self.target.is_whole
            && self.is_unlogged()
            && hash_of(self.change.before) != hash_of(self.target.before);
        let next = match operation.filter(|_| has_replaced) {
            Some(id) => format!(
                "It has replaced that change. Run `interlock undo {id}` to bring it back, read the file, and make your change on top."
            ),
            None => {
                "Read the file, and check that both that change and yours are as they should be."
                    .into()
            }
        };
        let name = printable::text(&self.change.path);
        Some(format!("your write of {name} crossed {crossed}. {next}"))
    }
}

/// HEAD's version of a file, if a bulk change has put it there. That is so where the file held
/// `known` before, and Git has that content: it rewrites clean files, and leaves the others alone.
fn followed_head(
    repo: &RepoPaths,
    path: &[u8],
    known: Option<Vec<u8>>,
    batch: &mut Batch<'_>,
) -> Result<Option<Option<Version>>> {
    let git = Repository::at(repo.root())?;
    if let Some(known) = known
        && !git.has_blob_for(path, &known)?
    {
        return Ok(None);
    }
    let status = git.status_matching(Depth::Untracked, &[literal_pathspec(path)])?;
    let files = Vec::from_iter(status.file(path));
    Ok(committed::save(repo, &git, &files, batch)?.pop())
}
