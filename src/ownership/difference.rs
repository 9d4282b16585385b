//! Whose the differences between two versions of one file are: its lines, its mode, its name.
//!
//! All versions are in the form that Git stores.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::weave::{Author, Likely, Obstacle, OwnerId, Unknown, Weave};
use crate::repo::entry::{Entry, is_binary};

/// A larger file is its last writer's as a whole.
pub(super) const LARGEST_TEXT: u64 = 64 << 20;

/// `None` is no file.
pub(super) type File = Option<Rc<Entry>>;

#[derive(Clone)]
pub(super) struct Difference {
    pub(super) base: File,
    pub(super) tip: File,
    pub(super) content: Content,
    /// Who made the file, or changed its mode.
    pub(super) kind_owner: Option<OwnerId>,
    /// Who brought it here from the path at which HEAD has the base.
    pub(super) mover: Option<OwnerId>,
}

#[derive(Clone)]
pub(super) enum Content {
    Unchanged,
    Lines(Weave),
    /// A deleted file, a symlink or a binary file is its last writer's.
    Whole(OwnerId),
}

/// A file with only some owners' changes.
pub(super) struct Selected {
    pub(super) file: File,
    /// The tip without those changes.
    pub(super) rest: File,
    pub(super) obstacles: Vec<Obstacle>,
}

impl Difference {
    pub(super) fn none(file: File) -> Self {
        Self {
            tip: file.clone(),
            base: file,
            content: Content::Unchanged,
            kind_owner: None,
            mover: None,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.base == self.tip && self.mover.is_none()
    }

    /// For each owner, a measure of its changes that shrinks when one of them is lost.
    pub(super) fn weights(&self) -> BTreeMap<OwnerId, usize> {
        let (mut weights, whole) = match &self.content {
            Content::Unchanged => (BTreeMap::new(), None),
            Content::Lines(weave) => (weave.weights(), None),
            Content::Whole(owner) => (BTreeMap::new(), Some(*owner)),
        };
        for owner in [whole, self.kind_owner, self.mover].into_iter().flatten() {
            *weights.entry(owner).or_default() += 1;
        }
        weights
    }

    pub(super) fn edit(&mut self, author: Author, new: File) {
        self.change_tip(author, new, |weave, text| weave.edit(author, text));
    }

    /// Like [`edit`](Self::edit), but `brought` says whose the changes are. Its base is this tip.
    pub(super) fn append(&mut self, author: Author, brought: Self) {
        let (old_kind, kind_owner) = (kind(&self.tip), brought.kind_owner);
        let lines = match brought.content {
            Content::Lines(weave) if text(&self.tip).is_some() => Some(weave),
            _ => None,
        };
        let has_weave = !matches!(self.content, Content::Whole(_));
        self.change_tip(author, brought.tip, |weave, text| match lines.filter(|_| has_weave) {
            Some(lines) => weave.append(lines, author),
            None => weave.edit(author, text),
        });
        if old_kind != kind(&self.tip) && self.kind_owner.is_some() {
            self.kind_owner =
                kind_owner.filter(|&owner| owner != OwnerId::PLACEHOLDER).or(self.kind_owner);
        }
    }

    /// This difference up to `version`, if that only leaves some of its changes out.
    pub(super) fn reverted_to(&self, version: &File, likely: Likely<'_>) -> Option<Self> {
        let mut reverted = self.clone();
        match &mut reverted.content {
            _ if bytes(version) == bytes(&self.tip) => {}
            content if bytes(version) == bytes(&self.base) => *content = Content::Unchanged,
            Content::Lines(weave) if version.is_some() => {
                weave.revert_to(text(version)?, likely).then_some(())?;
            }
            _ => return None,
        }
        reverted.tip.clone_from(version);
        reverted.drop_what_is_undone();
        Some(reverted)
    }

    /// Only if `base` is the old base with some of the changes.
    pub(super) fn rebase_exactly(&mut self, base: &File, likely: Likely<'_>) -> bool {
        let is_explained = [&self.base, &self.tip].iter().any(|file| bytes(file) == bytes(base))
            || match (&mut self.content, text(base)) {
                (Content::Lines(weave), Some(text)) => weave.rebase_exactly(text, likely),
                _ => false,
            };
        if is_explained {
            self.set_base(base, OwnerId::NOBODY);
        }
        is_explained
    }

    pub(super) fn rebase(&mut self, base: &File, unknown: Unknown, likely: Likely<'_>) {
        let stranger = match unknown {
            Unknown::WithItsHunk => OwnerId::NOBODY,
            Unknown::Of(owner) => owner,
        };
        let content = std::mem::replace(&mut self.content, Content::Unchanged);
        let lines = text(base).zip(text(&self.tip).filter(|_| self.tip.is_some()));
        self.content = match (content, lines) {
            (Content::Lines(mut weave), Some((base, _))) => {
                weave.rebase(base, unknown, likely);
                Content::Lines(weave)
            }
            (Content::Unchanged, Some((base, tip))) => {
                let mut weave = Weave::new(base);
                weave.edit(Author::Known(stranger), tip);
                Content::Lines(weave)
            }
            (Content::Lines(weave), None) => {
                let largest = weave.weights().into_iter().max_by_key(|&(_, weight)| weight);
                Content::Whole(largest.map_or(stranger, |(owner, _)| owner))
            }
            (Content::Unchanged, None) => Content::Whole(stranger),
            (whole @ Content::Whole(_), _) => whole,
        };
        self.set_base(base, stranger);
    }

    /// The base with only the chosen owners' changes, as far as they stand on no others'. With
    /// `removable`, no others' may stand on them either. `head` is the file without any change.
    pub(super) fn select(
        &self,
        head: &File,
        is_chosen: impl Fn(OwnerId) -> bool,
        removable: bool,
    ) -> Selected {
        let owners: Vec<OwnerId> = self.weights().into_keys().collect();
        let nothing =
            |obstacles| Selected { file: head.clone(), rest: self.tip.clone(), obstacles };
        let Some(other) = owners.iter().copied().find(|&owner| !is_chosen(owner)) else {
            return Selected { file: self.tip.clone(), rest: head.clone(), obstacles: Vec::new() };
        };
        let (Some(tip), true) = (&self.tip, owners.iter().any(|&owner| is_chosen(owner))) else {
            return nothing(Vec::new());
        };
        // A file that HEAD lacks here cannot be both in a stash and on disk.
        let moved_by = self.mover.filter(|&mover| !is_chosen(mover));
        if let Some(owner) = moved_by.or((removable && head.is_none()).then_some(other)) {
            return nothing(vec![Obstacle { line: 0, owner, is_above: moved_by.is_none() }]);
        }

        let takes_kind = self.kind_owner.is_some_and(&is_chosen);
        let base =
            self.base.as_deref().filter(|base| base.kind.is_symlink() == tip.kind.is_symlink());
        let old_kind = base.map_or(tip.kind, |base| base.kind);
        let (old, new) = (base.map(|base| base.bytes.clone()), Some(tip.bytes.clone()));
        let (taken, rest, obstacles) = match &self.content {
            Content::Lines(weave) => {
                let (levels, obstacles) = weave.select(&is_chosen, removable);
                let taken = Some(weave.text_at(&levels))
                    .filter(|taken| base.is_some() || takes_kind || !taken.is_empty());
                (taken, Some(weave.text_without(&levels)), obstacles)
            }
            Content::Whole(owner) if is_chosen(*owner) => (new, old, Vec::new()),
            Content::Whole(_) | Content::Unchanged => (old, new, Vec::new()),
        };
        let kinds = if takes_kind { [tip.kind, old_kind] } else { [old_kind, tip.kind] };
        let file = |bytes: Option<Vec<u8>>, kind| match bytes {
            Some(bytes) => Some(Rc::new(Entry { kind, bytes })),
            None => head.clone(),
        };
        Selected { file: file(taken, kinds[0]), rest: file(rest, kinds[1]), obstacles }
    }

    /// Whether a known owner has changed a line that says more than a bracket does.
    pub(super) fn has_known_words(&self) -> bool {
        matches!(&self.content, Content::Lines(weave) if weave.has_known_words())
    }

    pub(super) fn mark_staged(&mut self, version: &File) {
        if let (Content::Lines(weave), Some(text)) = (&mut self.content, text(version)) {
            weave.mark_staged((bytes(version) != bytes(&self.base)).then_some(text));
        }
    }

    pub(super) fn confirm_guesses(&mut self) {
        if let Content::Lines(weave) = &mut self.content {
            weave.confirm_guesses();
        }
    }

    fn change_tip(&mut self, author: Author, new: File, edit: impl FnOnce(&mut Weave, &[u8])) {
        let owner = author.owner();
        if kind(&new) != kind(&self.tip) {
            self.kind_owner = Some(owner);
        }
        if bytes(&new) != bytes(&self.tip) || is_symlink(&new) != is_symlink(&self.tip) {
            let old = std::mem::replace(&mut self.content, Content::Whole(owner));
            if let (Some(base), Some(new)) =
                (text(&self.base), text(&new).filter(|_| new.is_some()))
            {
                let mut weave =
                    if let Content::Lines(weave) = old { weave } else { Weave::new(base) };
                edit(&mut weave, new);
                self.content = Content::Lines(weave);
            }
        }
        self.tip = new;
        self.drop_what_is_undone();
    }

    fn set_base(&mut self, base: &File, stranger: OwnerId) {
        (self.base, self.mover) = (base.clone(), None);
        self.kind_owner = self.kind_owner.or(Some(stranger));
        self.drop_what_is_undone();
    }

    fn drop_what_is_undone(&mut self) {
        if kind(&self.tip) == kind(&self.base) || self.tip.is_none() {
            self.kind_owner = None;
        }
        if bytes(&self.tip) == bytes(&self.base) {
            self.content = Content::Unchanged;
        }
    }
}

/// `None` where the file can only be owned as a whole. No file is an empty text.
pub(super) fn text(file: &File) -> Option<&[u8]> {
    match file {
        Some(file) if file.kind.is_symlink() || is_binary(&file.bytes) => None,
        Some(file) if file.bytes.len() as u64 > LARGEST_TEXT => None,
        file => Some(bytes(file).unwrap_or_default()),
    }
}

fn bytes(file: &File) -> Option<&[u8]> {
    file.as_ref().map(|file| &file.bytes[..])
}

fn kind(file: &File) -> Option<crate::repo::entry::Kind> {
    file.as_ref().map(|file| file.kind)
}

fn is_symlink(file: &File) -> bool {
    kind(file).is_some_and(|kind| kind.is_symlink())
}
