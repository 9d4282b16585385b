//! What a hook does at each moment of a conversation, once its actor is known.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::event::{Action, Event, Moment, Report, Use};
use super::fields::Fields;
use super::reply::Reply;
use super::{Caller, advice, locate, where_writable, worktree};
use crate::agents::identity::{Identity, Registry};
use crate::agents::steps::{Step, Steps};
use crate::agents::{Agent, shells};
use crate::barrier::{Level, Request};
use crate::git::{Config, may_name_commands};
use crate::guard::git::program_copy;
use crate::guard::tools::call::Tool;
use crate::guard::tools::command::{self, Ended};
use crate::guard::tools::intent::Intent;
use crate::guard::tools::news::{self, News};
use crate::guard::tools::{self, write};
use crate::ownership::ledger::Ledger;
use crate::ownership::sweep;
use crate::printable::{self, some_of};
use crate::repo::paths::RepoPaths;
use crate::store::presence;
use crate::{Error, ErrorKind, Options, Result};

const DEFAULT_WAIT: Duration = Duration::from_secs(20);
const LONGEST_WAIT: Duration = Duration::from_secs(100);
const DEFAULT_LEASE: Duration = Duration::from_secs(3);

pub(super) struct Hook<'a> {
    pub(super) caller: &'a Caller<'a>,
    pub(super) agent: Agent,
    /// What the agent is called in its actors' names.
    pub(super) kind: &'a str,
    pub(super) event: &'a Event,
    pub(super) fields: &'a Fields<'a>,
    pub(super) identity: Identity,
    /// The conversation's, or its subagent's.
    pub(super) actor: String,
    pub(super) steps: Steps,
}

/// The files of one checkout that a tool writes.
type Writes = (RepoPaths, Vec<(Vec<u8>, Intent)>);

impl Hook<'_> {
    pub(super) fn answer(&self) -> Result<Reply> {
        match &self.event.moment {
            Moment::Start { .. } => self.start(),
            Moment::End => self.end(),
            Moment::SubagentStart => self.introduce().map(Reply::of),
            Moment::Before(call) => self.before(call),
            Moment::After(call, report) => self.after(call, report),
            Moment::Between { is_stop } => self.between(*is_stop),
            Moment::SubagentStop => self.stop_subagent(),
            _ => Ok(Reply::Silence),
        }
    }

    fn start(&self) -> Result<Reply> {
        shells::install()?;
        let notice = (self.agent.on_start)(self.caller.source, self.identity.process.as_ref())?;
        Registry::open()?.sweep();
        let mut news = self.introduce()?;
        news.for_user.extend(notice.into_iter().chain(program_copy::notice_of_uninstall()));
        Ok(Reply::of(news))
    }

    /// Others may take its changes from here on, unless it is taken up again.
    fn end(&self) -> Result<Reply> {
        let reply = self.between(true);
        for folder in [&self.event.folder, self.start_folder()] {
            if let (Some((repo, _)), Some(process)) = (locate(folder)?, &self.identity.process) {
                where_writable(presence::end(&repo.shared, &self.actor, self.kind, process))?;
            }
        }
        reply
    }

    /// A few lines of fact, for a model that starts in a repository.
    fn introduce(&self) -> Result<News> {
        let mut news = News::default();
        let Some((repo, _)) = locate(&self.event.folder)? else { return Ok(news) };
        where_writable(self.arrive(&repo).and_then(|()| {
            let (ledger, me) = (Ledger::read_only(&repo)?, printable::text(&self.actor));
            let others = some_of(ledger.active().filter(|&other| other != self.actor));
            let others = if others.is_empty() {
                "No other agent is active".into()
            } else {
                format!("Also active: {others}")
            };
            let users = match sweep::spares_user(&repo, &self.actor)? {
                true => "take only your changes, and a file of the user's only if you name it",
                false => "leave out other agents' changes",
            };
            news.for_model = vec![
                format!("In this repository you are {me}. {others}."),
                format!("`git add -A`, `git commit -a` and `interlock commit -m MESSAGE` {users}."),
                "`interlock undo` reverts your last step.".into(),
            ];
            Ok(())
        }))?;
        Ok(news)
    }

    fn before(&self, call: &Use) -> Result<Reply> {
        match &call.action {
            Action::Read(files) => self.note_reads(files),
            Action::Mcp(digest, file) => {
                self.note_reads(file);
                locate(&self.event.folder)?
                    .map_or(Ok(()), |(repo, _)| where_writable(self.arrive(&repo)))?;
                let step =
                    Step { actor: self.actor.clone(), text: digest.clone(), ..Step::default() };
                self.steps.put(&call.id, &step)?;
            }
            Action::Unclear(path) if locate(&self.event.folder)?.is_some() => {
                let path = printable::path(path);
                return Ok(Reply::Deny(format!(
                    "Interlock: there is no {path} here, and the tool would choose another file. Nothing was written. Give the file's absolute path."
                )));
            }
            Action::Unclear(_) => {}
            Action::Write(files) => match self.before_write(call, files) {
                Err(error) if is_refusal(error.kind()) => return Ok(refusal(&error)),
                done => done?,
            },
            Action::Command { text, folder, is_background } => {
                return self.before_command(call, text, folder, *is_background);
            }
        }
        Ok(Reply::Silence)
    }

    fn before_write(&self, call: &Use, files: &[(PathBuf, Intent)]) -> Result<()> {
        if let Some(id) = &call.replaces
            && let Some((repo, _)) = locate(&self.event.folder)?
        {
            self.steps.take(&self.actor, id);
            command::cancel(&self.tool(repo, id, String::new())?.0);
        }
        let mut leases = Vec::new();
        for (repo, intents) in by_checkout(files)? {
            let label = format!("{} {}", call.tool, some_of(intents.iter().map(|(path, _)| path)));
            let (tool, config) = self.tool(repo, &call.id, label)?;
            let term = config.duration("interlock.hooklease")?.unwrap_or(DEFAULT_LEASE);
            leases.push((write::begin(&tool, &intents)?, term));
        }
        leases.into_iter().try_for_each(|(lease, term)| lease.leave_standing(term))
    }

    fn after(&self, call: &Use, report: &Report) -> Result<Reply> {
        let mut news = News::default();
        match &call.action {
            Action::Read(_) | Action::Mcp(..) | Action::Unclear(_) => {}
            Action::Write(files) => {
                let outcome = write::WriteOutcome {
                    has_failed: report.has_failed,
                    replaced: report.replaced.as_deref().filter(|text| !text.is_empty()),
                    is_formatted: report.is_formatted,
                };
                for (repo, intents) in by_checkout(files)? {
                    let (tool, _) = self.tool(repo, &call.id, call.tool.clone())?;
                    let crossings = match write::end(&tool, &intents, outcome) {
                        Err(error) if is_refusal(error.kind()) => vec![format!(
                            "your write came late, beside other work ({error}). Read the file when that has ended, and check that your change is there."
                        )],
                        ended => ended?,
                    };
                    news.for_model.extend_from_slice(&crossings);
                    news.for_user.extend(crossings);
                    self.gather(&tool, None, &mut news)?;
                }
            }
            Action::Command { .. } => self.after_command(call, report, &mut news)?,
        }
        Ok(Reply::of(news))
    }

    /// Adds what has yet to be told in the tool's checkout, and tidies up there.
    pub(super) fn gather(
        &self,
        tool: &Tool<'_>,
        command: Option<&Ended>,
        news: &mut News,
    ) -> Result<()> {
        let is_worker = std::env::var_os("INTERLOCK_WORKER").is_some();
        let home = is_worker.then(|| locate(self.start_folder())).transpose()?.flatten();
        let own_tree = home.map(|(repo, _)| repo).filter(|repo| repo.git_dir != repo.common_dir);
        news.add(tool, command, own_tree.as_ref())?;
        // Advice that cannot be had is no reason to keep the news back.
        if let Err(error) = advice::of_conflicts(tool, news) {
            tracing::info!(%error, "conflicts were not looked for");
        }
        news.for_user.extend(tools::tidy_up(tool));
        Ok(())
    }

    fn between(&self, is_stop: bool) -> Result<Reply> {
        let mut news = News::default();
        for repo in self.checkouts_of(&self.steps.take_all(&self.actor)) {
            where_writable(self.tool(repo, &[], self.event.name.clone()).and_then(|(tool, _)| {
                tools::settle_open_calls(&tool)?;
                if is_stop {
                    news.for_user.extend(tools::tidy_up(&tool));
                    return Ok(());
                }
                self.gather(&tool, None, &mut news)
            }))?;
        }
        Ok(Reply::of(news))
    }

    /// Its changes are its parent's from here on, unless it is taken up again.
    fn stop_subagent(&self) -> Result<Reply> {
        let reply = self.between(true);
        for folder in [&self.event.folder, self.start_folder()] {
            let repo = locate(folder)?.filter(|_| self.actor != self.identity.actor);
            repo.inspect(|(repo, _)| presence::leave(&repo.shared, &self.actor));
        }
        if let Some(name) = &self.event.worktree
            && let Some((repo, _)) = locate(&self.event.folder)?
        {
            worktree::leave(repo.root(), name)?;
        }
        reply
    }

    pub(super) fn note_reads<'p>(&self, files: impl IntoIterator<Item = &'p PathBuf>) {
        for file in files {
            // A file that cannot be read is for the tool to report.
            if let Ok(Some((repo, path))) = locate(file) {
                let _ = news::note_read(&repo, &self.actor, &path);
            }
        }
    }

    pub(super) fn tool<'s>(
        &'s self,
        repo: RepoPaths,
        id: &'s [u8],
        label: String,
    ) -> Result<(Tool<'s>, Config)> {
        self.arrive(&repo)?;
        let config = Config::of(repo.chain.own())?;
        let wait = config.duration("interlock.hookwait")?.unwrap_or(DEFAULT_WAIT);
        let options = Options::new().wait(wait.min(LONGEST_WAIT)).label(label);
        let tool = Tool {
            request: self.request(repo.root(), options),
            may_run_git: self.may_run_git(&repo),
            repo,
            actor: &self.actor,
            thread: &self.event.thread,
            id,
            process: self.identity.process.as_ref(),
        };
        Ok((tool, config))
    }

    pub(super) fn request(&self, folder: &Path, options: Options) -> Request {
        self.caller.checkout(folder).with_actor(&self.actor).request(Level::Edit, options)
    }

    pub(super) fn start_folder(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.identity.folder))
    }

    fn arrive(&self, repo: &RepoPaths) -> Result<()> {
        repo.shared.require_locks()?;
        for actor in BTreeSet::from([&self.identity.actor, &self.actor]) {
            let register = |process| presence::register(&repo.shared, actor, self.kind, process);
            self.identity.process.iter().try_for_each(register)?;
        }
        news::subscribe(repo, &self.actor)
    }

    /// A hook runs before the user is asked and outside any sandbox, and `git status` runs what a
    /// repository's config names. The user has vouched only for the one that the agent started in.
    pub(super) fn may_run_git(&self, repo: &RepoPaths) -> bool {
        let start = self.start_folder();
        start.starts_with(repo.root())
            || !repo.common_dir.as_deref().is_some_and(may_name_commands)
            || RepoPaths::find(start).is_ok_and(|start| start.common_dir == repo.common_dir)
    }
}

/// Sorted, so that all who take several checkouts take them in one order.
fn by_checkout(files: &[(PathBuf, Intent)]) -> Result<Vec<Writes>> {
    let mut all: Vec<Writes> = Vec::new();
    for (file, intent) in files {
        let Some((repo, path)) = locate(file)? else { continue };
        match all.iter_mut().find(|(known, _)| known.root() == repo.root()) {
            Some((_, intents)) => intents.push((path, intent.clone())),
            None => all.push((repo, vec![(path, intent.clone())])),
        }
    }
    all.sort_by(|(one, _), (other, _)| one.root().cmp(other.root()));
    Ok(all)
}

/// As against a failure of Interlock's own.
fn is_refusal(kind: ErrorKind) -> bool {
    use ErrorKind::{Claimed, Conflict, RecoveryRequired, Stale, Suspended, Timeout};
    matches!(kind, Claimed | Conflict | RecoveryRequired | Stale | Suspended | Timeout)
}

fn refusal(error: &Error) -> Reply {
    let next = match error.kind() {
        ErrorKind::Suspended | ErrorKind::Timeout => {
            "Try again in a moment, and read the file first. `interlock status` shows who is at work."
        }
        _ => error.hint(),
    };
    Reply::Deny(format!("Interlock: {error}. Nothing was written. {next}"))
}
