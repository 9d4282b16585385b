//! Takes a patch's changes through a workspace, one file at a time.

mod checks;
mod commit;
mod content;
mod replace;
mod resolver;
mod series;
mod shortcuts;
mod text;

use std::collections::HashSet;

use self::commit::Commit;
use self::resolver::Resolver;
use super::change::FileChange;
use super::workspace::Workspace;
use crate::Result;

pub(super) fn all(changes: &[FileChange<'_>], workspace: &mut impl Workspace) -> Result<()> {
    let mut changes = changes;
    let mut resolver = Resolver { workspace, touched: HashSet::new(), unpacked: 0 };
    while !changes.is_empty() {
        if resolver.take_replacements(&mut changes)? {
            continue;
        }
        let commit = Commit::take(&mut changes, resolver.workspace)?;
        resolver.commit(&commit)?;
        if !changes.is_empty() {
            resolver.touched.extend(commit.written_or_removed());
        }
    }
    Ok(())
}
