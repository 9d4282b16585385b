//! `mcp`.

use super::options::Globals;
use crate::Result;
use crate::agents::mcp::Server;

pub(super) fn serve(globals: &Globals) -> Result<()> {
    let folder = globals.folder().unwrap_or_else(|| ".".into());
    Server::new(folder, globals.actor.clone(), globals.store.clone()).serve()
}
