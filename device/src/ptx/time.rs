//! Clocks and sleep. See "Special Registers" and "nanosleep".

use super::target::{HasNanosleep, Target};

macro_rules! clocks {
    ($($(#[$doc:meta])* $name:ident: $T:ty = $mov:literal in $reg:ident;)*) => {$(
        $(#[$doc])*
        #[inline(always)]
        pub fn $name() -> $T {
            cfg_select! {
                target_arch = "nvptx64" => {
                    let now;
                    // SAFETY: reads a special register.
                    unsafe { emit!([$mov], now = out($reg) now) };
                    now
                }
                _ => super::cpu::nanoseconds() as $T,
            }
        }
    )*};
}

clocks! {
    /// `%clock`: this SM's cycle count, which wraps every few seconds.
    clock: u32 = "mov.u32 {now}, %clock;" in reg32;
    /// `%clock64`: this SM's cycle count.
    clock64: u64 = "mov.u64 {now}, %clock64;" in reg64;
    /// `%globaltimer`: nanoseconds on a clock that all SMs share. Its step may exceed a microsecond.
    global_timer: u64 = "mov.u64 {now}, %globaltimer;" in reg64;
}

/// `nanosleep`: suspends the thread for up to twice `nanoseconds`, and at most a millisecond.
/// It needs `sm_70`.
#[inline(always)]
pub fn nanosleep(nanoseconds: u32)
where
    for<'a> Target: HasNanosleep,
{
    #[cfg(target_arch = "nvptx64")]
    // SAFETY: sleeping has no effect on memory.
    unsafe {
        emit!(["nanosleep.u32 {time};"], time = in(reg32) nanoseconds);
    }
    #[cfg(not(target_arch = "nvptx64"))]
    {
        let _ = nanoseconds;
        super::cpu::yield_now();
    }
}

/// Lets the other lanes of the warp run, and sleeps. A legacy target can do neither.
///
/// Every turn of a wait must call this, even with zero: ptxas may leave the `YIELD` out of a loop that
/// contains a `NANOSLEEP`, also where a branch skips it.
#[inline(always)]
pub(crate) fn pause(nanoseconds: u32) {
    #[cfg(any(not(target_arch = "nvptx64"), target_feature = "sm_70"))]
    nanosleep(nanoseconds);
    let _ = nanoseconds;
}

/// A test of whether `timeout` has passed since this call.
#[inline(always)]
pub(crate) fn deadline(timeout: core::time::Duration) -> impl Fn() -> bool {
    let limit = timeout
        .as_secs()
        .saturating_mul(1_000_000_000)
        .saturating_add(timeout.subsec_nanos().into());
    let start = global_timer();
    move || global_timer().saturating_sub(start) >= limit
}
