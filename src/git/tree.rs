//! Reading, comparing and writing trees.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, BufRead as _, BufReader, Write as _};

use super::command::fields;
use super::{IndexEntry, ObjectId, RepoPath, Repository};
use crate::{Error, ErrorKind, Result, printable};

const TREE: u32 = 0o040_000;

/// A path's entry in two trees.
#[derive(Clone, Debug)]
pub(crate) struct TreeChange {
    pub(crate) path: RepoPath,
    pub(crate) old: Option<IndexEntry>,
    pub(crate) new: Option<IndexEntry>,
}

/// The entries of each folder by name, for the folders that a change touches.
type Folders = BTreeMap<Vec<u8>, BTreeMap<Vec<u8>, IndexEntry>>;

impl Repository {
    /// Every file of a commit. No commit has none.
    pub(crate) fn tree(&self, commit: Option<&ObjectId>) -> Result<HashMap<RepoPath, IndexEntry>> {
        let Some(commit) = commit else { return Ok(HashMap::new()) };
        let listing = self.command("ls-tree -r -z --full-tree").arg(commit).output()?;
        Ok(parse_listing(&listing).collect())
    }

    /// What HEAD has at those of these paths that are files there.
    pub(crate) fn entries_of_head(&self, paths: &[&[u8]]) -> Result<HashMap<RepoPath, IndexEntry>> {
        self.entries_of("HEAD", paths)
    }

    /// The same for any commit. One that Git lacks has no files.
    pub(crate) fn entries_of(
        &self,
        commit: &str,
        paths: &[&[u8]],
    ) -> Result<HashMap<RepoPath, IndexEntry>> {
        let mut entries = HashMap::new();
        for paths in paths.chunks(500) {
            let question = self.command("--literal-pathspecs ls-tree -z --full-tree");
            match question.args([commit, "--"]).args(paths).output() {
                Err(_) if self.resolve(format!("{commit}^{{commit}}"))?.is_none() => break,
                listing => entries.extend(parse_listing(&listing?)),
            }
        }
        entries.retain(|_, entry| entry.mode != TREE && !entry.is_submodule());
        Ok(entries)
    }

    /// Whether `tree` has a file or a folder at any of these paths.
    pub(crate) fn has_any(&self, tree: &ObjectId, paths: &[&RepoPath]) -> Result<bool> {
        for paths in paths.chunks(500) {
            let question =
                self.command("--literal-pathspecs ls-tree --full-tree").arg(tree).arg("--");
            if !question
                .args(paths.iter().map(|path| path.strip_suffix(b"/").unwrap_or(path)))
                .output()?
                .is_empty()
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The files that differ between two trees or commits. Without `old`, all are new.
    pub(crate) fn changes(
        &self,
        old: Option<&ObjectId>,
        new: &ObjectId,
    ) -> Result<Vec<TreeChange>> {
        let Some(old) = old else {
            let added = |(path, entry)| TreeChange { path, old: None, new: Some(entry) };
            return Ok(self.tree(Some(new))?.into_iter().map(added).collect());
        };
        self.changes_between(old, new)
    }

    /// The same, for any two revisions.
    pub(crate) fn changes_between(
        &self,
        old: impl AsRef<[u8]>,
        new: impl AsRef<[u8]>,
    ) -> Result<Vec<TreeChange>> {
        // A submodule's new commit is a change, whatever the settings hide from people.
        let diff = self.command(
            "diff-tree -r -z --no-renames --no-abbrev --ignore-submodules=none --end-of-options",
        );
        Ok(parse_raw(&diff.arg(old).arg(new).arg("--").output()?).unwrap_or_default())
    }

    /// Stores the tree of `parent` with these changes. It uses no index, so the work depends on the
    /// change and not on the size of the repository.
    pub(crate) fn write_tree(
        &self,
        parent: Option<&ObjectId>,
        changes: &[TreeChange],
    ) -> Result<ObjectId> {
        let mut folders = Folders::from([(Vec::new(), BTreeMap::new())]);
        for TreeChange { path, .. } in changes {
            for end in memchr::memchr_iter(b'/', path) {
                folders.insert(path[..end].to_vec(), BTreeMap::new());
            }
        }
        if let Some(parent) = parent {
            self.fill(&mut folders, parent)?;
        }
        for TreeChange { path, new, .. } in changes {
            put(&mut folders, path, new.clone());
        }

        let failure = |error| Error::io("write a tree with", self.program(), error);
        self.command("mktree -z --batch --missing").converse(|input, output| {
            let mut input = input.ok_or_else(|| failure(io::ErrorKind::BrokenPipe.into()))?;
            let mut answers = BufReader::new(output).split(b'\n');
            fold(folders, |entries| {
                let lines: Vec<u8> = entries.iter().flat_map(mktree_line).chain([0]).collect();
                input.write_all(&lines).map_err(failure)?;
                let id = answers.next().unwrap_or_else(|| Err(io::ErrorKind::UnexpectedEof.into()));
                Ok(ObjectId::printed(&id.map_err(failure)?))
            })
        })
    }

    /// Gives each of the folders the entries that it has in `commit`.
    fn fill(&self, folders: &mut Folders, commit: &ObjectId) -> Result<()> {
        let pathspec = |folder: &Vec<u8>| match &folder[..] {
            [] => b".".to_vec(),
            folder => [folder, b"/"].concat(),
        };
        let pathspecs: Vec<Vec<u8>> = folders.keys().map(pathspec).collect();
        for pathspecs in pathspecs.chunks(500) {
            let question = self.command("--literal-pathspecs ls-tree -t -z").arg(commit).arg("--");
            for (path, entry) in parse_listing(&question.args(pathspecs).output()?) {
                put(folders, &path, Some(entry));
            }
        }
        Ok(())
    }
}

/// Reads a diff in Git's raw format. `None` if it has a path in conflict.
pub(super) fn parse_raw(listing: &[u8]) -> Option<Vec<TreeChange>> {
    let fields: Vec<&[u8]> = fields(listing).collect();
    fields.as_chunks().0.iter().map(|[facts, path]| parse_change(facts, path)).collect()
}

pub(super) fn parse_change(facts: &[u8], path: &[u8]) -> Option<TreeChange> {
    let facts: Vec<&[u8]> = facts.strip_prefix(b":")?.split(|&byte| byte == b' ').collect();
    let [old_mode, new_mode, old_id, new_id, letter] = facts[..] else { return None };
    (letter != b"U").then(|| TreeChange {
        path: RepoPath::recorded(path),
        old: IndexEntry::parse(old_mode, old_id, 0),
        new: IndexEntry::parse(new_mode, new_id, 0),
    })
}

fn parse_listing(listing: &[u8]) -> impl Iterator<Item = (RepoPath, IndexEntry)> {
    fields(listing).filter_map(|line| {
        let (facts, path) = line.split_at(memchr::memchr(b'\t', line)?);
        let mut facts = facts.split(|&byte| byte == b' ');
        Some((RepoPath::recorded(&path[1..]), IndexEntry::parse(facts.next()?, facts.nth(1)?, 0)?))
    })
}

fn mktree_line((name, entry): (&Vec<u8>, &IndexEntry)) -> Vec<u8> {
    let kind = match entry.mode {
        TREE => "tree",
        _ if entry.is_submodule() => "commit",
        _ => "blob",
    };
    [format!("{:06o} {kind} {}\t", entry.mode, entry.oid).as_bytes(), name, b"\0"].concat()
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
    mut make: impl FnMut(&BTreeMap<Vec<u8>, IndexEntry>) -> Result<ObjectId>,
) -> Result<ObjectId> {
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
