//! What every undo and restore does: preview, spare others' work, and say what has changed.

use crate::apply::Filled;
use crate::apply::journal::Draft;
use crate::apply::merge::render_diff;
use crate::barrier::Caller;
use crate::git::{RepoPath, Repository, Status, StatusEntry};
use crate::ownership::ledger::{self, Ledger};
use crate::ownership::sweep::{Act, Sweep, Taken};
use crate::store::operation::{How, Mark};
use crate::{Error, ErrorKind, FileChange, Receipt, Result, printable};

/// What a change would do.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Preview {
    /// The files that would change.
    pub files: Vec<FileChange>,
    /// The change as a diff, in the files' own bytes. Escape it before it reaches a terminal.
    pub diff: Vec<u8>,
}

/// What an undo did, or in a dry run would do.
pub(crate) enum Undone {
    Receipt(Receipt),
    Preview(Preview),
}

/// Says which files an undo or a restore has changed, and how to take that back.
pub(crate) fn tell_changed(caller: &Caller, what: &str, receipt: &Receipt) {
    let paths = receipt.files.iter().map(|file| file.path.as_os_str().as_encoded_bytes());
    let files = if paths.len() == 0 { "no file".into() } else { printable::some_of(paths) };
    let id = &receipt.id;
    caller.tell(&format!("{what}, which changed {files}; `interlock undo {id}` takes that back"));
}

impl Draft<'_> {
    /// Ends a dry run: says in `preview` what the draft would do, and has nothing written.
    pub(super) fn preview(&mut self, preview: &mut Option<Preview>) -> Result<Filled> {
        let (changes, mut diff) = (self.changes(), Vec::new());
        for path in changes.iter().map(|change| &change.path) {
            let [now, then] = [self.original(path)?, self.current(path)?];
            render_diff(&RepoPath::recorded(path), now.as_ref(), then.as_ref(), &mut diff);
        }
        *preview = Some(Preview { files: FileChange::list(changes), diff });
        Ok(Filled::Answer(Receipt::new(self.id(), Vec::new())))
    }
}

/// Fails if a named actor's draft would discard changes that it has to leave. The mark tells of
/// those that it may take because it has `named` their files.
pub(super) fn check_owners(
    draft: &Draft<'_>,
    git: &Repository,
    status: &Status,
    named: &[Vec<u8>],
    hint: &str,
) -> Result<Option<Mark>> {
    let (repo, section) = (draft.repo(), draft.section());
    let Some(actor) = section.caller().actor.as_deref().filter(|_| !ledger::is_forced()) else {
        return Ok(None);
    };
    let ledger = Ledger::read(repo, section.wait())?;
    let changing: Vec<&StatusEntry> =
        draft.changes().iter().filter_map(|change| status.file(&change.path)).collect();
    let sweep = Sweep::of(repo, Some(actor), Act::Discard)?;
    let naming = Sweep { named: Some(named.iter().cloned().collect()), ..sweep.clone() };
    let protected = ledger.others_changes(git, &changing, &naming)?;
    if !protected.is_empty() {
        let owners = ledger::describe(&protected);
        let message = format!("restoring would discard uncommitted changes of {owners}");
        return Err(Error::new(ErrorKind::Owned, message, hint));
    }
    let taken = ledger.others_changes(git, &changing, &sweep)?;
    Ok(Taken::of(&sweep, [(How::Discarded, &taken)]).and_then(|taken| taken.mark))
}
