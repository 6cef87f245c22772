//! Our side of the workloads on locks. `lock.cu` has the peers.
//!
//! Each kernel takes `mask + 1` slots, and does `rounds` critical sections in each thread.

#![no_std]
#![feature(abi_ptx)]
#![expect(clippy::missing_panics_doc, reason = "a trap is how a kernel here fails its check")]
#![expect(clippy::missing_safety_doc, reason = "the header says what every kernel needs")]

use warplock_device::{
    atomic::{Atomic, Block, Ordering::Relaxed},
    group::ThreadBlock,
    kernel, ptx,
    sync::{Mutex, RwLock},
};

/// A lock and its two words, in one 32-byte sector of memory.
#[repr(C, align(32))]
#[derive(Debug)]
pub struct Slot<L>(L);

/// Aligned as the peers' are, so that both sides can move them with one instruction.
#[derive(Debug, Clone, Copy, bytemuck::Zeroable)]
#[repr(C, align(16))]
pub struct Words(u64, u64);

type Slots<L = Mutex<Words>> = *const Slot<L>;

fn hash(round: u32) -> u32 {
    let thread = ptx::block_idx().x * ptx::block_dim().x + ptx::thread_idx().x;
    let mixed = thread.wrapping_add(round.wrapping_mul(0x9e37_79b9)).wrapping_mul(0x85eb_ca6b);
    (mixed ^ (mixed >> 15)).wrapping_mul(0xc2b2_ae35) >> 8
}

/// The lock that this thread wants in this round.
unsafe fn pick<'a, L>(slots: Slots<L>, mask: u32, round: u32) -> &'a L {
    // SAFETY: the index is at most `mask`.
    unsafe { &(*slots.add((hash(round) & mask) as usize)).0 }
}

fn update(Words(count, sum): &mut Words) {
    *count += 1;
    *sum += *count;
}

/// Two dependent updates.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn short(slots: Slots, mask: u32, rounds: u32) {
    for round in 0..rounds {
        // SAFETY: there are enough slots.
        unsafe { pick(slots, mask, round) }.with(update);
    }
}

/// There must be one slot only.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn whole_block(slots: Slots, mask: u32, rounds: u32) {
    for round in 0..rounds {
        // SAFETY: every thread is here, and picks the only slot.
        unsafe { pick(slots, mask, round).with_block(update) };
    }
}

/// As `whole_block`, by delegation. Each section has a result, as the peer's has.
#[kernel]
pub fn delegated(
    block: &mut ThreadBlock<256>,
    slots: &Slot<Mutex<Words>>,
    _mask: u32,
    rounds: u32,
) {
    for _ in 0..rounds {
        let sum = slots.0.delegate(block, (), |words, ()| {
            update(words);
            words.1
        });
        assert!(sum != 0);
    }
}

/// As `short`, with a lock of the block's own. Its words end up in the first slot.
#[kernel]
pub fn in_shared(
    slots: &Slot<Mutex<Words>>,
    _mask: u32,
    rounds: u32,
    #[shared] own: &Mutex<Words, Block>,
) {
    for _ in 0..rounds {
        own.with(update);
    }
    // SAFETY: every thread is here.
    unsafe { ptx::sync_threads() };
    if ptx::thread_idx().x == 0 {
        own.try_with(|own| slots.0.try_with(|words| *words = *own));
    }
}

/// A chain of `steps` multiplications.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn lengthy(slots: Slots, mask: u32, rounds: u32, steps: u32) {
    for round in 0..rounds {
        // SAFETY: there are enough slots.
        unsafe { pick(slots, mask, round) }.with(|Words(count, state)| {
            *count += 1;
            for _ in 0..steps {
                *state =
                    (*state ^ (*state >> 29)).wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
            }
        });
    }
}

/// As `short`, and finds the nanoseconds that the slowest call took.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn timed(
    slots: Slots,
    mask: u32,
    rounds: u32,
    longest: &Atomic<u64>,
) {
    let mut own_longest = 0;
    for round in 0..rounds {
        let start = ptx::global_timer();
        // SAFETY: there are enough slots.
        unsafe { pick(slots, mask, round) }.with(update);
        own_longest = own_longest.max(ptx::global_timer() - start);
    }
    // SAFETY: the word is in global memory, and only accessed atomically.
    unsafe { ptx::red_max(longest.as_ptr(), own_longest, Relaxed, ptx::Device) };
}

/// Counts a transfer as sent by one slot and received by another.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn transfer(slots: Slots, mask: u32, rounds: u32) {
    for round in 0..rounds {
        // SAFETY: there are enough slots.
        let (from, to) =
            unsafe { (pick(slots, mask, 2 * round), pick(slots, mask, 2 * round + 1)) };
        // There is nothing to do if they are the same.
        let _ = from.with_both(to, |Words(sent, _), Words(_, received)| {
            *sent += 1;
            *received += 1;
        });
    }
}

/// Writes one time in `period`. The other times it reads, and traps unless the two words agree.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn read_mostly(
    slots: Slots<RwLock<Words>>,
    mask: u32,
    rounds: u32,
    period: u32,
) {
    for round in 0..rounds {
        // SAFETY: there are enough slots.
        let lock = unsafe { pick(slots, mask, round) };
        if hash(!round).is_multiple_of(period) {
            lock.with_write(update);
        } else {
            let Words(count, sum) = lock.with_read(|words| *words);
            assert!(2 * sum == count * (count + 1));
        }
    }
}
