//! Holds chosen system calls of a thread and its descendants until a listener lets them go on.

use std::io;
use std::os::fd::{AsFd, AsRawFd as _, BorrowedFd, FromRawFd as _, OwnedFd};

use libc::{BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W, sock_filter};
use rustix::event::{PollFd, PollFlags, Timespec};

/// As the kernel's audit code names this machine's own system calls.
const ARCHITECTURE: Option<u32> = match () {
    () if cfg!(all(target_arch = "x86_64", target_pointer_width = "64")) => Some(0xc000_003e),
    () if cfg!(all(target_arch = "aarch64", target_endian = "little")) => Some(0xc000_00b7),
    () => None,
};
/// From here on the numbers are those of the x32 ABI.
const FOREIGN_NUMBERS: u32 = 0x4000_0000;
const SYNC_WAKE_UP: libc::c_ulong = 1;

/// When a system call is held. An argument is given by its place.
#[derive(Clone, Copy)]
pub(crate) enum When {
    Always,
    AnyOf(usize, i32),
    NoneOf(usize, i32),
}

/// A system call that waits.
pub(crate) struct Held {
    id: u64,
    pub(crate) thread: u32,
    /// `None` for a call of another architecture, all of which are held.
    pub(crate) number: Option<libc::c_long>,
    pub(crate) arguments: [u64; 6],
}

/// Once this is closed, every call that would be held fails with `ENOSYS`.
pub(crate) struct Listener(OwnedFd);

impl Listener {
    /// Filters this thread, and no other of its process. That cannot be undone.
    pub(crate) fn install(calls: &[(libc::c_long, When)]) -> io::Result<Self> {
        let mut filter = filter(ARCHITECTURE.ok_or(io::ErrorKind::Unsupported)?, calls);
        let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
        // The second keeps signals from interrupting a call that has been received, and the third
        // keeps older kernels from slowing down every program as they do a sandboxed one.
        let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER
            | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
            | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
        // SAFETY: the pointer is to a live program, and a descriptor that is returned is new.
        let install = || unsafe {
            let mode = libc::SECCOMP_SET_MODE_FILTER;
            match libc::syscall(libc::SYS_seccomp, mode, flags, &raw const program) {
                -1 => Err(io::Error::last_os_error()),
                descriptor => Ok(OwnedFd::from_raw_fd(descriptor as i32)),
            }
        };
        // Only an administrator may filter a thread that can still gain privileges.
        let listener = install().or_else(|error| match error.raw_os_error() {
            Some(libc::EACCES) => {
                rustix::thread::set_no_new_privs(true)?;
                install()
            }
            _ => Err(error),
        })?;
        // From Linux 6.6, the listener then runs at once on the processor that the caller leaves.
        // SAFETY: this request takes its flags by value.
        unsafe {
            libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP)
        };
        Ok(Self(listener))
    }

    /// Waits for the next call. `None` once no process is left that could make one.
    pub(crate) fn receive(&self) -> Option<Held> {
        while !self.is_unused() {
            // SAFETY: the struct is plain data, and the request writes one of them.
            let (status, libc::seccomp_notif { id, pid, data, .. }) = unsafe {
                let mut call: libc::seccomp_notif = std::mem::zeroed();
                let request = libc::SECCOMP_IOCTL_NOTIF_RECV;
                (libc::ioctl(self.0.as_raw_fd(), request, &raw mut call), call)
            };
            // Otherwise a signal has taken the caller out of its call.
            if status == 0 {
                let is_native =
                    Some(data.arch) == ARCHITECTURE && (data.nr as u32) < FOREIGN_NUMBERS;
                let number = is_native.then_some(data.nr.into());
                return Some(Held { id, thread: pid, number, arguments: data.args });
            }
        }
        None
    }

    /// Lets the kernel carry out the call, unless its caller has been killed.
    pub(crate) fn resume(&self, call: &Held) {
        let flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
        let answer = libc::seccomp_notif_resp { id: call.id, val: 0, error: 0, flags };
        // SAFETY: the request reads one live answer.
        unsafe {
            libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw const answer)
        };
    }

    /// Whether every filtered process has ended and has been reaped.
    pub(crate) fn is_unused(&self) -> bool {
        let mut source = [PollFd::new(&self.0, PollFlags::empty())];
        let _ = rustix::event::poll(&mut source, Some(&Timespec::default()));
        source[0].revents().contains(PollFlags::HUP)
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// A call that is not listed is decided by its number alone, so the kernel caches that answer.
fn filter(architecture: u32, calls: &[(libc::c_long, When)]) -> Vec<sock_filter> {
    let step = |code: u32, k: u32, jt: u8, jf: u8| sock_filter { code: code as u16, jt, jf, k };
    let load = |offset: usize| step(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0, 0);
    let [hold, allow] = [libc::SECCOMP_RET_USER_NOTIF, libc::SECCOMP_RET_ALLOW]
        .map(|action| step(BPF_RET, action, 0, 0));
    let mut filter = vec![
        load(std::mem::offset_of!(libc::seccomp_data, arch)),
        step(BPF_JMP | BPF_JEQ, architecture, 0, 2),
        load(std::mem::offset_of!(libc::seccomp_data, nr)),
        step(BPF_JMP | BPF_JGE, FOREIGN_NUMBERS, 0, 1),
        hold,
    ];
    for &(number, when) in calls {
        let test = |place: usize, bits: i32, if_any, if_none| {
            let argument = load(std::mem::offset_of!(libc::seccomp_data, args) + 8 * place);
            vec![argument, step(BPF_JMP | BPF_JSET, bits as u32, 0, 1), if_any, if_none]
        };
        let body = match when {
            When::Always => vec![hold],
            When::AnyOf(place, bits) => test(place, bits, hold, allow),
            When::NoneOf(place, bits) => test(place, bits, allow, hold),
        };
        filter.push(step(BPF_JMP | BPF_JEQ, number as u32, 0, body.len() as u8));
        filter.extend(body);
    }
    filter.push(allow);
    filter
}
