//! Boards: the folders on which a party raises its flags.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd as _, BorrowedFd};
use std::path::{Path, PathBuf};

use super::flag::{self, Flag, Table, Tag};
use super::path_list::{self, PathList};
use crate::repo::discover::{Root, identity, is_git_dir};
use crate::repo::state::State;
use crate::sys::{self, range_lock};
use crate::{Error, ErrorKind, Result};

/// The steps that the protocol is made of. Each is atomic, and none waits. The model checker puts
/// its own kernel behind this.
pub(super) trait Boards {
    fn raise(&self, board: usize, range: Range<u64>) -> io::Result<()>;

    fn lower(&self, board: usize, range: Range<u64>) -> io::Result<()>;

    /// Finds one flag of another party in `span`.
    fn find(&self, board: usize, span: Range<u64>) -> io::Result<Option<Range<u64>>>;

    /// Works like `find`, but skips the costly check of whether that party's paths overlap ours.
    fn find_any(&self, board: usize, span: Range<u64>) -> io::Result<Option<Range<u64>>> {
        self.find(board, span)
    }

    /// Wakes those who wait for a flag of `tag` on this board to fall.
    fn wake_watchers(&self, board: usize, tag: Tag);

    /// Returns every flag that stays in `span` while this runs. This takes several system calls, so
    /// it can miss a lock that passes from one party to another.
    fn list(&self, board: usize, span: Range<u64>) -> io::Result<Vec<Range<u64>>> {
        search(span, |span| self.find(board, span)).collect()
    }

    fn entries(&self, board: usize, table: Table, span: Range<u64>) -> io::Result<Vec<Flag>> {
        Ok(self.list(board, span)?.iter().map(|found| table.decode(found)).collect())
    }
}

/// Returns a lazy iterator over the flags that `find` finds in `span`.
pub(super) fn search(
    span: Range<u64>,
    find: impl Fn(Range<u64>) -> io::Result<Option<Range<u64>>>,
) -> impl Iterator<Item = io::Result<Range<u64>>> {
    let (mut first, mut unsearched) = (Some(span), Vec::new());
    std::iter::from_fn(move || {
        loop {
            let span = first.take().or_else(|| unsearched.pop())?;
            let Some(found) = find(span.clone()).transpose() else { continue };
            if let Ok(found) = &found {
                unsearched.extend([span.start..found.start, found.end..span.end]);
            }
            return Some(found);
        }
    })
}

/// An open folder. Holding it open also keeps its inode number from being reused.
#[derive(Debug)]
struct Board {
    path: PathBuf,
    folder: File,
    /// Where folders cannot be locked, the file that takes the flags instead.
    stand_in: Option<File>,
}

impl Board {
    fn open(path: &Path, stand_in: impl FnOnce() -> Result<File>) -> Result<Self> {
        let folder = sys::fs::open_folder(path).map_err(|error| Error::lookup(path, error))?;
        let stand_in = (!range_lock::ON_FOLDERS).then(stand_in).transpose()?;
        Ok(Self { path: path.to_owned(), folder, stand_in })
    }

    fn of_paths(state: &State) -> Result<Self> {
        Self::open(&state.path().join(path_list::FOLDER), || {
            open_stand_in(state, path_list::FOLDER)
        })
    }

    fn locked(&self) -> &File {
        self.stand_in.as_ref().unwrap_or(&self.folder)
    }
}

/// The folder alone decides which file stands in for it, so that all parties agree.
fn stand_in_for(folder: &Path) -> Result<File> {
    match folder.parent() {
        _ if is_git_dir(folder) => open_stand_in(&State::in_git_dir(folder), "index"),
        Some(common_dir) if folder == config_lane(common_dir) && is_git_dir(common_dir) => {
            open_stand_in(&State::in_git_dir(common_dir), "config")
        }
        _ => open_stand_in(&State::of(&Root::at(folder)?)?, "checkout"),
    }
}

fn open_stand_in(state: &State, name: &str) -> Result<File> {
    state.open_stand_in(name).map_err(|error| Error::state(state.path(), error))
}

/// The folder whose flags stand for a repository's shared config. The Git directory itself stands
/// for its index.
pub(crate) fn config_lane(common_dir: &Path) -> PathBuf {
    common_dir.join("refs")
}

/// The boards of one party.
#[derive(Debug, Default)]
pub(super) struct Folders {
    open: Vec<Board>,
    /// With a list, the last board is that of the path locks, and shows only the parties that overlap it.
    path_list: Option<PathList>,
}

impl Folders {
    pub(super) fn open<'a>(paths: impl IntoIterator<Item = &'a Path>) -> Result<Self> {
        Self::open_each(paths, stand_in_for)
    }

    /// For one who raises no flag. A stand-in that nobody could make has none, like an empty file.
    pub(super) fn open_to_look<'a>(paths: impl IntoIterator<Item = &'a Path>) -> Result<Self> {
        Self::open_each(paths, |folder| match stand_in_for(folder) {
            Err(error) if error.kind() == ErrorKind::ReadOnly => {
                sys::fs::in_memory(&[]).map_err(|_| error)
            }
            opened => opened,
        })
    }

    fn open_each<'a>(
        paths: impl IntoIterator<Item = &'a Path>,
        stand_in: impl Fn(&Path) -> Result<File>,
    ) -> Result<Self> {
        let open = paths.into_iter().map(|path| Board::open(path, || stand_in(path)));
        Ok(Self { open: open.collect::<Result<_>>()?, path_list: None })
    }

    /// The board of a checkout's path locks alone, with every party's flags.
    pub(super) fn of_paths(state: &State) -> Result<Self> {
        Ok(Self { open: vec![Board::of_paths(state)?], path_list: None })
    }

    pub(super) fn and_paths(mut self, state: &State, path_list: PathList) -> Result<Self> {
        self.open.push(Board::of_paths(state)?);
        Ok(Self { open: self.open, path_list: Some(path_list) })
    }

    /// For just before an entry, which must not rest on what was read long ago.
    pub(super) fn forget_harmless(&self) {
        self.path_list.iter().for_each(PathList::forget_harmless);
    }

    pub(super) fn paths_board(&self) -> Option<usize> {
        self.path_list.as_ref().map(|_| self.open.len() - 1)
    }

    pub(super) fn path(&self, board: usize) -> &Path {
        &self.open[board].path
    }

    pub(super) fn folder(&self, board: usize) -> &File {
        &self.open[board].folder
    }

    fn file(&self, board: usize) -> &File {
        self.open[board].locked()
    }

    pub(super) fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.open.iter().map(|board| board.locked().as_fd())
    }

    /// Whether the board's path still leads to what was opened.
    pub(super) fn is_in_place(&self, board: usize) -> bool {
        let Board { path, folder, stand_in } = &self.open[board];
        let is_current = |old| stand_in_for(path).is_ok_and(|new| sys::fs::is_same(old, new));
        matches!((path.metadata(), folder.metadata()), (Ok(now), Ok(then)) if identity(&now) == identity(&then))
            && stand_in.as_ref().is_none_or(is_current)
    }

    /// Describes an error of the kernel's locks for the user.
    pub(super) fn failure(&self, error: io::Error) -> Error {
        Error::io(
            "use kernel locks on",
            self.open.last().map_or(Path::new("."), |board| &board.path),
            error,
        )
    }
}

impl Boards for Folders {
    fn raise(&self, board: usize, range: Range<u64>) -> io::Result<()> {
        range_lock::share(self.file(board), range)
    }

    fn lower(&self, board: usize, range: Range<u64>) -> io::Result<()> {
        range_lock::unlock(self.file(board), range)
    }

    fn find(&self, board: usize, span: Range<u64>) -> io::Result<Option<Range<u64>>> {
        let Some(path_list) = self.path_list.as_ref().filter(|_| self.paths_board() == Some(board))
        else {
            return self.find_any(board, span);
        };
        // This takes several system calls. That is safe here, because path locks never pass from
        // one party to another.
        let is_harmless = |found: &Range<u64>| {
            flag::owner(found).is_some_and(|tag| !path_list.overlaps_with(tag))
        };
        let mut flags = search(span, |span| self.find_any(board, span));
        flags.find(|found| !found.as_ref().is_ok_and(is_harmless)).transpose()
    }

    fn find_any(&self, board: usize, span: Range<u64>) -> io::Result<Option<Range<u64>>> {
        range_lock::find(self.file(board), span)
    }

    fn wake_watchers(&self, board: usize, tag: Tag) {
        // A watcher that is missed looks again by itself.
        let watchers = self.entries(board, Table::Watching, Table::Watching.whole(tag.scope()));
        for watcher in watchers.into_iter().flatten() {
            sys::alarm::ring(watcher.tag.0);
        }
    }
}
