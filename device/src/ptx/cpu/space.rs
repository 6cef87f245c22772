//! Address spaces: a block's shared variables are allocations, and all else is global.

use core::alloc::Layout;
use core::ptr;
use std::alloc;
use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::with_thread;

/// Fills new shared memory, so that code that expects zeroes fails here too.
const GARBAGE: u8 = 0xa5;

/// A block's variables, by id: the address and the layout of each.
#[derive(Default)]
pub(super) struct SharedMemory(Mutex<BTreeMap<u64, (usize, Layout)>>);

impl SharedMemory {
    fn variables(&self) -> MutexGuard<'_, BTreeMap<u64, (usize, Layout)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for SharedMemory {
    fn drop(&mut self) {
        for &(address, layout) in self.variables().values() {
            // SAFETY: `shared_variable` allocated it so, and the block has ended.
            unsafe { alloc::dealloc(ptr::with_exposed_provenance_mut(address), layout) };
        }
    }
}

pub(in crate::ptx) fn shared_variable(id: u64, layout: Layout) -> *mut u8 {
    let allocate = || {
        assert_ne!(layout.size(), 0);
        // SAFETY: the layout is not empty.
        let bytes = unsafe { alloc::alloc(layout) };
        if bytes.is_null() {
            alloc::handle_alloc_error(layout);
        }
        // SAFETY: these bytes were just allocated.
        unsafe { bytes.write_bytes(GARBAGE, layout.size()) };
        (bytes.expose_provenance(), layout)
    };
    let address =
        with_thread(|thread| thread.block.shared.variables().entry(id).or_insert_with(allocate).0);
    ptr::with_exposed_provenance_mut(address)
}

pub(in crate::ptx) fn shared(ptr: *const u8) -> bool {
    let holds = |&(address, layout): &(usize, Layout)| {
        (address..address + layout.size()).contains(&ptr.addr())
    };
    with_thread(|thread| thread.block.shared.variables().values().any(holds))
}

pub(in crate::ptx) fn global(ptr: *const u8) -> bool {
    !shared(ptr)
}

pub(in crate::ptx) fn local(_: *const u8) -> bool {
    false
}
