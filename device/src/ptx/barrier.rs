//! A block's sixteen named barriers. See "bar, barrier".
//!
//! From `sm_70` on, threads may meet at different calls. [`sync_threads`](super::sync_threads) is barrier 0,
//! and [`Group`](crate::group::Group) uses the others.

#[cfg(not(target_arch = "nvptx64"))]
use super::cpu::barrier as cpu;

/// `barrier.sync`: waits at barrier `id` until `threads` have come, or with `None` all that have not exited, and
/// orders their accesses. A warp counts as 32 threads, however many lanes it has.
///
/// # Safety
///
/// `id` is below 16, and all who meet there give the same `threads`, a multiple of 32 that is not 0. On a legacy
/// target the lanes of a warp make the call together.
#[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
pub unsafe fn barrier_sync(id: u32, threads: Option<u32>) {
    pin_lanes!();
    #[cfg(target_arch = "nvptx64")]
    // SAFETY: the caller's promise is the instruction's.
    unsafe {
        match threads {
            None => emit!(["barrier.sync {};"], in(reg32) id),
            Some(threads) => emit!(["barrier.sync {}, {};"], in(reg32) id, in(reg32) threads),
        }
    }
    #[cfg(not(target_arch = "nvptx64"))]
    cpu::sync(id, threads, false);
}

/// `barrier.arrive`: counts this warp at barrier `id`, and does not wait.
///
/// # Safety
///
/// As for [`barrier_sync`]. The warp does not come to that barrier again until all `threads` have.
#[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
pub unsafe fn barrier_arrive(id: u32, threads: u32) {
    pin_lanes!();
    #[cfg(target_arch = "nvptx64")]
    // SAFETY: the caller's promise is the instruction's.
    unsafe {
        emit!(["barrier.arrive {}, {};"], in(reg32) id, in(reg32) threads);
    }
    #[cfg(not(target_arch = "nvptx64"))]
    cpu::arrive(id, threads);
}

/// `barrier.red.popc`: [`barrier_sync`], and the number of threads in which `predicate` holds.
///
/// # Safety
///
/// As for [`barrier_sync`]. All who meet there do so with this function.
#[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
pub unsafe fn barrier_popc(id: u32, threads: Option<u32>, predicate: bool) -> u32 {
    pin_lanes!();
    cfg_select! {
        target_arch = "nvptx64" => {
            let mut count = u32::from(predicate);
            macro_rules! popc {
                ($barrier:literal $($operands:tt)*) => {
                    emit!(["{{ .reg .pred p; setp.ne.u32 p, {count}, 0;\n",
                        "barrier.red.popc.u32 {count}, ", $barrier, ", p; }}"],
                        count = inout(reg32) count, id = in(reg32) id $($operands)*)
                };
            }
            // SAFETY: the caller's promise is the instruction's.
            unsafe {
                match threads {
                    None => popc!("{id}"),
                    Some(threads) => popc!("{id}, {threads}", threads = in(reg32) threads),
                }
            }
            count
        }
        _ => cpu::sync(id, threads, predicate),
    }
}
