//! Gives each file of a patch one name, on a disk where it has many spellings.
//!
//! The exception is a file that the patch removes and makes again in another spelling. That is a
//! rename, so the file has its old name until it is removed, and its new one from then on.

use std::collections::{HashMap, HashSet};

use super::change::{FileChange, Operation};
use crate::git::{RepoPath, Speller};
use crate::repo::spelling::Folding;

pub(super) fn respell(changes: &mut [FileChange<'_>], speller: &mut Speller<'_>) {
    let folding = speller.folding;
    if folding == Folding::Nothing {
        return;
    }
    let key = |path: &RepoPath| folding.key(path).into_owned();
    let freed: HashSet<_> = changes.iter().filter_map(FileChange::freed).map(key).collect();
    let taken = changes.iter().filter(|change| takes_a_name(change));
    let renamed: HashSet<_> =
        taken.map(|change| key(&change.path)).filter(|key| freed.contains(key)).collect();
    // A diff may bring the new name before it removes the old one.
    let (mut new_names, mut gone) = (HashMap::<_, RepoPath>::new(), HashSet::new());
    for change in changes {
        let mut existing = |path: &RepoPath| match new_names.get(&key(path)) {
            Some(new) if gone.contains(&key(path)) => new.clone(),
            _ if renamed.contains(&key(path)) => RepoPath::recorded(&speller.as_listed(path)),
            _ => RepoPath::recorded(&speller.spell(path)),
        };
        if let Operation::RenameFrom(source) | Operation::CopyFrom(source) = &mut change.operation {
            *source = existing(source);
        }
        let spelled = existing(&change.path);
        if takes_a_name(change) && renamed.contains(&key(&spelled)) {
            let name = |path: &[u8]| memchr::memrchr(b'/', path).map_or(0, |slash| slash + 1);
            let (folder, name) = (&spelled[..name(&spelled)], &change.path[name(&change.path)..]);
            change.path = RepoPath::recorded(&[folder, name].concat());
            new_names.insert(key(&spelled), change.path.clone());
        } else {
            change.path = spelled;
        }
        gone.extend(change.freed().map(key));
    }
}

fn takes_a_name(change: &FileChange<'_>) -> bool {
    matches!(change.operation, Operation::Create) || change.source().is_some()
}
