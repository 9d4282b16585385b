//! The one way to replace a file: write a temporary file, then rename it.
//!
//! A reader sees the old content or the new, never a mix, and of two writers the later rename wins.
//! An error removes the temporary file. A crash leaves it, under a name that starts with `.draft-`.
//!
//! The steps have their own names at the fault seam, all starting with `temp-`. So creating a state
//! file on first use does not renumber the steps of an apply.

use std::fs::File;
use std::io::{self, Write as _};
use std::path::Path;

use tempfile::{Builder, TempPath};

use super::disk;
use super::fault::before;

/// The start of a temporary file's name. `interlock gc` removes old files that have it.
pub(crate) const TEMP_PREFIX: &str = ".draft-";

/// What a power cut may do to a write that has returned.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Durability {
    /// The file may have its old content afterwards, or be empty.
    Unsynced,
    /// The file has its new content afterwards.
    Synced,
}

/// Creates or replaces the file at `path` in one step. Only its owner can read it.
pub(crate) fn atomic_write(path: &Path, content: &[u8], durability: Durability) -> io::Result<()> {
    PendingFile::write_in(folder_of(path), &[content], durability, |_| Ok(()))?.replace(path)
}

/// Creates or replaces the symlink at `path` in one step, without syncing.
pub(crate) fn atomic_symlink(target: &Path, path: &Path) -> io::Result<()> {
    let link = Builder::new().prefix(TEMP_PREFIX).make_in(folder_of(path), |temp| {
        before("temp-create", &[temp], &[])?;
        std::os::unix::fs::symlink(target, temp)
    })?;
    PendingFile { temp: link.into_temp_path(), durability: Durability::Unsynced }.replace(path)
}

/// A complete file that does not have its final name yet. Dropping it removes it.
#[must_use]
pub(crate) struct PendingFile {
    temp: TempPath,
    durability: Durability,
}

#[expect(clippy::disallowed_methods, reason = "this is the shared helper")]
impl PendingFile {
    /// Writes `parts` to a temporary file in `folder`, which must be on the final name's mount.
    ///
    /// The file starts with mode 0600, and root gives it to the folder's owner. `set_access` may
    /// change both before anything is written.
    pub(crate) fn write_in(
        folder: &Path,
        parts: &[&[u8]],
        durability: Durability,
        set_access: impl FnOnce(&File) -> io::Result<()>,
    ) -> io::Result<Self> {
        let created = Builder::new().prefix(TEMP_PREFIX).make_in(folder, |temp| {
            before("temp-create", &[temp], &[])?;
            disk::create_exclusive(temp, 0o600)
        })?;
        let (mut file, temp) = created.into_parts();
        super::fs::give_to_folder_owner(&temp);
        set_access(&file)?;
        for part in parts {
            before("temp-write", &[&temp], part)?;
            file.write_all(part)?;
        }
        if durability == Durability::Synced {
            disk::sync_file(&file, &temp)?;
        }
        Ok(Self { temp, durability })
    }

    /// Renames the file to `path`, over whatever is there.
    pub(crate) fn replace(self, path: &Path) -> io::Result<()> {
        before("temp-rename", &[&self.temp, path], &[])?;
        self.temp.persist(path)?;
        sync_name(path, self.durability)
    }

    /// Renames the file to `path` unless something is there, and returns whether it did.
    pub(crate) fn create_if_absent(self, path: &Path) -> io::Result<bool> {
        before("temp-rename", &[&self.temp, path], &[])?;
        match self.temp.persist_noclobber(path) {
            Ok(()) => sync_name(path, self.durability).map(|()| true),
            Err(failure) if failure.error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            Err(failure) => Err(failure.error),
        }
    }
}

/// Gives `new` the mode of the file that it replaces, and its owner and group where that is allowed.
#[cfg(any(test, feature = "cli"))]
pub(crate) fn copy_access(old: &std::fs::Metadata, new: &File) -> io::Result<()> {
    use std::os::unix::fs::MetadataExt as _;
    // Only root can change the owner, but any member of the group can set the group.
    let _ = std::os::unix::fs::fchown(new, None, Some(old.gid()));
    let _ = std::os::unix::fs::fchown(new, Some(old.uid()), None);
    new.set_permissions(old.permissions())
}

fn sync_name(path: &Path, durability: Durability) -> io::Result<()> {
    match durability {
        Durability::Unsynced => Ok(()),
        Durability::Synced => disk::sync_file(&File::open(folder_of(path))?, folder_of(path)),
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::PermissionsExt as _;

    use std::os::unix::fs::MetadataExt as _;

    use super::*;

    fn pending(folder: &Path, content: &str) -> PendingFile {
        PendingFile::write_in(folder, &[content.as_bytes()], Durability::Synced, |_| Ok(()))
            .unwrap()
    }

    #[test]
    fn a_reader_sees_one_whole_content_while_two_writers_race() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        let contents = [vec![b'a'; 100_000], vec![b'b'; 50_000]];
        atomic_write(&path, &contents[0], Durability::Unsynced).unwrap();
        std::thread::scope(|scope| {
            let writers = contents.each_ref().map(|content| {
                let write = || atomic_write(&path, content, Durability::Unsynced).unwrap();
                scope.spawn(move || (0..50).for_each(|_| write()))
            });
            while !writers.iter().all(|writer| writer.is_finished()) {
                assert!(contents.contains(&fs::read(&path).unwrap()));
            }
        });
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
        assert_eq!(path.metadata().unwrap().mode() & 0o077, 0);
    }

    #[test]
    fn only_the_first_creation_wins_and_no_temporary_file_stays() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        let [first, second, unused] = ["1", "2", "3"].map(|text| pending(folder.path(), text));
        assert!(first.create_if_absent(&path).unwrap());
        assert!(!second.create_if_absent(&path).unwrap());
        drop(unused);
        assert!(pending(folder.path(), "4").replace(&folder.path().join("absent/file")).is_err());
        assert_eq!(fs::read(&path).unwrap(), b"1");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    }

    #[test]
    fn a_replacement_can_keep_the_mode_and_the_owner() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        fs::write(&path, "old").unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o664)).unwrap();
        // This works only for root. For anyone else the owner is the same anyway.
        let _ = std::os::unix::fs::chown(&path, Some(1234), Some(5678));
        let old = path.metadata().unwrap();
        let keep = |new: &File| copy_access(&old, new);
        let file = PendingFile::write_in(folder.path(), &[b"ne", b"w"], Durability::Synced, keep);
        file.unwrap().replace(&path).unwrap();
        let new = path.metadata().unwrap();
        assert_eq!((new.mode(), new.uid(), new.gid()), (old.mode(), old.uid(), old.gid()));
        assert_eq!(fs::read(&path).unwrap(), b"new");
    }
}
