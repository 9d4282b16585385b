//! Records in a draft what each file is to become. The working tree is not touched yet.

use std::io::Read;

use super::draft::{Draft, lower_case};
use super::record::Effect;
use crate::Result;
use crate::repo::entry::{Entry, Kind};
use crate::repo::version::{REGULAR, SYMLINK, Version};
use crate::sys::disk;

/// Where a new file's permissions come from.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Permissions<'a> {
    /// The file that it replaces or was renamed from, or else the umask.
    Inherited {
        kind: Kind,
        origin: Option<&'a [u8]>,
    },
    Exactly(u32),
}

impl Draft<'_> {
    /// The file as this draft has left it so far.
    pub(crate) fn current(&mut self, path: &[u8]) -> Result<Option<Entry>> {
        match self.files.get(path).and_then(|file| file.after) {
            None => self.original(path),
            Some((None, _)) => Ok(None),
            Some((Some(version), offset)) => {
                let bytes = self
                    .spool
                    .read(offset, version.size)
                    .map_err(|error| self.unwritable(error))?;
                Ok(Some(Entry::of(&version, bytes)))
            }
        }
    }

    pub(crate) fn put_entry(
        &mut self,
        path: &[u8],
        entry: &Entry,
        origin: Option<&[u8]>,
    ) -> Result<()> {
        self.put(
            path,
            &entry.bytes[..],
            entry.bytes.len() as u64,
            Permissions::Inherited { kind: entry.kind, origin },
        )
        .map(drop)
    }

    pub(crate) fn put(
        &mut self,
        path: &[u8],
        content: impl Read,
        likely_size: u64,
        permissions: Permissions<'_>,
    ) -> Result<Version> {
        self.version(path)?;
        let mode = match permissions {
            Permissions::Exactly(mode) => mode,
            Permissions::Inherited { kind: Kind::Symlink, .. } => SYMLINK,
            Permissions::Inherited { kind: Kind::File { executable }, origin } => {
                self.inherit(path, origin, executable)?
            }
        };
        let (version, offset) = self
            .spool
            .append(content, likely_size, mode)
            .map_err(|error| self.unwritable(error))?;
        self.set_after(path, Some(version), offset);
        Ok(version)
    }

    pub(crate) fn remove(&mut self, path: &[u8]) -> Result<()> {
        self.version(path)?;
        self.set_after(path, None, 0);
        self.removed.insert(lower_case(path), path.to_vec());
        Ok(())
    }

    fn set_after(&mut self, path: &[u8], version: Option<Version>, offset: u64) {
        if let Some(file) = self.files.get_mut(path) {
            file.after = Some((version, offset));
        }
    }

    /// Gives the file at `path` the owner and attributes of the one that it was renamed from.
    pub(crate) fn rename_from(&mut self, path: &[u8], source: &[u8]) -> Result<()> {
        let is_second_move = self.version(source)?.is_none();
        let first = self.origins.get(source).filter(|_| is_second_move);
        self.origins.insert(path.to_vec(), first.map_or(source, Vec::as_slice).to_vec());
        Ok(())
    }

    /// Leaves `path` as it is, and keeps this other version of it for the user's attention.
    pub(crate) fn offer(&mut self, path: &[u8], version: &Version, content: &[u8]) -> Result<()> {
        let (version, offset) = self
            .spool
            .append(content, version.size, version.mode)
            .map_err(|error| self.unwritable(error))?;
        self.offers.push((path.to_vec(), version, offset));
        Ok(())
    }

    /// Adds an effect, which happens if and only if the change does.
    pub(crate) fn also(&mut self, effect: Effect, content: Vec<u8>) {
        self.effects.push((effect, content));
    }

    fn inherit(&mut self, path: &[u8], origin: Option<&[u8]>, executable: bool) -> Result<u32> {
        let model = match origin {
            Some(source) => {
                self.rename_from(path, source)?;
                self.model(path).and_then(|origin| origin.before)
            }
            None => self.files.get(path).and_then(|file| file.new_version().or(file.before)),
        };
        Ok(match model.filter(|model| !model.is_symlink()) {
            Some(model) if model.is_executable() == executable => model.mode,
            Some(model) if executable => model.mode | 0o100 | (model.mode & 0o044) >> 2,
            Some(model) => model.mode & !0o111,
            None => {
                REGULAR
                    | (if executable { 0o777 } else { 0o666 }
                        & !*self.umask.get_or_insert_with(disk::umask))
            }
        })
    }
}
