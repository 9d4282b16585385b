//! What is uncommitted, as Git sees it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt as _;
use std::path::Path;

use super::command::Launcher;
use super::config::Config;
use crate::Result;
use crate::store::operation::IndexEntry;

/// Paths are relative to the top. That of a folder ends in a slash.
#[derive(Debug, Default)]
pub(crate) struct Survey {
    /// `None` before the first commit.
    pub(crate) head: Option<String>,
    pub(crate) files: Vec<Dirty>,
    /// Untracked repositories.
    pub(crate) nested: Vec<Vec<u8>>,
    /// Submodules with uncommitted files of their own.
    pub(crate) dirty_submodules: Vec<Vec<u8>>,
    pub(crate) ignored: Vec<Vec<u8>>,
}

/// A path that is not the same in HEAD, the index and the working tree.
#[derive(Clone, Debug, Default)]
pub(crate) struct Dirty {
    pub(crate) path: Vec<u8>,
    pub(crate) head: Option<IndexEntry>,
    /// Several during a conflict.
    pub(crate) index: Vec<IndexEntry>,
    pub(crate) is_unstaged: bool,
    pub(crate) is_untracked: bool,
}

impl Dirty {
    pub(crate) fn is_staged(&self) -> bool {
        self.index != self.head.as_slice()
    }

    pub(crate) fn is_submodule(&self) -> bool {
        self.index.iter().chain(&self.head).any(IndexEntry::is_submodule)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Depth {
    Tracked,
    Untracked,
    Ignored,
}

impl Depth {
    /// With `status.showUntrackedFiles` off, as in a home folder's repository, untracked files are
    /// not the project's.
    pub(crate) fn if_shown(self, config: &Config) -> Result<Self> {
        Ok(if config.is_off("status.showuntrackedfiles")? { Self::Tracked } else { self })
    }
}

impl Survey {
    pub(crate) fn take(git: &Launcher, depth: Depth) -> Result<Self> {
        Self::matching(git, depth, &[])
    }

    pub(crate) fn matching(git: &Launcher, depth: Depth, pathspecs: &[Vec<u8>]) -> Result<Self> {
        Self::ask(git, depth, "--ignore-submodules=none", pathspecs)
    }

    /// Starts no Git in submodules.
    pub(crate) fn without_submodules(git: &Launcher, depth: Depth) -> Result<Self> {
        Self::ask(git, depth, "--ignore-submodules=all", &[])
    }

    fn ask(git: &Launcher, depth: Depth, submodules: &str, pathspecs: &[Vec<u8>]) -> Result<Self> {
        let always = "status --porcelain=v2 -z --branch --no-ahead-behind --no-renames";
        let wanted = match depth {
            Depth::Tracked => "-uno --",
            Depth::Untracked => "-uall --",
            Depth::Ignored => "-uall --ignored=matching --",
        };
        let options =
            always.split(' ').chain([submodules]).chain(wanted.split(' ')).map(OsStr::new);
        Ok(Self::parse(
            &git.feed(options.chain(pathspecs.iter().map(|path| OsStr::from_bytes(path))), &[])?,
        ))
    }

    pub(crate) fn file(&self, path: &[u8]) -> Option<&Dirty> {
        self.files.binary_search_by(|file| file.path[..].cmp(path)).ok().map(|at| &self.files[at])
    }

    fn parse(report: &[u8]) -> Self {
        let mut survey = Self::default();
        for line in report.split(|&byte| byte == 0) {
            let fields =
                |count: usize| line.splitn(count, |&byte| byte == b' ').collect::<Vec<_>>();
            let mut tracked = |codes: &[u8], submodule: &[u8], path: &[u8], head, index| {
                if submodule.contains(&b'M') || submodule.contains(&b'U') {
                    survey.dirty_submodules.push(path.to_vec());
                }
                survey.files.push(Dirty {
                    path: path.to_vec(),
                    head,
                    index,
                    is_unstaged: !codes.ends_with(b"."),
                    is_untracked: false,
                });
            };
            match line {
                [b'1', ..]
                    if let [_, codes, submodule, head_mode, mode, _, head_oid, oid, path] =
                        fields(9)[..] =>
                {
                    tracked(
                        codes,
                        submodule,
                        path,
                        IndexEntry::parse(head_mode, head_oid, 0),
                        Vec::from_iter(IndexEntry::parse(mode, oid, 0)),
                    );
                }
                [b'u', ..]
                    if let [_, codes, submodule, m1, m2, m3, _, o1, o2, o3, path] =
                        fields(11)[..] =>
                {
                    let stages = [(m1, o1), (m2, o2), (m3, o3)].into_iter().zip(1..);
                    let index = stages
                        .filter_map(|((mode, oid), stage)| IndexEntry::parse(mode, oid, stage))
                        .collect();
                    tracked(codes, submodule, path, IndexEntry::parse(m2, o2, 0), index);
                }
                [b'?', b' ', path @ .., b'/'] => survey.nested.push([path, b"/"].concat()),
                [b'?', b' ', path @ ..] => survey.files.push(Dirty {
                    path: path.to_vec(),
                    is_unstaged: true,
                    is_untracked: true,
                    ..Dirty::default()
                }),
                [b'!', b' ', path @ ..] => survey.ignored.push(path.to_vec()),
                _ if let Some(oid) = line.strip_prefix(b"# branch.oid ") => {
                    survey.head = Some(String::from_utf8_lossy(oid).into_owned())
                        .filter(|oid| !oid.starts_with('('));
                }
                _ => {}
            }
        }
        survey.files.sort_by(|one, other| one.path.cmp(&other.path));
        // A file that has been taken out of the index is listed twice.
        survey.files.dedup_by(|untracked, tracked| {
            tracked.is_unstaged |= untracked.path == tracked.path;
            untracked.path == tracked.path
        });
        survey
    }
}

/// The files that Git has been told not to look at. It may overwrite them all the same.
pub(crate) fn hidden_files(git: &Launcher, git_dir: Option<&Path>) -> Result<Vec<Vec<u8>>> {
    let index = git_dir.map(|git_dir| std::fs::read(git_dir.join("index")).unwrap_or_default());
    // Reading the flags here spares a second Git that would load the whole index.
    if index.is_some_and(|index| {
        index.is_empty()
            || [20, 32].into_iter().any(|oid_size| hides_nothing(&index, oid_size) == Some(true))
    }) {
        return Ok(Vec::new());
    }
    let listing = git.feed(["ls-files", "-v", "-z"], &[])?;
    let hidden = listing.split(|&byte| byte == 0).filter_map(|line| match line {
        [tag, b' ', path @ ..] if tag.is_ascii_lowercase() || *tag == b'S' => Some(path.to_vec()),
        _ => None,
    });
    Ok(hidden.collect())
}

/// `None` for an index that is not a whole one of version 2 or 3 with ids of this size.
fn hides_nothing(index: &[u8], oid_size: usize) -> Option<bool> {
    const ASSUME_UNCHANGED_OR_EXTENDED: u16 = 0xc000;
    let [b'D', b'I', b'R', b'C', 0, 0, 0, 2 | 3, rest @ ..] = index else { return None };
    let (count, mut rest) = rest.split_first_chunk()?;
    for _ in 0..u32::from_be_bytes(*count) {
        let (flags, name) = rest.get(40 + oid_size..)?.split_first_chunk()?;
        let flags = u16::from_be_bytes(*flags);
        let length = usize::from(flags & 0xfff);
        if flags & ASSUME_UNCHANGED_OR_EXTENDED != 0 || memchr::memchr(0, name)? != length {
            return Some(false);
        }
        rest = rest.get((40 + oid_size + 2 + length + 8) & !7..)?;
    }
    Some(memchr::memmem::find(rest, b"link").is_none())
}
