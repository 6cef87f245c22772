//! What the target being compiled for can express.
//!
//! A function that needs more says `where for<'a> Target: HasIt`. The binder puts the check off
//! until the function is called, so the error points at the caller's line.

#![allow(unreachable_pub, reason = "these bound public functions, and must not be nameable")]

/// The target being compiled for.
#[derive(Debug)]
pub struct Target;

/// Whether lanes reconverge as before Volta, and instructions carry no ordering.
pub(crate) const IS_LEGACY: bool =
    cfg!(all(target_arch = "nvptx64", not(target_feature = "sm_70")));

/// Whether there are 128-bit atomics.
pub(crate) const HAS_WIDE_ATOMICS: bool =
    cfg!(any(not(target_arch = "nvptx64"), target_feature = "sm_90"));

#[diagnostic::on_unimplemented(
    message = "`match.sync` needs PTX target sm_70 or later",
    label = "not on a legacy target",
    note = "compare each lane's value with `shfl_idx` and `vote_ballot` instead"
)]
pub trait HasMatch {}

#[diagnostic::on_unimplemented(
    message = "`nanosleep` needs PTX target sm_70 or later",
    label = "not on a legacy target",
    note = "wait on `clock` instead"
)]
pub trait HasNanosleep {}

#[cfg(any(not(target_arch = "nvptx64"), target_feature = "sm_70"))]
impl HasMatch for Target {}

#[cfg(any(not(target_arch = "nvptx64"), target_feature = "sm_70"))]
impl HasNanosleep for Target {}

#[diagnostic::on_unimplemented(
    message = "`redux.sync` needs PTX target sm_80 or later",
    label = "not on this target",
    note = "reduce with `shfl_bfly` instead"
)]
pub trait HasRedux {}

#[cfg(any(not(target_arch = "nvptx64"), target_feature = "sm_80"))]
impl HasRedux for Target {}
