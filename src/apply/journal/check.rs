//! Refuses a draft that could not be put in place, before anything is written.

use std::fs;
use std::os::unix::ffi::OsStrExt as _;

use super::draft::{Draft, parent, refusal};
use crate::store::operation::Change;
use crate::{Error, ErrorKind, Result, printable};

impl Draft<'_> {
    /// Checks that the draft could be committed, and returns its changes.
    pub(crate) fn check(&mut self) -> Result<Vec<Change>> {
        self.check_files().map(|()| self.changes())
    }

    pub(super) fn check_files(&mut self) -> Result<()> {
        self.check_twins()?;
        for at in 0..self.files.list.len() {
            let file = &self.files.list[at];
            if !file.is_changed() || file.new_version().is_none() {
                continue;
            }
            let (path, is_folder) = (&file.path.clone()[..], file.is_folder);
            if self.metadata(path).is_some_and(|metadata| metadata.links > 1) {
                let hint = "Replacing it would part it from the others. Edit it in place, inside `interlock edit --path FILE -- …`.";
                return Err(refusal(path, "has other hard links", hint));
            }
            if path.split(|&byte| byte == b'/').any(|name| name.len() > 255)
                || self.repo.root().as_os_str().len() + 1 + path.len() > 4095
            {
                return Err(refusal(
                    path,
                    "has a name that is too long for this disk",
                    "Choose a shorter name.",
                ));
            }
            if is_folder && !self.is_emptied(path) {
                return Err(in_the_way(path, "is a folder that holds files"));
            }
            self.check_folders(path)?;
        }
        Ok(())
    }

    fn is_emptied(&self, folder: &[u8]) -> bool {
        fs::read_dir(self.repo.file(folder)).is_ok_and(|mut entries| {
            entries.all(|entry| {
                let Ok(entry) = entry else { return false };
                let path = [folder, b"/", entry.file_name().as_bytes()].concat();
                match entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    true => self.is_emptied(&path),
                    false => self
                        .files
                        .get(&path)
                        .is_some_and(|file| matches!(file.after, Some((None, _)))),
                }
            })
        })
    }

    /// In the end, nothing but folders may be above `path`.
    fn check_folders(&mut self, path: &[u8]) -> Result<()> {
        for folder in std::iter::successors(Some(parent(path)), |folder| Some(parent(folder)))
            .take_while(|folder| !folder.is_empty())
        {
            let obstacle = match self.files.get(folder).and_then(|file| file.after) {
                Some((after, _)) => after,
                None if self.is_real_folder(folder) => None,
                None => self.version(folder)?,
            };
            match obstacle {
                Some(link) if link.is_symlink() => {
                    return Err(refusal(
                        path,
                        "is behind a symlink",
                        "Name the file by the path where it really is.",
                    ));
                }
                Some(_) => return Err(in_the_way(folder, "is a file, where a folder is needed")),
                None => {}
            }
        }
        Ok(())
    }
}

fn in_the_way(path: &[u8], problem: &str) -> Error {
    let message = format!("{} {problem}; nothing was written", printable::text(path));
    Error::new(ErrorKind::Conflict, message, "Delete or rename it as part of the same change.")
}
