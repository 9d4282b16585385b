//! A merge, rebase or the like that has stopped half way.

use std::os::unix::fs::MetadataExt as _;
use std::path::Path;
use std::{fmt, fs};

use super::{RefName, Repository, refs};
use crate::Result;
use crate::repo::paths::RepoPaths;
use crate::repo::state::birth;

/// A Git command that can stop for the user, and then takes `--continue` and `--abort`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Sequence {
    Am,
    CherryPick,
    Merge,
    Rebase,
    Revert,
}

/// The name of its subcommand.
impl fmt::Display for Sequence {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Am => "am",
            Self::CherryPick => "cherry-pick",
            Self::Merge => "merge",
            Self::Rebase => "rebase",
            Self::Revert => "revert",
        })
    }
}

#[derive(Debug, PartialEq)]
pub(crate) struct Unfinished {
    pub(crate) sequence: Sequence,
    /// Tells this one from any earlier or later one. It is stored in the log.
    pub(crate) identity: Vec<u8>,
    /// The branch that a rebase will move when it ends. HEAD is detached until then.
    pub(crate) rebased: Option<RefName>,
}

/// What Git keeps in its directory meanwhile. A rebase comes first, as it merges and picks too.
const FILES: [(&str, Sequence); 5] = [
    ("rebase-merge", Sequence::Rebase),
    ("rebase-apply", Sequence::Rebase),
    ("MERGE_HEAD", Sequence::Merge),
    ("CHERRY_PICK_HEAD", Sequence::CherryPick),
    ("REVERT_HEAD", Sequence::Revert),
];

impl Unfinished {
    pub(crate) fn at(repo: &RepoPaths) -> Result<Option<Self>> {
        repo.git_dir.as_deref().map_or(Ok(None), Self::in_git_dir)
    }

    pub(crate) fn in_git_dir(git_dir: &Path) -> Result<Option<Self>> {
        for (name, sequence) in FILES {
            let path = git_dir.join(name);
            let Ok(found) = path.metadata() else { continue };
            let rebased = fs::read(path.join("head-name")).ok();
            return Ok(Some(Self {
                // `git am` uses the same folder as one kind of rebase.
                sequence: if path.join("applying").exists() { Sequence::Am } else { sequence },
                identity: format!("{name} {} {}", found.ino(), birth(&found).unwrap_or(0)).into(),
                rebased: rebased.map(|name| RefName::printed(name.trim_ascii())),
            }));
        }
        if refs::uses_reftable(git_dir) { Self::in_reftable(git_dir) } else { Ok(None) }
    }

    /// A cherry-pick and a revert are marked by refs, which a reftable does not keep as files.
    fn in_reftable(git_dir: &Path) -> Result<Option<Self>> {
        let git = Repository::at_git_dir(git_dir)?;
        for (name, sequence) in &FILES[3..] {
            let Some(commit) = git.resolve(name)? else { continue };
            // Git writes the message anew each time that it stops.
            let message = git_dir.join("MERGE_MSG").metadata().ok();
            let born = message.as_ref().and_then(birth).unwrap_or(0);
            let identity = format!("{name} {commit} {born}").into();
            return Ok(Some(Self { sequence: *sequence, identity, rebased: None }));
        }
        Ok(None)
    }
}
