//! Commits the caller's changes and nobody else's. [`fast_forward`] is the other move of a branch.
//!
//! The commit is built from objects, never from the real index. Choosing the changes and landing
//! them both hold the index and the caller's paths, so they suspend no edit. Hooks run between the
//! two, in a side tree and holding nothing else; what HEAD gains meanwhile is merged in.

mod branch;
mod choice;
pub(crate) mod fast_forward;
pub(crate) mod hooks;
pub(crate) mod interrupted;
pub(crate) mod pending;
mod ref_locks;
pub(crate) mod selection;
pub(crate) mod staging;
mod update;

use std::path::PathBuf;
use std::time::Duration;

use self::choice::Choice;
use self::hooks::Hooks;
use self::pending::OwnCommit;
use self::selection::Selection;
use self::staging::OthersStaging;
use crate::apply::merge::{Merged, merge_path};
use crate::barrier::{Guard, Level, Request, below_top};
use crate::git::{
    Config, Conversions, Depth, Head, NewCommit, RepoPath, Repository, Sequence, Speller, Status,
    TreeChange, Unfinished, is_within, literal_pathspec,
};
use crate::history::checkpoint::repository;
use crate::ownership::authorship::{Owner, Purpose};
use crate::ownership::ledger::{self, Ledger, Side};
use crate::ownership::sweep::{Act, Sweep};
use crate::printable::{self, some_of};
use crate::repo::paths::RepoPaths;
use crate::store::log;
use crate::store::operation::{Kind, Mark, Operation};
use crate::store::presence::{self, parent_of};
use crate::sys::disk;
use crate::{Error, ErrorKind, Result};

/// How to commit.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
#[must_use]
pub struct CommitOptions {
    pub(crate) paths: Vec<PathBuf>,
    pub(crate) no_verify: bool,
    pub(crate) wait: Option<Duration>,
}

impl CommitOptions {
    /// The defaults: all of the caller's changes, with hooks.
    pub fn new() -> Self {
        Self::default()
    }

    /// Commits only this file or folder, and any others so given, with every change there that is
    /// not another active actor's. A relative path starts where the [`Checkout`](crate::Checkout) does.
    pub fn path(mut self, path: impl Into<PathBuf>) -> Self {
        self.paths.push(path.into());
        self
    }

    /// Whether to run the `pre-commit` and `commit-msg` hooks.
    pub fn verify(mut self, verify: bool) -> Self {
        self.no_verify = !verify;
        self
    }

    /// Waits this long at most, in place of the setting `interlock.wait`.
    pub fn wait(mut self, limit: Duration) -> Self {
        self.wait = Some(limit);
        self
    }
}

/// A commit that has landed. Paths are relative to the checkout's top.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Commit {
    /// Git's id for it.
    pub id: String,
    /// The files that it changes.
    pub files: Vec<PathBuf>,
    /// The files with changes of no active actor that it left out.
    pub unowned: Vec<PathBuf>,
}

/// What every step of one commit needs.
struct Job<'a> {
    request: &'a Request,
    repo: &'a RepoPaths,
    git: &'a Repository,
    /// The paths that the user gave.
    given: Vec<Vec<u8>>,
    sweep: Sweep,
    /// Whose changes it takes where no path is given.
    author: Option<&'a str>,
}

/// Settles a commit or a landing that died between the index and the ref. `section` holds the index.
pub(crate) fn settle_refs(section: &crate::Section<'_>) -> crate::Result<()> {
    pending::settle(section)?;
    fast_forward::settle(section)
}

pub(crate) fn has_unsettled_refs(state: &crate::repo::state::State) -> bool {
    pending::is_pending(state) || fast_forward::is_pending(state)
}

pub(crate) fn run(request: &Request, message: &[u8], options: &CommitOptions) -> Result<Commit> {
    let mut message = tidy(message)?;
    let (repo, git) = repository(&request.path)?;
    let given =
        options.paths.iter().map(|path| given_path(&repo, request, path)).collect::<Result<_>>()?;
    let author = request.caller.actor.as_deref();
    let sweep = Sweep { named: None, ..Sweep::of(&repo, author, Act::Commit)? };
    let mut job = Job { request, repo: &repo, git: &git, given, sweep, author };
    if let Some(parent) = author.and_then(parent_of).filter(|_| job.is_for_its_parent()) {
        job.author = Some(parent);
    }
    let config = Config::of(repo.chain.own())?;
    let mut hooks = Hooks::find(request, &repo, &config, options.no_verify)?;

    let (mut section, mut ledger, mut status) = match &mut hooks {
        Some(hooks) => hooks.side.tidy_during(|| job.enter(Depth::Ignored, &[]))?,
        None => job.enter(Depth::Untracked, &[])?,
    };
    let Choice { mut changes, unowned, mut theirs, taken } = Choice::make(&job, &ledger, &status)?;
    tracing::info!(
        files = changes.len(),
        unowned = unowned.len(),
        has_hooks = hooks.is_some(),
        "select changes"
    );
    let (mut private, mut known_tree) = (None, None);
    if let Some(hooks) = hooks {
        job.permit(&changes)?;
        let branch = Head::of(&repo);
        drop((section, ledger));
        disk::milestone("private-tree").map_err(|error| Error::state(repo.own.path(), error))?;
        let tree = git.write_tree(status.head.as_ref(), &changes)?;
        let offer = private.insert(hooks.offer(&status, branch.clone(), tree.clone())?);
        let staged = offer.run_before(&mut message)?;
        if staged != tree {
            changes = git.changes(offer.head.as_ref(), &staged)?;
        }
        (section, ledger, status) = job.enter(Depth::Untracked, &changes)?;
        if Head::of(&repo) != branch {
            let message = "the checkout was switched to another branch while the hooks ran; nothing was committed";
            return Err(Error::new(ErrorKind::Stale, message, "Run the commit again."));
        }
        match status.head.as_ref().filter(|&head| Some(head) != offer.head.as_ref()) {
            Some(head) => {
                changes = rebase(&job, changes, &git.changes(offer.head.as_ref(), head)?)?
            }
            None => known_tree = Some(staged),
        }
        let files: Vec<_> = changes.iter().filter_map(|change| status.file(&change.path)).collect();
        let staged: Vec<_> = files.into_iter().filter(|file| file.is_staged()).collect();
        let takes = |path: &[u8], owner: Owner<'_>| job.takes(&ledger, path, owner);
        let selection = Selection::of(&ledger, &git, &staged, (Side::Disk, Purpose::Copy), &takes)?;
        theirs = OthersStaging::among(&git, &staged, &selection)?;
    }
    if changes.is_empty() {
        return Err(nothing_to_commit(&unowned));
    }
    job.permit(&changes)?;
    let tree = known_tree.map_or_else(|| git.write_tree(status.head.as_ref(), &changes), Ok)?;
    let parents = Vec::from_iter(&status.head);
    let id = git.write_commit(&NewCommit { tree: &tree, parents, message: &message }, &config)?;
    let subject =
        String::from_utf8_lossy(message.split(|&byte| byte == b'\n').next().unwrap_or_default())
            .into_owned();
    OwnCommit { id: &id, subject: &subject, changes: &changes, theirs: &theirs }
        .publish(&section, &repo, &git, &status)?;

    let took =
        taken.inspect(|taken| request.caller.tell(&taken.notice)).and_then(|taken| taken.mark);
    let operation = Operation {
        marks: [Mark::Committed(id.clone())].into_iter().chain(took).collect(),
        ..Operation::new(Kind::Commit, subject, &repo, &request.caller)
    };
    if let Err(error) = log::append(&repo.shared, &operation) {
        request.caller.tell(&format!("the commit has landed, but is not in the history: {error}"));
    }
    drop((ledger, section));
    if let Some(offer) = private {
        offer.run_after(&id, &tree);
    }
    if !unowned.is_empty() {
        request.caller.tell(&format!(
            "left out unowned changes in {}; name a path to commit them",
            some_of(&unowned)
        ));
    }
    Ok(Commit {
        id: id.to_string(),
        files: changes.iter().map(|change| change.path.as_path().to_owned()).collect(),
        unowned: unowned.iter().map(|path| path.as_path().to_owned()).collect(),
    })
}

impl<'a> Job<'a> {
    fn actor(&self) -> Option<&str> {
        self.request.caller.actor.as_deref()
    }

    /// Whether the caller is a subagent that has changed nothing, and so was asked to commit.
    fn is_for_its_parent(&self) -> bool {
        let is_hooked = |actor| presence::of(&self.repo.shared, actor).any(|one| one.is_hooked());
        self.actor().and_then(parent_of).is_some_and(is_hooked)
            && Ledger::read_only(self.repo)
                .is_ok_and(|ledger| ledger.paths_of(self.actor()).is_empty())
    }

    /// Refuses what another actor has claimed.
    fn permit(&self, changes: &[TreeChange]) -> Result<()> {
        let paths = changes.iter().map(|change| &change.path[..]);
        crate::state::permit(&self.request.caller, self.repo, paths, None)
    }

    /// Whether this owner's changes of `path` belong in the commit.
    fn takes(&self, ledger: &Ledger<'_>, path: &[u8], owner: Owner<'_>) -> bool {
        match &self.given[..] {
            [] => owner.is_of(self.author) && !ledger.protects(&self.sweep, path, owner),
            // An unnamed user is never refused.
            given => {
                given.iter().any(|given| is_within(path, given))
                    && (self.actor().is_none()
                        || ledger::is_forced()
                        || !ledger.protects(&self.sweep, path, owner))
            }
        }
    }

    /// Holds the index and the paths, and reads how things stand. With a few `changes`, only for those.
    fn enter(
        &self,
        depth: Depth,
        changes: &[TreeChange],
    ) -> Result<(Guard<'static>, Ledger<'a>, Status)> {
        let git_dir = self.repo.git_dir.clone().unwrap_or_default();
        let paths = match &self.given[..] {
            [] => Ledger::read(self.repo, self.request.options.wait)?
                .paths_of(self.author)
                .into_iter()
                .map(<[u8]>::to_vec)
                .collect(),
            given => given.to_vec(),
        };
        let section = Guard::enter(
            self.request
                .edit_of(paths)
                .with_level(Level::Index)
                .with_extras(vec![(git_dir.clone(), Level::Index)]),
        )?;
        interrupted::settle(&git_dir, &section);
        settle_refs(&section)?;
        let ledger = Ledger::read(self.repo, section.wait())?;
        if self.actor().is_some() {
            ledger.refuse_others_unfinished(&git_dir, self.actor())?;
        }
        if let Some(Unfinished { sequence: what, .. }) = Unfinished::at(self.repo)? {
            let article = if what == Sequence::Am { "an" } else { "a" };
            let hint = format!(
                "Finish it with `git {what} --continue`, or give it up with `git {what} --abort`."
            );
            return Err(Error::new(
                ErrorKind::Invalid,
                format!("{article} {what} is unfinished in this checkout; nothing was committed"),
                hint,
            ));
        }
        let few = changes.iter().filter(|_| changes.len() <= 100);
        let specs = Vec::from_iter(few.map(|change| literal_pathspec(&change.path)));
        Ok((section, ledger, self.git.status_matching(depth, &specs)?))
    }
}

/// A symlink or a submodule stands for itself here, not for what it leads to.
fn given_path(repo: &RepoPaths, request: &Request, path: &std::path::Path) -> Result<Vec<u8>> {
    let (Some(folder), Some(name)) =
        (path.parent(), path.file_name().filter(|&name| name != ".git"))
    else {
        return below_top(&repo.chain, &request.path, path);
    };
    let path = match below_top(&repo.chain, &request.path, folder) {
        Ok(folder) if folder.is_empty() => name.as_encoded_bytes().to_vec(),
        Ok(folder) => [&folder[..], b"/", name.as_encoded_bytes()].concat(),
        Err(_) => return below_top(&repo.chain, &request.path, path),
    };
    Ok(Speller::new(repo.chain.own()).spell(&path))
}

/// The changes, made on top of `moved` instead.
fn rebase(
    job: &Job<'_>,
    changes: Vec<TreeChange>,
    moved: &[TreeChange],
) -> Result<Vec<TreeChange>> {
    let mut conversions = Conversions::at(job.repo)?;
    let mut rebased = Vec::new();
    for change in changes {
        let Some(TreeChange { new: now, .. }) =
            moved.iter().find(|theirs| theirs.path == change.path)
        else {
            rebased.push(change);
            continue;
        };
        let entries = [&change.old, now, &change.new];
        let blobs = job.git.blobs(entries.into_iter().flatten())?;
        let sides = entries.map(|entry| blobs.file(entry.as_ref()));
        let sides = sides.each_ref().map(Option::as_ref);
        let Merged::Clean(merged) = merge_path(&mut conversions, &change.path, sides)? else {
            let message = format!(
                "{} was committed by someone else while the hooks ran, and the changes overlap",
                change.path
            );
            return Err(Error::new(ErrorKind::Conflict, message, "Run the commit again."));
        };
        let new = job.git.store_one(merged.as_ref())?;
        if new != *now {
            rebased.push(TreeChange { path: change.path, old: now.clone(), new });
        }
    }
    Ok(rebased)
}

/// Trims the message as `git commit -m` does.
pub(crate) fn tidy(message: &[u8]) -> Result<Vec<u8>> {
    let mut lines: Vec<&[u8]> = message
        .split(|&byte| byte == b'\n')
        .map(<[u8]>::trim_ascii_end)
        .skip_while(|line| line.is_empty())
        .chain([&b""[..]])
        .collect();
    lines.dedup_by(|one, other| one.is_empty() && other.is_empty());
    if lines.len() < 2 || message.contains(&0) {
        return Err(Error::new(
            ErrorKind::Invalid,
            "the commit message is empty or holds a NUL byte",
            "Say what the commit does: `interlock commit -m MESSAGE`.",
        ));
    }
    Ok(lines.join(&b'\n'))
}

fn nothing_to_commit(unowned: &[RepoPath]) -> Error {
    match unowned {
        [] => Error::new(
            ErrorKind::Invalid,
            "the caller has no changes to commit",
            "`interlock status` shows whose each change is.",
        ),
        [first, ..] => {
            let hint = format!(
                "Name the ones to commit: `interlock commit -m MESSAGE {}`.",
                printable::pasteable_bytes(first)
            );
            Error::new(
                ErrorKind::Invalid,
                format!(
                    "the caller has no changes to commit; there are unowned changes in {}",
                    some_of(unowned)
                ),
                hint,
            )
        }
    }
}
