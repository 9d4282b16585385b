//! Answers one of an agent's hooks.
//!
//! The agent's adapter reads what it has sent as an [`event`], [`crate::guard::tools`] does the work, and
//! the adapter words the [`reply`]. The exit status is always zero, since the agents disagree on what others mean.

mod advice;
mod envelope;
pub(super) mod event;
pub(super) mod fields;
pub(super) mod reply;
mod script;
mod shell;
pub(super) mod worktree;

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt as _;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use self::event::{Action, Event, Moment, Payload, Report, Use};
use self::fields::Fields;
use self::reply::{Answer, Reply};
use super::identity::{self, Identity, Registry};
use super::source::{self, Source};
use super::steps::{Step, Steps};
use super::{Agent, adapters, shells};
use crate::barrier::{Level, Request};
use crate::git::{Config, Speller, may_name_commands};
use crate::guard::git::{program_copy, shim};
use crate::guard::tools::call::Tool;
use crate::guard::tools::command::{self, Ended};
use crate::guard::tools::intent::Intent;
use crate::guard::tools::news::{self, News};
use crate::guard::tools::{self, save, write};
use crate::ownership::ledger::Ledger;
use crate::ownership::sweep;
use crate::printable::{self, some_of};
use crate::repo::discover::{Chain, resolve};
use crate::repo::paths::RepoPaths;
use crate::store::presence;
use crate::{Checkout, Error, ErrorKind, Options, Result};

/// How long the agents are told to wait for a hook. After that they run the tool anyway.
pub(super) const TIMEOUT: Duration = Duration::from_secs(120);
/// The longest payload, in bytes.
pub(crate) const MOST_BYTES: usize = 32 << 20;
const DEFAULT_WAIT: Duration = Duration::from_secs(20);
const LONGEST_WAIT: Duration = Duration::from_secs(100);
const DEFAULT_LEASE: Duration = Duration::from_secs(3);

/// Who runs the hook, as far as its command line and environment say.
pub(crate) struct Caller<'a> {
    pub(crate) agent: Agent,
    pub(crate) source: Source,
    /// Empty where the payload has it.
    pub(crate) event_name: &'a str,
    pub(crate) here: &'a Path,
    pub(crate) actor: Option<&'a str>,
    pub(crate) store: Option<&'a str>,
}

/// What to print. Only the making of a worktree can fail.
pub(crate) fn answer(caller: &Caller<'_>, input: &[u8]) -> Result<Vec<u8>> {
    let is_too_long = input.len() > MOST_BYTES;
    let input = String::from_utf8_lossy(if is_too_long { &[] } else { input });
    let (fields, malformed) = match Fields::parse(input.trim_start_matches('\u{feff}')) {
        Ok(fields) => (fields, None),
        Err(error) => (Fields::default(), Some(error)),
    };
    let sender = adapters::ALL.iter().copied().find(|agent| (agent.is_sender)(&fields));
    let agent = sender.unwrap_or(caller.agent);
    let payload = Payload { fields, event_name: caller.event_name, here: caller.here };
    let read = match malformed {
        None => (agent.read)(&payload),
        Some(error) => {
            let message = format!("the hook's input is no JSON object: {error}");
            Err(Error::new(ErrorKind::Invalid, message, "Run `interlock doctor`."))
        }
    };

    let (unread, mut actor) = (Event::default(), None);
    let event = read.as_ref().unwrap_or(&unread);
    let reply = match (&read, &event.moment) {
        (_, Moment::CreateWorktree(name)) => {
            let top = worktree::create(caller, event, name)?;
            return Ok([top.as_os_str().as_bytes(), b"\n"].concat());
        }
        (_, Moment::RemoveWorktree(top)) => return worktree::remove(top).map(|()| Vec::new()),
        _ if shim::is_turned_off() => Reply::Silence,
        _ if is_too_long => Reply::Warn(format!(
            "Interlock did not guard this step: the hook's input is past the limit of {} MiB. Check its result with `git diff`.",
            MOST_BYTES >> 20
        )),
        (Err(error), _) => after_failure(error, Some(caller.here)),
        (Ok(_), moment) => {
            let work = AssertUnwindSafe(|| handle(caller, agent, event, &mut actor));
            let outcome = catch_unwind(work).unwrap_or_else(|_| {
                Err(Error::new(ErrorKind::Io, "the hook crashed", "Please report this as a bug."))
            });
            let may_change_files = matches!(moment, Moment::Before(tool) if !matches!(tool.action, Action::Read(_) | Action::Mcp(..)));
            let stoppable = may_change_files.then_some(&*event.folder);
            outcome.unwrap_or_else(|error| after_failure(&error, stoppable))
        }
    };
    tracing::info!(event = event.name, reply = reply.name(), "answer hook");
    let answer = Answer { reply: &reply, event, actor: actor.as_deref(), fields: &payload.fields };
    Ok((agent.write)(&answer).iter().flat_map(|line| format!("{line}\n").into_bytes()).collect())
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

/// `agent` has sent the event, which may be to another's hook. `actor` is set once it is known.
fn handle(
    caller: &Caller<'_>,
    agent: Agent,
    event: &Event,
    actor: &mut Option<String>,
) -> Result<Reply> {
    let continues = match &event.moment {
        Moment::Other => return Ok(Reply::Silence),
        Moment::BeforeSave(file) => return note_save(caller, file, save::begin),
        Moment::AfterSave(file) => return note_save(caller, file, save::end),
        Moment::Start { continues } => *continues,
        _ => !agent.has_many_conversations,
    };
    let (registry, process) = (Registry::open()?, identity::agent_process(event.pid));
    if matches!(event.moment, Moment::Start { .. }) && agent.code == caller.agent.code {
        registry.note_heard(agent, caller.source)?;
    }
    if let Some(process) = &process {
        let [moment, tool] = event.moment.kind();
        let installation = format!("{}-{}", caller.agent.code, caller.source.code());
        if !source::answers(&registry, process, &[&event.session, moment, tool], &installation) {
            return Ok(Reply::Duplicate);
        }
        if matches!(event.moment, Moment::Clear) {
            return registry.note_cleared(process).map(|()| Reply::Silence);
        }
    }
    let kind = event.kind.as_deref().unwrap_or(agent.code);
    let identity =
        Identity::of_hook(kind, process, &event.session, &event.folder, caller.actor, continues)?;
    let actor = actor.insert(identity.actor_of(&event.thread)).clone();
    let steps = Steps::of(&registry, &identity);
    let hook = Hook { caller, agent, kind, event, identity, actor, steps };
    match &event.moment {
        Moment::Start { .. } => hook.start(),
        Moment::End => hook.end(),
        Moment::SubagentStart => hook.introduce().map(Reply::of),
        Moment::Before(call) => hook.before(call),
        Moment::After(call, report) => hook.after(call, report),
        Moment::Between { is_stop } => hook.between(*is_stop),
        Moment::SubagentStop => hook.stop_subagent(),
        _ => Ok(Reply::Silence),
    }
}

fn note_save(
    caller: &Caller<'_>,
    file: &Path,
    note: fn(&Request, &RepoPaths, &[u8]) -> Result<()>,
) -> Result<Reply> {
    // Without a state no agent has been here.
    if let Some((repo, path)) = locate(file)?.filter(|(repo, _)| repo.own.path().exists()) {
        let checkout =
            caller.store.into_iter().fold(Checkout::at(repo.root()), Checkout::with_store);
        let request = checkout.request(Level::Edit, Options::new().label("save"));
        where_writable(note(&request, &repo, &path))?;
    }
    Ok(Reply::Silence)
}

struct Hook<'a> {
    caller: &'a Caller<'a>,
    agent: Agent,
    /// What the agent is called in its actors' names.
    kind: &'a str,
    event: &'a Event,
    identity: Identity,
    /// The conversation's, or its subagent's.
    actor: String,
    steps: Steps,
}

/// The files of one checkout that a tool writes.
type Writes = (RepoPaths, Vec<(Vec<u8>, Intent)>);

impl Hook<'_> {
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
    fn gather(&self, tool: &Tool<'_>, command: Option<&Ended>, news: &mut News) -> Result<()> {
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

    fn note_reads<'p>(&self, files: impl IntoIterator<Item = &'p PathBuf>) {
        for file in files {
            // A file that cannot be read is for the tool to report.
            if let Ok(Some((repo, path))) = locate(file) {
                let _ = news::note_read(&repo, &self.actor, &path);
            }
        }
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

    fn request(&self, folder: &Path, options: Options) -> Request {
        let checkout = Checkout::at(folder).with_actor(&self.actor);
        let checkout = self.caller.store.into_iter().fold(checkout, Checkout::with_store);
        checkout.request(Level::Edit, options)
    }

    fn start_folder(&self) -> &Path {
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
    let below = below.map(|below| Speller::new(chain.own()).spell(below.as_os_str().as_bytes()));
    below.map(|below| Ok((RepoPaths::of(chain)?, below))).transpose()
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
