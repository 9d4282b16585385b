//! From the bytes of a patch to the new bytes of each file.
//!
//! The steps are [`decode`], [`Patch::parse`], [`Patch::locate`] and [`LocatedPatch::resolve`].
//! Only the last sees files, through a [`Workspace`]. `docs/patch-formats.md` states the rules.

mod binary;
mod change;
mod edit;
mod endings;
mod fit;
#[cfg(fuzzing)]
pub mod fuzzing;
mod hunk;
mod limits;
#[cfg(any(test, fuzzing))]
mod memory;
mod parse;
mod resolve;
mod spelling;
#[cfg(test)]
mod tests;
mod workspace;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};

#[cfg(feature = "cli")]
pub(crate) use limits::MAX_PATCH_BYTES;
pub(crate) use parse::decode;
pub(crate) use workspace::Workspace;

use self::change::{Body, Change, Name, Operation};
use crate::Result;
use crate::git::{RepoPath, Speller};

/// A well-formed patch. It borrows its content from the input.
#[derive(Debug)]
pub(crate) struct Patch<'a> {
    changes: Vec<Change<'a, Name<'a>>>,
}

/// A patch whose paths are known to be spelled inside the checkout.
#[derive(Debug)]
pub(crate) struct LocatedPatch<'a> {
    changes: Vec<Change<'a, RepoPath>>,
}

impl<'a> Patch<'a> {
    /// Reads input that has been through [`decode`], in whichever format it is.
    pub(crate) fn parse(input: &'a [u8]) -> Result<Self> {
        parse::changes(input).map(|changes| Self { changes })
    }

    /// Moves each chunk that only adds lines to the end of its file. That is where Codex puts it,
    /// whatever its anchor says.
    pub(crate) fn with_additions_at_end(mut self) -> Self {
        for change in &mut self.changes {
            if let Body::Hunks(hunks) = &mut change.body {
                for hunk in hunks {
                    hunk.at_end |= hunk.old_lines().next().is_none();
                }
            }
        }
        self
    }

    /// `prefix` is the current folder, relative to the top. `below_top` gives an absolute path
    /// relative to the top, or `None` if it is elsewhere.
    pub(crate) fn locate(
        self,
        prefix: &[u8],
        below_top: &dyn Fn(&Path) -> Option<PathBuf>,
    ) -> Result<LocatedPatch<'a>> {
        let locate = |change: Change<'a, Name<'a>>| {
            let folder = if change.is_relative_to_top() { b"" } else { prefix };
            change.map_paths(|name| {
                let path = Path::new(OsStr::from_bytes(&name));
                match path.is_absolute().then(|| below_top(path)).flatten() {
                    Some(inside) => RepoPath::new(inside.as_os_str().as_bytes()),
                    None => RepoPath::under(folder, &name),
                }
            })
        };
        let mut changes: Vec<_> = self.changes.into_iter().map(locate).collect::<Result<_>>()?;
        changes.shrink_to_fit();
        Ok(LocatedPatch { changes })
    }
}

impl LocatedPatch<'_> {
    /// Every path read or written. Some may repeat.
    pub(crate) fn paths(&self) -> impl Iterator<Item = &RepoPath> {
        self.changes.iter().flat_map(Change::paths)
    }

    /// The paths that the patch deletes, renames or makes anew, whatever is there now.
    pub(crate) fn replaced_paths(&self) -> impl Iterator<Item = &RepoPath> {
        self.changes.iter().filter(|change| !change.edits_in_place()).flat_map(Change::paths)
    }

    /// Replaces each path by where it really is. `locate` is told whether the change is meant for
    /// the file that a symlink there points to.
    pub(crate) fn redirect(
        &mut self,
        mut locate: impl FnMut(&RepoPath, bool) -> Result<RepoPath>,
    ) -> Result<()> {
        for change in &mut self.changes {
            change.path =
                locate(&change.path, change.edits_in_place() && change.header.old_kind.is_none())?;
            if let Operation::RenameFrom(source) | Operation::CopyFrom(source) =
                &mut change.operation
            {
                *source = locate(source, false)?;
            }
        }
        Ok(())
    }

    /// Gives each file one name, where the disk has many spellings for it.
    pub(crate) fn respell(&mut self, speller: &mut Speller<'_>) {
        spelling::respell(&mut self.changes, speller);
    }

    /// Works out every file's new state. After an error, discard what the workspace was given.
    pub(crate) fn resolve(&self, workspace: &mut impl Workspace) -> Result<()> {
        resolve::all(&self.changes, workspace)
    }
}
