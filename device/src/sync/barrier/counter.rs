//! The word of a barrier: an mbarrier if there is one for its scope, and otherwise counts in an atomic.

use core::fmt;

use crate::atomic::Ordering::{AcqRel, Acquire, Release};
use crate::atomic::{Atomic, Scope};
use crate::backoff::Backoff;

/// The most that an mbarrier can count.
pub(super) const MAX: u32 = (1 << 20) - 1;

/// In the atomic, the arrivals that the phase lacks are the low half, and those that the next expects lie above.
const EXPECTED: u64 = 1 << 32;
const ODD: u64 = 1 << 63;

/// Returns `$hardware` if the scope `$S` has an mbarrier. That is `Block`, whose only maker is [`Counter::init`].
macro_rules! in_hardware {
    ($S:ty, $hardware:expr) => {
        #[cfg(any(not(target_arch = "nvptx64"), target_feature = "sm_80"))]
        if const { matches!(<$S>::LEVEL, crate::ptx::Level::Block) } {
            use crate::ptx;
            // SAFETY: the word is in this block's shared memory, and is an mbarrier from `init` on.
            return unsafe { $hardware };
        }
    };
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Phase {
    /// The word as an arrival found it.
    State(u64),
    Parity(bool),
}

#[repr(transparent)]
pub(crate) struct Counter<S: Scope>(Atomic<u64, S>);

impl<S: Scope> Counter<S> {
    /// The counts in an atomic.
    #[inline(always)]
    pub(super) const fn new(count: u32) -> Self {
        ensure_countable(count);
        Self(Atomic::scoped(count as u64 * (EXPECTED + 1)))
    }

    /// The same with the first phase over, and no arrival to come.
    pub(super) const fn spent() -> Self {
        Self(Atomic::scoped(ODD))
    }

    /// # Safety
    ///
    /// `counter` is in this block's shared memory, stays there, and is used by no other thread before a barrier.
    #[inline(always)]
    pub(crate) unsafe fn init(counter: *mut Self, count: u32) {
        ensure_countable(count);
        in_hardware!(S, ptx::mbarrier_init(counter.cast(), count));
        // SAFETY: the caller's promise.
        unsafe { counter.write(Self::new(count)) };
    }

    #[inline(always)]
    pub(crate) fn as_ptr(&self) -> *mut u64 {
        self.0.as_ptr()
    }

    #[inline(always)]
    pub(crate) fn arrive(&self, count: u32) -> Phase {
        ensure_countable(count);
        in_hardware!(S, Phase::State(ptx::mbarrier_arrive(self.as_ptr(), count)));
        self.subtract(count.into())
    }

    #[inline(always)]
    pub(super) fn arrive_and_drop(&self) {
        in_hardware!(S, _ = ptx::mbarrier_arrive_drop(self.as_ptr()));
        self.subtract(EXPECTED + 1);
    }

    /// The last to arrive begins the next phase.
    #[inline(always)]
    fn subtract(&self, amount: u64) -> Phase {
        let before = self.0.fetch_sub(amount, AcqRel);
        assert!(before as u32 >= amount as u32, "a barrier has more arrivals than its phase lacks");
        let after = before.wrapping_sub(amount);
        if after as u32 == 0 {
            self.0.store_add(ODD + (after & !ODD) / EXPECTED, Release);
        }
        Phase::State(before)
    }

    #[inline(always)]
    pub(super) fn is_over(&self, phase: Phase) -> bool {
        in_hardware!(
            S,
            match phase {
                Phase::State(state) => ptx::mbarrier_test_wait(self.as_ptr(), state),
                Phase::Parity(is_odd) => ptx::mbarrier_test_wait_parity(self.as_ptr(), is_odd),
            }
        );
        let was_odd = match phase {
            Phase::State(state) => state >= ODD,
            Phase::Parity(is_odd) => is_odd,
        };
        (self.0.load(Acquire) >= ODD) != was_odd
    }

    /// Waits for the end of the latest phase that is odd, or even.
    #[inline(always)]
    pub(crate) fn wait_for_parity(&self, is_odd: bool) {
        self.wait_unless(Phase::Parity(is_odd), || false);
    }

    /// Waits for the phase to end, or until the thread `gives_up`. Returns whether it has ended.
    #[inline(always)]
    pub(super) fn wait_unless(&self, phase: Phase, gives_up: impl Fn() -> bool) -> bool {
        // Here the hardware does the pausing.
        #[cfg(any(not(target_arch = "nvptx64"), target_feature = "sm_90"))]
        in_hardware!(
            S,
            loop {
                let is_over = match phase {
                    Phase::State(state) => ptx::mbarrier_try_wait(self.as_ptr(), state),
                    Phase::Parity(is_odd) => ptx::mbarrier_try_wait_parity(self.as_ptr(), is_odd),
                };
                if is_over || gives_up() {
                    break is_over;
                }
            }
        );
        let mut backoff = Backoff::new();
        loop {
            let is_over = self.is_over(phase);
            if is_over || gives_up() {
                return is_over;
            }
            backoff.snooze_briefly();
        }
    }
}

#[inline(always)]
const fn ensure_countable(count: u32) {
    assert!(matches!(count, 1..=MAX), "a barrier counts from 1 to 1,048,575 arrivals");
}

impl<S: Scope> fmt::Debug for Counter<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Counter").finish_non_exhaustive()
    }
}
