//! Fences, alone and around an access. See "membar/fence".

use core::sync::atomic::Ordering::{self, AcqRel, Acquire, Relaxed, Release, SeqCst};

use super::Scope;
use super::target::is_legacy;

/// `membar`: a sequentially consistent fence, which is CUDA's `__threadfence` and its relatives.
#[inline(always)]
pub fn membar<S: Scope>(_scope: S) {
    #[cfg(target_arch = "nvptx64")]
    // SAFETY: a fence has no operands and changes no memory.
    unsafe {
        use super::scope::Level;
        match const { S::LEVEL } {
            Level::Block => emit!(["membar.cta;"]),
            Level::Cluster => emit!(["fence.sc.cluster;"]),
            Level::Device => emit!(["membar.gl;"]),
            Level::System => emit!(["membar.sys;"]),
        }
    }
    #[cfg(not(target_arch = "nvptx64"))]
    super::cpu::memory::fence(SeqCst);
}

/// `fence`: orders this thread's accesses for the threads in `scope`, as
/// [`core::sync::atomic::fence`] does for all.
///
/// `SeqCst` is `fence.sc` and the others are `fence.acq_rel`, except that `sm_90` and later have the
/// cheaper `fence.acquire` and `fence.release`. On a legacy target all are [`membar`].
///
/// # Panics
///
/// If `order` is `Relaxed`.
#[inline(always)]
pub fn fence<S: Scope>(order: Ordering, scope: S) {
    assert!(!matches!(order, Relaxed), "there is no such thing as a relaxed fence");
    if is_legacy() {
        return membar(scope);
    }
    #[cfg(target_arch = "nvptx64")]
    // SAFETY: a fence has no operands and changes no memory.
    unsafe {
        match order {
            SeqCst => scoped!(S, ["fence.sc"][";"]),
            #[cfg(target_feature = "sm_90")]
            Acquire => scoped!(S, ["fence.acquire"][";"]),
            #[cfg(target_feature = "sm_90")]
            Release => scoped!(S, ["fence.release"][";"]),
            _ => scoped!(S, ["fence.acq_rel"][";"]),
        }
    }
    #[cfg(not(target_arch = "nvptx64"))]
    super::cpu::memory::fence(order);
}

/// Whether an access reads, and so can acquire.
#[derive(Clone, Copy)]
pub(crate) enum Access {
    Read,
    WriteOnly,
}

/// Runs `instruction` with the ordering that it can carry itself, and fences for the rest of `order`.
///
/// `SeqCst` is a leading `fence.sc`, which also serves as the release.
#[inline(always)]
pub(crate) fn around<S: Scope, R>(
    access: Access,
    order: Ordering,
    instruction: impl FnOnce(Ordering) -> R,
) -> R {
    let scope = S::default();
    let own = match (order, access) {
        (SeqCst, Access::Read) => Acquire,
        (SeqCst, Access::WriteOnly) => Relaxed,
        (order, _) => order,
    };
    if matches!(order, SeqCst) {
        fence(SeqCst, scope);
    } else if is_legacy() && matches!(order, Release | AcqRel) {
        membar(scope);
    }
    let result = instruction(own);
    if is_legacy() && matches!(own, Acquire | AcqRel) {
        membar(scope);
    }
    result
}
