//! Changes many files, whole or not at all.
//!
//! **Resource:** the files of one change, whose path locks its owner holds.
//!
//! **Invariants:** once settled, all of the change is in place or none of it. No file of the working
//! tree is ever overwritten or unlinked: it is only moved, into the transaction's folder, which then
//! becomes its kept copy.
//!
//! A transaction is a folder in `applying/`. It holds one slot for each new file, and a record
//! whose name is its state:
//!
//! | State | Meaning | Next | Recovery |
//! |---|---|---|---|
//! | `draft` | Slots are being staged and synced. Nobody has been told of success. | `journal`, `undoing` | goes back |
//! | `journal` | All is durable. Slots are being swapped with their files. | `done`, `undoing` | see [`recover`] |
//! | `undoing` | They are being swapped back. | `undone` | goes back |
//! | `done`, `undone` | The working tree is final, and durable. | moved to `kept/` | tidies |
//!
//! Whether a slot has been swapped is read from its content, so every step can be repeated, and a
//! recovery that dies is recovered in the same way. The record needs no update, and no sync, between
//! the two flushes.
//!
//! **Power loss.** The first flush makes the slots and the record durable, and the second the swaps
//! and the name `journal`. New folders are flushed before a file moves into them. All that is asked of
//! the disk is that a rename happens whole or not at all. Once every file has been swapped, success
//! may have been reported, so recovery never goes back from there.
//!
//! **A writer that bypasses Interlock.** After the swap, what came out is compared with what was
//! read. If it differs, everything is swapped back and the change is worked out again. Whatever is in
//! a slot at the end and is not what the record expects is marked `.saved`, and the user is told.
//!
//! **Threads.** In a large change, several threads read the files, fill the slots, sync them and
//! compare what came out. Each file belongs to one thread, and all have ended before the next step,
//! so the order of the steps above holds. The swaps themselves are made by one thread.
//!
//! **Owner.** The folder's name holds the key of the section that owns it, so it reads as abandoned
//! at the very instant when its path locks end. Recovery takes those locks first.

mod check;
mod commit;
mod draft;
mod files;
mod folder;
mod large;
mod nested;
mod read_ahead;
mod reading;
mod record;
pub(crate) mod recover;
mod retire;
mod spool;
mod stage;
mod swap;
#[cfg(test)]
mod tests;
mod twins;
mod writing;

pub(crate) use commit::{Commit, keeps_changing};
pub(crate) use draft::Draft;
pub(crate) use folder::{entries, slot_number};
pub(crate) use large::LargeFile;
pub(crate) use record::{APPLYING, Effect, KEPT, Missing, Transaction};
pub(crate) use retire::{ATTENTION, SEEN};
pub(crate) use writing::Permissions;
