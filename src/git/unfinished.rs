//! A merge, rebase or the like that has stopped half way.

use std::os::unix::fs::MetadataExt as _;
use std::path::Path;

use crate::store::operation::Mark;

/// The merge, rebase or the like that is under way, and the mark that tells it from any other.
pub(crate) fn unfinished(git_dir: &Path) -> Option<(&'static str, Mark)> {
    let signs = [
        ("rebase-merge", "rebase"),
        ("rebase-apply", "rebase"),
        ("MERGE_HEAD", "merge"),
        ("CHERRY_PICK_HEAD", "cherry-pick"),
        ("REVERT_HEAD", "revert"),
    ];
    signs.into_iter().find_map(|(sign, name)| {
        let found = git_dir.join(sign).metadata().ok()?;
        Some((
            name,
            Mark::Began(
                format!(
                    "{sign} {} {}",
                    found.ino(),
                    crate::repo::state::birth(&found).unwrap_or(0)
                )
                .into_bytes(),
            ),
        ))
    })
}
