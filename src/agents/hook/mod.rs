//! Answers one of an agent's hooks.
//!
//! The agent's adapter reads what it has sent as an [`event`], [`crate::guard::tools`] does the work,
//! and the adapter words the [`reply`]. Except for a [`worktree`], the exit status is always zero,
//! since the agents disagree on what others mean.

mod advice;
mod conversation;
mod envelope;
pub(super) mod event;
pub(super) mod fields;
pub(super) mod reply;
mod script;
mod shell;
pub(super) mod worktree;

use std::os::unix::ffi::OsStrExt as _;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::time::Duration;

use self::conversation::Hook;
use self::event::{Action, Event, Moment, Payload};
use self::fields::Fields;
use self::reply::{Answer, Reply};
use super::identity::{self, Identity, Registry};
use super::source::{Installation, Source};
use super::steps::Steps;
use super::{Agent, adapters};
use crate::barrier::{Level, Request};
use crate::git::{Config, Speller};
use crate::guard::git::shim;
use crate::guard::tools::save;
use crate::repo::discover::{Chain, resolve};
use crate::repo::paths::RepoPaths;
use crate::{Checkout, Error, ErrorKind, Options, Result};

/// How long the agents are told to wait for a hook. After that they run the tool anyway.
pub(super) const TIMEOUT: Duration = Duration::from_secs(120);
/// The longest payload, in bytes.
pub(crate) const MOST_BYTES: usize = 32 << 20;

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

impl Caller<'_> {
    fn checkout(&self, folder: &Path) -> Checkout {
        self.store.into_iter().fold(Checkout::at(folder), Checkout::with_store)
    }
}

/// What to print. Only making or removing a worktree can fail.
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
            let work =
                AssertUnwindSafe(|| handle(caller, agent, event, &payload.fields, &mut actor));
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
    fields: &Fields<'_>,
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
    let is_borrowed = agent.code != caller.agent.code;
    if matches!(event.moment, Moment::Start { .. }) && !is_borrowed {
        registry.note_heard(agent, caller.source)?;
    }
    if let Some(process) = &process {
        let installation = Installation { source: caller.source, is_borrowed };
        if !installation.answers(&registry, process, &event.identity()) {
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
    Hook { caller, agent, kind, event, fields, identity, actor, steps }.answer()
}

fn note_save(
    caller: &Caller<'_>,
    file: &Path,
    note: fn(&Request, &RepoPaths, &[u8]) -> Result<()>,
) -> Result<Reply> {
    // Without a state no agent has been here.
    if let Some((repo, path)) = locate(file)?.filter(|(repo, _)| repo.own.path().exists()) {
        let request =
            caller.checkout(repo.root()).request(Level::Edit, Options::new().label("save"));
        where_writable(note(&request, &repo, &path))?;
    }
    Ok(Reply::Silence)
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

/// An agent may well look around in a repository that it cannot change.
fn where_writable(outcome: Result<()>) -> Result<()> {
    outcome.or_else(|error| if error.kind() == ErrorKind::ReadOnly { Ok(()) } else { Err(error) })
}
