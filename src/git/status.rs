//! What is uncommitted, as `git status` reports it.

use borsh::{BorshDeserialize, BorshSerialize};

use super::command::fields;
use super::{Config, IndexEntry, ObjectId, RepoPath, Repository, Restaging, TreeChange, tree};
use crate::Result;

/// The path of a folder ends in a slash.
#[derive(Debug, Default)]
pub(crate) struct Status {
    /// `None` before the first commit.
    pub(crate) head: Option<ObjectId>,
    /// Sorted by path.
    pub(crate) files: Vec<StatusEntry>,
    /// Untracked repositories.
    pub(crate) nested: Vec<RepoPath>,
    /// Submodules with uncommitted files of their own.
    pub(crate) dirty_submodules: Vec<RepoPath>,
    pub(crate) ignored: Vec<RepoPath>,
}

/// A path that is not the same in HEAD, the index and the working tree.
#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub(crate) struct StatusEntry {
    pub(crate) path: RepoPath,
    pub(crate) head: Option<IndexEntry>,
    /// Several during a conflict.
    pub(crate) index: Vec<IndexEntry>,
    pub(crate) is_unstaged: bool,
    pub(crate) is_untracked: bool,
}

impl StatusEntry {
    pub(crate) fn untracked(path: &[u8]) -> Self {
        let path = RepoPath::recorded(path);
        Self { path, head: None, index: Vec::new(), is_unstaged: true, is_untracked: true }
    }

    /// A path whose file has not been looked at.
    pub(crate) fn staged(TreeChange { path, old, new }: TreeChange) -> Self {
        Self {
            path,
            head: old,
            index: Vec::from_iter(new),
            is_unstaged: false,
            is_untracked: false,
        }
    }

    pub(crate) fn is_staged(&self) -> bool {
        self.index != self.head.as_slice()
    }

    /// The change that gives this path these entries in the index.
    pub(crate) fn restaging(&self, after: Vec<IndexEntry>) -> Restaging {
        Restaging { path: self.path.clone(), before: self.index.clone(), after }
    }

    pub(crate) fn is_submodule(&self) -> bool {
        self.index.iter().chain(&self.head).any(IndexEntry::is_submodule)
    }
}

/// Which files to list. Each includes the one before.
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

impl Repository {
    pub(crate) fn status(&self, depth: Depth) -> Result<Status> {
        self.status_matching(depth, &[])
    }

    pub(crate) fn status_matching(&self, depth: Depth, pathspecs: &[Vec<u8>]) -> Result<Status> {
        self.ask_status(depth, "--ignore-submodules=none", pathspecs).or_else(|error| {
            // One broken submodule must not hide the rest. Any of them may then have changes.
            let status = self.ask_status(depth, "--ignore-submodules=dirty", pathspecs);
            let status = status.map_err(|_| error)?;
            let mut index = self.index()?.0;
            index.retain(|_, entries| entries.iter().any(IndexEntry::is_submodule));
            Ok(Status { dirty_submodules: index.into_keys().collect(), ..status })
        })
    }

    /// Only the staged paths, and no `head`. It reads no file of the working tree, if it can.
    pub(crate) fn staged(&self) -> Result<Status> {
        let diff = self.command("diff-index --cached -z --no-renames --no-abbrev");
        let diff =
            diff.args(["--ita-invisible-in-index", "--ignore-submodules=none", "HEAD", "--"]);
        let files = match diff.try_output()?.and_then(|listing| tree::parse_raw(&listing)) {
            Some(changes) => changes.into_iter().map(StatusEntry::staged).collect(),
            // There is no commit yet, or a conflict.
            None => self
                .status(Depth::Tracked)?
                .files
                .into_iter()
                .filter(StatusEntry::is_staged)
                .collect(),
        };
        Ok(Status { files, ..Status::default() })
    }

    /// The files that may differ from their entries in the index, with those as `old`.
    pub(crate) fn unstaged(&self) -> Result<Vec<TreeChange>> {
        let diff = self.command("diff-files -z --no-renames --no-abbrev --ignore-submodules");
        Ok(tree::parse_raw(&diff.output()?).unwrap_or_default())
    }

    /// Starts no Git in submodules.
    pub(crate) fn status_without_submodules(&self, depth: Depth) -> Result<Status> {
        self.status_of_files(depth, &[])
    }

    /// The same, of what these pathspecs match.
    pub(crate) fn status_of_files(&self, depth: Depth, pathspecs: &[Vec<u8>]) -> Result<Status> {
        self.ask_status(depth, "--ignore-submodules=all", pathspecs)
    }

    fn ask_status(&self, depth: Depth, submodules: &str, pathspecs: &[Vec<u8>]) -> Result<Status> {
        let wanted: &[&str] = match depth {
            Depth::Tracked => &["-uno"],
            Depth::Untracked => &["-uall"],
            Depth::Ignored => &["-uall", "--ignored=matching"],
        };
        let status =
            self.command("status --porcelain=v2 -z --branch --no-ahead-behind --no-renames");
        Ok(Status::parse(&status.arg(submodules).args(wanted).arg("--").args(pathspecs).output()?))
    }
}

impl Status {
    pub(crate) fn file(&self, path: &[u8]) -> Option<&StatusEntry> {
        self.files.binary_search_by(|file| file.path[..].cmp(path)).ok().map(|at| &self.files[at])
    }

    fn parse(report: &[u8]) -> Self {
        let mut status = Self::default();
        for line in fields(report) {
            let words = |count: usize| line.splitn(count, |&byte| byte == b' ').collect::<Vec<_>>();
            let mut tracked = |codes: &[u8], submodule: &[u8], path: &[u8], head, index| {
                let path = RepoPath::recorded(path);
                if submodule.contains(&b'M') || submodule.contains(&b'U') {
                    status.dirty_submodules.push(path.clone());
                }
                let is_unstaged = !codes.ends_with(b".");
                status.files.push(StatusEntry {
                    path,
                    head,
                    index,
                    is_unstaged,
                    is_untracked: false,
                });
            };
            match line {
                [b'1', ..]
                    if let [_, codes, submodule, head_mode, mode, _, head_id, id, path] =
                        words(9)[..] =>
                {
                    let index = Vec::from_iter(IndexEntry::parse(mode, id, 0));
                    tracked(
                        codes,
                        submodule,
                        path,
                        IndexEntry::parse(head_mode, head_id, 0),
                        index,
                    );
                }
                [b'u', ..]
                    if let [_, codes, submodule, m1, m2, m3, _, o1, o2, o3, path] =
                        words(11)[..] =>
                {
                    let stages = [(m1, o1), (m2, o2), (m3, o3)].into_iter().zip(1..);
                    let index = stages
                        .filter_map(|((mode, id), stage)| IndexEntry::parse(mode, id, stage))
                        .collect();
                    tracked(codes, submodule, path, IndexEntry::parse(m2, o2, 0), index);
                }
                [b'?', b' ', .., b'/'] => status.nested.push(RepoPath::recorded(&line[2..])),
                [b'?', b' ', path @ ..] => status.files.push(StatusEntry::untracked(path)),
                [b'!', b' ', path @ ..] => status.ignored.push(RepoPath::recorded(path)),
                _ if let Some(id) = line.strip_prefix(b"# branch.oid ") => {
                    status.head = (id != b"(initial)").then(|| ObjectId::printed(id));
                }
                _ => {}
            }
        }
        status.files.sort_by(|one, other| one.path.cmp(&other.path));
        // A file that has been taken out of the index is listed twice.
        status.files.dedup_by(|untracked, tracked| {
            tracked.is_unstaged |= untracked.path == tracked.path;
            untracked.path == tracked.path
        });
        status
    }
}
