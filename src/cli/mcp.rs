//! `mcp`.

use super::arguments::Globals;
use crate::Result;

pub(super) fn serve(_: &Globals) -> Result<()> {
    todo!()
}
