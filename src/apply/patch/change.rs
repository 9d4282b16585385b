//! What a patch asks for, whatever its format.

use std::borrow::Cow;

use super::binary::Binary;
use super::edit::Edit;
use super::hunk::Hunk;
use super::limits::check_count;
use crate::Result;
use crate::git::RepoPath;
use crate::repo::entry::Kind;

/// A path as the patch spells it, unquoted.
pub(super) type Name<'a> = Cow<'a, [u8]>;

/// A change whose paths are as the patch spells them.
pub(super) type Parsed<'a> = Change<'a, Name<'a>>;

/// A change whose paths are relative to the checkout's top.
pub(super) type FileChange<'a> = Change<'a, RepoPath>;

/// Adds a change to a patch's list, unless the list is full.
pub(super) fn push<'a>(changes: &mut Vec<Parsed<'a>>, change: Parsed<'a>) -> Result<()> {
    check_count(changes.len() + 1)?;
    changes.push(change);
    Ok(())
}

/// One file's part of a patch.
#[derive(Debug)]
pub(super) struct Change<'a, P> {
    pub(super) path: P,
    pub(super) operation: Operation<P>,
    pub(super) body: Body<'a>,
    pub(super) header: Header<'a>,
}

#[derive(Debug)]
pub(super) enum Operation<P> {
    Create,
    Edit,
    /// A plain diff from no lines, which does not say whether the file exists.
    CreateOrEdit,
    Delete,
    RenameFrom(P),
    CopyFrom(P),
}

#[derive(Debug)]
pub(super) enum Body<'a> {
    /// The list is empty for a change of only the name or the mode.
    Hunks(Box<[Hunk<'a>]>),
    Binary(Box<Binary<'a>>),
    Json(Box<Edit<'a>>),
}

impl Body<'_> {
    pub(super) fn none() -> Self {
        Self::Hunks(Box::default())
    }

    pub(super) fn is_none(&self) -> bool {
        matches!(self, Self::Hunks(hunks) if hunks.is_empty())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Format {
    Git,
    Plain,
    Envelope,
    Json,
}

/// The format, and what only Git's headers tell.
#[derive(Debug)]
pub(super) struct Header<'a> {
    pub(super) format: Format,
    /// What the patch takes the file to be.
    pub(super) old_kind: Option<Kind>,
    /// This is set only if the patch changes or states the file's new kind.
    pub(super) new_kind: Option<Kind>,
    /// Blob ids, perhaps abbreviated.
    pub(super) old_id: Option<&'a str>,
    pub(super) new_id: Option<&'a str>,
    /// The first file of a mail or of a commit in a log.
    pub(super) starts_commit: bool,
}

impl Header<'_> {
    pub(super) fn of(format: Format) -> Self {
        Self {
            format,
            old_kind: None,
            new_kind: None,
            old_id: None,
            new_id: None,
            starts_commit: false,
        }
    }
}

impl<'a, P> Change<'a, P> {
    /// The other file that this one is made from.
    pub(super) fn source(&self) -> Option<&P> {
        match &self.operation {
            Operation::RenameFrom(source) | Operation::CopyFrom(source) => Some(source),
            _ => None,
        }
    }

    /// The name that this change removes.
    pub(super) fn freed(&self) -> Option<&P> {
        match &self.operation {
            Operation::Delete => Some(&self.path),
            Operation::RenameFrom(source) => Some(source),
            _ => None,
        }
    }

    pub(super) fn edits_in_place(&self) -> bool {
        matches!(self.operation, Operation::Edit | Operation::CreateOrEdit)
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = &P> {
        self.source().into_iter().chain([&self.path])
    }

    /// Returns whether the paths start at the checkout's top. As in `git apply`, those of other
    /// formats start at the current folder.
    pub(super) fn is_relative_to_top(&self) -> bool {
        self.header.format == Format::Git
    }

    pub(super) fn map_paths<Q>(self, map: impl Fn(P) -> Result<Q>) -> Result<Change<'a, Q>> {
        Ok(Change {
            operation: match self.operation {
                Operation::Create => Operation::Create,
                Operation::Edit => Operation::Edit,
                Operation::CreateOrEdit => Operation::CreateOrEdit,
                Operation::Delete => Operation::Delete,
                Operation::RenameFrom(source) => Operation::RenameFrom(map(source)?),
                Operation::CopyFrom(source) => Operation::CopyFrom(map(source)?),
            },
            path: map(self.path)?,
            body: self.body,
            header: self.header,
        })
    }
}
