//! Finds and stops a set of processes with all their descendants.
//!
//! A process is known by its id *and* its start time. It is signalled through a handle that was
//! opened before its start time was confirmed, so a reused id is not mistaken for it.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::kernel;
use super::life::{Facts, Life};
use super::process::{Handle, Process, session};

/// One process, within one boot and one PID namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Member {
    pub(crate) pid: u32,
    started: u64,
}

impl Life {
    /// `None` unless it can be seen to run.
    pub(crate) fn member(&self) -> Option<Member> {
        (self.is_running() == Some(true)).then_some(Member { pid: self.pid, started: self.started })
    }
}

impl Facts {
    pub(crate) fn all() -> Vec<Self> {
        Process::all().into_iter().flatten().filter_map(|process| Self::of(process.pid)).collect()
    }

    pub(crate) fn member(&self) -> Member {
        Member { pid: self.pid, started: self.started }
    }

    /// Whether it was started with this `NAME=value`.
    pub(crate) fn has_variable(&self, entry: &[u8]) -> bool {
        kernel::environment(self.pid).split(|&byte| byte == 0).any(|found| found == entry)
    }

    /// Whether it shows no variables, but works in `folder` and in this process's session. macOS hides
    /// the variables of its own programs, such as `sh` and `sleep`.
    pub(crate) fn is_unmarked_in(&self, folder: &Path) -> bool {
        session(self.pid) == session(0)
            && kernel::working_folder(self.pid).is_some_and(|at| at.starts_with(folder))
            && kernel::environment(self.pid).is_empty()
    }

    /// Whether it is in a session that this process leads, and so descends from it.
    #[cfg(feature = "cli")]
    pub(crate) fn is_in_own_session(&self) -> bool {
        session(self.pid) == std::process::id() as i32
    }

    /// Whether it has a descriptor of `file` that carries a lock.
    pub(crate) fn has_locked(&self, file: &Path) -> bool {
        kernel::has_locked(self.pid, file)
    }
}

impl Member {
    /// `None` if it has ended.
    pub(crate) fn handle(self) -> Option<Handle> {
        Handle::open(self.pid).filter(|_| self.is_running())
    }

    fn is_running(self) -> bool {
        Facts::of(self.pid).is_some_and(|seen| seen.member() == self)
    }

    fn signal(self, signals: &[Signal]) {
        if let Some(handle) = self.handle() {
            signals.iter().for_each(|&signal| _ = handle.signal(signal));
        }
    }

    /// Lets it go on, if job control has stopped it.
    pub(crate) fn resume(self) {
        self.signal(&[Signal::CONT]);
    }

    fn await_end(self, deadline: Instant) {
        if let Some(handle) = self.handle() {
            handle.wait(None, deadline.saturating_duration_since(Instant::now()));
        }
    }
}

/// What a caller of [`stop`] knows of one process.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kinship {
    Kin,
    /// It belongs if its parent does.
    Unknown,
    /// Neither it nor its descendants belong.
    Spared,
}

/// Sends the family `SIGTERM`, and after `grace` `SIGKILL`. Returns those that outlived even that.
/// The caller is never signalled.
pub(crate) fn stop(judge: impl Fn(&Facts) -> Kinship, grace: Duration) -> Vec<Member> {
    const AFTER_KILL: Duration = Duration::from_secs(5);
    let mut known = HashSet::new();
    let mut find = || {
        // A process can hand over to a child and end while the list is being read.
        let found = (0..2).map(|_| members(&judge, &known)).find(|found| !found.is_empty());
        known.extend(found.iter().flatten().copied());
        found.unwrap_or_default()
    };
    let mut left = find();
    for (signals, patience) in
        [(&[Signal::TERM, Signal::CONT][..], grace), (&[Signal::KILL], AFTER_KILL)]
    {
        let deadline = Instant::now() + patience.min(Duration::from_secs(86_400));
        // What a handler starts in order to tidy up is left alone until those told have ended.
        while !left.is_empty() {
            left.iter().for_each(|member| member.signal(signals));
            left.iter().for_each(|member| member.await_end(deadline));
            left = find();
            if Instant::now() >= deadline {
                break;
            }
        }
    }
    left
}

/// Parents come before their children.
fn members(judge: impl Fn(&Facts) -> Kinship, known: &HashSet<Member>) -> Vec<Member> {
    let all = Facts::all();
    let judged: HashMap<u32, (&Facts, Kinship)> = all
        .iter()
        .map(|seen| {
            let kinship = if known.contains(&seen.member()) { Kinship::Kin } else { judge(seen) };
            (seen.pid, (seen, kinship))
        })
        .collect();
    let depth_in_family = |seen: &Facts| {
        let line = std::iter::successors(judged.get(&seen.pid), |(child, _)| {
            judged.get(&child.parent).filter(|(parent, _)| parent.started <= child.started)
        });
        let line: Vec<Kinship> = line.take(judged.len()).map(|&(_, kinship)| kinship).collect();
        let founder = line.iter().rposition(|&kinship| kinship == Kinship::Kin)?;
        (!line[..founder].contains(&Kinship::Spared)).then_some(founder)
    };
    let others = all.iter().filter(|seen| seen.pid != std::process::id());
    let mut found: Vec<_> =
        others.filter_map(|seen| Some((depth_in_family(seen)?, seen.member()))).collect();
    found.sort_by_key(|&(depth, _)| depth);
    found.into_iter().map(|(_, member)| member).collect()
}

#[cfg(test)]
mod tests {
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn an_id_with_another_start_time_is_not_signalled() {
        let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        let member = Facts::of(child.id()).unwrap().member();
        Member { started: member.started - 1, ..member }.signal(&[Signal::KILL]);
        assert!(child.wait().unwrap().success());
    }
}
