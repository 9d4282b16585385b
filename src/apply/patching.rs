//! Applies a patch.

use std::os::unix::ffi::OsStrExt as _;
use std::path::Path;

use super::content::{Conversion, Entry, Opened, RelPath, Splice};
use super::journal::{Draft, LargeFile};
use super::patch::{LocatedPatch, Patch, Workspace, decode};
use super::physical::Physical;
use super::{ApplyOptions, Filled, Receipt, transact};
use crate::barrier::Request;
use crate::git::{Conversions, Repository};
use crate::repo::place::resolve;
use crate::repo::site::Site;
use crate::store::operation::{Kind, Operation};
use crate::{Error, Result};

pub(crate) fn apply(request: &Request, input: &[u8], options: &ApplyOptions) -> Result<Receipt> {
    let site = Site::find(&request.path)?;
    let text = decode(input)?;
    let (patch, paths) = locate(&site, &request.path, &text)?;
    // The same bytes from another folder are another change.
    let payload = || {
        blake3::Hasher::new()
            .update(input)
            .update(&resolve(&request.path).map(|here| prefix(&site, &here)).unwrap_or_default())
            .finalize()
    };
    let site = &site;
    // It takes the patch along, whose memory is then free for the receipt.
    transact(request, site, paths, options, payload, move |draft| {
        fill(site, &patch, draft)?;
        Ok(Filled::Commit(Operation::new(Kind::Apply, "apply", site, &request.caller)))
    })
}

/// The patch with physical paths, and those paths.
pub(super) fn locate<'a>(
    site: &Site,
    here: &Path,
    text: &'a [u8],
) -> Result<(LocatedPatch<'a>, Vec<Vec<u8>>)> {
    let patch = Patch::parse(text)?;
    let here = if here == site.root() {
        here.to_owned()
    } else {
        resolve(here).map_err(|error| Error::lookup(here, error))?
    };
    let below_top = |path: &Path| {
        let physical = resolve(path.parent()?).ok()?.join(path.file_name()?);
        Some(physical.strip_prefix(site.root()).ok()?.to_owned())
    };
    let mut patch = patch.locate(&prefix(site, &here), &below_top)?;
    let mut physical =
        Physical::new(site, patch.replaced_paths().map(|path| path.as_bytes().to_vec()).collect());
    patch.redirect(|path, follow| physical.locate(path, follow))?;
    let paths = patch.paths().map(|path| path.as_bytes().to_vec()).collect();
    Ok((patch, paths))
}

fn prefix(site: &Site, here: &Path) -> Vec<u8> {
    here.strip_prefix(site.root()).unwrap_or(Path::new("")).as_os_str().as_bytes().to_vec()
}

pub(super) fn fill(site: &Site, patch: &LocatedPatch<'_>, draft: &mut Draft<'_>) -> Result<()> {
    draft.make_room_for(patch.paths().count());
    let mut upcoming = patch.paths().map(RelPath::as_bytes);
    let mut workspace = DraftWorkspace {
        site,
        draft,
        conversions: Conversions::for_apply(site)?,
        latest: None,
        upcoming: &mut upcoming,
    };
    patch.resolve(&mut workspace)?;
    workspace.flush()
}

struct DraftWorkspace<'a, 'draft, 'patch> {
    site: &'a Site,
    draft: &'a mut Draft<'draft>,
    conversions: Conversions,
    /// The file written last. It stays in memory, so that many edits of it reach the disk as one.
    latest: Option<(RelPath, Entry)>,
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

    fn open(&mut self, path: &RelPath) -> Result<Opened<LargeFile>> {
        match &self.latest {
            Some((latest, entry)) if latest == path => Ok(Opened::Whole(Some(entry.clone()))),
            _ => {
                self.flush()?;
                self.draft.read_ahead(path.as_bytes(), &mut self.upcoming);
                self.draft.open(path.as_bytes())
            }
        }
    }

    fn splice(&mut self, path: &RelPath, old: LargeFile, splices: &[Splice]) -> Result<()> {
        self.draft.splice(path.as_bytes(), old, splices)
    }

    fn original(&mut self, path: &RelPath) -> Result<Option<Entry>> {
        self.draft.original(path.as_bytes())
    }

    fn current(&mut self, path: &RelPath) -> Result<Option<Entry>> {
        match &self.latest {
            Some((latest, entry)) if latest == path => Ok(Some(entry.clone())),
            _ => self.flush().and_then(|()| self.draft.current(path.as_bytes())),
        }
    }

    fn put(&mut self, path: &RelPath, entry: Entry, origin: Option<&RelPath>) -> Result<()> {
        self.latest.take_if(|(latest, _)| latest == path && origin.is_none());
        self.flush()?;
        if let Some(origin) = origin {
            return self.draft.put_entry(path.as_bytes(), &entry, Some(origin.as_bytes()));
        }
        self.latest = Some((path.clone(), entry));
        Ok(())
    }

    fn remove(&mut self, path: &RelPath) -> Result<()> {
        self.flush()?;
        self.draft.remove(path.as_bytes())
    }

    fn base(&mut self, blob_id: &str) -> Option<Vec<u8>> {
        self.site.git_dir.as_ref()?;
        Repository::at(self.site.root()).ok()?.blob(blob_id).ok()?
    }

    fn has_symlinks(&self) -> Result<bool> {
        self.conversions.has_symlinks()
    }

    fn conversion(&mut self, path: &RelPath) -> Result<Conversion> {
        self.conversions.of(path)
    }
}
