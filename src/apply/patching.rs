//! Applies a patch.

use std::os::unix::ffi::OsStrExt as _;
use std::path::Path;

use super::journal::{Draft, LargeFile};
use super::patch::{LocatedPatch, Patch, Workspace, decode};
use super::physical::Physical;
use super::splice::{Opened, Splice};
use super::{ApplyOptions, Filled, Receipt, transact};
use crate::barrier::Request;
use crate::git::convert::Conversion;
use crate::git::{Conversions, RepoPath, Repository, Speller};
use crate::repo::discover::resolve;
use crate::repo::entry::Entry;
use crate::repo::paths::RepoPaths;
use crate::store::operation::{Kind, Operation};
use crate::{Error, Result};

pub(crate) fn apply(request: &Request, input: &[u8], options: &ApplyOptions) -> Result<Receipt> {
    let repo = RepoPaths::find(&request.path)?;
    let text = decode(input)?;
    let (mut patch, paths) = locate(&repo, &request.path, &text)?;
    // The same bytes from another folder are another change.
    let payload = || {
        blake3::Hasher::new()
            .update(input)
            .update(&resolve(&request.path).map(|here| prefix(&repo, &here)).unwrap_or_default())
            .finalize()
    };
    let repo = &repo;
    // It takes the patch along, whose memory is then free for the receipt.
    transact(request, repo, paths, options, payload, move |draft| {
        fill(repo, &mut patch, draft)?;
        Ok(Filled::Commit(Operation::new(Kind::Apply, "apply", repo, &request.caller)))
    })
}

/// The patch with physical paths, and those paths.
pub(super) fn locate<'a>(
    repo: &RepoPaths,
    here: &Path,
    text: &'a [u8],
) -> Result<(LocatedPatch<'a>, Vec<Vec<u8>>)> {
    let patch = Patch::parse(text)?;
    let here = if here == repo.root() {
        here.to_owned()
    } else {
        resolve(here).map_err(|error| Error::lookup(here, error))?
    };
    let below_top = |path: &Path| {
        let physical = resolve(path.parent()?).ok()?.join(path.file_name()?);
        Some(physical.strip_prefix(repo.root()).ok()?.to_owned())
    };
    let mut patch = patch.locate(&prefix(repo, &here), &below_top)?;
    let mut physical =
        Physical::new(repo, patch.replaced_paths().map(|path| path.as_bytes().to_vec()).collect());
    patch.redirect(|path, follow| physical.locate(path, follow))?;
    let paths = patch.paths().map(|path| path.as_bytes().to_vec()).collect();
    Ok((patch, paths))
}

fn prefix(repo: &RepoPaths, here: &Path) -> Vec<u8> {
    here.strip_prefix(repo.root()).unwrap_or(Path::new("")).as_os_str().as_bytes().to_vec()
}

pub(super) fn fill(
    repo: &RepoPaths,
    patch: &mut LocatedPatch<'_>,
    draft: &mut Draft<'_>,
) -> Result<()> {
    // Only now that the paths are held can nobody make one of them in another spelling.
    patch.respell(&mut Speller::new(repo.chain.own()));
    draft.find_twins(patch.paths().map(RepoPath::as_bytes));
    draft.make_room_for(patch.paths().count());
    let mut upcoming = patch.paths().map(RepoPath::as_bytes);
    let mut workspace = DraftWorkspace {
        repo,
        draft,
        conversions: Conversions::for_apply(repo)?,
        latest: None,
        upcoming: &mut upcoming,
    };
    patch.resolve(&mut workspace)?;
    workspace.flush()
}

struct DraftWorkspace<'a, 'draft, 'patch> {
    repo: &'a RepoPaths,
    draft: &'a mut Draft<'draft>,
    conversions: Conversions,
    /// The file written last. It stays in memory, so that many edits of it reach the disk as one.
    latest: Option<(RepoPath, Entry)>,
    /// The patch's paths that have not been read ahead yet.
    upcoming: &'a mut dyn Iterator<Item = &'patch [u8]>,
}

impl DraftWorkspace<'_, '_, '_> {
    fn flush(&mut self) -> Result<()> {
        let latest = self.latest.take();
        latest.map_or(Ok(()), |(path, entry)| self.draft.put_entry(path.as_bytes(), &entry, None))
    }
}

impl Workspace for DraftWorkspace<'_, '_, '_> {
    type LargeFile = LargeFile;

    fn open(&mut self, path: &RepoPath) -> Result<Opened<LargeFile>> {
        match &self.latest {
            Some((latest, entry)) if latest == path => Ok(Opened::Whole(Some(entry.clone()))),
            _ => {
                self.flush()?;
                self.draft.read_ahead(path.as_bytes(), &mut self.upcoming);
                self.draft.open(path.as_bytes())
            }
        }
    }

    fn splice(&mut self, path: &RepoPath, old: LargeFile, splices: &[Splice]) -> Result<()> {
        self.draft.splice(path.as_bytes(), old, splices)
    }

    fn original(&mut self, path: &RepoPath) -> Result<Option<Entry>> {
        self.draft.original(path.as_bytes())
    }

    fn current(&mut self, path: &RepoPath) -> Result<Option<Entry>> {
        match &self.latest {
            Some((latest, entry)) if latest == path => Ok(Some(entry.clone())),
            _ => self.flush().and_then(|()| self.draft.current(path.as_bytes())),
        }
    }

    fn put(&mut self, path: &RepoPath, entry: Entry, origin: Option<&RepoPath>) -> Result<()> {
        self.latest.take_if(|(latest, _)| latest == path && origin.is_none());
        self.flush()?;
        if let Some(origin) = origin {
            return self.draft.put_entry(path.as_bytes(), &entry, Some(origin.as_bytes()));
        }
        self.latest = Some((path.clone(), entry));
        Ok(())
    }

    fn remove(&mut self, path: &RepoPath) -> Result<()> {
        self.flush()?;
        self.draft.remove(path.as_bytes())
    }

    fn base(&mut self, blob_id: &str) -> Option<Vec<u8>> {
        self.repo.git_dir.as_ref()?;
        Repository::at(self.repo.root()).ok()?.blob(blob_id).ok()?
    }

    fn has_symlinks(&self) -> Result<bool> {
        self.conversions.has_symlinks()
    }

    fn conversion(&mut self, path: &RepoPath) -> Result<Conversion> {
        self.conversions.of(path)
    }
}
