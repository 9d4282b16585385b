//! Learns from inotify that a call has been carried out, or that a file is no longer open for writing.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt as _;
use std::path::Path;
use std::sync::Arc;

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

pub(super) struct Report {
    pub(super) path: Vec<u8>,
    pub(super) is_close: bool,
}

#[derive(Default)]
pub(super) struct Reports {
    /// A user can have only so many, and most commands need none.
    queue: Option<Arc<OwnedFd>>,
    /// Each is empty, or ends in a slash.
    folders: HashMap<i32, Vec<u8>>,
}

impl Reports {
    /// False if the path's folder is missing. Past the kernel's limits nothing is reported.
    pub(super) fn watch(&mut self, top: &Path, path: &[u8]) -> bool {
        let folder = &path[..memchr::memrchr(b'/', path).map_or(0, |slash| slash + 1)];
        if self.queue.is_none() {
            self.queue =
                inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok().map(Arc::new);
        }
        let Some(queue) = &self.queue else { return true };
        let events = WatchFlags::CLOSE_WRITE
            | WatchFlags::MOVE
            | WatchFlags::CREATE
            | WatchFlags::DELETE
            | WatchFlags::ATTRIB;
        match inotify::add_watch(queue, top.join(OsStr::from_bytes(folder)), events) {
            Ok(watch) => _ = self.folders.insert(watch, folder.into()),
            Err(Errno::NOENT | Errno::NOTDIR) => return false,
            Err(_) => {}
        }
        true
    }

    pub(super) fn take(&mut self) -> Vec<Report> {
        let Some(queue) = &self.queue else { return Vec::new() };
        let (mut buffer, mut reports) = ([MaybeUninit::uninit(); 4096], Vec::new());
        let mut events = inotify::Reader::new(queue, &mut buffer);
        while let Ok(event) = events.next() {
            if event.events().contains(ReadFlags::IGNORED) {
                self.folders.remove(&event.wd());
            }
            if let Some((folder, name)) = self.folders.get(&event.wd()).zip(event.file_name()) {
                let is_close = event.events().contains(ReadFlags::CLOSE_WRITE);
                reports.push(Report { path: [folder, name.to_bytes()].concat(), is_close });
            }
        }
        reports
    }

    pub(super) fn descriptor(&self) -> Option<Arc<OwnedFd>> {
        self.queue.clone()
    }
}
