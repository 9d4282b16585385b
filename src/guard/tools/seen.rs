//! Which version of a file an actor knows: one record for each pair, in `seen/`.
//!
//! A read is noted *before* the tool reads, so the actor has seen that version or a later one. A
//! record that is lost or old can only make the actor read again.

use std::collections::BTreeSet;

use borsh::{BorshDeserialize, BorshSerialize};
use imara_diff::{Algorithm, Diff, InternedInput};

use super::call::Tool;
use crate::git::{Depth, Repository, literal_pathspec};
use crate::ownership::authorship::Owner;
use crate::ownership::ledger::{Ledger, Side};
use crate::printable::{self, some_of};
use crate::repo::entry::is_binary;
use crate::repo::paths::RepoPaths;
use crate::repo::version::{Found, Hash, Version};
use crate::store::log::Bookmark;
use crate::store::{content, frame};
use crate::{Error, Result};

pub(super) const FOLDER: &str = "seen";

#[derive(BorshSerialize, BorshDeserialize)]
pub(super) struct Seen {
    /// `None` where there was no file.
    hash: Option<Hash>,
    since: Bookmark,
}

impl Seen {
    /// The file as it is. `None` for one so large that hashing it would hold up a look at its start.
    pub(super) fn now(repo: &RepoPaths, path: &[u8]) -> Result<Option<Self>> {
        const LARGEST: u64 = 64 << 20;
        let (since, found) = (Bookmark::now(&repo.shared), repo.open(path)?);
        if matches!(&found, Found::File(_, file) if file.len() > LARGEST) {
            return Ok(None);
        }
        let version =
            found.version().map_err(|error| Error::io("read", &repo.file(path), error))?;
        Ok(Some(Self { hash: hash_of(version), since }))
    }

    pub(super) fn note_read(repo: &RepoPaths, actor: &str, path: &[u8]) -> Result<Option<Self>> {
        Self::now(repo, path)?.map(|seen| seen.save(repo, actor, path).map(|()| seen)).transpose()
    }

    pub(super) fn hash(&self) -> Option<Hash> {
        self.hash
    }

    pub(super) fn load(repo: &RepoPaths, actor: &str, path: &[u8]) -> Option<Self> {
        let name = super::file_name(&[actor.as_bytes(), path]);
        frame::load(&repo.own.path().join(FOLDER).join(name)).ok()?
    }

    pub(super) fn note(
        repo: &RepoPaths,
        actor: &str,
        path: &[u8],
        now: Option<Version>,
    ) -> Result<()> {
        Self { hash: hash_of(now), since: Bookmark::now(&repo.shared) }.save(repo, actor, path)
    }

    pub(super) fn is(&self, version: Option<Version>) -> bool {
        self.hash == hash_of(version)
    }

    /// Who else has taken the file from this version to `now`.
    pub(super) fn changers(
        &self,
        repo: &RepoPaths,
        actor: &str,
        path: &[u8],
        now: Option<Hash>,
    ) -> Result<Authors> {
        let (mut authors, mut reached) = (Authors::default(), self.hash);
        let steps = super::steps_since(repo, self.since)?;
        for (author, change) in steps.iter().filter(|(_, change)| change.path == path) {
            authors.has_unknown |= hash_of(change.before) != reached;
            authors.add(Owner::of(author.as_deref()), actor);
            reached = hash_of(change.after);
        }
        authors.has_unknown |= now != reached;
        Ok(authors)
    }

    /// Where `now` differs from this version, as in "lines 3, 7-9". Only numbers, since the agent
    /// may not be allowed to read the file.
    pub(super) fn changed_lines(&self, repo: &RepoPaths, now: &[u8]) -> Option<String> {
        let then = content::read(&repo.shared, &self.hash?).ok()?;
        if is_binary(&then) || is_binary(now) {
            return None;
        }
        let diff = Diff::compute(Algorithm::Myers, &InternedInput::new(&then[..], now));
        let show = |hunk: imara_diff::Hunk| match (hunk.after.start + 1, hunk.after.end) {
            (first, last) if last > first => format!("{first}-{last}"),
            (first, _) => first.to_string(),
        };
        let lines = some_of(diff.hunks().map(show));
        Some(format!("line{} {lines}", if lines.contains([',', '-']) { "s" } else { "" }))
    }

    fn save(&self, repo: &RepoPaths, actor: &str, path: &[u8]) -> Result<()> {
        frame::put(&repo.own, FOLDER, &super::file_name(&[actor.as_bytes(), path]), self)
    }
}

/// Those other than the caller who have changed a file.
#[derive(Default)]
pub(super) struct Authors {
    names: BTreeSet<String>,
    pub(super) has_unknown: bool,
}

impl Authors {
    /// Of all that Git could not bring back, for a file that the caller has never read.
    pub(super) fn of_uncommitted(tool: &Tool<'_>, path: &[u8]) -> Result<Self> {
        let mut authors = Self { has_unknown: !tool.may_run_git, ..Self::default() };
        if !tool.may_run_git {
            return Ok(authors);
        }
        let git = Repository::at(tool.repo.root())?;
        let status = git.status_matching(Depth::Ignored, &[literal_pathspec(path)])?;
        authors.has_unknown = !status.ignored.is_empty();
        if let Some(file) = status.file(path) {
            let ledger = Ledger::read(&tool.repo, tool.request.options.wait)?;
            for (_, authorship) in ledger.attribute(&git, &[file], Side::Disk)? {
                authorship.owners().into_iter().for_each(|owner| authors.add(owner, tool.actor));
            }
        }
        Ok(authors)
    }

    pub(super) fn add(&mut self, owner: Owner<'_>, caller: &str) {
        match owner {
            Owner::Named(name) | Owner::Likely(name) if name == caller => {}
            Owner::Named(name) | Owner::Likely(name) => {
                _ = self.names.insert(printable::text(name))
            }
            Owner::Unnamed => _ = self.names.insert("the user".into()),
            Owner::Nobody => self.has_unknown = true,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.names.is_empty() && !self.has_unknown
    }
}

impl std::fmt::Display for Authors {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let unknown = self.has_unknown.then_some("someone unknown (an editor, a script or Git)");
        let all: Vec<&str> = self.names.iter().map(String::as_str).chain(unknown).collect();
        formatter.write_str(&all.join(" and "))
    }
}

pub(super) fn hash_of(version: Option<Version>) -> Option<Hash> {
    version.map(|version| version.hash)
}
