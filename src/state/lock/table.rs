//! The file that lists a machine's lock requests. Its layout is part of the format.
//!
//! `locks/table` is a row of 1 KiB slots, so that no write spans a page and a kill tears none.
//!
//! | Slot | Content, in little-endian words |
//! |---|---|
//! | 0 | magic, version, the last number drawn, the highest reserved, the boot's hash |
//! | others | id (0 if free), ticket, token, deadline, length of the request (2 bytes), the request |
//!
//! An entry counts only while the kernel shows a lock on the byte at its ticket. Whoever changes the
//! table locks byte 0 first, except to touch its own slot.
//!
//! Numbers are drawn without a sync from a block whose end was synced. After a reboot, which may
//! have lost the count, drawing resumes past that end.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd as _, BorrowedFd};
use std::os::unix::fs::FileExt as _;
use std::path::PathBuf;
use std::time::Duration;

use super::entry::{self, Entry, numbers};
use crate::repo::state::State;
use crate::state::client::wall_clock;
use crate::sys::{Backoff, host, range_lock};
use crate::{Error, ErrorKind, Result, printable};

const FOLDER: &str = "locks";
const FILE: &str = "locks/table";
const SLOT: usize = 1024;
const MAGIC: u64 = u64::from_le_bytes(*b"ilocks\0\0");
const VERSION: u64 = 1;
const BLOCK: u64 = 1 << 24;
const _: () = assert!(34 + entry::LONGEST <= SLOT);

type Header = [u64; 5];

#[derive(Debug)]
pub(super) struct Table {
    file: File,
    folder: PathBuf,
}

/// The table as it is, with everyone else kept from changing it.
pub(super) struct TableGuard<'a> {
    table: &'a Table,
    header: Header,
    pub(super) entries: Vec<Entry>,
    /// The slot of each entry, rising.
    pub(super) slots: Vec<usize>,
}

impl Table {
    pub(super) fn open(state: &State) -> Result<Self> {
        let folder = state.create_folder(FOLDER)?;
        state.require_locks()?;
        Ok(Self { file: state.open(FILE)?, folder })
    }

    /// The live entries. It takes no turn, and needs no write access.
    pub(super) fn peek(state: &State) -> Result<Vec<Entry>> {
        let table = match File::open(state.path().join(FILE)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            Err(error) => return Err(Error::io("read", &state.path().join(FILE), error)),
            Ok(file) => Self { file, folder: state.path().join(FOLDER) },
        };
        let mut live = Vec::new();
        for (_, entry) in table.read()?.1 {
            live.extend(table.is_live(&entry)?.then_some(entry));
        }
        Ok(live)
    }

    /// A turn lasts microseconds, unless its process is paused. `None` if none came within `limit`.
    pub(super) fn turn(&self, limit: Duration) -> Result<Option<TableGuard<'_>>> {
        let backoff = Backoff::up_to(limit);
        while !range_lock::try_exclude(&self.file, 0..1).map_err(|error| self.failure(error))? {
            if !backoff.pause() {
                return Ok(None);
            }
        }
        let mut turn =
            TableGuard { table: self, header: [0; 5], entries: Vec::new(), slots: Vec::new() };
        let (header, listed) = self.read()?;
        turn.header = header;
        (turn.slots, turn.entries) = listed.into_iter().unzip();
        Ok(Some(turn))
    }

    pub(super) fn stuck(&self) -> Error {
        let path = self.folder.join("table");
        Error::new(
            ErrorKind::Timeout,
            format!("another process keeps {} locked", printable::path(&path)),
            format!("It may be paused: `fuser {}` names it.", printable::pasteable(&path)),
        )
    }

    pub(super) fn is_live(&self, entry: &Entry) -> Result<bool> {
        let found = range_lock::find(&self.file, entry.ticket..entry.ticket.saturating_add(1));
        Ok(found.map_err(|error| self.failure(error))?.is_some())
    }

    pub(super) fn raise(&self, entry: &Entry) -> Result<()> {
        range_lock::share(&self.file, entry.ticket..entry.ticket + 1)
            .map_err(|error| self.failure(error))
    }

    pub(super) fn write(&self, slot: usize, entry: &Entry) -> Result<()> {
        let words = [entry.id, entry.ticket, entry.token, entry.deadline];
        let (mut bytes, request) = (words.map(u64::to_le_bytes).concat(), entry.encode());
        bytes.extend((request.len() as u16).to_le_bytes().into_iter().chain(request));
        bytes.resize(SLOT, 0);
        self.write_at(slot, &bytes)
    }

    /// Frees the caller's own slot. Should either step fail, closing the file ends the entry.
    pub(super) fn leave(&self, slot: usize) {
        let _ = self.write_at(slot, &[0; 8]);
        let _ = range_lock::unlock(&self.file, range_lock::ALL);
    }

    pub(super) fn lifeline(&self, slot: usize) -> PathBuf {
        self.folder.join(slot.to_string())
    }

    pub(super) fn descriptor(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }

    fn read(&self) -> Result<(Header, Vec<(usize, Entry)>)> {
        let (mut header, mut listed) = ([0; 5], Vec::new());
        let mut chunk = vec![0; 4 * SLOT];
        let mut slot = 0;
        loop {
            let read = self.file.read_at(&mut chunk, (slot * SLOT) as u64);
            let length = read.map_err(|error| self.failure(error))?;
            for bytes in chunk[..length].chunks(SLOT) {
                match slot {
                    0 => header = words(bytes),
                    _ => listed.extend(decode(bytes).map(|entry| (slot, entry))),
                }
                slot += 1;
            }
            if length < chunk.len() {
                break;
            }
            chunk.resize(32 * SLOT, 0);
        }
        match header {
            [MAGIC, version, ..] if version > VERSION => Err(Error::newer_format(&self.folder)),
            [MAGIC, _, last, reserved, _] if last.max(reserved) < 1 << 62 => Ok((header, listed)),
            _ => Ok(([MAGIC, VERSION, 0, 0, 0], listed)),
        }
    }

    fn write_at(&self, slot: usize, bytes: &[u8]) -> Result<()> {
        self.file.write_all_at(bytes, (slot * SLOT) as u64).map_err(|error| self.failure(error))
    }

    fn failure(&self, error: io::Error) -> Error {
        Error::state(&self.folder, error)
    }
}

impl TableGuard<'_> {
    /// A number above all that were ever drawn here.
    pub(super) fn draw(&mut self) -> Result<u64> {
        let [.., mut last, reserved, boot] = self.header;
        let this_boot = words::<1>(blake3::hash(&host::boot_id()).as_bytes())[0];
        let save = |header: Header| self.table.write_at(0, &header.map(u64::to_le_bytes).concat());
        if boot != this_boot || last >= reserved {
            // The clock only helps numbers to rise past the loss of the whole state.
            last = last.max(reserved).max(wall_clock().as_micros() as u64);
            // The block is not marked as usable until its end is on the disk.
            let block = |boot| [MAGIC, VERSION, last, last + BLOCK, boot];
            save(block(0))?;
            crate::sys::disk::make_durable(&self.table.file)
                .map_err(|error| self.table.failure(error))?;
            self.header = block(this_boot);
        }
        self.header[2] = last + 1;
        save(self.header).map(|()| last + 1)
    }

    /// The lowest free slot. Free ones at the end are cut off, so that a burst leaves no cost.
    pub(super) fn free_slot(&self) -> usize {
        let used = self.slots.last().map_or(1, |last| last + 1);
        let is_slack = |length: u64| length > ((used + 3) * SLOT) as u64;
        if self.table.file.metadata().is_ok_and(|file| is_slack(file.len())) {
            let _ = self.table.file.set_len((used * SLOT) as u64);
        }
        (1..).zip(&self.slots).find(|(free, taken)| free != *taken).map_or(used, |(free, _)| free)
    }

    /// Removes the entry at `index` if its process is dead, and says whether it did.
    pub(super) fn remove_if_dead(&mut self, index: usize) -> Result<bool> {
        if self.table.is_live(&self.entries[index])? {
            return Ok(false);
        }
        self.entries.remove(index);
        self.table.write_at(self.slots.remove(index), &[0; 8]).map(|()| true)
    }
}

impl Drop for TableGuard<'_> {
    fn drop(&mut self) {
        let _ = range_lock::unlock(&self.table.file, 0..1);
    }
}

fn words<const N: usize>(bytes: &[u8]) -> [u64; N] {
    let mut words = numbers(bytes);
    std::array::from_fn(|_| words.next().unwrap_or(0))
}

fn decode(slot: &[u8]) -> Option<Entry> {
    let fields @ [id, ticket, ..] = words::<4>(slot);
    if id == 0 || !(1..1 << 62).contains(&ticket) {
        return None;
    }
    let (length, request) = slot.get(32..)?.split_first_chunk()?;
    Entry::decode(fields, request.get(..u16::from_le_bytes(*length).into())?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_rise_past_a_reboot_that_lost_the_count_with_the_clock_set_back() {
        let folder = tempfile::tempdir().unwrap();
        let table = Table::open(&State::in_git_dir(folder.path())).unwrap();
        let draw = || table.turn(Duration::ZERO).unwrap().unwrap().draw().unwrap();
        let save = |header: Header| table.write_at(0, &header.map(u64::to_le_bytes).concat());
        save([MAGIC, VERSION, 1 << 60, 0, 0]).unwrap();
        draw();
        let synced = table.read().unwrap().0;
        let highest = (0..10).map(|_| draw()).max().unwrap();
        save([MAGIC, VERSION, synced[2], synced[3], !synced[4]]).unwrap();
        assert!(draw() > highest);
    }
}
