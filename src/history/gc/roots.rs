//! The content that stays whatever its age and size: that of uncommitted lines' owners, of plans,
//! of the bases of `sync`, of agents' open calls, and all that a damaged record may name.

use std::collections::HashSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use borsh::BorshDeserialize;

use super::choice::Usage;
use super::items::Items;
use super::{DAY, Pace, Run, Sweep, is_older};
use crate::apply::journal::{entries, recover};
use crate::apply::{plan, receipt, sync};
use crate::git::worktrees;
use crate::ownership::upkeep;
use crate::repo::paths::RepoPaths;
use crate::repo::state::State;
use crate::repo::version::Hash;
use crate::store::content;
use crate::store::frame::{self, Unreadable};
use crate::store::operation::Id;
use crate::sys::atomic::TEMP_PREFIX;
use crate::sys::host;
use crate::{Error, Result, barrier};

pub(super) struct Roots {
    content: HashSet<Hash>,
    /// The bytes of each damaged record.
    damaged: Vec<Vec<u8>>,
    /// The operations up to which the working trees' tables have read the log.
    pub(super) positions: HashSet<Id>,
    /// The log may only be trimmed if they all were.
    pub(super) tables_stored: Result<()>,
}

impl Default for Roots {
    fn default() -> Self {
        let (content, damaged, positions) = Default::default();
        Self { content, damaged, positions, tables_stored: Ok(()) }
    }
}

impl Roots {
    /// `None` for a record that is gone or damaged. One of a later release is an error.
    pub(super) fn load<T: BorshDeserialize>(&mut self, file: PathBuf) -> Result<Option<T>> {
        let bytes = match fs::read(&file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.map_err(|error| Error::io("read", &file, error))?,
        };
        match frame::decode(&bytes) {
            Ok((record, _)) => return Ok(Some(record)),
            Err(Unreadable::Newer) => return Err(Error::newer_format(&file)),
            Err(Unreadable::Damaged) => self.damaged.push(bytes),
        }
        Ok(None)
    }

    /// Old plans, keys and leftovers are dropped on the way.
    pub(super) fn add_worktrees(
        &mut self,
        run: &Run<'_>,
        sweep: Sweep,
        is_over_limit: bool,
    ) -> Result<()> {
        let repo = run.repo;
        let common_dir = repo.common_dir.as_deref();
        let linked =
            common_dir.map(|common| entries(&worktrees::entries(common)).unwrap_or_default());
        let linked = linked.into_iter().flatten().map(|git_dir| {
            let name = git_dir.file_name().unwrap_or_default().as_encoded_bytes().to_vec();
            (State::in_git_dir(&git_dir), name)
        });
        // Folding runs Git. Other worktrees see to their own, unless space is short or the user asks.
        let folded: Vec<RepoPaths> = match (run.pace, common_dir) {
            (Pace::InPassing { may_run_git: false }, _) | (_, None) => Vec::new(),
            (Pace::InPassing { .. }, _) if !is_over_limit => vec![repo.clone()],
            (_, Some(common)) => worktrees::all(common, &[repo.root()]),
        };
        for (state, name) in linked.chain([(repo.shared.clone(), Vec::new())]) {
            state.restrict();
            self.add_records(run, &state)?;
            self.content.extend(sweep(&state, run.retention.max(DAY))?);
            barrier::sweep_path_lists(&state);
            if common_dir.is_some() {
                let tree =
                    folded.iter().find(|tree| tree.worktree() == name && tree.root().exists());
                let needs =
                    upkeep::before_collection(&state, &repo.shared, &name, tree, run.retention)?;
                self.content.extend(needs.content);
                self.positions.extend(needs.position);
                // A worktree that has just been removed needs nothing.
                if needs.stored.is_err() && state.path().exists() {
                    self.tables_stored = needs.stored;
                }
            }
        }
        // Nobody is storing content, so these are what killed writers have left.
        let drafts = entries(&repo.shared.path().join(content::FOLDER)).unwrap_or_default();
        drafts.iter().filter(|file| is_draft(file)).for_each(|file| drop(fs::remove_file(file)));
        Ok(())
    }

    /// Counts them as users, and keeps the transactions that alone have their content.
    pub(super) fn hold(&self, usage: &mut Usage, items: &mut Items) {
        self.content.iter().for_each(|hash| usage.hold(hash));
        // A damaged record keeps all content whose hash is still among its bytes.
        let named = self.damaged.iter().flat_map(|bytes| bytes.array_windows());
        for hash in named.filter(|hash| usage.is_stored(hash)).collect::<Vec<_>>() {
            usage.hold(hash);
        }
        for item in items.values_mut().filter(|item| item.folder.is_some()) {
            let is_only_here = |hash: &Hash| self.content.contains(hash) && !usage.is_stored(hash);
            item.stays |= item.content.iter().any(is_only_here);
        }
    }

    fn add_records(&mut self, run: &Run<'_>, state: &State) -> Result<()> {
        let within = |folder: &str| {
            entries(&state.path().join(folder))
                .map_err(|error| Error::io("read", state.path(), error))
        };
        let remove_older = |files: Vec<PathBuf>, age| {
            files
                .iter()
                .filter(|file| is_older(file, age))
                .for_each(|file| drop(fs::remove_file(file)));
        };
        for folder in [receipt::KEYS, plan::PLANS, content::BASES] {
            remove_older(within(folder)?, run.retention.max(DAY));
        }
        // A link to an index has that index's old time of modification.
        let is_left = |file: &PathBuf| {
            let age = |found| host::file_time() - host::change_time(&found);
            file.symlink_metadata().is_ok_and(|found| age(found) > DAY.as_nanos() as i128)
        };
        within("indexes")?.into_iter().filter(is_left).for_each(|file| drop(fs::remove_file(file)));
        for folder in ["", "checkpoints", "owners", sync::BASES] {
            remove_older(within(folder)?.into_iter().filter(|file| is_draft(file)).collect(), DAY);
        }

        for file in within(plan::PLANS)?.into_iter().filter(|file| !is_draft(file)) {
            let changes =
                self.load::<plan::Stored>(file)?.into_iter().flat_map(|plan| plan.changes);
            self.content.extend(changes.filter_map(|change| Some(change.after?.hash)));
        }
        let mut bases = Vec::new();
        for file in within(sync::BASES)?.into_iter().filter(|file| !is_draft(file)) {
            bases.extend(self.load::<sync::Base>(file)?);
        }
        // A dead sync's base is still in its journal.
        let staged = recover::abandoned(state)
            .into_iter()
            .flat_map(|folder| entries(&folder).unwrap_or_default());
        let staged = staged.filter(|file| starts_with(file, "effect-"));
        bases.extend(staged.filter_map(|file| frame::load(&file).ok().flatten()));
        let versions = bases.into_iter().flat_map(|base| base.files.into_values());
        self.content.extend(versions.map(|version| version.hash));
        Ok(())
    }
}

fn is_draft(file: &Path) -> bool {
    starts_with(file, TEMP_PREFIX)
}

fn starts_with(file: &Path, prefix: &str) -> bool {
    file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(prefix.as_bytes()))
}
