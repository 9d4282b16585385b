//! What Interlock itself does around every section.

use crate::Result;
use crate::apply::journal::recover;
use crate::barrier::{Duties, Epilogue, Request, Section};
use crate::git::interrupted;
use crate::repo::state::State;

pub(super) struct BuiltIn;

impl Duties for BuiltIn {
    fn before_bulk(&self, section: &Section<'_>) -> Result<()> {
        // First, because settling a restore writes the index.
        interrupted::settle_before(section)?;
        recover::before_bulk(section)
    }

    fn has_unfinished(&self, section: &Section<'_>) -> bool {
        let state = section.found().and_then(|chain| State::of(chain.own()).ok());
        state.is_some_and(|state| !recover::abandoned(&state).is_empty())
    }

    fn finish_unfinished(&self, request: &Request) -> Result<()> {
        recover::all(request).map(drop)
    }

    fn watch(&self, _: &Section<'_>, _: &[Vec<u8>]) -> Result<Option<Epilogue>> {
        Ok(None)
    }
}
