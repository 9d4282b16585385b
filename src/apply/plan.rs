//! A patch worked out once, shown, and applied exactly as shown or not at all.
//!
//! A plan is a file in `plans/` that is never changed. The journal that applies it also removes it,
//! under a lock on its name, so it is consumed once.

use std::collections::BTreeMap;

use borsh::{BorshDeserialize, BorshSerialize};

use super::journal::{Draft, Effect, Permissions};
use super::merge::render_diff;
use super::patch::decode;
use super::{ApplyOptions, FileChange, Filled, Receipt, patching, transact};
use crate::barrier::Request;
use crate::git::RepoPath;
use crate::repo::paths::RepoPaths;
use crate::repo::version::Version;
use crate::store::operation::{Change, Id, Kind, Operation};
use crate::store::{content, frame, prefix};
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
    /// Where each renamed file comes from.
    origins: BTreeMap<Vec<u8>, Vec<u8>>,
}

pub(crate) fn make(request: &Request, input: &[u8], options: &ApplyOptions) -> Result<Plan> {
    let repo = RepoPaths::find(&request.path)?;
    let text = decode(input)?;
    let (mut patch, paths) = patching::locate(&repo, &request.path, &text)?;
    let mut diff = Vec::new();
    let options = ApplyOptions { key: None, ..options.clone() };
    let fill = |draft: &mut Draft<'_>| {
        patching::fill(&repo, &mut patch, draft)?;
        let (changes, mut batch) = (draft.check()?, content::Batch::new(&repo.shared));
        for Change { path, .. } in &changes {
            let (old, new) = (draft.original(path)?, draft.current(path)?);
            render_diff(&RepoPath::new(path)?, old.as_ref(), new.as_ref(), &mut diff);
            new.map(|new| batch.add_bytes(path, &new.bytes, 0)).transpose()?;
        }
        batch.commit()?;
        let token = Epoch::read(&repo.chain)?.token().to_owned();
        let stored = Stored { token, changes, origins: draft.origins.clone() };
        let file = repo.own.create_folder(PLANS)?.join(draft.id().to_string());
        let frames = frame::encode(&stored)
            .and_then(|plan| Ok([plan, frame::encode(&request.caller.actor)?].concat()));
        frame::replace(&file, &frames.map_err(|error| Error::state(&file, error))?)?;
        Ok(Filled::Answer(Receipt::new(draft.id(), stored.changes)))
    };
    let receipt = transact(request, &repo, paths, &options, || blake3::hash(input), fill)?;
    Ok(Plan { id: receipt.id, files: receipt.files, diff })
}

pub(crate) fn apply(request: &Request, id: &str, options: &ApplyOptions) -> Result<Receipt> {
    let repo = RepoPaths::find(&request.path)?;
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
    // A whole id may be that of a plan which an earlier call with this key has used up.
    let found = prefix::in_folder(&repo.own.path().join(PLANS), id)?.or(Id::parse(id));
    let id = &found.ok_or_else(unknown)?.to_string();
    let name = format!("{PLANS}/{id}");
    let load = || frame::load::<Stored>(&repo.own.path().join(&name));
    let paths = load()?.into_iter().flat_map(|plan| plan.changes).map(|change| change.path);
    let paths = paths.chain([[b"\0", name.as_bytes()].concat()]).collect();
    let fill = |draft: &mut Draft<'_>| {
        load()?.ok_or_else(unknown)?.fill(id, draft)?;
        draft.also(Effect::Remove(name.clone()), Vec::new());
        let label = format!("apply --plan {id}");
        Ok(Filled::Commit(Operation::new(Kind::Apply, label, &repo, &request.caller)))
    };
    transact(request, &repo, paths, options, || blake3::hash(name.as_bytes()), fill)
}

impl Stored {
    /// The plan, and its actor. That is in a second frame, which the first release did not write.
    pub(crate) fn with_actor(repo: &RepoPaths, id: Id) -> Result<(Self, Option<String>)> {
        let file = repo.own.path().join(PLANS).join(id.to_string());
        let bytes = std::fs::read(&file).map_err(|error| Error::io("read", &file, error))?;
        let (plan, rest) = frame::decode(&bytes).map_err(|why| why.into_error(&file))?;
        Ok((plan, frame::decode(rest).ok().and_then(|(actor, _)| actor)))
    }

    fn fill(self, id: &str, draft: &mut Draft<'_>) -> Result<()> {
        let stale = |why: &str| {
            let message = format!("{why} since plan {id} was made; nothing was written");
            Error::new(ErrorKind::Stale, message, "Make the plan again.")
        };
        if Epoch::read(&draft.repo().chain)?.token() != self.token {
            return Err(stale("there has been a bulk change"));
        }
        for Change { path, before, after } in &self.changes {
            if draft.version(path)? != *before {
                return Err(stale(&format!("{} has changed", printable::text(path))));
            }
            match after {
                Some(after) => draft.put_stored(path, after)?,
                None => draft.remove(path)?,
            }
        }
        for origin in self.origins.values() {
            draft.version(origin)?;
        }
        draft.origins = self.origins;
        Ok(())
    }
}

impl Draft<'_> {
    /// Puts a version from the content store, with exactly its mode.
    pub(crate) fn put_stored(&mut self, path: &[u8], version: &Version) -> Result<()> {
        let state = &self.repo().shared;
        let (content, permissions) =
            (content::open(state, &version.hash)?, Permissions::Exactly(version.mode));
        let put = self.put(path, content, version.size, permissions);
        // Damage shows as a failed read, which the draft takes for a failed write.
        put.map(drop).map_err(|error| content::verify(state, &version.hash).err().unwrap_or(error))
    }
}
