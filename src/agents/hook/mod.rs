//! Answers one of an agent's hooks.
//!
//! [`event`] reads what the agent sent, [`crate::guard::tools`] does the work, and [`reply`] words
//! the answer. The exit status is always zero, since the agents disagree on what others mean.

mod envelope;
mod event;
mod fields;
mod reply;
mod script;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt as _;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::Value;

use self::event::{Action, Event, Moment, Report, Use};
use self::fields::Fields;
use self::reply::Reply;
use self::script::Script;
use super::identity::{Identity, Registry};
use super::{Agent, shells};
use crate::barrier::Level;
use crate::git::{Config, may_name_commands};
use crate::guard::git::shim;
use crate::guard::tools::call::Tool;
use crate::guard::tools::intent::Intent;
use crate::guard::tools::{self, command, seen, write};
use crate::printable::{self, some_of};
use crate::repo::discover::{Chain, resolve};
use crate::repo::paths::RepoPaths;
use crate::store::presence;
use crate::{Checkout, Error, ErrorKind, Options, Result};

/// How long the agents are told to wait for a hook. After that they run the tool anyway.
pub(super) const TIMEOUT: Duration = Duration::from_secs(120);
const DEFAULT_WAIT: Duration = Duration::from_secs(20);
const LONGEST_WAIT: Duration = Duration::from_secs(100);
const DEFAULT_LEASE: Duration = Duration::from_secs(3);

/// Who runs the hook, as far as its command line and environment say.
pub(crate) struct Caller<'a> {
    pub(crate) agent: Agent,
    pub(crate) here: &'a Path,
    pub(crate) actor: Option<&'a str>,
    pub(crate) store: Option<&'a str>,
}

/// What to print, if anything.
pub(crate) fn answer(caller: &Caller<'_>, input: &[u8]) -> Option<Value> {
    if shim::is_turned_off() {
        return None;
    }
    let input = String::from_utf8_lossy(input);
    let event = match Fields::parse(&input) {
        Ok(fields) => Event::read(caller.agent, &fields, caller.here),
        Err(error) => {
            let message = format!("the hook's input is no JSON object: {error}");
            let error = Error::new(ErrorKind::Invalid, message, "Run `interlock doctor`.");
            return after_failure(&error, Some(caller.here)).to_json(caller.agent, "PreToolUse");
        }
    };
    let outcome = catch_unwind(AssertUnwindSafe(|| handle(caller, &event))).unwrap_or_else(|_| {
        Err(Error::new(ErrorKind::Io, "the hook crashed", "Please report this as a bug."))
    });
    let may_change_files =
        matches!(&event.moment, Moment::Before(tool) if !matches!(tool.action, Action::Read(_)));
    let reply = outcome
        .unwrap_or_else(|error| after_failure(&error, may_change_files.then_some(&event.folder)));
    tracing::info!(event = event.name, reply = reply.name(), "answer hook");
    reply.to_json(caller.agent, &event.name)
}

/// `stoppable` is the folder of a tool that is yet to run, and may change files.
fn after_failure(error: &Error, stoppable: Option<&Path>) -> Reply {
    let blocks =
        |folder: &Path| Config::of(Chain::find(folder)?.own())?.is_on("interlock.hookstrict");
    match stoppable.is_some_and(|folder| blocks(folder).unwrap_or(false)) {
        true => Reply::Deny(format!(
            "Interlock could not guard this, and interlock.hookStrict is on: {error}. Tell the user. {}",
            error.hint()
        )),
        false => {
            Reply::Warn(format!("Interlock could not guard this step: {error}. {}", error.hint()))
        }
    }
}

fn handle(caller: &Caller<'_>, event: &Event) -> Result<Reply> {
    let continues = match event.moment {
        Moment::Other => return Ok(Reply::Silence),
        Moment::Start { continues } => continues,
        // Only Codex holds several conversations in one process.
        _ => caller.agent != Agent::Codex,
    };
    let identity =
        Identity::of_hook(caller.agent, &event.session, &event.folder, caller.actor, continues)?;
    let hook = Hook { caller, event, identity };
    match &event.moment {
        Moment::Start { .. } => hook.start().map(|()| Reply::Silence),
        Moment::Before(call) => hook.before(call),
        Moment::After(call, report) => hook.after(call, report),
        Moment::Between => hook.between(),
        Moment::Other => Ok(Reply::Silence),
    }
}

struct Hook<'a> {
    caller: &'a Caller<'a>,
    event: &'a Event,
    identity: Identity,
}

/// The files of one checkout that a tool writes.
type Writes = (RepoPaths, Vec<(Vec<u8>, Intent)>);

impl Hook<'_> {
    fn start(&self) -> Result<()> {
        shells::install()?;
        if self.caller.agent == Agent::Claude {
            shells::extend_claudes_environment()?;
        }
        let registry = Registry::open()?;
        registry.sweep();
        registry.note_heard(self.caller.agent)?;
        locate(&self.event.folder)?.map_or(Ok(()), |(repo, _)| where_writable(self.arrive(&repo)))
    }

    fn before(&self, call: &Use) -> Result<Reply> {
        match &call.action {
            Action::Read(files) => {
                self.note_reads(files);
                Ok(Reply::Silence)
            }
            Action::Write(files) => match self.before_write(call, files) {
                Err(error) if is_refusal(error.kind()) => Ok(refusal(&error)),
                done => done.map(|()| Reply::Silence),
            },
            Action::Command { text, folder } => {
                let script = Script::read(text, folder);
                self.note_reads(script.shows.iter().filter(|file| file.is_file()));
                let opened = self.around_command(call, text, &script, None, |tool| {
                    command::begin(tool, script.uses_git)
                });
                let needs_shim = self.caller.agent == Agent::Gemini
                    && script.may_write
                    && script.uses_git
                    && !shells::are_guarded();
                if !needs_shim {
                    return opened.map(|()| Reply::Silence);
                }
                let guarded = [&shells::prefix()?[..], text].concat();
                // Guarded Git matters more than a warning, for which the answer has no room.
                match opened.map_err(|error| after_failure(&error, Some(folder))) {
                    Err(denial @ Reply::Deny(_)) => Ok(denial),
                    _ => Ok(Reply::Rewrite(String::from_utf8_lossy(&guarded).into())),
                }
            }
        }
    }

    fn before_write(&self, call: &Use, files: &[(PathBuf, Intent)]) -> Result<()> {
        if let Some(id) = &call.replaces
            && let Some((repo, _)) = locate(&self.event.folder)?
        {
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
        let (mut news, mut notice) = (Vec::new(), None);
        match &call.action {
            Action::Read(_) => {}
            Action::Write(files) => {
                let outcome = write::WriteOutcome {
                    has_failed: report.has_failed,
                    replaced: report.replaced.as_deref(),
                };
                for (repo, intents) in by_checkout(files)? {
                    let (tool, _) = self.tool(repo, &call.id, call.tool.clone())?;
                    match write::end(&tool, &intents, outcome) {
                        Err(error) if is_refusal(error.kind()) => news.push(format!(
                            "your write came late, beside other work ({error}). Read the file when that has ended, and check that your change is there."
                        )),
                        ended => news.extend(ended?),
                    }
                    notice = tools::tidy_up(&tool).or(notice);
                }
            }
            Action::Command { text, folder } => {
                let script = Script::read(text, folder);
                // After a `cd`, Claude Code's second hook names another folder than its first.
                let start = Some(self.start_folder());
                self.around_command(call, text, &script, start, |tool| {
                    command::end(tool, report.ran)?;
                    notice = tools::tidy_up(tool).or(notice.take());
                    Ok(())
                })?;
            }
        }
        if news.is_empty() {
            return Ok(Reply::notice(notice));
        }
        news.extend(notice);
        Ok(Reply::Report(format!("Interlock: {}", news.join("\n"))))
    }

    fn between(&self) -> Result<Reply> {
        let Some((repo, _)) = locate(&self.event.folder)? else { return Ok(Reply::Silence) };
        let mut notice = None;
        let settle = |(tool, _): (Tool<'_>, Config)| {
            tools::settle_open_calls(&tool.request, &tool.repo, tool.thread)?;
            notice = tools::tidy_up(&tool);
            Ok(())
        };
        where_writable(self.tool(repo, &[], self.event.name.clone()).and_then(settle))?;
        Ok(Reply::notice(notice))
    }

    fn note_reads<'p>(&self, files: impl IntoIterator<Item = &'p PathBuf>) {
        for file in files {
            // A file that cannot be read is for the tool to report.
            if let Ok(Some((repo, path))) = locate(file) {
                let _ = seen::note_read(&repo, &self.identity.actor, &path);
            }
        }
    }

    /// Runs `step` in each checkout that a command which may write is likely to change.
    fn around_command(
        &self,
        call: &Use,
        text: &[u8],
        script: &Script,
        also: Option<&Path>,
        mut step: impl FnMut(&Tool<'_>) -> Result<()>,
    ) -> Result<()> {
        if !script.may_write {
            return Ok(());
        }
        let mut repos: Vec<RepoPaths> = Vec::new();
        for folder in [&*script.folder, &self.event.folder].into_iter().chain(also) {
            let repo = locate(folder)?.map(|(repo, _)| repo);
            repos.extend(repo.filter(|repo| repos.iter().all(|known| known.root() != repo.root())));
        }
        let label: String = printable::text(text).chars().take(200).collect();
        for repo in repos {
            let (tool, _) = self.tool(repo, &call.id, label.clone())?;
            tool.may_run_git.then(|| step(&tool)).transpose()?;
        }
        Ok(())
    }

    fn tool<'s>(
        &'s self,
        repo: RepoPaths,
        id: &'s [u8],
        label: String,
    ) -> Result<(Tool<'s>, Config)> {
        self.arrive(&repo)?;
        let config = Config::of(repo.chain.own())?;
        let wait = config.duration("interlock.hookwait")?.unwrap_or(DEFAULT_WAIT);
        let checkout = Checkout::at(repo.root()).with_actor(&self.identity.actor);
        let checkout = self.caller.store.into_iter().fold(checkout, Checkout::with_store);
        let options = Options::new().wait(wait.min(LONGEST_WAIT)).label(label);
        let tool = Tool {
            request: checkout.request(Level::Edit, options),
            may_run_git: self.may_run_git(&repo),
            repo,
            actor: &self.identity.actor,
            thread: &self.event.thread,
            id,
            process: self.identity.process.as_ref(),
        };
        Ok((tool, config))
    }

    fn start_folder(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.identity.folder))
    }

    fn arrive(&self, repo: &RepoPaths) -> Result<()> {
        let Identity { actor, process: Some(process), .. } = &self.identity else { return Ok(()) };
        presence::register(&repo.shared, actor, self.caller.agent.code(), process)
    }

    /// A hook runs before the user is asked and outside any sandbox, and `git status` runs what a
    /// repository's config names. The user has vouched only for the one that the agent started in.
    fn may_run_git(&self, repo: &RepoPaths) -> bool {
        let start = self.start_folder();
        start.starts_with(repo.root())
            || !repo.common_dir.as_deref().is_some_and(may_name_commands)
            || RepoPaths::find(start).is_ok_and(|start| start.common_dir == repo.common_dir)
    }
}

/// The Git checkout that `path` is in, and its place below the top. `None` for what is no
/// repository's file.
fn locate(path: &Path) -> Result<Option<(RepoPaths, Vec<u8>)>> {
    let physical = resolve(path).map_err(|error| Error::lookup(path, error))?;
    let Some(chain) = Chain::find_if_any(&physical)?.filter(|chain| chain.own().is_git()) else {
        return Ok(None);
    };
    let below = physical.strip_prefix(&chain.own().path).ok();
    let below = below.filter(|below| !below.iter().any(|name| name.eq_ignore_ascii_case(".git")));
    below
        .map(|below| Ok((RepoPaths::of(chain)?, below.as_os_str().as_bytes().to_vec())))
        .transpose()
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

/// An agent may well look around in a repository that it cannot change.
fn where_writable(outcome: Result<()>) -> Result<()> {
    outcome.or_else(|error| if error.kind() == ErrorKind::ReadOnly { Ok(()) } else { Err(error) })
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
