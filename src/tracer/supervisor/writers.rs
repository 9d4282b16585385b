//! On whose behalf a thread of the command writes.

use crate::sys::life::Facts;
use crate::tracer::Host;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Writer {
    Command,
    /// Git, Interlock, or what they have started. They move HEAD, put back others' work and log
    /// changes of their own, so only a scan afterwards can tell what is the command's.
    Git,
    /// An agent that the command has started.
    Agent,
}

pub(super) struct Writers {
    host: Host,
    last: Option<(u32, Writer)>,
}

impl Writers {
    pub(super) fn new(host: Host) -> Self {
        Self { host, last: None }
    }

    pub(super) fn of(&mut self, thread: u32) -> Writer {
        let known = self.last.filter(|&(last, _)| last == thread);
        self.last.insert(known.unwrap_or_else(|| (thread, self.find(thread)))).1
    }

    /// For when a process becomes another program.
    pub(super) fn forget(&mut self) {
        self.last = None;
    }

    fn find(&self, thread: u32) -> Writer {
        let line = std::iter::successors(Facts::of(thread), |one| Facts::of(one.parent));
        let mut writer = Writer::Command;
        for process in line.take_while(|one| one.pid != std::process::id()) {
            if (self.host.is_agent)(&process) {
                return Writer::Agent;
            }
            if matches!(&process.name[..], b"git" | b"interlock") {
                writer = Writer::Git;
            }
        }
        writer
    }
}
