//! What Git keeps about a working tree besides its index and HEAD: an unfinished merge, rebase or
//! bisection, `ORIG_HEAD`, the sparse patterns and the worktree's config.
//!
//! They are known by Git's own naming, since other tools keep large and live data beside them.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::ffi::{OsStrExt as _, OsStringExt as _};
use std::os::unix::fs::{MetadataExt as _, PermissionsExt as _};
use std::path::{Path, PathBuf};

use borsh::{BorshDeserialize, BorshSerialize};

use super::{ObjectId, RefName, Repository, refs};
use crate::sys::{Durability, PendingFile, disk};
use crate::{Error, Result};

const FOLDERS: [&str; 3] = ["rebase-merge", "rebase-apply", "sequencer"];
const FILES: [&str; 2] = ["config.worktree", "info/sparse-checkout"];
/// A reftable holds these, which are otherwise files.
const REFS: [&str; 5] =
    ["AUTO_MERGE", "CHERRY_PICK_HEAD", "ORIG_HEAD", "REBASE_HEAD", "REVERT_HEAD"];

#[derive(Default, BorshSerialize, BorshDeserialize)]
pub(crate) struct StateFiles {
    /// Mode and content, by absolute path.
    files: BTreeMap<Vec<u8>, (u32, Vec<u8>)>,
    refs: Vec<Option<ObjectId>>,
}

impl StateFiles {
    /// Also holds those of the `further` paths that are files. Without `git_dir`, only those.
    pub(crate) fn read(
        git: &Repository,
        git_dir: Option<&Path>,
        further: &[PathBuf],
    ) -> Result<Self> {
        let read = |path: PathBuf| {
            let found = path.symlink_metadata().ok().filter(fs::Metadata::is_file)?;
            let content = fs::read(&path).ok()?;
            Some((path.into_os_string().into_vec(), (found.mode(), content)))
        };
        let files =
            git_dir.into_iter().flat_map(list).chain(further.iter().cloned()).filter_map(read);
        let refs = if git_dir.is_some_and(refs::uses_reftable) {
            git.resolve_all(&REFS)?
        } else {
            Vec::new()
        };
        Ok(Self { files: files.collect(), refs })
    }

    /// Gives each file the path that `follow` says.
    pub(crate) fn relocate(&mut self, follow: impl Fn(&[u8]) -> Option<Vec<u8>>) -> Option<()> {
        let files = std::mem::take(&mut self.files).into_iter();
        self.files =
            files.map(|(path, file)| Some((follow(&path)?, file))).collect::<Option<_>>()?;
        Some(())
    }

    /// Makes the files what they were, but for those that `is_kept` holds for. It can be repeated.
    pub(crate) fn restore(
        &self,
        git: &Repository,
        git_dir: Option<&Path>,
        is_kept: impl Fn(&Path) -> bool,
    ) -> Result<()> {
        let failure = |error| Error::io("restore", "Git's state".as_ref(), error);
        self.restore_files(git_dir, is_kept).map_err(failure)?;
        if self.refs.is_empty() {
            return Ok(());
        }
        for ((name, then), now) in REFS.iter().zip(&self.refs).zip(git.resolve_all(&REFS)?) {
            if now != *then {
                git.reset_ref(&RefName::printed(name.as_bytes()), then.as_ref(), "")?;
            }
        }
        Ok(())
    }

    fn restore_files(
        &self,
        git_dir: Option<&Path>,
        is_kept: impl Fn(&Path) -> bool,
    ) -> io::Result<()> {
        for path in git_dir.into_iter().flat_map(list) {
            if !self.files.contains_key(path.as_os_str().as_bytes()) && !is_kept(&path) {
                disk::remove(&path)?;
            }
        }
        for folder in
            git_dir.into_iter().flat_map(|git_dir| FOLDERS.map(|folder| git_dir.join(folder)))
        {
            // Git takes even an empty one for an unfinished operation.
            let _ = fs::remove_dir(folder);
        }
        for (path, (mode, content)) in &self.files {
            let path = Path::new(OsStr::from_bytes(path));
            if fs::read(path).is_ok_and(|now| now == *content) || is_kept(path) {
                continue;
            }
            let folder = path.parent().unwrap_or(path);
            fs::create_dir_all(folder)?;
            let set_mode = |file: &fs::File| file.set_permissions(Permissions::from_mode(*mode));
            PendingFile::write_in(folder, &[content], Durability::Synced, set_mode)?
                .replace(path)?;
        }
        Ok(())
    }
}

fn list(git_dir: &Path) -> Vec<PathBuf> {
    let within = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
    let is_state = |entry: &fs::DirEntry| {
        let name = entry.file_name();
        name.as_bytes().iter().all(|&byte| byte.is_ascii_uppercase() || byte == b'_')
            && !["HEAD", "FETCH_HEAD", "COMMIT_EDITMSG"].iter().any(|other| name == *other)
    };
    let in_folders = FOLDERS.iter().flat_map(|folder| within(&git_dir.join(folder)));
    let found = within(git_dir).filter(is_state).chain(in_folders).map(|entry| entry.path());
    found.chain(FILES.map(|file| git_dir.join(file))).filter(|path| path.is_file()).collect()
}
