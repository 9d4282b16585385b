//! A command that can be called off, together with all that it has started.

use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::process::CommandExt as _;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};

use super::process::{self, Handle};

const GRACE: Duration = Duration::from_secs(2);

/// Runs `command` in a process group of its own. That is ended if `stop` becomes ready first.
pub(crate) fn run(command: &mut Command, stop: BorrowedFd<'_>) -> io::Result<ExitStatus> {
    let mut child = command.process_group(0).spawn()?;
    let Some(handle) = Handle::open(child.id()) else { return child.wait() };
    // Only its parent can tell that a hidden process has become a zombie.
    while !handle.wait(Some(stop), Duration::from_secs(1)) && child.try_wait()?.is_none() {
        if process::is_ready(stop) {
            // The child has not been reaped, so the group's id is still its own.
            let group = Pid::from_child(&child);
            let _ = kill_process_group(group, Signal::TERM);
            if !handle.wait(None, GRACE) {
                let _ = kill_process_group(group, Signal::KILL);
            }
            break;
        }
    }
    child.wait()
}
