//! The conflicts of one worktree in files that have just been written, for its agent.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bstr::ByteSlice as _;

use super::{Clash, Comparison, Party};
use crate::Result;
use crate::barrier::Caller;
use crate::git::convert::lines::with_lf;
use crate::git::{
    Depth, Head, IndexEntry, RepoPath, Repository, blob, literal_pathspec, worktrees,
};
use crate::ownership::authorship::Owner;
use crate::ownership::ledger::{Ledger, Side};
use crate::ownership::sweep;
use crate::printable::{self, some_of};
use crate::repo::entry::is_binary;
use crate::repo::paths::RepoPaths;
use crate::workers::{Registry, external};

/// A larger file is not read at every write.
const LARGEST: u64 = 4 << 20;
const MOST_QUOTED_LINES: usize = 12;
const LONGEST_QUOTED_LINE: usize = 160;

/// One file that conflicts with one other party.
pub(crate) struct Found {
    pub(crate) path: RepoPath,
    pub(crate) other: String,
    /// Where that one's files are.
    repo: Option<RepoPaths>,
    /// Its lines in the first hunk that conflicts. `None` for a conflict that is not about lines.
    hunk: Option<Vec<Vec<u8>>>,
}

#[derive(Default)]
struct Contested {
    paths: Vec<RepoPath>,
    /// The tops of the other worktrees that have changed one of them.
    rivals: BTreeSet<PathBuf>,
}

/// Those of `paths` that this worktree and another side may both have changed. It reads the files, and
/// starts Git at most three times. With no other worktree it does neither.
fn contested(repo: &RepoPaths, paths: &[RepoPath]) -> Result<Contested> {
    let (Some(common_dir), Some(git_dir)) = (&repo.common_dir, &repo.git_dir) else {
        return Ok(Contested::default());
    };
    let mut others: Vec<PathBuf> = worktrees::linked(common_dir).map(|linked| linked.top).collect();
    if others.is_empty() {
        return Ok(Contested::default());
    }
    let main = worktrees::main(common_dir).map(|main| main.root().to_owned());
    let git = Repository::at(repo.root())?;
    let (head, target) = (git.head_commit(git_dir)?, external::default_target(common_dir));
    let tip = match target.filter(|target| !Head::of(repo).is_on(target)) {
        Some(_) => Repository::at_git_dir(common_dir)?.head_commit(common_dir)?,
        None => head.clone(),
    };
    let Some((head, tip)) = head.zip(tip) else { return Ok(Contested::default()) };
    let base =
        if head == tip { Some(head) } else { git.merge_base(&head, std::slice::from_ref(&tip))? };
    let Some(base) = base else { return Ok(Contested::default()) };
    let listed = Vec::from_iter(paths.iter().map(|path| &path[..]));
    let old = git.entries_of(base.as_str(), &listed)?;
    // The files of a main checkout stand for its branch.
    let new = (main.is_none() && base != tip)
        .then(|| git.entries_of(tip.as_str(), &listed))
        .transpose()?;
    others.extend(main);
    others.retain(|top| top != repo.root() && top.exists());
    let mut found = Contested::default();
    for path in paths {
        let differs = |top: &Path| !holds(&top.join(path.as_path()), old.get(path));
        if differs(repo.root()) {
            let rivals = Vec::from_iter(others.iter().filter(|top| differs(top)).cloned());
            let has_moved = new.as_ref().is_some_and(|new| new.get(path) != old.get(path));
            found.paths.extend((has_moved || !rivals.is_empty()).then(|| path.clone()));
            found.rivals.extend(rivals);
        }
    }
    Ok(found)
}

/// False also where only a filter could tell.
fn holds(file: &Path, entry: Option<&IndexEntry>) -> bool {
    match (file.symlink_metadata(), entry) {
        (Ok(found), Some(entry)) if found.is_file() && found.len() <= LARGEST => {
            let is_it = |bytes: &[u8]| blob::has_id(bytes, entry.oid.as_str());
            std::fs::read(file).is_ok_and(|bytes| is_it(&bytes) || is_it(&with_lf(&bytes)))
        }
        (found, entry) => found.is_err() && entry.is_none(),
    }
}

/// The conflicts of the worktree `repo`, in these paths.
pub(crate) fn find(
    repo: &RepoPaths,
    caller: &Arc<Caller>,
    paths: &[RepoPath],
) -> Result<Vec<Found>> {
    let Contested { paths, rivals } = &contested(repo, paths)?;
    if paths.is_empty() {
        return Ok(Vec::new());
    }
    let mut comparison = Comparison::of(&Registry::at(repo.root(), caller)?)?;
    let is_own =
        |party: &Party| party.repo.as_ref().is_some_and(|other| other.root() == repo.root());
    let Some(own) = comparison.parties.iter().position(is_own) else { return Ok(Vec::new()) };
    for party in comparison.parties.iter_mut().filter(|party| !is_own(party)) {
        party
            .target
            .take_if(|_| !party.repo.as_ref().is_some_and(|other| rivals.contains(other.root())));
    }
    let mut all = Vec::new();
    for Clash { parties, paths: found, tree } in comparison.clashes(Some(own), paths)? {
        let side = usize::from(parties[0] == own);
        let Party { name, repo, .. } = &comparison.parties[parties[side]];
        for path in found.into_iter().filter(|path| paths.contains(path)) {
            let marked = comparison.git.blob([tree.as_ref(), b":", &path[..]].concat())?;
            let hunk =
                marked.filter(|bytes| !is_binary(bytes)).and_then(|bytes| hunk(&bytes, side));
            all.push(Found { path, other: name.clone(), repo: repo.clone(), hunk });
        }
    }
    Ok(all)
}

/// The first or the second side of the first conflict.
fn hunk(marked: &[u8], side: usize) -> Option<Vec<Vec<u8>>> {
    let is_marker = |line: &[u8], sign: u8| line.starts_with(&[sign; 7]);
    let lines = Vec::from_iter(marked.lines());
    let start = lines.iter().position(|line| is_marker(line, b'<'))? + 1;
    let end = start + lines[start..].iter().position(|line| is_marker(line, b'>'))?;
    let mut sides = lines[start..end].splitn(2, |line| is_marker(line, b'='));
    Some(sides.nth(side)?.iter().map(|line| line.to_vec()).collect())
}

impl Found {
    /// For a model. Of the other side it has only quoted lines, and only a few.
    pub(crate) fn notice(&self) -> String {
        let (path, other) = (&self.path, printable::text(&self.other));
        let whose = match self.owners().unwrap_or_default() {
            owners if owners.is_empty() || owners == other => other,
            owners => format!("{owners} in {other}"),
        };
        let start = format!(
            "The changes of {path} here would conflict with those of {whose} when they land."
        );
        let Some(lines) = &self.hunk else { return start };
        if lines.is_empty() {
            return format!("{start} That side has deleted those lines.");
        }
        let quote = |line: &Vec<u8>| {
            let shown = printable::text(line.replace("\t", "    "));
            format!("\n> {}", shown.chars().take(LONGEST_QUOTED_LINE).collect::<String>())
        };
        let quoted: String = lines.iter().take(MOST_QUOTED_LINES).map(quote).collect();
        let more = lines.len().checked_sub(MOST_QUOTED_LINES).filter(|&more| more > 0);
        let more = more
            .map(|more| format!("\nand {}.", printable::count(more, "more line")))
            .unwrap_or_default();
        format!("{start} That side has, as quoted text:{quoted}{more}")
    }

    /// Who has written the hunk, if it is uncommitted.
    fn owners(&self) -> Result<String> {
        let Some(repo) = &self.repo else { return Ok(String::new()) };
        let (git, ledger) = (Repository::at(repo.root())?, Ledger::read_only(repo)?);
        let status = git.status_of_files(Depth::Untracked, &[literal_pathspec(&self.path)])?;
        let mut owners = BTreeSet::new();
        ledger.attribute_each(
            &git,
            &Vec::from_iter(&status.files),
            Side::Disk,
            |_, authorship| match self.hunk.as_ref().filter(|lines| !lines.is_empty()) {
                Some(lines) => authorship.each_changed_line(|_, owner, text| {
                    owners.extend(
                        lines
                            .iter()
                            .any(|line| Some(&line[..]) == text.lines().next())
                            .then_some(owner),
                    );
                }),
                None => owners = authorship.owners(),
            },
        )?;
        owners.retain(|owner| owner.name().is_some() || !sweep::is_worktree_of(repo, &self.other));
        Ok(some_of(BTreeSet::from_iter(owners.into_iter().map(Owner::shown))))
    }
}
