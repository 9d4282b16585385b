//! Adds content to the store.
//!
//! **Invariant:** once [`Batch::commit`] has returned, every version that was added can be read
//! back. A copy that is there already is read to make sure, and a damaged one is replaced.
//!
//! A file gets its name only once it is durable. Of two writers of the same content, a whole copy
//! replaces whatever is there and a delta replaces nothing, so a base never becomes a delta.
//!
//! `bases/` remembers for each path which base its next version should use. That is only advice:
//! a note that is lost or torn costs one whole copy.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read, Seek as _, Write as _};
use std::path::{Path, PathBuf};

use borsh::{BorshDeserialize, BorshSerialize};
use zstd::zstd_safe::{self, CParameter};

use super::{
    DELTA_HEADER, FOLDER, LARGEST_DELTA, compressed_path, find, plain_path, read_base, verify,
};
use crate::repo::state::State;
use crate::repo::version::{Found, Hash, SYMLINK, Version, pour};
use crate::store::frame;
use crate::sys::{self, disk};
use crate::{Error, Result};

pub(crate) const BASES: &str = "bases";
/// A file takes one block of the disk however well it compresses.
const BLOCK: usize = 4096;
/// The fastest ordinary level, since a hook waits for it.
const LEVEL: i32 = 1;

/// Content that becomes part of the store together, with one flush.
pub(crate) struct Batch<'a> {
    state: &'a State,
    drafts: HashMap<Hash, Draft>,
    /// By the path of the file that they are for.
    notes: HashMap<Vec<u8>, BaseNote>,
}

struct Draft {
    file: PathBuf,
    form: Form,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Plain,
    Compressed,
    Delta,
}

#[derive(BorshSerialize, BorshDeserialize)]
struct BaseNote {
    hash: Hash,
    /// The base's compressed size.
    bytes: u64,
    /// The size of all its deltas so far.
    delta_bytes: u64,
}

impl<'a> Batch<'a> {
    pub(crate) fn new(state: &'a State) -> Self {
        Self { state, drafts: HashMap::new(), notes: HashMap::new() }
    }

    /// Adds what was found at `path`. `None` for what is neither a file nor a symlink.
    pub(crate) fn add_found(&mut self, path: &[u8], found: &Found) -> Result<Option<Version>> {
        use std::os::unix::fs::MetadataExt as _;
        let failure = |error| Error::state(self.state.path(), error);
        match found {
            Found::Symlink(target) => self.add_bytes(path, target, SYMLINK).map(Some),
            Found::File(file, metadata) => {
                // A large file is hashed first, because that is faster than compressing it again.
                if metadata.len() > LARGEST_DELTA {
                    let version = found.version().map_err(failure)?;
                    if version.is_some_and(|version| self.has(&version.hash)) {
                        return Ok(version);
                    }
                    (&*file).rewind().map_err(failure)?;
                }
                self.add(path, file, metadata.len(), metadata.mode()).map(Some)
            }
            Found::Nothing | Found::Folder | Found::Special => Ok(None),
        }
    }

    /// Adds all of `source`, which is a version of the file at `path`.
    pub(crate) fn add(
        &mut self,
        path: &[u8],
        mut source: impl Read,
        likely_size: u64,
        mode: u32,
    ) -> Result<Version> {
        let mut start = Vec::new();
        if likely_size <= LARGEST_DELTA {
            start.reserve(likely_size as usize + 1);
            let read = source.by_ref().take(LARGEST_DELTA + 1).read_to_end(&mut start);
            if read.map_err(|error| Error::state(self.state.path(), error))? as u64 <= LARGEST_DELTA
            {
                return self.add_bytes(path, &start, mode);
            }
        }
        let (file, version) = self.write_draft(|draft| {
            let mut encoder = zstd::Encoder::new(draft, LEVEL)?;
            let source = start.chain(source);
            let version = pour(source, likely_size, mode, |piece| encoder.write_all(piece))?;
            encoder.finish().map(|_| version)
        })?;
        self.keep(version.hash, Draft { file, form: Form::Compressed });
        Ok(version)
    }

    pub(crate) fn add_bytes(&mut self, path: &[u8], bytes: &[u8], mode: u32) -> Result<Version> {
        let version = Version::of(mode, bytes);
        if self.has(&version.hash) {
            return Ok(version);
        }
        let encoded = self.encode(path, &version.hash, bytes);
        let (form, encoded) = encoded.map_err(|error| Error::state(self.state.path(), error))?;
        let stored = if form == Form::Plain { bytes } else { &encoded };
        let (file, ()) = self.write_draft(|draft| draft.write_all(stored))?;
        self.keep(version.hash, Draft { file, form });
        Ok(version)
    }

    pub(crate) fn commit(mut self) -> Result<()> {
        if self.drafts.is_empty() {
            return Ok(());
        }
        let publish = || {
            disk::sync_lazily(self.drafts.values().map(|draft| draft.file.clone()))?;
            self.drafts.iter().try_for_each(|(hash, draft)| self.publish(hash, draft))?;
            disk::sync(&[self.state.path().join(FOLDER)])
        };
        publish().map_err(|error| Error::state(self.state.path(), error))?;
        self.drafts.clear();
        for (path, note) in &self.notes {
            let _ = frame::put(self.state, BASES, &note_name(path), note);
        }
        Ok(())
    }

    /// The bytes that are new to the store.
    pub(crate) fn size(&self) -> u64 {
        let files = self.drafts.values().filter_map(|draft| draft.file.metadata().ok());
        files.map(|file| file.len()).sum()
    }

    fn has(&self, hash: &Hash) -> bool {
        self.drafts.contains_key(hash) || verify(self.state, hash).is_ok()
    }

    /// Chooses how to store the bytes. A plain file needs no copy of them.
    fn encode(&mut self, path: &[u8], hash: &Hash, bytes: &[u8]) -> io::Result<(Form, Vec<u8>)> {
        if bytes.len() <= BLOCK && !compressed_path(self.state, hash).exists() {
            return Ok((Form::Plain, Vec::new()));
        }
        // What is there is damaged, and may be the base of other versions.
        let is_repair = find(self.state, hash).is_some();
        if let Some((delta, note)) = (!is_repair).then(|| self.delta(path, bytes)).flatten() {
            self.notes.insert(path.to_vec(), note);
            return Ok((Form::Delta, delta));
        }
        let whole = zstd::bulk::compress(bytes, LEVEL)?;
        let note = BaseNote { hash: *hash, bytes: whole.len() as u64, delta_bytes: 0 };
        self.notes.insert(path.to_vec(), note);
        Ok((Form::Compressed, whole))
    }

    /// `None` where the path has no usable base, or a new base would soon pay for itself.
    fn delta(&self, path: &[u8], bytes: &[u8]) -> Option<(Vec<u8>, BaseNote)> {
        let note = self.state.path().join(BASES).join(note_name(path));
        let note: BaseNote = frame::load(&note).ok()??;
        let base = read_base(self.state, &note.hash).ok()?;
        if blake3::hash(&base) != note.hash || bytes.len() as u64 > LARGEST_DELTA {
            return None;
        }
        let mut frame = Vec::with_capacity(zstd_safe::compress_bound(bytes.len()));
        let mut context = zstd_safe::CCtx::create();
        for parameter in [
            CParameter::CompressionLevel(LEVEL),
            CParameter::WindowLog((base.len() + bytes.len()).next_power_of_two().ilog2()),
            // The fast search must have room for all of the base, or else look only for long matches.
            if base.len() <= 1 << 20 {
                CParameter::HashLog(16)
            } else {
                CParameter::EnableLongDistanceMatching(true)
            },
        ] {
            context.set_parameter(parameter).ok()?;
        }
        context.ref_prefix(&base).ok()?;
        let size = context.compress2(&mut frame, bytes).ok()? as u64;

        // Deltas grow as the file drifts from its base. One within a block cannot get cheaper.
        let delta_bytes = note.delta_bytes + size;
        let pays = size <= BLOCK as u64 || (size < note.bytes / 2 && delta_bytes < 2 * note.bytes);
        let delta = [&DELTA_HEADER[..], &note.hash, &frame].concat();
        pays.then_some((delta, BaseNote { delta_bytes, ..note }))
    }

    fn write_draft<T>(
        &self,
        fill: impl FnOnce(&mut DraftFile<'_>) -> io::Result<T>,
    ) -> Result<(PathBuf, T)> {
        let name = format!("{}{:x}", sys::atomic::TEMP_PREFIX, sys::host::random());
        let path = self.state.create_folder(FOLDER)?.join(name);
        match disk::create(&path, 0o600).and_then(|file| fill(&mut DraftFile(file, &path))) {
            Ok(filled) => {
                sys::fs::give_to_folder_owner(&path);
                Ok((path, filled))
            }
            Err(error) => {
                let _ = fs::remove_file(&path);
                Err(Error::state(self.state.path(), error))
            }
        }
    }

    fn keep(&mut self, hash: Hash, draft: Draft) {
        if let Some(same) = self.drafts.insert(hash, draft) {
            let _ = fs::remove_file(same.file);
        }
    }

    fn publish(&self, hash: &Hash, Draft { file, form }: &Draft) -> io::Result<()> {
        match form {
            Form::Plain => disk::rename(file, &plain_path(self.state, hash)),
            Form::Compressed => disk::rename(file, &compressed_path(self.state, hash)),
            Form::Delta => match disk::rename_new(file, &compressed_path(self.state, hash)) {
                // Another writer has just stored the same content.
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => disk::remove(file),
                placed => placed,
            },
        }
    }
}

impl Drop for Batch<'_> {
    fn drop(&mut self) {
        for draft in self.drafts.values() {
            let _ = fs::remove_file(&draft.file);
        }
    }
}

/// Writes through the fault seam.
struct DraftFile<'a>(File, &'a Path);

impl io::Write for DraftFile<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        disk::write(&self.0, self.1, bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn note_name(path: &[u8]) -> String {
    blake3::hash(path).to_hex()[..32].to_owned()
}
