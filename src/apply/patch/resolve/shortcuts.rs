//! Makes a long list of JSON replacements file by file, which is quicker and gives the same result.
//! An edit that would be refused is left to the ordinary path, which words the error.

use std::collections::HashMap;
use std::slice;

use super::commit::Commit;
use super::resolver::Resolver;
use super::series::{self, FEWEST, Replacement};
use crate::Result;
use crate::apply::patch::change::{Body, FileChange};
use crate::apply::patch::edit::{Action, Edit};
use crate::apply::patch::limits::check_size;
use crate::apply::patch::workspace::Workspace;
use crate::repo::entry::Entry;

impl<'a, W: Workspace> Resolver<'a, W> {
    /// Takes and makes the replacements that come next, if they are many. They go file by file,
    /// since none depends on another file.
    pub(super) fn take_replacements(&mut self, rest: &mut &'a [FileChange<'a>]) -> Result<bool> {
        let is_replacement = |change: &&FileChange<'_>| {
            matches!(json_edit(change), Some(Edit { action: Action::Replace { .. }, .. }))
        };
        let mut changes: Vec<&FileChange<'_>> = rest.iter().take_while(is_replacement).collect();
        if changes.len() <= FEWEST {
            return Ok(false);
        }
        *rest = &rest[changes.len()..];
        let firsts: HashMap<_, _> =
            changes.iter().enumerate().rev().map(|(at, &change)| (&change.path, at)).collect();
        changes.sort_by_key(|change| firsts[&change.path]);
        let mut files = changes.chunk_by(|one, other| one.path == other.path);
        files.try_for_each(|edits| self.replace_in_one_file(edits)).map(|()| true)
    }

    fn replace_in_one_file(&mut self, mut rest: &[&'a FileChange<'a>]) -> Result<()> {
        let mut is_suited = true;
        while let Some(&first) = rest.split_off_first() {
            // This one shows that the file is there, and is what it is expected to be.
            self.commit(&Commit { changes: slice::from_ref(first) })?;
            self.touched.insert(&first.path);
            let shown = json_edit(first).and_then(|edit| edit.expect);
            let edits = rest.iter().map_while(|change| json_edit(change));
            let edits: Vec<Replacement<'_>> = edits
                .take_while(|edit| is_suited && (edit.expect.is_none() || edit.expect == shown))
                .map_while(|edit| Replacement::of(&edit.action))
                .collect();
            if edits.len() >= FEWEST {
                let made = self.replace_in_series(first, &edits)?;
                (is_suited, rest) = (made == edits.len(), &rest[made..]);
            }
        }
        Ok(())
    }

    /// Returns how many of the `edits` after `first` it has made.
    fn replace_in_series(
        &mut self,
        first: &FileChange<'_>,
        edits: &[Replacement<'_>],
    ) -> Result<usize> {
        let conversion = self.workspace.conversion(&first.path)?;
        let Some(old) = self.workspace.current(&first.path)? else { return Ok(0) };
        let Some((bytes, made)) = series::apply(&old.bytes, &conversion, edits) else {
            return Ok(0);
        };
        self.unpacked += bytes.len().saturating_sub(old.bytes.len());
        check_size(self.unpacked)?;
        self.workspace.put(&first.path, Entry { bytes, ..old }, None).map(|()| made)
    }
}

fn json_edit<'c, 'a>(change: &'c FileChange<'a>) -> Option<&'c Edit<'a>> {
    if let Body::Json(edit) = &change.body { Some(edit) } else { None }
}
