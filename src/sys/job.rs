//! A command that can be called off, together with all that it has started.

use std::io;
use std::os::fd::{AsFd as _, BorrowedFd};
use std::os::unix::process::CommandExt as _;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};

use super::{lifeline, process};

const GRACE: Duration = Duration::from_secs(2);

/// Runs `command` in a process group of its own. That is ended if `stop` becomes ready first.
pub(crate) fn run(command: &mut Command, stop: BorrowedFd<'_>) -> io::Result<ExitStatus> {
    let mut child = command.process_group(0).spawn()?;
    // Without process descriptors it can only be waited for.
    let Ok(handle) = process::handle(child.id()) else { return child.wait() };
    while !lifeline::sleep([handle.as_fd(), stop], Duration::MAX) {}
    if !process::has_ended(&handle) {
        // The child has not been reaped, so the group's id is still its own.
        let group = Pid::from_child(&child);
        let _ = kill_process_group(group, Signal::TERM);
        if !lifeline::sleep([handle.as_fd()], GRACE) {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
    child.wait()
}
