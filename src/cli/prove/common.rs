//! How `race`, `audit` and `demo` set up their commands and report how those ended.

use std::os::unix::process::ExitStatusExt as _;
use std::process::ExitStatus;

use crate::Result;
use crate::barrier::Caller;
use crate::cli::options::Globals;
use crate::prove::Stage;

pub(super) fn stage(globals: &Globals) -> Result<Stage> {
    let (actor, store) = (globals.actor.clone(), globals.store.clone());
    let folder = globals.folder().unwrap_or_else(|| ".".into());
    Stage::new(&folder, Caller { actor, store, ..Caller::default() })
}

pub(super) fn failure_unless(succeeded: bool) -> ExitStatus {
    ExitStatus::from_raw(i32::from(!succeeded) << 8)
}
