//! The process that answers a command's held calls, until its last descendant has ended.
//!
//! A signal can interrupt a call until it has been received, and not after. So one thread does nothing
//! but receive, and answer the calls that need no record. The other, which may wait for a disk or for
//! Git, does the rest. Every call is let go, whatever has become of its record.

mod calls;
mod folders;
mod recorder;
mod reports;
mod writers;

use std::io;
use std::os::fd::{AsFd as _, BorrowedFd, OwnedFd};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::{Duration, Instant};
use std::{fs, thread};

use rustix::event::{EventfdFlags, PollFd, PollFlags, eventfd};

use self::calls::{Effect, Touch};
use self::recorder::Recorder;
use super::{Host, Journal, programs};
use crate::sys::seccomp::{Held, Listener};
use crate::sys::stand_in::{StandIn, Supervisor};

/// Gives both back if the shell has not been started.
pub(super) fn run(
    shell: Command,
    journals: Vec<Journal>,
    host: Host,
) -> Result<ExitStatus, Box<(Command, Vec<Journal>)>> {
    let mut both = Some((shell, journals));
    let is_possible =
        both.as_ref().is_some_and(|(_, journals)| !journals.is_empty()) && has_own_proc();
    let stand_in = is_possible.then(|| {
        StandIn::start(|supervisor| {
            let (shell, journals) = both.take().expect("the supervisor starts once");
            let recorders = journals.into_iter().map(|journal| Recorder::new(journal, host));
            let _ = supervise(supervisor, shell, recorders.collect());
        })
    });
    // The supervisor has taken them from its own copy of this process.
    let both = both.expect("they are still here");
    match stand_in.flatten() {
        Some(stand_in) => {
            drop(both);
            Ok(stand_in.wait())
        }
        None => Err(Box::new(both)),
    }
}

/// A sandbox may have process ids of its own, and show those of the machine.
fn has_own_proc() -> bool {
    fs::read_link("/proc/self").is_ok_and(|own| own.as_os_str() == &*std::process::id().to_string())
}

pub(super) fn obstacle() -> Option<String> {
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    if scope.trim() == "3" || (scope.trim() == "2" && !crate::sys::host::is_root()) {
        return Some("kernel.yama.ptrace_scope forbids reading a command's arguments".into());
    }
    if !has_own_proc() {
        return Some("/proc does not show these processes".into());
    }
    // The filter ends with its thread.
    let error = thread::spawn(|| Listener::install(&[])).join().ok()?.err()?;
    Some(match error.raw_os_error() {
        Some(libc::EBUSY) => "another program already listens to system calls, as WSL 2 may".into(),
        Some(libc::EINVAL | libc::ENOSYS) => "it needs Linux 5.19 or later, with seccomp".into(),
        None => "it needs a 64-bit x86 or Arm processor".into(),
        Some(_) => format!("seccomp is refused: {error}"),
    })
}

enum Event {
    Started(io::Result<u32>),
    Call(Held, Effect),
}

/// What the threads share.
struct Shared {
    listener: Listener,
    recorders: Mutex<Vec<Recorder>>,
    /// Once no call needs a look. One on a disk that the command itself serves could wait for ever.
    has_stopped: AtomicBool,
    events: mpsc::Sender<Event>,
    bell: OwnedFd,
}

impl Shared {
    fn send(&self, event: Event) {
        let _ = (self.events.send(event), rustix::io::write(&self.bell, &1u64.to_ne_bytes()));
    }

    fn recorders(&self) -> MutexGuard<'_, Vec<Recorder>> {
        self.recorders.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A fault in a recorder costs the trace, and must not cost the command its file calls.
    fn each(&self, mut work: impl FnMut(&mut Recorder)) {
        let mut recorders = self.recorders();
        for recorder in recorders.iter_mut().filter(|one| !one.has_stopped()) {
            if catch_unwind(AssertUnwindSafe(|| work(recorder))).is_err() {
                let _ = catch_unwind(AssertUnwindSafe(|| recorder.stop()));
            }
        }
        self.has_stopped.store(recorders.iter().all(Recorder::has_stopped), Ordering::Relaxed);
    }

    fn receive(&self) {
        while let Some(call) = self.listener.receive() {
            let effect = match self.has_stopped.load(Ordering::Relaxed) {
                true => Effect::Nothing,
                false => catch_unwind(|| calls::effect(&call)).unwrap_or(Effect::Unseen),
            };
            let is_passed_over = |one: &Recorder| match &effect {
                Effect::Touch(touch) => one.passes_over(&touch.file) && !one.may_miss(touch),
                Effect::Rename { from, to } => {
                    one.passes_over(from) && one.passes_over(to) && !from.is_dir()
                }
                _ => false,
            };
            if matches!(effect, Effect::Nothing)
                || self.recorders.try_lock().is_ok_and(|all| all.iter().all(is_passed_over))
            {
                self.listener.resume(&call);
            } else {
                self.send(Event::Call(call, effect));
            }
        }
    }

    fn record(&self, effect: &Effect, thread: u32) {
        match effect {
            Effect::Nothing => {}
            Effect::Touch(touch) => self.each(|one| one.touch(touch, thread)),
            Effect::Rename { from, to } => self.each(|one| one.rename(from, to, thread)),
            // A shell tries each folder of PATH in turn.
            Effect::Execute(program) if programs::is_client(program) && program.exists() => {
                self.each(Recorder::stop)
            }
            Effect::Execute(program) => {
                let is_broken = !crate::sys::host::is_root() && programs::is_privileged(program);
                self.each(|one| one.execute(program.file_name().filter(|_| is_broken)));
            }
            Effect::Unseen => self.each(Recorder::stop),
        }
    }
}

fn supervise(
    mut supervisor: Supervisor,
    mut shell: Command,
    recorders: Vec<Recorder>,
) -> io::Result<()> {
    let (events, inbox) = mpsc::channel();
    let bell = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
    let ((to_here, listener), (to_starter, go)) = (mpsc::channel(), mpsc::channel::<Arc<Shared>>());
    supervisor.prepare(&mut shell);
    // A filter is its thread's own, so this one passes it to the shell and ends.
    let starter = thread::Builder::new().spawn(move || {
        let _ = to_here.send(Listener::install(&calls::held()));
        go.recv().map(|shared| shared.send(Event::Started(shell.spawn().map(|child| child.id()))))
    })?;
    let mut starter = Some(starter);
    let listener = listener.recv().map_err(io::Error::other)??;
    let (recorders, has_stopped) = (Mutex::new(recorders), AtomicBool::new(false));
    let shared = Arc::new(Shared { listener, recorders, has_stopped, events, bell });
    let receiver = Arc::clone(&shared);
    thread::Builder::new().spawn(move || receiver.receive())?;

    shared.each(Recorder::start);
    for file in supervisor.inherited_files() {
        shared.record(&Effect::Touch(Touch::opening(file)), std::process::id());
    }
    let _ = to_starter.send(Arc::clone(&shared));
    let (mut last_call, mut pause, mut has_shell) = (Instant::now(), None, true);
    loop {
        let has_ended = sleep(&shared, supervisor.children(), has_shell, pause);
        for event in inbox.try_iter() {
            match event {
                Event::Started(pid) => {
                    starter.take().map(thread::JoinHandle::join);
                    supervisor.detach(pid?);
                }
                Event::Call(call, effect) => {
                    shared.record(&effect, call.thread);
                    shared.listener.resume(&call);
                    last_call = Instant::now();
                }
            }
        }
        if has_ended {
            let status = supervisor.reap();
            status.inspect(|_| shared.each(Recorder::end_of_shell));
            has_shell &= status.is_none();
            // Before the stand-in ends, since a sandbox then kills all that is left.
            let is_over = !has_shell && shared.listener.is_unused();
            shared.recorders().iter_mut().filter(|_| is_over).for_each(Recorder::close);
            status.inspect(|&status| supervisor.report(status));
            if is_over {
                return Ok(());
            }
        }
        pause = None;
        shared.each(|one| pause = one.tend(last_call.elapsed()).into_iter().chain(pause).min());
    }
}

/// Until there is something to do. Returns whether a process has ended.
fn sleep(
    shared: &Shared,
    children: Option<BorrowedFd<'_>>,
    has_shell: bool,
    limit: Option<Duration>,
) -> bool {
    let readable = |source| PollFd::from_borrowed_fd(source, PollFlags::IN);
    let reports = Vec::from_iter(shared.recorders().iter().filter_map(Recorder::reports));
    let mut sources = Vec::from_iter(children.map(readable));
    // It hangs up after the last process, whichever is the one to reap that.
    sources.extend((!has_shell).then(|| PollFd::new(&shared.listener, PollFlags::empty())));
    let ends = sources.len();
    sources
        .extend(reports.iter().map(|one| one.as_fd()).chain([shared.bell.as_fd()]).map(readable));
    let _ =
        rustix::event::poll(&mut sources, limit.and_then(|limit| limit.try_into().ok()).as_ref());
    let _ = rustix::io::read(&shared.bell, &mut [0; 8]);
    sources[..ends].iter().any(|source| !source.revents().is_empty())
}
