//! One run of one process, told apart from every later process that gets its id.

use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use borsh::{BorshDeserialize, BorshSerialize};

use super::process::Process;
use super::{host, kernel};

#[derive(Clone, Debug, Default, PartialEq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Life {
    pub(crate) pid: u32,
    /// In the kernel's own unit.
    pub(super) started: u64,
    boot: Vec<u8>,
    /// The PID namespace in which `pid` means this process.
    namespace: u64,
}

impl Life {
    /// `None` if no such process runs.
    #[cfg(any(feature = "cli", test))]
    pub(crate) fn of(pid: u32) -> Option<Self> {
        Facts::of(pid).map(|facts| facts.life())
    }

    /// The processes in `folder` that have started since the [file time](host::file_time) `since`, but for
    /// this one and its ancestors.
    pub(crate) fn young_ones_in(folder: &Path, since: i128) -> Vec<Self> {
        let own: Vec<u32> = ancestors().map(|one| one.pid).chain([std::process::id()]).collect();
        let others = working_in(folder).filter(|facts| !own.contains(&facts.pid));
        // The second clock is read after the first, so a delay between them leaves none out.
        let is_young = |facts: &Facts| {
            let age = facts.age().as_nanos() as i128;
            since + age <= UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as i128
        };
        others.filter(is_young).map(|facts| facts.life()).collect()
    }

    /// `None` where that cannot be seen, as from a sandbox with process ids of its own.
    pub(crate) fn is_running(&self) -> Option<bool> {
        if kernel::pid_namespace() != self.namespace {
            return None;
        }
        match Facts::of(self.pid) {
            Some(facts) if facts.started != self.started => Some(false),
            // Under another boot id this is either the same process, seen from a container that has
            // an id of its own, or one that got the same numbers after a reboot.
            Some(_) => (host::boot_id() == self.boot).then_some(true),
            // The kernel may hide other users' processes.
            None => super::process::is_gone(self.pid).then_some(false),
        }
    }

    /// A file name that no other process of this boot has.
    #[cfg(feature = "cli")]
    pub(crate) fn key(&self) -> String {
        format!("{}-{}-{:x}", self.pid, self.started, self.namespace)
    }
}

/// What the kernel says of a running process.
pub(crate) struct Facts {
    pub(crate) pid: u32,
    /// The first 15 bytes of its program's name.
    pub(crate) name: Vec<u8>,
    pub(crate) parent: u32,
    pub(super) started: u64,
}

impl Facts {
    /// `None` for one that has ended, even if nobody has reaped it.
    pub(crate) fn of(pid: u32) -> Option<Self> {
        let stat = kernel::stat(pid).ok()??;
        Some(Self { pid, name: stat.name().to_vec(), parent: stat.parent, started: stat.started })
    }

    /// How long ago it started, at least.
    pub(crate) fn age(&self) -> Duration {
        kernel::age(self.started)
    }

    pub(crate) fn life(&self) -> Life {
        let Self { pid, started, .. } = *self;
        Life { pid, started, boot: host::boot_id(), namespace: kernel::pid_namespace() }
    }
}

/// The processes whose working folder is `folder` or below it.
pub(crate) fn working_in(folder: &Path) -> impl Iterator<Item = Facts> {
    let is_inside =
        move |one: &Process| one.working_folder().is_some_and(|at| at.starts_with(folder));
    Process::all().into_iter().flatten().filter(is_inside).filter_map(|one| Facts::of(one.pid))
}

/// This process's parent, its parent, and so on.
pub(crate) fn ancestors() -> impl Iterator<Item = Facts> {
    let mut next = std::os::unix::process::parent_id();
    std::iter::from_fn(move || Facts::of(next).inspect(|facts| next = facts.parent))
}

#[cfg(test)]
mod tests {
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn a_life_ends_with_its_process_and_is_not_that_of_a_namesake() {
        let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        let life = Life::of(child.id()).unwrap();
        assert_eq!(life.is_running(), Some(true));
        assert_eq!(Life { started: life.started - 1, ..life.clone() }.is_running(), Some(false));
        let other_boot = Life { boot: b"other".into(), ..life.clone() };
        assert_eq!(other_boot.is_running(), None);
        assert_eq!(Life { namespace: 1, ..other_boot.clone() }.is_running(), None);
        assert_eq!(Life { namespace: 1, ..life.clone() }.is_running(), None);
        child.wait().unwrap();
        assert_eq!([life.is_running(), other_boot.is_running()], [Some(false); 2]);
    }
}
