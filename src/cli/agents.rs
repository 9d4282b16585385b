//! `setup` and `hook`.

use super::arguments::Globals;
use crate::Result;

#[derive(clap::Args)]
pub(super) struct Setup {}

#[derive(clap::Args)]
pub(super) struct Hook {}

pub(super) fn setup(_: &Globals, _: Setup) -> Result<()> {
    todo!()
}

pub(super) fn hook(_: &Globals, _: Hook) -> Result<std::process::ExitStatus> {
    todo!()
}
