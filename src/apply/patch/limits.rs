//! The limits on the size of a patch.

use crate::{Error, ErrorKind, Result};

/// A patch may not be larger than this, nor unpack to more.
pub(crate) const MAX_PATCH_BYTES: usize = 2 << 30;
const MAX_CHANGES: usize = 250_000;

fn past_limit(what: &str) -> Error {
    Error::new(
        ErrorKind::Invalid,
        format!("the patch is past a limit: {what}"),
        "Split it into smaller patches.",
    )
}

pub(super) fn check_size(bytes: usize) -> Result<()> {
    match bytes {
        ..=MAX_PATCH_BYTES => Ok(()),
        _ => Err(past_limit("it holds or unpacks to more than 2 GiB")),
    }
}

pub(super) fn check_count(changes: usize) -> Result<()> {
    match changes {
        ..=MAX_CHANGES => Ok(()),
        _ => Err(past_limit("it changes more than 250,000 files")),
    }
}
