//! Lanes of a warp that share one hold of a lock, and take turns within it.
//!
//! Only `bar.warp.sync` lies between two turns. It orders each lane's accesses before the next lane's,
//! so that the last lane's release of the lock covers them all.

use core::mem::{self, ManuallyDrop, MaybeUninit};

use super::once::Once;
use crate::lanes::Lanes;
use crate::ptx::{self, WARP_SIZE};

/// A value of up to this many 32-bit words goes from lane to lane in registers.
const RELAY_WORDS: usize = 8;

/// More would be barely faster, and each is a copy of the closure.
const TURNS_UNROLLED: u32 = 8;

/// Whether a lock's value is small enough to be kept in registers.
pub(super) const fn fits_registers<T>() -> bool {
    size_of::<T>() <= 4 * RELAY_WORDS
}

impl Lanes {
    /// Runs `section` in each lane, from the lowest up. It returns when the last turn begins, and in the
    /// last lane when that ends.
    ///
    /// # Safety
    ///
    /// Each of these lanes makes the same call.
    #[inline(always)]
    pub(super) unsafe fn take_turns<R>(self, section: impl FnOnce() -> R) -> R {
        let mut section = Once::new(section);
        let mut to_come = self.mask();
        loop {
            let after = to_come & to_come.wrapping_sub(1);
            if ptx::opaque(to_come ^ after == ptx::lanemask_eq()) {
                // SAFETY: this lane is the lowest to come in one turn only.
                unsafe { section.run(|section| section()) };
            }
            to_come = ptx::opaque(after);
            if to_come == 0 {
                // SAFETY: this lane was among those to come.
                return unsafe { section.result() };
            }
            // SAFETY: every lane goes round this loop equally often.
            unsafe { self.sync() };
        }
    }

    /// Whether these lanes can [`relay`](Self::relay) a `T`.
    #[inline(always)]
    pub(super) fn can_relay<T>(self) -> bool {
        fits_registers::<T>() && self == Self::WHOLE_WARP
    }

    /// As [`Self::take_turns`] for a whole warp, with `*home` in registers from the first turn to the last.
    ///
    /// A turn then costs a shuffle, and not a store and a load. The last lane writes the value back.
    ///
    /// # Safety
    ///
    /// All 32 lanes make the call with the same `home`, which they alone may use and which is valid to read
    /// and write, and [`Self::can_relay`] holds.
    #[inline(always)]
    pub(super) unsafe fn relay<T, R>(self, home: *mut T, section: impl FnOnce(&mut T) -> R) -> R {
        let mut section = Once::new(section);
        let mut baton = Baton { words: [MaybeUninit::uninit(); RELAY_WORDS] };
        // SAFETY: nothing writes `home` before the last turn. Each lane gets the bytes, and only the lane
        // whose turn it is takes them for a `T`.
        unsafe { home.copy_to_nonoverlapping(baton.as_ptr(), 1) };
        // A branch doubles the cost of a turn. ptxas unrolls the inner loop if the closure is small, and
        // cannot unroll the outer one, since it does not see that this is 32.
        let lanes = (ptx::lanemask_le() | ptx::lanemask_gt()).count_ones();
        repeat(lanes / TURNS_UNROLLED, |outer| {
            repeat(TURNS_UNROLLED, |inner| {
                let turn = outer * TURNS_UNROLLED + inner;
                if ptx::opaque(turn == ptx::lane_id()) {
                    let unwinding = WriteBack { from: baton.as_ptr(), to: home };
                    // SAFETY: a lane has one turn, and in it the latest value.
                    unsafe { section.run(|section| section(&mut *unwinding.from)) };
                    mem::forget(unwinding);
                }
                // SAFETY: all lanes are here in every turn.
                unsafe {
                    Self::WHOLE_WARP.sync();
                    baton.take_from(turn);
                }
            });
        });
        if ptx::lane_id() == WARP_SIZE - 1 {
            drop(WriteBack { from: baton.as_ptr(), to: home });
        }
        // SAFETY: every lane has had its turn.
        unsafe { section.result() }
    }
}

/// A counted loop that LLVM cannot unroll. ptxas, which knows what a shuffle is, still can.
#[inline(always)]
fn repeat(times: u32, mut body: impl FnMut(u32)) {
    let mut index = 0;
    loop {
        body(index);
        index = ptx::opaque(index) + 1;
        if index == times {
            break;
        }
    }
}

/// A value that can be shuffled a word at a time.
#[repr(C)]
union Baton<T> {
    value: ManuallyDrop<T>,
    words: [MaybeUninit<u32>; RELAY_WORDS],
}

impl<T> Baton<T> {
    #[inline(always)]
    fn as_ptr(&mut self) -> *mut T {
        (&raw mut self.value).cast()
    }

    /// # Safety
    ///
    /// All 32 lanes make the same call.
    #[inline(always)]
    unsafe fn take_from(&mut self, lane: u32) {
        // SAFETY: the words may hold any bytes, and the caller's promise is the shuffle's. Written out,
        // because a loop would be unrolled by LLVM, which must never copy a shuffle.
        unsafe {
            self.take_word::<0>(lane);
            self.take_word::<1>(lane);
            self.take_word::<2>(lane);
            self.take_word::<3>(lane);
            self.take_word::<4>(lane);
            self.take_word::<5>(lane);
            self.take_word::<6>(lane);
            self.take_word::<7>(lane);
        }
    }

    #[inline(always)]
    unsafe fn take_word<const INDEX: usize>(&mut self, lane: u32) {
        if 4 * INDEX < size_of::<T>() {
            // SAFETY: as in `take_from`.
            unsafe {
                self.words[INDEX] = ptx::shfl_in_team(u32::MAX, self.words[INDEX], lane);
            }
        }
    }
}

/// Moves a value home from registers when dropped, so that a panic on the CPU leaves no stale copy there.
pub(super) struct WriteBack<T> {
    pub(super) from: *mut T,
    pub(super) to: *mut T,
}

impl<T> Drop for WriteBack<T> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: one is dropped only in the lane that has the latest value, when no other reads `to`.
        unsafe { self.from.copy_to_nonoverlapping(self.to, 1) };
    }
}
