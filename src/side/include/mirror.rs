//! Makes files and folders of one tree like those of another, with their modes and times.
//!
//! A file whose size and time agree is left alone. The source may change meanwhile, as under a build.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, ErrorKind, Read as _, Write as _};
use std::os::unix::fs::{DirBuilderExt as _, MetadataExt as _, OpenOptionsExt as _};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::relocate;
use crate::barrier::Caller;
use crate::git::RepoPath;
use crate::printable::some_of;
use crate::sys::host::change_time;
use crate::{Error, Result};

/// Fewer files are not worth a thread.
const LEAST_SHARE: usize = 64;

/// The tops of two trees.
pub(in crate::side) struct Mirror<'a> {
    pub(in crate::side) from: &'a Path,
    pub(in crate::side) to: &'a Path,
    pub(in crate::side) caller: &'a Caller,
    /// Whether what has been written in `to` stays until its source changes, and caches are left out.
    pub(in crate::side) keeps_newer: bool,
}

/// A path below the tops.
struct Job {
    path: PathBuf,
    /// What the copy is now.
    old: Option<Metadata>,
}

/// A copy of it would share its index and HEAD.
pub(in crate::side) fn is_linked_worktree(folder: &Path) -> bool {
    folder.join(".git").is_file()
}

/// Its tool makes it again, and a copy may lead back to the tree that it was made for.
pub(in crate::side) fn is_cache(folder: &Path) -> bool {
    ["CACHEDIR.TAG", "CMakeCache.txt"].iter().any(|name| folder.join(name).exists())
}

impl Mirror<'_> {
    /// Returns whether it has written any file.
    pub(in crate::side) fn run(&self, paths: &[&RepoPath]) -> Result<bool> {
        let has_written = &AtomicBool::new(false);
        let (mut folders, mut files, mut failures) = (Vec::new(), Vec::new(), Vec::new());
        for entry in paths {
            let path: PathBuf = entry.as_path().components().collect();
            let copy = self.to.join(&path);
            let parent = copy.parent().unwrap_or(self.to);
            fs::create_dir_all(parent).map_err(|error| Error::io("make", parent, error))?;
            let job = Job { path, old: copy.symlink_metadata().ok() };
            if entry.ends_with(b"/") { &mut folders } else { &mut files }.push(job);
        }
        while let Some(job) = folders.pop() {
            let outcome = self.enter(&job, &mut folders, &mut files);
            failures.extend(outcome.err().map(|error| (job.path, error)));
        }
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(8);
        let copy = |jobs: &[Job]| -> Vec<_> {
            let copy = |job| self.copy(job).map(|is_new| has_written.fetch_or(is_new, Relaxed));
            jobs.iter().filter_map(|job| Some((job.path.clone(), copy(job).err()?))).collect()
        };
        std::thread::scope(|scope| {
            let mut shares = files.chunks(files.len().div_ceil(threads).max(LEAST_SHARE));
            let own = shares.next().unwrap_or_default();
            let others: Vec<_> = shares.map(|jobs| scope.spawn(move || copy(jobs))).collect();
            failures.extend(copy(own));
            failures.extend(
                others.into_iter().flat_map(|thread| thread.join().expect("no copy panics")),
            );
        });
        self.conclude(failures).map(|()| has_written.load(Relaxed))
    }

    fn conclude(&self, failures: Vec<(PathBuf, io::Error)>) -> Result<()> {
        let mut closed = Vec::new();
        for (path, error) in failures {
            let source = self.from.join(&path);
            match File::open(&source).map_err(|error| error.kind()) {
                Err(ErrorKind::NotFound) if !source.is_symlink() => {}
                // Such as a container's data.
                Err(ErrorKind::PermissionDenied) => {
                    closed.push(path.into_os_string().into_encoded_bytes())
                }
                _ => return Err(Error::io("copy", &source, error)),
            }
        }
        if !closed.is_empty() {
            self.caller.tell(&format!("did not copy {}, which cannot be read", some_of(closed)));
        }
        Ok(())
    }

    /// Makes the folder, removes what is too much in it, and lists what is to be in it.
    fn enter(&self, job: &Job, folders: &mut Vec<Job>, files: &mut Vec<Job>) -> io::Result<()> {
        let (source, copy) = (self.from.join(&job.path), self.to.join(&job.path));
        let entries = fs::read_dir(&source)?.collect::<io::Result<Vec<_>>>()?;
        if entries.iter().any(|entry| entry.file_name() == ".git") && is_linked_worktree(&source)
            || (self.keeps_newer && is_cache(&source))
        {
            return Ok(());
        }
        let mut present: HashMap<OsString, Metadata> = HashMap::new();
        if job.old.as_ref().is_some_and(Metadata::is_dir) {
            for entry in fs::read_dir(&copy)? {
                let entry = entry?;
                present.insert(entry.file_name(), entry.metadata()?);
            }
        } else {
            job.old.iter().try_for_each(|old| remove(&copy, old))?;
            DirBuilder::new().mode(source.metadata()?.mode() | 0o700).create(&copy)?;
        }
        for entry in entries {
            let name = entry.file_name();
            let job = Job { old: present.remove(&name), path: job.path.join(name) };
            if entry.file_type()?.is_dir() { &mut *folders } else { &mut *files }.push(job);
        }
        if self.keeps_newer && !present.is_empty() {
            let found = source.metadata()?;
            present.retain(|_, old| change_time(old) <= change_time(&found));
        }
        present.iter().try_for_each(|(name, old)| remove(&copy.join(name), old))
    }

    /// Returns whether it has written a regular file.
    fn copy(&self, job: &Job) -> io::Result<bool> {
        let (source, copy) = (self.from.join(&job.path), self.to.join(&job.path));
        let found = source.symlink_metadata()?;
        let facts = |file: &Metadata| (file.mode(), file.len(), file.modified().ok());
        let target =
            found.is_symlink().then(|| fs::read_link(&source)).transpose()?.map(|target| {
                target
                    .strip_prefix(self.from)
                    .map_or_else(|_| target.clone(), |below| self.to.join(below))
            });
        match &job.old {
            Some(old) if found.is_file() && facts(old) == facts(&found) => return Ok(false),
            Some(old) if self.keeps_newer && change_time(old) > change_time(&found) => {
                return Ok(false);
            }
            Some(_) if target.is_some() && fs::read_link(&copy).ok() == target => return Ok(false),
            Some(old) => remove(&copy, old)?,
            None => {}
        }
        if let Some(target) = target {
            return std::os::unix::fs::symlink(target, &copy).map(|()| false);
        }
        // A socket or a pipe is its server's.
        if !found.is_file() {
            return Ok(false);
        }
        let mut old = File::open(&source)?;
        let is_rewritten = relocate::may_name_its_tree(&job.path, found.len());
        if !is_rewritten && crate::sys::fs::clone_file(&old, &copy) {
            return Ok(true);
        }
        let mut new = File::options().write(true).create_new(true).mode(0o600).open(&copy)?;
        if is_rewritten {
            let mut bytes = Vec::new();
            old.read_to_end(&mut bytes)?;
            new.write_all(&relocate::rewrite(bytes, self.from, self.to))?;
        } else {
            // The kernel shares the blocks where the disk can.
            io::copy(&mut old, &mut new)?;
        }
        new.set_permissions(found.permissions())?;
        // Build tools go by the time.
        new.set_modified(found.modified()?).map(|()| true)
    }
}

fn remove(path: &Path, found: &Metadata) -> io::Result<()> {
    if found.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }
}
