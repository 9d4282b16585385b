//! Finds the moves among an operation's changes, since the log only says that one file has gone and
//! another has come.

use std::collections::HashMap;

use crate::repo::version::Hash;
use crate::store::operation::{Change, Kind, Operation};

/// Each move's old and new path.
pub(crate) fn among(operation: &Operation) -> Vec<(&[u8], &[u8])> {
    let (mut gone, mut new) = (Vec::new(), Vec::new());
    for Change { path, before, after } in &operation.changes {
        match (before, after) {
            (Some(before), None) => gone.push((&path[..], before.hash)),
            (before, Some(after)) if before.is_none_or(|before| before.hash != after.hash) => {
                new.push((&path[..], after.hash, before.is_none()));
            }
            _ => {}
        }
    }
    let mut moves = Vec::new();
    let mut pair_by = |key: fn(&[u8], Hash) -> Vec<u8>, may_replace: bool| {
        let mut sources: HashMap<Vec<u8>, Vec<&[u8]>> = HashMap::new();
        gone.iter()
            .rev()
            .for_each(|&(path, hash)| sources.entry(key(path, hash)).or_default().push(path));
        new.retain(|&(path, hash, was_free)| {
            let candidates = sources.get_mut(&key(path, hash)).filter(|_| was_free || may_replace);
            let source = candidates.and_then(Vec::pop);
            moves.extend(source.map(|source| (source, path)));
            source.is_none()
        });
        gone.retain(|&(path, hash)| {
            sources[&key(path, hash)].binary_search_by(|left| path.cmp(left)).is_ok()
        });
        (gone.len(), new.iter().filter(|(.., was_free)| *was_free).count())
    };
    pair_by(|path, hash| [&hash[..], name(path)].concat(), true);
    pair_by(|_, hash| hash.to_vec(), true);
    // A file that was moved and edited in one step. The fold checks that the two are alike.
    if matches!(operation.kind, Kind::Apply | Kind::Edit | Kind::Bulk)
        && pair_by(|path, _| name(path).to_vec(), false) == (1, 1)
    {
        pair_by(|_, _| Vec::new(), false);
    }
    moves
}

fn name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}
