//! Lists a folder of the working tree without Git. A folder's path is empty, or ends in a slash.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt as _;
use std::path::Path;

use super::discover::is_checkout_top;

/// The entries of one ignored folder that is saved around a command, and of all.
pub(crate) const MOST_IGNORED: [usize; 2] = [1000, 5000];

/// Each with whether it is a folder.
pub(crate) fn entries(top: &Path, folder: &[u8]) -> impl Iterator<Item = (Vec<u8>, bool)> + use<> {
    let (start, entries) = (folder.to_vec(), fs::read_dir(top.join(OsStr::from_bytes(folder))));
    entries.into_iter().flatten().flatten().filter(|entry| entry.file_name() != ".git").map(
        move |entry| {
            let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
            ([&start[..], entry.file_name().as_bytes()].concat(), is_folder)
        },
    )
}

/// The files and the checkouts in `folder`, unless it has more than `most` entries.
pub(crate) fn files_within(top: &Path, folder: &[u8], mut most: usize) -> Option<Vec<Vec<u8>>> {
    let (mut files, mut unvisited) = (Vec::new(), vec![folder.to_vec()]);
    while let Some(next) = unvisited.pop() {
        if is_checkout_top(&top.join(OsStr::from_bytes(&next))) {
            files.push(next);
            continue;
        }
        for (path, is_folder) in entries(top, &next) {
            most = most.checked_sub(1)?;
            if is_folder { unvisited.push([&path[..], b"/"].concat()) } else { files.push(path) }
        }
    }
    Some(files)
}
