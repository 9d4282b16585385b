//! Merges whole files by their lines, as Git's attributes allow.

use super::{Outcome, merge_file};
use crate::Result;
use crate::git::{Conversions, RepoPath};
use crate::repo::entry::Entry;

/// The file that has both sides' changes. `None` inside is no file.
pub(crate) enum Merged {
    Clean(Option<Entry>),
    Overlap,
}

/// Makes their change since `base` to ours, unless the `merge` attribute of `path` forbids mixing them.
pub(crate) fn merge_path(
    conversions: &mut Conversions,
    path: &RepoPath,
    [base, ours, theirs]: [Option<&Entry>; 3],
) -> Result<Merged> {
    if mixes_content(base, ours, theirs) && !conversions.of(path)?.merges_by_line() {
        return Ok(Merged::Overlap);
    }
    Ok(merge_lines([base, ours, theirs]))
}

/// The same, whatever the attributes say.
pub(crate) fn merge_lines([base, ours, theirs]: [Option<&Entry>; 3]) -> Merged {
    if base == ours {
        return Merged::Clean(theirs.cloned());
    }
    // A name without an extension is never merged by words.
    match merge_file(&RepoPath::recorded(b"lines"), base, ours, theirs) {
        Outcome::Keep => Merged::Clean(ours.cloned()),
        Outcome::Take(entry) => Merged::Clean(Some(entry)),
        Outcome::Delete => Merged::Clean(None),
        Outcome::Conflict => Merged::Overlap,
    }
}

/// Whether both sides have changed the content, and not in the same way.
pub(crate) fn mixes_content(
    base: Option<&Entry>,
    ours: Option<&Entry>,
    theirs: Option<&Entry>,
) -> bool {
    let [base, ours, theirs] = [base, ours, theirs].map(|file| file.map(|file| &file.bytes));
    base != ours && base != theirs && ours != theirs
}
