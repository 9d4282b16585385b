//! The two hooks of a shell command.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt as _;
use std::path::Path;
use std::time::Duration;

use super::conversation::Hook;
use super::event::{Report, Use};
use super::reply::Reply;
use super::script::Script;
use super::{advice, after_failure, locate, where_writable};
use crate::agents::adapter::Prefix;
use crate::agents::steps::{self, Step};
use crate::agents::{shells, traces};
use crate::guard::tools::command::{self, Ending};
use crate::guard::tools::news::News;
use crate::guard::tools::removal;
use crate::guard::tools::trace::Offer;
use crate::repo::paths::RepoPaths;
use crate::sys::Backoff;
use crate::tracer::{self, Spool};
use crate::{ErrorKind, Options, Result, printable};

/// In how many folders a command's checkouts are looked for.
const MOST_FOLDERS: usize = 64;
/// With all of its start-up files.
const SHELLS_START: Duration = Duration::from_secs(3);

impl Hook<'_> {
    pub(super) fn before_command(
        &self,
        call: &Use,
        text: &[u8],
        folder: &Path,
        is_background: bool,
    ) -> Result<Reply> {
        let mut script = Script::read(text, folder);
        script.has_background |= is_background;
        self.note_reads(script.shows.iter().filter(|file| file.is_file()));
        if !script.may_write {
            if traces::is_on() {
                let (actor, text) = (self.actor.clone(), steps::letters(text));
                self.steps
                    .put(&call.id, &Step { actor, text, only_reads: true, ..Step::default() })?;
            }
            return Ok(Reply::Silence);
        }
        let opened = match self.open_windows(call, text, &script) {
            Err(error) if error.kind() == ErrorKind::Owned => {
                return Ok(Reply::Deny(format!(
                    "Interlock: {error}. Nothing was run. {}",
                    error.hint()
                )));
            }
            opened => opened,
        };
        let prefix = match (self.agent.shell.prefix, script.footprint.uses_git) {
            (Prefix::ForWriters, _) | (Prefix::ForGit, true) => shells::prefix(Some(&self.actor))?,
            (Prefix::AsLastResort, true) if !shells::are_guarded() => shells::prefix(None)?,
            _ => return opened.map(|()| Reply::Silence),
        };
        let guarded = [&prefix[..], text].concat();
        // Guarded Git matters more than a warning, for which the answer has no room.
        match opened.map_err(|error| after_failure(&error, Some(folder))) {
            Err(denial @ Reply::Deny(_)) => Ok(denial),
            _ => Ok(Reply::Rewrite(String::from_utf8_lossy(&guarded).into())),
        }
    }

    /// In each checkout that the command runs in or names a file of.
    fn open_windows(&self, call: &Use, text: &[u8], script: &Script) -> Result<()> {
        let label: String = printable::text(text).chars().take(200).collect();
        if !script.removes.is_empty() {
            let home = locate(self.start_folder())?.map(|(repo, _)| repo);
            let request = self.request(&self.event.folder, Options::new().label(&label));
            removal::check(&request, &script.removes, home.as_ref(), |repo| {
                self.may_run_git(repo)
            })?;
        }
        let named: BTreeSet<&Path> = script.footprint.folders().collect();
        let folders =
            [&self.event.folder].into_iter().chain(&script.folders).map(|folder| &**folder);
        let mut repos = checkouts(folders.chain(named).take(MOST_FOLDERS));
        repos.retain(|repo| self.may_run_git(repo));
        let mut step = Step {
            actor: self.actor.clone(),
            text: steps::letters(text),
            uses_git: script.footprint.uses_git,
            has_background: script.has_background,
            checkouts: repos
                .iter()
                .map(|repo| repo.root().as_os_str().as_bytes().to_vec())
                .collect(),
            ..Step::default()
        };
        self.steps.put(&call.id, &step)?;
        let offer = self.offer_of_a_trace(text, script);
        let opened = repos.into_iter().try_for_each(|repo| {
            let is_here = self.event.folder.starts_with(repo.root());
            let tool = self.tool(repo, &call.id, label.clone());
            let opened = tool.and_then(|(tool, _)| command::begin(&tool, &script.footprint, offer));
            let opened = opened.map(|spool| step.spools.extend(spool));
            if is_here { opened } else { where_writable(opened) }
        });
        if step.spools.is_empty() { opened } else { self.steps.put(&call.id, &step).and(opened) }
    }

    fn offer_of_a_trace(&self, text: &[u8], script: &Script) -> Option<Offer> {
        let (process, shell) = (self.identity.process.as_ref()?, &self.agent.shell);
        (traces::is_on() && tracer::can_trace(text, &script.programs)).then(|| Offer {
            is_expected: traces::has_worked_for(process) && (shell.is_the_usual)(self.fields),
            expects_git: script.changes_by_git,
            is_sandboxed: shell.is_sandboxed,
        })
    }

    /// An agent may report a command in the background before its shell has started.
    fn wait_for_shell(&self, step: &Step) {
        let is_expected = self.identity.process.as_ref().is_some_and(traces::has_worked_for);
        let patience = Backoff::up_to(if is_expected { SHELLS_START } else { Duration::ZERO });
        patience.wait_until(|| !step.spools.iter().any(Spool::is_waiting));
    }

    pub(super) fn after_command(&self, call: &Use, report: &Report, news: &mut News) -> Result<()> {
        let step = self.steps.get(&self.actor, &call.id).filter(|step| !step.only_reads);
        let may_have_jobs = report.goes_on || step.as_ref().is_some_and(|step| step.has_background);
        step.iter().filter(|_| may_have_jobs).for_each(|step| self.wait_for_shell(step));
        self.steps.remove(&self.actor, &call.id);
        for repo in self.checkouts_of(step.as_slice()) {
            where_writable(self.tool(repo, &call.id, call.tool.clone()).and_then(|(tool, _)| {
                let ended = command::end(&tool, Ending { ran: report.ran, may_have_jobs })?;
                let tracing = ended.as_ref().and_then(|ended| ended.tracing);
                tool.process.zip(tracing).inspect(|&(agent, outcome)| traces::note(agent, outcome));
                self.gather(&tool, ended.as_ref(), news)?;
                // A command that only reads has no step, and fails for reasons of its own.
                if (report.has_failed || report.seems_failed)
                    && step.as_ref().is_some_and(|step| !step.uses_git)
                {
                    let _ = advice::of_blame(&tool, news);
                }
                Ok(())
            }))?;
        }
        // Its jobs may yet ask who they are.
        let step = step.filter(|_| may_have_jobs && self.actor != self.identity.actor);
        step.map_or(Ok(()), |step| self.steps.put(&call.id, &Step { is_over: true, ..step }))
    }

    /// Those of the steps, and the one that the agent is in.
    pub(super) fn checkouts_of(&self, steps: &[Step]) -> Vec<RepoPaths> {
        let tops = steps.iter().flat_map(|step| &step.checkouts);
        let tops = tops.map(|top| Path::new(OsStr::from_bytes(top)));
        checkouts([&*self.event.folder].into_iter().chain(tops))
    }
}

/// A folder that cannot be looked up is for the command to report.
fn checkouts<'p>(folders: impl Iterator<Item = &'p Path>) -> Vec<RepoPaths> {
    let (mut repos, mut seen): (Vec<RepoPaths>, BTreeSet<&Path>) = Default::default();
    for (repo, _) in
        folders.filter(|folder| seen.insert(folder)).filter_map(|folder| locate(folder).ok()?)
    {
        if repos.iter().all(|known| known.root() != repo.root()) {
            repos.push(repo);
        }
    }
    repos
}
