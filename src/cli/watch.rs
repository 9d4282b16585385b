//! `watch`.

use super::arguments::Globals;
use crate::Result;

#[derive(clap::Args)]
pub(super) struct Watch {}

pub(super) fn watch(_: &Globals, _: Watch) -> Result<()> {
    todo!()
}
