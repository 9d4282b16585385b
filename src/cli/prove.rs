//! `race`, `audit` and `demo`.

use super::arguments::Globals;
use crate::Result;

#[derive(clap::Args)]
pub(super) struct Race {}

#[derive(clap::Args)]
pub(super) struct Audit {}

#[derive(clap::Args)]
pub(super) struct Demo {}

pub(super) fn race(_: &Globals, _: Race) -> Result<std::process::ExitStatus> {
    todo!()
}

pub(super) fn audit(_: &Globals, _: Audit) -> Result<std::process::ExitStatus> {
    todo!()
}

pub(super) fn demo(_: &Globals, _: Demo) -> Result<std::process::ExitStatus> {
    todo!()
}
