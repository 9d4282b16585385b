//! One kind of id for the user: finds what an id or its prefix names, and the moment that it is.

use super::Checkout;
use crate::apply::{kept, plan};
use crate::history::checkpoint::CheckpointRecord;
use crate::history::when;
use crate::repo::paths::RepoPaths;
use crate::store::log::{Log, Moment, Query};
use crate::store::operation::{Id, Kind, Operation};
use crate::store::prefix::{MOST_LISTED, Prefix};
use crate::workers::control;
use crate::{Error, ErrorKind, KeptCopy, Result, printable};

pub(super) enum Named {
    Operation(Box<Operation>),
    Checkpoint(Id),
    /// With the operation that displaced it.
    Kept(KeptCopy, Box<Operation>),
    Plan(Id),
    Worker(Id),
}

impl Named {
    fn id(&self) -> Id {
        match self {
            Self::Operation(operation) | Self::Kept(_, operation) => operation.id,
            Self::Checkpoint(id) | Self::Plan(id) | Self::Worker(id) => *id,
        }
    }

    fn describe(&self) -> String {
        let what = match self {
            Self::Operation(operation) => {
                let actor = operation.doer().unwrap_or("(unnamed)");
                printable::text(format!("{actor}  {}", operation.label))
            }
            Self::Checkpoint(_) => "a checkpoint".into(),
            Self::Kept(..) => "a kept copy".into(),
            Self::Plan(_) => "a plan".into(),
            Self::Worker(_) => "a worker".into(),
        };
        let age = crate::repo::duration::show(self.id().age());
        format!("{}  {age:>5} ago  {what}", self.id())
    }

    /// For one that is no operation and no landing.
    pub(super) fn cannot_be_undone(&self) -> Error {
        let id = self.id();
        let (what, hint) = match self {
            Self::Kept(KeptCopy { id, .. }, _) => {
                ("a kept copy", format!("Put it back with `interlock kept restore {id}`."))
            }
            Self::Plan(_) => ("a plan", "It has changed no file yet.".into()),
            _ => (
                "a checkpoint",
                format!(
                    "Go back to it with `interlock checkpoint restore {id}`, or revert only your own steps with `interlock undo --since {id}`."
                ),
            ),
        };
        Error::new(ErrorKind::Invalid, format!("{id} is {what}, and no operation to undo"), hint)
    }
}

impl Checkout {
    /// A worker's name counts too. Where `is_preferred` holds for some candidates, the others do
    /// not make a prefix ambiguous.
    pub(super) fn lookup(
        &self,
        repo: &RepoPaths,
        text: &str,
        is_preferred: impl Fn(&Named) -> bool,
    ) -> Result<Option<Named>> {
        let Some(prefix) = Prefix::parse(text) else {
            if let Some((copy, displacer)) = kept::describe(repo, text)? {
                return Ok(Some(Named::Kept(copy, displacer.into())));
            }
            return Ok(control::ids(&self.registry()?, text)?.pop().map(Named::Worker));
        };
        let checkpoints = prefix.among_files(&CheckpointRecord::folder(repo));
        let (log, mut found) = (Log::open(&repo.shared)?, Vec::new());
        for operation in
            log.newest_first(&Query { ids: Some(prefix.range()), ..Query::default() })?
        {
            let operation = operation?;
            if operation.kind != Kind::Start && !checkpoints.contains(&operation.id) {
                found.push(Named::Operation(operation.into()));
            }
            if found.len() > MOST_LISTED {
                break;
            }
        }
        found.extend(checkpoints.into_iter().map(Named::Checkpoint));
        if found.is_empty() || prefix.whole().is_none() {
            let plans = prefix.among_files(&repo.own.path().join(plan::PLANS));
            found.extend(plans.into_iter().map(Named::Plan));
            found.extend(control::ids(&self.registry()?, text)?.into_iter().map(Named::Worker));
        }
        if found.iter().any(&is_preferred) {
            found.retain(is_preferred);
        }
        found.sort_by_key(|one| std::cmp::Reverse(one.id()));
        prefix.sole(found, Named::describe)
    }

    /// The moment of a WHEN. That of an id is just after it, and with `~` or `^` just before.
    pub(super) fn moment(&self, repo: &RepoPaths, text: &str) -> Result<Moment> {
        if let Some(time) = when::parse(text) {
            return Ok(Moment::Before(Id::first_at(time)));
        }
        let id = text.strip_suffix(['~', '^']);
        let named = self.lookup(repo, id.unwrap_or(text), |_| true)?;
        Ok(match named.ok_or_else(|| when::invalid(text))? {
            // Such a copy is the file as it was before.
            Named::Kept(_, displacer) => Moment::Before(displacer.id),
            named if id.is_some() => Moment::Before(named.id()),
            named => Moment::After(named.id()),
        })
    }

    /// The same, for where a list of operations starts. The command for which a checkpoint was
    /// saved comes after it, whichever of the two got its id first.
    pub(super) fn start(&self, repo: &RepoPaths, text: &str) -> Result<Moment> {
        let moment = self.moment(repo, text)?;
        let Moment::After(id) = moment else { return Ok(moment) };
        if !CheckpointRecord::exists(repo, id) {
            return Ok(moment);
        }
        let (log, all) = (Log::open(&repo.shared)?, Query::default());
        let command = log
            .newest_first(&all)?
            .flatten()
            .find(|one| one.id == id || one.checkpoint() == Some(id));
        Ok(command.filter(|one| one.id != id).map_or(moment, |one| Moment::Before(one.id)))
    }
}
