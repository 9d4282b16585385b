//! A patch worked out once, shown, and applied exactly as shown or not at all.
//!
//! A plan is a file in `plans/` that is never changed. The journal that applies it also removes it,
//! under a lock on its name, so it is consumed once.

use borsh::{BorshDeserialize, BorshSerialize};

use super::content::{Entry, RelPath};
use super::journal::{Effect, Permissions};
use super::merge::render_diff;
use super::patch::decode;
use super::{ApplyOptions, FileChange, Filled, Receipt, patching, transact};
use crate::barrier::Request;
use crate::repo::site::Site;
use crate::store::operation::{Change, Id, Kind, Operation};
use crate::store::{content, frame};
use crate::{Epoch, Error, ErrorKind, Result, printable};

pub(crate) const PLANS: &str = "plans";

/// What a patch would do.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Plan {
    /// For [`Checkout::apply_plan`](crate::Checkout::apply_plan).
    pub id: String,
    /// The files that would change.
    pub files: Vec<FileChange>,
    /// The change as a diff, in the files' own bytes. Escape it before it reaches a terminal.
    pub diff: Vec<u8>,
}

/// The new content is in the content store.
#[derive(BorshSerialize, BorshDeserialize)]
pub(crate) struct Stored {
    token: String,
    pub(crate) changes: Vec<Change>,
}

pub(crate) fn make(request: &Request, input: &[u8], options: &ApplyOptions) -> Result<Plan> {
    let site = Site::find(&request.path)?;
    let text = decode(input)?;
    let (patch, paths) = patching::locate(&site, &request.path, &text)?;
    let mut diff = Vec::new();
    let options = ApplyOptions { key: None, ..options.clone() };
    let receipt = transact(
        request,
        &site,
        paths,
        &options,
        || blake3::hash(input),
        |draft| {
            patching::fill(&site, &patch, draft)?;
            let (changes, mut batch) = (draft.check()?, content::Batch::new(&site.shared));
            for change in &changes {
                let (old, new): (Option<Entry>, Option<Entry>) =
                    (draft.original(&change.path)?, draft.current(&change.path)?);
                render_diff(&RelPath::new(&change.path)?, old.as_ref(), new.as_ref(), &mut diff);
                new.map(|new| batch.add_bytes(&new.bytes, 0)).transpose()?;
            }
            batch.commit()?;
            let stored = Stored { token: Epoch::read(&site.chain)?.token().to_owned(), changes };
            frame::save(&site.own.create_folder(PLANS)?.join(draft.id().to_string()), &stored)?;
            Ok(Filled::Answer(Receipt::new(draft.id(), stored.changes)))
        },
    )?;
    Ok(Plan { id: receipt.id, files: receipt.files, diff })
}

pub(crate) fn apply(request: &Request, id: &str, options: &ApplyOptions) -> Result<Receipt> {
    let site = Site::find(&request.path)?;
    let unknown = || {
        let message = format!(
            "there is no plan `{}`: a plan is used up when it is applied",
            printable::text(id)
        );
        Error::new(
            ErrorKind::Invalid,
            message,
            "Make one with `interlock plan`. To repeat a call safely, give it a --key.",
        )
    };
    let name = format!("{PLANS}/{}", Id::parse(id).ok_or_else(unknown)?);
    let load = || frame::load::<Stored>(&site.own.path().join(&name));
    let paths = load()?.into_iter().flat_map(|plan| plan.changes).map(|change| change.path);
    let paths = paths.chain([[b"\0", name.as_bytes()].concat()]).collect();
    transact(
        request,
        &site,
        paths,
        options,
        || blake3::hash(name.as_bytes()),
        |draft| {
            let plan = load()?.ok_or_else(unknown)?;
            let stale = |why: &str| {
                Error::new(
                    ErrorKind::Stale,
                    format!("{why} since plan {id} was made; nothing was written"),
                    "Make the plan again.",
                )
            };
            if Epoch::read(&site.chain)?.token() != plan.token {
                return Err(stale("there has been a bulk change"));
            }
            for Change { path, before, after } in &plan.changes {
                if draft.version(path)? != *before {
                    return Err(stale(&format!("{} has changed", printable::text(path))));
                }
                match after {
                    Some(after) => draft.put_stored(path, after)?,
                    None => draft.remove(path)?,
                }
            }
            draft.also(Effect::Remove(name.clone()), Vec::new());
            Ok(Filled::Commit(Operation::new(
                Kind::Apply,
                format!("apply --plan {id}"),
                &site,
                &request.caller,
            )))
        },
    )
}

impl super::journal::Draft<'_> {
    /// Puts a version from the content store, with exactly its mode.
    pub(crate) fn put_stored(
        &mut self,
        path: &[u8],
        version: &crate::store::version::Version,
    ) -> Result<()> {
        let state = &self.site().shared;
        let put = self.put(
            path,
            content::open(state, &version.hash)?,
            version.size,
            Permissions::Exactly(version.mode),
        )?;
        if put.hash != version.hash {
            return Err(frame::Unreadable::Damaged.into_error(&content::path(state, &version.hash)));
        }
        Ok(())
    }
}
