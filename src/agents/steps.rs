//! The shell commands and MCP calls that one agent's process has under way, each with its actor.
//!
//! Some agents give a subagent's shell the same environment as its parent's, and no agent tells an
//! MCP server who is calling. So a first hook notes the step here, before it runs, and what then runs
//! looks for itself. Each note is a file of its own, and one that cannot be read has not run yet.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};

use borsh::{BorshDeserialize, BorshSerialize};
use bstr::ByteSlice as _;

use super::identity::{Identity, Registry};
use crate::store::frame;
use crate::store::presence::{UNKNOWN_CHILD, is_within, parent_of};
use crate::sys::{self, life, process};
use crate::tracer::{Journal, Spool};
use crate::{Error, Result};

#[derive(Default, BorshSerialize, BorshDeserialize)]
pub(super) struct Step {
    pub(super) actor: String,
    /// The [letters](letters) of a command, or the digest of a call.
    pub(super) text: Vec<u8>,
    pub(super) uses_git: bool,
    pub(super) has_background: bool,
    /// Whether its second hook has come, and it is only kept for what it has left running.
    pub(super) is_over: bool,
    /// The top of each checkout in which it has a window.
    pub(super) checkouts: Vec<Vec<u8>>,
    /// For its shell to claim.
    pub(super) spools: Vec<Spool>,
    /// Such a command is noted only so that its shell takes no other's spools.
    pub(super) only_reads: bool,
}

impl Step {
    /// The length of the innermost of its checkouts that holds the folder.
    fn depth_at(&self, folder: &Path) -> Option<usize> {
        let holds = |top: &&Vec<u8>| folder.starts_with(std::ffi::OsStr::from_bytes(top));
        self.checkouts.iter().filter(holds).map(Vec::len).max()
    }

    /// All or none, since each shell starts with the first.
    fn claim(&self) -> Vec<Journal> {
        self.spools.iter().map_while(Spool::claim).collect()
    }
}

/// What a shell has got.
pub(super) enum Claim {
    Own(Vec<Journal>),
    /// It or another shell cannot tell which step is its own, so none that it may be is traced. With the
    /// spools of all those.
    Unclear(Vec<Journal>, Vec<Spool>),
}

pub(super) struct Steps(PathBuf);

/// A command without its punctuation, which a shell may have quoted.
pub(super) fn letters(command: &[u8]) -> Vec<u8> {
    command.iter().copied().filter(u8::is_ascii_alphanumeric).collect()
}

/// What a hook and the server both know of one call of an MCP tool.
pub(crate) fn digest(tool: &str, arguments: &serde_json::Value) -> Vec<u8> {
    blake3::hash(format!("{tool} {arguments}").as_bytes()).as_bytes().to_vec()
}

impl Steps {
    pub(super) fn of(registry: &Registry, identity: &Identity) -> Self {
        let key = identity.process.as_ref().map(life::Life::key).unwrap_or_default();
        Self(registry.folder.join(format!("steps-{key}")))
    }

    fn file(&self, actor: &str, id: &[u8]) -> PathBuf {
        self.0.join(&blake3::hash(&[actor.as_bytes(), id].join(&0)).to_hex()[..32])
    }

    pub(super) fn put(&self, id: &[u8], step: &Step) -> Result<()> {
        let write = || fs::write(self.file(&step.actor, id), frame::encode(step)?);
        let create = |_| sys::fs::create_private_folder(&self.0);
        let written = write().or_else(|error| create(error).and_then(|()| write()));
        written.map_err(|error| Error::state(&self.0, error))
    }

    pub(super) fn get(&self, actor: &str, id: &[u8]) -> Option<Step> {
        frame::load(&self.file(actor, id)).ok()?
    }

    pub(super) fn take(&self, actor: &str, id: &[u8]) -> Option<Step> {
        self.get(actor, id).filter(|_| self.remove(actor, id))
    }

    pub(super) fn remove(&self, actor: &str, id: &[u8]) -> bool {
        fs::remove_file(self.file(actor, id)).is_ok()
    }

    fn all(&self) -> impl Iterator<Item = (PathBuf, Step)> + use<> {
        let files = fs::read_dir(&self.0).into_iter().flatten().flatten().map(|entry| entry.path());
        files.filter_map(|file| Some((file.clone(), frame::load(&file).ok()??)))
    }

    /// Those of an actor that is between two steps, and so will not end them.
    pub(super) fn take_all(&self, actor: &str) -> Vec<Step> {
        let left = self.all().filter(|(_, step)| step.actor == actor && !step.is_over);
        left.filter_map(|(file, step)| fs::remove_file(file).ok().map(|()| step)).collect()
    }

    /// Of two equal calls each gets one of the two actors, which comes to the same.
    pub(super) fn take_call(&self, digest: &[u8]) -> Option<String> {
        let is_taken =
            |(file, step): &(PathBuf, Step)| step.text == digest && fs::remove_file(file).is_ok();
        self.all().find(is_taken).map(|(_, step)| step.actor)
    }

    /// For the shell of `actor` that has this command line.
    pub(super) fn claim(&self, actor: &str, line: &[u8]) -> Claim {
        let (family, line) = (actor.strip_suffix(UNKNOWN_CHILD), letters(line));
        let may_be_own = |step: &Step| {
            !step.is_over
                && family.map_or(step.actor == actor, |parent| is_within(&step.actor, parent))
        };
        let mut steps: Vec<Step> = self.all().map(|(_, step)| step).filter(may_be_own).collect();
        let here = std::env::current_dir().unwrap_or_default();
        let rank = |step: &Step| {
            line.contains_str(&step.text).then(|| (step.text.len(), step.depth_at(&here)))
        };
        let best = steps.iter().filter_map(rank).max();
        steps.retain(|step| rank(step) == best);
        let mut claims = steps.iter().map(Step::claim);
        if best.is_some()
            && family.is_none()
            && let Some(own) = claims.find(|claimed| !claimed.is_empty())
        {
            return Claim::Own(own);
        }
        Claim::Unclear(
            claims.flatten().collect(),
            steps.iter().flat_map(|step| step.spools.clone()).collect(),
        )
    }

    /// Who runs the command that this process is part of. Unless the conversation `is_sure`, it may be
    /// any of the process's.
    pub(super) fn actor_of_shell(&self, identity: &Identity, is_sure: bool) -> String {
        let mut steps: Vec<Step> = self.all().map(|(_, step)| step).collect();
        steps.retain(|step| !is_sure || is_within(&step.actor, &identity.actor));
        if steps.iter().all(|step| step.actor == identity.actor) {
            return identity.actor.clone();
        }
        // The agent starts a shell with the command among its arguments.
        let below_agent = life::ancestors().take_while(|one| Some(one.life()) != identity.process);
        let pids = [std::process::id()].into_iter().chain(below_agent.map(|one| one.pid));
        let lines = pids
            .filter_map(process::arguments)
            .map(|words| letters(words.join(" ".as_ref()).as_bytes()));
        let lines: Vec<Vec<u8>> = lines.collect();
        let here = std::env::current_dir().unwrap_or_default();
        let rank = |step: &Step| {
            let is_quoted = lines.iter().any(|line| line.contains_str(&step.text));
            let length = if is_quoted { step.text.len() } else { 0 };
            (is_quoted || !step.is_over).then(|| (length, step.uses_git, step.depth_at(&here)))
        };
        let best = steps.iter().filter_map(rank).max();
        let actors: BTreeSet<&str> = steps
            .iter()
            .filter(|step| best.is_some() && rank(step) == best)
            .map(|step| &*step.actor)
            .collect();
        match Vec::from_iter(actors)[..] {
            [] => identity.actor.clone(),
            [actor] => actor.into(),
            [first, ..] => [parent_of(first).unwrap_or(first), UNKNOWN_CHILD].concat(),
        }
    }
}
