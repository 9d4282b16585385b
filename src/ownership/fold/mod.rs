//! Folds a record's waiting steps into one difference against HEAD.
//!
//! | Event | What happens |
//! |---|---|
//! | A logged change | One diff, whose hunks are its actor's |
//! | The file is not the last logged version | The same, for nobody |
//! | A move | The difference goes with the file, and keeps its base until HEAD has the new path |
//! | Work is stashed, discarded or saved | The difference is remembered |
//! | Work comes back | Its lines get their owners from what was remembered |
//! | HEAD has some of the changes | They are dropped, without a diff |
//! | HEAD has moved in another way | The new base is diffed against the tip |
//!
//! The log does not say when HEAD moved. So after each step the fold tries whether HEAD can be
//! explained, and only diffs at the end, when the tip is what is on disk.

mod index;
mod revive;
mod sources;

use std::collections::HashSet;

pub(super) use self::sources::{Sources, Subject, in_gits_form};
use super::difference::{Difference, File, text};
use super::record::{Change, Earlier, Means, Origin, Reason, Record, Saved, Snapshot, Step};
use super::weave::{Author, OwnerId, UNSURE, Unknown};
use crate::Result;
use crate::git::{IndexEntry, RepoPath};
use crate::repo::version::{Version, is_alike};
use crate::store::operation::Id;

/// One file's fold under way.
pub(super) struct Fold<'f, 'a> {
    sources: &'f mut Sources<'a>,
    path: RepoPath,
    head_entry: Option<IndexEntry>,
    pub(super) head: File,
    /// The file as it is now, if the caller has read it.
    on_disk: Option<(Option<Version>, File)>,
    /// The index's version.
    staged: File,
    is_proposal: bool,
    pub(super) difference: Difference,
    origin: Origin,
    /// Whether nothing is known yet of how the file and HEAD have stood to each other.
    is_fresh: bool,
    /// Whether the tip is still what has just been moved here.
    is_arrival: bool,
    record: Record,
}

impl<'f, 'a> Fold<'f, 'a> {
    /// Folds in all that has been logged. `on_disk` spares reading a version that is there too.
    pub(super) fn run(
        sources: &'f mut Sources<'a>,
        subject: &Subject<'_>,
        on_disk: Option<(Option<Version>, File)>,
    ) -> Result<Self> {
        let (head_entry, head) = (subject.head.cloned(), sources.blob(subject.head));
        let mut fold = Self {
            path: subject.path.clone(),
            staged: subject.staged.map_or_else(|| head.clone(), |entry| sources.blob(entry)),
            difference: Difference::none(head.clone()),
            origin: Origin { head: head_entry.clone(), base: head_entry.clone(), tip: None },
            is_proposal: subject.is_proposal,
            is_fresh: true,
            is_arrival: false,
            record: Record { steps: Vec::new(), folded: None, ..subject.record.clone() },
            on_disk,
            sources,
            head_entry,
            head,
        };
        if let Some(folded) = &subject.record.folded {
            fold.resume(folded)?;
        }
        for step in &subject.record.steps {
            match step {
                Step::Change(change) => fold.take_change(change)?,
                Step::Checkpoint(id) => fold.remember(Reason::Checkpoint, *id),
                Step::Move { from, record, mover } => fold.take_move(from, record, *mover)?,
            }
        }
        fold.difference.confirm_guesses();
        Ok(fold)
    }

    /// Goes on to the file as it is now, and returns what to store. `writer` is whoever is changing
    /// the file at this moment.
    ///
    /// What is not in the log is left out, unless HEAD or the index may hold some of it. Then it
    /// is needed to tell what has been committed, and `save` is asked to put the file into the store.
    pub(super) fn finish(
        &mut self,
        file: File,
        writer: OwnerId,
        save: impl FnOnce() -> Option<Saved>,
    ) -> Result<Record> {
        let mut record = None;
        if file != self.difference.tip {
            self.note_staged();
            let may_be_committed = self.origin.head != self.head_entry || self.staged != self.head;
            let is_needed =
                may_be_committed && writer == OwnerId::NOBODY && !self.difference.is_empty();
            let saved = is_needed.then(save).flatten();
            record = saved.is_none().then(|| self.to_record());
            self.advance(file, saved, writer, Means::Edit, Id::new())?;
        }
        self.follow_head()?;
        self.difference.confirm_guesses();
        self.note_staged();
        Ok(record.unwrap_or_else(|| self.to_record()))
    }

    /// The record of a file that is as in HEAD now. Whatever it held is remembered.
    pub(super) fn finish_clean(mut self) -> Record {
        self.remember(Reason::Displaced, Id::new());
        self.record
    }

    fn snapshot(&self) -> Snapshot {
        Snapshot::of(&self.difference, self.origin.clone())
    }

    fn to_record(&self) -> Record {
        Record {
            folded: (!self.difference.is_empty()).then(|| self.snapshot()),
            ..self.record.clone()
        }
    }

    fn resume(&mut self, folded: &Snapshot) -> Result<()> {
        self.is_fresh = false;
        let Some(tip) = self.read_tip(folded, None)? else { return Ok(()) };
        if let Some(difference) = self.load(folded, Some(tip.clone()))? {
            (self.difference, self.origin) = (difference, folded.origin.clone());
            self.follow_head_exactly();
        } else {
            // A filter or an attribute has changed since, and the lines cannot be told apart.
            let owners = folded.owners();
            let sole = owners.first().copied().filter(|_| owners.len() == 1);
            self.difference.edit(Author::Known(sole.unwrap_or(OwnerId::NOBODY)), tip);
            self.origin.tip = folded.origin.tip;
        }
        Ok(())
    }

    fn take_change(&mut self, change: &Change) -> Result<()> {
        let Change { operation, owner, before, after, means } = *change;
        let is_at = |fold: &Self, version| {
            fold.origin.tip.is_some_and(|tip| is_alike(tip.version, version))
        };
        // What a question has saved may be a change that was yet to be logged.
        let is_logged = self.origin.tip.is_some_and(|tip| tip.operation.is_some());
        if is_at(self, after) && (is_logged || self.is_arrival) {
            // It was a move, or was logged twice, or only took back what the log never saw.
            let saved = |version| Saved { operation: Some(operation), version };
            let is_news = !means.is_edit() && !self.is_arrival && !is_at(self, before);
            if is_news
                && let Some(file) = self.read(saved(before))?
                && !self.remembers(&file)
            {
                let (mut displaced, origin) = (self.difference.clone(), self.origin.clone());
                displaced.edit(Author::Deferring(OwnerId::NOBODY), file);
                let snapshot =
                    Snapshot::of(&displaced, Origin { tip: Some(saved(before)), ..origin });
                self.record.remember(Earlier { reason: Reason::Displaced, operation, snapshot });
            }
            (self.origin.tip, self.is_arrival) = (Some(saved(after)), false);
            return Ok(());
        }
        // What a moved file has replaced is not a version of it.
        let has_gap = !is_at(self, before) && !self.is_arrival;
        let gap = has_gap.then_some((before, OwnerId::NOBODY, Means::Edit));
        for (version, owner, means) in gap.into_iter().chain([(after, owner, means)]) {
            let saved = Saved { operation: Some(operation), version };
            if let Some(file) = self.read(saved)? {
                if self.is_arrival && !is_similar(&self.difference.tip, &file) {
                    self.reset();
                }
                self.note_staged();
                self.advance(file, Some(saved), owner, means, operation)?;
            }
        }
        Ok(())
    }

    fn take_move(&mut self, from: &[u8], record: &Record, mover: OwnerId) -> Result<()> {
        let path = RepoPath::recorded(from);
        let head = self.sources.moved_from.get(&path).cloned();
        let subject = Subject::unstaged(&path, head.as_ref(), record);
        let mut source = Fold::run(self.sources, &subject, None)?;
        // Once the move has been committed, the old path says nothing about the base.
        if source.head.is_some() {
            source.follow_head()?;
        }
        let (mut difference, origin) = (source.difference, source.origin);
        self.remember(
            Reason::Displaced,
            origin.tip.and_then(|tip| tip.operation).unwrap_or_else(Id::new),
        );
        if difference.base == self.head {
            difference.mover = None;
        } else if difference.base.is_none() {
            difference.rebase(&self.head, Unknown::Of(mover), UNSURE);
        } else if head.is_none() && difference.mover.is_none() && self.head.is_some() {
            difference.rebase(&self.head, Unknown::WithItsHunk, UNSURE);
        } else {
            difference.mover = Some(mover);
        }
        let base = if difference.mover.is_some() { origin.base } else { self.head_entry.clone() };
        self.origin = Origin { head: self.head_entry.clone(), base, tip: origin.tip };
        (self.difference, self.is_fresh, self.is_arrival) = (difference, false, true);
        if self.difference.mover.is_some() && self.difference.tip == self.head {
            self.reset();
        }
        Ok(())
    }

    /// Makes `file` the tip.
    fn advance(
        &mut self,
        file: File,
        saved: Option<Saved>,
        owner: OwnerId,
        means: Means,
        operation: Id,
    ) -> Result<()> {
        let is_unlogged = owner == OwnerId::NOBODY;
        let author = match means {
            _ if is_unlogged && self.is_fresh => Author::Guessed,
            Means::Edit | Means::Bulk if !is_unlogged => Author::Known(owner),
            Means::Shell => Author::Shell(owner),
            Means::Tool => Author::Tool(owner),
            _ => Author::Deferring(owner),
        };
        if file != self.difference.tip {
            let (snapshot, mut old_weights) = (self.snapshot(), self.difference.weights());
            // What a question has saved may be the work of a command that was yet to be logged. Were
            // those lines remembered as nobody's, they would come back as that.
            if is_unlogged
                && self.origin.tip.is_some_and(|tip| tip.operation.is_none())
                && saved.is_some_and(|saved| saved.operation.is_some())
            {
                old_weights.remove(&OwnerId::NOBODY);
            }
            // A stash or an undo takes whole changes away, which a diff may take for others' alike.
            let reverted =
                (!means.is_edit()).then(|| self.difference.reverted_to(&file, &|one| one != owner));
            let may_revive =
                file != self.head && (is_unlogged || means == Means::Shell || !means.is_edit());
            match reverted.flatten() {
                Some(reverted) => self.difference = reverted,
                None if may_revive && self.revive(&file, author, means)? => {}
                None => self.difference.edit(author, file),
            }
            let weights = self.difference.weights();
            let has_lost = old_weights
                .iter()
                .any(|(owner, old)| weights.get(owner).is_none_or(|now| now < old));
            // Unguarded Git looks like any other change that nothing has logged.
            let has_lost_an_owner = old_weights.keys().any(|owner| !weights.contains_key(owner));
            let is_displaced = !means.is_edit() || (is_unlogged && has_lost_an_owner);
            if has_lost || (is_displaced && !old_weights.is_empty()) {
                let reason = if is_displaced { Reason::Displaced } else { Reason::Edited };
                self.record.remember(Earlier { reason, operation, snapshot });
            }
        }
        if self.difference.tip.is_none() && self.difference.mover.is_some() {
            self.difference.rebase(&self.head, Unknown::Of(owner), UNSURE);
            self.origin.base.clone_from(&self.head_entry);
        }
        (self.origin.tip, self.is_fresh, self.is_arrival) = (saved, false, false);
        self.follow_head_exactly();
        Ok(())
    }

    fn follow_head_exactly(&mut self) {
        if self.origin.head == self.head_entry {
            return;
        }
        let committed = (!self.difference.is_empty()).then(|| self.snapshot());
        if self.difference.rebase_exactly(&self.head, &self.committer()) {
            self.note_new_base(committed);
        }
    }

    fn follow_head(&mut self) -> Result<()> {
        self.follow_head_exactly();
        if self.origin.head == self.head_entry {
            return Ok(());
        }
        if let Some(mut all) = self.uncommitted_again()? {
            all.extend(self.difference.clone());
            self.difference = all;
            self.note_new_base(None);
        } else {
            let committed = (!self.difference.is_empty()).then(|| self.snapshot());
            self.difference.rebase(&self.head, Unknown::WithItsHunk, &self.committer());
            self.note_new_base(committed);
        }
        Ok(())
    }

    /// Whose changes HEAD is likely to have gained.
    fn committer(&self) -> impl Fn(OwnerId) -> bool + use<> {
        let last = self.sources.last_committer;
        move |owner| Some(owner) == last
    }

    /// `committed` is the difference as it was before.
    fn note_new_base(&mut self, committed: Option<Snapshot>) {
        if let Some(snapshot) = committed {
            self.record.remember(Earlier {
                reason: Reason::Committed,
                operation: Id::new(),
                snapshot,
            });
        }
        (self.origin.head, self.origin.base) = (self.head_entry.clone(), self.head_entry.clone());
    }

    fn reset(&mut self) {
        self.difference = Difference::none(self.head.clone());
        self.note_new_base(None);
    }
}

/// Whether at least half of the lines of `old` are in `new`, which is what Git asks of a rename.
fn is_similar(old: &File, new: &File) -> bool {
    use bstr::ByteSlice as _;
    let (Some(old), Some(new)) = (text(old), text(new)) else { return old == new };
    let lines: HashSet<&[u8]> = new.lines().collect();
    2 * old.lines().filter(|line| lines.contains(line)).count() >= old.lines().count()
}
