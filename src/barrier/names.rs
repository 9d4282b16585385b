//! Who a party is, for `status` and for those who wait for it.
//!
//! The file `names` in a checkout's state is a row of slots. A party owns a slot by an exclusive
//! lock on it, and writes its tag, the time, its actor and its label there. A reader only believes
//! a slot whose tag it has seen on a flag. Names decide nothing, so every failure here is ignored.

use std::fs::File;
use std::os::fd::{AsFd as _, BorrowedFd};
use std::os::unix::fs::FileExt as _;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::flag::Tag;
use crate::repo::discover::{Chain, Root};
use crate::repo::state::State;
use crate::sys::range_lock;

const FILE: &str = "names";
const SLOT: usize = 512;
const MOST_SLOTS: u64 = 4096;

#[derive(Clone, Debug, Default)]
pub(super) struct Name {
    pub(super) actor: Option<String>,
    pub(super) label: Option<String>,
    pub(super) since: Option<SystemTime>,
}

/// A party's slots, which are wiped when it leaves: a command line may hold a secret.
#[derive(Debug, Default)]
pub(super) struct NameSlots(Vec<(File, u64)>);

impl NameSlots {
    pub(super) fn publish(
        chain: &Chain,
        tag: Tag,
        actor: Option<&str>,
        label: Option<&str>,
    ) -> Self {
        if actor.is_none() && label.is_none() {
            return Self::default();
        }
        let since =
            SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64;
        let mut slot = [tag.0.to_le_bytes(), since.to_le_bytes()].concat();
        slot.extend(actor.unwrap_or_default().bytes().take(SLOT / 4).chain([0]));
        slot.extend(label.unwrap_or_default().bytes());
        slot.resize(SLOT, 0);
        let publish = |root: &Root| {
            let file = State::of(root).ok()?.open_private(FILE).ok()?;
            let mut offsets = (0..MOST_SLOTS).map(|index| index * SLOT as u64);
            let offset = offsets.find(|&offset| {
                range_lock::try_exclude(&file, offset..offset + 1).unwrap_or(true)
            })?;
            file.write_all_at(&slot, offset).ok()?;
            Some((file, offset))
        };
        Self(chain.roots().iter().filter_map(publish).collect())
    }

    pub(super) fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.0.iter().map(|(file, _)| file.as_fd())
    }
}

impl Drop for NameSlots {
    fn drop(&mut self) {
        for (file, offset) in &self.0 {
            let _ = file.write_all_at(&[0; SLOT], *offset);
        }
    }
}

/// The slots of every checkout in a chain.
#[derive(Default)]
pub(super) struct NameTable(Vec<u8>);

impl NameTable {
    pub(super) fn read(chain: &Chain) -> Self {
        let read = |root: &Root| std::fs::read(State::of(root).ok()?.path().join(FILE)).ok();
        let whole_slots = |mut bytes: Vec<u8>| {
            bytes.truncate(bytes.len() / SLOT * SLOT);
            bytes
        };
        Self(chain.roots().iter().filter_map(read).flat_map(whole_slots).collect())
    }

    pub(super) fn name(&self, tag: Tag) -> Option<Name> {
        let slot =
            self.0.chunks_exact(SLOT).find_map(|slot| slot.strip_prefix(&tag.0.to_le_bytes()))?;
        let (since, words) = slot.split_first_chunk()?;
        let mut words = words.split(|&byte| byte == 0);
        let mut word = || {
            words
                .next()
                .filter(|word| !word.is_empty())
                .map(|word| String::from_utf8_lossy(word).into_owned())
        };
        let since = UNIX_EPOCH.checked_add(Duration::from_millis(u64::from_le_bytes(*since)));
        Some(Name { actor: word(), label: word(), since })
    }
}
