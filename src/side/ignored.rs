//! Gives a side tree the ignored files of its checkout.
//!
//! Only a link lets a command change the checkout's files, or find the checkout's code through a
//! package. So nothing is linked unless the user asks for it.

use std::ffi::OsStr;
use std::fs;
use std::path::Path;

use borsh::{BorshDeserialize, BorshSerialize};

use super::include::mirror::{Mirror, is_cache, is_linked_worktree};
use super::pool::Slot;
use crate::barrier::Caller;
use crate::git::{Config, RepoPath, Scratch};
use crate::printable::{self, some_of};
use crate::repo::discover;
use crate::{Error, Result, sys};

/// For all that is [`Way::Updated`], in bytes and in files.
const BUDGET: [u64; 2] = [1 << 30, 50_000];

#[derive(Clone, Copy, PartialEq, BorshSerialize, BorshDeserialize)]
enum Way {
    /// A link to the checkout's.
    Shared,
    /// Packages and settings: a copy that is made the same again each time.
    Copied,
    /// A copy in which what was built here stays, until the checkout's changes.
    Updated,
    /// A cache, of which the tree makes its own.
    Own,
    TooLarge,
}

/// What has been done with each path.
#[derive(Default, PartialEq, BorshSerialize, BorshDeserialize)]
pub(super) struct Given(Vec<(RepoPath, Way)>);

impl Given {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Those that the tree has from the checkout.
    pub(super) fn given(&self) -> impl Iterator<Item = &RepoPath> {
        let given = self.0.iter().filter(|(_, way)| !matches!(way, Way::Own | Way::TooLarge));
        given.map(|(path, _)| path)
    }

    /// Those that the tree is to ignore whatever its own rules say, which may lack another's new one.
    /// Git tries each pattern on each path, so a flood of loose files is left to those rules.
    pub(super) fn excluded(&self) -> impl Iterator<Item = &RepoPath> {
        const FLOOD: usize = 1000;
        let is_loose =
            |path: &RepoPath| !path.ends_with(b"/") && self.way_of(path) == Some(Way::Updated);
        self.given().filter(move |path| self.0.len() < FLOOD || !is_loose(path))
    }

    fn by(&self, wanted: Way) -> Vec<&RepoPath> {
        self.0.iter().filter(|(_, way)| *way == wanted).map(|(path, _)| path).collect()
    }

    /// `paths` are sorted, as the result is.
    fn choose(source: &Path, shared: &[&[u8]], paths: &[RepoPath], last: &Self) -> Self {
        let mut left = BUDGET;
        let way = |path: &RepoPath| {
            let (file, is_folder) = (source.join(path.as_path()), path.ends_with(b"/"));
            let name = file.file_name().unwrap_or_default();
            let is_listed = |listed: &&[u8]| {
                let listed = Path::new(<OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(listed));
                path.as_path().ends_with(listed) || Path::new("/").join(path.as_path()) == listed
            };
            let way = match is_folder {
                true if name == "__pycache__" || is_linked_worktree(&file) => return None,
                _ if shared.iter().any(is_listed) => Way::Shared,
                true if name == "node_modules" || name == "vendor" => Way::Copied,
                true if file.join("pyvenv.cfg").exists() => Way::Copied,
                true if is_cache(&file) => Way::Own,
                false if name.as_encoded_bytes().starts_with(b".") => Way::Copied,
                _ if last.way_of(path) == Some(Way::Updated) || fits(&file, &mut left) => {
                    Way::Updated
                }
                _ => Way::TooLarge,
            };
            Some((path.clone(), way))
        };
        Self(paths.iter().filter_map(way).collect())
    }

    fn way_of(&self, path: &RepoPath) -> Option<Way> {
        self.0.binary_search_by(|(known, _)| known.cmp(path)).ok().map(|place| self.0[place].1)
    }

    /// What is new since `last`, but for loose files that are copied.
    fn news(&self, last: &Self) -> String {
        let ways: [(&[Way], &str); 4] = [
            (&[Way::Copied, Way::Updated], "has copies of {}"),
            (&[Way::Shared], "shares {} with the checkout"),
            (&[Way::Own], "builds its own {}"),
            (&[Way::TooLarge], "lacks {}, which is too large to copy (see interlock.share)"),
        ];
        let part = |(wanted, text): (&[Way], &str)| {
            let is_news = |(path, way): &&(RepoPath, Way)| {
                wanted.contains(way)
                    && last.way_of(path) != Some(*way)
                    && (path.ends_with(b"/") || matches!(way, Way::Shared | Way::TooLarge))
            };
            let paths = some_of(self.0.iter().filter(is_news).map(|(path, _)| path));
            (!paths.is_empty()).then(|| text.replacen("{}", &paths, 1))
        };
        Vec::from_iter(ways.into_iter().filter_map(part)).join("; ")
    }
}

/// Returns whether it has copied what may be build output. Tracked files are checked out afterwards,
/// and so win.
pub(super) fn give(
    scratch: &Scratch,
    slot: &mut Slot,
    paths: &[RepoPath],
    caller: &Caller,
) -> Result<bool> {
    let (source, top) = (scratch.source.root(), &scratch.top);
    let config = Config::of(scratch.source.chain.own())?;
    let mut paths = paths.to_vec();
    paths.sort();
    let last = &slot.record.ignored;
    let mut now = Given::choose(source, &config.list("interlock.share")?, &paths, last);
    let place =
        |path: &RepoPath| top.join(path.as_path()).components().collect::<std::path::PathBuf>();
    // A link that the tree has in place of a folder could lead anywhere.
    let is_inside = |path: &RepoPath| {
        let folder = place(path).parent().map(Path::to_owned).unwrap_or_default();
        folder == *top || discover::follow_links(&folder).is_ok_and(|real| real == folder)
    };
    now.0.retain(|(path, _)| is_inside(path));
    let gone = last.given().filter(|&path| now.way_of(path) != last.way_of(path));
    for file in gone.filter(|path| is_inside(path)).map(place) {
        sys::fs::remove_any(&file).map_err(|error| Error::io("remove", &file, error))?;
    }
    let news = now.news(last);
    if !news.is_empty() {
        caller.tell(&format!("the side tree {} {news}", printable::path(top)));
    }
    slot.record.ignored = now;
    slot.save()?;

    let now = &slot.record.ignored;
    scratch.exclude(now.excluded()).map_err(|error| Error::io("write to", top, error))?;
    for (file, real) in
        now.by(Way::Shared).into_iter().map(|path| (place(path), scratch.source.file(path)))
    {
        let link = || {
            sys::fs::remove_any(&file)?;
            fs::create_dir_all(file.parent().unwrap_or(top))?;
            std::os::unix::fs::symlink(real.components().as_path(), &file)
        };
        link().map_err(|error| Error::io("link", &file, error))?;
    }
    let mirror = Mirror { from: source, to: top, caller, keeps_newer: false };
    mirror.run(&now.by(Way::Copied))?;
    Mirror { keeps_newer: true, ..mirror }.run(&now.by(Way::Updated))
}

/// Takes the bytes and the files at `path` from `left`, if there is room for them.
fn fits(path: &Path, left: &mut [u64; 2]) -> bool {
    let (mut rest, mut unvisited) = (*left, vec![path.to_owned()]);
    while let Some(path) = unvisited.pop() {
        let Ok(found) = path.symlink_metadata() else { continue };
        let Some((bytes, files)) = rest[0].checked_sub(found.len()).zip(rest[1].checked_sub(1))
        else {
            return false;
        };
        rest = [bytes, files];
        if found.is_dir() && !is_linked_worktree(&path) && !is_cache(&path) {
            unvisited
                .extend(fs::read_dir(&path).into_iter().flatten().flatten().map(|one| one.path()));
        }
    }
    *left = rest;
    true
}
