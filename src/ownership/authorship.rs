//! Whose the differences between HEAD's file and another version of it are.

use std::collections::BTreeSet;

use super::weave::Attributed;
use crate::printable;
use crate::repo::entry::{Entry, Kind, is_binary};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Owner<'a> {
    /// Nothing recorded the change.
    Nobody,
    Unnamed,
    Named(&'a str),
}

impl<'a> Owner<'a> {
    pub(crate) fn of(actor: Option<&'a str>) -> Self {
        actor.map_or(Self::Unnamed, Self::Named)
    }

    pub(crate) fn name(self) -> Option<&'a str> {
        match self {
            Self::Named(name) => Some(name),
            Self::Nobody | Self::Unnamed => None,
        }
    }

    pub(crate) fn shown(self) -> String {
        self.name().map_or_else(|| "no known actor".into(), printable::text)
    }
}

/// All versions are in the form that Git stores.
pub(crate) struct Authorship<'a> {
    pub(crate) head: Option<Entry>,
    /// Each author and what it left. The last is the version that was asked about.
    pub(super) steps: Vec<(Owner<'a>, Option<Entry>)>,
}

impl<'a> Authorship<'a> {
    pub(crate) fn latest(&self) -> Option<&Entry> {
        self.steps.last().map_or(self.head.as_ref(), |(_, version)| version.as_ref())
    }

    pub(crate) fn owners(&self) -> BTreeSet<Owner<'a>> {
        let mut owners: BTreeSet<Owner<'a>> = self.steps.iter().map(|&(owner, _)| owner).collect();
        if self.latest() == self.head.as_ref() {
            owners.clear();
        } else if let (2.., Some(lines)) = (owners.len(), self.lines()) {
            let of_lines: BTreeSet<Owner<'_>> = lines.owners().collect();
            owners.retain(|owner| of_lines.contains(owner) || self.kind_changer() == Some(*owner));
        } else if owners.len() > 1 {
            owners = self.content_changer().into_iter().chain(self.kind_changer()).collect();
        }
        owners
    }

    /// HEAD's file with only the chosen owners' changes. Fails with the owner whose uncommitted
    /// lines one of those changes rewrites.
    pub(crate) fn with_only(
        &self,
        is_chosen: impl Fn(Owner<'_>) -> bool,
    ) -> Result<Option<Entry>, Owner<'_>> {
        let owners = self.owners();
        let (Some(latest), true) = (self.latest(), owners.iter().any(|&owner| is_chosen(owner)))
        else {
            let is_deleted =
                self.latest().is_none() && owners.iter().all(|&owner| is_chosen(owner));
            return Ok(self.head.clone().filter(|_| !is_deleted));
        };
        if owners.iter().all(|&owner| is_chosen(owner)) {
            return Ok(Some(latest.clone()));
        }
        let base = self.head.as_ref();
        let bytes = match self.lines() {
            Some(lines) => lines.with_only(&is_chosen)?,
            None if self.content_changer().is_some_and(&is_chosen) => {
                return Ok(Some(latest.clone()));
            }
            None => match base.filter(|base| base.kind.is_symlink() == latest.kind.is_symlink()) {
                Some(base) => base.bytes.clone(),
                None => return Ok(self.head.clone()),
            },
        };
        let kind = base
            .filter(|_| !self.kind_changer().is_some_and(&is_chosen))
            .map_or(latest.kind, |base| base.kind);
        Ok(Some(Entry { kind, bytes }))
    }

    /// `None` where the file can only be owned as a whole.
    fn lines(&self) -> Option<Attributed<'_>> {
        fn text(version: &Option<Entry>) -> Option<&[u8]> {
            match version {
                Some(file) if file.kind.is_symlink() || is_binary(&file.bytes) => None,
                version => Some(version.as_ref().map_or(&[], |file| &file.bytes)),
            }
        }
        self.latest()?;
        let steps = self
            .steps
            .iter()
            .map(|(owner, version)| Some((*owner, text(version)?)))
            .collect::<Option<Vec<_>>>()?;
        Some(Attributed::new(text(&self.head)?, &steps))
    }

    fn content_changer(&self) -> Option<Owner<'a>> {
        self.last_to_change(|version| version.map(|file| &file.bytes))
    }

    /// Who made the file, deleted it, or changed its mode.
    fn kind_changer(&self) -> Option<Owner<'a>> {
        self.last_to_change(|version| version.map(|file| -> Kind { file.kind }))
    }

    fn last_to_change<'s, T: PartialEq>(
        &'s self,
        aspect: impl Fn(Option<&'s Entry>) -> T,
    ) -> Option<Owner<'a>> {
        let latest = aspect(self.latest());
        let unchanged_since =
            self.steps.iter().rev().take_while(|(_, version)| aspect(version.as_ref()) == latest);
        unchanged_since
            .last()
            .map(|&(owner, _)| owner)
            .filter(|_| aspect(self.head.as_ref()) != latest)
    }
}
