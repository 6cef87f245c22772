//! Pauses that double.

use super::team::Lanes;
use crate::ptx;

/// The pause between two looks at a word that another thread is to change.
pub(super) struct Poll {
    nanoseconds: u32,
}

impl Poll {
    const FIRST: u32 = 32;
    const LONGEST: u32 = 1024;

    #[inline(always)]
    pub(super) fn new() -> Self {
        Self { nanoseconds: Self::FIRST }
    }

    #[inline(always)]
    pub(super) fn pause(&mut self) {
        cfg_select! {
            all(target_arch = "nvptx64", not(target_feature = "sm_70")) => {
                // A cycle is near enough to a nanosecond.
                let start = ptx::clock();
                while ptx::clock().wrapping_sub(start) < self.nanoseconds {}
            }
            _ => { ptx::nanosleep(self.nanoseconds); }
        }
        self.nanoseconds = Self::LONGEST.min(self.nanoseconds * 2);
    }
}

/// The pause of a warp whose CAS has failed.
///
/// It is timed by the clock and has a random part, because the warps must come back at different
/// times. With one `nanosleep` of the same length, a hot word is several times slower.
pub(super) struct Retreat {
    cycles: u32,
}

impl Retreat {
    const FIRST: u32 = 256;

    /// Long enough that every warp of an H200 can want one word without a queue forming in L2.
    const LONGEST: u32 = 32768;

    #[inline(always)]
    pub(super) fn new() -> Self {
        Self { cycles: Self::FIRST }
    }

    /// # Safety
    ///
    /// As for [`Lanes::ballot`].
    #[inline(always)]
    pub(super) unsafe fn pause(&mut self, lanes: Lanes) {
        if cfg!(not(target_arch = "nvptx64")) {
            return ptx::spin_hint();
        }
        let start = ptx::clock();
        let random = start.wrapping_mul(0x9e37_79b1) >> 16;
        let length = self.cycles / 2 + (random & (self.cycles - 1));
        loop {
            // Leaves the scheduler to other warps meanwhile.
            #[cfg(target_feature = "sm_70")]
            ptx::nanosleep(32);
            // SAFETY: the caller's promise. The vote ends the loop for all lanes at once.
            if unsafe { lanes.any(ptx::clock().wrapping_sub(start) >= length) } {
                break;
            }
        }
        self.cycles = Self::LONGEST.min(self.cycles * 2);
    }
}
