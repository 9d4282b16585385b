//! Changing files, whole or not at all.

use std::path::{Path, PathBuf};

use super::Checkout;
use crate::apply::journal::recover;
use crate::apply::{kept, patching, plan, sync};
use crate::barrier::{Guard, Level, Request};
use crate::guard::git::recovery;
use crate::history::checkpoint::links;
use crate::history::way_back::tell_changed;
use crate::repo::paths::RepoPaths;
use crate::{
    ApplyOptions, KeptCopy, Plan, Receipt, Recovered, Result, Section, SyncOptions, SyncReport,
    commit,
};

impl Checkout {
    /// Applies a diff, a `*** Begin Patch` envelope or JSON edits, whole or not at all.
    ///
    /// It is an edit. A file that has changed elsewhere than the hunks is merged, and every file
    /// that it displaces becomes a kept copy.
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// # std::fs::create_dir_all(folder.path().join(".git/objects"))?;
    /// # std::fs::create_dir(folder.path().join(".git/refs"))?;
    /// # unsafe { std::env::set_var("XDG_CACHE_HOME", folder.path().join(".git")) };
    /// # std::fs::write(folder.path().join(".git/HEAD"), "")?;
    /// let patch = b"*** Begin Patch\n*** Add File: notes/today.md\n+hello\n*** End Patch\n";
    /// let receipt = interlock::Checkout::at(folder.path()).apply(patch, Default::default())?;
    /// assert_eq!(receipt.files[0].path.to_str(), Some("notes/today.md"));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Invalid`](crate::ErrorKind::Invalid), [`Conflict`](crate::ErrorKind::Conflict),
    /// [`Stale`](crate::ErrorKind::Stale), [`Io`](crate::ErrorKind::Io) and those of
    /// [`edit_with`](Self::edit_with) all mean that nothing was written.
    /// [`RecoveryRequired`](crate::ErrorKind::RecoveryRequired) means that this or an earlier
    /// change could be neither finished nor put back.
    pub fn apply(&self, patch: &[u8], options: ApplyOptions) -> Result<Receipt> {
        patching::apply(&self.writing(&options, "apply"), patch, &options)
    }

    /// Works out what a patch would do, and saves that as a plan.
    ///
    /// # Errors
    ///
    /// As [`apply`](Self::apply).
    pub fn plan(&self, patch: &[u8], options: ApplyOptions) -> Result<Plan> {
        plan::make(&self.writing(&options, "plan"), patch, &options)
    }

    /// Applies a plan exactly as it was shown, and uses it up.
    ///
    /// # Errors
    ///
    /// As [`apply`](Self::apply). It is [`Stale`](crate::ErrorKind::Stale) after any bulk change,
    /// or any change of its files.
    pub fn apply_plan(&self, id: &str, options: ApplyOptions) -> Result<Receipt> {
        plan::apply(&self.writing(&options, "apply --plan"), id, &options)
    }

    /// Merges the copy in the folder `outside` against the base stored under `name`, and adopts
    /// that copy as the new base. Files in conflict are reported, and the rest is merged.
    ///
    /// # Errors
    ///
    /// As [`apply`](Self::apply).
    pub fn sync(
        &self,
        name: &str,
        outside: impl AsRef<Path>,
        options: SyncOptions,
    ) -> Result<SyncReport> {
        sync::run(&self.writing(&options.apply, "sync"), name, outside.as_ref(), &options)
    }

    /// Settles the changes, commits, landings and Git commands of writers that died, and returns the changes.
    /// A writer also settles what is in its way.
    ///
    /// # Errors
    ///
    /// [`RecoveryRequired`](crate::ErrorKind::RecoveryRequired) if one cannot be settled.
    pub fn recover(&self) -> Result<Vec<Recovered>> {
        let request = self.recovery()?;
        let recovered = recover::all(&request)?;
        if commit::has_unsettled_refs(&RepoPaths::find(&self.path)?.own) {
            commit::settle_refs(&*Guard::enter(request.clone().with_level(Level::Index))?)?;
        }
        links::settle(&RepoPaths::find(&self.path)?, &self.caller, request.options.wait)?;
        recovery::settle_for(&request.with_level(Level::Index))?;
        Ok(recovered)
    }

    /// Gives up on the changes that cannot be settled, and leaves the working tree as it is. Returns
    /// the folders that now hold their journals and displaced files, which never expire.
    ///
    /// # Errors
    ///
    /// As [`edit_with`](Self::edit_with).
    pub fn abandon_unfinished(&self) -> Result<Vec<PathBuf>> {
        recover::set_aside(&self.recovery()?)
    }

    /// This working tree's kept copies, and any other's that need attention. Oldest first.
    ///
    /// # Errors
    ///
    /// If the state cannot be read.
    pub fn kept(&self) -> Result<Vec<KeptCopy>> {
        kept::list(&RepoPaths::find(&self.path)?)
    }

    /// The diff from the file as it is now to the copy, in the files' own bytes.
    ///
    /// # Errors
    ///
    /// [`Invalid`](crate::ErrorKind::Invalid) for an unknown id.
    pub fn kept_diff(&self, id: &str) -> Result<Vec<u8>> {
        kept::diff(&RepoPaths::find(&self.path)?, id)
    }

    /// Puts a copy back. This is an apply, so it keeps what it replaces.
    ///
    /// # Errors
    ///
    /// As [`apply`](Self::apply).
    pub fn restore_kept(&self, id: &str, options: ApplyOptions) -> Result<Receipt> {
        let receipt = kept::restore(&self.writing(&options, "kept restore"), id, &options)?;
        tell_changed(&self.caller, "restored a kept copy", &receipt);
        Ok(receipt)
    }

    /// Lets a copy that needs attention expire like any other.
    ///
    /// # Errors
    ///
    /// [`Invalid`](crate::ErrorKind::Invalid) for an unknown id.
    pub fn dismiss_kept(&self, id: &str) -> Result<()> {
        kept::dismiss(&RepoPaths::find(&self.path)?, id)
    }

    pub(super) fn writing(&self, options: &ApplyOptions, label: &str) -> Request {
        let request = self.request(Level::Edit, options.section.clone().label(label));
        if let Ok(repo) = crate::repo::paths::RepoPaths::find(&self.path) {
            crate::guard::tools::command::catch_up_on_traces(&request, &repo);
        }
        request
    }

    fn recovery(&self) -> Result<Request> {
        self.patient(Level::Edit, None, "recover")
    }
}

impl Section<'_> {
    /// Like [`Checkout::apply`], inside this section. Relative paths start at its top folder.
    ///
    /// # Errors
    ///
    /// The same.
    pub fn apply(&self, patch: &[u8], options: ApplyOptions) -> Result<Receipt> {
        patching::apply(&self.nested(Level::Edit, options.section.clone()), patch, &options)
    }
}
