//! Writes a commit's tree without an index, so that the work depends on the change and not on the
//! size of the repository.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::{self, BufRead as _, BufReader, Write as _};
use std::os::unix::ffi::OsStrExt as _;
use std::process::Stdio;

use crate::git::command::Launcher;
use crate::git::objects::{self, Difference};
use crate::store::operation::IndexEntry;
use crate::{Error, ErrorKind, Result, printable};

const TREE: u32 = 0o040_000;

type Folders = BTreeMap<Vec<u8>, BTreeMap<Vec<u8>, IndexEntry>>;

/// The tree of `parent` with these changes.
pub(super) fn write(
    git: &Launcher,
    parent: Option<&str>,
    changes: &[Difference],
) -> Result<String> {
    let mut folders = Folders::from([(Vec::new(), BTreeMap::new())]);
    for (path, ..) in changes {
        folders.extend(
            memchr::memchr_iter(b'/', path).map(|end| (path[..end].to_vec(), BTreeMap::new())),
        );
    }
    let listed: Vec<Vec<u8>> = folders
        .keys()
        .map(|folder| if folder.is_empty() { b".".to_vec() } else { [&folder[..], b"/"].concat() })
        .collect();
    for (parent, listed) in
        parent.into_iter().flat_map(|parent| listed.chunks(500).map(move |listed| (parent, listed)))
    {
        let options = ["--literal-pathspecs", "ls-tree", "-t", "-z", parent, "--"].map(OsStr::new);
        let listing = git.feed(
            options.into_iter().chain(listed.iter().map(|folder| OsStr::from_bytes(folder))),
            &[],
        )?;
        objects::parse_tree(&listing)
            .for_each(|(path, entry)| put(&mut folders, &path, Some(entry)));
    }
    for (path, _, entry) in changes {
        put(&mut folders, path, entry.clone());
    }

    let failure = |error| Error::io("write a tree with", &git.program, error);
    let mut command = git.quiet(["mktree", "-z", "--batch", "--missing"]);
    let mut maker = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .map_err(failure)?;
    let (Some(mut input), Some(output)) = (maker.stdin.take(), maker.stdout.take()) else {
        return Err(failure(io::ErrorKind::BrokenPipe.into()));
    };
    let mut answers = BufReader::new(output).lines();
    let root = fold(folders, |entries| {
        let line = |(name, IndexEntry { mode, oid, .. }): (&Vec<u8>, &IndexEntry)| {
            let kind = [(TREE, "tree"), (0o160_000, "commit")]
                .into_iter()
                .find(|(known, _)| known == mode)
                .map_or("blob", |(_, kind)| kind);
            [format!("{mode:06o} {kind} {oid}\t").as_bytes(), name, b"\0"].concat()
        };
        input
            .write_all(&entries.iter().flat_map(line).chain([0]).collect::<Vec<u8>>())
            .map_err(failure)?;
        answers.next().unwrap_or_else(|| Err(io::ErrorKind::UnexpectedEof.into())).map_err(failure)
    });
    drop(input);
    maker.wait().map_err(failure).and(root)
}

fn split(path: &[u8]) -> (&[u8], &[u8]) {
    memchr::memrchr(b'/', path).map_or((&[], path), |slash| (&path[..slash], &path[slash + 1..]))
}

fn put(folders: &mut Folders, path: &[u8], entry: Option<IndexEntry>) {
    let (folder, name) = split(path);
    match (folders.get_mut(folder), entry) {
        (Some(entries), Some(entry)) => drop(entries.insert(name.to_vec(), entry)),
        (Some(entries), None) => drop(entries.remove(name)),
        (None, _) => {}
    }
}

/// Makes each folder's tree, innermost first, and returns the top's.
fn fold(
    mut folders: Folders,
    mut make: impl FnMut(&BTreeMap<Vec<u8>, IndexEntry>) -> Result<String>,
) -> Result<String> {
    while let Some((path, entries)) = folders.pop_last() {
        if path.is_empty() {
            return make(&entries);
        }
        let (parent, name) = split(&path);
        let is_file = folders
            .get(parent)
            .and_then(|entries| entries.get(name))
            .is_some_and(|entry| entry.mode != TREE);
        match (entries.is_empty(), is_file) {
            (true, true) => {}
            (true, false) => put(&mut folders, &path, None),
            (false, false) => put(
                &mut folders,
                &path,
                Some(IndexEntry { mode: TREE, oid: make(&entries)?, stage: 0, saved: None }),
            ),
            (false, true) => return Err(both_file_and_folder(&path)),
        }
    }
    make(&BTreeMap::new())
}

fn both_file_and_folder(path: &[u8]) -> Error {
    let message = format!(
        "{} would be both a file and a folder; nothing was committed",
        printable::text(path)
    );
    Error::new(
        ErrorKind::Conflict,
        message,
        "Name that path too, so that the old one's removal is part of the commit.",
    )
}
