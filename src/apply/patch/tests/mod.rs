mod against_git;
mod bytes;
mod conversion;
mod diffs;
mod envelope;
mod json;
mod limits;
mod merging;
mod repository;
mod shortcuts;

use super::memory::{Memory, Tree};
use crate::git::RepoPath;
use crate::repo::entry::{Entry, Kind};
use crate::{Error, ErrorKind, Result};

const EXECUTABLE: Kind = Kind::File { executable: true };

fn path(name: impl AsRef<[u8]>) -> RepoPath {
    RepoPath::new(name).unwrap()
}

fn tree(files: &[(&str, &str)]) -> Tree {
    files.iter().map(|(name, text)| (path(name), Entry::plain(*text))).collect()
}

fn apply(before: Tree, patch: impl AsRef<[u8]>) -> Result<Tree> {
    let mut memory = Memory::new(before);
    memory.apply("", patch.as_ref())?;
    Ok(memory.current)
}

/// Applies a patch to the one file `f`.
fn edit(content: impl AsRef<[u8]>, patch: impl AsRef<[u8]>) -> Result<Vec<u8>> {
    let before = Tree::from([(path("f"), Entry::plain(content.as_ref()))]);
    Ok(apply(before, patch)?.remove(&path("f")).unwrap().bytes)
}

#[track_caller]
fn assert_edit(content: impl AsRef<[u8]>, patch: impl AsRef<[u8]>, expected: impl AsRef<[u8]>) {
    let shown = patch.as_ref().escape_ascii();
    let edited = edit(content, &patch).unwrap_or_else(|error| panic!("{error}\n{shown}"));
    assert_eq!(Entry::plain(edited), Entry::plain(expected.as_ref()), "{shown}");
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T>, kind: ErrorKind, words: &str) -> Error {
    let error = result.unwrap_err();
    assert!(error.to_string().contains(words), "{error}");
    assert_eq!(error.kind(), kind, "{error}");
    assert!(!error.hint().is_empty());
    error
}

fn diff(hunks: &str) -> String {
    format!("--- a/f\n+++ b/f\n{hunks}")
}

fn envelope(changes: &str) -> String {
    format!("*** Begin Patch\n{changes}*** End Patch\n")
}

fn update(chunks: &str) -> String {
    envelope(&format!("*** Update File: f\n{chunks}"))
}

fn edits(list: &str) -> String {
    format!("{{\"edits\":[{list}]}}\n")
}

fn replace(old: &str, new: &str) -> String {
    edits(&serde_json::json!({"op": "replace", "path": "f", "old": old, "new": new}).to_string())
}

/// One word a line.
fn lines(words: &str) -> String {
    words.split(' ').flat_map(|word| [word, "\n"]).collect()
}

fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    [0xfeff].into_iter().chain(text.encode_utf16()).flat_map(to_bytes).collect()
}
