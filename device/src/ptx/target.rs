//! What the target being compiled for can express.
//!
//! A function that needs more says `where for<'a> Target: HasIt`. The binder puts the check off
//! until the function is called, so the error points at the caller's line.

#![allow(unreachable_pub, reason = "these bound public functions, and must not be nameable")]

/// The target being compiled for.
#[derive(Debug)]
pub struct Target;

/// Whether lanes reconverge as before Volta, and instructions carry no ordering.
#[inline(always)]
pub(crate) fn is_legacy() -> bool {
    cfg_select! {
        target_arch = "nvptx64" => cfg!(not(target_feature = "sm_70")),
        _ => super::cpu::is_legacy(),
    }
}

/// Whether there are 128-bit atomics.
pub(crate) const HAS_WIDE_ATOMICS: bool =
    cfg!(any(not(target_arch = "nvptx64"), target_feature = "sm_90"));

/// Defines a trait for each thing that only some targets have.
macro_rules! features {
    ($($Trait:ident if $condition:meta: $message:literal, $note:literal;)*) => {$(
        #[diagnostic::on_unimplemented(message = $message, label = "not on this target", note = $note)]
        pub trait $Trait {}

        #[cfg(any(not(target_arch = "nvptx64"), $condition))]
        impl $Trait for Target {}
    )*};
}

features! {
    HasMatch if target_feature = "sm_70":
        "`match.sync` needs PTX target sm_70 or later",
        "compare each lane's value with `shfl_idx` and `vote_ballot` instead";
    HasNanosleep if target_feature = "sm_70":
        "`nanosleep` needs PTX target sm_70 or later",
        "wait on `clock` instead";
    HasIndependentLanes if target_feature = "sm_70":
        "waiting at a `Barrier` or a `Latch` needs PTX target sm_70 or later",
        "on a legacy target, a lane that waits stops the lanes that it waits for: use `Group::sync`";
    HasRedux if target_feature = "sm_80":
        "`redux.sync` needs PTX target sm_80 or later",
        "`Warp::reduce` works on every target";
    HasMbarrier if target_feature = "sm_80":
        "`mbarrier` and `cp.async` need PTX target sm_80 or later",
        "`Barrier` and `Pipeline` work from sm_70";
    HasBulkCopy if target_feature = "sm_90":
        "bulk copies, their fences and an mbarrier's count of bytes need PTX target sm_90 or later",
        "`Pipeline` works from sm_70";
    HasClusters if target_feature = "sm_90":
        "clusters need PTX target sm_90 or later",
        "blocks of earlier GPUs share only global memory";
    HasRegisterPool if any(
        target_feature = "sm_90a",
        target_feature = "sm_100a",
        target_feature = "sm_101a",
        target_feature = "sm_120a"
    ):
        "`setmaxnreg` needs PTX target sm_90a, sm_100a, sm_101a or sm_120a",
        "code for a target with an `a` runs on that one architecture alone";
}
