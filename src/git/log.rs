//! Commits with their authors, messages and changes.

use bstr::ByteSlice as _;

use super::command::fields;
use super::{ObjectId, RefName, Repository, TreeChange, tree};
use crate::Result;

pub(crate) struct Commit {
    pub(crate) id: ObjectId,
    pub(crate) tree: ObjectId,
    pub(crate) parents: Vec<ObjectId>,
    pub(crate) author: Author,
    pub(crate) message: Vec<u8>,
    /// Against its first parent.
    pub(crate) changes: Vec<TreeChange>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Author {
    pub(crate) name: Vec<u8>,
    pub(crate) email: Vec<u8>,
    /// Seconds and a zone.
    pub(super) date: Vec<u8>,
}

/// Two histories since they parted. Parents come before their children.
#[derive(Default)]
pub(crate) struct Fork {
    pub(crate) left: Vec<Commit>,
    pub(crate) right: Vec<Commit>,
}

impl Commit {
    pub(crate) fn is_merge(&self) -> bool {
        self.parents.len() > 1
    }
}

impl Repository {
    pub(crate) fn fork(&self, left: &ObjectId, right: &ObjectId) -> Result<Fork> {
        self.log(&["--left-right", &format!("{left}...{right}")])
    }

    /// At most the newest `most` first parents from `old` to `new`, oldest first.
    pub(crate) fn mainline(
        &self,
        old: &ObjectId,
        new: &ObjectId,
        most: usize,
    ) -> Result<Vec<Commit>> {
        Ok(self.log(&["--first-parent", &format!("-{most}"), &format!("{old}..{new}")])?.right)
    }

    fn log(&self, selection: &[&str]) -> Result<Fork> {
        let log = self.command(
            "log -z --topo-order --reverse --raw --root --no-abbrev --no-renames --no-relative --no-notes \
             --no-color --no-show-signature --diff-merges=first-parent --ignore-submodules=none --date=raw \
             --encoding=UTF-8",
        );
        let format = "--format=%m %H %T %P%n%an%n%ae%n%ad%n%B";
        let listing = log.arg(format).args(selection).arg("--").output()?;
        let (mut fields, mut all) = (fields(&listing), Vec::<(bool, Commit)>::new());
        while let Some(field) = fields.next().map(<[u8]>::trim_ascii_start) {
            match (field, all.last_mut()) {
                ([b':', ..], Some((_, commit))) => {
                    commit
                        .changes
                        .extend(fields.next().and_then(|path| tree::parse_change(field, path)));
                }
                _ => all.extend(parse(field).map(|commit| (field.starts_with(b"<"), commit))),
            }
        }
        let mut fork = Fork::default();
        for (is_left, commit) in all {
            if is_left { &mut fork.left } else { &mut fork.right }.push(commit);
        }
        Ok(fork)
    }

    /// Where a ref has been, newest first, each with the message of that move.
    pub(crate) fn reflog(&self, name: &RefName) -> Result<Vec<(ObjectId, Vec<u8>)>> {
        let log = self.command("log --walk-reflogs --no-show-signature --format=%H%x20%gs");
        let listing = log.arg(name).arg("--").try_output()?.unwrap_or_default();
        let moves = listing.lines().filter_map(|line| line.split_once_str(" "));
        Ok(moves.map(|(id, message)| (ObjectId::printed(id), message.to_vec())).collect())
    }
}

fn parse(field: &[u8]) -> Option<Commit> {
    let [ids, name, email, date, message] = field.splitn_str(5, "\n").collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let mut ids = ids.split_str(" ").skip(1).filter(|id| !id.is_empty()).map(ObjectId::printed);
    Some(Commit {
        id: ids.next()?,
        tree: ids.next()?,
        parents: ids.collect(),
        author: Author { name: name.to_vec(), email: email.to_vec(), date: date.to_vec() },
        message: message.to_vec(),
        changes: Vec::new(),
    })
}
