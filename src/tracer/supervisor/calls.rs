//! The system calls that can change a file, and what one of them is about to do.
//!
//! A write through a descriptor or a shared mapping needs an `open` for writing first, so it is that
//! which is held.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::fs::FileExt as _;
use std::path::{Path, PathBuf};

use libc::{AT_FDCWD, O_CREAT, O_EXCL, O_NOFOLLOW, O_RDWR, O_TRUNC, O_WRONLY, c_long};

use crate::repo::discover::follow_links;
use crate::sys::seccomp::{Held, When};

const WRITES: i32 = O_WRONLY | O_RDWR | O_CREAT | O_TRUNC;
const IORING_SETUP_SQPOLL: u32 = 2;

/// A path among a call's arguments: the places of its folder's descriptor, and of its text.
type Name = (Option<usize>, usize);

#[derive(Clone, Copy)]
enum Shape {
    /// With the place of its flags.
    Open(Name, usize),
    /// Its flags are in memory.
    OpenHow,
    #[cfg(target_arch = "x86_64")]
    Creat,
    Create(Name),
    Remove(Name),
    /// Of what a symlink leads to.
    Alter(Name),
    AlterDescriptor,
    Rename(Name, Name),
    Execute(Name),
    Ring,
    /// After it, a path may not mean to the caller what it means here.
    Mount,
}

const AT: Name = (Some(0), 1);

const CALLS: &[(c_long, Shape)] = &[
    (libc::SYS_openat, Shape::Open(AT, 2)),
    (libc::SYS_openat2, Shape::OpenHow),
    (libc::SYS_unlinkat, Shape::Remove(AT)),
    (RENAMEAT, Shape::Rename(AT, (Some(2), 3))),
    (libc::SYS_renameat2, Shape::Rename(AT, (Some(2), 3))),
    (libc::SYS_linkat, Shape::Create((Some(2), 3))),
    (libc::SYS_symlinkat, Shape::Create((Some(1), 2))),
    (libc::SYS_mknodat, Shape::Create(AT)),
    (libc::SYS_fchmod, Shape::AlterDescriptor),
    (libc::SYS_fchmodat, Shape::Alter(AT)),
    (libc::SYS_fchmodat2, Shape::Alter(AT)),
    (libc::SYS_truncate, Shape::Alter((None, 0))),
    (libc::SYS_execve, Shape::Execute((None, 0))),
    (libc::SYS_execveat, Shape::Execute(AT)),
    (libc::SYS_io_uring_setup, Shape::Ring),
    (libc::SYS_mount, Shape::Mount),
    (libc::SYS_move_mount, Shape::Mount),
    (libc::SYS_chroot, Shape::Mount),
    (libc::SYS_pivot_root, Shape::Mount),
    (libc::SYS_setns, Shape::Mount),
    (libc::SYS_open_by_handle_at, Shape::Mount),
];

#[cfg(target_arch = "x86_64")]
const OLD_CALLS: &[(c_long, Shape)] = &[
    (libc::SYS_open, Shape::Open((None, 0), 1)),
    (libc::SYS_creat, Shape::Creat),
    (libc::SYS_unlink, Shape::Remove((None, 0))),
    (libc::SYS_rename, Shape::Rename((None, 0), (None, 1))),
    (libc::SYS_link, Shape::Create((None, 1))),
    (libc::SYS_symlink, Shape::Create((None, 1))),
    (libc::SYS_mknod, Shape::Create((None, 0))),
    (libc::SYS_chmod, Shape::Alter((None, 0))),
];
#[cfg(not(target_arch = "x86_64"))]
const OLD_CALLS: &[(c_long, Shape)] = &[];

/// Not every C library names it on Arm.
const RENAMEAT: c_long = if cfg!(target_arch = "x86_64") { 264 } else { 38 };

pub(super) fn held() -> Vec<(c_long, When)> {
    let when = |&(number, shape): &(c_long, Shape)| match shape {
        Shape::Open(_, flags) => (number, When::AnyOf(flags, WRITES)),
        Shape::Remove(AT) => (number, When::NoneOf(2, libc::AT_REMOVEDIR)),
        _ => (number, When::Always),
    };
    CALLS.iter().chain(OLD_CALLS).map(when).collect()
}

/// Paths are absolute, and have no symlinks above their last names.
pub(super) enum Effect {
    Nothing,
    Touch(Touch),
    Rename {
        from: PathBuf,
        to: PathBuf,
    },
    Execute(PathBuf),
    /// From here on the command can write what is not seen.
    Unseen,
}

pub(super) struct Touch {
    pub(super) file: PathBuf,
    /// Whether the call leaves it open for writing.
    pub(super) opens: bool,
    /// Whether it changes the content that all hard links share.
    pub(super) is_in_place: bool,
    pub(super) if_present: bool,
    pub(super) if_absent: bool,
}

impl Touch {
    pub(super) fn of(file: PathBuf) -> Self {
        Self { file, opens: false, is_in_place: false, if_present: true, if_absent: true }
    }

    pub(super) fn opening(file: PathBuf) -> Self {
        Self { opens: true, is_in_place: true, ..Self::of(file) }
    }
}

pub(super) fn effect(call: &Held) -> Effect {
    let mut shapes = CALLS.iter().chain(OLD_CALLS);
    let Some(&(_, shape)) = shapes.find(|&&(number, _)| Some(number) == call.number) else {
        return Effect::Unseen;
    };
    let memory = File::open(format!("/proc/{}/mem", call.thread));
    match memory.map(|memory| Caller { call, memory }.effect(shape)) {
        // A path that cannot be read or followed makes the call fail too.
        Ok(effect) => effect.unwrap_or(Effect::Nothing),
        Err(_) if crate::sys::process::is_gone(call.thread) => Effect::Nothing,
        // As for a program that forbids debuggers.
        Err(_) => Effect::Unseen,
    }
}

struct Caller<'a> {
    call: &'a Held,
    memory: File,
}

impl Caller<'_> {
    fn effect(&self, shape: Shape) -> io::Result<Effect> {
        let number = |place: usize| self.call.arguments[place];
        Ok(match shape {
            Shape::Open(name, flags) => self.open(name, number(flags) as i32)?,
            Shape::OpenHow => self.open(AT, self.word_at(number(2))? as i32)?,
            #[cfg(target_arch = "x86_64")]
            Shape::Creat => self.open((None, 0), O_WRONLY | O_CREAT | O_TRUNC)?,
            Shape::Create(name) => {
                Effect::Touch(Touch { if_present: false, ..Touch::of(self.entry(name)?) })
            }
            Shape::Remove(name) => {
                Effect::Touch(Touch { if_absent: false, ..Touch::of(self.entry(name)?) })
            }
            Shape::Alter(name) => {
                let is_in_place = self.call.number == Some(libc::SYS_truncate);
                let file = follow_links(&self.path(name)?)?;
                Effect::Touch(Touch { is_in_place, if_absent: false, ..Touch::of(file) })
            }
            Shape::AlterDescriptor => {
                Effect::Touch(Touch { if_absent: false, ..Touch::of(self.folder(Some(0))?) })
            }
            Shape::Rename(from, to) => {
                Effect::Rename { from: self.entry(from)?, to: self.entry(to)? }
            }
            Shape::Execute(name) => Effect::Execute(self.path(name)?),
            Shape::Ring => {
                // Node.js always has a ring for `epoll`. Only its one for files has a polling thread.
                let flags = self.word_at(number(1) + 8)?;
                let is_node = self.link("exe")?.file_name().is_some_and(|name| name == "node");
                if is_node && flags & IORING_SETUP_SQPOLL == 0 {
                    Effect::Nothing
                } else {
                    Effect::Unseen
                }
            }
            Shape::Mount => Effect::Unseen,
        })
    }

    fn open(&self, name: Name, flags: i32) -> io::Result<Effect> {
        let has = |bits: i32| flags & bits != 0;
        if !has(WRITES) {
            return Ok(Effect::Nothing);
        }
        let is_exclusive = has(O_CREAT) && has(O_EXCL);
        let file = match is_exclusive || has(O_NOFOLLOW) {
            true => self.entry(name)?,
            false => follow_links(&self.path(name)?)?,
        };
        let (opens, if_absent) = (has(O_WRONLY | O_RDWR), has(O_CREAT));
        let if_present = !is_exclusive && (opens || has(O_TRUNC));
        Ok(Effect::Touch(Touch { file, opens, is_in_place: true, if_present, if_absent }))
    }

    /// A symlink stands for itself.
    fn entry(&self, name: Name) -> io::Result<PathBuf> {
        let path = self.path(name)?;
        let (folder, name) =
            path.parent().zip(path.file_name()).ok_or(io::ErrorKind::IsADirectory)?;
        Ok(follow_links(folder)?.join(name))
    }

    fn path(&self, (folder, text): Name) -> io::Result<PathBuf> {
        let text = self.text_at(self.call.arguments[text])?;
        let path = Path::new(OsStr::from_bytes(&text));
        if path.is_relative() {
            return Ok(self.folder(folder)?.join(path));
        }
        // These would lead to the supervisor's own files.
        let own = [
            ("/proc/self", ""),
            ("/proc/thread-self", ""),
            ("/dev/fd", "fd"),
            ("/dev/stdin", "fd/0"),
            ("/dev/stdout", "fd/1"),
            ("/dev/stderr", "fd/2"),
        ];
        let theirs = own.into_iter().find_map(|(start, below)| {
            let rest = path.strip_prefix(start).ok()?;
            Some(Path::new(&format!("/proc/{}/{below}", self.call.thread)).join(rest))
        });
        Ok(theirs.unwrap_or_else(|| path.into()))
    }

    fn folder(&self, place: Option<usize>) -> io::Result<PathBuf> {
        match place.map_or(AT_FDCWD, |place| self.call.arguments[place] as i32) {
            AT_FDCWD => self.link("cwd"),
            descriptor => self.link(&format!("fd/{descriptor}")),
        }
    }

    fn link(&self, name: &str) -> io::Result<PathBuf> {
        fs::read_link(format!("/proc/{}/{name}", self.call.thread))
    }

    fn text_at(&self, address: u64) -> io::Result<Vec<u8>> {
        let (mut text, mut piece) = (Vec::new(), [0; 256]);
        while text.len() < libc::PATH_MAX as usize {
            // The read is cut short where the caller's memory ends.
            let length = self.memory.read_at(&mut piece, untagged(address) + text.len() as u64)?;
            let end = memchr::memchr(0, &piece[..length]);
            text.extend_from_slice(&piece[..end.unwrap_or(length)]);
            if end.is_some() || length == 0 {
                return Ok(text);
            }
        }
        Err(io::ErrorKind::InvalidFilename.into())
    }

    fn word_at(&self, address: u64) -> io::Result<u32> {
        let mut bytes = [0; 4];
        self.memory.read_exact_at(&mut bytes, untagged(address)).map(|()| u32::from_ne_bytes(bytes))
    }
}

/// On Arm the top byte of a pointer is the program's own.
fn untagged(address: u64) -> u64 {
    address & (u64::MAX >> 8)
}
