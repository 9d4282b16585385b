//! The ways in for the targets in `fuzz/`. Each panics if a promise is broken.

use super::memory::{Memory, Tree};
use crate::apply::merge::{Outcome, merge_file, render_diff};
use crate::git::RepoPath;
use crate::repo::entry::{Entry, is_binary};

fn path() -> RepoPath {
    RepoPath::new("f").expect("a plain name")
}

fn applied(patch: &[u8], file: &[u8], base: &[u8]) -> Option<Tree> {
    let [whole, in_pieces] = [false, true].map(|is_large| applied_as(patch, file, base, is_large));
    assert_eq!(whole, in_pieces);
    whole
}

fn applied_as(patch: &[u8], file: &[u8], base: &[u8], is_large: bool) -> Option<Tree> {
    let mut memory = Memory::new(Tree::from([(path(), Entry::plain(file))]));
    memory.all_are_large = is_large;
    memory.blobs.push(base.to_vec());
    if let Err(error) = memory.apply("", patch) {
        let steers_the_terminal = |character: char| character.is_control() && character != '\n';
        assert!(!error.to_string().contains(steers_the_terminal));
        return None;
    }
    Some(memory.current)
}

/// Applies any bytes as a patch to the file `f`.
pub fn apply(patch: &[u8], file: &[u8]) {
    applied(patch, file, b"");
}

/// A rendered diff turns `old` into `new`, and it and the merge cope with any `other` file.
pub fn round_trip(old: &[u8], new: &[u8], other: &[u8]) {
    let [base, theirs, ours] = [old, new, other].map(|bytes| Some(Entry::plain(bytes)));
    let (base, theirs, ours) = (base.as_ref(), theirs.as_ref(), ours.as_ref());
    let prose = RepoPath::new("f.md").expect("a plain name");
    let _ = merge_file(&prose, base, ours, theirs);
    assert_eq!(merge_file(&prose, base, ours, base), Outcome::Keep);

    if old == new || is_binary(old) || is_binary(new) {
        return;
    }
    let mut rendered = Vec::new();
    render_diff(&path(), base, theirs, &mut rendered);
    let id = crate::git::blob::ObjectFormat::Sha1.id(old);
    let header = format!("diff --git a/f b/f\nindex {id}..\n");
    let patch = [header.as_bytes(), &rendered[b"diff --git a/f b/f\n".len()..]].concat();
    let result = applied(&patch, old, b"").expect("a diff fits the file that it was made from");
    assert_eq!(result.get(&path()), theirs);
    applied(&patch, other, b"");
    applied(&patch, other, old);
}
