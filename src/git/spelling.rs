//! Git's name for a file that has [many spellings](crate::repo::spelling).
//!
//! Records must name a file as `git status` does: as the index has it, or else as its folder lists
//! it. The two differ after a rename of only the case that Git has not been told of.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::{OsStrExt as _, OsStringExt as _};
use std::path::Path;

use super::command::fields;
use super::{Config, Repository, index, index_file, is_within};
use crate::repo::discover::Root;
use crate::repo::paths::RepoPaths;
use crate::repo::spelling::{Folding, Listings, composed};
use crate::repo::version::Found;
use crate::{Result, sys};

/// For more paths than this, asking Git once is cheaper than a look at the index for each.
const MOST_LOOKS: usize = 8;

/// Answers one moment's questions. Where the disk tells spellings apart, it reads nothing.
pub(crate) struct Speller<'a> {
    root: &'a Root,
    pub(crate) folding: Folding,
    listings: Listings,
    /// The first spelling that was asked about, for each name that does not exist. By key.
    missing: HashMap<Vec<u8>, Vec<u8>>,
    /// The index's files and folders, by key.
    tracked: Option<HashMap<Vec<u8>, Vec<Vec<u8>>>>,
    looks: usize,
}

impl<'a> Speller<'a> {
    pub(crate) fn new(root: &'a Root) -> Self {
        let (listings, missing, tracked, looks) = Default::default();
        Self { root, folding: Folding::of(root), listings, missing, tracked, looks }
    }

    /// Git's name for a path below the top. All spellings of one file get the same answer.
    pub(crate) fn spell(&mut self, path: &[u8]) -> Vec<u8> {
        if self.folding == Folding::Nothing || path.is_empty() {
            return path.to_vec();
        }
        let listed = self.as_listed(path);
        let twins = self.tracked_as(&listed);
        if twins.contains(&listed) {
            return listed;
        }
        // A disk that ignores case may still tell two Unicode forms apart.
        let is_same_file = |twin: &Vec<u8>| self.as_listed(twin) == listed;
        twins.into_iter().find(is_same_file).unwrap_or(listed)
    }

    /// The path as the disk has it, whatever the index says.
    pub(crate) fn as_listed(&mut self, path: &[u8]) -> Vec<u8> {
        let mut spelled = Vec::new();
        for name in self.on_disk(path).split(|&byte| byte == b'/') {
            spelled = if spelled.is_empty() { name.into() } else { [&spelled, name].join(&b'/') };
            if self.root.path.join(OsStr::from_bytes(&spelled)).symlink_metadata().is_err() {
                let key = self.folding.key(&spelled).into_owned();
                spelled = self.missing.entry(key).or_insert(spelled).clone();
            }
        }
        spelled
    }

    /// The name that the file at `path` really has, if `path` is only another spelling of it, as
    /// after a rename of only the case. To Git there is then no file at `path`.
    pub(crate) fn other_name(&mut self, path: &[u8]) -> Option<Vec<u8>> {
        if self.folding == Folding::Nothing {
            return None;
        }
        let path = path.strip_suffix(b"/").unwrap_or(path);
        let listed = Some(self.on_disk(path)).filter(|listed| listed != path)?;
        let twins = self.tracked_as(&listed);
        (!twins.iter().any(|twin| twin == path)).then_some(listed)
    }

    /// What Git sees at `path`.
    pub(crate) fn open(&mut self, repo: &RepoPaths, path: &[u8]) -> Result<Found> {
        if self.other_name(path).is_some() { Ok(Found::Nothing) } else { repo.open(path) }
    }

    fn on_disk(&mut self, path: &[u8]) -> Vec<u8> {
        let listed = self.listings.below(&self.root.path, Path::new(OsStr::from_bytes(path)));
        let listed = listed.into_os_string().into_vec();
        // Git heeds this setting only on a system whose disks all ignore the form.
        let is_on = || Config::of(self.root)?.is_on("core.precomposeunicode");
        let precomposes =
            sys::fs::IGNORES_UNICODE_FORM && !listed.is_ascii() && is_on().unwrap_or(false);
        if precomposes { composed(&listed).into_owned() } else { listed }
    }

    /// The index's spellings of this file or folder. It may be empty if `path` is the only one.
    fn tracked_as(&mut self, path: &[u8]) -> Vec<Vec<u8>> {
        let (folding, key) = (self.folding, self.folding.key(path));
        if self.tracked.is_none() {
            let Ok(Some(git_dir)) = self.root.git_dir() else { return Vec::new() };
            let is_twin =
                |entry: &[u8]| !is_within(entry, path) && is_within(&folding.key(entry), &key);
            self.looks += 1;
            if self.looks <= MOST_LOOKS && !index_file::may_list(&index::path(&git_dir), is_twin) {
                return Vec::new();
            }
            // An index that Git cannot read leaves the disk's spelling.
            self.tracked = Some(self.read_index().unwrap_or_default());
        }
        self.tracked.as_ref().and_then(|tracked| tracked.get(&*key)).cloned().unwrap_or_default()
    }

    fn read_index(&self) -> Result<HashMap<Vec<u8>, Vec<Vec<u8>>>> {
        // A hook asks this in any repository, so it must run nothing that the config names.
        let question = "-c core.fsmonitor=false ls-files -z --sparse";
        let listing = Repository::at(&self.root.path)?.command(question).output()?;
        let mut tracked: HashMap<Vec<u8>, Vec<Vec<u8>>> = HashMap::new();
        for entry in fields(&listing) {
            for end in memchr::memchr_iter(b'/', entry).chain([entry.len()]) {
                let path = &entry[..end];
                let spellings = tracked.entry(self.folding.key(path).into_owned()).or_default();
                if !spellings.iter().any(|known| known == path) {
                    spellings.push(path.to_vec());
                }
            }
        }
        Ok(tracked)
    }
}
