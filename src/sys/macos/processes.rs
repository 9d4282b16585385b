//! Processes, as `proc_pidinfo`, `sysctl` and kqueue show them. Other users' processes are hidden.

use std::ffi::{CStr, OsStr, c_char, c_int};
use std::io;
use std::os::fd::{OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;
use std::time::{Duration, UNIX_EPOCH};

use rustix::event::kqueue::{Event, EventFilter, EventFlags, ProcessEvents, kevent, kqueue};
use rustix::io::Errno;
use rustix::process::{Pid, Signal};

use super::procargs::split;
use crate::sys::process::Stat;

/// `struct vnode_fdinfowithpath` of `<sys/proc_info.h>`, which the crate `libc` lacks.
#[repr(C)]
struct OpenFile {
    open_flags: u32,
    status: u32,
    offset: libc::off_t,
    kind: i32,
    guard_flags: u32,
    vnode: libc::vnode_info_path,
}

const _: () = assert!(size_of::<OpenFile>() == 1200);
const PROC_PIDFDVNODEPATHINFO: c_int = 2;
const FWRITE: u32 = 2;

/// # Safety
/// `T` must be plain data, and the structure that belongs to `flavor`.
unsafe fn info<T>(pid: u32, flavor: c_int) -> io::Result<T> {
    let size = size_of::<T>() as c_int;
    // SAFETY: all zeroes is a `T`, and the kernel writes at most `size` bytes.
    unsafe {
        let mut info: T = std::mem::zeroed();
        match libc::proc_pidinfo(pid as c_int, flavor, 0, (&raw mut info).cast(), size) == size {
            true => Ok(info),
            false => Err(io::Error::last_os_error()),
        }
    }
}

fn bsd_info(pid: u32) -> io::Result<libc::proc_bsdinfo> {
    // SAFETY: this is the flavor's structure.
    unsafe { info(pid, libc::PROC_PIDTBSDINFO) }
}

fn up_to_nul(text: &[c_char]) -> &[u8] {
    // SAFETY: a `c_char` is a byte.
    let bytes: &[u8] = unsafe { std::slice::from_raw_parts(text.as_ptr().cast(), text.len()) };
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}

fn path_of(vnode: &libc::vnode_info_path) -> &Path {
    Path::new(OsStr::from_bytes(up_to_nul(vnode.vip_path.as_flattened())))
}

pub(crate) fn stat(pid: u32) -> io::Result<Option<Stat>> {
    let info = match bsd_info(pid) {
        // With 0 for its argument, the call does not find zombies.
        Err(error) if error.raw_os_error() == Some(libc::ESRCH) => return Ok(None),
        other => other?,
    };
    let name = match up_to_nul(&info.pbi_name) {
        [] => up_to_nul(&info.pbi_comm),
        name => name,
    };
    let started = info.pbi_start_tvsec * 1_000_000 + info.pbi_start_tvusec;
    Ok(Some(Stat::new(name, info.pbi_ppid, started)))
}

pub(crate) fn for_each_pid(visit: impl FnMut(u32)) -> io::Result<()> {
    // The newest processes come first, so only the oldest would be left out.
    let mut pids = [0u32; 1 << 15];
    // SAFETY: the kernel writes at most this many bytes.
    match unsafe { libc::proc_listallpids(pids.as_mut_ptr().cast(), size_of_val(&pids) as c_int) } {
        ..=0 => Err(io::Error::last_os_error()),
        count => {
            pids.iter().take(count as usize).copied().filter(|&pid| pid != 0).for_each(visit);
            Ok(())
        }
    }
}

/// `started` is in microseconds since 1970.
pub(crate) fn age(started: u64) -> Duration {
    UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(Duration::from_micros(started + 1))
}

/// macOS has only one.
pub(crate) fn pid_namespace() -> u64 {
    0
}

fn procargs(pid: u32) -> Vec<u8> {
    let mut name = [libc::CTL_KERN, libc::KERN_PROCARGS2, pid as c_int];
    // With too small a buffer the kernel gives the end of the block instead of an error.
    // SAFETY: the call takes an integer.
    let most = unsafe { libc::sysconf(libc::_SC_ARG_MAX) }.max(0) as usize;
    let (mut block, mut length) = (vec![0u8; most], most);
    // SAFETY: the name has three parts, and the kernel writes at most `length` bytes.
    let status = unsafe {
        libc::sysctl(
            name.as_mut_ptr(),
            3,
            block.as_mut_ptr().cast(),
            &raw mut length,
            null_mut(),
            0,
        )
    };
    block.truncate(if status == 0 { length } else { 0 });
    block
}

pub(crate) fn arguments(pid: u32) -> Vec<u8> {
    split(&procargs(pid)).unwrap_or_default().0.to_vec()
}

/// The kernel withholds it for most of Apple's own programs, such as `/bin/sh`.
pub(crate) fn environment(pid: u32) -> Vec<u8> {
    split(&procargs(pid)).unwrap_or_default().1.to_vec()
}

pub(crate) fn program(pid: u32) -> Option<PathBuf> {
    let mut path = [0u8; libc::PROC_PIDPATHINFO_MAXSIZE as usize];
    // SAFETY: the kernel writes at most this many bytes.
    let length =
        unsafe { libc::proc_pidpath(pid as c_int, path.as_mut_ptr().cast(), path.len() as u32) };
    (length > 0).then(|| OsStr::from_bytes(&path[..length as usize]).into())
}

pub(crate) fn working_folder(pid: u32) -> Option<PathBuf> {
    // SAFETY: this is the flavor's structure.
    let folders: libc::proc_vnodepathinfo =
        unsafe { info(pid, libc::PROC_PIDVNODEPATHINFO) }.ok()?;
    Some(path_of(&folders.pvi_cdir).to_owned()).filter(|folder| folder.is_absolute())
}

pub(crate) fn has_open(pid: u32, file: &Path) -> bool {
    open_files(pid).any(|open| path_of(&open.vnode) == file)
}

/// macOS does not say which descriptor has a lock. Those who only test the lock open the file to read.
pub(crate) fn has_locked(pid: u32, file: &Path) -> bool {
    open_files(pid).any(|open| open.open_flags & FWRITE != 0 && path_of(&open.vnode) == file)
}

fn open_files(pid: u32) -> impl Iterator<Item = OpenFile> {
    let slots = bsd_info(pid).map_or(0, |info| info.pbi_nfiles as usize);
    let mut all = vec![libc::proc_fdinfo { proc_fd: 0, proc_fdtype: 0 }; slots];
    let (pid, room) = (pid as c_int, size_of_val(&all[..]) as c_int);
    // SAFETY: the kernel writes at most `room` bytes.
    let filled =
        unsafe { libc::proc_pidinfo(pid, libc::PROC_PIDLISTFDS, 0, all.as_mut_ptr().cast(), room) };
    all.truncate(filled.max(0) as usize / size_of::<libc::proc_fdinfo>());
    all.retain(|descriptor| descriptor.proc_fdtype == libc::PROX_FDTYPE_VNODE as u32);
    all.into_iter().filter_map(move |libc::proc_fdinfo { proc_fd, .. }| {
        let size = size_of::<OpenFile>() as c_int;
        // SAFETY: all zeroes is an `OpenFile`, and the kernel writes at most `size` bytes.
        unsafe {
            let mut open: OpenFile = std::mem::zeroed();
            let buffer = (&raw mut open).cast();
            let filled = libc::proc_pidfdinfo(pid, proc_fd, PROC_PIDFDVNODEPATHINFO, buffer, size);
            (filled == size).then_some(open)
        }
    })
}

pub(crate) fn descriptor_bound() -> Option<RawFd> {
    bsd_info(std::process::id()).ok().map(|info| info.pbi_nfiles as RawFd)
}

pub(crate) fn set_name(name: &CStr) -> io::Result<()> {
    let mut key = [libc::CTL_KERN, libc::KERN_PROCNAME];
    let (text, length) = (name.as_ptr().cast_mut().cast(), name.count_bytes());
    // SAFETY: the key has two parts, and the kernel only reads the text.
    match unsafe { libc::sysctl(key.as_mut_ptr(), 2, null_mut(), null_mut(), text, length) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// A kqueue stays readable while it has an event, and this one is never taken. A forked child
/// does not inherit it. For a zombie the error is `ESRCH`.
pub(crate) fn end_descriptor(pid: Pid) -> Result<OwnedFd, Errno> {
    let queue = kqueue()?;
    let end = EventFilter::Proc { pid, flags: ProcessEvents::EXIT };
    let no_events: &mut [Event] = &mut [];
    // SAFETY: the event names no descriptor.
    unsafe { kevent(&queue, &[Event::new(end, EventFlags::ADD, null_mut())], no_events, None) }?;
    Ok(queue)
}

/// A kqueue cannot send signals.
pub(crate) fn signal_through(_: &OwnedFd, _: Signal) -> Result<(), Errno> {
    Err(Errno::NOSYS)
}
