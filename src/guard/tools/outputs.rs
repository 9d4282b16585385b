//! Which ignored files and folders traced commands have made, so that their loss is nobody's.
//!
//! That is noted in the last scan, where scans look for it too.

use borsh::{BorshDeserialize, BorshSerialize};

use super::listing::Class;
use super::scan::{self, Files, Scanned};
use crate::Result;
use crate::repo::paths::RepoPaths;
use crate::repo::stamp::Stamp;
use crate::repo::walk::{MOST_IGNORED, files_within};
use crate::tracer::FolderKind;

/// A folder in which a command has written, as it was then.
#[derive(Clone, Copy, PartialEq, BorshSerialize, BorshDeserialize)]
pub(super) struct Entered {
    pub(super) kind: FolderKind,
    /// `None` if the command had made it.
    pub(super) stamp: Option<Stamp>,
    pub(super) time: i128,
}

pub(super) struct Outputs<'a> {
    repo: &'a RepoPaths,
    /// Once it is needed.
    last: Option<Files>,
}

impl<'a> Outputs<'a> {
    pub(super) fn new(repo: &'a RepoPaths) -> Self {
        Self { repo, last: None }
    }

    /// Returns whether a command had made what was there `before`.
    pub(super) fn note_file(&mut self, path: &[u8], before: Option<Stamp>, now: Scanned) -> bool {
        let known = self.note(path, now.class, now.stamp);
        known.is_some_and(|known| known.is_generated && known.stamp == before)
    }

    /// Returns whether the folder is destroyed, with content that was neither saved nor a command's.
    pub(super) fn note_folder(
        &mut self,
        folder: &[u8],
        Entered { kind, stamp, time }: Entered,
    ) -> bool {
        let (repo, now) = (self.repo, Stamp::at(&self.repo.file(folder)));
        let is_replaced = now.map(|now| now.inode) != stamp.map(|then| then.inode);
        let files =
            (kind == FolderKind::Small).then(|| files_within(repo.root(), folder, MOST_IGNORED[0]));
        if let Some(Some(files)) = files {
            for path in files {
                let made = Stamp::at(&repo.file(&path)).filter(|stamp| stamp.changed >= time);
                made.inspect(|_| _ = self.note(&path, Class::InIgnoredFolder, made));
            }
            return false;
        }
        // A small one has grown large.
        if !is_replaced && kind != FolderKind::Small {
            return false;
        }
        let was_generated =
            self.note(folder, Class::Ignored, now).is_some_and(|known| known.is_generated);
        stamp.is_some() && kind != FolderKind::Small && !was_generated
    }

    fn note(&mut self, path: &[u8], class: Class, now: Option<Stamp>) -> Option<Scanned> {
        let last = self.last.get_or_insert_with(|| scan::load(&self.repo.own));
        match now {
            Some(_) => last.insert(path.into(), Scanned::generated(class, now)),
            None => last.remove(path),
        }
    }

    pub(super) fn store(self) -> Result<()> {
        self.last.map_or(Ok(()), |files| scan::store(&self.repo.own, &files))
    }
}
