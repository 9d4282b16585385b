//! The scan that a traced command's first hook has skipped, for when the command falls back to scans.
//!
//! Its supervisor makes it while the call that it cannot follow is held. That takes no lock, since the
//! command may hold any, and writes only to the spool, since a sandbox may allow no more. The next turn
//! adopts it as the last scan, unless others have been scanning.

use std::path::Path;

use super::call::Since;
use super::listing::Listing;
use super::scan::{self, FileState};
use super::turn::Last;
use crate::Result;
use crate::git::Config;
use crate::repo::paths::RepoPaths;
use crate::repo::state::State;
use crate::store::content::{self, Batch};
use crate::sys::host;
use crate::tracer::Spool;

fn state(spool: &Spool) -> State {
    State::private(spool.path().into())
}

/// Content that the repository's last scan has saved is not saved again.
pub(crate) fn save(top: &Path, spool: &Spool) -> Result<()> {
    let repo = RepoPaths::find(top)?;
    let (began, since, last) = (host::file_time(), Since::now(&repo)?, scan::load(&repo.own));
    let (config, repo) = (Config::of(repo.chain.own())?, RepoPaths { own: state(spool), ..repo });
    let (listing, mut batch) = (Listing::of(&repo, &config, &last)?, Batch::new(&repo.own));
    let files = scan::take(&repo, &config, &listing, &last, &mut batch)?;
    batch.commit()?;
    scan::store(&repo.own, &files)?;
    Last { began, since, head: listing.status.head, has_put_off: false }.store(&repo.own)
}

/// The caller has the turn, and no scanned window is open.
pub(super) fn adopt(repo: &RepoPaths, spool: &Spool) -> Result<()> {
    let spool = state(spool);
    let (saved, last) = (Last::of(&spool), Last::of(&repo.own));
    if saved.began < last.began {
        return Ok(());
    }
    let (mut files, mut batch) = (scan::load(&spool), Batch::new(&repo.shared));
    files.retain(|path, _| {
        crate::git::RepoPath::new(path.strip_suffix(b"/").unwrap_or(path)).is_ok()
    });
    for (path, file) in &files {
        if let FileState::Saved(Some(version)) = file.state
            && let Ok(content) = content::open(&spool, &version.hash)
        {
            batch.add(path, content, version.size, version.mode)?;
        }
    }
    crate::history::gc::note_growth(repo, batch.size());
    batch.commit()?;
    scan::store(&repo.own, &files)?;
    saved.store(&repo.own)
}
