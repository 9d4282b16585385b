//! Processes, as `/proc` and pidfds show them.

use std::ffi::CStr;
use std::fs::{self, DirEntry, File};
use std::io::{self, Read as _, Write as _};
use std::mem::MaybeUninit;
use std::os::fd::{OwnedFd, RawFd};
use std::os::unix::fs::MetadataExt as _;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{Mode, OFlags, RawDir};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Signal};

use crate::sys::process::Stat;

/// `None` for a process that has ended. An error for one that cannot be seen, and may not exist.
pub(crate) fn stat(pid: u32) -> io::Result<Option<Stat>> {
    let (mut path, mut line) = ([0; 32], [0; 1024]);
    write!(&mut path[..], "/proc/{pid}/stat")?;
    let path = CStr::from_bytes_until_nul(&path).map_err(|_| Errno::NAMETOOLONG)?;
    let file = rustix::fs::open(path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?;
    let length = rustix::io::read(file, &mut line)?;
    Ok(parse_stat(&line[..length]))
}

fn parse_stat(line: &[u8]) -> Option<Stat> {
    // The name may hold anything, also brackets.
    let (open, close) = (memchr::memchr(b'(', line)?, memchr::memrchr(b')', line)?);
    let mut fields = str::from_utf8(&line[close + 1..]).ok()?.split_ascii_whitespace();
    let (state, parent, threads) = (fields.next()?, fields.next()?, fields.nth(15)?);
    // A process whose first thread has ended reads as a zombie while its others run.
    if matches!(state, "Z" | "X") && matches!(threads, "0" | "1") {
        return None;
    }
    Some(Stat::new(line.get(open + 1..close)?, parent.parse().ok()?, fields.nth(1)?.parse().ok()?))
}

pub(crate) fn for_each_pid(mut visit: impl FnMut(u32)) -> io::Result<()> {
    let folder = rustix::fs::open(c"/proc", OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
    let mut buffer = [MaybeUninit::uninit(); 4096];
    let mut entries = RawDir::new(&folder, &mut buffer);
    while let Some(entry) = entries.next() {
        if let Ok(Ok(pid)) = entry?.file_name().to_str().map(str::parse) {
            visit(pid);
        }
    }
    Ok(())
}

/// How long ago, at least, a process started. `started` is in hundredths of a second since the boot.
pub(crate) fn age(started: u64) -> Duration {
    let now = super::machine::time_with_suspends().as_millis() as u64 / 10;
    Duration::from_millis(now.saturating_sub(started + 1) * 10)
}

/// Equal for two processes if a process id means the same to both.
pub(crate) fn pid_namespace() -> u64 {
    fs::metadata("/proc/self/ns/pid").map_or(0, |namespace| namespace.ino())
}

/// Each word ends with a NUL.
pub(crate) fn arguments(pid: u32) -> Vec<u8> {
    fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default()
}

/// Each entry ends with a NUL.
pub(crate) fn environment(pid: u32) -> Vec<u8> {
    fs::read(format!("/proc/{pid}/environ")).unwrap_or_default()
}

pub(crate) fn program(pid: u32) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{pid}/exe")).ok()
}

pub(crate) fn working_folder(pid: u32) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{pid}/cwd")).ok()
}

pub(crate) fn has_open(pid: u32, file: &Path) -> bool {
    descriptors_of(pid, file).next().is_some()
}

pub(crate) fn has_locked(pid: u32, file: &Path) -> bool {
    descriptors_of(pid, file).any(|descriptor| {
        fs::read_to_string(format!("/proc/{pid}/fdinfo/{}", descriptor.file_name().display()))
            .is_ok_and(|facts| facts.contains("\nlock:"))
    })
}

fn descriptors_of(pid: u32, file: &Path) -> impl Iterator<Item = DirEntry> {
    let all = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    all.filter(move |descriptor| fs::read_link(descriptor.path()).is_ok_and(|open| open == file))
}

/// A number above every descriptor of this process.
pub(crate) fn descriptor_bound() -> Option<RawFd> {
    own_status("FDSize:", 10).map(|size| size as RawFd)
}

pub(super) fn own_status(field: &str, radix: u32) -> Option<u32> {
    let mut status = [0; 1024];
    let length = File::open("/proc/self/status").ok()?.read(&mut status).ok()?;
    let mut lines = status[..length].split(|&byte| byte == b'\n');
    let value = lines.find_map(|line| line.strip_prefix(field.as_bytes()))?;
    u32::from_str_radix(str::from_utf8(value).ok()?.trim(), radix).ok()
}

/// Sets the name that [`stat`] gives for this process, which must have one thread.
pub(crate) fn set_name(name: &CStr) -> io::Result<()> {
    Ok(rustix::thread::set_name(name)?)
}

/// A descriptor that becomes readable when the process ends. Old kernels and some sandboxes have none.
pub(crate) fn end_descriptor(pid: Pid) -> Result<OwnedFd, Errno> {
    // The POSIX back end must work without, and this is where that is tested.
    if cfg!(posix_backend) {
        return Err(Errno::NOSYS);
    }
    rustix::process::pidfd_open(pid, PidfdFlags::empty())
}

pub(crate) fn signal_through(descriptor: &OwnedFd, signal: Signal) -> Result<(), Errno> {
    rustix::process::pidfd_send_signal(descriptor, signal)
}
