//! Which files of a checkout are followed: those that a scan would save.
//!
//! Git is asked about each folder when it is first written in. None of this reads the index, so it
//! takes as long in any size of tree.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};

use crate::Result;
use crate::git::ignore_rules::IgnoreRules;
use crate::git::{Repository, is_within};
use crate::repo::discover::is_checkout_top;
use crate::repo::stamp::Stamp;
use crate::repo::state::birth;
use crate::repo::walk::{MOST_IGNORED, files_within};
use crate::sys::host;
use crate::tracer::{FolderKind, Journal, Record};

#[derive(Clone, Copy)]
pub(super) struct Class {
    pub(super) is_ignored: bool,
    pub(super) is_in_ignored_folder: bool,
}

pub(super) struct Folders {
    top: PathBuf,
    rules: Option<IgnoreRules>,
    /// Whether each is closed, so that only the `followed` files in it count.
    known: HashMap<Vec<u8>, bool>,
    followed: HashSet<Vec<u8>>,
    /// For the files of small ignored folders.
    room: usize,
}

/// Top down, without their slashes.
fn folders_of(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    memchr::memchr_iter(b'/', path).map(|slash| &path[..slash])
}

fn is_gits_own(path: &[u8]) -> bool {
    path.split(|&byte| byte == b'/').any(|name| name == b".git")
}

impl Folders {
    pub(super) fn new(top: &Path) -> Self {
        let (known, followed) = Default::default();
        Self { top: top.into(), rules: None, known, followed, room: MOST_IGNORED[1] }
    }

    /// Whether the path is known not to count, without asking Git.
    pub(super) fn passes_over(&self, path: &[u8]) -> bool {
        path.starts_with(b".git/") || (self.is_in_closed(path) && !self.followed.contains(path))
    }

    pub(super) fn is_in_closed(&self, path: &[u8]) -> bool {
        folders_of(path).any(|folder| self.known.get(folder) == Some(&true))
    }

    /// The followed files below `folder`.
    pub(super) fn followed_in(&self, folder: &[u8]) -> Vec<Vec<u8>> {
        self.followed.iter().filter(|path| is_within(path, folder)).cloned().collect()
    }

    /// Looks at each folder above the path that is new to it.
    pub(super) fn enter(&mut self, path: &[u8], journal: &mut Journal) -> Result<()> {
        for folder in folders_of(path).take_while(|folder| !is_gits_own(folder)) {
            let file = self.top.join(OsStr::from_bytes(folder));
            // A folder becomes a checkout when Git has filled its `.git`.
            let may_be_checkout = path[folder.len()..].starts_with(b"/.git");
            let is_closed = match self.known.get(folder) {
                Some(&is_closed) if is_closed || !may_be_checkout => is_closed,
                // Git cannot tell that a missing one will be a folder.
                _ if !file.is_dir() => break,
                _ => {
                    let kind = self.examine(folder, &file, journal)?;
                    let born = file.metadata().ok().as_ref().and_then(birth);
                    let is_new = born.is_some_and(|born| born as i128 > journal.ticket.made);
                    let (stamp, time) = (Stamp::at(&file).filter(|_| !is_new), host::file_time());
                    let entered =
                        |kind| Record::Entered { folder: folder.into(), kind, stamp, time };
                    kind.inspect(|&kind| journal.append(&[entered(kind)]));
                    match kind.is_none() && may_be_checkout {
                        true => self.known.remove(folder),
                        false => self.known.insert(folder.into(), kind.is_some()),
                    };
                    kind.is_some()
                }
            };
            if is_closed {
                break;
            }
        }
        Ok(())
    }

    /// `None` for a file that is not followed.
    pub(super) fn class_of(&mut self, path: &[u8], journal: &mut Journal) -> Result<Option<Class>> {
        self.enter(path, journal)?;
        if self.passes_over(path) || is_gits_own(path) {
            return Ok(None);
        }
        let is_in_ignored_folder = self.is_in_closed(path);
        let is_ignored = is_in_ignored_folder || self.is_ignored(path)?;
        Ok(Some(Class { is_ignored, is_in_ignored_folder }))
    }

    /// Git reads each list of ignored files once, so its answers grow old.
    pub(super) fn forget(&mut self) {
        *self = Self::new(&self.top);
    }

    pub(super) fn is_asking(&self) -> bool {
        self.rules.is_some()
    }

    /// `None` for a folder that is open.
    fn examine(
        &mut self,
        folder: &[u8],
        file: &Path,
        journal: &Journal,
    ) -> Result<Option<FolderKind>> {
        if is_checkout_top(file) {
            let is_linked = file.join(".git").is_file();
            return Ok(Some(if is_linked { FolderKind::Worktree } else { FolderKind::Repository }));
        }
        if !self.is_ignored(folder)? || Repository::at(&self.top)?.head_has(folder)? {
            return Ok(None);
        }
        let targets = journal.ticket.targets.iter();
        self.followed.extend(targets.filter(|path| is_within(path, folder)).cloned());
        let folder = [folder, b"/"].concat();
        Ok(Some(match files_within(&self.top, &folder, MOST_IGNORED[0].min(self.room)) {
            Some(files) => {
                self.room -= files.len();
                self.followed.extend(files);
                FolderKind::Small
            }
            None => FolderKind::Large,
        }))
    }

    fn is_ignored(&mut self, path: &[u8]) -> Result<bool> {
        match &mut self.rules {
            Some(rules) => rules.ignore(path),
            none => none.insert(Repository::at(&self.top)?.ignore_rules()?).ignore(path),
        }
    }
}
