//! One state of one file, known by its content.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind as Io, Read};
use std::os::unix::ffi::OsStringExt as _;
use std::os::unix::fs::MetadataExt as _;
use std::path::Path;

use borsh::{BorshDeserialize, BorshSerialize};

use crate::sys::disk;

/// BLAKE3 of a file's bytes, or of a symlink's target.
pub(crate) type Hash = [u8; 32];

pub(crate) const REGULAR: u32 = 0o100_000;
pub(crate) const SYMLINK: u32 = 0o120_777;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, BorshSerialize, BorshDeserialize)]
pub(crate) struct Version {
    /// As in `st_mode`: the type and all permission bits.
    pub(crate) mode: u32,
    pub(crate) size: u64,
    pub(crate) hash: Hash,
}

impl Version {
    pub(crate) fn of(mode: u32, bytes: &[u8]) -> Self {
        Self { mode, size: bytes.len() as u64, hash: blake3::hash(bytes).into() }
    }

    pub(crate) fn is_symlink(&self) -> bool {
        self.mode == SYMLINK
    }

    pub(crate) fn is_executable(&self) -> bool {
        !self.is_symlink() && self.mode & 0o100 != 0
    }

    pub(crate) fn has_content_of(&self, other: &Self) -> bool {
        self.hash == other.hash && self.is_symlink() == other.is_symlink()
    }

    pub(crate) fn hex(&self) -> String {
        blake3::Hash::from(self.hash).to_hex().to_string()
    }
}

/// Whether two versions are the same, as far as Git can tell. `None` is no file.
pub(crate) fn is_alike(one: Option<Version>, other: Option<Version>) -> bool {
    let essence = |version: Version| (version.hash, version.is_executable(), version.is_symlink());
    one.map(essence) == other.map(essence)
}

/// What is at a path. Symlinks are not followed.
pub(crate) enum Found {
    Nothing,
    File(File, Metadata),
    Symlink(Vec<u8>),
    Folder,
    /// A pipe, socket or device.
    Special,
}

impl Found {
    pub(crate) fn at(path: &Path) -> io::Result<Self> {
        let file = match disk::open(path) {
            Ok(file) => file,
            Err(error) if matches!(error.kind(), Io::NotFound | Io::NotADirectory) => {
                return Ok(Self::Nothing);
            }
            Err(error) if error.raw_os_error() == Some(libc::ELOOP) => {
                return Ok(Self::Symlink(fs::read_link(path)?.into_os_string().into_vec()));
            }
            // A socket gives the first on Linux, and the second on macOS.
            Err(error) if matches!(error.raw_os_error(), Some(libc::ENXIO | libc::EOPNOTSUPP)) => {
                return Ok(Self::Special);
            }
            Err(error) => return Err(error),
        };
        let metadata = file.metadata()?;
        Ok(match metadata.file_type() {
            kind if kind.is_file() => Self::File(file, metadata),
            kind if kind.is_dir() => Self::Folder,
            _ => Self::Special,
        })
    }

    /// Reads it once, in pieces. `None` for what is neither a file nor a symlink.
    pub(crate) fn stream(
        &self,
        mut consume: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<Option<Version>> {
        match self {
            Self::File(file, metadata) => {
                pour(file, metadata.len(), metadata.mode(), consume).map(Some)
            }
            Self::Symlink(target) => consume(target).map(|()| Some(Version::of(SYMLINK, target))),
            Self::Nothing | Self::Folder | Self::Special => Ok(None),
        }
    }

    pub(crate) fn version(&self) -> io::Result<Option<Version>> {
        self.stream(|_| Ok(()))
    }

    pub(crate) fn read(&self) -> io::Result<Option<(Version, Vec<u8>)>> {
        let mut bytes = Vec::new();
        if let Self::File(_, metadata) = self {
            bytes.try_reserve_exact(metadata.len() as usize)?;
        }
        let version = self.stream(|piece| io::Write::write_all(&mut bytes, piece))?;
        Ok(version.map(|version| (version, bytes)))
    }
}

/// Hands all of `source` to `consume`, and says what it was. `likely_size` only sizes the buffer.
pub(crate) fn pour(
    mut source: impl Read,
    likely_size: u64,
    mode: u32,
    mut consume: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<Version> {
    let mut buffer = vec![0; likely_size.saturating_add(1).clamp(512, 1 << 18) as usize];
    let mut hasher = blake3::Hasher::new();
    loop {
        match source.read(&mut buffer) {
            Ok(0) => {
                return Ok(Version { mode, size: hasher.count(), hash: hasher.finalize().into() });
            }
            Ok(length) => {
                hasher.update(&buffer[..length]);
                consume(&buffer[..length])?;
            }
            Err(error) if error.kind() == Io::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}
