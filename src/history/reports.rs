//! Whose the uncommitted files and lines are.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use crate::barrier::Request;
use crate::git::{Config, Depth, RepoPath, Repository, StatusEntry, literal_pathspec};
use crate::ownership::authorship::{Authorship, Owner, Purpose};
use crate::ownership::ledger::{Ledger, Side};
use crate::ownership::sent::{Sent, SentLines};
use crate::repo::entry::is_binary;
use crate::repo::paths::RepoPaths;
use crate::{Error, ErrorKind, Result, printable, sys};

/// The lines of a larger file are counted only if it is read for its owners anyway.
const LARGEST_COUNTED: u64 = 8 << 20;
/// With more untracked files than this, a folder that has no others is shown as a whole.
const MOST_IN_NEW_FOLDER: usize = 10;
/// The same for any other folder.
const MOST_IN_FOLDER: usize = 100;

/// A file that differs from HEAD, and whose the differences are.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Uncommitted {
    /// Relative to the checkout's top.
    pub path: PathBuf,
    /// The named actors that have changes in it.
    pub actors: Vec<String>,
    /// Whether it has changes of no named actor.
    pub unowned: bool,
    /// Each owner's lines. Empty for a binary file, and where counting would take long: for a huge
    /// file, and for one of many untracked files in a folder.
    pub lines: Vec<LineCount>,
    /// That folder.
    #[cfg_attr(not(feature = "cli"), expect(dead_code))]
    pub(crate) crowd: Option<PathBuf>,
}

/// How much of a file one owner has changed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LineCount {
    /// `None` is the user.
    pub actor: Option<String>,
    /// Its lines in the file as it is now.
    pub added: usize,
    /// The lines of HEAD's version that it has replaced or removed.
    pub removed: usize,
    /// The branch that has all of these changes, if they have been sent to one.
    pub sent: Option<String>,
}

/// An uncommitted line.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BlamedLine {
    /// Its number, from 1.
    pub line: usize,
    /// `None` is the user.
    pub actor: Option<String>,
    /// Whether it is only likely that actor's, since its command did not name the file.
    pub likely: bool,
    /// Without its line break.
    pub text: Vec<u8>,
    /// The branch that it has been sent to, if any.
    pub sent: Option<String>,
}

pub(crate) fn uncommitted(repo: &RepoPaths) -> Result<Vec<Uncommitted>> {
    if repo.git_dir.is_none() {
        return Ok(Vec::new());
    }
    let (git, asked) = (Repository::at(repo.root())?, sys::host::file_time());
    let status = git.status(Depth::Untracked.if_shown(&Config::of(repo.chain.own())?)?)?;
    let (ledger, crowds) = (Ledger::read_for_report(repo, asked)?, crowds(&git, &status.files)?);
    let is_cheap = |file: &StatusEntry| {
        let size = || repo.file(&file.path).symlink_metadata().map_or(0, |found| found.len());
        !crowds.contains_key(&file.path) && size() <= LARGEST_COUNTED
    };
    let (recorded, others): (Vec<&StatusEntry>, Vec<_>) =
        status.files.iter().partition(|file| ledger.has_seen(&file.path));
    let (new, others): (Vec<&StatusEntry>, Vec<_>) =
        others.into_iter().filter(|file| is_cheap(file)).partition(|file| file.is_untracked);

    // Nothing is compared with a new file, so no clean filter has to run for it.
    let count = |file: &StatusEntry| (file.path.clone(), Uncommitted::untracked(repo, &file.path));
    let mut known: HashMap<RepoPath, Uncommitted> = new.into_iter().map(count).collect();
    let sent = SentLines::of(&git, Sent::all(repo)?)?;
    let mut note = |file: &StatusEntry, authorship: Authorship<'_>| {
        known.insert(file.path.clone(), Uncommitted::of(&file.path, &authorship, &sent));
    };
    ledger.attribute_each(&git, &recorded, Side::Disk, &mut note)?;
    // These are the user's in any case, so one that cannot be read only goes without its count.
    for files in others.chunks(500) {
        let _ = ledger.attribute_each(&git, files, Side::Disk, &mut note);
    }
    let describe = |file: &StatusEntry| Uncommitted {
        crowd: crowds.get(&file.path).map(|folder| folder.as_path().to_owned()),
        ..known.remove(&file.path).unwrap_or_else(|| Uncommitted::unowned(&file.path))
    };
    Ok(status.files.iter().map(describe).collect())
}

impl Uncommitted {
    fn unowned(path: &RepoPath) -> Self {
        let (path, (actors, lines, crowd)) = (path.as_path().to_owned(), Default::default());
        Self { path, actors, unowned: true, lines, crowd }
    }

    fn untracked(repo: &RepoPaths, path: &RepoPath) -> Self {
        let text = repo.read(path).ok().flatten().filter(|file| !is_binary(&file.bytes));
        let added = text.map(|file| file.bytes.split_inclusive(|&byte| byte == b'\n').count());
        let lines = Vec::from_iter(added.map(|added| LineCount {
            actor: None,
            added,
            removed: 0,
            sent: None,
        }));
        Self { lines, ..Self::unowned(path) }
    }

    fn of(path: &RepoPath, authorship: &Authorship<'_>, sent: &SentLines) -> Self {
        let mut counts: BTreeMap<Option<&str>, [usize; 2]> =
            authorship.owners().into_iter().map(|owner| (owner.name(), [0; 2])).collect();
        let counted = authorship.line_counts();
        for (owner, [added, removed]) in counted.iter().flatten() {
            let sum = counts.entry(owner.name()).or_default();
            *sum = [sum[0] + added, sum[1] + removed];
        }
        let count = |(actor, &[added, removed]): (&Option<&str>, &[usize; 2])| LineCount {
            actor: actor.map(str::to_owned),
            added,
            removed,
            sent: sent.branch_with_all(*actor, (path, authorship.head()), || {
                authorship.split(Purpose::Copy, |owner| owner.name() == *actor).chosen
            }),
        };
        Self {
            actors: counts.keys().flatten().map(|&name| name.to_owned()).collect(),
            unowned: counts.is_empty() || counts.contains_key(&None),
            lines: counts.iter().filter(|_| counted.is_some()).map(count).collect(),
            ..Self::unowned(path)
        }
    }
}

/// The folder of each file that is one of many untracked ones there.
fn crowds<'a>(
    git: &Repository,
    files: &'a [StatusEntry],
) -> Result<HashMap<&'a RepoPath, RepoPath>> {
    let untracked: Vec<&RepoPath> =
        files.iter().filter(|file| file.is_untracked).map(|file| &file.path).collect();
    if untracked.len() <= MOST_IN_NEW_FOLDER {
        return Ok(HashMap::new());
    }
    let new_folders: std::collections::HashSet<RepoPath> =
        git.untracked_folders()?.into_iter().collect();
    let mut by_folder: HashMap<&[u8], Vec<&RepoPath>> = HashMap::new();
    for path in untracked {
        let mut folders = memchr::memchr_iter(b'/', path).map(|end| &path[..=end]);
        let parent = folders.clone().next_back().unwrap_or(b"./");
        let folder = folders.find(|folder| new_folders.contains(*folder)).unwrap_or(parent);
        by_folder.entry(folder).or_default().push(path);
    }
    by_folder.retain(|folder, files| {
        files.len()
            > if new_folders.contains(*folder) { MOST_IN_NEW_FOLDER } else { MOST_IN_FOLDER }
    });
    let each = by_folder.into_iter().flat_map(|(folder, files)| {
        files.into_iter().map(move |file| (file, RepoPath::recorded(folder)))
    });
    Ok(each.collect())
}

pub(crate) fn blame(request: &Request, file: &Path) -> Result<Vec<BlamedLine>> {
    let (repo, git) = super::checkpoint::repository(&request.path)?;
    let path = request.files_below_top(&repo, &[file.to_owned()])?.concat();
    let (shown, found) = (printable::path(file), repo.file(&path).symlink_metadata());
    let refusal = |why: &str| {
        let hint = "Name a file. `interlock status` lists the uncommitted ones.";
        Err(Error::new(ErrorKind::Invalid, format!("{shown} {why}"), hint))
    };
    if found.as_ref().is_ok_and(|found| found.is_dir()) {
        return refusal("is a folder");
    }
    let asked = sys::host::file_time();
    let status = git.status_of_files(Depth::Ignored, &[literal_pathspec(&path)])?;
    let Some(entry) = status.file(&path) else {
        let why = match (found, status.ignored.is_empty()) {
            (Err(_), _) => return refusal("does not exist"),
            (Ok(_), true) => "has no uncommitted line; `git blame` has the committed ones",
            (Ok(_), false) => "is ignored, so its lines have no owners",
        };
        request.caller.tell(&format!("{shown} {why}"));
        return Ok(Vec::new());
    };
    let (ledger, mut lines) = (Ledger::read_for_report(&repo, asked)?, Vec::new());
    let sent = SentLines::of(&git, Sent::all(&repo)?)?;
    ledger.attribute_each(&git, &[entry], Side::Disk, |_, authorship| {
        let branch_of = sent.branches_of_lines(&path);
        authorship.each_changed_line(|line, owner, text| {
            let sent = branch_of(owner.name(), text);
            let text = text.strip_suffix(b"\n").unwrap_or(text);
            lines.push(BlamedLine {
                line,
                sent,
                actor: owner.name().map(str::to_owned),
                likely: matches!(owner, Owner::Likely(_)),
                text: text.strip_suffix(b"\r").unwrap_or(text).to_vec(),
            });
        });
        let owners: Vec<String> = authorship.owners().into_iter().map(Owner::shown).collect();
        if lines.is_empty() && !owners.is_empty() {
            let owners = owners.join(", ");
            request.caller.tell(&format!("{shown} has no new line, but other changes of {owners}"));
        }
    })?;
    Ok(lines)
}
