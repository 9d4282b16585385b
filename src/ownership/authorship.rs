//! Whose the differences between HEAD's file and another version of it are.

use std::collections::BTreeSet;
use std::rc::Rc;

use bstr::ByteSlice as _;

use super::difference::{Content, Difference, File, text};
use super::weave::{Author, OwnerId, Unknown};
use crate::printable;
use crate::repo::entry::Entry;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Owner<'a> {
    /// Nothing recorded the change.
    Nobody,
    Unnamed,
    Named(&'a str),
    /// The file changed during a command of this actor's that did not name it.
    Likely(&'a str),
}

/// Follows an actor's name in the table, for the owner of its [likely](Owner::Likely) changes.
pub(super) const LIKELY: char = '\0';

impl<'a> Owner<'a> {
    pub(crate) fn of(actor: Option<&'a str>) -> Self {
        actor.map_or(Self::Unnamed, Self::Named)
    }

    pub(super) fn numbered(id: OwnerId, names: &'a [Option<String>]) -> Self {
        let name = id.0.checked_sub(2).and_then(|place| names.get(place as usize)?.as_deref());
        match name {
            Some(name) => name.strip_suffix(LIKELY).map_or(Self::Named(name), Self::Likely),
            None if id == OwnerId::UNNAMED => Self::Unnamed,
            None => Self::Nobody,
        }
    }

    pub(crate) fn name(self) -> Option<&'a str> {
        match self {
            Self::Named(name) | Self::Likely(name) => Some(name),
            Self::Nobody | Self::Unnamed => None,
        }
    }

    /// Whether it is `actor`, or a subagent of it. `None` is the unnamed user.
    pub(crate) fn is_of(self, actor: Option<&str>) -> bool {
        match (self.name(), actor) {
            (Some(name), Some(actor)) => crate::store::presence::is_within(name, actor),
            _ => self == Self::Unnamed && actor.is_none(),
        }
    }

    pub(crate) fn shown(self) -> String {
        printable::text(self.name().unwrap_or(super::sweep::USER))
    }
}

/// All versions are in the form that Git stores.
pub(crate) struct Authorship<'a> {
    pub(super) head: File,
    /// Its tip is the version that was asked about.
    pub(super) difference: Difference,
    pub(super) names: &'a [Option<String>],
}

/// What the chosen changes are wanted for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// They go into the index or a commit.
    Copy,
    /// They also leave the file, as for a stash.
    Remove,
}

/// A file, split by owners.
pub(crate) struct Parts<'a> {
    /// HEAD's file with the chosen changes, but for those that are blocked.
    pub(crate) chosen: Option<Entry>,
    /// For [`Purpose::Remove`]: the file without them.
    pub(crate) rest: Option<Entry>,
    pub(crate) blocked: Vec<Blocked<'a>>,
}

/// A chosen change that cannot be parted from another owner's.
#[derive(Clone, Copy)]
pub(crate) struct Blocked<'a> {
    /// From 1. `None` where it is the file as a whole.
    pub(crate) line: Option<usize>,
    pub(crate) by: Owner<'a>,
    /// Whether that owner's change stands on the chosen one, and not the other way round.
    pub(crate) is_above: bool,
}

impl<'a> Authorship<'a> {
    pub(crate) fn head(&self) -> Option<&Entry> {
        self.head.as_deref()
    }

    pub(crate) fn latest(&self) -> Option<&Entry> {
        self.difference.tip.as_deref()
    }

    pub(crate) fn owners(&self) -> BTreeSet<Owner<'a>> {
        self.difference.weights().into_keys().map(|id| Owner::numbered(id, self.names)).collect()
    }

    /// The lines that each owner has added and removed. `None` if the file is not made of lines.
    pub(crate) fn line_counts(&self) -> Option<Vec<(Owner<'a>, [usize; 2])>> {
        let owner = |id| Owner::numbered(id, self.names);
        let Difference { base, tip, content, .. } = &self.difference;
        match content {
            Content::Unchanged => Some(Vec::new()),
            Content::Lines(weave) => Some(
                weave.line_counts().into_iter().map(|(id, count)| (owner(id), count)).collect(),
            ),
            Content::Whole(id) if tip.is_none() => {
                Some(vec![(owner(*id), [0, text(base)?.lines().count()])])
            }
            Content::Whole(_) => None,
        }
    }

    /// Hands `visit` each line that HEAD's file lacks, with its number from 1 and its owner.
    pub(crate) fn each_changed_line(&self, mut visit: impl FnMut(usize, Owner<'a>, &[u8])) {
        let Content::Lines(weave) = &self.difference.content else { return };
        for (number, (owner, line)) in (1..).zip(weave.lines()) {
            owner.inspect(|&id| visit(number, Owner::numbered(id, self.names), line));
        }
    }

    pub(crate) fn split(
        &self,
        purpose: Purpose,
        is_chosen: impl Fn(Owner<'_>) -> bool,
    ) -> Parts<'a> {
        let owner = |id| Owner::numbered(id, self.names);
        let selected = self.difference.select(
            &self.head,
            |id| is_chosen(owner(id)),
            purpose == Purpose::Remove,
        );
        let blocked = selected.obstacles.into_iter().map(|obstacle| Blocked {
            line: Some(obstacle.line).filter(|&line| line > 0),
            by: owner(obstacle.owner),
            is_above: obstacle.is_above,
        });
        Parts {
            chosen: entry(selected.file),
            rest: entry(selected.rest),
            blocked: blocked.collect(),
        }
    }

    /// `other` with the chosen changes too, in the order that the lines have in the latest version.
    pub(crate) fn added_to(
        &self,
        other: Option<&Entry>,
        is_chosen: impl Fn(Owner<'_>) -> bool,
    ) -> Option<Entry> {
        let is_chosen =
            |id| id != OwnerId::PLACEHOLDER && is_chosen(Owner::numbered(id, self.names));
        add_to(self.difference.clone(), other, is_chosen)
    }
}

/// `other` with the changes from `base` to `changed` too. Where both have replaced the same lines,
/// those of `changed` win. No line that either has added is lost.
pub(crate) fn combine([base, changed, other]: [Option<&Entry>; 3]) -> Option<Entry> {
    let mut difference = Difference::none(base.cloned().map(Rc::new));
    difference.edit(Author::Known(OwnerId::UNNAMED), changed.cloned().map(Rc::new));
    add_to(difference, other, |id| id == OwnerId::UNNAMED)
}

fn add_to(
    mut difference: Difference,
    other: Option<&Entry>,
    is_chosen: impl Fn(OwnerId) -> bool,
) -> Option<Entry> {
    let other = other.cloned().map(Rc::new);
    difference.rebase(&other, Unknown::Of(OwnerId::PLACEHOLDER), &|id| !is_chosen(id));
    entry(difference.select(&other, is_chosen, false).file)
}

fn entry(file: File) -> Option<Entry> {
    file.map(Rc::unwrap_or_clone)
}
