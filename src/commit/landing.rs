//! Advances the branch and the real index together.
//!
//! **Invariant:** once settled, either both have the commit or neither. An index that lagged would
//! make the next plain commit revert it.
//!
//! A record, `landing`, is durable before either moves, and whoever next holds the index settles it.
//! Interlock's own commit updates the index first, so that until then the change merely looks staged;
//! then it moves the ref by compare-and-swap. Settling tries the ref again, and makes the index agree
//! with whatever the ref says. Where Git itself commits from a private index, settling brings the
//! real one up to the new HEAD. Either way it touches only entries that are as the record expects,
//! so it can be repeated, and leaves later staging alone.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt as _;
use std::path::PathBuf;

use borsh::{BorshDeserialize, BorshSerialize};

use crate::barrier::Section;
use crate::git::command::Launcher;
use crate::git::index::{self, Index};
use crate::git::objects::{self, Blobs, Difference};
use crate::git::status::{Dirty, Survey};
use crate::history::merge;
use crate::ownership::authorship::Owner;
use crate::ownership::ledger::{Ledger, Side};
use crate::repo::site::Site;
use crate::repo::state::State;
use crate::store::frame;
use crate::store::operation::{IndexEntry, Restaging};
use crate::sys::disk;
use crate::{Error, ErrorKind, Result};

#[derive(BorshSerialize, BorshDeserialize)]
struct Record {
    /// The key of the section that is landing.
    owner: u64,
    /// Empty for a detached HEAD.
    branch: Vec<u8>,
    old: Option<String>,
    plan: Plan,
}

#[derive(BorshSerialize, BorshDeserialize)]
enum Plan {
    Own {
        new: String,
        subject: String,
        index: Vec<Restaging>,
    },
    Gits {
        /// For each staged path, HEAD's entry and the index's.
        staged: BTreeMap<Vec<u8>, (Option<IndexEntry>, Vec<IndexEntry>)>,
        theirs: Theirs,
    },
}

/// For each path in which others have staged something: HEAD's file with only that.
#[derive(Default, BorshSerialize, BorshDeserialize)]
pub(crate) struct Theirs(BTreeMap<Vec<u8>, Option<IndexEntry>>);

/// The staging in `files` that `is_taken` leaves.
pub(crate) fn others_staging(
    ledger: &Ledger<'_>,
    git: &Launcher,
    files: &[&Dirty],
    is_taken: impl Fn(&[u8], Owner<'_>) -> bool,
) -> Result<Theirs> {
    let staged: Vec<&Dirty> =
        files.iter().copied().filter(|file| file.is_staged() && file.index.len() < 2).collect();
    let (mut paths, mut views) = (Vec::new(), Vec::new());
    for (file, authorship) in ledger.attribute(git, &staged, Side::Index)? {
        let view = authorship
            .with_only(|owner| !is_taken(&file.path, owner))
            .unwrap_or_else(|_| authorship.latest().cloned());
        if view != authorship.head {
            paths.push(file.path.clone());
            views.push(view);
        }
    }
    Ok(Theirs(
        paths
            .into_iter()
            .zip(objects::store(git, &views.iter().map(Option::as_ref).collect::<Vec<_>>())?)
            .collect(),
    ))
}

impl Theirs {
    /// For each change, the index entries that have both it and their staging. Where the two overlap,
    /// their staging stays as it is.
    pub(crate) fn on_top_of(
        &self,
        git: &Launcher,
        changes: Vec<Difference>,
    ) -> Result<Vec<Vec<IndexEntry>>> {
        let one = |(path, old, new): Difference| {
            let Some(theirs) = self.0.get(&path) else { return Ok(Vec::from_iter(new)) };
            let blobs = Blobs::read(git, [&old, &new, theirs].into_iter().flatten())?;
            let [base, ours, staged] = [&old, &new, theirs].map(|entry| blobs.file(entry.as_ref()));
            let merged = merge(base.as_ref(), ours.as_ref(), staged.as_ref()).unwrap_or(staged);
            Ok(objects::store(git, &[merged.as_ref()])?.into_iter().flatten().collect())
        };
        changes.into_iter().map(one).collect()
    }
}

fn file(state: &State) -> PathBuf {
    state.path().join("landing")
}

pub(crate) fn is_pending(state: &State) -> bool {
    file(state).exists()
}

pub(super) fn land(
    section: &Section<'_>,
    site: &Site,
    git: &Launcher,
    survey: &Survey,
    changes: &[Difference],
    theirs: &Theirs,
    (new, subject): (&str, &str),
) -> Result<()> {
    let restage = |((path, old, _), after): (&Difference, _)| {
        let before = survey
            .file(path)
            .map_or_else(|| Vec::from_iter(old.clone()), |file| file.index.clone());
        Restaging { path: path.clone(), before, after }
    };
    let index: Vec<Restaging> =
        changes.iter().zip(theirs.on_top_of(git, changes.to_vec())?).map(restage).collect();
    let plan = Plan::Own { new: new.to_owned(), subject: subject.to_owned(), index: index.clone() };
    let record =
        Record { owner: section.key(), branch: site.branch(), old: survey.head.clone(), plan };
    frame::save(&file(&site.own), &record)?;
    let step = |name| disk::milestone(name).map_err(|error| Error::state(site.own.path(), error));
    if let Err(error) = step("update-index").and_then(|()| index::update(git, &index)) {
        return forget(site).and(Err(error));
    }
    if let Err(error) = step("update-ref").and_then(|()| record.move_ref(site, git, new, subject)) {
        return match record.agree_with_ref(site, git)? {
            true => Ok(()),
            false if objects::resolve(git, b"HEAD")? == record.old => Err(error),
            false => Err(Error::new(
                ErrorKind::Stale,
                "something that bypasses Interlock moved HEAD meanwhile; nothing was committed",
                "Run the commit again.",
            )),
        };
    }
    // It has landed. A record that stays is settled as that.
    let _ = forget(site);
    Ok(())
}

/// A commit that Git itself is making from a private index.
pub(crate) struct Following(Record);

impl Following {
    pub(crate) fn begin(
        section: &Section<'_>,
        site: &Site,
        real: &Survey,
        theirs: Theirs,
    ) -> Result<Self> {
        let staged = real
            .files
            .iter()
            .filter(|file| file.is_staged())
            .map(|file| (file.path.clone(), (file.head.clone(), file.index.clone())))
            .collect();
        let record = Record {
            owner: section.key(),
            branch: site.branch(),
            old: real.head.clone(),
            plan: Plan::Gits { staged, theirs },
        };
        frame::save(&file(&site.own), &record).map(|()| Self(record))
    }

    pub(crate) fn finish(self, site: &Site, git: &Launcher) -> Result<()> {
        disk::milestone("follow-commit").map_err(|error| Error::state(site.own.path(), error))?;
        self.0.agree_with_ref(site, git).map(drop)
    }
}

/// Settles a dead commit's record. `section` holds the index.
pub(crate) fn settle(section: &Section<'_>) -> Result<()> {
    let Some(chain) = section.found() else { return Ok(()) };
    let Some(record) = frame::load::<Record>(&file(&State::of(chain.own())?))?
        .filter(|record| !section.descends_from(record.owner))
    else {
        return Ok(());
    };
    let (site, git) = (Site::of(chain.clone())?, Launcher::at(section.root())?);
    if let Plan::Own { new, subject, .. } = &record.plan {
        // It fails if the ref has moved, to this commit or elsewhere.
        let _ = record.move_ref(&site, &git, new, subject);
    }
    let outcome =
        if record.agree_with_ref(&site, &git)? { "it has landed" } else { "nothing was committed" };
    section.caller().tell(&format!("settled an interrupted commit: {outcome}"));
    Ok(())
}

impl Record {
    fn move_ref(&self, site: &Site, git: &Launcher, new: &str, subject: &str) -> Result<()> {
        let name = if self.branch.is_empty() { b"HEAD" } else { &self.branch[..] };
        if self.branch.is_empty() && !site.branch().is_empty() {
            return Err(Error::new(
                ErrorKind::Stale,
                "HEAD is not detached any more",
                "Run the commit again.",
            ));
        }
        let reason =
            format!("commit{}: {subject}", if self.old.is_none() { " (initial)" } else { "" });
        let arguments = [
            b"update-ref",
            &b"-m"[..],
            reason.as_bytes(),
            name,
            new.as_bytes(),
            self.old.as_deref().unwrap_or_default().as_bytes(),
        ];
        git.feed_to_the_end(&arguments.map(OsStr::from_bytes), &[]).map(drop)
    }

    /// Makes the index agree with HEAD, and ends the record. Returns whether the commit has landed.
    fn agree_with_ref(&self, site: &Site, git: &Launcher) -> Result<bool> {
        let head = objects::resolve(git, b"HEAD")?
            .filter(|head| Some(head) != self.old.as_ref() && site.branch() == self.branch);
        let (has_landed, mut changes) = match (&self.plan, head) {
            (Plan::Own { new, index, .. }, Some(head))
                if objects::is_ancestor(git, new, &head)? =>
            {
                (true, if head == *new { index.clone() } else { Vec::new() })
            }
            (Plan::Own { index, .. }, _) => (
                false,
                index
                    .iter()
                    .map(|change| Restaging {
                        path: change.path.clone(),
                        before: change.after.clone(),
                        after: change.before.clone(),
                    })
                    .collect(),
            ),
            (Plan::Gits { staged, theirs }, Some(head)) => {
                // `commit -a` also takes back staging that the file itself no longer has.
                let unchanged =
                    staged.iter().map(|(path, (old, _))| (path.clone(), old.clone(), old.clone()));
                let by_path = unchanged
                    .chain(objects::differences(git, self.old.as_deref(), &head)?)
                    .map(|change| (change.0.clone(), change));
                let committed: Vec<Difference> =
                    by_path.collect::<BTreeMap<_, _>>().into_values().collect();
                let restage = |((path, old, _), after): (Difference, _)| Restaging {
                    before: staged
                        .get(&path)
                        .map_or(Vec::from_iter(old), |(_, index)| index.clone()),
                    path,
                    after,
                };
                (
                    true,
                    committed
                        .clone()
                        .into_iter()
                        .zip(theirs.on_top_of(git, committed)?)
                        .map(restage)
                        .collect(),
                )
            }
            (Plan::Gits { .. }, None) => (false, Vec::new()),
        };
        let now = Index::read(git)?;
        changes.retain(|change| now.at(&change.path) == change.before);
        index::update(git, &changes)?;
        forget(site).map(|()| has_landed)
    }
}

fn forget(site: &Site) -> Result<()> {
    disk::remove(&file(&site.own)).map_err(|error| Error::state(site.own.path(), error))
}
