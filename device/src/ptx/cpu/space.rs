//! Address spaces: a block's shared variables are allocations, and all else is global.

use core::alloc::Layout;
use core::any::TypeId;
use core::ptr;
use std::alloc;
use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::thread::with_thread;

/// Fills new shared memory, so that code that expects zeroes fails here too.
const GARBAGE: u8 = 0xa5;

/// A variable's site, the name of its type, and its size.
type Name = (TypeId, &'static str, usize);

/// A block's variables: the address and the layout of each.
#[derive(Default)]
pub(super) struct SharedMemory(Mutex<BTreeMap<Name, (usize, Layout)>>);

impl SharedMemory {
    fn variables(&self) -> MutexGuard<'_, BTreeMap<Name, (usize, Layout)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn address(&self, name: Name, layout: Layout) -> *mut u8 {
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
        ptr::with_exposed_provenance_mut(self.variables().entry(name).or_insert_with(allocate).0)
    }

    /// The variable that `ptr` is in, and how far into it.
    fn find(&self, ptr: *const u8) -> Option<(Name, Layout, usize)> {
        self.variables().iter().find_map(|(&name, &(address, layout))| {
            let offset = ptr.addr().checked_sub(address)?;
            (offset < layout.size()).then_some((name, layout, offset))
        })
    }
}

impl Drop for SharedMemory {
    fn drop(&mut self) {
        for &(address, layout) in self.variables().values() {
            // SAFETY: `address` allocated it so, and the cluster has ended.
            unsafe { alloc::dealloc(ptr::with_exposed_provenance_mut(address), layout) };
        }
    }
}

pub(in crate::ptx) fn shared_variable<Site: 'static, T>(layout: Layout) -> *mut T {
    let name = (TypeId::of::<Site>(), core::any::type_name::<T>(), layout.size());
    with_thread(|thread| thread.block().shared.address(name, layout)).cast()
}

/// The same place in the shared memory of another block of the cluster.
pub(in crate::ptx) fn in_block(ptr: *const u8, rank: u32) -> *mut u8 {
    with_thread(|thread| {
        let blocks = &thread.cluster.blocks;
        let found = blocks.iter().find_map(|block| block.shared.find(ptr));
        let (name, layout, offset) = found.expect("`mapa` takes an address in shared memory");
        blocks[rank as usize].shared.address(name, layout).wrapping_add(offset)
    })
}

pub(in crate::ptx) fn shared(ptr: *const u8) -> bool {
    with_thread(|thread| thread.block().shared.find(ptr).is_some())
}

pub(in crate::ptx) fn global(ptr: *const u8) -> bool {
    with_thread(|thread| thread.cluster.blocks.iter().all(|block| block.shared.find(ptr).is_none()))
}

pub(in crate::ptx) fn local(_: *const u8) -> bool {
    false
}
