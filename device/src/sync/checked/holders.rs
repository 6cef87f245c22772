//! Which thread holds which lock, in a table beside the locks so that their layout need not change.
//!
//! A lock's holders are in the few slots after its hash. A hold that finds no room there goes unrecorded:
//! taking that lock again is then caught by the deadline, and its report names no holder.

use core::panic::Location;
use core::ptr;

use crate::atomic::Atomic;
use crate::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::ptx;

const SLOT_BITS: u32 = 16;
const PROBES: u32 = 4;

#[derive(Clone, Copy)]
pub(super) struct Holder {
    /// Its rank in the grid.
    pub(super) thread: usize,
    pub(super) site: &'static Location<'static>,
}

struct Slot {
    /// Zero while the slot is free.
    key: Atomic<u64>,
    /// One more than the holder's rank, or zero.
    thread: Atomic<u64>,
    site: Atomic<u64>,
}

static SLOTS: [Slot; 1 << SLOT_BITS] =
    [const { Slot { key: Atomic::new(0), thread: Atomic::new(0), site: Atomic::new(0) } }; _];

#[inline(never)]
pub(super) fn add(lock: *const u8, site: &'static Location<'static>) {
    let key = key(lock);
    if let Some(slot) =
        slots(key).find(|slot| slot.key.compare_exchange(0, key, Acquire, Relaxed).is_ok())
    {
        slot.site.store(ptr::from_ref(site).expose_provenance() as u64, Relaxed);
        slot.thread.store(me(), Release);
    }
}

#[inline(never)]
pub(super) fn remove(lock: *const u8) {
    if let Some((slot, _)) = find(lock, |thread| thread == me()) {
        slot.thread.store(0, Relaxed);
        slot.key.store(0, Release);
    }
}

/// This thread, if it holds `lock`.
#[inline(never)]
pub(super) fn this_thread(lock: *const u8) -> Option<Holder> {
    find(lock, |thread| thread == me()).map(holder)
}

/// One of the threads that hold `lock`.
#[inline(never)]
pub(super) fn any_thread(lock: *const u8) -> Option<Holder> {
    find(lock, |thread| thread != 0).map(holder)
}

fn find(lock: *const u8, is_wanted: impl Fn(u64) -> bool) -> Option<(&'static Slot, u64)> {
    let key = key(lock);
    slots(key)
        .filter(|slot| slot.key.load(Relaxed) == key)
        .map(|slot| (slot, slot.thread.load(Acquire)))
        .find(|&(_, thread)| is_wanted(thread))
}

fn holder((slot, thread): (&Slot, u64)) -> Holder {
    // SAFETY: the thread's number was stored after a site, and a site is only ever replaced by another.
    let site = unsafe { &*ptr::with_exposed_provenance(slot.site.load(Relaxed) as usize) };
    Holder { thread: thread as usize - 1, site }
}

fn me() -> u64 {
    ptx::grid_thread_rank() as u64 + 1
}

/// An address in shared memory means another lock in each block, and one on the stack in each thread.
fn key(lock: *const u8) -> u64 {
    let owner = match () {
        () if ptx::is_shared(lock) => ptx::block_rank(),
        () if ptx::is_local(lock) => ptx::grid_thread_rank(),
        () => 0,
    };
    lock.addr() as u64 ^ (owner as u64).reverse_bits()
}

fn slots(key: u64) -> impl Iterator<Item = &'static Slot> {
    let home = (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - SLOT_BITS)) as u32;
    (home..home + PROBES).map(|index| &SLOTS[index as usize % SLOTS.len()])
}
