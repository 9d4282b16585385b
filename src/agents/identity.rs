//! Which actor a running agent is.
//!
//! An agent may start outside a repository and work in several, so names are kept in the user's
//! state, in `agents/`:
//!
//! | File | Says |
//! |---|---|
//! | `session-HASH` | The actor of a conversation, so that a resume is the same actor |
//! | `process-KEY` | The conversation that a process acted in last, for `/clear` and the MCP server |
//! | `name-HASH` | That a name is taken, and who had it last |
//! | `steps-KEY/` | The [steps](super::steps) that a process has under way |
//! | `ports-KEY` | For a process's shells, the ports of the worktrees that were made for it |
//! | `cleared-KEY` | That a process's next conversation carries on its last |
//! | `traced-KEY` | That a process's shells are [traced](super::traces) |
//! | `sources-KEY` | Which [installations](super::source) of the hooks a process has called |
//! | `heard-AGENT`, `heard-AGENT-SOURCE` | By its time, when that agent last started with those hooks on |
//!
//! **Invariant:** a conversation has one name, and two that run side by side have different ones.
//! A new name and a new conversation's file are each made only if absent, so of two hooks that race
//! one wins and the other reads what it wrote. All else is replaced whole.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{env, fs};

use borsh::{BorshDeserialize, BorshSerialize};

use super::source::Source;
use super::steps::Steps;
use super::{Agent, adapters, shells};
use crate::repo::paths::RepoPaths;
use crate::repo::state::user_folder;
use crate::store::frame;
use crate::store::presence::{self, parent_of};
use crate::sys::life::{self, Life};
use crate::sys::{self, Durability, PendingFile};
use crate::{Error, Result};

const WORDS: &str = "alder aspen badger beech birch bison cedar coral crane dingo eagle egret elm \
    falcon fern finch fox gecko hazel heron ibis iris ivy jay juniper kite koala lark lemur lily \
    lynx maple marten mink moose moss newt oak olive orca otter owl panda pike pine plover poppy \
    puffin quail raven reed robin rowan sage seal swift tapir teal tern tulip vole willow wren yak";
/// Longer than changes stay uncommitted, and than the agents keep a conversation.
const REMEMBERED_FOR: Duration = Duration::from_secs(90 * 24 * 3600);

/// A hooked agent whose process is running.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Running {
    /// Its actor.
    pub(crate) name: String,
    /// Which agent it is.
    pub(crate) kind: String,
    pub(crate) pid: u32,
}

/// The actor of the hooked agent that has sent this `call` to the MCP server. Ask anew for each: an
/// agent has no name before its first hook, and one process may hold many conversations.
pub(crate) fn hooked_actor(call: &[u8]) -> Option<String> {
    let registry = Registry::open().ok()?;
    let last = life::ancestors().find_map(|process| registry.of_process(&process.life()))?;
    Some(Steps::of(&registry, &last).take_call(call).unwrap_or(last.actor))
}

/// The actor of the hooked agent or subagent whose shell command this process is part of. With
/// `given_name`, only if that is the agent's.
pub(crate) fn actor_of_shell(given_name: Option<&OsStr>) -> Option<String> {
    owner_of_shell(given_name).map(|(actor, _)| actor)
}

/// The steps of that agent's process, and that actor.
pub(super) fn steps_of_shell() -> Option<(Steps, String)> {
    let (actor, identity) = owner_of_shell(None)?;
    Some((Steps::of(&Registry::open().ok()?, &identity?), actor))
}

fn owner_of_shell(given_name: Option<&OsStr>) -> Option<(String, Option<Identity>)> {
    let shells = || adapters::ALL.iter().map(|agent| &agent.shell);
    let variables = shells().flat_map(|shell| [shell.marker, shell.session]).flatten();
    variables.chain([shells::AGENT]).find_map(env::var_os)?;
    let registry = Registry::open().ok()?;
    let nearest = life::ancestors().find_map(|process| registry.of_process(&process.life()));
    // A sandbox hides the ancestors, one process may hold many conversations, and an agent that
    // another has started inherits that one's variables.
    let is_nearest =
        |one: &Identity| nearest.as_ref().is_none_or(|nearest| nearest.process == one.process);
    let is_given = |name: &str| given_name.is_none_or(|given| given == name);
    let announced = shells().filter_map(|shell| {
        let session = registry.load(&session_file(&env::var(shell.session?).ok()?));
        Some((session.filter(is_nearest)?, shell.thread))
    });
    // Only an agent with a sandbox has a variable for its threads, so that one is the innermost.
    let announced = announced.min_by_key(|(_, thread)| thread.is_none());
    let is_in_sandbox = nearest.is_none() && matches!(announced, Some((_, Some(_))));

    if let Some(actor) = env::var(shells::AGENT).ok().filter(|_| !is_in_sandbox) {
        let agent = parent_of(&actor).unwrap_or(&actor);
        let is_inherited = nearest.as_ref().is_some_and(|nearest| nearest.actor != agent)
            && !registry.load(&name_file(agent)).is_some_and(|named| is_nearest(&named));
        if is_given(agent) && !is_inherited {
            return Some((actor, nearest));
        }
    }
    let is_sure = announced.is_some();
    let (identity, thread) = announced.or(nearest.map(|nearest| (nearest, None)))?;
    if !is_given(&identity.actor) {
        return None;
    }
    let actor = match thread {
        Some(variable) => {
            let thread = env::var(variable).ok().filter(|thread| *thread != identity.session);
            identity.actor_of(&thread.unwrap_or_default())
        }
        None => Steps::of(&registry, &identity).actor_of_shell(&identity, is_sure),
    };
    Some((actor, Some(identity)))
}

/// The running agents that have worked in any worktree of the repository, sorted by name.
pub(crate) fn running(repo: &RepoPaths) -> Vec<Running> {
    let describe = |presence: presence::Presence| {
        let is_running = presence.is_hooked() && presence.process.is_running()?;
        let presence::Presence { actor: name, kind, process } = presence;
        is_running.then_some(Running { name, kind, pid: process.pid })
    };
    let mut agents: Vec<Running> = presence::all(&repo.shared).filter_map(describe).collect();
    agents.sort();
    agents
}

#[derive(Clone, Debug, PartialEq, BorshSerialize, BorshDeserialize)]
pub(super) struct Identity {
    pub(super) actor: String,
    pub(super) session: String,
    /// `None` where the kernel does not show it.
    pub(super) process: Option<Life>,
    /// Where the user started the conversation.
    pub(super) folder: Vec<u8>,
}

impl Identity {
    /// The name of one of its subagents, or its own for an empty `thread`.
    pub(super) fn actor_of(&self, thread: &str) -> String {
        // Some ids start with the time, so it is the end that tells them apart.
        let plain: Vec<char> = thread.chars().filter(char::is_ascii_alphanumeric).collect();
        let short = String::from_iter(&plain[if plain.len() > 12 { plain.len() - 8 } else { 0 }..]);
        if short.is_empty() { self.actor.clone() } else { format!("{}/{short}", self.actor) }
    }

    /// The identity of the agent that has called this hook. `continues` is whether a conversation
    /// that is new carries on the process's last one, as after `/clear`.
    pub(super) fn of_hook(
        kind: &str,
        process: Option<Life>,
        session: &str,
        folder: &Path,
        given_name: Option<&str>,
        continues: bool,
    ) -> Result<Self> {
        let registry = Registry::open()?;
        let file = session_file(session);
        let last = process.as_ref().and_then(|process| registry.of_process(process));
        if let Some(last) = last.as_ref().filter(|last| last.session == session)
            && given_name.is_none_or(|name| name == last.actor)
        {
            return Ok(last.clone());
        }

        let known = registry.load(&file);
        let was_cleared = |process| fs::remove_file(registry.folder.join(cleared_file(process)));
        let continues = process.as_ref().is_some_and(|one| was_cleared(one).is_ok()) || continues;
        let here = || folder.as_os_str().as_encoded_bytes().to_vec();
        let ongoing = known.as_ref().filter(|known| known.process == process);
        let folder = ongoing.map_or_else(here, |ongoing| ongoing.folder.clone());
        let named = |actor: String| Self {
            actor,
            session: session.into(),
            process: process.clone(),
            folder: folder.clone(),
        };
        let inherited = known.clone().or(last.filter(|_| continues)).map(|earlier| earlier.actor);
        let inherited = inherited.map(named).filter(|heir| !registry.is_in_use_beside(heir));
        let mut identity = match given_name.map(|name| named(name.into())).or(inherited) {
            Some(identity) => identity,
            None => registry.draw(kind, named)?,
        };
        if known.is_some() || !registry.write(&file, &identity, Over::Nothing)? {
            match registry.load(&file).filter(|_| known.is_none() && given_name.is_none()) {
                Some(winner) => identity.actor = winner.actor,
                None => _ = registry.write(&file, &identity, Over::Anything)?,
            }
        }
        if given_name.is_none() {
            registry.write(&name_file(&identity.actor), &identity, Over::Anything)?;
        }
        if let Some(process) = &process {
            registry.write(&process_file(process), &identity, Over::Anything)?;
        }
        Ok(identity)
    }
}

/// The `announced` process, or else the nearest ancestor that is no shell. A shell in between would end
/// long before the agent.
pub(super) fn agent_process(announced: Option<u32>) -> Option<Life> {
    const GO_BETWEENS: [&str; 9] =
        ["sh", "bash", "dash", "ash", "zsh", "ksh", "fish", "nu", "timeout"];
    announced.and_then(Life::of).or_else(|| {
        let is_shell = |name: &[u8]| GO_BETWEENS.iter().any(|shell| shell.as_bytes() == name);
        life::ancestors().find(|process| !is_shell(&process.name)).map(|process| process.life())
    })
}

fn session_file(session: &str) -> String {
    format!("session-{}", &blake3::hash(session.as_bytes()).to_hex()[..32])
}

fn process_file(process: &Life) -> String {
    format!("process-{}", process.key())
}

fn cleared_file(process: &Life) -> String {
    format!("cleared-{}", process.key())
}

fn heard_file(agent: Agent, source: Source) -> String {
    match source {
        Source::User => format!("heard-{}", agent.code),
        _ => format!("heard-{}-{}", agent.code, source.code()),
    }
}

fn name_file(actor: &str) -> String {
    format!("name-{}", &blake3::hash(actor.as_bytes()).to_hex()[..32])
}

#[derive(Clone, Copy)]
enum Over {
    Nothing,
    Anything,
}

pub(super) struct Registry {
    pub(super) folder: PathBuf,
}

impl Registry {
    pub(super) fn open() -> Result<Self> {
        Ok(Self { folder: user_folder("XDG_STATE_HOME", ".local/state")?.join("agents") })
    }

    /// Forgets what is old, so that names come free again.
    pub(super) fn sweep(&self) {
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            let age = entry.metadata().and_then(|file| file.modified()).map(|then| then.elapsed());
            if age.is_ok_and(|age| age.is_ok_and(|age| age > REMEMBERED_FOR)) {
                let _ = fs::remove_file(entry.path()).or_else(|_| fs::remove_dir_all(entry.path()));
            }
        }
    }

    pub(super) fn note_cleared(&self, process: &Life) -> Result<()> {
        self.put(&cleared_file(process), &[], Over::Anything).map(drop)
    }

    pub(super) fn note_heard(&self, agent: Agent, source: Source) -> Result<()> {
        self.put(&heard_file(agent, source), &[], Over::Anything).map(drop)
    }

    pub(super) fn forget_heard(&self, agent: Agent, source: Source) {
        let _ = fs::remove_file(self.folder.join(heard_file(agent, source)));
    }

    pub(super) fn last_heard(&self, agent: Agent, source: Source) -> Option<SystemTime> {
        self.folder.join(heard_file(agent, source)).metadata().ok()?.modified().ok()
    }

    /// False if something was in the way.
    fn put(&self, name: &str, content: &[u8], over: Over) -> Result<bool> {
        let put = || {
            sys::fs::create_private_folder(&self.folder)?;
            let file =
                PendingFile::write_in(&self.folder, &[content], Durability::Unsynced, |_| Ok(()))?;
            match over {
                Over::Nothing => file.create_if_absent(&self.folder.join(name)),
                Over::Anything => file.replace(&self.folder.join(name)).map(|()| true),
            }
        };
        put().map_err(|error| Error::state(&self.folder, error))
    }

    fn write(&self, name: &str, identity: &Identity, over: Over) -> Result<bool> {
        let frame = frame::encode(identity).map_err(|error| Error::state(&self.folder, error))?;
        self.put(name, &frame, over)
    }

    fn load(&self, name: &str) -> Option<Identity> {
        frame::load(&self.folder.join(name)).ok()?
    }

    /// Whether it is a hooked agent's.
    pub(super) fn knows(&self, process: &Life) -> bool {
        self.of_process(process).is_some()
    }

    fn of_process(&self, process: &Life) -> Option<Identity> {
        self.load(&process_file(process)).filter(|found| found.process.as_ref() == Some(process))
    }

    /// Whether another process is going on with another conversation under this name.
    fn is_in_use_beside(&self, heir: &Identity) -> bool {
        let holder = self.load(&name_file(&heir.actor)).and_then(|holder| holder.process);
        let rival = holder.filter(|process| {
            Some(process) != heir.process.as_ref() && process.is_running() == Some(true)
        });
        rival
            .and_then(|process| self.of_process(&process))
            .is_some_and(|rival| rival.actor == heir.actor && rival.session != heir.session)
    }

    /// Takes a name such as `claude-otter`, or `claude-otter-7` once the plain ones run short.
    fn draw(&self, kind: &str, named: impl Fn(String) -> Identity) -> Result<Identity> {
        let words: Vec<&str> = WORDS.split(' ').collect();
        let mut attempts = 0;
        loop {
            let (random, numbers) = (sys::host::random(), 1u64 << (attempts / 4).min(32));
            let name = format!("{kind}-{}", words[random as u32 as usize % words.len()]);
            let identity = named(match (random >> 32) % numbers {
                0 => name,
                number => format!("{name}-{}", number + 1),
            });
            if self.write(&name_file(&identity.actor), &identity, Over::Nothing)? {
                return Ok(identity);
            }
            attempts += 1;
        }
    }
}
