//! Finds and stops a set of processes with all their descendants.
//!
//! A process is known by its id *and* its start time. It is signalled through a descriptor that was
//! opened before its start time was confirmed, so a reused id is never signalled.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::os::fd::{AsFd as _, OwnedFd};
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::process::{Signal, pidfd_send_signal};

use super::life::{Facts, Life};
use super::lifeline;
use super::process::{self, Process};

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
        let all = fs::read(format!("/proc/{}/environ", self.pid)).unwrap_or_default();
        all.split(|&byte| byte == 0).any(|found| found == entry)
    }

    /// Whether it has a descriptor of `file` that carries a lock.
    pub(crate) fn has_locked(&self, file: &Path) -> bool {
        let folder = Path::new("/proc").join(self.pid.to_string());
        fs::read_dir(folder.join("fd")).into_iter().flatten().flatten().any(|descriptor| {
            fs::read_link(descriptor.path()).is_ok_and(|open| open == file)
                && fs::read_to_string(folder.join("fdinfo").join(descriptor.file_name()))
                    .is_ok_and(|facts| facts.contains("\nlock:"))
        })
    }
}

impl Member {
    /// It becomes readable when the process ends. `None` if it has ended.
    pub(crate) fn handle(self) -> Option<OwnedFd> {
        process::handle(self.pid).ok().filter(|_| self.is_running())
    }

    fn is_running(self) -> bool {
        Facts::of(self.pid).is_some_and(|seen| seen.member() == self)
    }

    fn signal(self, signals: &[Signal]) {
        if let Some(handle) = self.handle() {
            signals.iter().for_each(|&signal| _ = pidfd_send_signal(&handle, signal));
        }
    }

    /// Lets it go on, if job control has stopped it.
    pub(crate) fn resume(self) {
        self.signal(&[Signal::CONT]);
    }

    fn await_end(self, deadline: Instant) {
        if let Some(handle) = self.handle() {
            lifeline::sleep([handle.as_fd()], deadline.saturating_duration_since(Instant::now()));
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
