//! `completions` and `man`.

use crate::Result;

#[derive(clap::Args)]
pub(super) struct Completions {}

pub(super) fn completions(_: Completions) -> Result<()> {
    todo!()
}

pub(super) fn man() -> Result<()> {
    todo!()
}
