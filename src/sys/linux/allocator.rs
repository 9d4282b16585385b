//! The static command's allocator. This is part of the command alone, not of the library.
//!
//! musl's own makes `blame`, `history` and a large `apply` take a fifth to two fifths longer than
//! glibc's, so dlmalloc serves small blocks. mimalloc is as fast, but starts more slowly and takes
//! more memory. A forked child of several threads must not allocate, as the lock may be held.

#![cfg(target_env = "musl")]
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};

use dlmalloc::GlobalDlmalloc;

/// musl maps larger blocks one by one, so they grow without a copy and go back to the kernel at once.
const LARGEST_SMALL_BLOCK: usize = 128 << 10;

#[global_allocator]
static ALLOCATOR: BySize = BySize;

struct BySize;

fn is_small(size: usize) -> bool {
    size <= LARGEST_SMALL_BLOCK
}

fn allocator_of(block: Layout) -> &'static dyn GlobalAlloc {
    if is_small(block.size()) { &GlobalDlmalloc } else { &System }
}

// SAFETY: the caller names each block's size, so a block goes back to the allocator that made it.
unsafe impl GlobalAlloc for BySize {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the contract is the caller's.
        unsafe { allocator_of(layout).alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the contract is the caller's.
        unsafe { allocator_of(layout).alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the contract is the caller's.
        unsafe { allocator_of(layout).dealloc(block, layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller promises a live block, and a size that is valid with its alignment.
        unsafe {
            if is_small(layout.size()) == is_small(size) {
                return allocator_of(layout).realloc(block, layout, size);
            }
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, layout.size().min(size));
                self.dealloc(block, layout);
            }
            moved
        }
    }
}
