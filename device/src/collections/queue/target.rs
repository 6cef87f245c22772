//! The compile error for blocking on a legacy target.

#![allow(unreachable_pub, reason = "these bound public functions, and must not be nameable")]

/// The target being compiled for.
#[derive(Debug)]
pub struct Target;

/// A lane can wait for another lane of its warp.
#[diagnostic::on_unimplemented(
    message = "waiting on a queue can deadlock a warp below PTX target sm_70: use `try_push` and `try_pop`",
    label = "not on a legacy target"
)]
pub trait CanBlock {}

#[cfg(any(not(target_arch = "nvptx64"), target_feature = "sm_70"))]
impl CanBlock for Target {}
