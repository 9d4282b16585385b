//! Collects a change: what each file was when it was read, and what it is to become.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Read};

use super::files::{Files, Tracked, Traits};
use super::record::{APPLYING, Effect};
use super::spool::Spool;
use crate::apply::content::{Entry, Kind};
use crate::barrier::Section;
use crate::repo::site::Site;
use crate::repo::version::{REGULAR, SYMLINK, Version};
use crate::store::operation::{Change, Id};
use crate::sys::disk;
use crate::{Error, ErrorKind, Result, printable};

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

pub(crate) struct Draft<'a> {
    pub(super) site: &'a Site,
    pub(super) section: &'a Section<'a>,
    pub(super) id: Id,
    pub(super) spool: Spool<'a>,
    pub(super) files: Files,
    pub(super) offers: Vec<(Vec<u8>, Version, u64)>,
    pub(super) effects: Vec<(Effect, Vec<u8>)>,
    /// A file that differed between two readings.
    pub(super) overtaken: Option<Vec<u8>>,
    /// For each renamed file, the path where it was before this draft.
    pub(crate) origins: BTreeMap<Vec<u8>, Vec<u8>>,
    /// The removed paths, by their spelling in lower case.
    pub(super) removed: HashMap<String, Vec<u8>>,
    pub(super) real_folders: HashMap<Vec<u8>, bool>,
    pub(super) last_read: Option<Vec<u8>>,
    umask: Option<u32>,
}

impl<'a> Draft<'a> {
    /// `section` must hold the locks of every path that is given to this draft.
    pub(crate) fn begin(site: &'a Site, section: &'a Section<'a>) -> Result<Self> {
        let id = Id::new();
        let folder = site.own.create_folder(APPLYING)?.join(format!("{id}-{:x}", section.key()));
        let spool =
            Spool::create(site, folder).map_err(|error| Error::state(site.own.path(), error))?;
        Ok(Self {
            site,
            section,
            id,
            spool,
            files: Files::default(),
            offers: Vec::new(),
            effects: Vec::new(),
            overtaken: None,
            origins: BTreeMap::new(),
            removed: HashMap::new(),
            real_folders: HashMap::new(),
            last_read: None,
            umask: None,
        })
    }

    /// Saves growing a long list, which would leave its old copies behind in the heap.
    pub(crate) fn make_room_for(&mut self, files: usize) {
        self.files.list.reserve_exact(files);
    }

    pub(crate) fn id(&self) -> Id {
        self.id
    }

    pub(crate) fn section(&self) -> &'a Section<'a> {
        self.section
    }

    pub(crate) fn site(&self) -> &'a Site {
        self.site
    }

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
        self.leave(path, Some(version), offset);
        Ok(version)
    }

    pub(crate) fn remove(&mut self, path: &[u8]) -> Result<()> {
        self.version(path)?;
        self.leave(path, None, 0);
        self.removed.insert(lower_case(path), path.to_vec());
        Ok(())
    }

    fn leave(&mut self, path: &[u8], version: Option<Version>, offset: u64) {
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

    /// What the new file at `path` has to take over.
    pub(super) fn traits(&self, path: &[u8]) -> Option<&Traits> {
        self.model(path)?.traits.as_deref()
    }

    fn model(&self, path: &[u8]) -> Option<&Tracked> {
        self.files.get(self.origins.get(path).map_or(path, Vec::as_slice))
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

    pub(crate) fn also(&mut self, effect: Effect, content: Vec<u8>) {
        self.effects.push((effect, content));
    }

    /// What would change, in the order of the paths.
    pub(crate) fn changes(&self) -> Vec<Change> {
        let change = |file: &Tracked| Change {
            path: file.path.clone(),
            before: file.before,
            after: file.new_version(),
        };
        let changed = self.files.list.iter().filter(|file| file.is_changed());
        let mut changes: Vec<Change> = changed.map(change).collect();
        changes.sort_unstable_by(|one, other| one.path.cmp(&other.path));
        changes
    }

    /// The paths of [`changes`](Self::changes), in any order.
    pub(crate) fn changed_paths(&self) -> impl Iterator<Item = &[u8]> {
        self.files.list.iter().filter(|file| file.is_changed()).map(|file| &file.path[..])
    }

    pub(super) fn unwritable(&self, error: io::Error) -> Error {
        Error::state(self.site.own.path(), error)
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

pub(super) fn lower_case(path: &[u8]) -> String {
    String::from_utf8_lossy(path).to_lowercase()
}

pub(super) fn parent(path: &[u8]) -> &[u8] {
    &path[..memchr::memrchr(b'/', path).unwrap_or(0)]
}

pub(super) fn refusal(path: &[u8], problem: &str, hint: &str) -> Error {
    Error::new(
        ErrorKind::Invalid,
        format!("{} {problem}; nothing was written", printable::text(path)),
        hint,
    )
}
