//! A quick look into the index file, which spares starting a Git that would load all of it.
//!
//! It can only rule something out. For any index that it does not fully understand it says "maybe",
//! and the caller asks Git.

use std::path::Path;
use std::{fs, io};

/// Whether an entry may be marked assume-unchanged or skip-worktree.
pub(super) fn may_hide_files(index: &Path) -> bool {
    const ASSUME_UNCHANGED_OR_EXTENDED: u16 = 0xc000;
    may_have(index, |_, flags| flags & ASSUME_UNCHANGED_OR_EXTENDED != 0)
}

/// Whether the index may have a path that `is_wanted` holds for.
pub(super) fn may_list(index: &Path, is_wanted: impl Fn(&[u8]) -> bool) -> bool {
    may_have(index, |path, _| is_wanted(path))
}

fn may_have(index: &Path, is_wanted: impl Fn(&[u8], u16) -> bool) -> bool {
    const SHA1_AND_SHA256: [usize; 2] = [20, 32];
    match fs::read(index) {
        Ok(bytes) => !SHA1_AND_SHA256
            .into_iter()
            .any(|id_size| lacks(&bytes, id_size, &is_wanted) == Some(true)),
        Err(error) => error.kind() != io::ErrorKind::NotFound,
    }
}

/// `None` for an index that is not a whole one of version 2 or 3 with ids of this size.
fn lacks(index: &[u8], id_size: usize, is_wanted: impl Fn(&[u8], u16) -> bool) -> Option<bool> {
    const STAT_SIZE: usize = 40;
    const EXTENDED: u16 = 0x4000;
    let [b'D', b'I', b'R', b'C', 0, 0, 0, 2 | 3, rest @ ..] = index else { return None };
    let (count, mut rest) = rest.split_first_chunk()?;
    for _ in 0..u32::from_be_bytes(*count) {
        let flags = u16::from_be_bytes(*rest.get(STAT_SIZE + id_size..)?.first_chunk()?);
        let start = STAT_SIZE + id_size + if flags & EXTENDED == 0 { 2 } else { 4 };
        let length = usize::from(flags & 0xfff);
        let name = rest.get(start..)?;
        if memchr::memchr(0, name)? != length {
            return None;
        }
        if is_wanted(&name[..length], flags) {
            return Some(false);
        }
        // Each entry is padded with one to eight NULs, to a multiple of eight bytes.
        rest = rest.get((start + length + 8) & !7..)?;
    }
    // The `link` extension says that more entries are in a shared index.
    memchr::memmem::find(rest, b"link").is_none().then_some(true)
}
