//! Commits the caller's changes and nobody else's.
//!
//! The commit is built from objects, never from the real index. Choosing the changes and landing
//! them both hold the index and the caller's paths, so they suspend no edit. Hooks run between the
//! two, in a private tree and holding nothing; what HEAD gains meanwhile is merged in.

pub(crate) mod advance;
mod hooks;
pub(crate) mod interrupted;
pub(crate) mod landing;
mod selection;
mod tree;

use std::os::unix::ffi::OsStringExt as _;
use std::path::PathBuf;
use std::time::Duration;

use self::hooks::Hooks;
use self::selection::Selection;
use crate::barrier::{Guard, Level, Request, below_top};
use crate::git::command::Launcher;
use crate::git::config::Config;
use crate::git::objects::{self, Blobs, Difference};
use crate::git::path::is_within;
use crate::git::status::{Depth, Survey};
use crate::git::unfinished::unfinished;
use crate::history::checkpoint::repository;
use crate::history::merge;
use crate::ownership::authorship::Owner;
use crate::ownership::ledger::{self, Ledger};
use crate::printable::{self, some_of};
use crate::repo::site::Site;
use crate::store::log;
use crate::store::operation::{Kind, Mark, Operation};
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
    site: &'a Site,
    git: &'a Launcher,
    /// The paths that the user gave.
    given: Vec<Vec<u8>>,
}

/// Settles a commit or a landing that died between the index and the ref. `section` holds the index.
pub(crate) fn settle_refs(section: &crate::Section<'_>) -> crate::Result<()> {
    landing::settle(section)?;
    advance::settle(section)
}

pub(crate) fn has_unsettled_refs(state: &crate::repo::state::State) -> bool {
    landing::is_pending(state) || advance::is_pending(state)
}

pub(crate) fn run(request: &Request, message: &[u8], options: &CommitOptions) -> Result<Commit> {
    let mut message = tidy(message)?;
    let (site, git) = repository(&request.path)?;
    let given =
        options.paths.iter().map(|path| given_path(&site, request, path)).collect::<Result<_>>()?;
    let (job, config) =
        (Job { request, site: &site, git: &git, given }, Config::of(site.chain.own())?);
    let hooks = Hooks::find(&site, &git, &config, options.no_verify)?;

    let (mut section, mut ledger, mut survey) = job.enter()?;
    let Selection { mut changes, unowned } = Selection::make(&job, &ledger, &survey)?;
    let mut private = None;
    if let Some(hooks) = &hooks {
        job.permit(&changes)?;
        let branch = site.branch();
        drop(section);
        disk::milestone("private-tree").map_err(|error| Error::state(site.own.path(), error))?;
        let tree = private.insert(hooks.prepare(&job, &survey, &branch, &changes)?);
        changes = tree.run_before(&job, &mut message)?;
        (section, ledger, survey) = job.enter()?;
        if site.branch() != branch {
            let message = "the checkout was switched to another branch while the hooks ran; nothing was committed";
            return Err(Error::new(ErrorKind::Stale, message, "Run the commit again."));
        }
        changes = tree.rebase(&git, changes, survey.head.as_deref())?;
    }
    if changes.is_empty() {
        return Err(nothing_to_commit(&unowned));
    }
    job.permit(&changes)?;
    let id = write_commit(&git, &config, survey.head.as_deref(), &changes, &message)?;
    let subject =
        String::from_utf8_lossy(message.split(|&byte| byte == b'\n').next().unwrap_or_default())
            .into_owned();
    let staged: Vec<_> = changes.iter().filter_map(|(path, ..)| survey.file(path)).collect();
    let theirs = landing::others_staging(&ledger, &git, &staged, |path, owner| {
        job.takes(&ledger, path, owner)
    })?;
    landing::land(&section, &site, &git, &survey, &changes, &theirs, (&id, &subject))?;

    let operation = Operation {
        marks: vec![Mark::Committed(id.clone())],
        ..Operation::new(Kind::Commit, subject, &site, &request.caller)
    };
    if let Err(error) = log::append(&site.shared, &operation) {
        request.caller.tell(&format!("the commit has landed, but is not in the history: {error}"));
    }
    drop(section);
    if let Some(tree) = &private {
        tree.run_after(&job, &id);
    }
    if !unowned.is_empty() {
        request.caller.tell(&format!(
            "left out unowned changes in {}; name a path to commit them",
            some_of(&unowned)
        ));
    }
    let path = |path: Vec<u8>| PathBuf::from(std::ffi::OsString::from_vec(path));
    Ok(Commit {
        id,
        files: changes.into_iter().map(|(file, ..)| path(file)).collect(),
        unowned: unowned.into_iter().map(path).collect(),
    })
}

impl<'a> Job<'a> {
    fn actor(&self) -> Option<&str> {
        self.request.caller.actor.as_deref()
    }

    /// Refuses what another actor has claimed.
    fn permit(&self, changes: &[Difference]) -> Result<()> {
        let paths = changes.iter().map(|(path, ..)| &path[..]);
        crate::state::permit(&self.request.caller, self.site, paths, None)
    }

    /// Whether this owner's changes of `path` belong in the commit.
    fn takes(&self, ledger: &Ledger<'_>, path: &[u8], owner: Owner<'_>) -> bool {
        match &self.given[..] {
            [] => owner == Owner::of(self.actor()),
            // An unnamed user is never refused.
            given => {
                given.iter().any(|given| is_within(path, given))
                    && (self.actor().is_none()
                        || ledger::is_forced()
                        || !ledger.is_rival(owner, self.actor()))
            }
        }
    }

    /// Holds the index and the paths, and reads how things stand.
    fn enter(&self) -> Result<(Guard<'static>, Ledger<'a>, Survey)> {
        let git_dir = self.site.git_dir.clone().unwrap_or_default();
        let paths = match &self.given[..] {
            [] => Ledger::read(self.site)?
                .paths_of(Owner::of(self.actor()))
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
        interrupted::settle(&git_dir, self.site.root(), section.caller());
        settle_refs(&section)?;
        let ledger = Ledger::read(self.site)?;
        if self.actor().is_some() {
            ledger.refuse_others_unfinished(&git_dir, self.actor())?;
        }
        if let Some((what, _)) = unfinished(&git_dir) {
            let hint = format!(
                "Finish it with `git {what} --continue`, or give it up with `git {what} --abort`."
            );
            return Err(Error::new(
                ErrorKind::Invalid,
                format!("a {what} is unfinished in this checkout; nothing was committed"),
                hint,
            ));
        }
        Ok((section, ledger, Survey::take(self.git, Depth::Ignored)?))
    }
}

/// A symlink or a submodule stands for itself here, not for what it leads to.
fn given_path(site: &Site, request: &Request, path: &std::path::Path) -> Result<Vec<u8>> {
    let (Some(folder), Some(name)) =
        (path.parent(), path.file_name().filter(|&name| name != ".git"))
    else {
        return below_top(&site.chain, &request.path, path);
    };
    match below_top(&site.chain, &request.path, folder) {
        Ok(folder) if folder.is_empty() => Ok(name.as_encoded_bytes().to_vec()),
        Ok(folder) => Ok([&folder[..], b"/", name.as_encoded_bytes()].concat()),
        Err(_) => below_top(&site.chain, &request.path, path),
    }
}

fn write_commit(
    git: &Launcher,
    config: &Config,
    parent: Option<&str>,
    changes: &[Difference],
    message: &[u8],
) -> Result<String> {
    let tree = tree::write(git, parent, changes)?;
    let signs = config.is_on("commit.gpgsign")?.then_some("-S");
    let arguments = ["commit-tree", &tree]
        .into_iter()
        .chain(parent.into_iter().flat_map(|parent| ["-p", parent]))
        .chain(signs);
    Ok(objects::text(&git.feed(arguments, message)?))
}

/// The changes, made on top of `moved` instead.
fn rebase(
    git: &Launcher,
    changes: Vec<Difference>,
    moved: &[Difference],
) -> Result<Vec<Difference>> {
    let mut rebased = Vec::new();
    for (path, old, new) in changes {
        let Some((_, _, now)) = moved.iter().find(|(theirs, ..)| *theirs == path) else {
            rebased.push((path, old, new));
            continue;
        };
        let blobs = Blobs::read(git, [&old, now, &new].into_iter().flatten())?;
        let [base, ours, theirs] = [&old, now, &new].map(|entry| blobs.file(entry.as_ref()));
        let Some(merged) = merge(base.as_ref(), ours.as_ref(), theirs.as_ref()) else {
            let message = format!(
                "{} was committed by someone else while the hooks ran, and the changes overlap",
                printable::text(&path)
            );
            return Err(Error::new(ErrorKind::Conflict, message, "Run the commit again."));
        };
        let entry = objects::store(git, &[merged.as_ref()])?.pop().flatten();
        rebased.extend((entry != *now).then(|| (path, now.clone(), entry)));
    }
    Ok(rebased)
}

/// Trims the message as `git commit -m` does.
fn tidy(message: &[u8]) -> Result<Vec<u8>> {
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

fn nothing_to_commit(unowned: &[Vec<u8>]) -> Error {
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
