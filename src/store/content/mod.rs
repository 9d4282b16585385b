//! Saved content: each distinct file's bytes once, in `content/`, under their BLAKE3 hash.
//!
//! | File | Holds |
//! |---|---|
//! | `HASH` | The bytes as they are: small files, and all that format 1 stored |
//! | `HASH.zst` | One zstd frame |
//! | `HASH.zst` that starts with a skippable frame | A *delta*. That frame holds the hash of its base, and the next was compressed with the base as its prefix. |
//!
//! A base is never a delta, so a version takes at most two files to read. Every read checks the
//! hash, and nothing is trusted for its name. A [`Batch`] adds content, and a [`Pin`] keeps `gc`
//! away until a record names it.

mod batch;
mod pin;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read, Seek as _};
use std::path::{Path, PathBuf};

use zstd::zstd_safe;

pub(crate) use self::batch::{BASES, Batch};
pub(crate) use self::pin::Pin;
use crate::repo::state::State;
use crate::repo::version::Hash;
use crate::sys::host;
use crate::{Error, ErrorKind, Result, printable};

pub(crate) const FOLDER: &str = "content";
/// A delta and its base are held in memory, so larger files are only compressed.
const LARGEST_DELTA: u64 = 32 << 20;
/// The magic number of a skippable frame, and its length.
const DELTA_HEADER: [u8; 8] = [0x50, 0x2a, 0x4d, 0x18, 32, 0, 0, 0];

fn plain_path(state: &State, hash: &Hash) -> PathBuf {
    state.path().join(FOLDER).join(blake3::Hash::from(*hash).to_hex().as_str())
}

fn compressed_path(state: &State, hash: &Hash) -> PathBuf {
    plain_path(state, hash).with_extension("zst")
}

/// The file that holds this content, whole or damaged.
pub(crate) fn find(state: &State, hash: &Hash) -> Option<PathBuf> {
    [compressed_path(state, hash), plain_path(state, hash)].into_iter().find(|file| file.exists())
}

/// The bytes as a stream. Its last read fails if they are not the ones that were saved.
pub(crate) fn open(state: &State, hash: &Hash) -> Result<impl Read + use<>> {
    open_checked(state, hash).map_err(|error| failure(state, hash, error))
}

pub(crate) fn read(state: &State, hash: &Hash) -> Result<Vec<u8>> {
    LastBase::default().read(state, hash)
}

/// Spares a reader of many versions of one file from expanding their base for each.
#[derive(Default)]
pub(crate) struct LastBase(Option<(Hash, Vec<u8>)>);

impl LastBase {
    pub(crate) fn read(&mut self, state: &State, hash: &Hash) -> Result<Vec<u8>> {
        let read = self.open(state, hash).and_then(|source| match source {
            Source::Expanded(bytes) => Ok(bytes),
            Source::Stream(mut stream) => {
                let mut bytes = Vec::new();
                stream.read_to_end(&mut bytes).map(|_| bytes)
            }
        });
        let check =
            |bytes: Vec<u8>| if blake3::hash(&bytes) == *hash { Ok(bytes) } else { Err(damaged()) };
        read.and_then(check).map_err(|error| failure(state, hash, error))
    }

    fn open(&mut self, state: &State, hash: &Hash) -> io::Result<Source> {
        let mut file = match File::open(compressed_path(state, hash)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Ok(Source::Stream(Box::new(File::open(plain_path(state, hash))?)));
            }
            file => file?,
        };
        let Some(wanted) = base_of(&mut file) else {
            return Ok(Source::Stream(Box::new(
                file.rewind().and_then(|()| zstd::Decoder::new(file))?,
            )));
        };
        let base = match self.0.take().filter(|(last, _)| *last == wanted) {
            Some((_, base)) => base,
            None => read_base(state, &wanted)?,
        };
        expand(&mut file, &self.0.insert((wanted, base)).1).map(Source::Expanded)
    }
}

/// Content that has not been checked yet.
enum Source {
    Expanded(Vec<u8>),
    Stream(Box<dyn Read>),
}

/// Fails unless the content is there and whole.
pub(crate) fn verify(state: &State, hash: &Hash) -> Result<()> {
    copy(state, hash, &mut io::sink())
}

/// The bytes in a temporary file, for Git to read.
pub(crate) fn extract(state: &State, hash: &Hash) -> Result<tempfile::NamedTempFile> {
    let file =
        tempfile::Builder::new().prefix(crate::sys::atomic::TEMP_PREFIX).tempfile_in(state.path());
    let mut file = file.map_err(|error| Error::state(state.path(), error))?;
    copy(state, hash, &mut file)?;
    file.rewind().map_err(|error| Error::state(state.path(), error))?;
    Ok(file)
}

/// Whether its files exist and have not been written since `time`, as [`host::file_time`] gives it.
pub(crate) fn is_untouched_since(state: &State, hash: &Hash, time: i128) -> bool {
    let is_old = |path: &Path| path.metadata().is_ok_and(|file| host::change_time(&file) < time);
    match File::open(compressed_path(state, hash)) {
        Ok(mut file) => {
            let base = base_of(&mut file).map(|base| compressed_path(state, &base));
            is_old(&compressed_path(state, hash)) && base.is_none_or(|base| is_old(&base))
        }
        Err(_) => is_old(&plain_path(state, hash)),
    }
}

/// What one saved content takes.
#[derive(Clone, Copy, Default)]
pub(crate) struct Stored {
    pub(crate) bytes: u64,
    /// The content that it cannot be read without.
    pub(crate) base: Option<Hash>,
}

pub(crate) fn list(state: &State) -> Result<HashMap<Hash, Stored>> {
    let (folder, mut all) = (state.path().join(FOLDER), HashMap::<Hash, Stored>::new());
    let entries = match fs::read_dir(&folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(all),
        entries => entries.map_err(|error| Error::io("read", &folder, error))?,
    };
    for entry in entries {
        let path = entry.map_err(|error| Error::io("read", &folder, error))?.path();
        let stem = path.file_stem().unwrap_or_default().as_encoded_bytes();
        let (Ok(hash), Ok(file)) = (blake3::Hash::from_hex(stem), path.metadata()) else {
            continue;
        };
        let stored = all.entry(hash.into()).or_default();
        stored.bytes += file.len();
        if path.extension().is_some() {
            // A delta that cannot be opened may need any base, so nothing may be removed.
            let file = File::open(&path).map_err(|error| Error::io("read", &path, error));
            stored.base = base_of(&mut file?);
        }
    }
    Ok(all)
}

/// The caller holds [`Pin::exclude`].
pub(crate) fn remove(state: &State, hash: &Hash) -> Result<()> {
    for path in [compressed_path(state, hash), plain_path(state, hash)] {
        match fs::remove_file(&path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                return Err(Error::state(&path, error));
            }
            _ => {}
        }
    }
    Ok(())
}

fn copy(state: &State, hash: &Hash, to: &mut impl io::Write) -> Result<()> {
    let copied = open_checked(state, hash).and_then(|mut content| io::copy(&mut content, to));
    copied.map(drop).map_err(|error| failure(state, hash, error))
}

fn open_checked(state: &State, hash: &Hash) -> io::Result<Checked> {
    let source = match LastBase::default().open(state, hash)? {
        Source::Expanded(bytes) => Box::new(io::Cursor::new(bytes)),
        Source::Stream(stream) => stream,
    };
    Ok(Checked { source, hasher: blake3::Hasher::new(), expected: *hash })
}

/// Reads past a delta's header. `None` for a file that has none.
fn base_of(file: &mut File) -> Option<Hash> {
    let mut start = [0; DELTA_HEADER.len() + size_of::<Hash>()];
    file.read_exact(&mut start).ok()?;
    start.strip_prefix(&DELTA_HEADER)?.try_into().ok()
}

/// Not checked by itself: damage that matters shows in the hash of what is made from it.
fn read_base(state: &State, hash: &Hash) -> io::Result<Vec<u8>> {
    match File::open(compressed_path(state, hash)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Err(damaged()),
        file => expand(&mut file?, &[]),
    }
}

/// Decompresses the rest of `file`, which is one frame that states its size.
fn expand(file: &mut File, prefix: &[u8]) -> io::Result<Vec<u8>> {
    let mut frame = Vec::with_capacity(file.metadata()?.len().min(LARGEST_DELTA) as usize);
    file.take(2 * LARGEST_DELTA).read_to_end(&mut frame)?;
    let size = zstd_safe::get_frame_content_size(&frame).ok().flatten();
    let size = size.filter(|&size| size <= LARGEST_DELTA).ok_or_else(damaged)?;
    let (mut context, mut bytes) = (zstd_safe::DCtx::create(), Vec::with_capacity(size as usize));
    let expanded = context.ref_prefix(prefix).and_then(|_| context.decompress(&mut bytes, &frame));
    expanded.map(|_| bytes).map_err(|_| damaged())
}

struct Checked {
    source: Box<dyn Read>,
    hasher: blake3::Hasher,
    expected: Hash,
}

impl Read for Checked {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.source.read(buffer)?;
        self.hasher.update(&buffer[..length]);
        let has_ended = length == 0 && !buffer.is_empty();
        if has_ended && self.hasher.finalize() != self.expected {
            Err(damaged())
        } else {
            Ok(length)
        }
    }
}

fn damaged() -> io::Error {
    io::ErrorKind::InvalidData.into()
}

/// An error that does not come from the system comes from the file's bytes.
fn failure(state: &State, hash: &Hash, error: io::Error) -> Error {
    let path = find(state, hash).unwrap_or_else(|| plain_path(state, hash));
    if error.raw_os_error().is_some() {
        return Error::io("read the saved content", &path, error);
    }
    Error::new(
        ErrorKind::Io,
        format!("the saved content {} is damaged", printable::path(path)),
        "See `interlock checkpoint list` and `interlock kept list` for other versions, and check the disk with `interlock doctor`.",
    )
}
