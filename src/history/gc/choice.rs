//! Chooses what to drop.
//!
//! 1. Whatever is older than the retention.
//! 2. Beyond the size limit, steps in the middle of a large file's rewrites, the largest file first.
//! 3. Then the rest, oldest first.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::Run;
use super::items::{Item, Items};
use crate::repo::version::Hash;
use crate::store::content::Stored;
use crate::store::operation::Id;

/// Counts the users of each content, and the bytes that are in use.
#[derive(Clone)]
pub(super) struct Usage {
    stored: HashMap<Hash, Stored>,
    users: HashMap<Hash, usize>,
    content_bytes: u64,
    folder_bytes: u64,
}

impl Usage {
    pub(super) fn of(stored: HashMap<Hash, Stored>, items: &Items) -> Self {
        let folder_bytes = items.values().map(folder_bytes).sum();
        let mut usage = Self { stored, users: HashMap::new(), content_bytes: 0, folder_bytes };
        items.values().flat_map(|item| &item.content).for_each(|hash| usage.hold(hash));
        usage
    }

    pub(super) fn bytes(&self) -> u64 {
        self.content_bytes + self.folder_bytes
    }

    /// Garbage included.
    pub(super) fn stored_bytes(&self) -> u64 {
        self.stored.values().map(|stored| stored.bytes).sum::<u64>() + self.folder_bytes
    }

    pub(super) fn is_stored(&self, hash: &Hash) -> bool {
        self.stored.contains_key(hash)
    }

    pub(super) fn unused(&self) -> impl Iterator<Item = &Hash> {
        self.stored.keys().filter(|hash| self.users.get(*hash).is_none_or(|&count| count == 0))
    }

    pub(super) fn hold(&mut self, hash: &Hash) {
        let count = self.users.entry(*hash).or_default();
        *count += 1;
        if let (1, Some(&Stored { bytes, base })) = (*count, self.stored.get(hash)) {
            self.content_bytes += bytes;
            base.iter().for_each(|base| self.hold(base));
        }
    }

    fn release(&mut self, hash: &Hash) {
        let count = self.users.entry(*hash).or_insert(1);
        *count -= 1;
        if let (0, Some(&Stored { bytes, base })) = (*count, self.stored.get(hash)) {
            self.content_bytes -= bytes;
            base.iter().for_each(|base| self.release(base));
        }
    }

    fn drop_item(&mut self, item: &Item) {
        self.folder_bytes -= folder_bytes(item);
        item.content.iter().for_each(|hash| self.release(hash));
    }
}

/// Takes what it chooses out of `usage`.
pub(super) fn choose(run: &Run<'_>, items: &Items, usage: &mut Usage) -> Vec<Id> {
    let (expired, mut young): (Vec<_>, Vec<_>) =
        items.iter().filter(|(_, item)| !item.stays).partition(|(id, _)| id.age() >= run.retention);
    expired.iter().for_each(|(_, item)| usage.drop_item(item));
    let mut dropped: Vec<Id> = expired.into_iter().map(|(id, _)| *id).collect();
    if usage.bytes() <= run.limit {
        return dropped;
    }
    young.retain(|(_, item)| !item.content.is_empty() || item.folder.is_some());
    young.sort_by_key(|&(id, item)| (Reverse(item.rewritten_bytes), id));

    // Where what must stay is over the limit by itself, dropping all the rest would not help.
    let mut least = usage.clone();
    young.iter().for_each(|(_, item)| least.drop_item(item));
    let limit = if least.bytes() > run.limit { least.bytes() + run.limit } else { run.limit };
    for (id, item) in young {
        if usage.bytes() <= limit {
            break;
        }
        // To drop one whose content all stays anyway would free nothing.
        let is_held = |hash: &Hash| least.users.get(hash).is_some_and(|&count| count > 0);
        if item.folder.is_some() || !item.content.iter().all(is_held) {
            usage.drop_item(item);
            dropped.push(*id);
        }
    }
    dropped
}

fn folder_bytes(item: &Item) -> u64 {
    item.folder.as_ref().map_or(0, |(_, bytes)| *bytes)
}
