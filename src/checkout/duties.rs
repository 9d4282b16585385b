//! What Interlock itself does around every section.

use std::sync::Arc;

use crate::apply::journal::recover;
use crate::barrier::{
    Awaited, Caller, Delay, Duties, Epilogue, Level, Request, Section, default_wait,
};
use crate::commit::{self, interrupted};
use crate::git::Config;
use crate::guard::edit::Watch;
use crate::guard::git::recovery;
use crate::guard::safeguard::{Effects, Safeguard};
use crate::guard::tools::command;
use crate::history::checkpoint::capture::Scope;
use crate::history::checkpoint::repository;
use crate::repo::discover::Chain;
use crate::repo::paths::RepoPaths;
use crate::repo::state::State;
use crate::state::permit;
use crate::store::contention::{self, Outcome, Subject};
use crate::store::operation::Kind;
use crate::workers::{Registry, removal};
use crate::{Options, Result};

pub(super) struct BuiltIn;

impl Duties for BuiltIn {
    fn before_bulk(&self, section: &Section<'_>) -> Result<()> {
        // First, because settling a restore writes the index.
        interrupted::settle_before(section)?;
        recover::before_bulk(section)?;
        commit::settle_refs(section)?;
        recovery::settle(section)
    }

    fn has_unfinished(&self, section: &Section<'_>) -> bool {
        let state = section.found().and_then(|chain| State::of(chain.own()).ok());
        state.is_some_and(|state| {
            !recover::abandoned(&state).is_empty() || recovery::is_due(&state, section.level())
        })
    }

    fn finish_unfinished(&self, request: &Request) -> Result<()> {
        // Settling is an edit, and an edit alone does not wait unless it is told to.
        let mut request = request.clone();
        if request.level != Some(Level::Edit) && request.options.wait.is_none() {
            let config = Config::of(Chain::find(&request.path)?.own())?;
            request.options.wait = Some(default_wait(&config)?);
        }
        recover::all(&request)?;
        recovery::settle_for(&request)
    }

    fn watch(&self, section: &Section<'_>, paths: &[Vec<u8>]) -> Result<Option<Epilogue>> {
        let Some(chain) = section.found() else { return Ok(None) };
        let repo = RepoPaths::of(chain.clone())?;
        permit(section.caller(), &repo, paths.iter().map(Vec::as_slice), None)?;
        let request = Request::new(section.caller(), repo.root().into(), None, Options::new());
        command::catch_up_on_traces(&request, &repo);
        let watch = Watch::begin(repo, section, paths)?;
        let (caller, label) = (Arc::clone(section.caller()), section.label().to_owned());
        Ok(Some(Box::new(move || watch.end(&caller, &label))))
    }

    fn checkpoint(&self, section: &Section<'_>) -> Result<Epilogue> {
        let ((repo, git), caller) = (repository(section.root())?, Arc::clone(section.caller()));
        let safeguard =
            Safeguard::take(&repo, &git, section, section.label(), Scope::ANYTHING, true)?;
        let effects = Effects { creates: true, ..Effects::default() };
        Ok(Box::new(move || safeguard.conclude(&git, &caller, Kind::Bulk, effects)))
    }

    fn after_waiting(&self, caller: &Caller, delay: &Delay) {
        let subject = match &delay.awaited {
            Awaited::Paths(paths) => Subject::files(paths.iter()),
            Awaited::Index => Subject::Index,
            Awaited::Checkout => Subject::Checkout,
        };
        if let Ok(repo) = RepoPaths::of(delay.chain.clone()) {
            let outcome = Outcome::waited(delay.time(), delay.gave_up());
            contention::record(&repo, caller, subject, outcome);
        }
    }

    fn after_writing(&self, repo: &RepoPaths, caller: &Caller, files: usize) {
        // A large change would otherwise pay at once for a question that may never be asked.
        if files < 32 {
            crate::guard::fold_if_due(repo);
        }
        crate::guard::collect_if_due(repo, true).inspect(|notice| caller.tell(notice));
    }

    fn before_removal(&self, section: &Section<'_>, repo: &RepoPaths) -> Result<()> {
        removal::refuse_if_needed(&Registry::at(repo.root(), section.caller())?)
    }
}
